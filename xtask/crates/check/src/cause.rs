//! Why a case failed, in words that stay the same when lines move, figures change or another machine runs it.

use std::path::Path;

use xtask_base::{Finding, abridged, coarse, gist, secrets};
use xtask_process::End;

use crate::complaints::{MOST_LINES, asserted_in, complaints_in, goes_on, last_words};
use crate::status::{CaseEnd, FURTHER_FAILURE, Status, Verdict};
use crate::tail::last_lines_in_full;

/// Enough to reach a message above its program's own backtrace.
const LINES_SEARCHED: usize = 1000;
const MOST_FAULTS: usize = 5;
/// In characters, of one line, and of one fault in a known file.
const LONGEST_LINE: usize = 1000;
const LONGEST_FAULT: usize = 200;
/// Before `in` or `after` and the name of a found case: how far its program came.
pub const PLACE: &str = "it ended ";
const BARE_ENDS: [&str; 2] = ["exit code ", "exited with "];

/// The things that went wrong, in the case's own words. The first may say only how its process ended.
pub fn faults_of(status: Status, findings: &[Finding], has_diverged: bool, log: &[String]) -> Vec<String> {
    // Later tensors mostly fail because the first did.
    let most = if has_diverged { 1 } else { MOST_FAULTS };
    let messages = findings.iter().take(most).flat_map(|finding| finding.summary.split(FURTHER_FAILURE));
    let mut faults: Vec<String> = messages.map(opening).collect();
    let is_unexplained = status == Status::Failed && faults.first().is_some_and(|fault| is_bare(fault));
    if !faults.is_empty() && (is_unexplained || status == Status::Crashed) {
        let mut from_log = complaints_in(log);
        // A crash comes unannounced, so its last line is about something else.
        if from_log.is_empty() && is_unexplained {
            from_log.extend(last_words(log));
        }
        faults.splice(1..1, from_log.iter().map(|line| abridged(line, LONGEST_LINE)));
    }
    // A finding for each of many files is one fault, however many there are.
    faults.dedup_by_key(|fault| gist(fault));
    faults
}

/// The end of a failure's log.
#[derive(Debug, Default)]
pub struct LastWords {
    lines: Vec<String>,
    /// This machine's own folders, whose names may have spaces and so not look like paths.
    folders: Vec<String>,
}

impl LastWords {
    pub fn read(log: &Path, folders: Vec<String>) -> LastWords {
        let mut lines = last_lines_in_full(log, LINES_SEARCHED);
        // A cause must not depend on whether gdb is installed.
        crate::backtrace::drop_gdb_remarks(&mut lines);
        LastWords { lines, folders }
    }

    fn portable(&self, text: &str) -> String {
        self.folders.iter().fold(secrets::mask(text).into_owned(), |text, folder| text.replace(folder, "/a/b"))
    }
}

/// The cause as a known file has it, such as `SIGABRT: assertion failed: contiguous`.
///
/// How the process ended comes first, and several faults are counted. So a cause is no part of one with more faults.
pub fn cause_of(end: &CaseEnd, verdict: &Verdict, log: &LastWords) -> String {
    let is_place = |finding: &&Finding| {
        ["in `", "after `"].iter().any(|word| finding.summary.starts_with(&format!("{PLACE}{word}")))
    };
    let (places, findings): (Vec<&Finding>, Vec<&Finding>) = verdict.findings.iter().partition(is_place);
    let cause = cause_of_findings(end, verdict, &findings, log);
    // The place stays exact, since the names of a kernel's cases often differ only in numbers.
    places.first().map_or(cause.clone(), |place| format!("{cause}; {}", place.summary))
}

