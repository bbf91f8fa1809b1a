//! Fake cgroups and huge-page settings, which a case sees in a mount namespace of its own.

use std::ffi::OsString;
use std::fs;
use std::sync::Arc;

use tempfile::TempDir;

use super::build;

/// A machine with no cgroup and no huge-page setting, until files are added.
#[derive(Clone)]
pub struct Machine(Arc<TempDir>);

impl Machine {
    pub fn new() -> Self {
        let machine = Self(Arc::new(tempfile::tempdir().unwrap()));
        for directory in ["cgroup", "transparent_hugepage"] {
            fs::create_dir(machine.0.path().join(directory)).unwrap();
        }
        machine.groups("")
    }

    /// A container whose cgroup v2 allows `bytes`. The kernel does not enforce it.
    pub fn limited_to(bytes: usize) -> Self {
        Self::new().groups("0::/\n").cgroup_file("memory.max", bytes)
    }

    /// Sets what `/proc/self/cgroup` says. A child of the case sees the real file.
    pub fn groups(self, text: &str) -> Self {
        self.file("groups", text)
    }

    /// Adds a file under `/sys/fs/cgroup`.
    pub fn cgroup_file(self, path: &str, value: impl ToString) -> Self {
        self.file(&format!("cgroup/{path}"), &(value.to_string() + "\n"))
    }

    /// Selects `setting` in a file under `/sys/kernel/mm/transparent_hugepage`, such as `enabled`.
    /// The kernel keeps its real setting.
    pub fn huge_pages(self, path: &str, setting: &str) -> Self {
        let choices = "always inherit madvise never\n".replace(setting, &format!("[{setting}]"));
        self.file(&format!("transparent_hugepage/{path}"), &choices)
    }

    fn file(self, path: &str, text: &str) -> Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    /// The start of a command line whose rest runs on this machine.
    pub(super) fn launcher(&self) -> Vec<OsString> {
        // SAFETY: has no precondition.
        let is_root = unsafe { libc::geteuid() } == 0;
        let mut words = vec!["unshare".into(), "--mount".into(), "--propagation=private".into()];
        words.extend((!is_root).then(|| "--map-root-user".into()));
        let script = build::repository().join("tests/suite/harness/machine.sh");
        words.extend([script.into(), self.0.path().into()]);
        words
    }
}
