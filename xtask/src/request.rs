//! All that a run of tests was asked to do. Flags are resolved into it once, and nothing after that sees them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use xtask_base::{Environment, Error, Result, Severity, shell_line, shown_line};
use xtask_dist::{Bundle, native_platform};
use xtask_model::{Project, Variant};
use xtask_plan::{PlanSettings, Selection};
use xtask_prepare::PrepareSettings;
use xtask_report::{CaseOutput, DumpFile, ReportFiles};
use xtask_run::{RunSettings, SlurmSettings};

use crate::invocation::Invocation;

pub const DEFAULT_LEVEL: u32 = 2;
pub const DEFAULT_SHRINK_RUNS: u32 = 100;
pub const DEFAULT_LOG_MIB: u32 = 1024;

#[derive(Clone)]
pub struct TestRequest {
    /// The words that start this tool again.
    program: Vec<String>,
    pub prepare: PrepareSettings,
    /// Each archive, and its unpacked files, which last as long as this does.
    pub bundles: Vec<(PathBuf, Arc<Bundle>)>,
    /// What it is if the cases of one ran on a device, where no load can be seen.
    pub untested_bundle: Severity,
    pub selection: Selection,
    /// `--affected`, with the results that it names.
    pub affected: Option<Vec<PathBuf>>,
    pub plan: PlanSettings,
    pub run: RunSettings,
    /// The most runs that shrinking one cause may take.
    pub shrink_runs: u32,
    /// `--no-tests=pass`.
    pub allows_no_tests: bool,
    /// None runs the cases on this machine.
    pub slurm: Option<SlurmSettings>,
    /// Where `--watch` keeps the processes of `preload` between its runs, and learns what to follow.
    pub watch_folder: Option<PathBuf>,
    pub output: Output,
}

/// Where a run's results go.
#[derive(Clone, Default)]
pub struct Output {
    pub screen: Screen,
    /// Unless it is a new folder in the work folder.
    pub run_dir: Option<PathBuf>,
    pub dump: Option<DumpFile>,
    pub reports: ReportFiles,
    /// A task of a Slurm array leaves all reports to the run that submitted it.
    pub is_slurm_task: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Screen {
    #[default]
    Lines,
    Json,
    /// Another command owns stdout.
    Stderr,
}

impl TestRequest {
    /// Runs `selection` here, as it would run without further flags.
    pub fn new(prepare: PrepareSettings, selection: Selection, invocation: &Invocation) -> TestRequest {
        let plan = PlanSettings {
            repeat: 1,
            timeout_scale: 1.0,
            cache_fixtures: !invocation.environment.is_on("XTASK_DISABLE_CACHE"),
            is_sanitized: !prepare.variant.sanitizers.is_empty(),
            sanitizes_cuda: prepare.variant.sanitizes_cuda(),
            ..PlanSettings::default()
        };
        let log_limit = u64::from(DEFAULT_LOG_MIB) << 20;
        let run = RunSettings { jobs: prepare.jobs, log_limit, ..RunSettings::default() };
        TestRequest {
            program: invocation.program_words(),
            prepare,
            bundles: Vec::new(),
            untested_bundle: Severity::Error,
            selection,
            affected: None,
            plan,
            run,
            shrink_runs: DEFAULT_SHRINK_RUNS,
            allows_no_tests: false,
            slurm: None,
            watch_folder: None,
            output: Output::default(),
        }
    }

    /// For the bundles of `ci --dist`: all cases that suit this machine, judged as this request judges the build.
    pub fn for_release(&self, prepare: PrepareSettings, invocation: &Invocation) -> TestRequest {
        let Selection { condition, targets, tiers, test_level, problem_level, .. } = self.selection.clone();
        let selection = Selection { condition, targets, tiers, test_level, problem_level, ..Selection::default() };
        let mut request = TestRequest::new(prepare, selection, invocation);
        request.plan = PlanSettings { repeat: 1, bless: None, ..self.plan.clone() };
        request.run.retries = self.run.retries;
        request.run.log_limit = self.run.log_limit;
        request.run.forbids_skips = self.run.forbids_skips;
        request.shrink_runs = self.shrink_runs;
        request.allows_no_tests = self.allows_no_tests;
        request
    }

    /// Unpacks a bundle, to be tested in place of its backend's build. One for a `[platform]` is tested as that.
    pub fn add_bundle(&mut self, path: &Path, project: &Project, environment: &Environment) -> Result<()> {
        let bundle = Bundle::open_to_run(&environment.path(path), &project.work)?;
        let (name, platform) = (bundle.manifest.backend(), &bundle.manifest.platform);
        let backend = project.manifest.backends.find("backend", name);
        let backend = backend.map_err(|unknown| unknown.help(format!("{} is a bundle of it", path.display())))?;
        bundle.check_kind(path, backend)?;
        let variant = &mut self.prepare.variant;
        if variant.platform.is_none() && project.manifest.platforms.get(platform).is_some() {
            variant.platform = Some(platform.clone());
        }
        let here = variant.platform.clone().unwrap_or_else(native_platform);
        if *platform != here {
            return Err(Error::missing(format!("{} is for {platform}, not for {here}", path.display())));
        }
        let mut unpacked = bundle.for_testing();
        if let Some(earlier) = self.prepare.bundles.remove(name) {
            unpacked.add_earlier(earlier);
        }
        self.prepare.bundles.insert(name.to_owned(), unpacked);
        self.selection.bundled.push(name.to_owned());
        self.bundles.push((path.to_owned(), Arc::new(bundle)));
        Ok(())
    }

