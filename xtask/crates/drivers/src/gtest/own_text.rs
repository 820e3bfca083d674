//! Finds GoogleTest's own text in a log. What it prints of a failed assertion counts as the test's.

use std::ops::Range;
use std::sync::LazyLock;

use xtask_check::Pattern;

/// A test's last line may have no end, so most of these can start anywhere. The group is a test's name and what follows.
const OWN_TEXT: &str = concat!(
    r"\[(?: RUN      |       OK |  FAILED  |  SKIPPED | DISABLED |  PASSED  |==========|----------)\] (?:\x1b\[m)?(.*)",
    r"|(Note: (?:Google Test filter =|Randomizing tests' orders|This is test shard) .*)",
    r"|(Running main\(\) from .*|Repeating all tests \(iteration .*|  YOU HAVE [0-9]+ DISABLED TEST.*)",
    r"|^( ?[0-9]+ FAILED TEST(?:S| SUITES?)?)\s*$",
);
/// What follows a tag in a line that is about no single test.
const SUMMARY: &str = r"^(?:(?:Running )?[0-9]+ tests?[ .,]|Global test environment |\S+: SetUpTestSuite or )";

static PATTERNS: LazyLock<[Pattern; 2]> =
    LazyLock::new(|| [OWN_TEXT, SUMMARY].map(|it| Pattern::new(it).expect("the patterns are valid")));

pub fn find(id: &str, line: &[u8]) -> Option<Range<usize>> {
    let [own_text, summary] = &*PATTERNS;
    if !own_text.matches_line(line) {
        return None;
    }
    let (matched, rest) = own_text.first_group(line)?;
    let has_tag = rest.start > matched.start;
    let rest = &line[rest];
    let is_of_this_test = matches!(rest.strip_prefix(id.as_bytes()), Some([] | [b' ' | b',' | b'\r', ..]));
    (!has_tag || is_of_this_test || summary.matches_line(rest)).then_some(matched)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_test_printed_is_left() {
        for (line, left) in [
            ("[==========] Running 1 test from 1 test suite.", ""),
            ("[----------] 1 test from A (0 ms total)", ""),
            ("[  FAILED  ] A.B, where GetParam() = 3 (0 ms)", ""),
            (" 1 FAILED TEST", ""),
            ("\x1b[0;32m[  PASSED  ] \x1b[m1 test.", "\x1b[0;32m"),
            ("took 9 ms[       OK ] A.B (0 ms)", "took 9 ms"),
            ("[  FAILED  ] A.Bigger (0 ms)", "[  FAILED  ] A.Bigger (0 ms)"),
            ("[  PASSED  ] on the NPU", "[  PASSED  ] on the NPU"),
            ("t.cc:3: Failure", "t.cc:3: Failure"),
        ] {
            let mut line = line.to_owned();
            line.replace_range(find("A.B", line.as_bytes()).unwrap_or_default(), "");
            assert_eq!(line, left);
        }
    }
}
