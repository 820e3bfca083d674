//! `until` and `crash_matches`: the lines that end a program which does not exit, as firmware does not.

use std::path::Path;

use xtask_base::{Finding, Result, fingerprint_fields};
use xtask_process::End;

use crate::pattern::Pattern;
use crate::rules::search;
use crate::status::CaseEnd;

#[derive(Clone, Debug, Default)]
pub struct Endings {
    pub until: Option<Pattern>,
    /// Whether the last line of the format of `cases_from` stands for `until`.
    pub at_formats_end: bool,
    pub crash_matches: Vec<Pattern>,
}

fingerprint_fields!(Endings { until, at_formats_end, crash_matches });

impl Endings {
    pub fn is_empty(&self) -> bool {
        self.until.is_none() && !self.at_formats_end && self.crash_matches.is_empty()
    }

    /// The line of a crash counts for more than any exit code, signal or timeout that follows it.
    pub(crate) fn end_by_log(&self, end: CaseEnd, log: &Path) -> Result<CaseEnd> {
        if matches!(&end, CaseEnd::Process(end) if end.is_the_tools_doing()) {
            return Ok(end);
        }
        Ok(search(&self.crash_matches, log)?.map_or(end, |line| CaseEnd::Process(End::CrashLine(line))))
    }

    /// A simulator that is told to quit exits with 0, however far its program has come.
    pub(crate) fn missing_end(&self, log: &Path) -> Result<Option<Finding>> {
        match &self.until {
            Some(until) if search(self.until.as_slice(), log)?.is_none() => {
                Ok(Some(Finding::new(format!("it ended before a line matched `until`, `{until}`"))))
            }
            _ => Ok(None),
        }
    }
}
