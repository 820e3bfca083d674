//! The flags that `test` and `list` share.

use clap::value_parser;

use super::Invocation;
use crate::error::{Error, Exit, Result, program};
use crate::load::{Condition, Project, Span, Suites};
use crate::prepare::Machine;
use crate::report::{History, Results, console};
use crate::select::{Selection, Shard, Tiers};

const DEFAULT_LEVEL: u32 = 2;
const MOST_WARNINGS: usize = 20;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Selection")]
pub struct SelectionArgs {
    /// Keep the cases whose id has one of these texts
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// A filter must be the whole id
    #[arg(long)]
    pub exact: bool,
    /// Keep the Kth of N parts, which together have every case once
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
    /// Balance shards by the times in these results of an earlier run
    #[arg(long, value_name = "FILE")]
    pub timings: Option<std::path::PathBuf>,
    /// Keep only the cases that failed when they last ran
    #[arg(long)]
    pub rerun_failed: bool,
    #[command(flatten)]
    pub scope: ScopeArgs,
}

/// Which cases suit this machine and occasion. `dist` takes these too.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Selection", about = None)]
pub struct ScopeArgs {
    /// Keep the cases for which COND holds, such as 'mark(npu) & !param(dtype=i8)'; several must all hold
    #[arg(short = 'E', long = "filter-expr", value_name = "COND")]
    pub conditions: Vec<String>,
    /// Run only on this target or kind, which must be available [env: XTASK_TARGETS]
    #[arg(long = "target", value_name = "TARGET", value_delimiter = ',')]
    pub targets: Vec<String>,
    /// Take further flags from the manifest's [profile.NAME]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Leave out `full_only` cases, and set XTASK_REDUCED=1
    #[arg(long)]
    pub reduced_testing: bool,
    /// Add the `extended` cases
    #[arg(long)]
    pub extended_tests: bool,
    /// Keep only `hardware` cases, and `extended` ones if asked for
    #[arg(long, conflicts_with = "no_hw_tests")]
    pub hw_tests_only: bool,
    /// Leave out `hardware` cases, but not `extended` ones that were asked for
    #[arg(long)]
    pub no_hw_tests: bool,
    /// Skip the tests whose `level` is above this
    #[arg(long, value_name = "0..3", default_value_t = DEFAULT_LEVEL, value_parser = value_parser!(u32).range(0..=3))]
    pub test_level: u32,
    /// Leave out the rows whose `problem_level` is above this
    #[arg(long, value_name = "1..3", default_value_t = DEFAULT_LEVEL, value_parser = value_parser!(u32).range(1..=3))]
    pub problem_level: u32,
}

impl SelectionArgs {
    pub fn resolve(&self, project: &Project, suites: &Suites, invocation: &Invocation) -> Result<Selection> {
        let conditions = self.scope.conditions.iter().map(|text| Condition::parse(text, &Span::of("-E", text)));
        let from_environment = invocation.environment.get("XTASK_TARGETS").unwrap_or_default().split([',', ';', ' ']);
        let from_environment = from_environment.filter(|name| !name.is_empty()).map(str::to_owned);
        let no_history = || {
            Error::new(Exit::NoCases, "--rerun-failed: no earlier run is known here")
                .help(format!("run `{} test` first", program()))
        };
        let history = self.rerun_failed.then(|| History::load(&project.out_dir).ok_or_else(no_history)).transpose()?;
        let timings =
            self.timings.as_ref().map(|path| Results::load(&invocation.environment.path(path))).transpose()?;
        Ok(Selection {
            filters: self.filters.clone(),
            exact: self.exact,
            shard: self.shard,
            timings: timings.map(|results| {
                results.records.into_iter().filter(|it| !it.cached).map(|it| (it.id, it.seconds)).collect()
            }),
            bundled: Vec::new(),
            suite_ids: suites.suites.iter().map(|suite| suite.id.clone()).collect(),
            condition: Condition::all(conditions.collect::<Result<_>>()?),
            targets: if self.scope.targets.is_empty() {
                from_environment.collect()
            } else {
                self.scope.targets.clone()
            },
            tiers: Tiers {
                reduced: self.scope.reduced_testing,
                extended: self.scope.extended_tests,
                hardware_only: self.scope.hw_tests_only,
                no_hardware: self.scope.no_hw_tests,
            },
            test_level: self.scope.test_level,
            problem_level: self.scope.problem_level,
            failed_ids: history.map(|history| history.failed.into_iter().collect()),
        })
    }

    pub fn may_pick_a_few(&self) -> bool {
        !self.filters.is_empty()
            || !self.scope.conditions.is_empty()
            || self.shard.is_some()
            || self.rerun_failed
            || self.scope.hw_tests_only
    }

    /// The flags without which a case would be left out, or would run differently.
    pub fn flags_to_repeat(&self) -> Vec<String> {
        let switches =
            [("--reduced-testing", self.scope.reduced_testing), ("--extended-tests", self.scope.extended_tests)];
        let switches = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned());
        let levels = [("--test-level", self.scope.test_level), ("--problem-level", self.scope.problem_level)];
        let levels = levels.into_iter().filter(|(_, level)| *level != DEFAULT_LEVEL);
        switches.chain(levels.flat_map(|(flag, level)| [flag.to_owned(), level.to_string()])).collect()
    }
}

pub fn load_suites(project: &Project, machine: &Machine<'_>) -> Result<Suites> {
    let suites = project.load_suites(machine)?;
    // A slip in [defaults] is met once for every test.
    let mut seen = std::collections::HashSet::new();
    let mut distinct = suites
        .warnings
        .iter()
        .filter(|warning| seen.insert(warning.span.as_ref().map(|span| (&span.source.path, span.range()))));
    distinct.by_ref().take(MOST_WARNINGS).for_each(console::warning);
    if let more @ 1.. = distinct.count() {
        console::warning(&Error::usage(format!("the suites have {more} more warning(s)")));
    }
    Ok(suites)
}
