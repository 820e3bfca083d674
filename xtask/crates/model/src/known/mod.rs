//! Known results: for each target, a file that says which cases do not pass there.

mod file;
mod metrics;
mod patterns;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use xtask_base::{Diagnostic, Error, IoContext, Result, Span, nearest};

pub use self::file::{KnownEntry, KnownFile};
pub use self::patterns::{is_id_below, key_for_id};
use crate::manifest::Manifest;

/// In place of a target's name, for the cases that have none.
const NO_TARGET: &str = "@none";

/// Every known file of a project.
#[derive(Debug, Default)]
pub struct Known {
    /// Each with its first target, in the manifest's order. Targets may share a file through a link.
    pub files: Vec<(Option<String>, KnownFile)>,
    places: HashMap<String, usize>,
    pub warnings: Vec<Diagnostic>,
}

impl Known {
    pub fn path(folder: &Path, target: Option<&str>) -> PathBuf {
        folder.join(format!("{}.toml", target.unwrap_or(NO_TARGET)))
    }

    /// The same with links followed.
    pub fn real_path(folder: &Path, target: Option<&str>) -> PathBuf {
        let path = Known::path(folder, target);
        path.canonicalize().unwrap_or(path)
    }

    /// A missing file or folder knows of no failure.
    pub fn load(manifest: &Manifest) -> Result<Known> {
        let mut known = Known::default();
        let Some(folder) = manifest.known.as_ref().filter(|folder| folder.symlink_metadata().is_ok()) else {
            return Ok(known);
        };
        if !folder.is_dir() {
            let error = folder.span.error(format!("{} is not a folder", folder.display()));
            return Err(error.help("`known` names a folder that has a file for each target"));
        }
        let targets: Vec<_> = manifest.targets.iter().map(|target| Some(target.name.as_str())).chain([None]).collect();
        let mut places_by_path = HashMap::new();
        for &target in &targets {
            let path = Known::path(folder, target);
            if path.symlink_metadata().is_err() {
                continue;
            }
            let place = *places_by_path.entry(Known::real_path(folder, target)).or_insert(known.files.len());
            known.places.insert(target.unwrap_or(NO_TARGET).to_owned(), place);
            if place == known.files.len() {
                known.files.push((target.map(str::to_owned), KnownFile::parse(&Span::read(&path)?)?));
            }
        }
        known.warnings = warn_of_strays(folder, &targets)?;
        Ok(known)
    }

    /// Where a target's file is among `files`.
    pub fn place_of(&self, target: Option<&str>) -> Option<usize> {
        self.places.get(target.unwrap_or(NO_TARGET)).copied()
    }
}

/// A file that is named for no target would otherwise be passed over in silence.
fn warn_of_strays(folder: &Path, targets: &[Option<&str>]) -> Result<Vec<Diagnostic>> {
    let expected: Vec<String> = targets.iter().map(|target| format!("{}.toml", target.unwrap_or(NO_TARGET))).collect();
    let entries = folder.read_dir().cannot("read", folder)?.flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| name.to_lowercase().ends_with(".toml") && !name.starts_with('.') && !expected.contains(name));
    names.sort();
    let mut warnings = Vec::new();
    for name in names {
        let meant = expected.iter().find(|known| known.eq_ignore_ascii_case(&name)).map(String::as_str);
        let help = match meant.or_else(|| nearest(&name, expected.iter().map(String::as_str))) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("use a target's name, not a kind; {NO_TARGET}.toml is for the cases that have no target"),
        };
        let message = format!("{} is not read: no target has that name", folder.join(&name).display());
        warnings.push(Error::usage(message).help(help).into_warning());
    }
    Ok(warnings)
}
