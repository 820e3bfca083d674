//! The stages of a run, in order. `list` takes the first few.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use xtask_base::{Area, Diagnostic, Error, Exit, Result, Span, files, secrets};
use xtask_coverage::{Checkout, Counter, remove_counts_in};
use xtask_model::{
    Action, Breakage, BuildOutcome, Case, Discoveries, Discovery, Executor, Kind, Known, List, Origin, Project,
    Results, RunStore, Setting, Suites,
};
use xtask_plan::{Build, Needs, Planner, Selected, Selection, Selector};
use xtask_prepare::{Builds, Holds, Locator};
use xtask_process::interrupt;
use xtask_report::{CaseOutput, console};
use xtask_run::{Listings, Local, Preloads, Reuse, Slurm};

use crate::affected::{keep_affected, put_affected_first};
use crate::checkout::{built, describe_checkout};
use crate::coverage::{Counting, scope_of, untested_backends};
use crate::drivers::DRIVERS;
use crate::execution::{execute, publish};
use crate::followed::{places_of, surroundings, watch_also, watch_build_inputs};
use crate::invocation::Invocation;
use crate::releases::Releases;
use crate::request::TestRequest;
use crate::run_info::run_info;
use crate::setting::setting_of;
use crate::shrinking::RunParts;

const MOST_WARNINGS: usize = 20;

pub fn run_tests(
    request: &TestRequest,
    project: &Project,
    invocation: &Invocation,
    store: &mut RunStore,
) -> Result<(Exit, Results)> {
    let holds = Holds::for_a_run();
    loop {
        let pipeline = Pipeline::load(request, project, invocation, reuse_for(request), &holds);
        let ran = pipeline.and_then(|pipeline| run_stages(pipeline, store, &holds));
        if ran.is_ok() || !holds.give_way(&project.work, &console::Console)? {
            return ran;
        }
    }
}

fn run_stages(mut pipeline: Pipeline<'_>, store: &mut RunStore, holds: &Holds) -> Result<(Exit, Results)> {
    let (request, project) = (pipeline.request, pipeline.project);
    let run = run_info(request, project, pipeline.locator.host.environment);
    let scope = request.prepare.variant.counts_coverage.then(|| scope_of(&pipeline.locator)).transpose()?;
    let selected = pipeline.list_suites().and_then(|()| pipeline.build());
    watch_build_inputs(request, &pipeline.locator)?;
    let mut selected = selected?;
    let planner = pipeline.planner(store.folder.clone());
    pipeline.consult_map(&planner, &mut selected)?;
    let counter = Counter::default();
    let checkout;
    let counting = match scope {
        None => Counting::Off,
        Some(_) if request.slurm.is_some() => Counting::OnSlurmNodes,
        Some(scope) => {
            checkout = pipeline.checkout(&planner, &selected)?;
            Counting::begin(&checkout, scope, &counter, &pipeline.locator)?
        }
    };
    let executor = pipeline.executor(&planner, &selected, &counter)?;
    let setting = Setting { run: Some(run), ..setting_of(request, project, &planner, &selected) };
    let Pipeline { locator, suites, listings, .. } = &pipeline;
    let surroundings = &|| surroundings(locator, suites, &request.output);
    let parts = RunParts { request, planner: &planner, selected: &selected, surroundings, suites, listings };
    let results = execute(&*executor, &parts, store, setting, holds, counting)?;
    for native in pipeline.suites.suites.iter().flat_map(|suite| &suite.tests).filter_map(|test| test.recipe.native()) {
        for path in native.driver.files_with_ids(&project.work) {
            files::mask_file(&path)?;
        }
    }
    publish(&results, request, &planner)?;
    Ok((exit_for(&results, &selected), results))
}

fn exit_for(results: &Results, selected: &Selected<'_>) -> Exit {
    if interrupt::requested() {
        Exit::Interrupted
    } else if selected.cases.iter().any(|case| case.failed_build().is_some()) {
        Exit::Build
    } else {
        results.exit()
    }
}

pub fn load_suites(project: &Project, locator: &Locator<'_>) -> Result<Suites> {
    let judge = Builds::new(locator).build_for(project.manifest.suites.iter().flat_map(List::conditions))?;
    project.load_suites(&judge, DRIVERS)
}

fn is_pending(case: &Case<'_>) -> bool {
    matches!(case.origin, Origin::Unlisted) && case.skip.is_none()
}

