//! Looks in a growing log for the line that `until` or `crash_matches` ends its process with.

use std::time::Duration;

use xtask_check::{Endings, strip_decoration};
use xtask_process::End;

/// After that line the process may still print, or end in a way of its own.
pub const GRACE: Duration = Duration::from_millis(250);
/// No longer line is judged.
const LONGEST_LINE: usize = 16 << 20;

pub struct LastLine<'e> {
    endings: &'e Endings,
    /// The line that has no end yet.
    line: Vec<u8>,
    is_done: bool,
    crash: Option<String>,
}

impl<'e> LastLine<'e> {
    pub fn new(endings: &'e Endings) -> Self {
        LastLine { endings, line: Vec::new(), is_done: false, crash: None }
    }

    pub fn has_come(&self) -> bool {
        self.is_done || self.crash.is_some()
    }

    pub fn read(&mut self, output: &[u8]) {
        for piece in output.split_inclusive(|byte| b"\n\r".contains(byte)) {
            if self.line.len() <= LONGEST_LINE {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") || piece.ends_with(b"\r") {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        self.line.pop();
        let length = strip_decoration(&mut self.line);
        let line = &self.line[..length];
        if !line.is_empty() {
            self.is_done |= self.endings.until.as_ref().is_some_and(|until| until.matches_line(line));
            if self.crash.is_none() && self.endings.crash_matches.iter().any(|it| it.matches_line(line)) {
                self.crash = Some(xtask_base::Excerpt::new("", 0, line, None).text);
            }
        }
        self.line.clear();
    }

    /// How the process has ended, if its site says `end`. Once the line has come, a timeout is the end of [`GRACE`].
    pub fn settle(&self, end: End) -> End {
        match (end, &self.crash) {
            (end @ (End::NotStarted(_) | End::Interrupted | End::LogTooLarge(_)), _) => end,
            (_, Some(line)) => End::CrashLine(line.clone()),
            (End::TimedOut(_), None) if self.is_done => End::Exited(0),
            (end, None) => end,
        }
    }
}
