//! Searches a log as CTest sees it, in blocks.
//!
//! CTest ends a line at a newline or a NUL, drops the carriage returns before that, and adds a newline, also to the
//! last line. It leaves out the lines by which a test sets its details or labels.

use std::io::{self, BufRead};

use memchr::{memchr2, memmem};

use super::search::Search;
use super::version::Version;

/// A longer line is searched in pieces, and so is never taken for one that CTest leaves out.
const LONGEST_LINE: usize = 1 << 20;

/// Whether each expression is found.
pub fn search(mut log: impl BufRead, expressions: &[&String], version: Version) -> io::Result<Vec<bool>> {
    let searches = expressions.iter().map(|expression| Search::new(expression)).collect();
    let tags = version.elements().map(|name| (format!("<{name}>"), format!("</{name}>"))).collect();
    let mut output = Output { searches, tags, line: Vec::new(), is_long: false, returns: 0 };
    while !output.searches.iter().flatten().all(Search::is_decided) {
        let block = log.fill_buf()?;
        if block.is_empty() {
            output.end_last_line();
            break;
        }
        let end = memchr2(b'\n', 0, block);
        let length = end.unwrap_or(block.len());
        output.add(&block[..length]);
        if end.is_some() {
            output.end_line();
        }
        log.consume(length + usize::from(end.is_some()));
    }
    Ok(output.searches.into_iter().map(|search| search.is_some_and(Search::finish)).collect())
}

struct Output {
    searches: Vec<Option<Search>>,
    /// The opening and closing tags of the lines that are left out.
    tags: Vec<(String, String)>,
    /// What the searches have not yet seen of the current line, less the carriage returns at its end.
    line: Vec<u8>,
    returns: usize,
    is_long: bool,
}

impl Output {
    fn add(&mut self, text: &[u8]) {
        let length = text.iter().rposition(|byte| *byte != b'\r').map_or(0, |last| last + 1);
        if length > 0 {
            self.keep_returns();
            self.push(&text[..length]);
        }
        self.returns += text.len() - length;
    }

    fn keep_returns(&mut self) {
        for _ in 0..std::mem::take(&mut self.returns) {
            self.push(b"\r");
        }
    }

    fn push(&mut self, text: &[u8]) {
        self.line.extend_from_slice(text);
        if self.line.len() > LONGEST_LINE {
            self.is_long = true;
            self.feed();
        }
    }

    fn end_line(&mut self) {
        if self.is_long || !is_left_out(&self.line, &self.tags) {
            self.line.push(b'\n');
            self.feed();
        }
        self.line.clear();
        (self.returns, self.is_long) = (0, false);
    }

    /// A line that the test did not end keeps its carriage returns.
    fn end_last_line(&mut self) {
        self.keep_returns();
        if self.is_long || !self.line.is_empty() {
            self.end_line();
        }
    }

    fn feed(&mut self) {
        for search in self.searches.iter_mut().flatten() {
            search.feed(&self.line);
        }
        self.line.clear();
    }
}

fn is_left_out(line: &[u8], tags: &[(String, String)]) -> bool {
    let has_element = |open: &[u8], close: &[u8]| {
        memmem::find(line, open).is_some_and(|start| memmem::find(&line[start..], close).is_some())
    };
    line.contains(&b'<') && tags.iter().any(|(open, close)| has_element(open.as_bytes(), close.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_found(expression: &str, log: &[u8], block: usize) -> bool {
        search(io::BufReader::with_capacity(block, log), &[&expression.to_owned()], Version(3, 22)).unwrap()[0]
    }

    #[test]
    fn lines_are_ended_as_by_ctest_wherever_the_blocks_end() {
        let log = b"a\r\r\nb\rc\0x <CTestLabel>gpu</CTestLabel>\nd\r";
        for block in 1..=log.len() {
            assert!(is_found("^a\nb\rc\nd\r\n$", log, block), "{block}");
        }
        assert!(is_found("^$", b"", 8) && !is_found("^$", b"\n", 8));
    }

    #[test]
    fn a_match_may_span_the_pieces_of_a_long_line() {
        let log = [&b"a"[..], &vec![b'x'; LONGEST_LINE + 9000], b"b\r\n"].concat();
        assert!(is_found("^ax+b\n$", &log, 4096) && !is_found("x\n", &log, 4096));
    }
}
