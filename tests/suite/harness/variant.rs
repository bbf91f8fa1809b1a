//! Libraries from `tests/c/libraries` that need link options of their own.

use std::path::PathBuf;

use super::build;

/// Builds `source` as `name.so`. A name stands for one source with one list of options.
pub fn shared_object(source: &str, name: &str, options: &[&str]) -> PathBuf {
    build::once_per_run(format!("variants/{name}.so"), |draft| {
        let mut compiler = build::compiler(source.ends_with(".cpp"));
        compiler.arg(build::repository().join("tests/c/libraries").join(source));
        build::output_of(compiler.arg("-shared").args(options).arg("-o").arg(draft));
    })
}
