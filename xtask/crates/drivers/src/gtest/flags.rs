//! GoogleTest's flags and variables that cannot work when xtask chooses each process's tests.

use std::collections::BTreeMap;

use xtask_base::Environment;
use xtask_model::Process;

/// With any of these inherited, a test could be left out, or one that is disabled could run.
pub const DROPPED_VARIABLES: [&str; 7] = [
    "GTEST_FILTER",
    "GTEST_TOTAL_SHARDS",
    "GTEST_SHARD_INDEX",
    "GTEST_REPEAT",
    "GTEST_FLAGFILE",
    "GTEST_ALSO_RUN_DISABLED_TESTS",
    "TESTBRIDGE_TEST_ONLY",
];

/// A filter has no way to quote these.
pub const SPECIAL_IN_FILTER: [char; 3] = ['-', ':', '*'];

pub fn is_special(id: &str) -> bool {
    SPECIAL_IN_FILTER.iter().any(|special| id.as_bytes().contains(&(*special as u8)))
}

/// Each flag, its variables, and the flag of ours that does its job.
const NOT_HONOURED: [(&str, &[&str], &str); 3] = [
    ("--gtest_output", &["GTEST_OUTPUT", "XML_OUTPUT_FILE"], "--junit"),
    ("--gtest_shuffle", &["GTEST_SHUFFLE"], "--shuffle"),
    ("--gtest_fail_fast", &["GTEST_FAIL_FAST", "TESTBRIDGE_TEST_RUNNER_FAIL_FAST"], "--max-fail"),
];

/// `own` are the variables that the suite sets.
pub fn warnings(args: &[String], own: &BTreeMap<String, String>, inherited: &Environment) -> Vec<String> {
    let mut warnings = Vec::new();
    for (flag, variables, ours) in NOT_HONOURED {
        if args.iter().any(|arg| is_flag(arg, flag)) {
            warnings.push(format!("GoogleTest's {flag} is not honoured; use xtask's {ours}"));
        }
        for variable in variables {
            let value = own.get(*variable).map(String::as_str).or_else(|| inherited.get(variable));
            if value.is_some_and(|value| value != "0") {
                warnings.push(format!("{variable} is not honoured; use xtask's {ours}"));
            }
        }
    }
    warnings
}

/// The listing has applied the suite's shard. Applied again to a single test, it would leave nothing to run.
pub fn remove_sharding(process: &mut Process) {
    process.env.remove("GTEST_TOTAL_SHARDS");
    process.env.remove("GTEST_SHARD_INDEX");
    for words in &mut process.steps {
        words.retain(|word| !is_flag(word, "--gtest_total_shards") && !is_flag(word, "--gtest_shard_index"));
    }
}

/// Then a test's lines come more than once.
pub fn repeats(process: &Process) -> bool {
    process.env.contains_key("GTEST_REPEAT") || process.steps[0].iter().any(|word| is_flag(word, "--gtest_repeat"))
}

/// A batch needs the lines that `brief` leaves out. Versions before 1.11 would reject a flag that turns it off.
pub fn remove_what_a_batch_sets(process: &mut Process) {
    let flags =
        ["--gtest_filter", "--gtest_output", "--gtest_brief", "--gtest_fail_fast", "--gtest_fail_if_no_test_selected"];
    process.steps[0].retain(|word| !flags.iter().any(|flag| is_flag(word, flag)));
    for variable in
        ["GTEST_BRIEF", "GTEST_FAIL_IF_NO_TEST_SELECTED", "GTEST_FAIL_FAST", "TESTBRIDGE_TEST_RUNNER_FAIL_FAST"]
    {
        process.env.remove(variable);
        process.unset.push(variable.to_owned());
    }
}

fn is_flag(word: &str, flag: &str) -> bool {
    word.starts_with(flag) && matches!(word.as_bytes().get(flag.len()), None | Some(b'='))
}
