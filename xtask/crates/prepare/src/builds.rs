//! Builds backends in the order of their dependencies, side by side within `-j`.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use xtask_audit::{Archive, is_archive};
use xtask_base::{Error, Exit, Result, Spanned, files, workers};
use xtask_model::{
    Backend, BackendScope, BuildJob, BuildOutcome, BuildStatus, Builder, Condition, Facts, Holds, Library,
    ProjectOption, Target,
};
use xtask_plan::{Evaluator, ManifestScope};
use xtask_process::interrupt;

use crate::cmake_builder::{CmakeBuilder, built_elsewhere, describe_build, programs_linking, runs_custom_targets};
use crate::holds;
use crate::host::{Host, Unpacked};
use crate::locate::{LibraryAnswer, Locator, Lookup};
use crate::package_builder::PackageBuilder;
use crate::work_log::WorkLog;

/// How long a build waits for the jobs of backends that probably have nothing to do. It keeps its share to its end.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct Builds<'a, 'p> {
    host: &'a Host<'p>,
    locator: &'a Locator<'p>,
    cmake: CmakeBuilder<'a, 'p>,
    packages: PackageBuilder<'a, 'p>,
    /// Backends, each with a CMake target to build in place of its own.
    only: Vec<(&'a str, &'a Spanned<String>)>,
}

/// What becomes of a backend once its dependencies are done.
enum Next<'a> {
    Done(BuildOutcome),
    Build(BuildJob<'a>),
}

impl<'a, 'p> Builds<'a, 'p> {
    /// What is built becomes known to `locator`.
    pub fn new(locator: &'a Locator<'p>) -> Self {
        let (host, cmake) = (&locator.host, CmakeBuilder { locator });
        Builds { host, locator, cmake, packages: PackageBuilder { host, locator }, only: Vec::new() }
    }

    /// Has no more of these backends built than these CMake targets.
    pub fn only(self, only: Vec<(&'a str, &'a Spanned<String>)>) -> Self {
        Builds { only, ..self }
    }

    fn builder(&self, job: &BuildJob<'_>) -> &dyn Builder {
        if job.backend.packaging.is_some() { &self.packages } else { &self.cmake }
    }

    /// Builds `backends` and all that they need. The outcomes come dependencies first.
    pub fn build(&self, backends: &[&str]) -> Result<Vec<BuildOutcome>> {
        let outcomes = &self.locator.outcomes;
        let names = self.locator.with_dependencies(backends)?;
        let waiting = names.iter().filter(|name| outcomes.get(name).is_none());
        self.schedule(waiting.map(|name| self.host.backend(name)).collect::<Result<_>>()?)?;
        Ok(names.iter().filter_map(|name| outcomes.get(name).cloned()).collect())
    }

    /// Like [`Builds::build`], but the first failure is the error. A skipped backend is no failure.
    pub fn build_or_fail(&self, backends: &[&str]) -> Result<()> {
        for outcome in self.build(backends)? {
            outcome.check()?;
        }
        Ok(())
    }

    pub fn build_all_or_fail(&self) -> Result<()> {
        self.build_or_fail(&Vec::from_iter(self.host.manifest().backends.iter().map(|backend| backend.name.as_str())))
    }

    /// How many backends have had work done on them so far.
    pub fn built_count(&self) -> usize {
        self.locator.outcomes.count(BuildStatus::Built)
    }

