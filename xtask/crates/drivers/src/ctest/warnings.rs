//! Names the test properties that we do not honour, and the expressions that CMake rejects.

use std::collections::HashSet;

use super::regex;
use super::shown::Shown;

/// With what happens instead. The properties that are neither here nor honoured change no verdict.
const NOT_HONOURED: [(&str, &str); 5] = [
    ("GENERATED_RESOURCE_SPEC_FILE", "the file is not read, so no resources are handed out"),
    ("PROCESSOR_AFFINITY", "the test may run on any core"),
    ("TIMEOUT_AFTER_MATCH", "the first timeout stays"),
    ("TIMEOUT_SIGNAL_NAME", "a test that times out gets SIGTERM"),
    ("TIMEOUT_SIGNAL_GRACE_PERIOD", "SIGKILL follows after 2 seconds"),
];

const WITHOUT_SPEC: (&str, &str) =
    ("RESOURCE_GROUPS", "no resources are handed out without --resource-spec-file in `args`");

pub fn about(shown: &Shown, has_resource_spec: bool) -> Vec<String> {
    let mut warnings = rejected_expressions(shown);
    for (property, instead) in NOT_HONOURED.into_iter().chain((!has_resource_spec).then_some(WITHOUT_SPEC)) {
        let mut tests = shown.tests.iter().filter(|test| !test.property(property).is_null() && !test.is_on("DISABLED"));
        let Some(first) = tests.next() else { continue };
        let more = match tests.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        warnings.push(format!("{property} of `{}`{more} is not honoured: {instead}", first.name));
    }
    warnings
}

fn rejected_expressions(shown: &Shown) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut seen = HashSet::new();
    for test in &shown.tests {
        for property in ["PASS_REGULAR_EXPRESSION", "FAIL_REGULAR_EXPRESSION", "SKIP_REGULAR_EXPRESSION"] {
            for expression in test.list(property) {
                if let Err(reason) = regex::parse(&expression)
                    && seen.insert(expression.clone())
                {
                    let name = &test.name;
                    warnings.push(format!("{property} `{expression}` of `{name}` never matches: in CMake, {reason}"));
                }
            }
        }
    }
    // Older versions allow fewer groups, and all have a limit on size.
    if warnings.is_empty() && shown.has_rejected_regex {
        warnings.push("this CTest rejects one of the regular expressions, which xtask may still match".to_owned());
    }
    warnings
}
