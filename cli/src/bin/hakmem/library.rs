//! Finding allocator libraries, and naming them so that `LD_PRELOAD` can take them.

use anyhow::{Context, Result, ensure};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const HAKMEM: &str = "libhakmem.so";

/// Each rival's name, and the names under which distributions install it, best first.
pub const RIVALS: [(&str, &[&str]); 4] = [
    ("mimalloc", &["libmimalloc.so"]),
    ("snmalloc", &["libsnmallocshim.so"]),
    ("jemalloc", &["libjemalloc.so"]),
    ("tcmalloc", &["libtcmalloc_minimal.so", "libtcmalloc.so"]),
];

#[derive(clap::Args)]
pub struct Hakmem {
    /// The libhakmem.so to use [default: beside this command, or in its prefix's lib directory]
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
}

impl Hakmem {
    pub fn find(&self) -> Result<PathBuf> {
        if let Some(library) = &self.library {
            return Ok(library.clone());
        }
        let command = env::current_exe().context("cannot tell where this command is")?;
        let bin = command.parent().unwrap_or(&command);
        let prefix = bin.parent().unwrap_or(bin);
        let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
        let places = [bin.into(), prefix.join(multiarch), prefix.join("lib64"), prefix.join("lib")];
        let found = places.iter().map(|place| place.join(HAKMEM)).find(|file| file.is_file());
        found.with_context(|| {
            let places = places.map(|place| place.display().to_string()).join(", ");
            format!("no {HAKMEM} in {places}; run `cargo build --release`, or give --library")
        })
    }
}

/// The rival from `scripts/peers.sh` if it is there, and otherwise the system's.
pub fn find_rival(name: &str) -> Option<PathBuf> {
    let built = cache_directory().map(|cache| cache.join(format!("hakmem-peers/{name}.so")));
    built.filter(|file| file.is_file()).or_else(|| {
        let (_, installed_as) = RIVALS.iter().find(|(rival, _)| *rival == name)?;
        let listing = Command::new("/sbin/ldconfig").arg("-p").output().ok()?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        let mut candidates = installed_as.iter().flat_map(|file| listed(&listing, file));
        candidates.find(|library| crate::program::check_library(library).is_ok())
    })
}

/// The paths that `ldconfig -p` gives for any version of `file`.
fn listed<'a>(listing: &'a str, file: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
    let lines = listing.lines().filter(move |line| line.trim_start().starts_with(file));
    lines.filter_map(|line| Some(line.split_once(" => ")?.1.into()))
}

fn cache_directory() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").filter(|directory| !directory.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")))
}

/// Checks `library` and returns the entry for `LD_PRELOAD`. That is absolute, because programs
/// change directory, and it is a link in the user's cache if the loader would misread the path.
pub fn preload_entry(library: &Path) -> Result<String> {
    crate::program::check_library(library)
        .with_context(|| format!("cannot preload {}", library.display()))?;
    let library = path::absolute(library)?;
    match as_entry(&library) {
        Some(entry) => Ok(entry),
        None => link_in_cache(&library).with_context(|| {
            format!("LD_PRELOAD cannot hold a space, colon or $, as in {}", library.display())
        }),
    }
}

/// The loader splits `LD_PRELOAD` at spaces and colons, expands `$LIB`, and has no quoting.
fn as_entry(path: &Path) -> Option<String> {
    path.to_str().filter(|text| !text.contains([' ', ':', '$'])).map(str::to_owned)
}

fn link_in_cache(library: &Path) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    library.hash(&mut hasher);
    let cache = path::absolute(cache_directory().context("no home directory for a link to it")?)?;
    let directory = cache.join(format!("hakmem/{:016x}", hasher.finish()));
    let name = library.file_name().and_then(|name| as_entry(name.as_ref()));
    let link = directory.join(name.as_deref().unwrap_or("library.so"));
    let entry = as_entry(&link).context("set XDG_CACHE_HOME to a plain path for a link to it")?;
    let failed = || format!("cannot make the link {entry}");
    fs::create_dir_all(&directory).with_context(failed)?;
    match symlink(library, &link) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            ensure!(fs::read_link(&link)? == library, "{entry} is in the way");
        }
        result => result.with_context(failed)?,
    }
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loader_s_cache_gives_each_version_of_just_the_library_asked_for() {
        let listing = "3 libs found in cache `/etc/ld.so.cache'\n\
            \tlibtcmalloc_debug.so.4 (libc6,x86-64) => /lib/libtcmalloc_debug.so.4\n\
            \tlibtcmalloc.so.4 (libc6,x86-64) => /lib/libtcmalloc.so.4\n\
            \tlibtcmalloc.so (libc6) => /lib32/libtcmalloc.so\n";
        let found: Vec<_> = listed(listing, "libtcmalloc.so").collect();
        assert_eq!(found, ["/lib/libtcmalloc.so.4", "/lib32/libtcmalloc.so"].map(Path::new));
    }
}
