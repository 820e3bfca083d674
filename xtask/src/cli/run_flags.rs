//! The flags that say how cases run.

use std::path::PathBuf;

use clap::value_parser;

use crate::error::{Error, Result};
use crate::load::split_words;
use crate::report::{CaseOutput, console};
use crate::{plan, run};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Running")]
pub struct RunArgs {
    /// Fail the cases that would be skipped because this machine lacks something
    #[arg(long)]
    pub no_skips: bool,
    /// The value of %{seed} and XTASK_SEED
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Try a failed case up to N more times; one that then passes is `flaky`
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub retries: u32,
    /// Run each case N times, or until it fails
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub repeat: u32,
    /// Start no more cases after N have failed
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub max_fail: Option<u32>,
    /// Multiply every timeout
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = parse_factor)]
    pub timeout_scale: f64,
    /// Start each tier's cases in a random order, which SEED, or else a --seed other than 0, repeats
    #[arg(long, value_name = "SEED", num_args = 0..=1, require_equals = true)]
    pub shuffle: Option<Option<u64>>,
    /// Show output as it comes, one case at a time
    #[arg(long, alias = "nocapture")]
    pub no_capture: bool,
    /// Run one case at the terminal under WRAPPER, such as gdb or 'valgrind -q'
    #[arg(long, value_name = "WRAPPER")]
    pub debug: Option<String>,
    /// Do not run a case that has passed before, when nothing that it is made of has changed
    #[arg(long)]
    pub changed: bool,
    /// Run with --changed whenever a file of the project changes
    #[arg(long)]
    pub watch: bool,
    #[arg(long, hide = true)]
    pub no_watch: bool,
    /// Put this run's results and logs here, instead of in the work folder
    #[arg(long, value_name = "DIR")]
    pub run_dir: Option<PathBuf>,
    /// Store what differs from an `expect.snapshot`, instead of failing
    #[arg(long)]
    pub bless: bool,
    /// Run cached fixtures for every case [env: XTASK_DISABLE_CACHE]
    #[arg(long)]
    pub no_fixture_cache: bool,
    /// Fail a case whose log grows past this size
    #[arg(long, value_name = "MIB", default_value_t = 1024, value_parser = value_parser!(u32).range(1..))]
    pub max_log_mib: u32,
    /// Write one log of the whole run into this folder, which keeps the newest ten
    #[arg(long, value_name = "DIR")]
    pub dump_path: Option<PathBuf>,
    /// The start of that log's name
    #[arg(long, value_name = "TEXT", default_value = "xtask_")]
    pub dump_prefix: String,
    /// The rest of that log's name, as for strftime
    #[arg(long, value_name = "FORMAT", default_value = "%d-%b-%H:%M:%S")]
    pub date_format: String,
    /// The value of %{args}
    #[arg(last = true)]
    pub args: Vec<String>,
}

fn parse_factor(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|factor: &f64| factor.is_finite() && *factor > 0.0)
        .ok_or("write a number above 0, such as 2.5")
}

impl RunArgs {
    pub fn plan_settings(&self, environment: &crate::load::Environment) -> plan::Settings {
        let cache_fixtures = !self.no_fixture_cache && !environment.is_on("XTASK_DISABLE_CACHE");
        plan::Settings {
            seed: self.seed,
            args: self.args.clone(),
            timeout_scale: self.timeout_scale,
            cache_fixtures,
            is_sanitized: false,
            bless: self.bless.then(Default::default),
        }
    }

    pub fn run_settings(&self, jobs: usize) -> Result<run::Settings> {
        Ok(run::Settings {
            jobs: if self.no_capture { 1 } else { jobs },
            retries: if self.debug.is_some() { 0 } else { self.retries },
            repeat: self.repeat,
            max_fail: self.max_fail.map(|most| most as usize),
            log_limit: u64::from(self.max_log_mib) << 20,
            echoes_output: self.no_capture,
            debug_wrapper: self.debug.as_deref().map(wrapper_words).transpose()?,
        })
    }

    /// Takes over the flags that can change a verdict.
    pub fn judge_like(&mut self, other: &RunArgs) {
        (self.no_skips, self.seed, self.retries) = (other.no_skips, other.seed, other.retries);
        (self.timeout_scale, self.max_log_mib) = (other.timeout_scale, other.max_log_mib);
        (self.no_fixture_cache, self.args) = (other.no_fixture_cache, other.args.clone());
    }

    pub fn case_output(&self) -> CaseOutput {
        match self {
            RunArgs { debug: Some(_), .. } => CaseOutput::Direct,
            RunArgs { no_capture: true, .. } => CaseOutput::Echoed,
            _ => CaseOutput::Logged,
        }
    }

    /// Says which seed it chose, so that the order can be had again.
    pub fn shuffle_seed(&self) -> Option<u64> {
        let fresh = || jiff::Timestamp::now().subsec_microsecond().unsigned_abs().into();
        let seed = self.shuffle?.or((self.seed != 0).then_some(self.seed)).unwrap_or_else(fresh);
        console::status("Shuffling", format!("with --shuffle={seed}"));
        Some(seed)
    }

    /// The flags without which a case would run differently. They come last, since `--` may be among them.
    pub fn flags_to_repeat(&self) -> Vec<String> {
        let valued = [
            ("--seed", self.seed.to_string(), "0"),
            ("--repeat", self.repeat.to_string(), "1"),
            ("--timeout-scale", self.timeout_scale.to_string(), "1"),
            ("--max-log-mib", self.max_log_mib.to_string(), "1024"),
        ];
        let mut flags: Vec<String> = valued
            .into_iter()
            .filter(|(_, value, default)| value != default)
            .flat_map(|(flag, value, _)| [flag.to_owned(), value])
            .collect();
        let switches = [
            ("--no-skips", self.no_skips),
            ("--no-fixture-cache", self.no_fixture_cache),
            ("--", !self.args.is_empty()),
        ];
        flags.extend(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned()));
        flags.extend_from_slice(&self.args);
        flags
    }
}

/// Debuggers have to be told where their own arguments end.
fn wrapper_words(wrapper: &str) -> Result<Vec<String>> {
    let mut words = split_words(wrapper)?;
    let program = words.first().ok_or_else(|| Error::usage("--debug needs a program, such as gdb"))?;
    let name = program.rsplit('/').next().unwrap_or(program);
    let separator = [("gdb", "--args"), ("lldb", "--")]
        .into_iter()
        .find(|(debugger, _)| name.split('-').any(|part| part == *debugger));
    if let Some((_, separator)) = separator.filter(|(_, separator)| words.last().is_some_and(|last| last != separator))
    {
        words.push(separator.to_owned());
    }
    Ok(words)
}
