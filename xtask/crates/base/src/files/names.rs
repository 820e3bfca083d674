//! Paths as text: resolving them, and making any name fit to be one.

use std::path::{Component, Path, PathBuf};

use super::hash::short_hash;

/// Two of 2,000,000 cases share these once in 2,000 such projects.
const BRIEF_DIGITS: usize = 13;
/// Leaves room for a suffix within the 255 bytes that file systems allow.
const LONGEST_NAME: usize = 200;

/// `name` itself when it is fit to be one path component, else [`escaped_name`].
pub fn safe_name(name: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-.,:=+[]".contains(c);
    let fits = (1..=LONGEST_NAME).contains(&name.len()) && !name.starts_with(['.', '-']);
    if fits && name.chars().all(is_safe) && !name.contains("..") && !name.contains("::") {
        name.to_owned()
    } else {
        escaped_name(name, name)
    }
}

/// A readable component that needs no quoting anywhere. The hash of `identity` keeps look-alikes apart.
pub fn escaped_name(name: &str, identity: &str) -> String {
    const LONGEST_STEM: usize = 60;
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut stem = if words.is_empty() { "_".to_owned() } else { words.join("_") };
    stem.truncate(LONGEST_STEM);
    format!("{stem}-{}", short_hash(identity))
}

/// The shortest name for `identity`, for a folder that may hold a Unix socket, whose path has at most 107 bytes.
pub fn brief_name(identity: &str) -> String {
    format!("c{}", &short_hash(identity)[..BRIEF_DIGITS])
}

/// Whether `name`, less its extensions, is one of [`escaped_name`] or [`brief_name`].
pub fn is_generated_name(name: &str) -> bool {
    let is_hash = |text: &str, length| text.len() == length && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    let stem = name.split('.').next().unwrap_or_default();
    stem.rsplit_once('-').is_some_and(|(_, hash)| is_hash(hash, 16))
        || stem.strip_prefix('c').is_some_and(|hash| is_hash(hash, BRIEF_DIGITS))
}

/// `path` seen from `base`, with `.` and leading `..` folded away. Links are not resolved.
pub fn resolve(base: &Path, path: impl AsRef<Path>) -> PathBuf {
    let mut resolved = base.to_owned();
    for component in path.as_ref().components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if resolved.file_name().is_some() && !resolved.is_symlink() => {
                resolved.pop();
            }
            other => resolved.push(other),
        }
    }
    resolved
}

/// The same as `path.display().to_string()`, and several times as fast, for what is planned for every case.
pub fn path_text(path: &Path) -> String {
    path.to_str().map_or_else(|| path.display().to_string(), str::to_owned)
}

/// The last part of `path`, or nothing.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether `path` is relative and cannot leave the folder that it is joined to.
pub fn stays_inside(path: &Path) -> bool {
    path.file_name().is_some() && path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_becomes_one_short_component_of_its_own() {
        let pieces = ["a", "B", "/", "..", ".", " ", "::", "[", "é", "\0", "\n", "-", "_", &"x".repeat(150)];
        let mut random = fastrand::Rng::with_seed(1);
        let mut owners = std::collections::HashMap::new();
        for _ in 0..5000 {
            let name: String = (0..random.usize(0..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let safe = safe_name(&name);
            assert!(
                matches!(Path::new(&safe).components().collect::<Vec<_>>()[..], [Component::Normal(_)]),
                "{name:?}"
            );
            assert!(safe.len() <= LONGEST_NAME);
            assert_eq!(*owners.entry(safe).or_insert(name.clone()), name);
        }
    }
}
