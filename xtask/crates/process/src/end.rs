//! The ways in which a process can end.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use crate::spawn::signal_name;

/// How commands came to an end.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Exited(i32),
    /// A step before the last failed, so the rest never ran.
    StepFailed {
        step: usize,
        of: usize,
        code: i32,
    },
    /// The signal's name.
    Crashed(String),
    /// The line that `crash_matches` has found.
    CrashLine(String),
    TimedOut(Duration),
    /// The limit, in bytes.
    LogTooLarge(u64),
    /// Why not.
    NotStarted(String),
    Interrupted,
}

impl End {
    pub fn of(status: std::process::ExitStatus) -> End {
        status.signal().map(signal_name).map_or(End::Exited(status.code().unwrap_or(1)), End::Crashed)
    }

    /// Such an end stands, whatever the process has printed.
    pub fn is_the_tools_doing(&self) -> bool {
        matches!(self, End::NotStarted(_) | End::Interrupted | End::LogTooLarge(_))
    }

    pub fn describe(&self) -> String {
        match self {
            End::Exited(code) => format!("exit code {code}"),
            End::StepFailed { step, of, code } => format!("step {step} of {of} failed with exit code {code}"),
            End::Crashed(signal) => format!("killed by {signal}"),
            End::CrashLine(line) => format!("it reports a crash: {line}"),
            End::TimedOut(limit) => format!("timed out after {limit:?}"),
            End::LogTooLarge(limit) => format!("the log passed the limit of {} MiB (--max-log-mib)", limit >> 20),
            End::NotStarted(why) => why.clone(),
            End::Interrupted => "interrupted".to_owned(),
        }
    }
}
