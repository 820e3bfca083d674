//! What each case's job names: its commands, its files and its globs. No file is read for this.

use std::collections::BTreeSet;
use std::path::PathBuf;

use xtask_base::{Key, Result, workers};
use xtask_model::{Case, Job, Known};
use xtask_plan::Planner;

use super::FileFinder;

/// Each share lists the folders of PATH anew, which fewer cases would not repay.
const SMALLEST_SHARE: usize = 500;

pub struct Ingredients {
    /// Of its commands, variables and assertions.
    pub key: String,
    pub files: BTreeSet<PathBuf>,
    /// Of `inputs` and `push`, each after its folder.
    pub globs: Vec<(PathBuf, String)>,
    /// Where the loader looks for the libraries of those files.
    pub library_path: String,
    /// It has no `inputs`, and so may read any file of the project.
    pub reads_tree: bool,
}

/// Which changes matter.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// For `--changed`, which has to allow for what pytest or lit imports from outside the project.
    Machine,
    /// For `--affected`.
    Project,
}

/// One for each case. It is None if the case will not run, or if something about it cannot be known.
pub fn ingredients_of_all(
    planner: &Planner<'_>,
    cases: &[Case<'_>],
    jobs: &[Option<Box<Job<'_>>>],
    extent: Extent,
    threads: usize,
) -> Result<Vec<Option<Ingredients>>> {
    let size = cases.len().div_ceil(threads.max(1)).max(SMALLEST_SHARE);
    let shares = cases.chunks(size).zip(jobs.chunks(size)).collect();
    let of_shares = workers::map(shares, threads, |(cases, jobs)| {
        let mut finder = FileFinder::default();
        let mut key = Key::ignoring(&planner.run_dir);
        let mut all = Vec::with_capacity(cases.len());
        for (case, job) in cases.iter().zip(jobs) {
            all.push(job.as_ref().and_then(|job| ingredients_of(case, job, planner, extent, &mut finder, &mut key)));
        }
        Ok(all)
    })?;
    Ok(of_shares.into_iter().flatten().collect())
}

fn ingredients_of(
    case: &Case<'_>,
    job: &Job<'_>,
    planner: &Planner<'_>,
    extent: Extent,
    finder: &mut FileFinder,
    key: &mut Key,
) -> Option<Ingredients> {
    let has_hidden_inputs = job.native.as_ref().is_some_and(|native| native.driver.has_hidden_inputs());
    let is_covered_by_tree = has_hidden_inputs && extent == Extent::Project;
    // A collated case is run for its files. A program whose found cases are filtered tells of only some.
    if has_hidden_inputs && !job.process.declares_inputs && !is_covered_by_tree
        || planner.selection.filters_within(case).is_some()
        || job.collate.as_ref().is_some_and(|folder| !folder.starts_with(&planner.run_dir))
    {
        return None;
    }
    let (mut files, mut globs, mut reads_tree) = (BTreeSet::new(), Vec::new(), false);
    for process in job.fixtures.iter().map(|fixture| &fixture.process).chain([&job.process]) {
        let named = finder.named_by(process, planner);
        if named.has_folder && !process.declares_inputs && !is_covered_by_tree {
            return None;
        }
        // A test's `inputs` speak for its fixtures too.
        reads_tree |= !process.declares_inputs && !job.process.declares_inputs;
        globs.extend(process.inputs.iter().chain(process.remote.iter().flat_map(|remote| &remote.push)).cloned());
        files.extend(named.files);
        files.extend(process.stage.iter().flat_map(|stage| &stage.links).map(|(_, original)| original.clone()));
    }
    let checks = job.expectation.files.iter().map(|(_, check)| check).chain([&job.expectation.log]);
    files.extend(checks.filter_map(|check| Some(check.snapshot.as_ref()?.path.clone())));
    files.extend(job.expectation.comparison.iter().flat_map(|comparison| comparison.golden_files()));
    let sized = job.expectation.metrics.iter().flat_map(|metrics| metrics.sized_files());
    files.extend(sized.filter(|file| !file.starts_with(&planner.run_dir)).cloned());
    files.extend(job.artifacts.iter().chain(&job.libraries).cloned());
    if let Some(native) = &job.native {
        files.extend(native.driver.inputs_of(native.test));
    }
    // What is asked of found cases is in no job, but in the suite and in the known file.
    if reads_tree || job.found.is_some() {
        files.insert(case.test.name.span.source.path.clone());
    }
    if let (Some(_), Some(folder)) = (&job.found, &planner.manifest.known) {
        files.insert(Known::path(folder, case.target.map(|target| target.name.as_str())));
    }
    let library_path = job.process.variable("LD_LIBRARY_PATH", planner.facts.environment()).unwrap_or_default();
    let detail = case.native().map(|test| test.detail.to_string());
    key.add(&[&job.process, &job.fixtures, &job.expectation, &detail]);
    Some(Ingredients { key: key.finish(), files, globs, library_path: library_path.to_owned(), reads_tree })
}
