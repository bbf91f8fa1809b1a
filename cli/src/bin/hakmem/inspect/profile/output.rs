//! The profile's file. It is opened before the recording, so that a bad path costs no wait.

use anyhow::{Context, Result};
use flate2::{Compression, write::GzEncoder};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

pub struct Output<'a> {
    path: &'a Path,
    file: File,
    /// The file is ours, and holds no profile yet.
    is_blank: bool,
}

fn complaint(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl<'a> Output<'a> {
    /// An earlier file stays as it is until there is a profile to replace it.
    pub fn create(path: &'a Path) -> Result<Self> {
        let is_blank = path.symlink_metadata().is_err();
        let file = File::options().write(true).create(true).truncate(false).open(path);
        Ok(Self { path, file: file.with_context(|| complaint(path))?, is_blank })
    }

    pub fn write(mut self, message: &[u8]) -> Result<()> {
        let write = || -> io::Result<_> {
            if self.file.metadata()?.is_file() {
                self.file.set_len(0)?;
            }
            let mut encoder = GzEncoder::new(&self.file, Compression::default());
            encoder.write_all(message).and_then(|()| encoder.try_finish())
        };
        write().with_context(|| complaint(self.path))?;
        self.is_blank = false;
        Ok(())
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        if self.is_blank {
            let _ = fs::remove_file(self.path);
        }
    }
}
