//! The places in which glibc's loader looks for a library, and what it does with each file that it meets.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use xtask_base::files;

use crate::binary::{Binary, Detail, text};
use crate::header::Machine;

/// glibc before 2.37 also looks in these below every folder, as the processor allows.
const OLD_PROCESSOR_FOLDERS: [&str; 5] = ["tls", "x86_64", "haswell", "avx512_1", "aarch64"];

/// What became of one file of the wanted name.
pub enum Candidate {
    Absent,
    /// The loader goes on to the next. This says why.
    PassedOver(String),
    /// The loader gives up, though a later file might do. This says why.
    Fatal(String),
    Library(Box<Binary>),
}

pub fn examine(path: &Path, machine: Machine, detail: Detail) -> Candidate {
    if !path.exists() {
        return Candidate::Absent;
    }
    // Only now: `absent/..` leads nowhere.
    let path = files::resolve(Path::new(""), path);
    let mut start = Vec::new();
    if path.is_file() && File::open(&path).and_then(|file| file.take(64).read_to_end(&mut start)).is_err() {
        return Candidate::PassedOver(format!("{} cannot be read", path.display()));
    }
    if Machine::of(&start).is_some_and(|theirs| theirs != machine) {
        let architecture = Binary::read_with(&path, Detail::Links).map(|binary| binary.architecture);
        let architecture = architecture.unwrap_or_else(|_| "another architecture".to_owned());
        return Candidate::PassedOver(format!("{} is for {architecture}", path.display()));
    }
    let binary = match Binary::read_with(&path, detail) {
        Ok(binary) => binary,
        Err(error) => return Candidate::Fatal(error.message),
    };
    match why_no_library(&binary).or_else(|| binary.linking.damage.clone()) {
        Some(why) => Candidate::Fatal(format!("{} {why}", path.display())),
        None => Candidate::Library(Box::new(binary)),
    }
}

/// The rest of a sentence about a file that glibc loads into no process.
pub fn why_no_library(binary: &Binary) -> Option<String> {
    if binary.file_format != "elf" {
        Some(format!("is a {} file, not an ELF file", binary.file_format))
    } else if binary.linking.is_program {
        Some("is a program, not a shared library".to_owned())
    } else {
        binary.linking.flaw.clone()
    }
}

/// Fills in `$ORIGIN` and `$LIB`. `$PLATFORM` depends on the processor, and stays.
pub fn expand(entry: &str, origin: &Path, architecture: &str) -> PathBuf {
    let debian = format!("lib/{architecture}-linux-gnu");
    let lib = if Path::new("/").join(&debian).is_dir() { &debian } else { "lib64" };
    replace_token(&replace_token(entry, "LIB", lib), "ORIGIN", &origin.to_string_lossy()).into()
}

fn replace_token(entry: &str, token: &str, value: &str) -> String {
    let mut parts = entry.split('$');
    let mut replaced = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let braced = part.strip_prefix(&format!("{{{token}}}"));
        let bare = part.strip_prefix(token).filter(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'));
        replaced += &match braced.or(bare) {
            Some(rest) => format!("{value}{rest}"),
            None => format!("${part}"),
        };
    }
    replaced
}

/// Why the loader might find in `folder` another `name` than we do.
pub fn processor_caveat(folder: &Path, name: &str) -> Option<String> {
    let spelling = folder.to_string_lossy();
    if replace_token(&spelling, "PLATFORM", "") != spelling {
        return Some(format!("{spelling} was not searched: $PLATFORM depends on the processor"));
    }
    let levels = files::entries(&folder.join("glibc-hwcaps"));
    let mut folders = levels.chain(OLD_PROCESSOR_FOLDERS.iter().map(|below| folder.join(below)));
    let copy = folders.find(|folder| folder.join(name).exists())?.join(name);
    Some(format!("{} was left out: whether the loader takes it depends on the processor", copy.display()))
}

/// The files that every program tries for `name`, in order.
pub fn system_candidates(cache: &[u8], name: &str, architecture: &str, skips_default_folders: bool) -> Vec<PathBuf> {
    let triple = format!("{architecture}-linux-gnu");
    let mut defaults = vec![format!("/lib/{triple}"), format!("/usr/lib/{triple}")];
    defaults.extend(["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(str::to_owned));
    if architecture != std::env::consts::ARCH {
        // Where Debian keeps a cross compiler's libraries.
        defaults.push(format!("/usr/{triple}/lib"));
    }
    let mut paths = cached(cache, name).unwrap_or_default();
    if skips_default_folders {
        paths.retain(|path| !defaults.iter().any(|folder| path.starts_with(folder)));
    } else {
        paths.extend(defaults.iter().map(|folder| Path::new(folder).join(name)));
    }
    paths
}

/// The cache's entries for `name`, one for each architecture. None if the cache is damaged.
fn cached(cache: &[u8], name: &str) -> Option<Vec<PathBuf>> {
    const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
    const HEADER_SIZE: usize = 48;
    const ENTRY_SIZE: usize = 24;
    // A table in an older format may come first.
    let cache = &cache[cache.windows(MAGIC.len()).position(|window| window == MAGIC)?..];
    let number = |at: usize| Some(u32::from_ne_bytes(*cache.get(at..)?.first_chunk()?) as usize);
    let string = |at: usize| cache.get(number(at)?..)?.split(|byte| *byte == 0).next();
    let mut paths = Vec::new();
    for index in 0..number(MAGIC.len())? {
        // An entry has flags, the name, the path, an unused word, and two words for the processors that it is meant for.
        let entry = HEADER_SIZE + index * ENTRY_SIZE;
        let suits_any_processor = number(entry + 16)? == 0 && number(entry + 20)? == 0;
        if suits_any_processor && string(entry + 4)? == name.as_bytes() {
            paths.push(text(string(entry + 8)?).into());
        }
    }
    Some(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_ends_where_a_name_cannot_go_on() {
        let expanded = expand("$ORIGIN/${ORIGIN}x/$ORIGINAL/$PLATFORM/$", Path::new("/o"), "x86_64");
        assert_eq!(expanded.as_os_str(), "/o//ox/$ORIGINAL/$PLATFORM/$");
    }

    #[test]
    fn a_cache_gives_its_entries_and_a_cut_one_gives_none() {
        let mut cache = b"glibc-ld.so.cache1.1".to_vec();
        let (header, entry) = ([1, 0, 0, 0, 0, 0, 0], [0, 77, 72, 0, 0, 0]);
        cache.extend(header.into_iter().chain(entry).flat_map(u32::to_ne_bytes));
        cache.extend(b"/opt/liba.so\0");
        assert_eq!(cached(&cache, "liba.so"), Some(vec!["/opt/liba.so".into()]));
        assert_eq!(cached(&cache, "libb.so"), Some(vec![]));
        for length in 0..77 {
            assert_eq!(cached(&cache[..length], "liba.so"), None);
        }
    }
}
