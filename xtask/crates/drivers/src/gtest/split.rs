//! Reads the output of a process that runs many tests, and says which part is whose.
//!
//! A test's log gets what a process of its own would have printed: the set-up of the program and of the test's suite,
//! the test, and the two teardowns.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem;
use xtask_check::Status;
use xtask_model::{Batch, Heard, Reader};

use super::console::{Kind, TAG_START, is_padding, next_piece};

pub const FAILURE: &str = ": Failure";
const RUN: &[u8] = b"[ RUN      ] ";
/// GoogleTest's own blank lines and counts are far shorter.
const LONGEST_PADDING: usize = 4096;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    /// Before the first suite.
    #[default]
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
    pub has_started: bool,
    pub status: Option<Status>,
    /// Whether GoogleTest printed a failure outside any test: in a set-up that this test shares, or in a teardown.
    pub has_failed_set_up: bool,
    pub has_failed_teardown: bool,
}

/// Output outside any test, as places in the process's log.
#[derive(Default)]
pub struct Shared {
    ranges: Vec<Range<u64>>,
    pub has_failure: bool,
}

/// The text since GoogleTest's last line, outside a test.
#[derive(Default)]
struct Gap {
    range: Range<u64>,
    /// All of the text, or the end of a long one.
    text: Vec<u8>,
    has_failure: bool,
}

pub struct Splitter<'s> {
    pub batch: &'s Batch<'s>,
    places: HashMap<&'s [u8], usize>,
    gap: Gap,
    pub opening: Shared,
    set_up: Shared,
    pub closing: Shared,
    /// The tests of the present suite that have started.
    pub suite: Vec<usize>,
    pub phase: Phase,
    /// The phase that used up its time or its log, whatever came while the process was being stopped.
    pub overdue: Option<Phase>,
    pub seen: Vec<Seen>,
    /// Whether the process printed anything after GoogleTest's summary.
    pub has_last_words: bool,
    /// Whether the lines came in an order that GoogleTest's never have.
    pub is_confused: bool,
}

impl Reader for Splitter<'_> {
    fn read(&mut self, output: &[u8], offset: u64, is_complete: bool, heard: &mut Vec<Heard>) -> Option<usize> {
        let (kind, length) = next_piece(output, is_complete)?;
        let end = offset + length as u64;
        match (kind, self.phase) {
            (Kind::Line { tag, rest }, Phase::Testing(place)) => {
                self.line_in_test(place, tag, rest, offset..end, heard)
            }
            (Kind::Line { tag, rest }, _) => self.line_outside_tests(tag, rest, offset..end, heard),
            (_, Phase::Testing(place)) => heard.push(Heard::Text(Some(place), offset..end)),
            (Kind::Remark, _) => self.file_gap(false, heard),
            (Kind::Text, _) => {
                self.gap.add(&output[..length], offset);
                heard.push(Heard::Text(None, offset..end));
            }
        }
        Some(length)
    }

    fn note_overdue(&mut self) {
        self.overdue = Some(self.phase);
    }

    fn finish(&mut self, has_exited: bool, heard: &mut Vec<Heard>) {
        self.file_gap(true, heard);
        // Then a test that never started is one that GoogleTest has passed over, and it needs a log too.
        let has_finished = has_exited && !matches!(self.phase, Phase::Opening | Phase::Testing(_));
        for (place, seen) in self.seen.iter().enumerate().filter(|(_, seen)| seen.has_started || has_finished) {
            if !seen.has_started {
                heard.push(Heard::Shared(place, 0..0));
                self.opening.give_to(place, heard);
            }
            self.closing.give_to(place, heard);
        }
    }
}

impl<'s> Splitter<'s> {
    pub fn new(batch: &'s Batch<'s>) -> Self {
        Splitter {
            batch,
            places: batch.tests.iter().enumerate().map(|(place, it)| (it.test.id.as_bytes(), place)).collect(),
            gap: Gap::default(),
            opening: Shared::default(),
            set_up: Shared::default(),
            closing: Shared::default(),
            suite: Vec::new(),
            phase: Phase::Opening,
            overdue: None,
            seen: vec![Seen::default(); batch.tests.len()],
            has_last_words: false,
            is_confused: false,
        }
    }

