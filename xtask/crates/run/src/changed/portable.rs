//! What `--changed` follows of each case, in a form that holds in another checkout and another build variant.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use xtask_base::{Key, Result};
use xtask_coverage::{CaseInputs, Names};
use xtask_model::{Job, Process};
use xtask_plan::{Planner, Selected};

use super::{Passes, Surroundings};

/// The tool puts folders before the caller's values of these.
const SEARCH_PATHS: [&str; 4] = ["PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "LD_PRELOAD"];

/// The inputs of each selected case, unless it will not run or something about it cannot be known, and the project's
/// files. A case's `files` include the artifacts, and its `builds` are left empty.
pub fn inputs_of_cases(
    planner: &Planner<'_>,
    selected: &Selected<'_>,
    surroundings: Surroundings,
    names: &Names,
    threads: usize,
) -> Result<(Vec<Option<CaseInputs>>, Vec<PathBuf>)> {
    let mut passes = Passes::load(planner, surroundings)?;
    let mut all = Vec::new();
    for (case, job) in selected.cases.iter().zip(planner.plan_all(selected, threads)?) {
        let Some(mut job) = job else {
            all.push(None);
            continue;
        };
        passes.note(case, &job);
        let Some(makeup) = passes.cases.get(case.id.as_str()) else {
            all.push(None);
            continue;
        };
        let named = makeup.places.iter().flat_map(|place| &passes.contents[*place].stats).map(|(path, _)| path);
        let mut files = BTreeSet::from_iter(named.cloned());
        // It has the hashes of the package's compiled files.
        for package in &job.packages {
            files.remove(&package.record);
        }
        let Job { process, fixtures, .. } = &mut *job;
        for process in fixtures.iter_mut().map(|fixture| &mut fixture.process).chain([process]) {
            remove_what_the_caller_adds(process, planner);
        }
        // A cached fixture's folder is named by a hash of paths.
        let names = names.with(job.fixtures.iter().map(|it| (it.folder.clone(), format!("fixture.{}", it.name))));
        let mut key = Key::rewriting(move |text| names.in_text(text).into_owned());
        let detail = case.native().map(|test| test.detail.to_string());
        key.add(&[&job.process, &job.fixtures, &job.expectation, &detail]);
        all.push(Some(CaseInputs {
            key: key.finish(),
            files: Vec::from_iter(files),
            reads_tree: makeup.reads_tree,
            reads_artifacts: job.expectation.metrics.is_some(),
            builds: Vec::new(),
        }));
    }
    passes.save_cache()?;
    Ok((all, passes.surroundings.files().into_keys().collect()))
}

fn remove_what_the_caller_adds(process: &mut Process, planner: &Planner<'_>) {
    let unscaled_ms = process.timeout.as_secs_f64() * 1e3 / planner.settings.timeout_scale;
    process.timeout = Duration::from_millis(unscaled_ms.round() as u64);
    for name in SEARCH_PATHS {
        if let (Some(value), Some(inherited)) = (process.env.get_mut(name), planner.facts.environment().get(name))
            && let Some(own) = value.strip_suffix(inherited)
        {
            *value = own.trim_end_matches(':').to_owned();
        }
    }
}
