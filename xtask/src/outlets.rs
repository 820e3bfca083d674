//! Where a run leaves its verdict. Whatever the run ends with, nothing of an earlier run there passes for its own.

use std::ffi::OsString;
use std::path::PathBuf;

use xtask_base::{Environment, Error, Exit, Result, WorkDir};
use xtask_model::{Project, Results, RunStore};
use xtask_report::{ReportFiles, console};

use crate::drivers::DRIVERS;
use crate::flags::ReportArgs;

pub struct Outlets {
    pub reports: ReportFiles,
    pub run_dir: Option<PathBuf>,
    pub work: Option<WorkDir>,
}

impl Outlets {
    /// The manifest may be what is broken, so this does without it.
    pub fn work_dir(environment: &Environment) -> Option<WorkDir> {
        Project::find_root(environment).map(|root| WorkDir::of_project(root, environment))
    }

    /// `work` leaves the results of any tests in its second argument.
    pub fn fill(&self, work: impl FnOnce(&mut RunStore, &mut Results) -> Result<Exit>) -> Result<Exit> {
        self.reports.discard()?;
        let mut results = Results::default();
        let exit = RunStore::begin(self.run_dir.as_deref(), self.work.as_ref(), DRIVERS, &console::Console)
            .and_then(|mut store| work(&mut store, &mut results).inspect_err(|error| store.fail(error)));
        exit.inspect_err(|error| self.reports.write_failure(error, results))
    }
}

/// For a command line that cannot be parsed: if it is that of a run, this stores a run that failed with `why`.
pub fn store_usage_error(args: &[OsString], why: &str, environment: &Environment) {
    let words: Vec<&str> = args.iter().filter_map(|word| word.to_str()).take_while(|word| *word != "--").collect();
    let is_command = |place: &usize| !words[*place].starts_with('-') && (*place == 0 || words[place - 1] != "-C");
    if !(0..words.len()).find(is_command).is_some_and(|place| ["test", "ci"].contains(&words[place])) {
        return;
    }
    let value_of = |flag: &str| {
        let attached = words.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('='));
        let separate = words.windows(2).find(|pair| pair[0] == flag && !pair[1].starts_with('-')).map(|pair| pair[1]);
        attached.or(separate).map(PathBuf::from)
    };
    let coverage = words.iter().find_map(|word| Some(Some(word.strip_prefix("--coverage=")?.into())));
    let reports =
        ReportArgs { junit: value_of("--junit"), html: value_of("--html"), markdown: value_of("--markdown"), coverage };
    let run_dir = value_of("--run-dir").map(|folder| environment.path(folder));
    let outlets = Outlets { reports: reports.resolve(environment), run_dir, work: Outlets::work_dir(environment) };
    // The mistake itself is about to be shown.
    let _ = outlets.fill(|_, _| Err(Error::usage(why)));
}
