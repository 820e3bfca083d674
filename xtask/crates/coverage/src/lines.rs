//! Which lines a run has covered, as it is stored in the run's folder. Fields may be added here, never renamed or dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xtask_base::{Error, IoContext, Result, files, stamps};

use crate::case_set::CaseSet;

pub const COVERAGE_NAME: &str = "coverage.json";
pub(crate) const FORMAT: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Coverage {
    pub format: u32,
    /// The ids that the functions' `cases` count in.
    pub cases: Vec<String>,
    /// By the path from the root.
    pub files: BTreeMap<String, CoveredFile>,
    /// What the changes are since, unless git could not tell.
    pub base: Option<String>,
    /// The changed files of which no line has a counter.
    pub uncounted_changes: BTreeSet<String>,
    pub minimums: Minimums,
    /// Whether `--affected` has left cases out, so that only the changed lines can be judged.
    pub is_partial: bool,
}

/// In per cent.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Minimums {
    pub all: Option<f64>,
    pub changed: Option<f64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CoveredFile {
    pub text: String,
    /// For each line with code, how often it ran.
    pub lines: BTreeMap<u32, u64>,
    pub changed: BTreeSet<u32>,
    pub functions: Vec<CoveredFunction>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CoveredFunction {
    pub name: String,
    pub first_line: u32,
    pub last_line: u32,
    /// Places among the cases, such as `0-3,7`.
    pub cases: String,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub lines: usize,
    pub covered: usize,
}

/// `coverage` of `--json`.
#[derive(Serialize)]
pub struct CoverageSummary<'c> {
    #[serde(flatten)]
    all: Tally,
    changed: Tally,
    uncovered_changes: Vec<Line<'c>>,
}

#[derive(Serialize)]
struct Line<'c> {
    file: &'c str,
    line: u32,
}

impl Tally {
    pub fn of(counts: impl Iterator<Item = u64>) -> Tally {
        let mut tally = Tally::default();
        for count in counts {
            tally.lines += 1;
            tally.covered += usize::from(count > 0);
        }
        tally
    }

    /// Rounded down, so that a miss never shows as the minimum, or as 100.
    pub fn percent(self) -> f64 {
        (1000 * self.covered).checked_div(self.lines).map_or(100.0, |tenths| tenths as f64 / 10.0)
    }

    pub fn describe(self, what: &str) -> String {
        format!("{:.1}% of {what} ({} of {})", self.percent(), self.covered, self.lines)
    }
}

impl CoveredFile {
    pub fn tally(&self) -> Tally {
        Tally::of(self.lines.values().copied())
    }

    /// The runs of changed lines that no case ran, as first and last. Only a line with code ends a run.
    pub fn untested_changes(&self) -> Vec<(u32, u32)> {
        let is_untested = |(line, count): &(&u32, &u64)| **count == 0 && self.changed.contains(line);
        let lines = Vec::from_iter(&self.lines);
        let runs = lines.chunk_by(|one, next| is_untested(one) && is_untested(next)).filter(|run| is_untested(&run[0]));
        runs.map(|run| (*run[0].0, *run[run.len() - 1].0)).collect()
    }

    pub fn function_at(&self, line: u32) -> Option<&CoveredFunction> {
        self.functions.iter().find(|function| (function.first_line..=function.last_line).contains(&line))
    }
}

impl Coverage {
    /// None if the run in `folder` has measured none.
    pub fn load(folder: &Path) -> Result<Option<Coverage>> {
        let path = folder.join(COVERAGE_NAME);
        if path.exists() { load_versioned(&path, "coverage").map(Some) } else { Ok(None) }
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        stamps::save(&folder.join(COVERAGE_NAME), self)
    }

    pub fn tally(&self) -> Tally {
        Tally::of(self.files.values().flat_map(|file| file.lines.values().copied()))
    }

    fn changed_lines(&self) -> impl Iterator<Item = (&str, u32, u64)> {
        self.files.iter().flat_map(|(name, file)| {
            file.changed.iter().filter_map(move |line| Some((name.as_str(), *line, *file.lines.get(line)?)))
        })
    }

