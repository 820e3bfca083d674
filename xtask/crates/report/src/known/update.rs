//! Rewrites the known files, and tells of the changes. It is the same for statuses and for metrics.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use xtask_base::files::{self, BOM, Lock};
use xtask_base::{Error, IoContext, Result, Span};
use xtask_model::{Known, Project, Versioned};

use super::ends::Unrecorded;
use crate::console::{self, Console, GOOD, NOTICE, labelled};

const NEW_FILE: &str = "version = 1\n";
const MOST_UNRECORDED: usize = 20;

pub trait Change: Serialize + Sized {
    /// The last word of "these results change no known …".
    const SUBJECT: &'static str;
    fn describe(&self) -> String;
    /// Sums up the changes of one file.
    fn count(changes: &[Self]) -> String;
}

/// A file's new text and its changes. None if the file stays as it is.
pub type Rewritten<C> = Option<(Span, Vec<C>)>;

/// What an update did.
#[derive(Serialize)]
pub struct Update<'r, C> {
    pub files: Vec<FileUpdate<C>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unrecorded: Option<Vec<Unrecorded<'r>>>,
}

#[derive(Serialize)]
pub struct FileUpdate<C> {
    path: PathBuf,
    changes: Vec<C>,
}

impl<C: Change> Update<'_, C> {
    /// `rewrite` gets each file with the results of its targets. No file is written unless all can be rewritten.
    pub fn write<K: Ord, V>(
        folder: &Path,
        by_target: BTreeMap<Option<&str>, BTreeMap<K, V>>,
        rewrite: impl Fn(Span, BTreeMap<K, V>) -> Result<Rewritten<C>>,
    ) -> Result<Self> {
        files::create_dir(folder)?;
        // CI's jobs may each bring their own results at once.
        let _lock = Lock::wait_or_warn(folder, &Console);
        // Two targets may share a file through a link, and that file must be written once.
        let mut by_file = BTreeMap::new();
        for (target, results) in by_target {
            let file = by_file.entry(Known::real_path(folder, target));
            file.or_insert((Known::path(folder, target), BTreeMap::new())).1.extend(results);
        }
        let mut rewritten = Vec::new();
        for (path, results) in by_file.into_values() {
            let old = Span::read_or_empty(&path)?;
            rewritten
                .extend(rewrite(if old.text().trim().is_empty() { Span::of(path, NEW_FILE) } else { old }, results)?);
        }
        let mut files = Vec::new();
        for (new, changes) in rewritten {
            write_like_the_old(&new.source.path, new.text())?;
            files.push(FileUpdate { path: new.source.path.clone(), changes });
        }
        Ok(Update { files, unrecorded: None })
    }

    /// Paths are shown from `root`.
    pub fn print(&self, root: &Path, json: bool) -> Result<()> {
        if json {
            return console::out_json(&Versioned::new(self));
        }
        let mut text: String = self.files.iter().flat_map(|file| &file.changes).map(C::describe).collect();
        let unrecorded = self.unrecorded.as_deref().unwrap_or_default();
        for case in unrecorded.iter().take(MOST_UNRECORDED) {
            text += &labelled(NOTICE, "Left out", &format!("{}: {}", case.id, case.why));
        }
        if unrecorded.len() > MOST_UNRECORDED {
            text += &labelled(NOTICE, "", &format!("and {} more", unrecorded.len() - MOST_UNRECORDED));
        }
        for FileUpdate { path, changes } in &self.files {
            let path = path.strip_prefix(root).unwrap_or(path).display();
            text += &labelled(GOOD, "Wrote", &format!("{path}: {}", C::count(changes)));
        }
        if self.files.is_empty() {
            text += &labelled(GOOD, "Unchanged", &format!("these results change no known {}", C::SUBJECT));
        }
        console::out(text)
    }
}

pub fn known_folder(project: &Project) -> Result<&Path> {
    let help = "add `known = \"tests/known\"` at the top of xtask.toml";
    let folder = project.manifest.known.as_ref().map(|folder| folder.as_path());
    folder.ok_or_else(|| Error::usage("this project has no folder for known results").help(help))
}

/// Keeps a file's BOM, its line ends, its mode and any link to it.
fn write_like_the_old(path: &Path, text: &str) -> Result<()> {
    let Ok(real) = path.canonicalize() else { return files::write_atomically(path, text) };
    let old = std::fs::read_to_string(&real).cannot("read", path)?;
    let has_crlf = old.split_once('\n').is_some_and(|(first_line, _)| first_line.ends_with('\r'));
    let bom = if old.starts_with(BOM) { BOM } else { "" };
    let text = [bom, &text.replace('\n', if has_crlf { "\r\n" } else { "\n" })].concat();
    let write = |file: &mut File| {
        file.set_permissions(real.metadata()?.permissions())?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    files::replace(&real, write).cannot("write", path)
}
