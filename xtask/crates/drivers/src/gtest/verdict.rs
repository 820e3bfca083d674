//! From GoogleTest's report on a test to how its case ended.

use std::path::Path;

use xtask_base::files;
use xtask_check::{CaseEnd, Status, last_lines};
use xtask_model::{NativeTest, Traces};

use super::report::{self, Outcome, ReportedTest};

pub const UNEXPLAINED_SKIP: &str = "GTEST_SKIP";
pub const DISABLED_MARK: &str = "disabled";
const DISABLED: &str = "its name disables it";
const VANISHED: &str = "GoogleTest did not run it: the binary no longer has this test";

/// The report may hold other tests too: those that the filter could not tell from this one.
pub fn verdict(id: &str, reported: &[ReportedTest], traces: &Traces<'_>) -> CaseEnd {
    // A failure in a suite's or an environment's set-up is reported as a test without a name.
    let (own, others): (Vec<_>, Vec<_>) = reported.iter().partition(|test| test.name.is_empty() || test.id() == id);
    if let Some(failure) = own.iter().find_map(|test| test.failure.as_deref()) {
        return CaseEnd::reported(Status::Failed, failure.trim());
    }
    let is_code_explained = traces.code == 1 && others.iter().any(|test| test.failure.is_some());
    if traces.code != 0 && !is_code_explained {
        return CaseEnd::reported(Status::Failed, format!("exit code {}, outside the test itself", traces.code));
    }
    match own.iter().find(|test| !test.name.is_empty()).map(|test| test.outcome) {
        Some(Outcome::Completed) => CaseEnd::reported(Status::Passed, ""),
        Some(Outcome::Skipped) => CaseEnd::reported(Status::Skipped, skip_reason(traces.log)),
        Some(Outcome::Disabled) => CaseEnd::reported(Status::Skipped, DISABLED),
        Some(Outcome::Listed) => CaseEnd::reported(Status::Error, "GoogleTest listed it instead of running it"),
        None => CaseEnd::reported(Status::Error, VANISHED),
    }
}

/// Under `--gtest_fail_if_no_test_selected`, GoogleTest fails a process whose one test it does not run.
pub fn verdict_if_none_selected(test: &NativeTest, traces: &Traces<'_>) -> Option<CaseEnd> {
    const LINES_READ: usize = 10;
    let is_complaint = |line: &String| line.contains("--gtest_fail_if_no_test_selected=false");
    if traces.code != 1 || !last_lines(traces.log, LINES_READ).iter().any(is_complaint) {
        return None;
    }
    // A test that starts another GoogleTest program may have printed that.
    let reported = files::read_text(traces.report).ok().and_then(|text| report::parse(&text).ok()).unwrap_or_default();
    if reported.iter().any(|test| test.failure.is_some()) {
        None
    } else if test.marks.iter().any(|mark| mark == DISABLED_MARK) {
        Some(CaseEnd::reported(Status::Skipped, DISABLED))
    } else {
        Some(CaseEnd::reported(Status::Error, VANISHED))
    }
}

/// Most reports lack the message, but the log has it after `file:line: Skipped`.
pub fn skip_reason(log: &Path) -> String {
    let tail = last_lines(log, 30);
    match tail.iter().rposition(|line| line.ends_with(": Skipped")).and_then(|place| tail.get(place + 1)) {
        Some(message) if !message.is_empty() && !message.starts_with("[  SKIPPED ]") => {
            format!("GTEST_SKIP: {message}")
        }
        _ => UNEXPLAINED_SKIP.to_owned(),
    }
}
