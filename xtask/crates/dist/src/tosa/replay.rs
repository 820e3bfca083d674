//! Runs collated cases on the TOSA reference model, each in a copy of its inputs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use xtask_base::{Environment, Finding, IoContext, Result, files, workers};
use xtask_process::Helper;
use xtask_tensor::{Tolerance, compare};

use super::index::DESCRIPTION_NAME;
use super::verify::Description;

pub const REFERENCE_MODEL: &str = "tosa_reference_model";
const TIMEOUT: Duration = Duration::from_secs(600);

/// `descriptions` are paths from `base`, and have passed `verify`.
pub fn replay(base: &Path, descriptions: &[PathBuf], model: &Path, environment: &Environment) -> Result<Vec<Finding>> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let found = workers::map(descriptions.iter().collect(), threads, |path| {
        let named =
            |finding: Finding| Finding { summary: format!("{}: {}", path.display(), finding.summary), ..finding };
        Ok(Vec::from_iter(replay_one(&base.join(path), model, environment)?.into_iter().map(named)))
    });
    let mut findings = found?.concat();
    findings.sort_by(|a, b| a.summary.cmp(&b.summary));
    Ok(findings)
}

fn replay_one(path: &Path, model: &Path, environment: &Environment) -> Result<Vec<Finding>> {
    let description = match Description::read(path) {
        Ok(description) => description,
        Err(why) => return Ok(vec![Finding::new(why)]),
    };
    let folder = path.parent().unwrap_or(path);
    let copy = tempfile::tempdir().cannot("create a temporary folder for", path)?;
    for name in description.ifm_file.iter().chain([&description.tosa_file, &DESCRIPTION_NAME.into()]) {
        files::create_parent(&copy.path().join(name))?;
        std::fs::copy(folder.join(name), copy.path().join(name)).cannot("copy", &folder.join(name))?;
    }
    let ran = Helper::new(model, environment, copy.path()).args(["--test_desc", DESCRIPTION_NAME]).capture(TIMEOUT)?;
    match (ran.succeeded(), description.expected_failure) {
        (false, true) => return Ok(Vec::new()),
        (true, true) => return Ok(vec![Finding::new("the reference model accepts it, but it has `expected_failure`")]),
        (false, false) => return Ok(vec![Finding::new("the reference model rejects it").note(ran.last_words())]),
        (true, false) => {}
    }
    let mut findings = Vec::new();
    for name in &description.ofm_file {
        let (stored, fresh) = (folder.join(name), copy.path().join(name));
        let finding = match (fresh.is_file(), stored.is_file()) {
            (false, _) => Some(Finding::new("the reference model did not write it")),
            (true, true) => compare(&stored, &fresh, Tolerance::default())
                .unwrap_or_else(|error| Some(Finding::new(error.to_string()))),
            (true, false) => None,
        };
        findings.extend(
            finding.map(|finding| Finding { summary: format!("{}: {}", name.display(), finding.summary), ..finding }),
        );
    }
    Ok(findings)
}
