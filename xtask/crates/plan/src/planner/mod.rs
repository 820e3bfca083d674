//! Turns a case into commands and assertions, from the facts that `prepare` found. It opens no file.

mod comparison;
mod devices;
mod environment;
mod exec;
mod expectation;
mod flashed;
mod found;
mod job;
mod launchers;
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
use std::path::{Path, PathBuf};

use xtask_base::{Result, WorkDir, files, workers};
use xtask_compare::Blessed;
use xtask_model::{Case, Facts, Job, Kind, Known, Manifest};

pub use self::devices::plan_devices;
pub use self::exec::plan_command;
pub use self::found::FoundPlan;
pub use self::order::plan_tasks;
use crate::select::{Selected, Selection};

/// A thread plans so many neighbours at a time.
const CASES_AT_ONCE: usize = 250;

/// The flags that reach cases.
#[derive(Clone, Debug, Default)]
pub struct PlanSettings {
    pub seed: u64,
    pub repeat: u32,
    /// The words after `--`.
    pub args: Vec<String>,
    pub timeout_scale: f64,
    pub cache_fixtures: bool,
    pub is_sanitized: bool,
    /// Whether tests run under compute-sanitizer.
    pub sanitizes_cuda: bool,
    pub bless: Option<Blessed>,
    /// Under `bisect`: the clone that is tested, and the user's checkout.
    pub clone_and_checkout: Option<(PathBuf, PathBuf)>,
}

impl PlanSettings {
    /// How many rounds a case has, and how many runs are in each. A round gives the median only one value, so the
    /// repeats of a case that has several are further rounds.
    pub fn rounds_and_repeats(&self, case: &Case<'_>) -> (u32, u32) {
        match case.test.rounds {
            Some(rounds) if rounds > 1 => (rounds.saturating_mul(self.repeat), 1),
            _ => (1, self.repeat),
        }
    }

    /// Where a check, snapshot or golden file is that a suite in `folder` names. A clone is held to the checkout's.
    fn expected_file(&self, folder: &Path, path: &str) -> PathBuf {
        let in_checkout = |path: PathBuf| {
            let Some((clone, checkout)) = &self.clone_and_checkout else { return path };
            path.strip_prefix(clone).map_or(path.clone(), |below| checkout.join(below))
        };
        in_checkout(files::resolve(&in_checkout(folder.to_owned()), path))
    }
}

pub struct Planner<'p> {
    pub manifest: &'p Manifest,
    pub facts: &'p dyn Facts,
    pub known: &'p Known,
    pub selection: &'p Selection,
    pub settings: &'p PlanSettings,
    /// Where this run's logs and folders go.
    pub run_dir: PathBuf,
    pub root: &'p Path,
    pub work: &'p WorkDir,
}

impl<'p> Planner<'p> {
    /// Plans every case before the first runs, so that a mistake in any is found up front.
    ///
    /// The jobs are in the order of the cases. A case that is skipped, or whose suite is broken, has none.
    pub fn plan_all(&self, selected: &Selected<'p>, threads: usize) -> Result<Vec<Option<Box<Job<'p>>>>> {
        let chunks = selected.cases.chunks(CASES_AT_ONCE).collect();
        let jobs: Vec<_> =
            workers::map(chunks, threads, |cases| self.plan_each(cases))?.into_iter().flatten().collect();
        self.check_collate_folders(selected, &jobs)?;
        Ok(jobs)
    }

    fn plan_each(&self, cases: &[Case<'p>]) -> Result<Vec<Option<Box<Job<'p>>>>> {
        let mut jobs: Vec<Option<Box<Job<'p>>>> = Vec::new();
        for case in cases {
            if !runs(case) {
                jobs.push(None);
                continue;
            }
            let mut job = self.job(case).map_err(|error| error.help(format!("the case is {}", case.id)))?;
            if let Some(earlier) = jobs.iter().flatten().next_back() {
                job.share_template_with(earlier);
            }
            jobs.push(Some(Box::new(job)));
        }
        Ok(jobs)
    }

    fn check_collate_folders(&self, selected: &Selected<'_>, jobs: &[Option<Box<Job<'_>>>]) -> Result<()> {
        let mut owners: HashMap<PathBuf, &str> = HashMap::new();
        // Shards may collate into one base.
        for case in selected.of_other_shards.iter().filter(|case| runs(case)) {
            if case.test.recipe.mentions.iter().any(|mention| mention.placeholder.kind == Kind::Collate) {
                owners.insert(self.collate_folder(case), case.id.as_str());
            }
        }
        for (case, job) in selected.cases.iter().zip(jobs) {
            if let Some(folder) = job.as_ref().and_then(|job| job.collate.as_ref())
                && let Some(other) = owners.insert(folder.clone(), case.id.as_str())
            {
                let message = format!("`{other}` and `{}` would both collate into {}", case.id, folder.display());
                let help = "give one of the suites another `class`, or rename a test";
                return Err(case.test.name.span.error(message).help(help));
            }
        }
        Ok(())
    }
}

fn runs(case: &Case<'_>) -> bool {
    case.skip.is_none() && !case.stands_for_suite()
}
