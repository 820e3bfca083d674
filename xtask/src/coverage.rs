//! `--coverage`: what it is taken of, and what becomes of its counts when the last case has ended.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use xtask_base::{Area, Diagnostic, Error, Result, files};
use xtask_coverage::{Base, Checkout, Counter, Coverage, Map, Measurement, Scope};
use xtask_model::{BackendScope, Event, Project, Results};
use xtask_plan::{Build, Evaluator, Planner, Selected, Selection};
use xtask_prepare::Locator;
use xtask_process::interrupt;
use xtask_report::{GitHub, Recorder, console};

use crate::invocation::Invocation;
use crate::request::TestRequest;

/// The backends that no case needs. Their lines count too, unless the run is narrowed to some tests.
pub fn untested_backends<'p>(
    project: &'p Project,
    selection: &Selection,
    selected: &Selected<'p>,
) -> BTreeSet<Build<'p>> {
    if !selection.filters.is_empty() || !selection.targets.is_empty() || selection.condition.is_some() {
        return BTreeSet::new();
    }
    let (manifest, mut untested) = (&project.manifest, BTreeSet::new());
    for name in manifest.backends.iter().map(|backend| backend.name.as_str()) {
        // Such a backend may not build for this machine.
        let is_for_platform =
            manifest.targets.iter().any(|it| it.platform.is_some() && it.backend_name() == Some(name));
        if !is_for_platform && selected.backends.iter().all(|(_, needed)| *needed != name) {
            untested.insert((None, name));
        }
    }
    untested
}

pub fn scope_of(locator: &Locator<'_>) -> Result<Scope> {
    let project = locator.host.project;
    let keys = &project.manifest.coverage;
    let mut sources = Vec::new();
    match &keys.sources {
        Some(globs) => {
            let is_skipped = |folder: &Path| folder == project.work.root() || folder.ends_with(".git");
            for glob in globs.active(&Evaluator::for_machine(locator, BackendScope::default()))? {
                let found = files::files_of_input(&project.root, glob, is_skipped);
                if found.is_empty() {
                    return Err(glob
                        .span
                        .error("this glob matches no file")
                        .help("it starts from the root, as in `src/**`"));
                }
                sources.extend(found);
            }
        }
        None => sources.extend(project.manifest.backends.iter().map(|backend| backend.source.value.clone())),
    }
    let base = match Base::find(&project.root, keys.base.as_ref().map(|base| base.as_str())) {
        Ok(base) => Some(base),
        Err(error) => {
            let error = if let Some(base) = &keys.base { error.at(&base.span) } else { error };
            if keys.minimums.changed.is_some() {
                return Err(error);
            }
            if keys.base.is_some() {
                console::report(&error.into_warning());
                None
            } else {
                Base::find(&project.root, Some("HEAD")).ok()
            }
        }
    };
    Ok(Scope {
        sources: sources.into_iter().collect(),
        is_default: keys.sources.is_none(),
        work: project.work.root().to_owned(),
        base,
        minimums: keys.minimums,
    })
}

/// Where a run's coverage comes from.
pub enum Counting<'c> {
    Off,
    Here(Box<Measurement<'c>>, &'c Counter),
    /// Each task leaves its own in a folder below the run's.
    OnSlurmNodes,
}

impl<'c> Counting<'c> {
    pub fn begin(checkout: &'c Checkout, scope: Scope, counter: &'c Counter, locator: &Locator<'_>) -> Result<Self> {
        let host = &locator.host;
        let cache = host.project.work.path(Area::Coverage);
        let measurement = Measurement::begin(checkout, scope, host.environment, &cache, host.settings.jobs)?;
        for name in measurement.uncounted_builds() {
            let warning = Diagnostic::warning(format!("--coverage counts nothing in the backend {name}"));
            console::report(&warning.help("it counts the C and C++ of programs that have files; firmware has none"));
        }
        Ok(Counting::Here(Box::new(measurement), counter))
    }

    /// Stores the coverage and the map, and holds a whole run to the minimums.
    pub fn finish(
        self,
        request: &TestRequest,
        planner: &Planner<'_>,
        selected: &Selected<'_>,
        recorder: &mut Recorder<'_, '_>,
    ) -> Result<()> {
        let (run_dir, kept) = (&planner.run_dir, planner.work.path(Area::Coverage));
        let (mut coverage, map) = match self {
            Counting::Off => return Ok(()),
            _ if interrupt::requested() => return Ok(()),
            Counting::Here(measurement, counter) => measurement.finish(counter, doubts(selected, recorder), run_dir)?,
            Counting::OnSlurmNodes => of_slurm_tasks(run_dir)?,
        };
        coverage.is_partial = selected.has_unaffected();
        if coverage.is_partial && coverage.minimums.all.is_some() {
            let subject = "`min` of [coverage], since only the affected cases have run".to_owned();
            recorder.handle(Event::Status { verb: "Skipping", subject })?;
        }
        coverage.save(run_dir)?;
        map.save(run_dir)?;
        // A map of only the affected cases would make all others affected next time.
        if !request.output.is_slurm_task && request.affected.is_none() {
            files::create_dir(&kept).and_then(|()| map.save(&kept))?;
        }
        if selected.share.is_none() {
            for shortfall in coverage.shortfalls() {
                recorder.handle(Event::Diagnostic(Diagnostic::error(shortfall)))?;
            }
        }
        recorder.coverage = Some(coverage.into());
        Ok(())
    }
}

/// Under GitHub Actions. One shard does not know what the others have run.
pub fn annotate_untested(results: &Results, project: &Project, invocation: &Invocation) -> Result<()> {
    match (GitHub::detect(&invocation.environment, &project.root), &results.coverage) {
        (Some(github), Some(coverage)) if results.setting.shard.is_none() && !invocation.json => {
            github.annotate_untested(coverage)
        }
        _ => Ok(()),
    }
}

/// For each case, why its counts may not show all that it runs.
fn doubts(selected: &Selected<'_>, recorder: &Recorder<'_, '_>) -> Vec<Option<&'static str>> {
    let mut is_as_expected: HashMap<&str, bool> = HashMap::new();
    for record in &recorder.records {
        *is_as_expected.entry(record.found_in.as_deref().unwrap_or(&record.id)).or_insert(true) &=
            record.has_ended_as_expected();
    }
    let doubt = |id: &str| match is_as_expected.get(id) {
        _ if recorder.has_problems() => Some("the map's run failed outside any case"),
        Some(true) => None,
        Some(false) => Some("it did not end as expected in the map's run"),
        None => Some("it did not run for the map"),
    };
    selected.cases.iter().map(|case| doubt(case.id.as_str())).collect()
}

fn of_slurm_tasks(run_dir: &Path) -> Result<(Coverage, Map)> {
    let (mut coverage, mut map) = (Coverage::default(), Map::default());
    for folder in BTreeSet::<PathBuf>::from_iter(files::entries(run_dir)) {
        if let Some(part) = Coverage::load(&folder)? {
            coverage.add(&part).map_err(Error::usage)?;
            map.add_from(&folder)?;
        }
    }
    Ok((coverage, map))
}
