//! Groups failures by what went wrong.

use std::collections::HashMap;

use xtask_base::{abridged, gist};
use xtask_check::Status;
use xtask_model::Record;

use crate::python_stack::crashed_function;

const MOST_FINDINGS: usize = 5;
const MOST_LINES: usize = 3;
/// In characters, of one line.
const LONGEST_LINE: usize = 1000;
const BARE_ENDS: [&str; 2] = ["exit code ", "exited with "];
const COMPLAINTS: [&str; 8] = ["error", "exception", "fatal", "assert", "panic", "abort", "fail", "unsupported"];

pub struct Cause {
    /// How many others came up before it.
    pub number: usize,
    pub status: Status,
    /// In the words of its example.
    pub text: String,
    /// The first case that failed so.
    pub example: String,
    pub count: usize,
}

#[derive(Default)]
pub struct Causes {
    causes: Vec<Cause>,
    places: HashMap<(Status, String), usize>,
}

impl Causes {
    pub fn add(&mut self, failure: &Record) -> &Cause {
        let mut parts = describe(failure);
        // A finding for each of many tensors is one cause, however many there are.
        parts.dedup_by_key(|part| gist(part));
        let text = parts.join("; ");
        let place = *self.places.entry((failure.status, gist(&text))).or_insert(self.causes.len());
        if place == self.causes.len() {
            self.causes.push(Cause {
                number: place,
                status: failure.status,
                text,
                example: failure.id.clone(),
                count: 0,
            });
        }
        self.causes[place].count += 1;
        &self.causes[place]
    }

    pub fn commonest_first(&self) -> Vec<&Cause> {
        let mut causes = Vec::from_iter(&self.causes);
        causes.sort_by_key(|cause| (std::cmp::Reverse(cause.count), &cause.example));
        causes
    }
}

fn describe(failure: &Record) -> Vec<String> {
    // Later tensors mostly fail because the first did.
    let most = if failure.tensors.iter().any(|tensor| !tensor.passed) { 1 } else { MOST_FINDINGS };
    let mut parts: Vec<String> = failure.findings.iter().take(most).map(|it| opening(&it.summary)).collect();
    if parts.is_empty() {
        let reason = failure.reason.as_deref().unwrap_or_default();
        // A known failure's reason starts with its entry's file, which is no part of the cause.
        let own = reason.split_once(".toml: ").filter(|_| failure.ended.is_some()).map_or(reason, |(_, own)| own);
        parts.push(opening(own));
    }
    let ended = failure.ended.unwrap_or(failure.status);
    let last_words = match ended {
        // A crash comes unannounced, so its last line is about something else.
        Status::Crashed => complaint_in(&failure.log_tail),
        Status::Failed if parts.first().is_some_and(|part| is_bare(part)) => {
            complaint_in(&failure.log_tail).or_else(|| last_first(&failure.log_tail).find(|line| !is_trailer(line)))
        }
        _ => None,
    };
    parts.splice(1..1, last_words.map(|line| abridged(line, LONGEST_LINE)));
    if ended == Status::Crashed {
        parts.extend(crashed_function(&failure.log_tail).map(|name| format!("in {name}")));
    }
    parts
}

/// Whether it says only how a process ended.
fn is_bare(finding: &str) -> bool {
    BARE_ENDS.iter().any(|end| finding.split_once(end).is_some_and(|(_, rest)| !rest.contains(": ")))
}

/// A message up to the first line that says something. What follows that is the case's own values.
fn opening(message: &str) -> String {
    let mut lines = Vec::new();
    for line in message.lines().map(str::trim).filter(|line| !line.is_empty()).take(MOST_LINES) {
        lines.push(abridged(line, LONGEST_LINE));
        let is_only_a_place = !line.contains(' ') && line.contains([':', '/']);
        if !line.ends_with(':') && !is_only_a_place {
            break;
        }
    }
    lines.join(" ")
}

fn last_first(log_tail: &[String]) -> impl Iterator<Item = &str> {
    log_tail.iter().rev().map(|line| line.trim()).filter(|line| !line.is_empty())
}

/// Lines such as `--` and `error: command failed with exit status: 1` follow any cause.
fn is_trailer(line: &str) -> bool {
    line.contains("exit status") || !line.contains(char::is_alphanumeric)
}

/// The last line that reads like an error.
fn complaint_in(log_tail: &[String]) -> Option<&str> {
    // So does a count such as `1 failed`.
    let is_closing = |line: &str| is_trailer(line) || line.split_whitespace().count() < 3 && !line.contains(':');
    let is_complaint = |line: &&str| {
        let line = line.to_lowercase();
        COMPLAINTS.iter().any(|word| line.contains(word)) && !is_closing(&line)
    };
    last_first(log_tail).find(is_complaint)
}
