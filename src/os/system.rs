//! What the machine allows this process: memory, huge pages and CPUs.
//!
//! It is read at start-up, perhaps inside the first `malloc`, so nothing here allocates. A missing
//! file or a refused call gives the answer that does least harm.

mod cgroup;
#[cfg(test)]
pub mod fake;
mod files;

use super::memory::{KIB, page_size};
use super::syscall::syscall;
use files::Path;

#[derive(Clone, Copy)]
pub struct System<'a> {
    /// The directory that holds `proc` and `sys`, without a closing slash.
    root: &'a [u8],
    page_size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HugePages {
    /// Whether asking may give huge pages of 2 MiB.
    pub available: bool,
    /// Whether memory may get huge pages though nobody asked.
    pub unasked: bool,
}

/// A value of an `enabled` file.
#[derive(Clone, Copy, PartialEq)]
enum Enabled {
    Always,
    Madvise,
    Never,
}

impl System<'_> {
    pub fn real() -> Self {
        let page_size = if cfg!(target_arch = "x86_64") { 4 * KIB } else { page_size() };
        Self { root: b"", page_size }
    }

    /// The lowest limit of the process's cgroup and its ancestors.
    pub fn memory_limit(self) -> Option<usize> {
        cgroup::memory_limit(self.root)
    }

    pub fn huge_pages(self) -> HugePages {
        // Since Linux 6.8 each size has a setting, which wins unless it is `inherit`.
        let global = || self.enabled(b"/enabled");
        let of_2_mib = self.enabled(b"/hugepages-2048kB/enabled").or_else(global);
        // A huge page stands for one page of 8-byte entries: 2 MiB only if a page is 4 KiB.
        let is_2_mib = self.page_size == 4 * KIB;
        let unasked = |setting| matches!(setting, Some(Enabled::Always) | None);
        HugePages {
            available: is_2_mib && of_2_mib != Some(Enabled::Never),
            unasked: unasked(of_2_mib) || !is_2_mib && unasked(global()),
        }
    }

    fn enabled(self, file: &[u8]) -> Option<Enabled> {
        let mut path = Path::of(&[self.root, b"/sys/kernel/mm/transparent_hugepage"])?;
        path.read(file, |text| {
            text.split(u8::is_ascii_whitespace).find_map(|word| match word {
                b"[always]" => Some(Enabled::Always),
                b"[madvise]" => Some(Enabled::Madvise),
                b"[never]" => Some(Enabled::Never),
                _ => None,
            })
        })
    }
}

/// The machine's RAM, in bytes.
pub fn ram() -> Option<usize> {
    // SAFETY: zero is a valid `sysinfo`, and libc's is at least as long as the kernel's.
    let info = unsafe {
        let mut info: libc::sysinfo = core::mem::zeroed();
        syscall(libc::SYS_sysinfo, [&raw mut info as usize]).ok()?;
        info
    };
    (info.totalram as usize).checked_mul(info.mem_unit as usize)
}

/// How many CPUs this thread may run on.
#[inline(never)]
pub fn cpus() -> usize {
    // The kernel refuses a mask shorter than its own, and can be built for up to 8192 CPUs.
    let mut mask = [0u64; 8192 / 64];
    let arguments = [0, size_of_val(&mask), &raw mut mask as usize];
    // SAFETY: the kernel writes at most the mask's length, and returns how much it wrote.
    let len = unsafe { syscall(libc::SYS_sched_getaffinity, arguments) }.unwrap_or(0);
    mask.iter().take(len / 8).map(|word| word.count_ones() as usize).sum::<usize>().max(1)
}

#[cfg(test)]
mod tests {
    use super::{fake::Tree, *};

    #[test]
    fn the_setting_for_2_mib_pages_wins_over_the_global_one_unless_it_inherits() {
        // An empty setting is a missing file.
        for (page, global, of_2_mib, available, unasked) in [
            (4, "always", "", true, true),
            (4, "madvise", "", true, false),
            (4, "never", "", false, false),
            (4, "always", "inherit", true, true),
            (4, "never", "inherit", false, false),
            (4, "always", "never", false, false),
            (4, "always", "madvise", true, false),
            (4, "never", "madvise", true, false),
            (4, "never", "always", true, true),
            (4, "", "", true, true),
            (4, "something new", "", true, true),
            (16, "madvise", "never", false, false),
            (64, "always", "never", false, true),
            (64, "never", "always", false, true),
        ] {
            let tree = Tree::of(&[]);
            for (file, value) in [("enabled", global), ("hugepages-2048kB/enabled", of_2_mib)] {
                if !value.is_empty() {
                    let path = std::format!("sys/kernel/mm/transparent_hugepage/{file}");
                    tree.write(&path, &std::format!("always [{value}] never\n"));
                }
            }
            let found = System { page_size: page * KIB, ..tree.system() }.huge_pages();
            assert_eq!(found, HugePages { available, unasked }, "{page} {global} {of_2_mib}");
        }
    }

    #[test]
    fn ram_is_what_meminfo_says() {
        let text = std::fs::read_to_string("/proc/meminfo").unwrap();
        let total: usize = text.split_whitespace().nth(1).unwrap().parse().unwrap();
        assert_eq!(ram(), Some(total * KIB));
    }

    #[test]
    fn cpus_follow_the_affinity_mask() {
        assert!(cpus() >= std::thread::available_parallelism().unwrap().get());
        let confined = std::thread::spawn(|| {
            // SAFETY: zero is an empty set, and the call changes only this thread.
            unsafe {
                let mut set: libc::cpu_set_t = core::mem::zeroed();
                libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
                assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
            }
            cpus()
        });
        assert_eq!(confined.join().unwrap(), 1);
    }
}
