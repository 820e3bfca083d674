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

use xtask_base::{Result, WorkDir};
use xtask_compare::Blessed;
use xtask_model::{Case, Facts, Job, Kind, Known, Manifest};

pub use self::devices::plan_devices;
pub use self::exec::plan_command;
pub use self::order::plan_tasks;
use crate::select::{Selected, Selection};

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
    pub fn check(&self, selected: &Selected<'_>, see: &mut dyn FnMut(&Case<'_>, &Job<'_>)) -> Result<()> {
        let mut collate_owners: HashMap<PathBuf, &str> = HashMap::new();
        let runs = |case: &&Case<'_>| case.skip.is_none() && !case.stands_for_suite();
        // Shards may collate into one base.
        for case in selected.of_other_shards.iter().filter(runs) {
            if case.test.recipe.mentions.iter().any(|mention| mention.placeholder.kind == Kind::Collate) {
                collate_owners.insert(self.collate_folder(case), case.id.as_str());
            }
        }
        for case in selected.cases.iter().filter(runs) {
            let slots = vec!["0"; case.devices(self.manifest).map_or(0, |(_, cards)| cards)];
            let job = self.job(case, &slots).map_err(|error| error.help(format!("the case is {}", case.id)))?;
            see(case, &job);
            let Some(folder) = job.collate else { continue };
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
}
