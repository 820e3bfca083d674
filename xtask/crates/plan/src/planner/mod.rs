//! Turns a case into commands and assertions, from the facts that `prepare` found. It opens no file.

mod comparison;
mod devices;
mod environment;
mod exec;
mod expectation;
mod job;
mod metrics;
mod native;
mod order;
mod possible_paths;
mod process;
mod remote;
mod rows;
mod sanitizers;
mod scope;
mod stage;
mod target;

use std::collections::HashMap;
use std::path::PathBuf;

use xtask_base::{Error, Result, WorkDir, workers};
use xtask_compare::Blessed;
use xtask_model::{Case, Facts, Job, Kind, Known, Manifest};

pub use self::devices::plan_devices;
pub use self::exec::plan_command;
pub use self::order::plan_tasks;
use crate::select::{Selected, Selection};

const LEAST_CASES_A_THREAD: usize = 250;
const CASES_SEEN_AT_ONCE: usize = 32;

type See<'s> = dyn Fn(&[(&Case<'_>, Job<'_>)]) + Sync + 's;

/// The flags that reach cases.
#[derive(Clone, Debug, Default)]
pub struct PlanSettings {
    pub seed: u64,
    /// The words after `--`.
    pub args: Vec<String>,
    pub timeout_scale: f64,
    pub cache_fixtures: bool,
    pub is_sanitized: bool,
    /// Whether tests run under compute-sanitizer.
    pub sanitizes_cuda: bool,
    pub bless: Option<Blessed>,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The plan leaves out the case's server, in which there can be no further mistake.
    Check,
    Run,
}

pub struct Planner<'p> {
    pub manifest: &'p Manifest,
    pub facts: &'p dyn Facts,
    pub known: &'p Known,
    pub selection: &'p Selection,
    pub settings: &'p PlanSettings,
    /// Where this run's logs and folders go.
    pub run_dir: PathBuf,
    pub work: &'p WorkDir,
}

impl Planner<'_> {
    /// Plans every case and throws the plans away, so that a mistake in the last one is found before the first runs.
    ///
    /// `see` gets a few cases at a time, in no particular order, on up to `threads` threads.
    pub fn check(&self, selected: &Selected<'_>, threads: usize, see: &See<'_>) -> Result<()> {
        let mut collate_owners: HashMap<PathBuf, &str> = HashMap::new();
        // Shards may collate into one base.
        for case in selected.of_other_shards.iter().filter(|case| runs(case)) {
            if case.test.recipe.mentions.iter().any(|mention| mention.placeholder.kind == Kind::Collate) {
                collate_owners.insert(self.collate_folder(case), case.id.as_str());
            }
        }
        let mut collated = Vec::new();
        let share = selected.cases.len().div_ceil(threads.max(1)).max(LEAST_CASES_A_THREAD);
        std::thread::scope(|scope| {
            let mut checks = Vec::new();
            for cases in selected.cases.chunks(share) {
                checks.push(workers::spawn(scope, move || self.check_each(cases, see))?);
            }
            for check in checks {
                collated.extend(check.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok::<(), Error>(())
        })?;
        for (case, folder) in collated {
            if let Some(other) = collate_owners.insert(folder.clone(), case.id.as_str()) {
                let message = format!("`{other}` and `{}` would both collate into {}", case.id, folder.display());
                return Err(case
                    .test
                    .name
                    .span
                    .error(message)
                    .help("give one of the suites another `class`, or rename a test"));
            }
        }
        Ok(())
    }

    /// Returns the cases that collate, with their folders.
    fn check_each<'c>(&self, cases: &'c [Case<'c>], see: &See<'_>) -> Result<Vec<(&'c Case<'c>, PathBuf)>> {
        let mut collated = Vec::new();
        for some in cases.chunks(CASES_SEEN_AT_ONCE) {
            let mut planned = Vec::new();
            for case in some.iter().filter(|case| runs(case)) {
                let slots = vec!["0"; case.devices(self.manifest).map_or(0, |(_, cards)| cards)];
                let job = self.job_for(Purpose::Check, case, &slots, None);
                let job = job.map_err(|error| error.help(format!("the case is {}", case.id)))?;
                collated.extend(job.collate.clone().map(|folder| (case, folder)));
                planned.push((case, job));
            }
            see(&planned);
        }
        Ok(collated)
    }
}

fn runs(case: &Case<'_>) -> bool {
    case.skip.is_none() && !case.stands_for_suite()
}