fn cause_of_findings(end: &CaseEnd, verdict: &Verdict, findings: &[&Finding], log: &LastWords) -> String {
    if verdict.status == Status::Timeout {
        let more = findings.get(1).map(|more| format!(": {}", coarse(&log.portable(&more.summary))));
        return format!("timed out{}", more.unwrap_or_default());
    }
    let has_diverged = verdict.compared.as_ref().is_some_and(|report| report.first_divergence().is_some());
    let lines: Vec<String> = log.lines.iter().map(|line| log.portable(line)).collect();
    let findings: Vec<Finding> = findings.iter().map(|it| Finding::new(log.portable(&it.summary))).collect();
    let mut faults = faults_of(verdict.status, &findings, has_diverged, &lines);
    let is_pythons = |fault: &&mut String| fault.starts_with("assert ") || fault.starts_with("AssertionError");
    if let (Some(fault), Some(statement)) = (faults.iter_mut().rfind(is_pythons), asserted_in(&lines)) {
        // It goes first, since a long fault is cut short.
        *fault = format!("`{statement}`: {fault}");
    }
    let first = faults.first().cloned().unwrap_or_default();
    let mut parts = Vec::new();
    if let Some(signal) = first.strip_prefix("killed by ") {
        parts.push(coarse(signal));
        faults.remove(0);
    } else if let CaseEnd::Process(End::StepFailed { step, code, .. }) = end {
        parts.push(format!("exit code {code} in step {step}"));
        faults.drain(..faults.len().min(1));
    } else if is_bare(&first) {
        parts.push(first.split(", expected").next().unwrap_or(&first).to_owned());
        faults.remove(0);
    } else if let Some((end, message)) = split_after_exit_code(&first) {
        parts.push(end.to_owned());
        faults[0] = message.to_owned();
    } else if let CaseEnd::Process(End::Exited(code)) = end {
        parts.push(format!("exit code {code}"));
    } else if let CaseEnd::Reported(Status::Passed | Status::Flaky, _) = end {
        parts.push("its runner passed it".to_owned());
    } else {
        parts.push(verdict.status.name().to_owned());
    }
    if faults.len() > 1 {
        parts.push(format!("{} faults", faults.len()));
    }
    let quoted = faults.iter().take(MOST_FAULTS).map(|fault| abridged(&coarse(fault), LONGEST_FAULT));
    parts.push(if faults.is_empty() { "no message".to_owned() } else { Vec::from_iter(quoted).join("; ") });
    parts.join(": ")
}

/// Whether `known`, which somebody may have shortened or written, is a part of `cause`.
pub fn is_part_of_cause(known: &str, cause: &str) -> bool {
    if let Some((_, place)) = known.split_once(PLACE)
        && place.ends_with('`')
        && !cause.ends_with(&format!("{PLACE}{place}"))
    {
        return false;
    }
    let (part, whole) = (essence(known), essence(cause));
    // `conv` is no part of `conv_transpose`.
    let has_whole_words = whole.match_indices(&part).any(|(start, _)| {
        let is_cut_before = part.starts_with(is_of_word) && whole[..start].ends_with(is_of_word);
        let is_cut_after = part.ends_with(is_of_word) && whole[start + part.len()..].starts_with(is_of_word);
        !is_cut_before && !is_cut_after
    });
    let figures = telling_figures(cause);
    has_whole_words && telling_figures(known).iter().all(|figure| figures.contains(figure))
}

fn is_of_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// A cause's gist, with the gaps between its words and the slashes of its quotients kept.
fn essence(cause: &str) -> String {
    let mut essence = String::new();
    for word in coarse(&secrets::mask(cause)).replace('/', "÷").split(' ') {
        if essence.ends_with(char::is_alphabetic) && word.starts_with(char::is_alphabetic) {
            essence.push_str(" · ");
        }
        essence.extend([" ", word]);
    }
    gist(&essence).to_lowercase()
}

/// The only numbers that count: an exit code, a step, and how many faults there are.
fn telling_figures(cause: &str) -> Vec<(&str, &str)> {
    let words: Vec<&str> = cause.split([' ', ':', ',', ';']).collect();
    let mut figures = Vec::new();
    for (place, number) in words.iter().enumerate().filter(|(_, word)| word.parse::<i32>().is_ok()) {
        match (&words[..place], &words[place + 1..]) {
            ([.., "exit", "code"] | [.., "exited", "with"], _) => figures.push(("code", *number)),
            ([.., "in", "step"], _) => figures.push(("step", *number)),
            (_, ["faults", ..]) => figures.push(("faults", *number)),
            _ => {}
        }
    }
    figures
}

