//! `--repeat`: which of a case's failed runs stands for all, and how often the case failed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Outcome, Policy};
use crate::expected_failure::Source;
use crate::status::{Status, Verdict};

/// So many kinds of failure get a note and keep their logs.
const MOST_KINDS: usize = 5;

/// How often a case failed, also as expected or known. Skipped and lost attempts are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub attempts: u32,
    pub failures: u32,
    /// The number of the first attempt that failed.
    pub first_failure: Option<u32>,
}

impl Rate {
    /// Such as `3 of 40 attempts (7.5%)`.
    pub fn describe(failures: u64, attempts: u64) -> String {
        let percent = 100.0 * failures as f64 / attempts as f64;
        // A rare failure must not read as 0%, nor a rare pass as 100%.
        let share = match format!("{percent:.1}").trim_end_matches(".0") {
            "0" if failures > 0 => "below 0.1".to_owned(),
            "100" if failures < attempts => "over 99.9".to_owned(),
            share => share.to_owned(),
        };
        format!("{failures} of {attempts} attempts ({share}%)")
    }
}

/// The runs of one round. A run is an attempt with its retries.
#[derive(Default)]
pub struct Repeats {
    pub runs: u32,
    rate: Rate,
    /// The first new failure, or else the first known failure.
    standing: Option<Box<Outcome>>,
    /// The status and cause of each kind of failure so far.
    kinds: Vec<(Status, Option<String>)>,
}

/// What has to be done about a failed run.
#[derive(Default)]
pub struct Keeping {
    pub kept_log: Option<PathBuf>,
    pub note: Option<String>,
}

impl Repeats {
    pub fn count_attempt(&mut self, number: u32, status: Status) {
        self.rate.attempts += u32::from(status != Status::Skipped);
        if status.shows_failure() {
            self.rate.failures += 1;
            self.rate.first_failure.get_or_insert(number);
        }
    }

    /// Takes a failed run that ended with attempt `number`, before the next run overwrites its log.
    pub fn remember(&mut self, mut failure: Outcome, number: u32, policy: &Policy<'_>) -> Keeping {
        let kind = (failure.verdict.status, failure.cause.clone());
        let will_stand = self.standing.as_ref().is_none_or(|it| failure.is_new(policy) && !it.is_new(policy));
        if !will_stand && (self.kinds.contains(&kind) || self.kinds.len() >= MOST_KINDS) {
            return Keeping::default();
        }
        self.kinds.push(kind);
        let mut keeping = Keeping::default();
        // A retry has moved its failure's log already.
        if !failure.has_kept_log {
            failure.log = failure.log.map(|log| log.with_extension(format!("{number}.log")));
            failure.has_kept_log = true;
            keeping.kept_log.clone_from(&failure.log);
        }
        if will_stand {
            self.standing = Some(Box::new(failure));
        } else {
            keeping.note = Some(other_failure_note(&failure, number));
        }
        keeping
    }

    /// The outcome of all runs, of which `last` has ended with attempt `number`.
    pub fn sum_up(self, last: Outcome, number: u32, policy: &Policy<'_>, notes: &mut Vec<String>) -> Outcome {
        let mut outcome = last;
        if let Some(standing) = self.standing
            && (standing.is_new(policy) || !outcome.is_new(policy))
        {
            let status = outcome.verdict.status;
            if status.is_failure() && !self.kinds.contains(&(status, outcome.cause.clone())) {
                notes.push(other_failure_note(&outcome, number));
            }
            outcome = *standing;
        }
        let Rate { attempts, failures, first_failure } = self.rate;
        let is_known_as_flaky = policy.known.is_some_and(|known| known.source == Source::KnownAsFlaky);
        if is_known_as_flaky && outcome.is_known(policy) && failures < attempts {
            let why = outcome.verdict.reason.take().unwrap_or_default();
            outcome.verdict.overrule(Verdict::new(Status::Flaky, format!("passed in other runs, but not here: {why}")));
            outcome.cause = None;
        }
        if attempts > 1 || policy.repeat > 1 && attempts > 0 {
            outcome.rate = Some(self.rate);
        }
        let is_as_expected = failures == attempts && !outcome.is_new(policy);
        if let Some(first) = first_failure
            && policy.repeat > 1
            && !is_as_expected
        {
            let rate = Rate::describe(failures.into(), attempts.into());
            notes.push(format!("it failed in {rate}, first in attempt {first}"));
        }
        outcome
    }
}

fn other_failure_note(failure: &Outcome, number: u32) -> String {
    let why = failure.cause.as_ref().or(failure.verdict.reason.as_ref()).map_or("", String::as_str);
    let log = failure.log.as_ref().map_or(String::new(), |log| format!("; its log is {}", log.display()));
    format!("attempt {number} failed in another way ({why}){log}")
}