    /// Builds the backends behind each `lib(…)` that these conditions hang on. Returns what then judges them.
    pub fn build_for<'c>(&self, conditions: impl IntoIterator<Item = &'c Condition>) -> Result<Evaluator<'a>> {
        let judge = Evaluator::for_machine(self.locator, BackendScope::default());
        for condition in conditions {
            while let Some(atom) = judge.first_unknown(condition)?
                && let LibraryAnswer::Unbuilt(backend) = self.locator.has_library(&atom.argument, judge.lookup)?
            {
                self.build_or_fail(&[&backend])?;
            }
        }
        Ok(judge)
    }

    /// Fails for an option that is given and on, but whose `requires` does not hold.
    pub fn check_options(&self) -> Result<()> {
        for option in self.host.manifest().options.iter() {
            let value = self.locator.option(&option.name);
            if let Some(condition) = &option.requires
                && value.is_given
                && value.is_on
                && !self.build_for([condition])?.holds(condition)?
            {
                return Err(self.unmet_option(option, condition));
            }
        }
        Ok(())
    }

    fn unmet_option(&self, option: &ProjectOption, condition: &Condition) -> Error {
        let mut message = format!("--{} {}", option.name, self.locator.explain_unmet(condition));
        for library in condition.libraries().filter_map(|name| self.host.library(name)) {
            if let Ok(Lookup::Absent(absent)) = self.locator.find_library(library) {
                message = format!("{message}\n{}", absent.message);
            }
        }
        Error::missing(message).at(&option.name.span).help("provide what it needs, or leave the option out")
    }

    /// A library's file, after building any backend that the search comes to.
    pub fn locate_library(&self, library: &Library) -> Result<PathBuf> {
        loop {
            match self.locator.find_library(library)? {
                Lookup::Found(path) => return Ok(path),
                Lookup::Absent(error) => return Err(error),
                Lookup::Unbuilt(backend) => self.build_or_fail(&[&backend])?,
            }
        }
    }

    /// From now on the target's cases get these files. The locator must be that of the target's platform.
    pub fn add_release(&self, target: &Target, bundle: Unpacked) -> Result<()> {
        let Some(release) = self.locator.add_release(target, bundle) else { return Ok(()) };
        for outcome in self.host.manifest().backends.iter().filter_map(|it| self.locator.outcomes.get(&it.name)) {
            Builds::new(release).conclude(outcome.clone())?;
        }
        Ok(())
    }

    /// Notes what a backend has built, or what a bundle has instead.
    fn conclude(&self, mut outcome: BuildOutcome) -> Result<()> {
        if outcome.reason.is_none() {
            self.note_linked(&mut outcome)?;
            self.put_in_place(&mut outcome)?;
        }
        for release in self.locator.open_releases() {
            Builds::new(release).conclude(outcome.clone())?;
        }
        self.locator.outcomes.set(outcome);
        Ok(())
    }

    /// Finds the programs through which a case can test a bundle of static libraries.
    fn note_linked(&self, outcome: &mut BuildOutcome) -> Result<()> {
        let subjects = self.host.settings.bundles.values().flat_map(|bundle| &bundle.subjects);
        let archives = Vec::from_iter(subjects.filter(|(_, path)| is_archive(path)));
        if archives.is_empty() || outcome.artifacts.is_empty() {
            return Ok(());
        }
        let Some(model) = describe_build(self.host, self.host.backend(&outcome.name)?) else { return Ok(()) };
        for (bundle, path) in archives {
            for program in programs_linking(&model, &self.host.build_dir(&outcome.name), &Archive::read(path)?) {
                outcome.linked.push((bundle.clone(), program.path));
            }
        }
        Ok(())
    }

    fn put_in_place(&self, outcome: &mut BuildOutcome) -> Result<()> {
        let backend = self.host.backend(&outcome.name)?;
        let Some(bundle) = self.host.settings.bundles.get(&outcome.name) else {
            return match backend.install_into() {
                Some(sdk) if outcome.package.is_none() => self.packages.describe(sdk, outcome),
                _ => Ok(()),
            };
        };
        let is_replaced = |name: &str| bundle.is_whole || bundle.artifacts.iter().any(|it| it.name == name);
        outcome.artifacts.retain(|built| !is_replaced(&built.name));
        outcome.artifacts.extend_from_slice(&bundle.artifacts);
        match &bundle.wheel {
            Some(wheel) => self.packages.install_released(backend, wheel, outcome),
            None => Ok(()),
        }
    }

    /// As for `cmake --build`, the flag wins over the variable.
    fn jobs(&self) -> Result<usize> {
        const VARIABLE: &str = "CMAKE_BUILD_PARALLEL_LEVEL";
        let settings = &self.host.settings;
        match self.host.environment.get(VARIABLE) {
            Some(text) if !settings.has_given_jobs => match text.trim().parse() {
                Ok(jobs @ 1..) => Ok(jobs),
                _ => Err(Error::usage(format!("{VARIABLE} must be a positive number, not `{text}`"))),
            },
            _ => Ok(settings.jobs.max(1)),
        }
    }

    /// `waiting` has dependencies first. After an error, the builds that are under way still finish.
    fn schedule(&self, mut waiting: Vec<&'p Backend>) -> Result<()> {
        if waiting.is_empty() {
            return Ok(());
        }
        let jobs = self.jobs()?;
        let (mut unchanged, mut changed) = (VecDeque::new(), VecDeque::new());
        // `checking` counts the running ones that came from `unchanged`.
        let (mut free, mut checking, mut is_patient) = (jobs, 0, true);
        let (finished, results) = mpsc::channel();
        std::thread::scope(|threads| {
            loop {
                for job in self.take_ready(&mut waiting)? {
                    let queue = if self.builder(&job).expects_work(&job)? { &mut changed } else { &mut unchanged };
                    queue.push_back(job);
                }
                while free > 0 {
                    let is_check = !unchanged.is_empty();
                    if !is_check && checking > 0 && is_patient {
                        break;
                    }
                    let ready = if is_check { &mut unchanged } else { &mut changed };
                    let Some(job) = ready.pop_front() else { break };
                    let (share, finished) = (free.div_ceil(ready.len() + 1), finished.clone());
                    free -= share;
                    checking += usize::from(is_check);
                    workers::spawn(threads, move || {
                        // Without an answer, the scheduler would wait for ever.
                        let update = std::panic::AssertUnwindSafe(|| self.update(&job, share));
                        let _ = finished.send((share, is_check, std::panic::catch_unwind(update)));
                    })?;
                }
                if free == jobs {
                    return Ok(());
                }
                let result = results.recv_timeout(PATIENCE);
                is_patient = result.is_ok();
                if let Ok((share, is_check, outcome)) = result {
                    free += share;
                    checking -= usize::from(is_check);
                    self.conclude(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)?;
                }
            }
        })
    }

    fn shared_outcome(&self, backend: &str) -> Option<BuildOutcome> {
        let artifacts = self.host.settings.shared_builds.as_ref()?.artifacts(backend)?;
        Some(BuildOutcome::new(backend, BuildStatus::Fresh, artifacts))
    }

    /// A Slurm shard gets here only for a backend that the submitting machine could not build. One builds it for all.
    fn update(&self, job: &BuildJob<'_>, threads: usize) -> Result<BuildOutcome> {
        let Some(shared) = &self.host.settings.shared_builds else { return self.build_when_free(job, threads) };
        let name = job.backend.name.as_str();
        files::create_dir(&shared.0)?;
        let _lock = files::Lock::wait(&shared.lock_path(name))?;
        // Opening the folder makes NFS forget that the note was absent.
        let _ = shared.0.read_dir();
        if let Some(outcome) = self.shared_outcome(name) {
            return Ok(outcome);
        }
        let outcome = self.build_when_free(job, threads)?;
        if outcome.status != BuildStatus::Failed {
            shared.add(name, &outcome.artifacts)?;
        }
        Ok(outcome)
    }

    /// Changes no file that another run is testing.
    fn build_when_free(&self, job: &BuildJob<'_>, threads: usize) -> Result<BuildOutcome> {
        let (work, holds, progress) = (&self.host.project.work, &self.locator.holds, self.host.progress);
        let (name, builder) = (job.backend.name.as_str(), self.builder(job));
        work.create()?;
        loop {
            let turn =
                WorkLog::lock_beside(&job.folder.join("turn.lock"), &job.folder.join("build.log"), name, progress)?;
            let outcome = match holds.of_another(work, &job.folder)? {
                None => Some(builder.build(job, threads)?),
                Some(_) if builder.expects_work(job)? => None,
                Some(_) if !runs_custom_targets(&job.folder) => Some(builder.build(job, threads)?),
                // The run that has started us has run those targets, and we could never outwait it.
                Some(hold) if holds::is_inside_a_run(work)? => {
                    Some(BuildOutcome::new(name, BuildStatus::Fresh, hold.artifacts))
                }
                Some(_) => None,
            };
            if let Some(outcome) = outcome {
                if outcome.status != BuildStatus::Failed {
                    holds.add(work, &job.folder, &outcome.artifacts, || built_elsewhere(&job.folder))?;
                }
                return Ok(outcome);
            }
            drop(turn);
            holds.wait_for(work, &job.folder, &format!("`{name}`"), progress)?;
        }
    }

    /// Takes out the backends whose dependencies are done, and returns those of them that are to be built.
    fn take_ready(&self, waiting: &mut Vec<&'p Backend>) -> Result<Vec<BuildJob<'a>>> {
        let mut ready = Vec::new();
        for backend in std::mem::take(waiting) {
            interrupt::check()?;
            match self.next_step(backend)? {
                None => waiting.push(backend),
                Some(Next::Done(outcome)) => self.conclude(outcome)?,
                Some(Next::Build(job)) => ready.push(job),
            }
        }
        Ok(ready)
    }

    /// None while a dependency is not done.
    fn next_step(&self, backend: &'p Backend) -> Result<Option<Next<'a>>> {
        let name = backend.name.as_str();
        let named = self.locator.dependencies(backend)?;
        let dependencies: Option<Vec<_>> = named.iter().map(|name| self.locator.outcomes.get(name)).collect();
        let Some(dependencies) = dependencies else { return Ok(None) };
        if let Some(failed) = dependencies.iter().find(|outcome| outcome.status == BuildStatus::Failed) {
            let message = format!("the backend `{name}` was not built, because `{}` failed", failed.name);
            return Ok(Some(Next::Done(BuildOutcome::failed(name, Error::new(Exit::Build, message)))));
        }
        if let reason @ Some(_) = self.locator.backend_absence(name)? {
            let skipped = BuildOutcome { reason, ..BuildOutcome::new(name, BuildStatus::Skipped, Vec::new()) };
            return Ok(Some(Next::Done(skipped)));
        }
        if self.host.settings.bundles.get(name).is_some_and(|bundle| bundle.is_whole) {
            return Ok(Some(Next::Done(BuildOutcome::new(name, BuildStatus::Fresh, Vec::new()))));
        }
        if let Some(outcome) = self.shared_outcome(name) {
            return Ok(Some(Next::Done(outcome)));
        }
        Ok(Some(Next::Build(self.job(backend, &named)?)))
    }

    fn job(&self, backend: &'p Backend, dependencies: &[&str]) -> Result<BuildJob<'a>> {
        let scope = ManifestScope::new(self.locator, dependencies);
        // All that could be built for it has been, so a `requires` that is still open never closes.
        if let Some(condition) = &backend.requires {
            scope.holds(condition)?;
        }
        let mut defines = Vec::new();
        let platform = self.host.platform();
        let shared = platform.map(|platform| platform.defines.active(&scope)).transpose()?.unwrap_or_default();
        for entry in shared.into_iter().chain(backend.defines.active(&scope)?) {
            let items = entry.value.0.active(&scope)?.into_iter().map(|item| item.fill(&scope));
            defines.push((entry.key.as_str(), items.collect::<Result<Vec<_>>>()?.join(";")));
        }
        let mut toolchain = None;
        if let Some(path) = platform.and_then(|platform| platform.toolchain.as_ref()) {
            let value = files::resolve(path.span.folder(), path.fill(&scope)?);
            toolchain = Some(Spanned { value, span: path.span.clone() });
        }
        let only =
            Vec::from_iter(self.only.iter().filter(|(name, _)| *name == backend.name.as_str()).map(|(_, it)| *it));
        let bundle = self.host.settings.bundles.get(backend.name.as_str());
        Ok(BuildJob {
            released_archives: bundle.map_or(Vec::new(), |bundle| bundle.archives.clone()),
            backend,
            folder: self.host.backend_folder(&backend.name),
            variant: &self.host.settings.variant,
            toolchain,
            emulator: self.locator.emulator_words()?,
            defines,
            targets: if only.is_empty() { backend.cmake_targets.active(&scope)? } else { only },
            dependencies: dependencies.iter().flat_map(|name| self.locator.outcomes.artifacts(name)).cloned().collect(),
        })
    }
}