/// For a reason such as lit's `the RUN at line 3 exited with -6: assertion failed`.
fn split_after_exit_code(reason: &str) -> Option<(&str, &str)> {
    let (_, rest) = reason.split_once("exited with ")?;
    let (code, message) = rest.split_once(": ")?;
    code.parse::<i32>().ok()?;
    Some((&reason[..reason.len() - message.len() - ": ".len()], message))
}

/// Whether it says only how a process ended.
fn is_bare(finding: &str) -> bool {
    // A quoted text is what the case expects of its log.
    !finding.contains('`')
        && BARE_ENDS.iter().any(|end| finding.split_once(end).is_some_and(|(_, rest)| !rest.contains(": ")))
}

/// A message up to the first line that says something. What follows that is the case's own values.
fn opening(message: &str) -> String {
    let mut lines = Vec::new();
    for line in message.lines().map(str::trim).filter(|line| !line.is_empty()).take(MOST_LINES) {
        lines.push(abridged(line, LONGEST_LINE));
        let is_only_a_place = !line.contains(' ') && line.contains([':', '/']);
        // GoogleTest puts the word on a line of its own, above the message of `FAIL()`.
        if !goes_on(line) && !is_only_a_place && line != "Failed" {
            break;
        }
    }
    lines.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_will_do_but_not_another_exit_code_or_a_further_fault() {
        for (known, cause, is_part) in [
            ("SIGABRT", "SIGABRT: assertion failed: contiguous", true),
            ("ops.c:3: Assertion failed:  contiguous", "SIGABRT: assertion failed: contiguous", true),
            ("kernel for conv", "failed: no kernel for conv", true),
            ("no kernel for conv", "failed: no kernel for conv_transpose", false),
            ("Assertion `w/h' failed", "SIGABRT: Assertion `n/k' failed", false),
            ("exit code 1 in step 2: no message", "exit code 1 in step 1: no message", false),
            ("off by 0.25 in /tmp/a", "exit code 1: off by # in …", true),
            ("SIGABRT", "SIGSEGV", false),
            ("exit code 1", "exit code 139", false),
            ("error code 209", "exit code 1: error code #", true),
            ("line 1 exited with -6: no message", "line 2 exited with -6: no message", true),
            ("line 1 exited with -6: no message", "line 1 exited with -11: no message", false),
            ("exit code 1: a", "exit code 1: 2 faults: a; b", false),
            ("exit code 1: 2 faults: a; b", "exit code 1: 3 faults: a; b; c", false),
        ] {
            assert_eq!(is_part_of_cause(known, cause), is_part, "{known} in {cause}");
        }
    }

    #[test]
    fn the_message_below_a_bare_failed_counts() {
        assert_eq!(opening("ops.cc:17\nFailed\nno kernel\nfor 3x3"), "ops.cc:17 Failed no kernel");
    }

    #[test]
    fn a_runners_exit_code_stays_beside_its_message() {
        let reason = "lit says FAIL: the RUN at line 3 exited with -6: ops.c:9: 4 rows";
        let (end, verdict) = (CaseEnd::reported(Status::Failed, reason), Verdict::new(Status::Failed, reason));
        let cause = cause_of(&end, &verdict, &LastWords::default());
        assert_eq!(cause, "lit says FAIL: the RUN at line 3 exited with -6: # rows");
    }

    #[test]
    fn any_cause_is_a_part_of_itself() {
        let mut random = fastrand::Rng::with_seed(22);
        let pieces = ["a", "f.c:1:", "/", "12", "0x1f", "-", ".", " ", ": ", "#", "…", "é", "(", "code ", "nan", "x"];
        for _ in 0..2000 {
            let text: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let cause = format!("failed: {}", coarse(&text));
            assert!(is_part_of_cause(&cause, &cause), "{text}");
        }
    }
}
