//! A directory with the command installed in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use temp_dir::TempDir;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/fixtures");
pub const SHARED: &[&str] = &["-shared", "-fPIC"];

pub struct Sandbox(TempDir);

pub struct Ran {
    pub output: Output,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// With `bin/hakmem` and no library.
    pub fn bare() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        // A copy made by this process could still be open, in another test's child, when it is run.
        let mut copy = Command::new("cp");
        copy.arg(env!("CARGO_BIN_EXE_hakmem")).arg(sandbox.path("bin/hakmem"));
        assert!(copy.status().unwrap().success());
        sandbox
    }

    /// With `lib/libhakmem.so` too.
    pub fn new() -> Self {
        let sandbox = Self::bare();
        sandbox.allocator("lib/libhakmem.so");
        sandbox
    }

    /// The absolute path of `name`, whose directory then exists.
    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().canonicalize().unwrap().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn allocator(&self, name: &str) -> String {
        self.compile("allocator.c", SHARED, name)
    }

    pub fn compile(&self, fixture: &str, flags: &[&str], name: &str) -> String {
        let output = self.path(name);
        let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
        compiler.current_dir(Path::new(FIXTURES)).arg(fixture).args(flags).arg("-o").arg(&output);
        assert!(compiler.status().unwrap().success());
        output.display().to_string()
    }

    /// A line of shell to run in the sandbox, with its `hakmem` first on the path.
    pub fn command(&self, line: &str) -> Command {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", line])
            .current_dir(self.0.path())
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()))
            .env("XDG_CACHE_HOME", self.path("cache"));
        shell
    }

    pub fn shell(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text).into_owned());
        Self { output, stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.output.status.code(), Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no '{text}' in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn complains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no '{text}' in:\n{}", self.stderr);
        self
    }
}
