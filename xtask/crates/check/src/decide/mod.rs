//! Every rule that leads from a case's attempts to its verdict. Nothing here reads a file or a clock.

mod repeats;
#[cfg(test)]
mod tests;
mod weigh;

use std::path::PathBuf;

use xtask_base::Finding;
use xtask_metrics::Metrics;
use xtask_process::End;

pub use self::repeats::Rate;
use self::repeats::Repeats;
use self::weigh::weigh;
use crate::attempt::{Attempt, Evidence, Fault, Obstacle};
use crate::expected_failure::{ExpectedFailure, Source};
use crate::stack::Stacks;
use crate::status::{CaseEnd, Status, Verdict};

/// The fewest retries of a case that is known as flaky.
const FLAKY_RETRIES: u32 = 2;

/// What the flags, the suite and the known files ask of one case.
#[derive(Clone, Copy, Default)]
pub struct Policy<'p> {
    pub retries: u32,
    /// How many runs each round has. A run is an attempt with its retries.
    pub repeat: u32,
    /// Whether a new failure ends the repeats, as when it reaches `--max-fail`.
    pub stops_at_failure: bool,
    pub rounds: u32,
    pub xfail: Option<&'p ExpectedFailure>,
    pub known: Option<&'p ExpectedFailure>,
    pub has_known_files: bool,
    /// `--no-skips`.
    pub forbids_skips: bool,
    /// Whether Ctrl-C has been pressed.
    pub is_interrupted: bool,
}

#[derive(Debug)]
pub enum Decision {
    /// Run the case again on the same devices, for `--repeat`. First move a failure's log to `kept_log`.
    Repeat {
        kept_log: Option<PathBuf>,
    },
    /// Move the log to `kept_log`, and try again in a new process, on other devices if there are any.
    Retry {
        kept_log: PathBuf,
    },
    /// Try again on other devices.
    Move,
    /// Run the case again when the others of its round have had their turns.
    NextRound(Option<Metrics>),
    Done(Box<Outcome>),
}

/// What became of a case.
#[derive(Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    pub attempts: u32,
    pub rate: Option<Rate>,
    /// The case's log, or the log of the fixture that kept the case from running.
    pub log: Option<PathBuf>,
    /// Whether that log has been moved out of the next attempt's way.
    pub has_kept_log: bool,
    /// Worth knowing, but no part of the verdict.
    pub notes: Vec<String>,
    /// The backends of the bundles of which the case loaded or executed a file.
    pub bundles: Vec<String>,
    /// Why the case failed, crashed or timed out, as a known file would have it.
    pub cause: Option<String>,
    pub stacks: Option<Box<Stacks>>,
    /// The status before the case's known entry changed it.
    pub ended: Option<Status>,
    /// Why the known files have no say in this result, and cannot be updated from it.
    pub unrecordable: Option<String>,
}

/// What `decide` remembers of a case's earlier attempts.
#[derive(Default)]
pub struct Past {
    attempts: u32,
    rounds: u32,
    notes: Vec<String>,
    /// The reason of an earlier round or run that passed only on a retry.
    flaky_round: Option<String>,
    round: Round,
    /// See [`Past::keep`].
    kept: Option<Box<Outcome>>,
}

#[derive(Default)]
struct Round {
    repeats: Repeats,
    /// In the present run.
    retries: u32,
    /// Whether the latest attempt's log has what `retry_matches` asks for.
    matches_retry: bool,
    /// The failure that a retry has to make up for.
    failure: Option<Box<Outcome>>,
    /// The devices that failed while the case ran.
    taken_down: Vec<String>,
    lost_log: Option<PathBuf>,
}

pub fn decide(past: &mut Past, attempt: Attempt, policy: &Policy<'_>) -> Decision {
    let policy = if past.kept.is_some() { &Policy { repeat: 1, rounds: 1, ..*policy } } else { policy };
    match attempt {
        Attempt::Made(evidence) => after_evidence(past, *evidence, policy),
        Attempt::Lost(fault) => after_fault(past, fault, policy),
        Attempt::Prevented(obstacle) => after_obstacle(past, obstacle, policy),
    }
}

impl Policy<'_> {
    /// No case needs more attempts than this, unless a device is lost.
    pub fn most_attempts(&self) -> u32 {
        let in_a_round = (1 + self.retries.max(FLAKY_RETRIES)).saturating_mul(self.repeat.max(1));
        in_a_round.saturating_mul(self.rounds.max(1))
    }
}

/// The outcome of a case that has had no attempt, and will have none.
pub fn outcome_without_attempt(obstacle: Obstacle, policy: &Policy<'_>) -> Outcome {
    let skip = |reason: String| {
        if !policy.forbids_skips {
            return Outcome::of(Status::Skipped, reason);
        }
        let reason = format!("--no-skips forbids this skip: {reason}");
        Outcome { unrecordable: Some(reason.clone()), ..Outcome::of(Status::Failed, reason) }
    };
    match obstacle {
        Obstacle::Missing(reason) => skip(reason),
        Obstacle::PrerequisiteFailsAsKnown(id) => skip(format!("it needs {id}, which fails as known")),
        Obstacle::PrerequisiteFailed(id) => Outcome::of(Status::Error, format!("it needs {id}, which failed")),
        Obstacle::Broken(reason, log) => Outcome { log, ..Outcome::of(Status::Error, reason) },
        Obstacle::NoDevice(_) if policy.is_interrupted => Outcome::of(Status::Skipped, End::Interrupted.describe()),
        Obstacle::NoDevice(reason) => Outcome::of(Status::Error, reason),
        Obstacle::RunStopped(why) => Outcome::of(Status::Skipped, format!("not run: {why}")),
    }
}

