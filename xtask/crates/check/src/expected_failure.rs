//! A failure that a suite or a known file says will happen.

use xtask_base::{Finding, Fingerprint, Key};

use crate::cause::is_part_of_cause;
use crate::pattern::Pattern;
use crate::status::{Status, Verdict};

#[derive(Clone, Debug)]
pub struct ExpectedFailure {
    pub source: Source,
    /// For messages: "expected to fail (why)", or "known as crashed in cpu.toml".
    pub claim: String,
    /// The kinds of failure that count.
    pub statuses: Vec<Status>,
    /// When there are any, only a failure whose log matches one is the expected one.
    pub matches: Vec<Pattern>,
    /// When there is one, only a failure whose cause includes this text is the expected one.
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// `xfail_if` or `known_failing_targets`.
    Suite,
    KnownFile,
    /// A known file says `flaky`, so a pass is no surprise.
    KnownAsFlaky,
}

impl ExpectedFailure {
    /// Whether a failure is of the expected kind and cause. The caller matches the log.
    pub fn covers(&self, status: Status, cause: Option<&str>) -> bool {
        let has_cause = self.cause.as_ref().is_none_or(|known| is_part_of_cause(known, cause.unwrap_or_default()));
        self.statuses.contains(&status) && has_cause
    }

    pub(crate) fn excuse(&self, failure: &Verdict) -> Verdict {
        let lead = if self.source == Source::KnownAsFlaky { "it never passed, but is " } else { "" };
        let why = failure.reason.as_deref().unwrap_or_default();
        Verdict::new(Status::Xfailed, format!("{lead}{}: {why}", self.claim))
    }

    /// The verdict on a pass, unless the case may pass.
    pub(crate) fn object_to_pass(&self) -> Option<Verdict> {
        let verb = match self.source {
            Source::Suite => "was",
            Source::KnownFile => "is",
            Source::KnownAsFlaky => return None,
        };
        Some(Verdict::new(Status::Xpassed, format!("it passed, but {verb} {}", self.claim)))
    }

    pub(crate) fn unmatched_log(&self) -> Finding {
        let patterns: Vec<String> = self.matches.iter().map(|pattern| format!("`{pattern}`")).collect();
        Finding::new(format!("this is not the expected failure: no line matches {}", patterns.join(" or ")))
    }

    /// Shows the expected cause beside the cause of a failure that it does not cover.
    pub(crate) fn contrast(&self, cause: &str) -> Option<Finding> {
        let known = self.cause.as_ref()?;
        let finding = Finding::new("its known entry has another cause");
        Some(finding.note(format!("known: {known}")).note(format!("  now: {cause}")))
    }
}

impl Fingerprint for ExpectedFailure {
    fn add_to(&self, key: &mut Key) {
        let ExpectedFailure { source, claim, statuses, matches, cause } = self;
        let statuses: Vec<u8> = statuses.iter().map(|status| *status as u8).collect();
        key.add(&[&(*source as u8), claim, &statuses, matches, cause]);
    }
}
