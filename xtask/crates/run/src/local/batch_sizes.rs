//! How many cases a worker takes for one process: enough to make its start cheap, and few enough that verdicts keep
//! coming and no worker is left with all the work.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use xtask_base::locked;
use xtask_model::{Case, History, Origin, Task};

/// How long a process should live, unless it is slow to start.
const AIM_SECONDS: f64 = 10.0;
/// What a test is taken to need until some have run.
const GUESSED_SECONDS: f64 = 0.1;
/// Their verdicts wait for the end of the process.
const MOST_TESTS: usize = 10_000;

#[derive(Clone, Copy, Default)]
struct Suite {
    tests: usize,
    /// Of the tests that earlier runs found slow.
    known_seconds: f64,
    /// As in the suite's last process.
    seconds_a_test: f64,
    seconds_outside_tests: f64,
    is_opaque: bool,
}

pub struct BatchSizes<'p> {
    jobs: usize,
    /// By a case's place, where an earlier run tells.
    seconds: HashMap<usize, f64>,
    suites: Mutex<HashMap<&'p str, Suite>>,
    warned: Mutex<HashSet<(&'p str, String)>>,
    started: AtomicUsize,
}

/// The suite of a case that may share a process with others of it.
fn suite_of<'p>(case: &Case<'p>) -> Option<&'p str> {
    let Origin::Native { suite, .. } = case.origin else { return None };
    // A figure that is measured beside other tests would depend on which those are.
    let is_plain = case.test.compare.is_none() && case.test.metrics.is_empty() && case.test.rounds.is_none();
    (is_plain && case.test.recipe.native()?.driver.batcher().is_some()).then_some(suite)
}

impl<'p> BatchSizes<'p> {
    pub fn new(cases: &[Case<'p>], tasks: &[Task<'p>], history: &History, jobs: usize) -> Self {
        let mut suites: HashMap<&str, Suite> = HashMap::new();
        let mut seconds = HashMap::new();
        for place in tasks.iter().map(|task| task.cases[0]) {
            let Some(suite) = suite_of(&cases[place]) else { continue };
            let suite = suites.entry(suite).or_insert(Suite { seconds_a_test: GUESSED_SECONDS, ..Suite::default() });
            let known = history.seconds(cases[place].id.as_str());
            suite.tests += 1;
            suite.known_seconds += known;
            if known > 0.0 {
                seconds.insert(place, known);
            }
        }
        BatchSizes { jobs, seconds, suites: Mutex::new(suites), warned: Mutex::default(), started: 0.into() }
    }

    fn suite(&self, case: &Case<'p>) -> Option<Suite> {
        let name = suite_of(case)?;
        locked(&self.suites).get(name).copied().filter(|suite| !suite.is_opaque)
    }

    pub fn is_possible(&self, case: &Case<'p>) -> bool {
        self.suite(case).is_some()
    }

    /// Says of each further case whether it joins `first`, until the batch is full.
    pub fn chooser(&self, cases: &[Case<'p>], first: usize) -> Option<impl FnMut(usize) -> ControlFlow<(), bool>> {
        let leader = &cases[first];
        let suite = self.suite(leader)?;
        let workers = if leader.test.serial { 1 } else { (self.jobs / (leader.test.threads as usize).max(1)).max(1) };
        let most_tests = suite.tests.div_ceil(workers).min(MOST_TESTS);
        let most_known = suite.known_seconds / workers as f64;
        let most_seconds = AIM_SECONDS.max(10.0 * suite.seconds_outside_tests);
        let known = |place: usize| self.seconds.get(&place).copied();
        let expected = move |place: usize| known(place).unwrap_or(suite.seconds_a_test);
        let (mut tests, mut seconds, mut known_seconds) = (1, expected(first), known(first).unwrap_or(0.0));
        Some(move |place: usize| {
            let case = &cases[place];
            if tests >= most_tests || seconds >= most_seconds || known_seconds > most_known {
                return ControlFlow::Break(());
            }
            let joins = suite_of(case) == suite_of(leader) && case.tier() == leader.tier();
            if joins {
                tests += 1;
                seconds += expected(place);
                known_seconds += known(place).unwrap_or(0.0);
            }
            ControlFlow::Continue(joins)
        })
    }

    /// From a process of `case`'s suite. `in_tests` is the part of its `lifetime` that its tests took, if all ran.
    pub fn learn(
        &self,
        case: &Case<'p>,
        tests: usize,
        in_tests: Option<Duration>,
        lifetime: Duration,
        is_opaque: bool,
    ) {
        let mut suites = locked(&self.suites);
        let Some(suite) = suite_of(case).and_then(|name| suites.get_mut(name)) else { return };
        suite.is_opaque |= is_opaque;
        if let Some(in_tests) = in_tests {
            suite.seconds_a_test = in_tests.as_secs_f64() / tests as f64;
            suite.seconds_outside_tests = lifetime.saturating_sub(in_tests).as_secs_f64();
        }
    }

    pub fn next_number(&self) -> usize {
        self.started.fetch_add(1, Ordering::Relaxed)
    }

    /// The case's suite, unless that has had this warning.
    pub fn first_warning(&self, case: &Case<'p>, message: &str) -> Option<&'p str> {
        suite_of(case).filter(|suite| locked(&self.warned).insert((suite, message.to_owned())))
    }
}