fn after_obstacle(past: &mut Past, obstacle: Obstacle, policy: &Policy<'_>) -> Decision {
    past.attempts += u32::from(matches!(obstacle, Obstacle::NoDevice(_)));
    let mut outcome = outcome_without_attempt(obstacle, policy);
    outcome.log = outcome.log.or(past.round.lost_log.take());
    // An earlier failure stands when its retry cannot start.
    let outcome = past.round.failure.take().map_or(outcome, |failure| *failure);
    end_round(past, outcome, policy)
}

/// A failed device is not the case's failure, unless the case brings down a second device.
fn after_fault(past: &mut Past, fault: Fault, policy: &Policy<'_>) -> Decision {
    if !fault.had_started {
        return Decision::Move;
    }
    let mut note = format!("the device {} failed under it: {}", fault.device, fault.why);
    if let Some(log) = fault.log {
        note += &format!("; that attempt's log is {}", log.display());
        past.round.lost_log = Some(log);
    }
    past.note(note);
    past.round.taken_down.push(fault.device);
    let [first, second] = &past.round.taken_down[..] else { return Decision::Move };
    let reason = format!("it took down a device twice: {first}, and then {second}");
    let outcome = Outcome {
        log: past.round.lost_log.take(),
        unrecordable: Some(format!("{reason}; write \"skipped\" to keep it off the devices")),
        ..Outcome::of(Status::Crashed, reason)
    };
    past.attempts += 1;
    end_round(past, outcome, policy)
}

fn after_evidence(past: &mut Past, evidence: Evidence, policy: &Policy<'_>) -> Decision {
    past.attempts += 1;
    past.round.matches_retry = evidence.matches_retry;
    // A broken fixture, or a program that cannot start, says nothing of how often the case fails.
    let can_go_on = evidence.failed_teardown.is_none() && !matches!(evidence.end, CaseEnd::Process(End::NotStarted(_)));
    let mut outcome = weigh(evidence, policy);
    past.round.repeats.count_attempt(past.attempts, outcome.verdict.status);
    for note in std::mem::take(&mut outcome.notes) {
        past.note(note);
    }
    if past.round.retries < most_retries(&outcome, past.round.matches_retry, policy)
        && past.kept.is_none()
        && let Some(log) = &outcome.log
    {
        let kept_log = log.with_extension(format!("{}.log", past.attempts));
        let why = outcome.verdict.reason.as_deref().unwrap_or_default();
        past.note(format!("attempt {} failed ({why}); its log is {}", past.attempts, kept_log.display()));
        past.round.retries += 1;
        // A new failure is not forgotten over a known one.
        if past.round.failure.is_none() || !outcome.is_known(policy) {
            past.round.failure = Some(Box::new(Outcome { log: Some(kept_log.clone()), has_kept_log: true, ..outcome }));
        }
        return Decision::Retry { kept_log };
    }
    if let Some(failure) = past.round.failure.take() {
        outcome = after_failure(*failure, outcome, policy);
    }
    after_run(past, outcome, can_go_on, policy)
}

/// A run is an attempt with its retries. `--repeat` makes all its runs, to tell how often the case fails.
fn after_run(past: &mut Past, outcome: Outcome, can_go_on: bool, policy: &Policy<'_>) -> Decision {
    let status = outcome.verdict.status;
    past.round.retries = 0;
    past.round.repeats.runs += 1;
    let must_stop = !can_go_on || policy.is_interrupted || policy.stops_at_failure && outcome.is_new(policy);
    if past.round.repeats.runs >= policy.repeat || status == Status::Skipped || status.is_failure() && must_stop {
        return end_round(past, outcome, policy);
    }
    if status.is_pass() {
        if status == Status::Flaky {
            past.flaky_round = outcome.verdict.reason;
        }
        return Decision::Repeat { kept_log: None };
    }
    let keeping = past.round.repeats.remember(outcome, past.attempts, policy);
    past.notes.extend(keeping.note);
    Decision::Repeat { kept_log: keeping.kept_log }
}

fn most_retries(outcome: &Outcome, matches_retry: bool, policy: &Policy<'_>) -> u32 {
    if !outcome.verdict.status.can_be_known_failure() || policy.is_interrupted {
        0
    } else if outcome.is_known(policy) {
        let is_flaky = policy.known.is_some_and(|known| known.source == Source::KnownAsFlaky);
        if is_flaky { policy.retries.max(FLAKY_RETRIES) } else { 0 }
    } else if matches_retry {
        policy.retries
    } else {
        0
    }
}

