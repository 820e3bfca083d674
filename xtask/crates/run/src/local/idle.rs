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

    pub fn advice(&self, cases: &[Case<'_>], whole_run: Duration) -> Option<Diagnostic> {
        let (case, lost) = locked(&self.0).iter().map(|(case, lost)| (&cases[*case], *lost)).max_by_key(|it| it.1)?;
        if lost < LEAST_LOSS.max(whole_run.mul_f64(LEAST_SHARE_OF_THE_RUN)) {
            return None;
        }
        let file = case.native()?.id.split("::").next()?;
        let message =
            format!("jobs were idle for {:.0} s while one worker ran the tests of {file}", lost.as_secs_f64());
        let help = "if they do not depend on each other, set `spread = \"test\"`";
        Some(case.test.name.span.error(message).help(help).into_warning())
    }
}
