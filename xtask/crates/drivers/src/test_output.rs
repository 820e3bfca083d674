//! Takes a runner's own text out of a log, so that only what the test printed meets its assertions and metrics.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::path::Path;

/// A longer line is no runner's, and is copied in pieces.
const LONGEST_LINE: u64 = 1 << 20;

/// Leaves out of each line what `find` finds. The copy has as many lines, so a finding's line number holds for the log.
pub fn copy_without(log: &Path, copy: &Path, find: impl Fn(&[u8]) -> Option<Range<usize>>) -> io::Result<()> {
    let (mut reader, mut writer) = (BufReader::new(File::open(log)?), BufWriter::new(File::create(copy)?));
    let mut line = Vec::new();
    while reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        if let Some(found) = find(line.strip_suffix(b"\n").unwrap_or(&line)) {
            line.drain(found);
        }
        writer.write_all(&line)?;
        line.clear();
    }
    writer.flush()
}
