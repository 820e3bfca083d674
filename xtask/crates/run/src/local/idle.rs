//! Notices a file whose tests wait for each other while jobs are idle.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use xtask_base::{Diagnostic, locked};
use xtask_model::{Case, Spread};

/// Another process has to import the framework, so less than this is not worth a word.
const LEAST_LOSS: Duration = Duration::from_secs(1);
const LEAST_SHARE_OF_THE_RUN: f64 = 0.2;

/// For the first case of each file, how long those of its tests took that an idle job could have begun earlier.
#[derive(Default)]
pub struct IdleTime(Mutex<BTreeMap<usize, Duration>>);

impl IdleTime {
    pub fn would_gain_by_spreading(case: &Case<'_>) -> bool {
        case.server().is_some_and(|server| server.spread() == Some(Spread::File))
            && case.native().is_some_and(|test| test.group.is_none())
            && !case.test.serial
    }

    pub fn add(&self, first_case: usize, duration: Duration) {
        *locked(&self.0).entry(first_case).or_default() += duration;
    }

    /// The file that lost the most, if that is worth a word.
    fn worst(&self, whole_run: Duration) -> Option<(usize, Duration)> {
        let worst = locked(&self.0).iter().map(|(case, lost)| (*case, *lost)).max_by_key(|(_, lost)| *lost);
        worst.filter(|(_, lost)| *lost >= LEAST_LOSS.max(whole_run.mul_f64(LEAST_SHARE_OF_THE_RUN)))
    }

    pub fn advice(&self, cases: &[Case<'_>], whole_run: Duration) -> Option<Diagnostic> {
        let (case, lost) = self.worst(whole_run).map(|(case, lost)| (&cases[case], lost))?;
        let file = case.native()?.id.split("::").next()?;
        let message =
            format!("jobs were idle for {:.0} s while one worker ran the tests of {file}", lost.as_secs_f64());
        let help = "if they do not depend on each other, set `spread = \"test\"`";
        Some(case.test.name.span.error(message).help(help).into_warning())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_that_kept_jobs_idle_longest_is_named_if_that_took_a_second_and_a_fifth_of_the_run() {
        let (idle, milliseconds) = (IdleTime::default(), Duration::from_millis);
        assert_eq!(idle.worst(milliseconds(1000)), None);
        idle.add(0, milliseconds(900));
        idle.add(7, milliseconds(600));
        assert_eq!(idle.worst(milliseconds(1000)), None);
        idle.add(7, milliseconds(600));
        assert_eq!(idle.worst(milliseconds(5900)), Some((7, milliseconds(1200))));
        assert_eq!(idle.worst(milliseconds(6100)), None);
    }
}
