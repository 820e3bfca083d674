//! Follows the output of a process that runs many tests, and gives each its log.
//!
//! A log has what a process of the test's own would have printed: the set-up of the program and of the test's suite, the
//! test, and the two teardowns.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use memchr::memmem;
use xtask_base::{IoContext, Result};
use xtask_check::Status;
use xtask_model::{Batch, BatchWatcher};
use xtask_process::{Echo, running_time};

use super::console::{Kind, is_padding, next_piece};

const BLOCK: usize = 1 << 16;
pub const FAILURE: &str = ": Failure";

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Before the first suite.
    Opening,
    SettingUpSuite,
    Testing(usize),
    /// Another test will follow, or else this is the suite's teardown.
    After(usize),
    Closing,
    /// GoogleTest has summed up.
    Exiting,
}

/// What the output shows of one test.
#[derive(Clone, Default)]
pub struct Seen {
    pub started: Option<Instant>,
    pub duration: Duration,
    pub status: Option<Status>,
    /// Whether GoogleTest printed a failure outside any test: in a set-up that this one shares, or in a teardown.
    pub has_failed_set_up: bool,
    pub has_failed_teardown: bool,
}

/// Output outside any test, as places in the process's log.
#[derive(Default)]
pub struct Shared {
    ranges: Vec<Range<u64>>,
    pub has_failure: bool,
}

pub struct Splitter<'s> {
    batch: &'s Batch<'s>,
    watcher: &'s mut dyn BatchWatcher,
    echo: Option<&'s Echo<'s>>,
    places: HashMap<&'s [u8], usize>,
    output: File,
    /// What has been read and not yet understood, and where it starts.
    pending: Vec<u8>,
    offset: u64,
    /// The text since GoogleTest's last line, outside a test.
    gap: Range<u64>,
    pub opening: Shared,
    set_up: Shared,
    pub closing: Shared,
    /// The tests of the present suite that have started.
    pub suite: Vec<usize>,
    log: Option<BufWriter<File>>,
    pub phase: Phase,
    /// When the phase began.
    pub since: Instant,
    /// The phase that used up its time or its log, whatever came while the process was being stopped.
    pub overdue: Option<Phase>,
    pub seen: Vec<Seen>,
    /// Whether it printed anything after GoogleTest's summary.
    pub has_last_words: bool,
    /// Whether its lines came in an order that GoogleTest's never have.
    pub is_confused: bool,
    /// Whether the rest of the output is of no use, so that the process should end.
    pub is_done: bool,
}

impl<'s> Splitter<'s> {
    pub fn new(batch: &'s Batch<'s>, watcher: &'s mut dyn BatchWatcher, echo: Option<&'s Echo<'s>>) -> Result<Self> {
        Ok(Splitter {
            batch,
            watcher,
            echo,
            places: batch.tests.iter().enumerate().map(|(place, it)| (it.test.id.as_bytes(), place)).collect(),
            output: File::open(batch.output).cannot("read", batch.output)?,
            pending: Vec::new(),
            offset: 0,
            gap: 0..0,
            opening: Shared::default(),
            set_up: Shared::default(),
            closing: Shared::default(),
            suite: Vec::new(),
            log: None,
            phase: Phase::Opening,
            since: running_time(),
            overdue: None,
            seen: vec![Seen::default(); batch.tests.len()],
            has_last_words: false,
            is_confused: false,
            is_done: false,
        })
    }

    /// Takes in what the process has printed since the last call.
    pub fn catch_up(&mut self) -> Result<()> {
        self.read(false).cannot("write the tests' logs from", self.batch.output)
    }

    /// Takes in the rest, and completes the logs.
    pub fn finish(&mut self) -> Result<()> {
        self.read(true).and_then(|()| self.complete_logs()).cannot("write the tests' logs from", self.batch.output)
    }

    /// The log of a test that GoogleTest passed over.
    pub fn write_unstarted_log(&self, place: usize) -> Result<()> {
        let path = self.batch.tests[place].log;
        let written = File::create(path).and_then(|mut log| {
            self.copy(&self.opening, &mut log)?;
            self.copy(&self.closing, &mut log)
        });
        written.cannot("write", path)
    }

