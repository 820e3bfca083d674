//! Finds the lines of a log that say why its program failed.

use std::collections::HashSet;

use xtask_base::{after_source_place, gist};

const COMPLAINTS: [&str; 10] =
    ["error", "exception", "fatal", "assert", "panic", "abort", "fail", "unsupported", "fault", "not ok"];
/// A line of only these words and numbers, such as `Status: FAILURE!`, would follow any cause.
const CLOSING_WORDS: &str = "aborted assertion assertions case cases check checks core doctest dumped error errors \
    fail failed failing failure failures fatal fault ignored in ms of ok out pass passed passes python ran result run s \
    segmentation skipped some status summary test tests there total were with";
/// NumPy and PyTorch say the same on this line whether values, shapes or NaNs differ.
const HEADINGS: [&str; 3] = ["Not equal to tolerance", "Arrays are not ", "Tensor-likes are not "];
/// Of a message that goes on.
pub const MOST_LINES: usize = 3;

/// Whether the next line says what went wrong.
pub fn goes_on(line: &str) -> bool {
    line.ends_with(':') || HEADINGS.iter().any(|heading| line.contains(heading))
}

/// How many of `lines` belong to the message that starts with the first.
fn length_of_message(lines: &[&str], has_second_line: bool) -> usize {
    let mut length = 1;
    while length < lines.len().min(MOST_LINES) && (goes_on(lines[length - 1]) || length == 1 && has_second_line) {
        length += 1;
    }
    length
}

/// Each broken check that names its place in the source, and then the last complaint if that comes after them all.
pub fn complaints_in(log: &[String]) -> Vec<String> {
    let lines: Vec<&str> = log.iter().map(|line| line.trim()).filter(|line| !line.is_empty()).collect();
    let (mut complaints, mut rest) = (Vec::new(), &lines[..]);
    for (index, line) in lines.iter().enumerate() {
        let Some(message) = after_source_place(line) else { continue };
        if !is_complaint(message) || is_trailer(line) {
            continue;
        }
        // Catch2 and GoogleTest say `FAILED:` or `Failure`, and put the check below that.
        let is_only_a_heading = is_closing(message) && !message.contains(char::is_numeric);
        let end = index + length_of_message(&lines[index..], is_only_a_heading);
        complaints.push(lines[index..end].join(" "));
        rest = &lines[end..];
    }
    let is_telling = |line: &&str| is_complaint(after_source_place(line).unwrap_or(line)) && says_something(line);
    if let Some(last) = rest.iter().rposition(is_telling) {
        complaints.push(rest[last..last + length_of_message(&rest[last..], false)].join(" "));
    }
    let mut seen = HashSet::new();
    complaints.retain(|complaint| seen.insert(gist(complaint)));
    complaints
}

/// A failure's `reason`, and what the lines before the failure complain of.
///
/// A program may end every failure with the same words, such as `MISMATCH`, so the reason alone is no cause.
pub fn explained(reason: String, before: &[String]) -> String {
    let mut faults = complaints_in(before);
    if faults.is_empty() || says_something(&reason) {
        faults.insert(0, reason);
    }
    faults.join(crate::status::FURTHER_FAILURE)
}

/// The statement of a failed Python assertion, whose own message has only values, or nothing.
pub fn asserted_in(log: &[String]) -> Option<&str> {
    // pytest's long tracebacks have the whole function, and mark the line that failed.
    let marked = log.iter().rev().find_map(|line| line.strip_prefix("> "));
    let is_assertion = |line: &&str| ["assert ", "assert(", "self.assert"].iter().any(|it| line.starts_with(it));
    match marked {
        Some(line) => Some(line.trim()).filter(is_assertion),
        None => log.iter().map(|line| line.trim()).rfind(is_assertion),
    }
}

/// For a program that failed without a complaint.
pub fn last_words(log: &[String]) -> Option<String> {
    let last_first = || log.iter().rev().map(|line| line.trim());
    let last = last_first().find(|line| says_something(line)).or_else(|| last_first().find(|line| !is_trailer(line)));
    last.map(str::to_owned)
}

fn is_complaint(text: &str) -> bool {
    let text = text.to_lowercase().replace("default", "");
    // What a healthy run prints too differs between machines, and a test's name may have any word.
    let is_harmless = text.contains("warning") || text.ends_with(":pass") || text.contains(":ignore");
    !is_harmless && COMPLAINTS.iter().any(|word| text.contains(word))
}

fn says_something(line: &str) -> bool {
    !is_trailer(line) && !is_closing(line)
}

fn is_closing(line: &str) -> bool {
    let mut words = line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    words.all(|word| CLOSING_WORDS.split_whitespace().any(|closing| closing.eq_ignore_ascii_case(word)))
}

/// What a runner, a shell or a crash handler adds: a rule, an exit status, a frame of a stack.
fn is_trailer(line: &str) -> bool {
    let is_numbered_frame = line.strip_prefix('#').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let is_frame = is_numbered_frame || line.contains("+0x") || line.starts_with("File \"");
    let is_shells = line.contains(": line ") && [" Aborted", " Segmentation fault"].iter().any(|it| line.contains(it));
    is_frame
        || is_shells
        || ["exit status", "core dumped", "Extension modules: "].iter().any(|text| line.contains(text))
        || !line.contains(char::is_alphanumeric)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(log: &str, expected: &[&str]) {
        assert_eq!(complaints_in(&Vec::from_iter(log.lines().map(str::to_owned))), expected);
    }

    #[test]
    fn a_frameworks_closing_lines_are_no_cause() {
        let catch2 =
            "t.cpp:7: FAILED:\n  REQUIRE( sum == 3 )\nwith expansion:\n  2 == 3\n\n====\nassertions: 1 | 1 failed";
        check(catch2, &["t.cpp:7: FAILED: REQUIRE( sum == 3 )"]);
        let doctest =
            "t.cpp:5: ERROR: CHECK( p ) is NOT correct!\n[doctest] assertions: 1 | 1 failed |\nStatus: FAILURE!";
        check(doctest, &["t.cpp:5: ERROR: CHECK( p ) is NOT correct!"]);
        let unity = "t.c:3:test_errors:PASS\nt.c:9:test_add:FAIL: Expected 1 Was 2\n2 Tests 1 Failures 0 Ignored\nFAIL";
        check(unity, &["t.c:9:test_add:FAIL: Expected 1 Was 2"]);
        check("error: no kernel\n3 of 10 tests failed", &["error: no kernel"]);
    }

    #[test]
    fn stacks_warnings_and_the_shells_remarks_are_no_cause() {
        let log = "x.py:1: UserWarning: failed to load\nops.c:4: ASSERT(dense) failed\n#2 0x10 in abort () at abort.c:79\n\
            libops.so(ops_abort+0x1c)\nscript: line 1:  77 Aborted  ./app\nFatal Python error: Aborted";
        check(log, &["ops.c:4: ASSERT(dense) failed"]);
    }

    #[test]
    fn every_distinct_check_counts_and_so_does_a_fault_after_them() {
        let log = "a.c:1: error: got 1\na.c:1: error: got 2\nb.c:2: error: null\nHardFault at pc=0x12";
        check(log, &["a.c:1: error: got 1", "b.c:2: error: null", "HardFault at pc=0x12"]);
    }
}
