//! Compares the files that some globs match in two folders.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use xtask_base::files::{self, DirEntry, Walk};
use xtask_base::{Finding, Fingerprint, Key, Result};

use crate::file::is_tensor_file;
use crate::golden::Golden;
use crate::order::natural_key;
use crate::pair::compare_rows;
use crate::report::{Report, Row};
use crate::settings::Settings;

/// The files that match a pattern in either folder must be in both, and close.
#[derive(Clone, Debug)]
pub struct Folders {
    pub actual: PathBuf,
    pub reference: PathBuf,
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
            let mut names = BTreeSet::new();
            for pattern in &folders.patterns {
                let mut matched = matching(&folders.actual, pattern)?;
                matched.extend(matching(&folders.reference, pattern)?);
                if matched.is_empty() {
                    unmatched.push(Finding::new(format!("no file matches `{pattern}`, so nothing was compared")));
                }
                names.extend(matched);
            }
            passed_over.extend(self.passed_over(folders, &names));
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
        report.findings.extend(unmatched);
        report.not_compared = passed_over;
        Ok(report)
    }

    fn compare_file(&self, folders: &Folders, name: &Path, may_bless: bool) -> Result<Vec<Row>> {
        let (actual, reference) = (folders.actual.join(name), folders.reference.join(name));
        if let Some(golden) = &self.golden {
            return golden.compare(&actual, &reference, &self.settings, may_bless);
        }
        match (actual.exists(), reference.exists()) {
            (true, true) => compare_rows(&actual, &reference, &self.settings),
            (false, _) => Ok(vec![Row::failed("it is missing, but the reference has it")]),
            (_, false) => Ok(vec![Row::failed("the reference has no such file")]),
        }
    }

    /// The tensor files that no pattern matches. A folder of golden files may hold those of other cases.
    fn passed_over(&self, folders: &Folders, compared: &BTreeSet<PathBuf>) -> Vec<String> {
        let mut names = BTreeSet::new();
        let is_deep = folders.patterns.iter().any(|pattern| pattern.contains("**"));
        for folder in [&folders.actual, &folders.reference].into_iter().take(if self.golden.is_some() { 1 } else { 2 })
        {
            // The walk sees broken links, and the glob what lies behind links to folders.
            let mut paths: HashSet<PathBuf> = Walk::new(folder).files().map(DirEntry::into_path).collect();
            if is_deep {
                paths.extend(files::glob_with_hidden(folder, "**/*", |_| false).unwrap_or_default());
            }
            for path in paths.iter().filter(|path| is_tensor_file(path) && !path.is_dir()) {
                names.extend(
                    path.strip_prefix(folder).ok().filter(|name| !compared.contains(*name)).map(Path::to_owned),
                );
            }
        }
        names.iter().map(|name| name.display().to_string()).collect()
    }

    /// The stored files that the verdict depends on.
    pub fn golden_files(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for Folders { reference, patterns, .. } in self.folders.iter().filter(|_| self.golden.is_some()) {
            for pattern in patterns {
                paths.extend(matching(reference, pattern).unwrap_or_default().iter().map(|name| reference.join(name)));
            }
        }
        paths
    }

    /// Whether each file was asked for by its name, so that others are plainly not meant.
    pub fn names_its_files(&self) -> bool {
        self.folders.iter().flat_map(|folders| &folders.patterns).all(|pattern| !files::is_glob(pattern))
    }
}

/// As paths from `folder`.
fn matching(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let paths = files::glob(folder, pattern, false, |_| false)?;
    let files = paths.iter().filter(|path| !path.is_dir());
    Ok(files.filter_map(|path| Some(path.strip_prefix(folder).ok()?.to_owned())).collect())
}
