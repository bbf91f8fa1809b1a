//! One case of a test program: how to start it, and what came of it.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fmt, thread};

use itertools::Itertools;

use super::{Machine, build};

const TIMEOUT_SECONDS: &str = "60";
const TIMEOUT_STATUS: i32 = 124;

#[derive(Clone)]
pub struct Case {
    program: PathBuf,
    arguments: Vec<String>,
    variables: Vec<String>,
    preloads: Vec<PathBuf>,
    expected_malloc: PathBuf,
    machine: Option<Machine>,
    directory: PathBuf,
}

impl Case {
    /// The case `name` of the program `source`, with the library under test preloaded.
    pub fn new(source: &str, name: &str) -> Self {
        Self::of(build::program(source), name).preloads(&[build::library()])
    }

    /// The same with the library linked in.
    pub fn linked(source: &str, name: &str) -> Self {
        Self::of(build::linked_program(source), name)
    }

    fn of(program: PathBuf, name: &str) -> Self {
        Self {
            program,
            arguments: vec![name.to_owned()],
            variables: Vec::new(),
            preloads: Vec::new(),
            expected_malloc: build::library().file_name().unwrap().into(),
            machine: None,
            directory: ".".into(),
        }
    }

    pub fn arg(mut self, argument: impl ToString) -> Self {
        self.arguments.push(argument.to_string());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push(format!("{name}={value}"));
        self
    }

    pub fn envs(self, variables: &[(&str, &str)]) -> Self {
        (variables.iter()).fold(self, |case, (name, value)| case.env(name, value))
    }

    /// Replaces the whole `LD_PRELOAD` list.
    pub fn preloads(mut self, libraries: &[&Path]) -> Self {
        self.preloads = libraries.iter().map(PathBuf::from).collect();
        self
    }

    pub fn directory(mut self, directory: &Path) -> Self {
        self.directory = directory.into();
        self
    }

    /// Shows the case `machine`'s cgroups and huge-page settings instead of the real ones.
    pub fn on(mut self, machine: &Machine) -> Self {
        self.machine = Some(machine.clone());
        self
    }

    /// The same case on the C library's own malloc.
    pub fn on_glibc(&self) -> Self {
        let mut case = self.clone().preloads(&[]);
        let is_musl = env::var("TEST_TARGET").is_ok_and(|target| target.ends_with("musl"));
        case.expected_malloc = if is_musl { "ld-musl" } else { "libc.so" }.into();
        case
    }

    /// Runs the case in an environment that holds nothing but its own variables.
    pub fn run(&self) -> Outcome {
        let preloads = self.preloads.iter().map(|path| path.display()).join(":");
        // `timeout` ends the whole process group, so a hung child of the case goes too.
        let mut command = Command::new("timeout");
        command.current_dir(&self.directory);
        command.args(["--kill-after=5", TIMEOUT_SECONDS]);
        command.args(self.machine.iter().flat_map(Machine::launcher));
        command.args(["env", "-i"]).args(&self.variables);
        command.arg(format!("TEST_MALLOC={}", self.expected_malloc.display()));
        match env::var("TEST_RUNNER") {
            // The emulator must hand LD_PRELOAD to the guest without obeying it itself.
            Ok(runner) => command
                .arg(format!("QEMU_SET_ENV=LD_PRELOAD={preloads}"))
                .args(runner.split_whitespace()),
            Err(_) => command.arg(format!("LD_PRELOAD={preloads}")),
        };
        command.arg(&self.program).args(&self.arguments);
        let output = command.output().expect("timeout should be installed");
        Outcome {
            command: format!("{command:?}"),
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Runs the case, which must exit with status 0.
    #[track_caller]
    pub fn succeeds(&self) -> Outcome {
        let outcome = self.run();
        assert!(outcome.status.success(), "{outcome}");
        outcome
    }

    /// Runs the case, which must exit with status 0 and nothing on stderr.
    #[track_caller]
    pub fn passes(&self) -> Outcome {
        let outcome = self.succeeds();
        assert!(outcome.stderr.is_empty(), "unexpected message\n{outcome}");
        outcome
    }

    /// Runs cases that mostly sleep, side by side. Each must pass.
    pub fn all_pass(cases: &[Self]) {
        thread::scope(|scope| {
            for case in cases {
                scope.spawn(|| case.passes());
            }
        });
    }

    /// Runs the case, which must die of `SIGABRT`.
    #[track_caller]
    pub fn aborts(&self) -> Outcome {
        let outcome = self.run();
        let aborted = outcome.status.signal() == Some(libc::SIGABRT);
        assert!(aborted, "expected an abort\n{outcome}");
        outcome
    }
}

pub struct Outcome {
    command: String,
    status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The number that the program gave to `report(name, ...)`.
    #[track_caller]
    pub fn figure(&self, name: &str) -> usize {
        let value = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
        match self.stdout.lines().find_map(value) {
            Some(figure) => figure,
            None => panic!("no figure named {name}\n{self}"),
        }
    }

    /// The lines on stderr that come from hakmem, without their prefix.
    pub fn messages(&self) -> Vec<&str> {
        let lines = self.stderr.lines();
        lines.filter_map(|it| it.strip_prefix("hakmem: ")).collect()
    }

    /// The value that `HAKMEM_VERBOSE=1` showed for `name`.
    #[track_caller]
    pub fn in_force(&self, name: &str) -> &str {
        let mut messages = self.messages().into_iter().rev();
        match messages.find_map(|line| line.strip_prefix(name)?.strip_prefix('=')) {
            Some(value) => value,
            None => panic!("no setting named {name}\n{self}"),
        }
    }

    /// What `HAKMEM_STATS=json` printed, which must be all of stderr and one line.
    #[track_caller]
    pub fn json_report(&self) -> serde_json::Value {
        assert_eq!(self.stderr.lines().count(), 1, "{self}");
        serde_json::from_str(&self.stderr).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "command: {}", self.command.replace('"', ""))?;
        match self.status.code() {
            Some(TIMEOUT_STATUS) => writeln!(f, "still running after {TIMEOUT_SECONDS} s")?,
            _ => writeln!(f, "{}", self.status)?,
        }
        write!(f, "stdout: {}\nstderr: {}", self.stdout, self.stderr)
    }
}