    pub fn tally_of_changes(&self) -> Tally {
        Tally::of(self.changed_lines().map(|(_, _, count)| count))
    }

    pub fn summary(&self) -> CoverageSummary<'_> {
        let uncovered = self.changed_lines().filter(|(_, _, count)| *count == 0);
        let uncovered_changes = uncovered.map(|(file, line, _)| Line { file, line }).collect();
        CoverageSummary { all: self.tally(), changed: self.tally_of_changes(), uncovered_changes }
    }

    /// Why this coverage fails a whole run.
    pub fn shortfalls(&self) -> Vec<String> {
        if self.files.is_empty() {
            return vec!["--coverage has found no line of C or C++ to count".to_owned()];
        }
        let gates = [
            (self.tally(), self.minimums.all.filter(|_| !self.is_partial), "the lines", "min"),
            (self.tally_of_changes(), self.minimums.changed, "the changed lines", "min_changed"),
        ];
        let mut shortfalls = Vec::new();
        for (tally, minimum, what, key) in gates {
            if let Some(minimum) = minimum
                && (tally.covered as f64) * 100.0 < minimum * tally.lines as f64
            {
                shortfalls.push(format!("cases ran {}, but `{key}` is {minimum}", tally.describe(what)));
            }
        }
        shortfalls
    }

    /// Adds another shard's or run's. The error says why the two do not belong together.
    pub fn add(&mut self, other: &Coverage) -> Result<(), String> {
        let (offset, count) = (self.cases.len(), self.cases.len() + other.cases.len());
        self.cases.extend_from_slice(&other.cases);
        self.is_partial |= other.is_partial;
        (self.format, self.base) = (FORMAT, self.base.take().or(other.base.clone()));
        let stricter = |own: Option<f64>, other: Option<f64>| own.into_iter().chain(other).reduce(f64::max);
        self.minimums.all = stricter(self.minimums.all, other.minimums.all);
        self.minimums.changed = stricter(self.minimums.changed, other.minimums.changed);
        for (name, file) in &other.files {
            let own = self.files.entry(name.clone());
            let own = own.or_insert_with(|| CoveredFile { text: file.text.clone(), ..CoveredFile::default() });
            if !own.text.lines().eq(file.text.lines()) {
                return Err(format!("the coverage cannot be merged: {name} is not the same file in all runs"));
            }
            own.changed.extend(&file.changed);
            for (line, hits) in &file.lines {
                let sum = own.lines.entry(*line).or_default();
                *sum = sum.saturating_add(*hits);
            }
            let by_place = |function: CoveredFunction| ((function.first_line, function.name.clone()), function);
            let mut functions = BTreeMap::from_iter(own.functions.drain(..).map(by_place));
            for function in &file.functions {
                let (place, empty) = by_place(CoveredFunction { cases: String::new(), ..function.clone() });
                let merged = functions.entry(place).or_insert(empty);
                let mut cases = CaseSet::from_text(&merged.cases, count);
                cases.extend(CaseSet::from_text(&function.cases, other.cases.len()).places().map(|it| it + offset));
                merged.cases = cases.to_text();
            }
            own.functions.extend(functions.into_values());
        }
        self.uncounted_changes.extend(other.uncounted_changes.iter().cloned());
        self.uncounted_changes.retain(|name| !self.files.contains_key(name));
        Ok(())
    }
}

/// Reads a file of this crate's, of which `what` is the name for people.
pub(crate) fn load_versioned<T: serde::de::DeserializeOwned>(path: &Path, what: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Head {
        format: u32,
    }
    let bytes = std::fs::read(path).cannot("read", path)?;
    let bytes = files::without_bom(&bytes);
    let unreadable =
        |why: String| Error::usage(format!("{} is no {what} that this release can read: {why}", path.display()));
    let damaged = |error: serde_json::Error| unreadable(error.to_string()).help("run `test --coverage` again");
    match serde_json::from_slice::<Head>(bytes).map_err(damaged)?.format {
        FORMAT => serde_json::from_slice(bytes).map_err(damaged),
        other => Err(unreadable(format!("its format is {other}")).help("use a later backend-xtask")),
    }
}
