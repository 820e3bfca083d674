//! Which files `--changed` and `--watch` follow, beside those that each case names.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use xtask_base::{Result, files};
use xtask_model::{BASE_VARIABLE, Backend, Manifest, Suites};
use xtask_prepare::{Host, Locator, build_inputs, compiled_files};
use xtask_run::{Places, Surroundings};

use crate::request::{Output, TestRequest};

/// In the folder that `--watch` shares with its runs. Each path ends with a NUL.
const LIST_NAME: &str = "followed";

pub fn places_of(host: &Host<'_>, output: &Output) -> Places {
    let mut outputs: Vec<PathBuf> = output.reports.0.iter().map(|(path, _)| path.clone()).collect();
    outputs.extend(host.environment.get_path(BASE_VARIABLE));
    Places {
        root: host.project.root.clone(),
        work: host.project.work.clone(),
        datasets: host.datasets(),
        outputs,
        dump_start: output.dump.as_ref().map(|dump| dump.start_of_paths()),
    }
}

pub fn surroundings(locator: &Locator<'_>, suites: &Suites, output: &Output) -> Surroundings {
    let mut surroundings = project_without_suites(locator, suites, output);
    surroundings.counted_elsewhere.extend(of_all_builds(locator, compiled_files));
    surroundings
}

pub fn project_without_suites(locator: &Locator<'_>, suites: &Suites, output: &Output) -> Surroundings {
    let tests = suites.suites.iter().filter_map(|suite| suite.tests.first());
    let suite_files = tests.map(|test| test.name.span.source.path.clone());
    Surroundings {
        places: places_of(&locator.host, output),
        counted_elsewhere: suite_files.collect(),
        known: locator.host.project.manifest.known.as_ref().map(|folder| folder.value.clone()),
    }
}

/// None is the run's own.
pub fn platforms_of(manifest: &Manifest) -> BTreeSet<Option<&str>> {
    manifest.targets.iter().map(|it| it.platform.as_deref().map(String::as_str)).chain([None]).collect()
}

/// Also of the backends that this run has not built, so that the answer does not depend on the selection.
fn of_all_builds(locator: &Locator<'_>, files_of: fn(&Host<'_>, &Backend) -> Vec<PathBuf>) -> Vec<PathBuf> {
    let manifest = &locator.host.project.manifest;
    let mut files = Vec::new();
    for platform in platforms_of(manifest) {
        files.extend(manifest.backends.iter().flat_map(|backend| files_of(&locator.on(platform).host, backend)));
    }
    files
}

/// Under `--watch`, has it follow all that the builds have read.
pub fn watch_build_inputs(request: &TestRequest, locator: &Locator<'_>) -> Result<()> {
    if request.watch_folder.is_none() {
        return Ok(());
    }
    watch_also(request, of_all_builds(locator, build_inputs).iter().map(PathBuf::as_path))
}

/// Under `--watch`, has it follow these files and folders, which may be anywhere.
pub fn watch_also<'p>(request: &TestRequest, paths: impl Iterator<Item = &'p Path>) -> Result<()> {
    let Some(folder) = &request.watch_folder else { return Ok(()) };
    let text: Vec<u8> = paths.flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    files::append(&folder.join(LIST_NAME), text)
}

/// The paths that runs have asked for since this was last called.
pub fn take_watched(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = folder.join(LIST_NAME);
    let text = std::fs::read(&list).unwrap_or_default();
    files::remove(&list)?;
    let names = text.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Ok(names.map(|name| std::ffi::OsStr::from_bytes(name).into()).collect())
}
