//! Looks through folders and globs for the files of one shared library.

use std::collections::{BTreeMap, HashSet};
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use xtask_base::files::{self, Walk};
use xtask_base::{Environment, Error, Result, Span};
use xtask_model::{Part, Template, Values};
use xtask_process::interrupt;

/// One item of a `search` list: a path, or a glob that is seen from a folder.
pub struct SearchEntry {
    start: PathBuf,
    glob: Option<String>,
    span: Option<Span>,
}

impl SearchEntry {
    pub fn new(text: &str, base: &Path, environment: &Environment) -> SearchEntry {
        let path = environment.path_from(base, text);
        if !files::is_glob(text) || path.exists() {
            return SearchEntry { start: path, glob: None, span: None };
        }
        let (start, glob) =
            text.strip_prefix("~/").map_or((base.to_owned(), text), |rest| (environment.path("~"), rest));
        SearchEntry { start, glob: Some(glob.to_owned()), span: None }
    }

    /// Only the written text can be a glob: a filled-in path matches literally.
    pub fn fill(template: &Template, values: &dyn Values, environment: &Environment) -> Result<SearchEntry> {
        let base = template.span.folder();
        if !template.parts.iter().any(|part| matches!(part, Part::Text(text) if files::is_glob(text))) {
            let start = environment.path_from(base, template.fill(values)?);
            return Ok(SearchEntry { start, glob: None, span: None });
        }
        let text = template.fill_escaped(values, |value| glob::Pattern::escape(&value))?;
        Ok(SearchEntry { span: Some(template.span.clone()), ..SearchEntry::new(&text, base, environment) })
    }

    /// The files and folders that it names.
    pub fn matches(&self) -> Result<Vec<PathBuf>> {
        match &self.glob {
            Some(glob) => files::glob(&self.start, glob, true, |_| interrupt::requested())
                .map_err(|error| Error { span: self.span.clone(), ..error }),
            None => Ok(Vec::from_iter(self.start.exists().then(|| self.start.clone()))),
        }
    }
}

impl fmt::Display for SearchEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.glob.as_ref().map_or(self.start.clone(), |glob| self.start.join(glob)).display().fmt(f)
    }
}

/// What the library is called on this platform.
pub fn file_name(name: &str) -> String {
    format!("{DLL_PREFIX}{name}{DLL_SUFFIX}")
}

/// `file` less this platform's extension and any version after it.
fn stem(file: &str) -> Option<&str> {
    file.rsplit_once(DLL_SUFFIX).filter(|(_, version)| is_version(version)).map(|(stem, _)| stem)
}

/// Nothing, or text such as `.1.2`.
fn is_version(text: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    text.is_empty() || text.strip_prefix('.').is_some_and(|numbers| numbers.split('.').all(is_number))
}

fn is_file_of(name: &str, file: &str) -> bool {
    // macOS puts the version before the extension.
    let version = stem(file).and_then(|stem| stem.strip_prefix(DLL_PREFIX)?.strip_prefix(name));
    version.is_some_and(|version| version.is_empty() || cfg!(target_os = "macos") && is_version(version))
}

/// Why `path` cannot be loaded as a library, as far as that shows from outside.
pub fn flaw(path: &Path) -> Option<String> {
    if !path.is_file() {
        return Some(if path.exists() { "is not a file" } else { "does not exist" }.to_owned());
    }
    if stem(&path.file_name()?.to_string_lossy()).is_none() {
        return Some(format!("does not have this platform's extension, {DLL_SUFFIX}"));
    }
    File::open(path).err().map(|error| format!("cannot be read: {error}"))
}

/// The distinct copies of a library at or below `starts`. A file and its links count once, under the plainest name.
///
/// The work folder is entered only from inside, so that a search of the root does not find every variant's build.
pub fn copies(name: &str, starts: &[PathBuf], work_folder: Option<&Path>) -> Result<Vec<PathBuf>> {
    let mut entered = HashSet::new();
    let mut by_real_path = BTreeMap::<PathBuf, PathBuf>::new();
    for start in starts {
        let is_skipped = |folder: &Path| folder.ends_with(".git") || Some(folder) == work_folder;
        let mut is_repeated = |folder: &Path| !folder.canonicalize().is_ok_and(|real| entered.insert(real));
        if start.is_dir() && is_repeated(start) {
            continue;
        }
        let walk = Walk::new(start).follow_links().links_last();
        for entry in walk.without_folders(is_skipped).without_folders(is_repeated).entries().flatten() {
            interrupt::check()?;
            let path = entry.path();
            if is_file_of(name, &entry.file_name().to_string_lossy())
                && path.is_file()
                && let Ok(real) = path.canonicalize()
            {
                let known = by_real_path.entry(real).or_insert_with(|| path.to_owned());
                if known.file_name().is_some_and(|known| entry.file_name().len() < known.len()) {
                    *known = path.to_owned();
                }
            }
        }
    }
    Ok(by_real_path.into_values().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn only_the_name_and_a_version_make_a_library_file() {
        for file in ["libops.so", "libops.so.1", "libops.so.1.20.3"] {
            assert!(is_file_of("ops", file), "{file}");
        }
        for file in ["libops.a", "libops2.so", "libops.2.so", "libops.so.debug", "libops.so.", "ops.so", "libops.dylib"]
        {
            assert!(!is_file_of("ops", file), "{file}");
        }
    }
}
