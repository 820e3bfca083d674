//! What the formats of lines share: clean lines, and each case's part of the log.

use std::collections::VecDeque;
use std::ops::Range;

use xtask_base::files;
use xtask_check::{FileLine, LONGEST_LINE, Status, explained, strip_decoration};
use xtask_model::{Account, Found, Heard, Reader};

const MOST_PROBLEMS: usize = 5;
/// Of the lines before a failure, in which its reason is sought.
const LINES_SEARCHED: usize = 20;
const LONGEST_SEARCHED: usize = 4096;

pub trait LineFormat {
    /// `line` is not blank, and has no colour and no line end.
    fn line(&mut self, line: &str, transcript: &mut Transcript);

    fn finish(&mut self, transcript: &mut Transcript);
}

/// What a format has made of the output so far.
#[derive(Default)]
pub struct Transcript {
    /// Where the output starts that is no case's yet.
    unclaimed: u64,
    /// The present line, with its end.
    line: Range<u64>,
    /// The last of the unclaimed lines.
    recent: VecDeque<String>,
    pub found: Vec<Found>,
    pub account: Account,
    /// Whether the format ends the output with the present line.
    pub is_last_line: bool,
}

impl Transcript {
    /// A result on the present line. Its part of the log is all that is unclaimed.
    pub fn result(&mut self, name: impl Into<String>, status: Status, reason: impl Into<String>) -> Found {
        let has_own_output = self.unclaimed < self.line.start;
        let reason = if status == Status::Failed {
            explained(reason.into(), self.recent.make_contiguous())
        } else {
            reason.into()
        };
        Found { output: self.claim(), has_own_output, ..Found::new(name, status, reason) }
    }

    /// Takes the unclaimed output, with the present line.
    pub fn claim(&mut self) -> Range<u64> {
        self.recent.clear();
        std::mem::replace(&mut self.unclaimed, self.line.end)..self.line.end
    }

    /// A case begins with the present line, so what came before is not its output.
    pub fn begin_case(&mut self) {
        self.unclaimed = self.line.start;
        self.recent.clear();
    }

    /// A case that has begun, and of which no result has come.
    pub fn unfinished(&mut self, name: String) {
        let found = self.result(name, Status::Failed, "");
        self.account.unfinished.push(found);
    }

    pub fn problem(&mut self, text: impl Into<String>) {
        if self.account.problems.len() < MOST_PROBLEMS {
            self.account.problems.push(text.into());
        }
    }
}

pub struct LineReader<F> {
    format: F,
    transcript: Transcript,
    /// How much of an incomplete line has been searched for its end.
    searched: usize,
    clean: Vec<u8>,
    is_in_file: bool,
}

impl<F> LineReader<F> {
    pub fn new(format: F) -> Self {
        LineReader { format, transcript: Transcript::default(), searched: 0, clean: Vec::new(), is_in_file: false }
    }

    /// A lone CR ends a line too, as after a progress bar or on a serial port.
    fn length_of_line(&mut self, output: &[u8], is_complete: bool) -> Option<usize> {
        let end = memchr::memchr2(b'\n', b'\r', &output[self.searched..]).map(|at| self.searched + at);
        match end.map(|end| (end, &output[end..])) {
            Some((end, [b'\r', b'\n', ..])) => Some(end + 2),
            Some((end, _)) => Some(end + 1),
            None if output.len() > LONGEST_LINE => {
                self.transcript.problem(format!("a line is over the limit of {} MiB", LONGEST_LINE >> 20));
                Some(output.len())
            }
            None => (is_complete && !output.is_empty()).then_some(output.len()),
        }
    }
}

impl<F: LineFormat> Reader for LineReader<F> {
    fn read(&mut self, output: &[u8], offset: u64, is_complete: bool, heard: &mut Vec<Heard>) -> Option<usize> {
        let length = self.length_of_line(output, is_complete);
        self.searched = if length.is_some() { 0 } else { output.len() };
        let (raw, transcript) = (&output[..length?], &mut self.transcript);
        transcript.line = offset..offset + raw.len() as u64;
        heard.push(Heard::Text(None, transcript.line.clone()));
        self.clean.clear();
        self.clean.extend_from_slice(files::without_bom(raw));
        let clean_length = strip_decoration(&mut self.clean);
        let line = String::from_utf8_lossy(&self.clean[..clean_length]);
        if FileLine::is_data(line.as_bytes(), &mut self.is_in_file) {
            return length;
        } else if !line.trim_end().is_empty() {
            self.format.line(line.trim_end_matches('\n'), transcript);
            if transcript.unclaimed <= offset && line.len() < LONGEST_SEARCHED {
                transcript.recent.push_back(line.trim().to_owned());
                transcript.recent.drain(..transcript.recent.len().saturating_sub(LINES_SEARCHED));
            }
        } else if transcript.unclaimed == offset {
            transcript.claim();
        }
        heard.extend(transcript.found.drain(..).map(Heard::Found));
        if std::mem::take(&mut transcript.is_last_line) {
            heard.push(Heard::LastLine);
        }
        length
    }

    fn finish(&mut self, _: bool, heard: &mut Vec<Heard>) {
        self.format.finish(&mut self.transcript);
        heard.extend(self.transcript.found.drain(..).map(Heard::Found));
        heard.push(Heard::Done(std::mem::take(&mut self.transcript.account)));
    }
}

/// Each result as `name=status`, then each unfinished case as `name?`, then each problem after a `!`.
#[cfg(test)]
pub fn outline(format: impl Fn() -> Box<dyn Reader>, output: &str) -> String {
    let read = |output: &str, step: usize| {
        let (mut reader, mut heard, mut used) = (format(), Vec::new(), 0);
        for end in (0..output.len()).step_by(step).chain([output.len()]) {
            let bytes = &output.as_bytes()[..end];
            while let Some(length) = reader.read(&bytes[used..], used as u64, end == output.len(), &mut heard) {
                used += length;
            }
        }
        reader.finish(true, &mut heard);
        let mut words = Vec::new();
        for event in heard {
            match event {
                Heard::Found(found) => words.push(format!("{}={}", found.name, found.status.name())),
                Heard::Done(account) => {
                    words.extend(account.unfinished.iter().map(|found| format!("{}?", found.name)));
                    words.extend(account.skip.iter().map(|why| format!("skip: {why}")));
                    words.extend(account.problems.iter().map(|problem| format!("!{problem}")));
                }
                _ => {}
            }
        }
        words.join(", ")
    };
    let plain = read(output, usize::MAX);
    let coloured = format!("\u{feff}{}", output.replace('\n', "\x1b[0m\r\n\r\n\x1b[1;32m"));
    for (output, step) in [(output, 1), (&coloured, 1), (&coloured, 7)] {
        assert_eq!(read(output, step), plain, "{output:?} in steps of {step}");
    }
    plain
}
