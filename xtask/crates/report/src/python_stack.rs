//! Shortens the stacks that Python prints on a crash. They start with the innermost frame, so a log's end would lose it.

use std::path::Path;

use xtask_check::{is_printed_frame, last_lines};

use crate::native_stack::shorten_printed_backtraces;

/// Enough for fifty threads at the hundred frames that Python prints of each.
const LINES_SEARCHED: usize = 5000;
const FRAMES_SHOWN: usize = 10;
const RUNNER_PATHS: [&str; 5] = ["/_pytest/", "/pluggy/", "/xtask_pytest/", "/run_pytest.py", "<frozen "];

/// The last `count` lines of a log, with only the innermost frames of the thread that crashed.
pub fn log_tail(log: &Path, count: usize) -> Vec<String> {
    let tail = last_lines(log, count);
    if !tail.iter().any(|line| is_frame(line) || is_printed_frame(line)) {
        return tail;
    }
    let mut lines = last_lines(log, LINES_SEARCHED);
    shorten_last_dump(&mut lines);
    shorten_printed_backtraces(&mut lines);
    lines.split_off(lines.len().saturating_sub(count))
}

/// The function that was running, from a tail that [`log_tail`] has shortened.
pub fn crashed_function(log_tail: &[String]) -> Option<&str> {
    let heading = log_tail.iter().rposition(|line| is_heading(line))?;
    let frame = log_tail.get(heading + 1).filter(|line| line.starts_with("  File \""))?;
    Some(frame.rsplit_once(" in ")?.1)
}

fn is_frame(line: &str) -> bool {
    line.starts_with("  File \"") || line.starts_with("  Binary file \"")
}

fn is_heading(line: &str) -> bool {
    line.ends_with("(most recent call first):")
}

fn is_in_dump(line: &str) -> bool {
    let is_remark =
        ["  ...", "  <", "  Garbage-collecting", "Extension modules: "].iter().any(|it| line.starts_with(it));
    line.is_empty() || is_heading(line) || is_frame(line) || is_remark
}

fn shorten_last_dump(lines: &mut Vec<String>) {
    let Some(last) = lines.iter().rposition(|line| is_heading(line)) else { return };
    let start = lines[..last].iter().rposition(|line| !is_in_dump(line)).map_or(0, |before| before + 1);
    let end = lines[last..].iter().position(|line| !is_in_dump(line)).map_or(lines.len(), |length| last + length);
    let dump = &lines[start..end];
    // A thread that Python does not know has no stack here. The main thread's comes last.
    let current = dump.iter().rposition(|line| line.starts_with("Current thread 0x"));
    let heading =
        current.or_else(|| dump.iter().rposition(|line| line.starts_with("Thread 0x"))).unwrap_or(last - start);

    let frames: Vec<&String> =
        dump[heading + 1..].iter().take_while(|line| !is_heading(line)).filter(|line| is_frame(line)).collect();
    let mut shown = vec![dump[heading].clone()];
    for (depth, frame) in frames.iter().enumerate() {
        let is_runners = depth > 0 && RUNNER_PATHS.iter().any(|path| frame.contains(path));
        if !is_runners && shown.len() <= FRAMES_SHOWN {
            shown.push((*frame).clone());
        }
    }
    let left_out = dump.iter().filter(|line| is_frame(line)).count() - (shown.len() - 1);
    if left_out > 0 {
        shown.push(format!("  ... {left_out} more frame(s) in the log"));
    }
    lines.splice(start..end, shown);
}
