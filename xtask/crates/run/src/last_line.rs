//! Looks in a growing log for the line that `until` or `crash_matches` ends its process with.

use std::time::Duration;

use xtask_check::{Endings, FileLine, LONGEST_LINE, strip_decoration};
use xtask_process::End;

/// After that line the process may still print, or end in a way of its own.
pub const GRACE: Duration = Duration::from_millis(250);

pub struct LastLine<'e> {
    endings: &'e Endings,
    /// The line that has no end yet.
    line: Vec<u8>,
    is_in_file: bool,
    /// How many lines have said that the process is done.
    pub ends: usize,
    crash: Option<String>,
}

impl<'e> LastLine<'e> {
    pub fn new(endings: &'e Endings) -> Self {
        LastLine { endings, line: Vec::new(), is_in_file: false, ends: 0, crash: None }
    }

    pub fn has_come(&self) -> bool {
        self.ends > 0 || self.crash.is_some()
    }

    /// The reader of `cases_from` has met the last line of its format.
    pub fn note_formats_end(&mut self) {
        self.ends += usize::from(self.endings.at_formats_end);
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
        if !line.is_empty() && !FileLine::is_data(line, &mut self.is_in_file) {
            self.ends += usize::from(self.endings.until.as_ref().is_some_and(|until| until.matches_line(line)));
            if self.crash.is_none() && self.endings.crash_matches.iter().any(|it| it.matches_line(line)) {
                self.crash = Some(xtask_base::Excerpt::new("", 0, line, None).text);
            }
        }
        self.line.clear();
    }

    /// How many bytes at the end of the output may be the start of a longer number.
    pub fn unfinished_number(&self) -> usize {
        let tail = self.line.iter().rev().take_while(|byte| byte.is_ascii_digit() || b".,eE+-".contains(byte)).count();
        let tail = &self.line[self.line.len() - tail..];
        tail.iter().position(u8::is_ascii_digit).map_or(0, |start| tail.len() - start)
    }

    /// How the process has ended, if its site says `end`. Once the line has come, a timeout is the end of [`GRACE`].
    pub fn settle(&self, end: End) -> End {
        match (end, &self.crash) {
            (end, _) if end.is_the_tools_doing() => end,
            (_, Some(line)) => End::CrashLine(line.clone()),
            (End::TimedOut(_), None) if self.ends > 0 => End::Exited(0),
            (end, None) => end,
        }
    }
}
