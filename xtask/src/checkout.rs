//! Describes the checkout, its builds and the selected cases, for `--coverage` and `--affected`.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use xtask_base::{Area, Result};
use xtask_coverage::{Checkout, Names, is_source};
use xtask_model::{Facts, Manifest, Suites};
use xtask_plan::{Build, Needs, Planner, Selected};
use xtask_prepare::{Locator, describe_for_coverage, is_compiled_code};
use xtask_process::ask_git;
use xtask_run::inputs_of_cases;

use crate::followed::{platforms_of, project_without_suites};
use crate::request::TestRequest;

/// Every backend that this run has built, on each platform.
pub fn built<'p>(locator: &Locator<'p>) -> Vec<Build<'p>> {
    let manifest: &'p Manifest = &locator.host.project.manifest;
    let mut built = Vec::new();
    for platform in
        platforms_of(manifest).into_iter().filter(|it| it.is_none_or(|it| locator.for_platform(it).is_some()))
    {
        let names = manifest.backends.iter().map(|backend| backend.name.as_str());
        built.extend(names.filter(|name| locator.on(platform).artifacts(name).is_some()).map(|name| (platform, name)));
    }
    built
}

/// Call it after the builds, and before any case runs.
pub fn describe_checkout(
    request: &TestRequest,
    locator: &Locator<'_>,
    suites: &Suites,
    planner: &Planner<'_>,
    selected: &Selected<'_>,
) -> Result<Checkout> {
    let (project, built) = (locator.host.project, built(locator));
    let builds_area = project.work.path(Area::Backends);
    let mut folders =
        vec![(project.work.root().to_owned(), "work".to_owned()), (planner.run_dir.clone(), "run".to_owned())];
    for platform in platforms_of(&project.manifest) {
        let variant = &locator.on(platform).host.settings.variant;
        folders.push((builds_area.join(variant.folder()), variant.folder_without_coverage()));
    }
    let submodules = project.manifest.backends.iter().map(|it| &it.source.value).filter(|it| it.join(".git").exists());
    let repositories = BTreeSet::from_iter(submodules.chain([&project.root]));
    let commits = repositories.into_iter().filter_map(|it| ask_git(it, &["rev-parse", "--verify", "HEAD"]).ok());
    let names = Names::new(&project.root, commits.collect()).with(folders);

    let (mut builds, mut artifacts) = (Vec::new(), BTreeSet::new());
    for &(platform, name) in &built {
        let (locator, backend) = (locator.on(platform), project.manifest.backends.find("backend", name)?);
        let whole_name = platform.map_or(name.to_owned(), |platform| format!("{name} for {platform}"));
        builds.push(describe_for_coverage(locator, backend, whole_name)?);
        artifacts.extend(locator.artifacts(name).unwrap_or_default().iter().map(|artifact| artifact.path.clone()));
    }

    let surroundings = project_without_suites(locator, suites, &request.output);
    let (all_inputs, tree) = inputs_of_cases(planner, selected, surroundings, &names, request.prepare.jobs)?;
    let (mut cases, mut is_code) = (Vec::new(), HashMap::<PathBuf, bool>::new());
    for (case, mut inputs) in selected.cases.iter().zip(all_inputs) {
        if let Some(inputs) = &mut inputs {
            let (mut named, mut used) = (BTreeSet::new(), BTreeSet::new());
            Needs::of(case, &project.manifest, locator)?.add_builds(None, &project.manifest, &mut named);
            for (platform, name) in named {
                used.extend(locator.on(platform).with_dependencies(&[name])?.into_iter().map(|name| (platform, name)));
            }
            let has_file_of = |place: usize| inputs.files.iter().any(|path| path.starts_with(&builds[place].folder));
            inputs.builds =
                (0..built.len()).filter(|place| used.contains(&built[*place]) || has_file_of(*place)).collect();
            // The map follows the sources of what this run has compiled.
            let is_built_here = |path: &PathBuf| builds.iter().any(|build| path.starts_with(&build.folder));
            inputs.files.retain(|path| {
                let is_own_code = || artifacts.contains(path) || is_built_here(path) && is_compiled_code(path);
                !*is_code.entry(path.clone()).or_insert_with(is_own_code)
            });
        }
        cases.push((case.id.to_string(), inputs));
    }
    let is_result = |path: &PathBuf| request.affected.iter().flatten().any(|results| path.starts_with(results));
    let tree = BTreeSet::from_iter(tree.into_iter().filter(|path| !artifacts.contains(path) && !is_result(path)));
    // A package's copy has every file of the project, also the reports of earlier runs.
    for build in builds.iter_mut().filter(|build| build.copy.is_some()) {
        build.inputs.retain(|path| tree.contains(path) || !path.starts_with(&project.root) || is_source(path));
    }
    let (variant, datasets) = (request.prepare.variant.folder_without_coverage(), locator.host.datasets());
    Ok(Checkout { names, variant, builds, tree, datasets, cases })
}
