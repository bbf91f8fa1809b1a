//! A directory that stands in for `/proc` and `/sys`.

use super::System;
use crate::os::memory::KIB;
use std::{fs, os::unix::ffi::OsStrExt};

pub struct Tree(tempfile::TempDir);

impl Tree {
    /// A tree of these paths and contents.
    pub fn of(files: &[(&str, &str)]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(path, text)| tree.write(path, text));
        tree
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn system(&self) -> System<'_> {
        System { root: self.0.path().as_os_str().as_bytes(), page_size: 4 * KIB }
    }
}