pub struct Pipeline<'p> {
    request: &'p TestRequest,
    project: &'p Project,
    locator: Locator<'p>,
    suites: Suites,
    known: Known,
    listings: Listings<'p>,
    releases: Releases,
}

impl<'p> Pipeline<'p> {
    pub fn load(
        request: &'p TestRequest,
        project: &'p Project,
        invocation: &'p Invocation,
        reuse: Reuse,
        holds: &Holds,
    ) -> Result<Self> {
        interrupt::watch();
        let locator = invocation.locator(project, request.prepare.clone()).holding(holds);
        let suites = load_suites(project, &locator)?;
        show_warnings(&suites);
        let known = Known::load(&project.manifest)?;
        for warning in &known.warnings {
            console::report(warning);
        }
        let preloads = Preloads::new(request.watch_folder.clone(), places_of(&locator.host, &request.output));
        let (environment, jobs) = (&invocation.environment, request.prepare.jobs);
        let listings = Listings::new(reuse, preloads, environment, &project.work, jobs, &console::Console);
        Ok(Pipeline { request, project, locator, suites, known, listings, releases: Releases::default() })
    }

    pub fn select(&self) -> Result<Selected<'_>> {
        let (suites, discoveries, selection) = (&self.suites, &self.listings.discoveries, &self.request.selection);
        let (manifest, known) = (&self.project.manifest, &self.known);
        Selector { manifest, suites, known, discoveries, selection, facts: &self.locator }.select()
    }

    /// Only `--affected` has anything built for it, since it compares the builds too.
    pub fn select_for_list(&self) -> Result<Selected<'_>> {
        if self.request.affected.is_none() {
            return self.select().inspect(warn_of_unused_entries);
        }
        let mut selected = self.build()?;
        self.consult_map(&self.planner(self.project.work.path(Area::Listings)), &mut selected)?;
        Ok(selected)
    }

    fn checkout(&self, planner: &Planner<'_>, selected: &Selected<'_>) -> Result<Checkout> {
        self.project.work.create()?;
        describe_checkout(self.request, &self.locator, &self.suites, planner, selected)
    }

    fn consult_map(&self, planner: &Planner<'_>, selected: &mut Selected<'_>) -> Result<()> {
        let (work, describe) = (&self.project.work, |selected: &Selected<'_>| self.checkout(planner, selected));
        if let Some(given) = &self.request.affected {
            keep_affected(given, work, selected, describe)?;
        } else if self.request.run.skips_unchanged {
            put_affected_first(work, selected, describe);
        }
        Ok(())
    }

    fn planner(&self, run_dir: PathBuf) -> Planner<'_> {
        let (selection, settings, work) = (&self.request.selection, &self.request.plan, &self.project.work);
        let (manifest, known) = (&self.project.manifest, &self.known);
        Planner {
            manifest,
            known,
            facts: &self.locator,
            selection,
            settings,
            run_dir,
            root: &self.locator.host.project.root,
            work,
        }
    }

    /// Lists the rows, and the tests of existing suites, that the selection may reach, building only what that takes.
    pub fn list_suites(&mut self) -> Result<()> {
        if self.suites.suites.iter().flat_map(|suite| &suite.tests).all(|test| !test.needs_listing()) {
            return Ok(());
        }
        loop {
            let selected = self.select()?;
            if !selected.cases.iter().any(is_pending) {
                return Ok(());
            }
            let unbuilt = self.build_for_listing(&selected)?;
            self.listings.discoveries.extend(unbuilt);
            let planner = self.planner(self.project.work.path(Area::Listings));
            let (mut jobs, mut rows_jobs) = (Vec::new(), Vec::new());
            let selected = self.select()?;
            for case in selected.cases.iter().filter(|case| is_pending(case)) {
                jobs.extend(planner.listing(case)?);
                rows_jobs.extend(planner.rows_job(case)?);
            }
            // What is listed can ask for a suite that was left out, and a row can be a suite.
            let is_last_round = selected.deselected.is_empty() && rows_jobs.is_empty();
            if jobs.is_empty() && rows_jobs.is_empty() {
                return Ok(());
            }
            self.project.work.create()?;
            secrets::apply_to_ids();
            self.listings.discover_rows(&rows_jobs, &self.project.manifest.names)?;
            self.listings.discover(&jobs)?;
            if is_last_round {
                return Ok(());
            }
        }
    }

    /// Builds what the unlisted suites need. Returns those whose build failed, which must not stop the others.
    fn build_for_listing(&self, selected: &Selected<'_>) -> Result<Discoveries> {
        let manifest = &self.project.manifest;
        let mut suites = Vec::new();
        for case in selected.cases.iter().filter(|case| is_pending(case)) {
            self.releases.open(case.target, &self.locator)?;
            if case.awaited_rows().is_some_and(|rows| !rows.needs_builds()) {
                continue;
            }
            let mut backends = BTreeSet::new();
            Needs::of(case, manifest, &self.locator)?.add_builds(None, manifest, &mut backends);
            suites.push((case.id.to_string(), backends));
        }
        // All at once, so that they are built side by side.
        self.build_backends(&suites.iter().flat_map(|(_, backends)| backends).copied().collect())?;
        let mut unbuilt = Discoveries::new();
        for (id, backends) in suites {
            if let Some(error) = self.build_backends(&backends)?.into_iter().find_map(|outcome| outcome.error) {
                unbuilt.insert(id, Discovery::Broken(Breakage::of_build(error)));
            }
        }
        Ok(unbuilt)
    }

    fn build_backends(&self, wanted: &BTreeSet<Build<'_>>) -> Result<Vec<BuildOutcome>> {
        let (mut outcomes, mut has_built) = (Vec::new(), false);
        for of_platform in Vec::from_iter(wanted).chunk_by(|one, other| one.0 == other.0) {
            let builds = Builds::new(self.locator.on(of_platform[0].0));
            let before = builds.built_count();
            outcomes.extend(builds.build(&Vec::from_iter(of_platform.iter().map(|(_, backend)| *backend)))?);
            has_built |= builds.built_count() > before;
        }
        // What a listing or a generator has counted belongs to no case, and would clash with a new object's counts.
        if self.request.prepare.variant.counts_coverage {
            for (platform, backend) in built(&self.locator) {
                remove_counts_in(&self.locator.on(platform).host.backend_folder(backend))?;
            }
        }
        // A server that waits for the run may have loaded what was there before.
        if has_built {
            self.listings.standbys.dismiss();
        }
        Ok(outcomes)
    }

    /// Builds what the selected cases need, and selects again now that `lib(…)` can be answered.
    fn build(&self) -> Result<Selected<'_>> {
        let request = self.request;
        let mut selected = self.select()?;
        Builds::new(&self.locator).check_options()?;
        self.open_releases(&selected)?;
        if request.prepare.variant.counts_coverage {
            let untested = untested_backends(self.project, &request.selection, &selected);
            selected.backends.extend(untested);
        }
        if !selected.backends.is_empty() {
            for outcome in self.build_backends(&selected.backends)? {
                outcome.check()?;
            }
            interrupt::check()?;
            selected = self.select()?;
            self.open_releases(&selected)?;
        }
        if request.slurm.is_some() {
            self.build_for_nodes(&selected)?;
        }
        let runnable = || selected.cases.iter().filter(|case| case.skip.is_none());
        if runnable().all(|case| case.failed_build().is_some())
            && let Some(error) = runnable().find_map(Case::failed_build)
        {
            return Err(error.clone());
        }
        if request.run.debug_wrapper.is_some() {
            narrow_to_one(&mut selected, &request.selection)?;
        }
        let is_all_skipped = selected.cases.iter().all(|case| case.skip.is_some());
        if is_all_skipped && !request.bundles.is_empty() && selected.share.is_none() {
            return Err(Error::new(Exit::NoCases, "no case that can run here uses the bundle"));
        }
        warn_of_unused_entries(&selected);
        warn_of_unused_args(&request.plan.args, &selected.cases);
        Ok(selected)
    }

    fn open_releases(&self, selected: &Selected<'_>) -> Result<()> {
        for case in selected.cases.iter().filter(|case| case.skip.is_none()) {
            self.releases.open(case.target, &self.locator)?;
        }
        Ok(())
    }

    /// A node may have what this machine lacks for a case, such as a GPU. What fails here is left to the nodes.
    fn build_for_nodes(&self, selected: &Selected<'_>) -> Result<()> {
        let (manifest, filter) = (&self.project.manifest, self.request.selection.condition.as_ref());
        let mut backends = BTreeSet::new();
        for case in selected.cases.iter().filter(|case| case.skip.as_ref().is_some_and(|skip| skip.is_missing)) {
            Needs::of(case, manifest, &self.locator)?.add_builds(filter, manifest, &mut backends);
        }
        for backend in backends {
            let built = self.build_backends(&BTreeSet::from([backend]));
            let failure = built.and_then(|outcomes| outcomes.iter().try_for_each(BuildOutcome::check)).err();
            interrupt::check()?;
            if let Some(error) = failure {
                console::report(&error.help("a node that needs this backend will try to build it").into_warning());
            }
        }
        Ok(())
    }

    fn executor<'r>(
        &'r self,
        planner: &'r Planner<'r>,
        selected: &'r Selected<'r>,
        counter: &'r Counter,
    ) -> Result<Box<dyn Executor + 'r>> {
        self.project.work.create()?;
        let request = self.request;
        if let Some(settings) = &request.slurm {
            return Ok(Box::new(Slurm::new(planner, selected, settings)?));
        }
        let surroundings = surroundings(&self.locator, &self.suites, &request.output);
        let mut local = Local::new(planner, selected, &self.listings, &request.run, surroundings, &console::Console)?;
        local.counter = request.prepare.variant.counts_coverage.then_some(counter);
        watch_also(request, local.named_paths())?;
        Ok(Box::new(local))
    }
}

