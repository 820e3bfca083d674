//! Runs collated cases on the TOSA reference model, each in a copy of its inputs.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use xtask_base::files::{self, TempFolder};
use xtask_base::{Environment, Finding, IoContext, Result, workers};
use xtask_compare::{Dtype, Settings, compare_files};
use xtask_process::Helper;

use super::verify::Description;

pub const REFERENCE_MODEL: &str = "tosa_reference_model";
const TIMEOUT: Duration = Duration::from_secs(600);

/// `descriptions` are paths from `base`, and have passed `verify`.
pub fn replay(base: &Path, descriptions: &[PathBuf], model: &Path, environment: &Environment) -> Result<Vec<Finding>> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let found = workers::map(descriptions.iter().collect(), threads, |path| {
        Ok(about(path, replay_one(&base.join(path), model, environment)?))
    });
    let mut findings = found?.concat();
    findings.sort_by(|a, b| a.summary.cmp(&b.summary));
    Ok(findings)
}

/// The model's exit code and line for an illegal graph.
const ERROR: (i32, &str) = (2, "Graph result: ERROR");
/// The same for a legal graph whose result is not defined, as after an overflow.
const UNPREDICTABLE: (i32, &str) = (1, "Graph result: UNPREDICTABLE");

fn replay_one(path: &Path, model: &Path, environment: &Environment) -> Result<Vec<Finding>> {
    let description = match Description::read(path) {
        Ok(description) => description,
        Err(why) => return Ok(vec![Finding::new(why)]),
    };
    let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    let copy = TempFolder::new_in(&std::env::temp_dir(), "xtask-replay-")?;
    for input in description.ifm_file.iter().chain([&description.tosa_file, &name.into()]) {
        let (from, to) = (folder.join(input), copy.path().join(input));
        files::create_parent(&to)?;
        std::fs::copy(&from, &to).cannot("copy", &from)?;
    }
    let run = Helper::new(model, environment, copy.path()).args(["--test_desc".as_ref(), name]).capture(TIMEOUT)?;
    match (run.succeeded(), description.expected_failure) {
        (true, false) => Ok(compare_outputs(&description, folder, copy.path())),
        (true, true) => Ok(vec![Finding::new("the reference model accepts it, but it has `expected_failure`")]),
        (false, _) => {
            let summary = unexpected_failure(&description, run.status, &run.text);
            Ok(Vec::from_iter(summary.map(|summary| Finding::new(summary).note(run.last_words()))))
        }
    }
}

/// None if the model failed as the description expects. `status` is None after a timeout.
fn unexpected_failure(description: &Description, status: Option<ExitStatus>, output: &str) -> Option<String> {
    let Some(status) = status else { return Some("the reference model gave no verdict in time".to_owned()) };
    // A broken wrapper or a bad flag gives these codes too, so the line must be there as well.
    let ended_with = |(code, line): (i32, &str)| status.code() == Some(code) && output.contains(line);
    let expected = if description.expected_return_code == Some(UNPREDICTABLE.0) { UNPREDICTABLE } else { ERROR };
    if !ended_with(ERROR) && !ended_with(UNPREDICTABLE) {
        Some(format!("the reference model gave no verdict ({status})"))
    } else if !description.expected_failure {
        Some("the reference model rejects it".to_owned())
    } else if !ended_with(expected) {
        Some(format!("the reference model rejects it, but not with the expected `{}`", expected.1))
    } else {
        None
    }
}

fn compare_outputs(description: &Description, stored_in: &Path, written_in: &Path) -> Vec<Finding> {
    // The model leaves some outputs untyped. TOSA has one such type of two bytes. Of one byte it has several, so
    // those must have the same bits.
    let dtypes = Vec::from_iter(["bfloat16", "uint8"].into_iter().filter_map(Dtype::named));
    let settings = Settings { dtypes: [dtypes.clone(), dtypes], skips_measures: true, ..Settings::default() };
    let mut findings = Vec::new();
    for name in &description.ofm_file {
        let (stored, fresh) = (stored_in.join(name), written_in.join(name));
        let found = match (fresh.is_file(), stored.is_file()) {
            (false, _) => vec![Finding::new("the reference model did not write it")],
            (true, true) => match compare_files(&stored, &fresh, &settings) {
                Ok(report) => report.findings,
                Err(error) => vec![Finding::new(error.to_string())],
            },
            (true, false) => Vec::new(),
        };
        findings.extend(about(name, found));
    }
    findings
}

fn about(file: &Path, findings: Vec<Finding>) -> Vec<Finding> {
    findings.into_iter().map(|it| Finding { summary: format!("{}: {}", file.display(), it.summary), ..it }).collect()
}
