//! The seam between a program's output and the cases that the output tells of.

use std::ops::Range;
use std::path::PathBuf;

use xtask_base::{Fingerprint, Key};
use xtask_check::{Pattern, Status};

/// Turns output into events. A reader starts no process, and does not know where the program runs.
pub trait Reader {
    /// Takes the piece with which `output` starts, and returns its length. None asks for more output first.
    ///
    /// `offset` is the place of `output` in the program's log. With `is_complete`, no more will come.
    fn read(&mut self, output: &[u8], offset: u64, is_complete: bool, heard: &mut Vec<Heard>) -> Option<usize>;

    /// The program has used up its time or its log. What follows was printed while it was being ended.
    fn note_overdue(&mut self) {}

    /// The output is over. `has_exited` is false for a program that was killed or stopped.
    fn finish(&mut self, has_exited: bool, heard: &mut Vec<Heard>);
}

/// Ranges are places in the program's log. A number is a test's place in its batch.
#[derive(Debug)]
pub enum Heard {
    Began(usize),
    /// New output, with the test that has printed it, if any.
    Text(Option<usize>, Range<u64>),
    /// Earlier output that also belongs in this test's log, such as that of a shared set-up.
    Shared(usize, Range<u64>),
    Ended {
        test: usize,
        has_failed: bool,
    },
    /// The program begins something outside its tests, which gets a timeout of its own.
    Interlude,
    /// The result of a case that nobody knew of before.
    Found(Found),
    /// A line with which the format ends the output, such as a summary.
    LastLine,
    /// The last event of a reader that finds cases.
    Done(Account),
    /// The rest of the output is of no use, so the program should end.
    Stop,
}

#[derive(Debug)]
pub struct Found {
    pub name: String,
    /// Passed, failed, skipped, or failed as the program itself expects.
    pub status: Status,
    pub reason: String,
    /// The case's part of the program's log.
    pub output: Range<u64>,
    /// Whether that part has more than the line of the result.
    pub has_own_output: bool,
    /// The case's output, where a file has it.
    pub text: String,
    pub seconds: Option<f64>,
    /// A benchmark's, by name.
    pub figures: Vec<(String, f64)>,
}

impl Found {
    pub fn new(name: impl Into<String>, status: Status, reason: impl Into<String>) -> Found {
        let (name, reason, text, figures) = (name.into(), reason.into(), String::new(), Vec::new());
        Found { name, status, reason, output: 0..0, has_own_output: false, text, seconds: None, figures }
    }
}

/// What a program's output says, apart from its results.
#[derive(Debug, Default)]
pub struct Account {
    /// Such as a missing end, or a count that differs from the program's own.
    pub problems: Vec<String>,
    /// The cases that began and have no result.
    pub unfinished: Vec<Found>,
    /// Why the program has skipped itself as a whole.
    pub skip: Option<String>,
    /// How many failures the program counts, where that is not one for each failed case. It may exit with this.
    pub failures: usize,
}

/// `cases_from`, with its placeholders filled in.
#[derive(Clone, Debug)]
pub enum Format {
    Tap,
    Unity,
    Junit(PathBuf),
    Benchmark(PathBuf),
    Patterns(Box<LinePatterns<Pattern>>),
}

/// The user's own format.
#[derive(Clone, Debug)]
pub struct LinePatterns<P> {
    pub began: Option<P>,
    pub passed: P,
    pub failed: P,
    pub skipped: Option<P>,
    pub done: P,
}

impl Fingerprint for Format {
    fn add_to(&self, key: &mut Key) {
        match self {
            Format::Tap => key.add(&[&"tap"]),
            Format::Unity => key.add(&[&"unity"]),
            Format::Junit(file) => key.add(&[&"junit", file]),
            Format::Benchmark(file) => key.add(&[&"benchmark", file]),
            Format::Patterns(patterns) => {
                let LinePatterns { began, passed, failed, skipped, done } = &**patterns;
                key.add(&[began, passed, failed, skipped, done]);
            }
        }
    }
}
