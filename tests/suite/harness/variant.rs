//! Libraries from `tests/c/libraries` that need link options of their own.

use std::path::PathBuf;

use tempfile::NamedTempFile;

use super::build;

/// Builds `source` as `name.so`, beside its plain build.
/// Another test may be using the old file, so it goes in one step.
pub fn shared_object(source: &str, name: &str, options: &[&str]) -> PathBuf {
    let directory = build::shared_object(source).with_file_name("");
    let draft = NamedTempFile::new_in(&directory).unwrap().into_temp_path();
    let mut compiler = build::compiler(source.ends_with(".cpp"));
    compiler.arg(build::repository().join("tests/c/libraries").join(source));
    build::output_of(compiler.arg("-shared").args(options).arg("-o").arg(&draft));
    let output = directory.join(format!("{name}.so"));
    draft.persist(&output).unwrap();
    output
}
