//! The seam between a program's output and the cases that the output tells of.

use std::ops::Range;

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
    /// The rest of the output is of no use, so the program should end.
    Stop,
}
