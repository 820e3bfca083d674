//! A second listing, through `probe.cmake`, for what the first leaves out. Most projects do not need it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use xtask_base::{Result, files};

use super::shown::{ShownTest, show};
use super::timeout::leading_number;

/// A script that holds one of these may do something that the first listing does not show.
const SIGNS: [&str; 5] = ["ENV{", "set(CTEST_RESOURCE_", "TIMEOUT \"0\"", "TIMEOUT_SIGNAL_", "FIXTURE_REPEAT_MODE"];

#[derive(Default)]
pub struct Probe {
    /// By name, in order, since tests of different folders may share one.
    pub tests: HashMap<String, Vec<ProbedTest>>,
    /// What the scripts did to CTest's environment, in the form of the `ENVIRONMENT` property.
    pub environment: Vec<String>,
    /// `CTEST_RESOURCE_SPEC_FILE` and `CTEST_RESOURCE_ERROR_ACTION`.
    pub resource_spec: String,
    pub resource_error_action: String,
    pub warnings: Vec<String>,
}

pub struct ProbedTest {
    /// As `add_test` got them.
    pub words: Vec<String>,
    /// Why CTest would refuse to start it.
    pub refusal: Option<String>,
    pub timeout: Option<f64>,
}

pub fn is_needed(folder: &Path, tests: &[ShownTest]) -> bool {
    tests.iter().any(|test| test.command.is_empty() && !test.is_on("DISABLED"))
        || ["CTestCustom.cmake", "CTestCustom.ctest"].iter().any(|name| folder.join(name).exists())
        || scripts_have_signs(folder)
}

/// Follows the `subdirs` and `include` lines that CMake generates.
fn scripts_have_signs(folder: &Path) -> bool {
    let mut pending = vec![folder.join("CTestTestfile.cmake")];
    let mut seen = HashSet::new();
    while let Some(script) = pending.pop() {
        if !script.is_file() || !seen.insert(script.canonicalize().unwrap_or_default()) {
            continue;
        }
        let text = files::read_text(&script).unwrap_or_default();
        if SIGNS.iter().any(|sign| text.contains(sign)) {
            return true;
        }
        for line in text.lines() {
            let Some((command, argument)) = line.trim().split_once('(') else { continue };
            let path = || script.with_file_name(argument.trim_end_matches(')').trim_matches('"'));
            match command {
                "subdirs" => pending.push(path().join("CTestTestfile.cmake")),
                "include" => pending.push(path()),
                _ => {}
            }
        }
    }
    false
}

pub fn run(ctest: &Path, folder: &Path, configuration: &str, scratch: &Path) -> Result<Probe, String> {
    let set = |variable: &str, path: &Path| format!("set({variable} [=====[{}]=====])\n", path.display());
    let script = set("xtask_scratch", scratch) + &set("xtask_folder", folder) + include_str!("probe.cmake");
    std::fs::create_dir_all(scratch)
        .and_then(|()| std::fs::write(scratch.join("CTestTestfile.cmake"), script))
        .map_err(|error| format!("cannot write into {}: {error}", scratch.display()))?;
    let shown = show(ctest, scratch, &["-C".to_owned(), configuration.to_owned()]);

    let take = |name: &str| {
        let text = files::read_text(&scratch.join(name)).unwrap_or_default();
        // An environment may hold secrets.
        let _ = files::remove(&scratch.join(name));
        text
    };
    let mut probe = Probe { environment: changes(&take("before"), &take("after")), ..Probe::default() };
    probe.resource_spec = take("CTEST_RESOURCE_SPEC_FILE");
    probe.resource_error_action = take("CTEST_RESOURCE_ERROR_ACTION");
    for variable in ["CTEST_CUSTOM_PRE_TEST", "CTEST_CUSTOM_POST_TEST"] {
        let commands = take(variable);
        if !commands.is_empty() {
            probe.warnings.push(format!("CTestCustom's {variable} is not honoured, so this does not run: {commands}"));
        }
    }
    for test in shown?.tests {
        let hidden = test.list("ENVIRONMENT");
        let refusal = hidden.iter().find_map(|property| refusal(property));
        let timeout = hidden.iter().rev().find_map(|property| property.strip_prefix("TIMEOUT=")).map(leading_number);
        let words = test.command.into_iter().skip(1).collect();
        probe.tests.entry(test.name).or_default().push(ProbedTest { words, refusal, timeout });
    }
    Ok(probe)
}

/// `before` and `after` are the output of `env -0`.
fn changes(before: &str, after: &str) -> Vec<String> {
    fn variables(text: &str) -> BTreeMap<&str, &str> {
        text.split('\0').filter_map(|entry| entry.split_once('=')).filter(|(name, _)| *name != "PWD").collect()
    }
    let (before, after) = (variables(before), variables(after));
    let set = after.iter().filter(|(name, value)| before.get(*name) != Some(value));
    let unset = before.keys().filter(|name| !after.contains_key(*name));
    set.map(|(name, value)| format!("{name}={value}")).chain(unset.map(|name| (*name).to_owned())).collect()
}

/// `property` is `NAME=value`.
fn refusal(property: &str) -> Option<String> {
    let (name, value) = property.split_once('=')?;
    let is_valid = match name {
        "TIMEOUT_SIGNAL_NAME" => ["SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2"].contains(&value),
        "TIMEOUT_SIGNAL_GRACE_PERIOD" => leading_number(value) > 0.0 && leading_number(value) <= 60.0,
        "FIXTURE_REPEAT_MODE" => ["AROUND_ALL_REPEATS", "AROUND_EACH_REPEAT", "EACH_TEST_SEPARATELY"].contains(&value),
        _ => true,
    };
    (!is_valid).then(|| format!("CTest does not accept its {name} `{value}`"))
}
