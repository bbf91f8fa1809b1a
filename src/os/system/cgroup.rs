//! The memory limit of the process's control group. See cgroups(7) and cgroup_namespaces(7).

use super::files::Path;
use crate::os::text::number;

#[derive(Clone, Copy, PartialEq)]
enum Version {
    V1,
    V2,
}

/// The lowest limit of the process's group and its ancestors.
#[inline(never)]
pub fn memory_limit(root: &[u8]) -> Option<usize> {
    let (mut path, mut group) = (Path::of(&[root])?, Path::of(&[])?);
    let version = membership(&mut path, &mut group)?;
    let group = group.0.as_slice();
    // The mount table is slow to read, so try the place where nearly every system has the groups.
    let usual: &[u8] =
        if version == Version::V1 { b"/sys/fs/cgroup/memory" } else { b"/sys/fs/cgroup" };
    let mut lowest_under = |mount: &[u8], group: &[u8]| {
        path.0.truncate(root.len());
        lowest(version, &mut path, mount, group)
    };
    let limit =
        lowest_under(usual, group).or_else(|| in_mounts(root, version, group, &mut lowest_under));
    // Version 1 spells "no limit" as the largest signed number of whole pages.
    limit.filter(|&limit| limit < 1 << 62)
}

/// Finds the hierarchy that has the memory controller, and the process's group in it.
fn membership(root: &mut Path, group: &mut Path) -> Option<Version> {
    let mut found = None;
    root.scan(b"/proc/self/cgroup", &mut |line| {
        let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
        let (version, name) = match (fields.next(), fields.next()) {
            (Some(b""), Some(name)) => (Version::V2, name),
            (Some(controllers), Some(name)) if names_memory(controllers) => (Version::V1, name),
            _ => return false,
        };
        group.0.truncate(0);
        found = group.0.push(name.strip_suffix(b"/").unwrap_or(name)).ok().map(|()| version);
        // The kernel lists version 2 last, so its line means that no other has the controller.
        true
    });
    found
}

fn names_memory(list: &[u8]) -> bool {
    list.split(|&byte| byte == b',').any(|name| name == b"memory")
}

/// Tries each mount of the hierarchy that shows `group`. A container's may start below the root.
#[inline(never)]
fn in_mounts(
    root: &[u8],
    version: Version,
    group: &[u8],
    mut lowest_under: impl FnMut(&[u8], &[u8]) -> Option<usize>,
) -> Option<usize> {
    let mut limit_in = |line: &[u8]| {
        let mut fields = line.split(|&byte| byte == b' ');
        let (top, mount) = (fields.nth(3)?, fields.next()?);
        let mut fields = fields.skip_while(|&field| field != b"-");
        let (kind, options) = (fields.nth(1)?, fields.nth(1)?);
        let is_ours = match version {
            Version::V1 => kind == b"cgroup" && names_memory(options),
            Version::V2 => kind == b"cgroup2",
        };
        let top = is_ours.then_some(top.strip_suffix(b"/").unwrap_or(top))?;
        let mut rest = group.iter();
        unescaped(top).all(|byte| rest.next() == Some(&byte)).then_some(())?;
        let mut point = Path::of(&[])?;
        unescaped(mount).try_for_each(|byte| point.0.push(&[byte])).ok()?;
        lowest_under(point.0.as_slice(), rest.as_slice())
    };
    let mut limit = None;
    Path::of(&[root])?.scan(b"/proc/self/mountinfo", &mut |line| {
        limit = limit_in(line);
        limit.is_some()
    });
    limit
}

/// The mount table writes a space, a tab, a newline and a backslash as `\` and three octal digits.
fn unescaped(text: &[u8]) -> impl Iterator<Item = u8> {
    let mut bytes = text.iter().copied();
    core::iter::from_fn(move || match bytes.next()? {
        b'\\' => Some(bytes.by_ref().take(3).fold(0, |byte, digit| byte << 3 | digit & 7)),
        byte => Some(byte),
    })
}

/// The lowest limit from `group` up to the top of `mount`, or `None` if the group is not there.
#[inline(never)]
fn lowest(version: Version, path: &mut Path, mount: &[u8], group: &[u8]) -> Option<usize> {
    // A group outside the process's cgroup namespace is named with `..`.
    let mut names = group.split(|&byte| byte == b'/');
    (names.next()?.is_empty() && names.all(|name| name != b"..")).then_some(())?;
    path.0.push(mount).ok()?;
    let top = path.len();
    path.0.push(group).ok()?;
    // A group has no limit files unless its parent gives it the controller.
    let mut lowest = limit_of(version, path, group.is_empty())
        .or_else(|| path.has(b"/cgroup.procs").then_some(usize::MAX))?;
    for slash in (0..group.len()).rev().filter(|&index| group[index] == b'/') {
        path.0.truncate(top + slash);
        lowest = lowest.min(limit_of(version, path, slash == 0).unwrap_or(usize::MAX));
    }
    Some(lowest)
}

#[inline(never)]
fn limit_of(version: Version, group: &mut Path, is_top: bool) -> Option<usize> {
    let bytes = |text: &[u8]| Some(number(text).unwrap_or(usize::MAX));
    if version == Version::V2 {
        let max = group.read(b"/memory.max", bytes)?;
        return Some(max.min(group.read(b"/memory.high", bytes).unwrap_or(max)));
    }
    // Only the real root has this file, and it can have no limit.
    if is_top && group.has(b"/release_agent") {
        return Some(usize::MAX);
    }
    let mut limit = group.read(b"/memory.limit_in_bytes", bytes)?;
    if is_top {
        // This tells of the ancestors that the mount hides. It is too slow to read everywhere.
        group.scan(b"/memory.stat", &mut |line| {
            let inherited = line.strip_prefix(b"hierarchical_memory_limit ").and_then(bytes);
            limit = limit.min(inherited.unwrap_or(limit));
            inherited.is_some()
        });
    }
    Some(limit)
}

#[cfg(test)]
mod tests;
