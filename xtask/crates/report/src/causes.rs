//! Groups failures by what went wrong.

use std::collections::HashMap;

use xtask_base::{Finding, gist};
use xtask_check::{Status, faults_of, is_part_of_cause};
use xtask_model::Record;

use crate::native_stack::top_function;
use crate::python_stack::crashed_function;

const MOST_FAULTS: usize = 6;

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
        self.add_described(failure, &describe(failure))
    }

    /// `text` is what [`describe`] says of the failure.
    pub(crate) fn add_described(&mut self, failure: &Record, text: &str) -> &Cause {
        // The stored cause was sought in more of the log than the record keeps.
        let key = gist(text)
            + &top_function(failure).unwrap_or_default()
            + &gist(failure.cause.as_deref().unwrap_or_default());
        let place = *self.places.entry((failure.status, key)).or_insert(self.causes.len());
        if place == self.causes.len() {
            let (text, example) = (text.to_owned(), failure.id.clone());
            self.causes.push(Cause { number: place, status: failure.status, text, example, count: 0 });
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

/// Stricter than a report's groups: another exit code is another cause, and so is another tensor that diverges first.
pub fn have_same_cause(one: &Record, other: &Record) -> bool {
    let diverging = |record: &Record| record.first_divergence.clone().and_then(|first| first.0);
    let [own, others] = [one, other].map(|record| record.cause.as_deref().unwrap_or_default());
    if diverging(one) != diverging(other) || !is_part_of_cause(own, others) {
        return false;
    }
    // A loop that never ends is caught now in one function that it calls, and now in another.
    if one.status == Status::Timeout {
        return other.status == Status::Timeout;
    }
    let mut causes = Causes::default();
    causes.add(one);
    causes.add(other).count == 2
}

/// What went wrong, with this case's own figures.
pub(crate) fn describe(failure: &Record) -> String {
    let reason = failure.reason.as_deref().unwrap_or_default();
    // A known failure has no findings, and its reason starts with its entry's file, which is no part of the cause.
    let own_reason = match reason.split_once(".toml: ") {
        Some((_, own)) if failure.ended.is_some() => own,
        _ => reason,
    };
    let findings = if failure.findings.is_empty() { &[Finding::new(own_reason)] } else { &failure.findings[..] };
    let ended = failure.ended.unwrap_or(failure.status);
    let has_diverged = failure.tensors.iter().any(|tensor| !tensor.passed);
    let mut faults = faults_of(ended, findings, has_diverged, &failure.log_tail);
    faults.truncate(MOST_FAULTS);
    if let Some(function) = top_function(failure) {
        faults.push(format!("in {function}"));
    } else if ended == Status::Crashed {
        faults.extend(crashed_function(&failure.log_tail).map(|name| format!("in {name}")));
    }
    faults.join("; ")
}
