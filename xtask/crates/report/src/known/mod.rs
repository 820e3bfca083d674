//! `report --update-known`: writes how cases ended into the known files.

mod ends;
mod metrics;
mod table;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use xtask_base::files::{self, Lock};
use xtask_base::{Error, IoContext, Result, Span};
use xtask_check::Status;
use xtask_model::{Known, KnownEntry, KnownFile, Manifest, Results, Versioned, key_for_id};

use self::ends::{Ending, Ends, Unrecorded};
pub use self::metrics::MetricsUpdate;
use self::table::{Edit, Line, quoted};
use crate::console::{self, BAD, Console, GOOD, NOTICE, labelled};

const NEW_FILE: &str = "version = 1\n";
const BOM: &str = "\u{feff}";
const MOST_UNRECORDED: usize = 20;

/// What an update did.
#[derive(Serialize)]
pub struct KnownUpdate<'r> {
    files: Vec<FileUpdate<'r>>,
    unrecorded: Vec<Unrecorded<'r>>,
}

#[derive(Serialize)]
struct FileUpdate<'r> {
    path: PathBuf,
    changes: Vec<Change<'r>>,
    #[serde(skip)]
    text: String,
}

/// A case's own entry, before and after.
#[derive(Serialize)]
struct Change<'r> {
    id: &'r str,
    from: Option<Status>,
    to: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'r str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    gone: bool,
}

impl Change<'_> {
    fn value(&self) -> Option<String> {
        let status = quoted(self.to?.name());
        Some(self.cause.map_or(status.clone(), |cause| format!("{{ status = {status}, cause = {} }}", quoted(cause))))
    }

    fn describe(&self) -> String {
        let (id, cause) = (self.id, self.cause.map_or(String::new(), |cause| format!(": {cause}")));
        match (self.from.map(Status::name), self.to.map(Status::name)) {
            (None, to) => labelled(BAD, "Added", &format!("{id} = {}{cause}", to.unwrap_or_default())),
            (Some(_), None) if self.gone => labelled(GOOD, "Removed", &format!("{id} (there is no such case now)")),
            (Some(from), None) => labelled(GOOD, "Removed", &format!("{id} (was {from})")),
            (Some(from), Some(to)) => labelled(NOTICE, "Changed", &format!("{id} = {to} (was {from}){cause}")),
        }
    }
}

impl<'r> KnownUpdate<'r> {
    /// No file is written unless all can be read and rewritten.
    pub fn apply(manifest: &Manifest, parts: &'r [Results]) -> Result<Self> {
        let folder = known_folder(manifest)?;
        let Ends { by_target, unrecorded } = Ends::of(parts, manifest)?;
        files::create_dir(folder)?;
        // CI's jobs may each bring their own results at once.
        let _lock = Lock::wait_or_warn(folder, &Console);
        let mut updates = Vec::new();
        for (path, of_targets) in by_file(folder, by_target) {
            updates.extend(FileUpdate::plan(path, &of_targets.into_iter().flatten().collect())?);
        }
        for update in &updates {
            write_like_the_old(&update.path, &update.text)?;
        }
        Ok(KnownUpdate { files: updates, unrecorded })
    }

    /// Paths are shown from `root`.
    pub fn print(&self, root: &Path, json: bool) -> Result<()> {
        if json {
            return console::out_json(&Versioned::new(self));
        }
        let mut text = String::new();
        for change in self.files.iter().flat_map(|file| &file.changes) {
            text += &change.describe();
        }
        for case in self.unrecorded.iter().take(MOST_UNRECORDED) {
            text += &labelled(NOTICE, "Left out", &format!("{}: {}", case.id, case.why));
        }
        if self.unrecorded.len() > MOST_UNRECORDED {
            text += &labelled(NOTICE, "", &format!("and {} more", self.unrecorded.len() - MOST_UNRECORDED));
        }
        for file in &self.files {
            let added = file.changes.iter().filter(|change| change.from.is_none()).count();
            let removed = file.changes.iter().filter(|change| change.to.is_none()).count();
            let changed = file.changes.len() - added - removed;
            let path = file.path.strip_prefix(root).unwrap_or(&file.path).display();
            text += &labelled(GOOD, "Wrote", &format!("{path}: {added} added, {changed} changed, {removed} removed"));
        }
        if self.files.is_empty() {
            text += &labelled(GOOD, "Unchanged", "these results change no known file");
        }
        console::out(text)
    }
}

impl<'r> FileUpdate<'r> {
    /// None if the file stays as it is.
    fn plan(path: PathBuf, ends: &BTreeMap<&'r str, Ending<'r>>) -> Result<Option<Self>> {
        let old = if path.symlink_metadata().is_ok() { Span::read(&path)? } else { Span::of(&path, "") };
        let file = KnownFile::parse(&old)?;
        let changes: Vec<Change<'r>> = ends.iter().filter_map(|(id, end)| change_for(&file, id, *end)).collect();
        if changes.is_empty() && file.entries.is_sorted_by_key(|entry| entry.key.as_str()) {
            return Ok(None);
        }
        let edit = |change: &Change<'_>| Edit { key: key_for_id(change.id), value: change.value() };
        let lines: Vec<Line<'_>> =
            file.entries.iter().map(|it| Line { key: &it.key, value: &it.status.span }).collect();
        let old_text = if old.text().trim().is_empty() && file.header.is_none() { NEW_FILE } else { old.text() };
        let text =
            table::rewrite(old_text, "status", file.header.as_ref(), &lines, changes.iter().map(edit).collect())?;
        Ok(Some(FileUpdate { path, changes, text }))
    }
}

fn known_folder(manifest: &Manifest) -> Result<&Path> {
    let help = "add `known = \"tests/known\"` at the top of xtask.toml";
    let folder = manifest.known.as_ref().map(|folder| folder.as_path());
    folder.ok_or_else(|| Error::usage("this project has no folder for known results").help(help))
}

/// Gathers what the targets have for each file. Two may share one through a link, and it must be written once.
fn by_file<T>(folder: &Path, by_target: BTreeMap<Option<&str>, T>) -> Vec<(PathBuf, Vec<T>)> {
    let mut files: BTreeMap<PathBuf, (PathBuf, Vec<T>)> = BTreeMap::new();
    for (target, value) in by_target {
        let file = files.entry(Known::real_path(folder, target));
        file.or_insert_with(|| (Known::path(folder, target), Vec::new())).1.push(value);
    }
    files.into_values().collect()
}

fn change_for<'r>(file: &KnownFile, id: &'r str, ending: Ending<'r>) -> Option<Change<'r>> {
    let (own, pattern) = file.own_and_pattern(id);
    let from = own.map(|entry| entry.status.value);
    let Ending::Ran(end, cause) = ending else {
        return own.map(|_| Change { id, from, to: None, cause: None, gone: true });
    };
    let agrees = |entry: Option<&KnownEntry>| match entry {
        None => end == Status::Passed,
        Some(entry) if end == Status::Passed => entry.status.value == end,
        Some(entry) => entry.status.value == end && entry.excuses(end, cause),
    };
    let deciding = own.or(pattern);
    // People write `flaky` and `skipped`, and one run disproves neither.
    if agrees(deciding) || deciding.is_some_and(|entry| matches!(entry.status.value, Status::Flaky | Status::Skipped)) {
        return None;
    }
    let (to, cause) = if agrees(pattern) { (None, None) } else { (Some(end), cause) };
    // Such a cause could not be read back.
    let cause = cause.filter(|cause| cause.contains(char::is_alphabetic));
    Some(Change { id, from, to, cause, gone: false })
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
