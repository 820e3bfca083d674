//! The end of a log, for people to read.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use xtask_base::{abridged, printable};

use crate::lines::strip_decoration;

/// In characters. An error may come at either end of a long line.
const LONGEST_SHOWN: usize = 300;
const BYTES_PER_LINE: u64 = 1024;

/// Fit to be shown anywhere.
pub fn last_lines(log: &Path, count: usize) -> Vec<String> {
    last_lines_in_full(log, count).iter().map(|line| printable(abridged(line, LONGEST_SHOWN))).collect()
}

pub fn last_lines_in_full(log: &Path, count: usize) -> Vec<String> {
    let window = count as u64 * BYTES_PER_LINE;
    let mut tail = Vec::new();
    let _ = File::open(log).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(window)))?;
        file.take(window).read_to_end(&mut tail)
    });
    let mut lines = Vec::new();
    for line in tail.split(|byte| *byte == b'\n') {
        lines.extend(final_states(line));
    }
    while lines.last().is_some_and(String::is_empty) {
        lines.pop();
    }
    lines.split_off(lines.len().saturating_sub(count))
}

/// What a line held between its CRs. Of a progress bar, which is drawn again and again, only the last state is kept.
fn final_states(line: &[u8]) -> Vec<String> {
    let letters = |text: &str| text.chars().filter(char::is_ascii_alphabetic).collect::<String>();
    let mut states: Vec<String> = Vec::new();
    for state in line.split(|byte| *byte == b'\r') {
        let mut state = state.to_owned();
        let length = strip_decoration(&mut state);
        let state = String::from_utf8_lossy(state[..length].trim_ascii_end()).into_owned();
        match states.last_mut() {
            Some(_) if state.is_empty() => {}
            Some(last) if last.is_empty() || letters(last) == letters(&state) => *last = state,
            _ => states.push(state),
        }
    }
    states
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_is_shown_once_and_hides_nothing() {
        let states = final_states(b"warning: slow\r 1%|# | batch\r99%|##| batch\r      \r\x1b[31mError: lost\x1b[0m\r");
        assert_eq!(states, ["warning: slow", "99%|##| batch", "Error: lost"]);
        assert_eq!(final_states(b"\r"), [""]);
    }
}
