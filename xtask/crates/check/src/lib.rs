//! Judges exit codes and logs. It reads what it is handed, and neither starts processes nor prints.

mod any_number;
mod attempt;
mod cause;
mod complaints;
mod decide;
mod endings;
mod expectation;
mod expected_failure;
mod lines;
mod metrics;
mod pattern;
mod poison;
mod rules;
mod search;
mod snapshot;
mod startup;
mod status;
mod tail;
mod text;

pub use self::attempt::{Attempt, Evidence, Fault, FixtureFailure, Obstacle, Tally};
pub use self::cause::{LastWords, faults_of, is_part_of_cause};
pub use self::complaints::explained;
pub use self::decide::{Decision, Outcome, Past, Policy, decide, outcome_without_attempt};
pub use self::endings::Endings;
pub use self::expectation::{ExitRule, Expectation};
pub use self::expected_failure::{ExpectedFailure, Source};
pub use self::lines::{LONGEST_LINE, Log, strip_decoration};
pub use self::metrics::{MetricCheck, MetricSource};
pub use self::pattern::Pattern;
pub use self::rules::{Rules, Unwanted, search, validate_needle};
pub use self::snapshot::Snapshot;
pub use self::startup::{closing_lines, failure_to_start};
pub use self::status::{CaseEnd, FURTHER_FAILURE, Status, Verdict};
pub use self::tail::{last_lines, last_lines_in_full};
pub use self::text::TextCheck;