    fn line_in_test(&mut self, place: usize, tag: &[u8], rest: &[u8], line: Range<u64>, heard: &mut Vec<Heard>) {
        heard.extend(without_colour(place, tag, rest, line));
        if tag == RUN && self.places.contains_key(rest.trim_ascii_end()) {
            self.give_up(heard);
        }
        let after_id = rest.strip_prefix(self.batch.tests[place].test.id.as_bytes());
        if let Some(status) = status_of(tag)
            && matches!(after_id, Some([b' ' | b',' | b'\r' | b'\n', ..]))
        {
            self.seen[place].status = Some(status);
            self.phase = Phase::After(place);
            heard.push(Heard::Ended { test: place, has_failed: status == Status::Failed });
        }
    }

    fn line_outside_tests(&mut self, tag: &[u8], rest: &[u8], line: Range<u64>, heard: &mut Vec<Heard>) {
        let is_heading = tag == b"[----------] ";
        self.file_gap(is_heading, heard);
        if self.phase == Phase::Exiting {
            return;
        }
        if tag == RUN {
            match self.places.get(rest.trim_ascii_end()) {
                Some(&place) if !self.seen[place].has_started => {
                    self.phase = Phase::Testing(place);
                    self.suite.push(place);
                    heard.push(Heard::Began(place));
                    self.opening.give_to(place, heard);
                    self.set_up.give_to(place, heard);
                    heard.extend(without_colour(place, tag, rest, line));
                    self.seen[place].has_started = true;
                    self.seen[place].has_failed_set_up = self.set_up.has_failure;
                }
                _ => self.give_up(heard),
            }
        } else if is_heading && !rest.starts_with(b"Global test environment set-up") {
            self.suite.clear();
            self.set_up = Shared::default();
            let is_last = rest.starts_with(b"Global test environment tear-down");
            self.phase = if is_last { Phase::Closing } else { Phase::SettingUpSuite };
            heard.push(Heard::Interlude);
        } else if tag == b"[==========] " && !rest.starts_with(b"Running ") {
            self.phase = Phase::Exiting;
            heard.push(Heard::Interlude);
        } else if status_of(tag).is_some() {
            self.give_up(heard);
        }
    }

    fn give_up(&mut self, heard: &mut Vec<Heard>) {
        self.is_confused = true;
        heard.push(Heard::Stop);
    }

    /// Gives the text since GoogleTest's last line to the tests that it belongs to.
    fn file_gap(&mut self, ends_suite: bool, heard: &mut Vec<Heard>) {
        let Gap { range, text, has_failure } = std::mem::take(&mut self.gap);
        if range.end - range.start == text.len() as u64 && is_padding(&text) {
            return;
        }
        self.has_last_words |= self.phase == Phase::Exiting;
        let shared = match self.phase {
            Phase::Opening => &mut self.opening,
            Phase::SettingUpSuite => &mut self.set_up,
            Phase::Closing | Phase::Exiting => &mut self.closing,
            Phase::After(last) | Phase::Testing(last) => {
                for &place in if ends_suite { &self.suite[..] } else { std::slice::from_ref(&last) } {
                    self.seen[place].has_failed_teardown |= has_failure;
                    heard.push(Heard::Shared(place, range.clone()));
                }
                return;
            }
        };
        shared.ranges.push(range);
        shared.has_failure |= has_failure;
    }
}

impl Gap {
    fn add(&mut self, text: &[u8], offset: u64) {
        let start = if self.range.is_empty() { offset } else { self.range.start };
        self.range = start..offset + text.len() as u64;
        let searched = self.text.len().saturating_sub(FAILURE.len());
        self.text.extend_from_slice(text);
        self.has_failure |= memmem::find(&self.text[searched..], FAILURE.as_bytes()).is_some();
        if self.text.len() > LONGEST_PADDING {
            self.text.drain(..self.text.len() - FAILURE.len());
        }
    }
}

impl Shared {
    fn give_to(&self, place: usize, heard: &mut Vec<Heard>) {
        heard.extend(self.ranges.iter().map(|range| Heard::Shared(place, range.clone())));
    }
}

/// One of GoogleTest's lines, for a test's log.
fn without_colour(place: usize, tag: &[u8], rest: &[u8], line: Range<u64>) -> [Heard; 2] {
    let tag_start = line.start + TAG_START as u64;
    [tag_start..tag_start + tag.len() as u64, line.end - rest.len() as u64..line.end]
        .map(|it| Heard::Text(Some(place), it))
}

fn status_of(tag: &[u8]) -> Option<Status> {
    match tag {
        b"[       OK ] " => Some(Status::Passed),
        b"[  SKIPPED ] " => Some(Status::Skipped),
        b"[  FAILED  ] " => Some(Status::Failed),
        _ => None,
    }
}
