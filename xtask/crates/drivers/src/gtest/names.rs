//! Takes a test's name out of GoogleTest's own lines, so that only what the test printed meets its assertions.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use memchr::memmem;

/// A longer line is none of GoogleTest's, and is copied in pieces.
const LONGEST_LINE: u64 = 1 << 20;
const HIDDEN: &[u8] = "…".as_bytes();
const TAGS: [&str; 5] = ["[ RUN      ] ", "[       OK ] ", "[  FAILED  ] ", "[  SKIPPED ] ", "[ DISABLED ] "];
/// Each starts a line that names the test or its suite, after the second text.
const HEADINGS: [(&str, &str); 3] =
    [("[----------] ", " from "), ("Note: Google Test", " filter = "), ("Running main()", " from ")];

/// The copy has the same lines, so a finding's line number holds for the log.
pub fn copy_without_name(id: &str, log: &Path, copy: &Path) -> io::Result<()> {
    let (mut reader, mut writer) = (BufReader::new(File::open(log)?), BufWriter::new(File::create(copy)?));
    let mut line = Vec::new();
    while reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        match find_name(id, &line) {
            Some((start, end)) => writer.write_all(&[&line[..start], HIDDEN, &line[end..]].concat())?,
            None => writer.write_all(&line)?,
        }
        line.clear();
    }
    writer.flush()
}

/// Where the name starts and ends, with any parameter that follows it. The test's time stays.
fn find_name(id: &str, line: &[u8]) -> Option<(usize, usize)> {
    let after = |from: usize, text: &str| Some(from + memmem::find(&line[from..], text.as_bytes())? + text.len());
    let in_result = TAGS.iter().find_map(|tag| Some(after(after(0, tag)?, id)? - id.len()));
    let start = in_result.or_else(|| HEADINGS.iter().find_map(|(heading, lead)| after(after(0, heading)?, lead)))?;
    let name = line[start..].trim_ascii_end();
    let has_time = name.ends_with(b" ms)") || name.ends_with(b" ms total)");
    let length = if has_time { memmem::rfind(name, b" (")? } else { name.len() };
    Some((start, start + length))
}
