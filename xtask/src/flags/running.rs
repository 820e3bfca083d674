//! The flags that say how cases run.

use std::path::PathBuf;

use clap::value_parser;
use xtask_base::{Environment, Error, Result, split_words};
use xtask_report::DumpFile;
use xtask_run::RunSettings;

use super::NoTests;
use crate::request::{DEFAULT_LOG_MIB, DEFAULT_SHRINK_RUNS, TestRequest};

#[derive(clap::Args)]
#[command(next_help_heading = "Running")]
pub struct RunArgs {
    /// Fail the cases that would be skipped because this machine lacks something
    #[arg(long)]
    no_skips: bool,
    /// What a run in which no case ran comes to; `fail` is exit code 5
    #[arg(long, value_name = "VERDICT", default_value = "fail")]
    no_tests: NoTests,
    /// The value of %{seed} and XTASK_SEED, which also decides the rows of `draw`
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Try a failed case up to N more times; one that then passes is `flaky`
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
    /// Run each case N times, and say how often it fails
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    repeat: u32,
    /// Start no more cases after N have failed
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_fail: Option<u32>,
    /// Shrink a failed drawn case in at most N runs for each cause; 0 shrinks nothing
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SHRINK_RUNS)]
    shrink_runs: u32,
    /// Multiply every timeout
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = parse_factor)]
    timeout_scale: f64,
    /// Start each tier's cases in a random order, which SEED, or else a --seed other than 0, repeats
    #[arg(long, value_name = "SEED", num_args = 0..=1, require_equals = true)]
    shuffle: Option<Option<u64>>,
    /// Show output as it comes, one case at a time
    #[arg(long, alias = "nocapture")]
    no_capture: bool,
    /// Run one case at the terminal under WRAPPER, such as gdb or 'valgrind -q'
    #[arg(long, value_name = "WRAPPER")]
    pub debug: Option<String>,
    /// Do not run a case that has passed before, when nothing that it is made of has changed
    #[arg(long)]
    changed: bool,
    /// Run with --changed whenever a file of the project changes
    #[arg(long)]
    pub watch: bool,
    #[arg(long, hide = true)]
    pub no_watch: bool,
    #[arg(long, hide = true)]
    preloads_in: Option<PathBuf>,
    /// Put this run's results and logs here, instead of in the work folder
    #[arg(long, value_name = "DIR")]
    pub run_dir: Option<PathBuf>,
    /// Store what differs from an `expect.snapshot` or a `compare.golden`, instead of failing
    #[arg(long)]
    bless: bool,
    /// Run cached fixtures for every case [env: XTASK_DISABLE_CACHE]
    #[arg(long)]
    no_fixture_cache: bool,
    /// Fail a case whose log grows past this size
    #[arg(long, value_name = "MIB", default_value_t = DEFAULT_LOG_MIB, value_parser = value_parser!(u32).range(1..))]
    max_log_mib: u32,
    /// Write one log of the whole run into this folder, which keeps the newest ten
    #[arg(long, value_name = "DIR")]
    pub dump_path: Option<PathBuf>,
    /// The start of that log's name
    #[arg(long, value_name = "TEXT", default_value = "xtask_")]
    dump_prefix: String,
    /// The rest of that log's name, as for strftime
    #[arg(long, value_name = "FORMAT", default_value = "%d-%b-%H:%M:%S")]
    date_format: String,
    /// The value of %{args}
    #[arg(last = true)]
    args: Vec<String>,
}

fn parse_factor(text: &str) -> Result<f64, &'static str> {
    let factor = text.parse().ok().filter(|factor: &f64| factor.is_finite() && *factor > 0.0);
    factor.ok_or("write a number above 0, such as 2.5")
}

impl RunArgs {
    pub fn apply(&self, request: &mut TestRequest, environment: &Environment) -> Result<()> {
        request.allows_no_tests = self.no_tests == NoTests::Pass;
        request.watch_folder = self.preloads_in.clone();
        request.shrink_runs = self.shrink_runs;
        request.plan.seed = self.seed;
        request.plan.repeat = self.repeat;
        request.plan.args = self.args.clone();
        request.plan.timeout_scale = self.timeout_scale;
        request.plan.cache_fixtures &= !self.no_fixture_cache;
        request.plan.bless = self.bless.then(Default::default);
        request.run = RunSettings {
            jobs: if self.no_capture { 1 } else { request.prepare.jobs },
            retries: if self.debug.is_some() { 0 } else { self.retries },
            max_fail: self.max_fail.map(|most| most as usize),
            forbids_skips: self.no_skips,
            log_limit: u64::from(self.max_log_mib) << 20,
            echoes_output: self.no_capture,
            debug_wrapper: self.debug.as_deref().map(wrapper_words).transpose()?,
            skips_unchanged: self.changed,
            shuffle: self.shuffle.map(|given| given.unwrap_or_else(|| self.shuffle_seed())),
            is_trial: false,
        };
        request.output.run_dir = self.run_dir.as_ref().map(|folder| environment.path(folder));
        if !request.output.is_slurm_task {
            request.output.dump = self.dump(environment)?;
        }
        Ok(())
    }

    pub fn dump(&self, environment: &Environment) -> Result<Option<DumpFile>> {
        let folder = self.dump_path.as_ref().map(|folder| environment.path(folder));
        folder.map(|folder| DumpFile::new(folder, &self.dump_prefix, &self.date_format)).transpose()
    }

    fn shuffle_seed(&self) -> u64 {
        if self.seed != 0 { self.seed } else { jiff::Timestamp::now().subsec_microsecond().unsigned_abs().into() }
    }
}

/// Debuggers have to be told where their own arguments end.
fn wrapper_words(wrapper: &str) -> Result<Vec<String>> {
    let mut words = split_words(wrapper)?;
    let program = words.first().ok_or_else(|| Error::usage("--debug needs a program, such as gdb"))?;
    let name = program.rsplit('/').next().unwrap_or(program);
    let [is_gdb, is_lldb] = ["gdb", "lldb"].map(|debugger| name.split('-').any(|part| part == debugger));
    let separator = if is_gdb { "--args" } else { "--" };
    if (is_gdb || is_lldb) && words.last().is_some_and(|last| last != separator) {
        words.push(separator.to_owned());
    }
    // gdb would exit with 0 whatever has become of the program.
    if is_gdb {
        words.insert(1, "-return-child-result".to_owned());
    }
    Ok(words)
}
