//! The cases that are found in one program's output, over all of that program's attempts.
//!
//! Each has a past of its own, and gets its verdict from `decide`. The program runs again while any of them asks for that.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use xtask_base::{IoContext, Result};
use xtask_check::{Attempt, Decision, Evidence, Expectation, Obstacle, Past, Policy, decide};
use xtask_model::FoundResult;
use xtask_plan::FoundPlan;

use super::run::Run;

/// A found case with the evidence of one attempt.
pub struct Examined {
    pub plan: FoundPlan,
    pub evidence: Evidence,
    pub seconds: f64,
}

struct Waiting {
    plan: FoundPlan,
    past: Past,
    seconds: f64,
    /// The latest attempt in which the case had a result.
    seen_in: u32,
}

#[derive(Default)]
pub struct FoundCases {
    /// The program's place among the selected cases.
    program: usize,
    /// Then no verdict is final before the program's last attempt.
    may_run_again: bool,
    /// The number of the present attempt.
    pub attempt: u32,
    lost_attempts: u32,
    wants_attempt: bool,
    waiting: Vec<Waiting>,
    /// By id, among `waiting`.
    places: HashMap<String, usize>,
    /// Results that count only if the program's device turns out to be well.
    pub doubtful: Vec<Examined>,
    /// The ids that have been reported from a device which may yet fail, so that the program runs again.
    pub reported: Option<HashSet<String>>,
}

impl FoundCases {
    pub fn new(program: usize, run: &Run<'_>) -> FoundCases {
        let (case, settings) = (&run.cases[program], run.settings);
        let has_repeats = settings.retries > 0 || run.planner.settings.rounds_and_repeats(case) != (1, 1);
        let may_lose_device = case.devices(run.planner.manifest).is_some_and(|(pool, _)| pool.is_watched());
        FoundCases {
            program,
            may_run_again: has_repeats || run.planner.may_be_known_as_flaky(case),
            reported: may_lose_device.then(HashSet::new),
            ..FoundCases::default()
        }
    }

    pub fn is_decided(&self, id: &str) -> bool {
        self.places.get(id).is_some_and(|place| self.waiting[*place].past.is_decided())
    }

    pub fn judge(&mut self, Examined { plan, evidence, seconds }: Examined, run: &Run<'_>) -> Result<()> {
        let attempt = Attempt::Made(Box::new(evidence));
        if !self.may_run_again {
            let mut case = Waiting { plan, past: Past::default(), seconds, seen_in: self.attempt };
            if let Some(reported) = &mut self.reported {
                reported.insert(case.plan.id.clone());
            }
            case.decide(attempt, self.program, run)?;
            return case.report(self.program, run);
        }
        let place = *self.places.entry(plan.id.clone()).or_insert(self.waiting.len());
        match self.waiting.get_mut(place) {
            Some(case) => (case.plan, case.seconds, case.seen_in) = (plan, case.seconds + seconds, self.attempt),
            None => self.waiting.push(Waiting { plan, past: Past::default(), seconds, seen_in: self.attempt }),
        }
        self.waiting[place].decide(attempt, self.program, run)?;
        self.wants_attempt |= !self.waiting[place].past.is_decided();
        Ok(())
    }

    /// Stands in for `decide` after an attempt of the program, whose log is `log`.
    pub fn decide(
        &mut self,
        past: &mut Past,
        attempt: Attempt,
        policy: &Policy<'_>,
        log: &Path,
        run: &Run<'_>,
    ) -> Result<Decision> {
        let doubtful = std::mem::take(&mut self.doubtful);
        match &attempt {
            Attempt::Made(evidence) => {
                for result in doubtful {
                    self.judge(result, run)?;
                }
                if !evidence.has_fault() && !policy.is_interrupted {
                    let why = format!("attempt {} of its program came to its end without it", self.attempt);
                    self.give_up_unless_seen_in(self.attempt, || Obstacle::Broken(why.clone(), None), run)?;
                }
            }
            Attempt::Lost(_) => self.lost_attempts += 1,
            Attempt::Prevented(_) => {}
        }
        let wants_attempt = std::mem::take(&mut self.wants_attempt) && !policy.is_interrupted;
        let mut outcome = match decide(past, attempt, policy) {
            Decision::Done(outcome) => outcome,
            again => return Ok(again),
        };
        // Names that change in every attempt would otherwise keep the program running for ever.
        if wants_attempt && self.attempt.saturating_sub(self.lost_attempts) < policy.most_attempts() {
            let kept_log = log.with_extension(format!("{}.log", outcome.attempts));
            if outcome.log.as_deref() == Some(log) {
                outcome.log = Some(kept_log.clone());
            }
            past.keep(outcome);
            return Ok(Decision::Retry { kept_log });
        }
        let why = "its program did not reach it in every attempt";
        self.give_up_unless_seen_in(u32::MAX, || Obstacle::RunStopped(why.to_owned()), run)?;
        for case in std::mem::take(&mut self.waiting) {
            case.report(self.program, run)?;
        }
        Ok(Decision::Done(outcome))
    }

    /// Ends the wait of the cases that need a further result.
    fn give_up_unless_seen_in(&mut self, attempt: u32, obstacle: impl Fn() -> Obstacle, run: &Run<'_>) -> Result<()> {
        for case in self.waiting.iter_mut().filter(|case| case.seen_in != attempt && !case.past.is_decided()) {
            case.decide(Attempt::Prevented(obstacle()), self.program, run)?;
        }
        Ok(())
    }
}

impl Waiting {
    fn decide(&mut self, attempt: Attempt, program: usize, run: &Run<'_>) -> Result<()> {
        let log = if let Attempt::Made(evidence) = &attempt { evidence.log.clone() } else { None };
        let asks_nothing = Expectation::default();
        let policy = run.policy(&run.cases[program], self.plan.expectation.as_deref().unwrap_or(&asks_nothing));
        match (decide(&mut self.past, attempt, &policy), log) {
            (Decision::Done(outcome), _) => self.past.keep(outcome),
            (Decision::NextRound(metrics), _) => run.readings.record(&self.plan.id, &metrics.unwrap_or_default()),
            (Decision::Retry { kept_log } | Decision::Repeat { kept_log: Some(kept_log) }, Some(log)) => {
                std::fs::rename(log, &kept_log).cannot("write", &kept_log)?
            }
            (Decision::Repeat { .. } | Decision::Move | Decision::Retry { .. }, _) => {}
        }
        Ok(())
    }

    fn report(self, program: usize, run: &Run<'_>) -> Result<()> {
        let Waiting { plan: FoundPlan { id, known, .. }, past, seconds, .. } = self;
        let undecided = || xtask_base::Error::usage(format!("{id} has no verdict, which is a fault of this tool"));
        let outcome = *past.into_kept().ok_or_else(undecided)?;
        run.finish_found(FoundResult { program, id, known, outcome, seconds })
    }
}
