//! The flags that `test` and `list` share.

use std::path::PathBuf;

use clap::value_parser;
use xtask_base::{Environment, Error, Exit, Result, Span, program};
use xtask_model::{Condition, History, INCOMPLETE, Project, Results, RunStore, Shard};
use xtask_plan::{Selection, Tiers};
use xtask_report::console;

use crate::request::DEFAULT_LEVEL;

#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionArgs {
    /// Keep the cases whose id has one of these texts
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// A filter must be the whole id
    #[arg(long)]
    exact: bool,
    /// Keep the Kth of N parts, which together have every case once
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Balance shards by the times in these results of an earlier run
    #[arg(long, value_name = "FILE")]
    timings: Option<PathBuf>,
    /// Keep only the cases that failed when they last ran
    #[arg(long)]
    rerun_failed: bool,
    /// Keep the cases that the edits since the last --coverage run can reach, or since the run in RESULTS; repeatable
    #[arg(long, value_name = "RESULTS", num_args = 0..=1, require_equals = true, conflicts_with = "rerun_failed")]
    affected: Option<Vec<PathBuf>>,
    #[command(flatten)]
    scope: ScopeArgs,
}

/// Which cases suit this machine and occasion. `dist` takes these too.
#[derive(clap::Args)]
#[command(next_help_heading = "Selection", about = None)]
pub struct ScopeArgs {
    /// Keep the cases for which COND holds, such as 'mark(npu) & !param(dtype=i8)'; several must all hold
    #[arg(short = 'E', long = "filter-expr", value_name = "COND")]
    conditions: Vec<String>,
    /// Run only on this target or kind, which must be available [env: XTASK_TARGETS]
    #[arg(long = "target", value_name = "TARGET", value_delimiter = ',')]
    targets: Vec<String>,
    /// Take further flags from the manifest's [profile.NAME]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Leave out `full_only` cases, and set XTASK_REDUCED=1
    #[arg(long)]
    reduced_testing: bool,
    /// Add the `extended` cases
    #[arg(long)]
    extended_tests: bool,
    /// Keep only `hardware` cases, and `extended` ones if asked for
    #[arg(long, conflicts_with = "no_hw_tests")]
    hw_tests_only: bool,
    /// Leave out `hardware` cases, but not `extended` ones that were asked for
    #[arg(long)]
    no_hw_tests: bool,
    /// Skip the tests whose `level` is above this
    #[arg(long, value_name = "0..3", default_value_t = DEFAULT_LEVEL, value_parser = value_parser!(u32).range(0..=3))]
    test_level: u32,
    /// Leave out the rows whose `problem_level` is above this
    #[arg(long, value_name = "1..3", default_value_t = DEFAULT_LEVEL, value_parser = value_parser!(u32).range(1..=3))]
    problem_level: u32,
}

impl ScopeArgs {
    pub fn resolve(&self, environment: &Environment) -> Result<Selection> {
        let conditions = self.conditions.iter().map(|text| Condition::parse(text, &Span::of("-E", text)));
        let mut targets = self.targets.clone();
        if targets.is_empty() {
            let named = environment.get("XTASK_TARGETS").unwrap_or_default().split([',', ';', ' ']);
            targets.extend(named.filter(|name| !name.is_empty()).map(str::to_owned));
        }
        Ok(Selection {
            condition: Condition::all(conditions.collect::<Result<_>>()?),
            targets,
            tiers: Tiers {
                reduced: self.reduced_testing,
                extended: self.extended_tests,
                hardware_only: self.hw_tests_only,
                no_hardware: self.no_hw_tests,
            },
            test_level: self.test_level,
            problem_level: self.problem_level,
            ..Selection::default()
        })
    }
}

impl SelectionArgs {
    pub fn affected(&self, environment: &Environment) -> Option<Vec<PathBuf>> {
        self.affected.as_ref().map(|given| given.iter().map(|path| environment.path(path)).collect())
    }

    pub fn resolve(&self, project: &Project, environment: &Environment) -> Result<Selection> {
        let mut selection = self.scope.resolve(environment)?;
        selection.filters = self.filters.clone();
        selection.exact = self.exact;
        selection.shard = self.shard;
        let history = History::load(&project.work);
        let has_history = history.is_some();
        selection.failed_ids = history.unwrap_or_default().failed.into_iter().collect();
        if self.rerun_failed {
            // A run that was killed, or whose build failed, has left nothing in the history.
            let latest = RunStore::latest_ended(&project.work).and_then(|folder| Results::load(&folder).ok());
            if !has_history && latest.is_none() {
                let error = Error::new(Exit::NoCases, "--rerun-failed: no earlier run is known here");
                return Err(error.help(format!("run `{} test` first", program())));
            }
            let Results { records, problems, .. } = latest.unwrap_or_default();
            selection.failed_ids.extend(records.into_iter().filter(|it| it.status.is_failure()).map(|it| it.id));
            // Where the failed cases are known, a run that was cut short or could not reach them adds nothing.
            let is_telling = |problem: &String| !problem.contains(INCOMPLETE) && !problem.contains("--rerun-failed");
            let has_other_failure =
                problems.iter().any(is_telling) || selection.failed_ids.is_empty() && !problems.is_empty();
            selection.keeps_only_failed = !has_other_failure;
            if !selection.keeps_only_failed {
                console::status("Selecting", "all cases, since the latest run failed outside any case");
            }
        }
        if let Some(path) = &self.timings {
            let records = Results::load(&environment.path(path))?.records.into_iter();
            selection.timings =
                Some(records.filter(|it| !it.cached && it.found_in.is_none()).map(|it| (it.id, it.seconds)).collect());
        }
        Ok(selection)
    }
}
