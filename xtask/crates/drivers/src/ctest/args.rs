//! The `ctest` flags in a test's `args`: which the listing applies, which we apply, and which nobody does.

use xtask_base::Result;

use super::timeout::leading_number;

#[derive(Clone, Copy)]
enum Effect {
    /// `ctest` applies it to the listing, or it only shapes what `ctest` would print.
    Passed,
    Configuration,
    TestDir,
    Timeout,
    ResourceSpec,
    ExcludeSetups,
    ExcludeCleanups,
    ExcludeBoth,
    /// With advice. `ctest` still gets the flag, since it checks its value and may narrow the listing by it.
    NotHonoured(&'static str),
    /// It would make `ctest` do more than list.
    Withheld,
    /// It replaces the run of a build tree's tests by something else.
    Refused,
}

/// Any other flag is named as not honoured.
const FLAGS: &[(&str, Effect)] = &[
    ("-R --tests-regex -E --exclude-regex -L --label-regex -LE --label-exclude", Effect::Passed),
    ("-I --tests-information -U --union --tests-from-file --exclude-from-file --no-tests=error", Effect::Passed),
    ("-V --verbose -VV --extra-verbose -Q --quiet --debug --progress --output-on-failure", Effect::Passed),
    ("-W --max-width --no-label-summary --no-subproject-summary --no-compress-output", Effect::Passed),
    ("--test-output-size-passed --test-output-size-failed --test-output-truncation", Effect::Passed),
    ("--force-new-ctest-process", Effect::Passed),
    ("-C --build-config", Effect::Configuration),
    ("--test-dir --build-dir", Effect::TestDir),
    ("--timeout", Effect::Timeout),
    ("-FA --fixture-exclude-any", Effect::ExcludeBoth),
    ("-FS --fixture-exclude-setup", Effect::ExcludeSetups),
    ("-FC --fixture-exclude-cleanup", Effect::ExcludeCleanups),
    ("-j --parallel --test-load", Effect::NotHonoured("use xtask's -j")),
    ("--repeat --repeat-until-fail", Effect::NotHonoured("use xtask's --repeat or --retries")),
    ("--stop-on-failure", Effect::NotHonoured("use xtask's --max-fail")),
    ("--schedule-random --schedule-random-seed", Effect::NotHonoured("use xtask's --shuffle")),
    ("--output-junit", Effect::NotHonoured("use xtask's --junit")),
    ("--rerun-failed -F", Effect::NotHonoured("CTest has no record of our runs, so use xtask's --rerun-failed")),
    ("--out-of-date", Effect::NotHonoured("CTest has no record of our runs, so use xtask's --changed")),
    ("--resource-spec-file", Effect::ResourceSpec),
    ("--no-tests", Effect::NotHonoured("a suite without tests is always an error")),
    ("--preset", Effect::NotHonoured("only its filters apply, not its environment or execution settings")),
    ("-D --dashboard -M --test-model -T --test-action --extra-submit -N --show-only", Effect::Withheld),
    ("-S --script -SP --script-new-process -SR --script-run", Effect::Refused),
    ("--build-and-test --collect-instrumentation --print-labels --list-presets", Effect::Refused),
];

#[derive(Debug, Default)]
pub struct Args {
    /// What `ctest` gets when it lists.
    pub for_listing: Vec<String>,
    /// The words after `--`, which every test gets.
    pub for_tests: Vec<String>,
    pub configuration: String,
    /// What `ctest` would add to every test's variables, in the form of the `ENVIRONMENT` property.
    pub environment: Vec<String>,
    pub test_dir: String,
    pub timeout: Option<f64>,
    pub resource_spec: String,
    /// Expressions for the fixtures whose set-up, or clean-up, no test brings along.
    pub excluded_setups: Vec<String>,
    pub excluded_cleanups: Vec<String>,
    pub warnings: Vec<String>,
}

impl Args {
    /// `configuration` is that of the build, which a `-C` among the words overrides.
    pub fn parse(configuration: &str, words: &[String]) -> Result<Args, String> {
        let (flags, rest) = words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
        let mut args = Args {
            for_listing: vec!["-C".to_owned(), configuration.to_owned()],
            for_tests: rest.iter().skip(1).cloned().collect(),
            configuration: configuration.to_owned(),
            ..Args::default()
        };
        for flag_and_values in flags.chunk_by(|_, next| !is_flag(next)) {
            args.add(flag_and_values)?;
        }
        args.for_listing.extend_from_slice(rest);
        Ok(args)
    }

    fn add(&mut self, words: &[String]) -> Result<(), String> {
        let (flag, effect) = look_up(&words[0]);
        let value = match &words[0][flag.len()..] {
            "" => words.get(1).cloned().unwrap_or_default(),
            attached => attached.strip_prefix('=').unwrap_or(attached).to_owned(),
        };
        match effect {
            Effect::Passed => {}
            Effect::Configuration => {
                self.environment.push(format!("CMAKE_CONFIG_TYPE={value}"));
                self.configuration = value;
            }
            Effect::TestDir => self.test_dir = value,
            Effect::ResourceSpec => self.resource_spec = value,
            Effect::Timeout => self.timeout = Some(leading_number(&value)),
            Effect::ExcludeSetups => self.excluded_setups.push(value),
            Effect::ExcludeCleanups => self.excluded_cleanups.push(value),
            Effect::ExcludeBoth => {
                self.excluded_setups.push(value.clone());
                self.excluded_cleanups.push(value);
            }
            Effect::NotHonoured(advice) => self.warnings.push(format!("CTest's {flag} is not honoured; {advice}")),
            Effect::Withheld => {
                self.warnings.push(format!("CTest's {flag} is not honoured; the tests run as if it were not there"));
                return Ok(());
            }
            Effect::Refused => {
                return Err(format!("CTest's {flag} does not list tests; give that command to `run` instead"));
            }
        }
        self.for_listing.extend_from_slice(words);
        Ok(())
    }
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && !word[1..].starts_with(|c: char| c.is_ascii_digit())
}

/// A value may be attached to its flag, as in `-j4`, so the longest flag that the word starts with wins.
fn look_up(word: &str) -> (&str, Effect) {
    let known = FLAGS.iter().flat_map(|(flags, effect)| flags.split(' ').map(|flag| (flag, *effect)));
    let longest = known.filter(|(flag, _)| word.starts_with(flag)).max_by_key(|(flag, _)| flag.len());
    longest.unwrap_or((word, Effect::NotHonoured("xtask starts the tests itself")))
}