fn reuse_for(request: &TestRequest) -> Reuse {
    // A server that starts before the run has no folder for its counts.
    let counts_coverage = request.prepare.variant.counts_coverage;
    if request.case_output() != CaseOutput::Logged || request.slurm.is_some() || counts_coverage {
        Reuse::Nothing
    } else if request.selection.may_pick_a_few() {
        Reuse::Lister
    } else {
        Reuse::ListerAndSpares
    }
}

fn show_warnings<'s>(suites: &'s Suites) {
    // A slip in [defaults] is met once for every test.
    let mut seen = HashSet::new();
    let place = |span: &'s Span| (&span.source.path, span.range());
    let distinct = suites.warnings.iter().filter(|warning| seen.insert(warning.span.as_ref().map(place)));
    report_some(distinct.cloned(), |more| format!("the suites have {more} more warning(s)"));
}

/// Reports the first warnings, and counts the rest.
fn report_some(mut warnings: impl Iterator<Item = Diagnostic>, tell_of_rest: fn(usize) -> String) {
    for warning in warnings.by_ref().take(MOST_WARNINGS) {
        console::report(&warning);
    }
    if let more @ 1.. = warnings.count() {
        console::report(&Diagnostic::warning(tell_of_rest(more)));
    }
}

/// For `--debug`. A whole id picks its case, even when it is part of other ids.
fn narrow_to_one(selected: &mut Selected<'_>, selection: &Selection) -> Result<()> {
    if selected.cases.iter().any(|case| selection.filters.iter().any(|filter| filter == case.id.as_str())) {
        selected.cases.retain(|case| selection.filters.iter().any(|filter| filter == case.id.as_str()));
    }
    match selected.cases.as_slice() {
        [Case { skip: None, .. }] => Ok(()),
        [Case { skip: Some(skip), id, .. }] => Err(Error::missing(format!("{id} is skipped: {}", skip.reason))),
        cases => {
            let some: Vec<&str> = cases.iter().take(5).map(|case| case.id.as_str()).collect();
            Err(Error::usage(format!("--debug runs one case, but {} are selected\n{}", cases.len(), some.join("\n")))
                .help("pass its whole id"))
        }
    }
}

fn warn_of_unused_entries(selected: &Selected<'_>) {
    let help = "remove it if its test is gone, or copy the id from `list`";
    let warnings = selected.unused_entries.iter().map(|it| it.key.span.warning("this known entry matches no case"));
    report_some(warnings.map(|it| it.help(help)), |more| format!("{more} more known entries match no case"));
}

fn warn_of_unused_args(words: &[String], cases: &[Case<'_>]) {
    let takes_args = |case: &Case<'_>| {
        let recipe = &case.test.recipe;
        let mut mentions = recipe.mentions.iter().chain(case.target.iter().flat_map(|target| &target.mentions));
        matches!(recipe.action, Action::Script(_))
            || recipe.native().is_some_and(|native| native.args.is_none())
            || mentions.any(|mention| mention.placeholder.kind == Kind::Args)
    };
    if !words.is_empty() && !cases.iter().any(takes_args) {
        console::report(&Diagnostic::warning("no selected test has `%{args}`, so the words after `--` go nowhere"));
    }
}