/// The outcome of a round whose `last` attempt has followed a `failure`.
fn after_failure(failure: Outcome, mut last: Outcome, policy: &Policy<'_>) -> Outcome {
    let is_expected = |outcome: &Outcome| outcome.verdict.status == Status::Xfailed || outcome.is_known(policy);
    // A retry may skip itself because the failure took its device down. Nor does an expected failure make up for it.
    if last.verdict.status == Status::Skipped || is_expected(&last) && !is_expected(&failure) {
        return failure;
    }
    if last.verdict.status.is_pass() {
        let why = failure.verdict.reason.unwrap_or_default();
        last.verdict.status = Status::Flaky;
        last.verdict.reason = Some(format!("passed on a retry, after: {why}"));
    }
    last
}

fn end_round(past: &mut Past, last: Outcome, policy: &Policy<'_>) -> Decision {
    let mut outcome = std::mem::take(&mut past.round.repeats).sum_up(last, past.attempts, policy, &mut past.notes);
    if let Some(known) = policy.known {
        apply_known(known, &mut outcome);
    }
    if let Some(kept) = past.kept.take() {
        past.notes.splice(..0, kept.notes.clone());
        outcome = after_extra_attempt(*kept, outcome, past.round.matches_retry && policy.retries > 0);
    }
    let verdict = &mut outcome.verdict;
    if verdict.status == Status::Flaky {
        past.flaky_round.clone_from(&verdict.reason);
    } else if verdict.status == Status::Passed && past.flaky_round.is_some() {
        (verdict.status, verdict.reason) = (Status::Flaky, past.flaky_round.clone());
    }
    past.rounds += 1;
    past.round = Round::default();
    // An expected failure may be that of a metric, which only the last round shows.
    let has_run_well = matches!(verdict.status, Status::Passed | Status::Flaky | Status::Xpassed);
    if has_run_well && past.rounds < policy.rounds {
        return Decision::NextRound(verdict.measured.take().map(|measured| measured.metrics));
    }
    Decision::Done(Box::new(Outcome { attempts: past.attempts, notes: std::mem::take(&mut past.notes), ..outcome }))
}

/// An extra attempt makes up for nothing, and hides nothing.
fn after_extra_attempt(mut kept: Outcome, extra: Outcome, may_retry: bool) -> Outcome {
    if kept.verdict.status.is_failure() || !extra.verdict.status.is_failure() {
        return kept;
    }
    // In the other order, these two attempts would have been a failure and its retry.
    let has_passed = matches!(kept.verdict.status, Status::Passed | Status::Flaky);
    if has_passed && extra.verdict.status == Status::Failed && may_retry {
        let why = extra.verdict.reason.unwrap_or_default();
        kept.verdict.overrule(Verdict::new(Status::Flaky, format!("passed, but failed in a later attempt: {why}")));
        return kept;
    }
    extra
}

fn apply_known(known: &ExpectedFailure, outcome: &mut Outcome) {
    let status = outcome.verdict.status;
    let revised = if known.covers(status, outcome.cause.as_deref()) {
        Some(known.excuse(&outcome.verdict))
    } else if matches!(status, Status::Passed | Status::Flaky) {
        known.object_to_pass()
    } else {
        outcome.verdict.findings.extend(outcome.cause.as_ref().and_then(|cause| known.contrast(cause)));
        None
    };
    match (revised, &outcome.unrecordable) {
        (Some(revised), None) => {
            outcome.ended = Some(status);
            outcome.verdict.overrule(revised);
        }
        (Some(_), Some(why)) if status.is_failure() => {
            outcome.verdict.findings.push(Finding::new(format!("its known entry does not excuse this: {why}")));
        }
        _ => {}
    }
}

impl Outcome {
    fn of(status: Status, reason: String) -> Outcome {
        Verdict::new(status, reason).into()
    }

    /// Whether this outcome is a failure that nothing excuses.
    fn is_new(&self, policy: &Policy<'_>) -> bool {
        self.verdict.status.is_failure() && !self.is_known(policy)
    }

    /// Whether the case's known entry excuses this outcome.
    fn is_known(&self, policy: &Policy<'_>) -> bool {
        let is_covered = policy.known.is_some_and(|known| known.covers(self.verdict.status, self.cause.as_deref()));
        is_covered && self.unrecordable.is_none()
    }
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Outcome {
        let (notes, bundles) = (Vec::new(), Vec::new());
        Outcome {
            verdict,
            attempts: 0,
            rate: None,
            log: None,
            has_kept_log: false,
            notes,
            bundles,
            cause: None,
            stacks: None,
            ended: None,
            unrecordable: None,
        }
    }
}

impl Past {
    /// The devices that have failed under the case in this round.
    pub fn taken_down(&self) -> &[String] {
        &self.round.taken_down
    }

    /// For a case that has its outcome, but whose program runs again for the sake of other cases.
    pub fn keep(&mut self, outcome: Box<Outcome>) {
        self.kept = Some(outcome);
    }

    pub fn is_decided(&self) -> bool {
        self.kept.is_some()
    }

    pub fn into_kept(self) -> Option<Box<Outcome>> {
        self.kept
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
