//! Finds the own text of Rust's test harness in a log. A panic's message counts as the test's.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use xtask_check::Pattern;

const OWN_TEXT: &str = concat!(
    r"(^(?:running 1 test|[.F]|failures:)\s*$|test result: .* [0-9]+ passed; .*",
    r"|^test \S+ has been running for over .*|^note: run with `RUST_BACKTRACE=.*)",
);

static PATTERN: LazyLock<Pattern> = LazyLock::new(|| Pattern::new(OWN_TEXT).expect("the pattern is valid"));

/// `name` is the test's, as its binary knows it.
pub fn find_own_text(name: &str, line: &[u8]) -> Option<Range<usize>> {
    if PATTERN.matches_line(line) {
        return Some(PATTERN.first_group(line)?.0);
    }
    let start = memmem::find(line, name.as_bytes())?;
    let end = start + name.len();
    match (&line[..start], line[end..].trim_ascii_end()) {
        (b"    ", b"") | (b"---- ", b" stdout ----") => Some(0..line.len()),
        (_, b" --- FAILED") => Some(start..line.len()),
        _ => {
            let thread = format!("thread '{name}'");
            memmem::find(line, thread.as_bytes()).map(|start| start..start + thread.len())
        }
    }
}
