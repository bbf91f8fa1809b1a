//! Temporary storage.

use anyhow::{Context, Result};
use std::fs::File;
use temp_dir::TempDir;

pub fn directory() -> Result<TempDir> {
    TempDir::with_prefix("hakmem-").context("cannot make a temporary directory")
}

/// A file that has no name, so that nothing is left of it however this process ends.
pub fn file() -> Result<File> {
    Ok(File::create_new(directory()?.child("file"))?)
}