    pub fn case_output(&self) -> CaseOutput {
        if self.run.debug_wrapper.is_some() {
            CaseOutput::Direct
        } else if self.run.echoes_output {
            CaseOutput::Echoed
        } else {
            CaseOutput::Logged
        }
    }

    /// The command that makes this run's results the known ones.
    pub fn update_command(&self) -> String {
        let results = match (&self.selection.shard, &self.output.run_dir) {
            (Some(_), _) => " RESULTS-OF-ALL-SHARDS…".to_owned(),
            (None, Some(folder)) => format!(" {}", shell_line(&[folder.display().to_string()])),
            (None, None) => String::new(),
        };
        format!("{} report{results} --update-known", shell_line(&self.program))
    }

    /// The command that runs one case again. It has every flag without which the case would be left out, or would run
    /// differently. Each setting is named here, so that a new one cannot be forgotten.
    pub fn rerun_command(&self, id: &str) -> String {
        let TestRequest {
            program,
            prepare,
            bundles,
            selection,
            plan,
            run,
            shrink_runs,
            affected: _,
            allows_no_tests: _,
            slurm: _,
            watch_folder: _,
            untested_bundle: _,
            output: _,
        } = self;
        let PrepareSettings {
            options,
            datasets,
            variant,
            jobs: _,
            has_given_jobs: _,
            bundles: _,
            offline: _,
            shared_builds: _,
        } = prepare;
        let Variant { release, platform, sanitizers, counts_coverage, is_dist: _, compiler_cache: _ } = variant;
        let Selection {
            tiers,
            test_level,
            problem_level,
            filters: _,
            exact: _,
            condition: _,
            targets: _,
            bundled: _,
            shard: _,
            timings: _,
            failed_ids: _,
            keeps_only_failed: _,
        } = selection;
        let PlanSettings {
            seed,
            repeat,
            args,
            timeout_scale,
            cache_fixtures,
            is_sanitized: _,
            sanitizes_cuda: _,
            bless: _,
            clone_and_checkout: _,
        } = plan;
        let RunSettings {
            forbids_skips,
            log_limit,
            jobs: _,
            retries: _,
            max_fail: _,
            echoes_output: _,
            debug_wrapper: _,
            skips_unchanged: _,
            shuffle: _,
            is_trial: _,
        } = run;

        let mut line = CommandLine([program, &["test", "--exact", id].map(str::to_owned)[..]].concat());
        line.switch("--reduced-testing", tiers.reduced);
        line.switch("--extended-tests", tiers.extended);
        line.unless_default("--test-level", *test_level, DEFAULT_LEVEL);
        line.unless_default("--problem-level", *problem_level, DEFAULT_LEVEL);
        line.switch("--release", *release);
        line.each("--external-datasets-dir", datasets.iter().map(|folder| folder.display()));
        line.each("--platform", platform);
        line.each("--sanitize", sanitizers);
        line.switch("--coverage", *counts_coverage);
        line.each("--bundle", bundles.iter().map(|(path, _)| path.display()));
        for (name, value) in options {
            line.each(&format!("--{name}"), &value.argument);
        }
        line.unless_default("--seed", *seed, 0);
        line.unless_default("--repeat", *repeat, 1);
        line.unless_default("--shrink-runs", *shrink_runs, DEFAULT_SHRINK_RUNS);
        line.unless_default("--timeout-scale", *timeout_scale, 1.0);
        line.unless_default("--max-log-mib", log_limit >> 20, DEFAULT_LOG_MIB.into());
        line.switch("--no-skips", *forbids_skips);
        line.switch("--no-fixture-cache", !cache_fixtures);
        line.switch("--", !args.is_empty());
        // The id is masked already, and is meant as it stands.
        let (start, flags) = line.0.split_at(program.len() + 3);
        [shell_line(start), shown_line(&[flags, args].concat(), &[])].join(" ").trim_end().to_owned()
    }
}

struct CommandLine(Vec<String>);

impl CommandLine {
    fn switch(&mut self, flag: &str, is_on: bool) {
        if is_on {
            self.0.push(flag.to_owned());
        }
    }

    fn unless_default<T: PartialEq + ToString>(&mut self, flag: &str, value: T, default: T) {
        if value != default {
            self.0.extend([flag.to_owned(), value.to_string()]);
        }
    }

    fn each(&mut self, flag: &str, values: impl IntoIterator<Item = impl std::fmt::Display>) {
        self.0.extend(values.into_iter().map(|value| format!("{flag}={value}")));
    }
}
