//! Compares the tensor files of two folders, or those that some globs match.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use xtask_base::files::{self, DirEntry, Walk};
use xtask_base::{Finding, Fingerprint, Key, Result};

use crate::file::{is_readable, is_tensor_file};
use crate::golden::Golden;
use crate::order::natural_key;
use crate::pair::{compare_rows, require_two_files};
use crate::report::{Report, Row};
use crate::settings::Settings;

/// The files that match a pattern in either folder must be in both, and close.
#[derive(Clone, Debug)]
pub struct Folders {
    pub actual: PathBuf,
    pub reference: PathBuf,
    /// Without any, every tensor file is meant.
    pub patterns: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Comparison {
    pub folders: Vec<Folders>,
    pub settings: Settings,
    /// If the references are stored files.
    pub golden: Option<Golden>,
}

impl Fingerprint for Comparison {
    fn add_to(&self, key: &mut Key) {
        let Comparison { folders, settings, golden } = self;
        for Folders { actual, reference, patterns } in folders {
            key.add(&[actual, reference, patterns]);
        }
        key.add(&[settings, &golden.as_ref().map(|golden| golden.bless.is_some())]);
    }
}

impl Comparison {
    /// `may_bless` is false for a case that has failed in some other way.
    pub fn judge(&self, may_bless: bool) -> Result<Report> {
        let (mut unmatched, mut passed_over) = (Vec::new(), Vec::new());
        let mut files = BTreeMap::new();
        for (index, folders) in self.folders.iter().enumerate() {
            let mut present = tensor_files(&folders.actual, &folders.reference, folders.is_deep());
            let of_reference = tensor_files(&folders.reference, &folders.actual, folders.is_deep());
            let mut names = BTreeSet::new();
            if folders.patterns.is_empty() {
                names.extend(present.union(&of_reference).filter(|name| self.can_read(name)).cloned());
                if names.is_empty() {
                    unmatched.push(Finding::new("there is no tensor file to read, so nothing was compared"));
                }
            }
            for pattern in &folders.patterns {
                let mut matched = matching(&folders.actual, pattern)?;
                matched.extend(matching(&folders.reference, pattern)?);
                if matched.is_empty() {
                    unmatched.push(Finding::new(format!("no file matches `{pattern}`, so nothing was compared")));
                }
                names.extend(matched);
            }
            // A folder of golden files may hold those of other cases.
            if self.golden.is_none() {
                present.extend(of_reference);
            }
            passed_over.extend(present.difference(&names).map(|name| name.display().to_string()));
            for name in names {
                files.insert((natural_key(&name.to_string_lossy()), index, name), folders);
            }
        }
        let mut rows = Vec::new();
        for ((_, _, name), folders) in &files {
            for mut row in self.compare_file(folders, name, may_bless && unmatched.is_empty())? {
                row.measured.name = match row.key {
                    Some(key) if files.len() == 1 => key,
                    Some(key) => format!("{}:{key}", name.display()),
                    None => name.display().to_string(),
                };
                row.key = Some(row.measured.name.clone());
                rows.push(row);
            }
        }
        let mut report = Report::new(rows, &self.settings);
        report.is_unjudged |= !unmatched.is_empty();
        report.findings.extend(unmatched);
        report.not_compared = passed_over;
        self.tell_of_files_not_compared(&mut report);
        Ok(report)
    }

    fn compare_file(&self, folders: &Folders, name: &Path, may_bless: bool) -> Result<Vec<Row>> {
        let (actual, reference) = (folders.actual.join(name), folders.reference.join(name));
        require_two_files(&actual, &reference)?;
        if let Some(golden) = &self.golden {
            return golden.compare(&actual, &reference, &self.settings, may_bless);
        }
        match (actual.exists(), reference.exists()) {
            (true, true) => compare_rows(&actual, &reference, &self.settings),
            (false, _) => Ok(vec![Row::failed("it is missing, but the reference has it")]),
            (_, false) => Ok(vec![Row::failed("the reference has no such file")]),
        }
    }

    fn can_read(&self, name: &Path) -> bool {
        is_readable(name, self.settings.dtypes.iter().any(|side| !side.is_empty()))
    }

    /// Only globs may leave a tensor file out. Where they have no wildcard, the other files are plainly not meant.
    fn tell_of_files_not_compared(&self, report: &mut Report) {
        if report.not_compared.is_empty() {
            return;
        }
        let patterns = Vec::from_iter(self.folders.iter().flat_map(|folders| &folders.patterns));
        let files = report.describe_not_compared();
        if patterns.is_empty() {
            let advice = "choose the files with the key `files` or the flag --files; raw data needs `dtype`";
            report.findings.push(Finding::new(files).note(advice));
        } else if patterns.iter().any(|pattern| files::is_glob(pattern)) {
            report.warnings.push(format!("{files}; the key `files` or the flag --files chooses the files"));
        }
    }

    /// The stored files that the verdict depends on.
    pub fn golden_files(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if self.golden.is_none() {
            return paths;
        }
        for Folders { actual, reference, patterns } in &self.folders {
            if patterns.is_empty() {
                paths.extend(tensor_files(reference, actual, true).iter().map(|name| reference.join(name)));
            }
            for pattern in patterns {
                paths.extend(matching(reference, pattern).unwrap_or_default().iter().map(|name| reference.join(name)));
            }
        }
        paths
    }
}

impl Folders {
    /// Whether files at any depth are meant.
    fn is_deep(&self) -> bool {
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| pattern.contains("**"))
    }
}

/// As paths from `folder`. If the other side's folder lies inside it, that one's files are left out.
fn tensor_files(folder: &Path, other_side: &Path, follows_links: bool) -> BTreeSet<PathBuf> {
    // The walk sees broken links, and the glob what lies behind links to folders.
    let mut paths: HashSet<PathBuf> = Walk::new(folder).files().map(DirEntry::into_path).collect();
    if follows_links {
        paths.extend(files::glob_with_hidden(folder, "**/*", |_| false).unwrap_or_default());
    }
    if other_side != folder && other_side.starts_with(folder) {
        paths.retain(|path| !path.starts_with(other_side));
    }
    let files = paths.iter().filter(|path| is_tensor_file(path) && !path.is_dir());
    files.filter_map(|path| Some(path.strip_prefix(folder).ok()?.to_owned())).collect()
}

/// As paths from `folder`.
fn matching(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let paths = files::glob(folder, pattern, false, |_| false)?;
    let files = paths.iter().filter(|path| !path.is_dir());
    Ok(files.filter_map(|path| Some(path.strip_prefix(folder).ok()?.to_owned())).collect())
}
