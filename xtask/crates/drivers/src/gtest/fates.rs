//! What a process that ran many tests says of each. Where a process of the test's own might say otherwise, it runs again.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use xtask_base::files;
use xtask_check::{CaseEnd, Status};
use xtask_model::{BatchEnd, BatchReader, Fate, Traces};
use xtask_process::End;

use super::report::{self, Outcome, ReportedTest};
use super::split::{FAILURE, Phase, Splitter};
use super::verdict::{UNEXPLAINED_SKIP, skip_reason, verdict};

impl BatchReader for Splitter<'_> {
    fn conclude(&self, end: &End) -> BatchEnd {
        let mut ended = match (end, files::read_text(self.batch.report).ok().and_then(|text| report::parse(&text).ok()))
        {
            (End::Exited(code), Some(reported)) => judge_finished(self, *code, &reported),
            _ => judge_unfinished(self, end),
        };
        let mut has_failed = false;
        for (seen, fate) in self.seen.iter().zip(&mut ended.fates) {
            if self.opening.has_failure || seen.has_failed_set_up {
                *fate = Fate::Alone;
                ended.trouble = Some("a shared set-up failed".to_owned());
            } else if self.closing.has_failure || seen.has_failed_teardown {
                *fate = Fate::Doubtful;
                ended.trouble = Some("a shared teardown failed".to_owned());
            } else if self.is_confused {
                *fate = Fate::Doubtful;
                ended.trouble = Some("GoogleTest's lines came in an impossible order".to_owned());
            }
            has_failed |= seen.status == Some(Status::Failed) || seen.has_failed_set_up || seen.has_failed_teardown;
        }
        // That is how GoogleTest passes over tests when something has told it to fail fast.
        for fate in &mut ended.fates {
            if let Fate::Settled(end) | Fate::Unconfirmed(end) = fate
                && has_failed
                && *end == CaseEnd::reported(Status::Skipped, UNEXPLAINED_SKIP)
            {
                *fate = Fate::NotReached;
            }
        }
        ended
    }
}

/// GoogleTest has written its report, which is the word on every test.
fn judge_finished(output: &Splitter<'_>, code: i32, reported: &[ReportedTest]) -> BatchEnd {
    let by_id: HashMap<String, &ReportedTest> = reported.iter().map(|test| (test.id(), test)).collect();
    let has_shared_failure = output.seen.iter().any(|seen| seen.has_failed_set_up || seen.has_failed_teardown);
    let has_failure = has_shared_failure || reported.iter().any(|test| test.failure.is_some());
    let has_unseen_failure =
        !has_shared_failure && reported.iter().any(|test| test.name.is_empty() && test.failure.is_some());
    // A leak checker also exits with 1, after GoogleTest's summary.
    let is_code_explained = code == 0 || code == 1 && has_failure && !output.has_last_words;
    let has_lines = output.seen.iter().any(|seen| seen.has_started);
    let lacks_lines = matches!(output.phase, Phase::Opening | Phase::Testing(_));
    let mut ended = BatchEnd::default();
    for (test, seen) in output.batch.tests.iter().zip(&output.seen) {
        let own = by_id.get(&test.test.id).copied();
        let has_failed = own.is_some_and(|own| own.failure.is_some());
        let has_run = has_failed || own.is_some_and(|own| own.outcome == Outcome::Completed);
        let fate = if !seen.has_started && (has_run || lacks_lines) {
            ended.is_opaque = !has_lines;
            Fate::NotReached
        } else if seen.has_started && seen.status.is_none() {
            Fate::Alone
        } else if has_unseen_failure || !is_code_explained && !has_failed {
            ended.trouble = Some(format!("it ended with exit code {code}, outside the tests"));
            Fate::Doubtful
        } else {
            let traces = Traces { code: 0, log: test.log, report: output.batch.report };
            Fate::Settled(verdict(&test.test.id, own.map_or(&[], std::slice::from_ref), &traces))
        };
        ended.fates.push(fate);
    }
    ended
}

/// The process died or was stopped, so GoogleTest's lines are all there is.
fn judge_unfinished(output: &Splitter<'_>, end: &End) -> BatchEnd {
    let (tests, mut fates) = (&output.batch.tests, Vec::new());
    for (test, seen) in tests.iter().zip(&output.seen) {
        fates.push(seen.status.map_or(Fate::NotReached, |status| Fate::Unconfirmed(end_by_log(status, test.log))));
    }
    let mut trouble = Some(format!("it ended outside the tests ({})", end.describe()));
    match output.overdue.unwrap_or(output.phase) {
        Phase::Testing(place) => (fates[place], trouble) = (Fate::Settled(CaseEnd::Process(end.clone())), None),
        _ if *end == End::Interrupted => trouble = None,
        Phase::SettingUpSuite => {
            let suite_of = |place: usize| tests[place].test.id.split('.').next();
            let waiting: Vec<usize> = (0..fates.len()).filter(|place| !output.seen[*place].has_started).collect();
            for &place in waiting.iter().filter(|place| suite_of(**place) == suite_of(waiting[0])) {
                fates[place] = Fate::Alone;
            }
        }
        Phase::After(_) => {
            for &place in &output.suite {
                fates[place] = Fate::Doubtful;
            }
        }
        Phase::Opening | Phase::Closing | Phase::Exiting => fates.fill_with(|| Fate::Doubtful),
    }
    BatchEnd { fates, trouble, is_opaque: false }
}

fn end_by_log(status: Status, log: &Path) -> CaseEnd {
    match status {
        Status::Failed => CaseEnd::reported(status, failures_in(log).unwrap_or_else(|| "it failed".to_owned())),
        Status::Skipped => CaseEnd::reported(status, skip_reason(log)),
        _ => CaseEnd::reported(status, ""),
    }
}

/// In the form that the report has it: the place, and then the message.
fn failures_in(log: &Path) -> Option<String> {
    const MOST_LINES: usize = 20;
    const LONGEST_LINE: u64 = 4096;
    let mut reader = BufReader::new(File::open(log).ok()?);
    let lines = std::iter::from_fn(|| {
        let mut line = Vec::new();
        std::io::Read::take(&mut reader, LONGEST_LINE).read_until(b'\n', &mut line).ok().filter(|read| *read > 0)?;
        Some(String::from_utf8_lossy(line.trim_ascii_end()).into_owned())
    });
    let mut lines = lines.peekable();
    let is_of_message = |line: &String| !line.ends_with(FAILURE) && !line.starts_with("[  FAILED  ] ");
    super::report::joined_failures(std::iter::from_fn(|| {
        let mut message = vec![lines.find_map(|line| Some(line.strip_suffix(FAILURE)?.to_owned()))?];
        message.extend(std::iter::from_fn(|| lines.next_if(is_of_message)).take(MOST_LINES));
        Some(message.join("\n"))
    }))
}
