//! What `--changed` follows of each case, in a form that holds in another checkout and another build variant.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use xtask_base::{Key, Result, Wrapper, files};
use xtask_coverage::{CaseInputs, Names};
use xtask_model::{Case, Job, Process};
use xtask_plan::{Planner, Selected};

use super::file_sets::FileSets;
use super::ingredients::{Extent, Ingredients, ingredients_of_all};
use super::{Passes, Surroundings};

/// Programs that look into a binary without running it.
const INSPECTORS: &str = "nm objdump readelf size strings ldd abidiff cuobjdump";
const COMPILERS: &str = "cc c++ gcc g++ clang clang++ nvcc hipcc cmake make ninja meson cargo";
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
    let jobs = planner.plan_all(selected, threads)?;
    let ingredients = ingredients_of_all(planner, &selected.cases, &jobs, Extent::Project, threads)?;
    let (mut file_sets, mut all) = (FileSets::default(), Vec::new());
    for ((case, job), ingredients) in selected.cases.iter().zip(jobs).zip(ingredients) {
        let places = ingredients.as_ref().and_then(|ingredients| file_sets.places_of(ingredients, planner));
        let (Some(mut job), Some(Ingredients { reads_tree, .. }), Some(places)) = (job, ingredients, places) else {
            all.push(None);
            continue;
        };
        let mut files = BTreeSet::from_iter(places.iter().flat_map(|place| &file_sets.sets[*place]).cloned());
        // It has the hashes of the package's compiled files.
        for package in &job.packages {
            files.remove(&package.record);
        }
        let wrappers = Vec::from_iter(files.extract_if(.., |path| Wrapper::is_one(planner.work, path)));
        let key = key_of(case, &mut job, &wrappers, planner, names);
        let reads_artifacts = job.expectation.metrics.is_some() || files.iter().any(|path| is_one_of(INSPECTORS, path));
        let has_hidden_inputs = job.native.as_ref().is_some_and(|native| native.driver.has_hidden_inputs());
        let reads_sources = reads_tree && (has_hidden_inputs || files.iter().any(|path| may_compile(path, planner)));
        all.push(Some(CaseInputs {
            key,
            files: Vec::from_iter(files),
            reads_tree,
            reads_artifacts,
            reads_sources,
            builds: Vec::new(),
        }));
    }
    // This keeps the list of the reports that runs have written, which are no files of the project.
    let passes = Passes::load(planner, surroundings)?;
    passes.save_cache()?;
    Ok((all, passes.surroundings.files().into_keys().collect()))
}

/// `programs` has a space between two names. A prefix or a version, as in `llvm-nm-19`, does not count.
fn is_one_of(programs: &str, path: &Path) -> bool {
    let name = files::name_of(path);
    let last_word = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-' || c == '.').rsplit('-').next();
    programs.split(' ').any(|program| last_word == Some(program))
}

/// Nobody knows what one of the project's own scripts starts.
fn may_compile(path: &Path, planner: &Planner<'_>) -> bool {
    let is_own = path.starts_with(planner.root) && !planner.work.contains(path);
    let is_script = || files::is_executable(path) || path.extension().is_some_and(|it| it == "sh" || it == "py");
    is_one_of(COMPILERS, path) || is_own && is_script()
}

fn key_of(case: &Case<'_>, job: &mut Job<'_>, wrappers: &[PathBuf], planner: &Planner<'_>, names: &Names) -> String {
    // These folders are named by hashes of paths.
    let mut folders =
        Vec::from_iter(wrappers.iter().filter_map(|it| Some((it.parent()?.to_owned(), "wrapper".to_owned()))));
    folders.extend(job.fixtures.iter().map(|fixture| (fixture.folder.clone(), format!("fixture.{}", fixture.name))));
    for process in job.fixtures.iter_mut().map(|fixture| &mut fixture.process).chain([&mut job.process]) {
        folders.extend(process.stage.iter().map(|stage| (stage.mirror.clone(), "stage".to_owned())));
        remove_what_the_caller_adds(process, planner);
    }
    let names = names.with(folders);
    let script_of = |path: &PathBuf| names.in_text(&files::read_text(path).unwrap_or_default()).into_owned();
    let scripts = Vec::from_iter(BTreeSet::from_iter(wrappers.iter().map(script_of)));
    let detail = case.native().map(|test| test.detail.to_string());
    let mut key = Key::rewriting(move |text| names.in_text(text).into_owned());
    key.add(&[&job.process, &job.fixtures, &job.expectation, &detail, &scripts]);
    key.finish()
}

fn remove_what_the_caller_adds(process: &mut Process, planner: &Planner<'_>) {
    let unscaled_ms = process.timeout.as_secs_f64() * 1e3 / planner.settings.timeout_scale;
    process.timeout = Duration::from_millis(unscaled_ms.round() as u64);
    // What travels to a device follows from the command, and from where the run's folder is.
    if let Some(remote) = &mut process.remote {
        remote.roots.clear();
        remote.set_paths_to_those_of([]);
    }
    for name in SEARCH_PATHS {
        if let (Some(value), Some(inherited)) = (process.env.get_mut(name), planner.facts.environment().get(name))
            && let Some(own) = value.strip_suffix(inherited)
        {
            *value = own.trim_end_matches(':').to_owned();
        }
    }
}