    fn read(&mut self, is_complete: bool) -> io::Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        while !self.is_done {
            let is_at_end = (&self.output).take(BLOCK as u64).read_to_end(&mut pending)? < BLOCK;
            let mut used = 0;
            while !self.is_done
                && let Some((kind, length)) = next_piece(&pending[used..], is_complete && is_at_end)
            {
                self.take(kind, &pending[used..used + length])?;
                used += length;
                self.offset += length as u64;
            }
            pending.drain(..used);
            if is_at_end {
                break;
            }
        }
        self.pending = pending;
        self.log.as_mut().map_or(Ok(()), Write::flush)
    }

    fn take(&mut self, kind: Kind<'_>, bytes: &[u8]) -> io::Result<()> {
        let end = self.offset + bytes.len() as u64;
        match (kind, self.phase) {
            (Kind::Line { tag, rest }, Phase::Testing(place)) => self.line_in_test(place, tag, rest)?,
            (_, Phase::Testing(_)) => self.write(bytes)?,
            (Kind::Text, _) => {
                self.gap.end = end;
                self.show(bytes);
                return Ok(());
            }
            (Kind::Remark, _) => self.file_gap(false)?,
            (Kind::Line { tag, rest }, _) => self.line_outside_tests(tag, rest)?,
        }
        self.gap = end..end;
        Ok(())
    }

    fn line_in_test(&mut self, place: usize, tag: &[u8], rest: &[u8]) -> io::Result<()> {
        self.write(tag)?;
        self.write(rest)?;
        if tag == b"[ RUN      ] " && self.places.contains_key(rest.trim_ascii_end()) {
            self.give_up();
        }
        let after_id = rest.strip_prefix(self.batch.tests[place].test.id.as_bytes());
        if let Some(status) = status_of(tag)
            && matches!(after_id, Some([b' ' | b',' | b'\r' | b'\n', ..]))
        {
            self.log.take().map_or(Ok(()), |mut log| log.flush())?;
            self.seen[place].status = Some(status);
            self.seen[place].duration = running_time().duration_since(self.since);
            self.is_done = !self.watcher.ended(place, status == Status::Failed);
            self.enter(Phase::After(place));
        }
        Ok(())
    }

    fn line_outside_tests(&mut self, tag: &[u8], rest: &[u8]) -> io::Result<()> {
        let is_heading = tag == b"[----------] ";
        self.file_gap(is_heading)?;
        if self.phase == Phase::Exiting {
            return Ok(());
        }
        if tag == b"[ RUN      ] " {
            match self.places.get(rest.trim_ascii_end()) {
                Some(&place) if self.seen[place].started.is_none() => {
                    self.start(place)?;
                    self.write(tag)?;
                    self.write(rest)?;
                }
                _ => self.give_up(),
            }
        } else if is_heading && !rest.starts_with(b"Global test environment set-up") {
            self.suite.clear();
            self.set_up = Shared::default();
            let is_last = rest.starts_with(b"Global test environment tear-down");
            self.enter(if is_last { Phase::Closing } else { Phase::SettingUpSuite });
        } else if tag == b"[==========] " && !rest.starts_with(b"Running ") {
            self.enter(Phase::Exiting);
        } else if status_of(tag).is_some() {
            self.give_up();
        }
        Ok(())
    }

    fn start(&mut self, place: usize) -> io::Result<()> {
        let mut log = BufWriter::new(File::create(self.batch.tests[place].log)?);
        self.copy(&self.opening, &mut log)?;
        self.copy(&self.set_up, &mut log)?;
        self.log = Some(log);
        self.suite.push(place);
        self.watcher.started(place);
        self.enter(Phase::Testing(place));
        self.seen[place].started = Some(self.since);
        self.seen[place].has_failed_set_up = self.set_up.has_failure;
        Ok(())
    }

    fn enter(&mut self, phase: Phase) {
        (self.phase, self.since) = (phase, running_time());
    }

    fn give_up(&mut self) {
        (self.is_confused, self.is_done) = (true, true);
    }

    /// Gives the text since GoogleTest's last line to the tests that it belongs to.
    fn file_gap(&mut self, ends_suite: bool) -> io::Result<()> {
        let gap = self.gap.clone();
        let (mut is_blank, mut has_failure) = (true, false);
        self.each_block(&gap, FAILURE.len(), &mut |block| {
            is_blank = is_blank && is_padding(block);
            has_failure |= memmem::find(block, FAILURE.as_bytes()).is_some();
            Ok(())
        })?;
        if is_blank {
            return Ok(());
        }
        self.has_last_words |= self.phase == Phase::Exiting;
        let shared = match self.phase {
            Phase::Opening => &mut self.opening,
            Phase::SettingUpSuite => &mut self.set_up,
            Phase::Closing | Phase::Exiting => &mut self.closing,
            Phase::After(last) | Phase::Testing(last) => {
                let text = Shared { ranges: vec![gap], has_failure };
                for place in if ends_suite { self.suite.clone() } else { vec![last] } {
                    self.seen[place].has_failed_teardown |= has_failure;
                    self.append(&text, place)?;
                }
                return Ok(());
            }
        };
        shared.ranges.push(gap);
        shared.has_failure |= has_failure;
        Ok(())
    }

    fn complete_logs(&mut self) -> io::Result<()> {
        self.file_gap(true)?;
        if let Phase::Testing(place) = self.phase {
            self.seen[place].duration = running_time().duration_since(self.since);
            self.watcher.ended(place, false);
        }
        for place in 0..self.seen.len() {
            if self.seen[place].started.is_some() && !self.closing.ranges.is_empty() {
                self.append(&self.closing, place)?;
            }
        }
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.show(bytes);
        self.log.as_mut().map_or(Ok(()), |log| log.write_all(bytes))
    }

    fn show(&self, bytes: &[u8]) {
        if let Some(echo) = self.echo {
            echo(bytes);
        }
    }

    fn append(&self, text: &Shared, place: usize) -> io::Result<()> {
        self.copy(text, &mut File::options().append(true).open(self.batch.tests[place].log)?)
    }

    fn copy(&self, text: &Shared, log: &mut dyn Write) -> io::Result<()> {
        for range in &text.ranges {
            self.each_block(range, 0, &mut |block| log.write_all(block))?;
        }
        Ok(())
    }

    /// Each block also has the first `overlap` bytes of the next.
    fn each_block(
        &self,
        range: &Range<u64>,
        overlap: usize,
        visit: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        for start in range.clone().step_by(BLOCK) {
            let mut block = vec![0; (range.end - start).min((BLOCK + overlap) as u64) as usize];
            self.output.read_exact_at(&mut block, start)?;
            visit(&block)?;
        }
        Ok(())
    }
}

fn status_of(tag: &[u8]) -> Option<Status> {
    match tag {
        b"[       OK ] " => Some(Status::Passed),
        b"[  SKIPPED ] " => Some(Status::Skipped),
        b"[  FAILED  ] " => Some(Status::Failed),
        _ => None,
    }
}
