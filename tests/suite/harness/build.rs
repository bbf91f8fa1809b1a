//! Builds the library under test and the programs in `tests/c`, each once per run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::{env, fs};

const SUPPORT: [&str; 6] =
    ["main.c", "mappings.c", "blocks.c", "process.c", "kernel.c", "workload.c"];

/// The library under test: `TEST_LIBRARY`, or else a fresh release build of `libhakmem.so`.
pub fn library() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("TEST_LIBRARY") {
        Some(path) => fs::canonicalize(path).expect("TEST_LIBRARY should name a shared library"),
        None => build_library(),
    });
    &LIBRARY
}

fn build_library() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository());
    cargo.args(["build", "--release", "-p", "hakmem-preload"]);
    cargo.arg("--message-format=json-render-diagnostics");
    cargo.args(env::var("TEST_TARGET").map(|target| format!("--target={target}")));
    output_of(&mut cargo)
        .lines()
        .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok())
        .filter_map(|message| message["filenames"].as_array().cloned())
        .flatten()
        .filter_map(|name| name.as_str().map(PathBuf::from))
        .find(|path| path.ends_with("libhakmem.so"))
        .expect("cargo should have built libhakmem.so")
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The executable for a source file in `tests/c`.
pub fn program(source: &str) -> PathBuf {
    compile_once(source, "out", |compiler| {
        compiler.args(support_objects()).args(["-rdynamic", "-ldl"]);
    })
}

/// Like [`program`], but linked to the library under test, for a process that ignores `LD_PRELOAD`.
pub fn linked_program(source: &str) -> PathBuf {
    compile_once(source, "linked", |compiler| {
        compiler.args(support_objects()).arg("-ldl").arg(library());
        compiler.args(["-Xlinker", "-rpath", "-Xlinker"]);
        compiler.arg(library().parent().unwrap());
    })
}

/// The shared object for a source file in `tests/c/libraries`.
pub fn shared_object(source: &str) -> PathBuf {
    compile_once(&format!("libraries/{source}"), "so", |compiler| {
        compiler.args(["-shared", "-ldl"]);
    })
}

fn support_objects() -> [PathBuf; SUPPORT.len()] {
    SUPPORT.map(|source| {
        compile_once(&format!("support/{source}"), "o", |compiler| {
            compiler.arg("-c");
        })
    })
}

fn compile_once(source: &str, extension: &str, finish: impl FnOnce(&mut Command)) -> PathBuf {
    once_per_run(Path::new(source).with_extension(extension), |draft| {
        let is_cpp = source.ends_with(".cpp");
        let mut compiler = compiler(is_cpp);
        if is_cpp {
            // Older versions of clang declare the sized deletes only on request.
            compiler.args(["-std=c++17", "-fsized-deallocation"]);
        } else {
            compiler.arg("-std=gnu11");
        }
        compiler.args(["-fno-builtin", "-pthread", "-U_FORTIFY_SOURCE"]);
        compiler.args(["-D_GNU_SOURCE", "-o"]).arg(draft);
        compiler.arg(repository().join("tests/c").join(source));
        finish(&mut compiler);
        output_of(&mut compiler);
    })
}

/// The file `name` in the build folder. The run's first caller has `make` write a draft of it.
pub(super) fn once_per_run(name: impl AsRef<Path>, make: impl FnOnce(&Path)) -> PathBuf {
    static MADE: LazyLock<Mutex<HashMap<PathBuf, Arc<OnceLock<()>>>>> =
        LazyLock::new(Mutex::default);

    let output = Path::new(env!("CARGO_TARGET_TMPDIR")).join(target()).join(name);
    let made = Arc::clone(MADE.lock().unwrap().entry(output.clone()).or_default());
    made.get_or_init(|| {
        fs::create_dir_all(output.parent().unwrap()).unwrap();
        // nextest has a process for each test. This file is their lock, and names their run.
        let stamp = output.with_added_extension("run");
        let lock = fs::File::options().create(true).append(true).open(&stamp).unwrap();
        lock.lock().unwrap();
        let run = env::var("NEXTEST_RUN_ID").unwrap_or_default();
        if run.is_empty() || fs::read_to_string(&stamp).unwrap() != run {
            // Another run may be executing the old file, so replace it in one step.
            let draft = output.with_added_extension("draft");
            make(&draft);
            fs::rename(draft, &output).unwrap();
            fs::write(&stamp, run).unwrap();
        }
    });
    output
}

/// The C or C++ compiler for the target, with `hakmem.h` on its path. `CC` and `CXX` override it.
pub fn compiler(is_cpp: bool) -> Command {
    cc::Build::new()
        .cargo_metadata(false)
        .host(&host())
        .target(&target())
        .opt_level(1)
        .debug(true)
        .warnings(true)
        .cpp(is_cpp)
        .include(repository().join("include"))
        .get_compiler()
        .to_command()
}

fn host() -> String {
    format!("{}-unknown-linux-gnu", env::consts::ARCH)
}

fn target() -> String {
    env::var("TEST_TARGET").unwrap_or_else(|_| host())
}

/// The standard output of a build tool, which must succeed.
pub fn output_of(command: &mut Command) -> String {
    // Not the command's `Debug` form, which would put the whole environment in the log.
    let tool = command.get_program().to_string_lossy().into_owned();
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {tool}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{tool} failed:\n{errors}");
    String::from_utf8(output.stdout).unwrap()
}
