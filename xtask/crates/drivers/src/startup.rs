//! Tells a test program that never started from one that started and failed.

use xtask_check::{closing_lines, failure_to_start};
use xtask_model::Traces;

/// Why the program never started, if the end of its log shows that. `words` are its command.
pub fn never_started(words: &[String], traces: &Traces<'_>) -> Option<String> {
    if traces.code == 0 {
        return None;
    }
    let lines = closing_lines(traces.log);
    // `cmake -E env` prints the bare cause, and exits with 1.
    if matches!(words, [cmake, flag, ..] if cmake.ends_with("cmake") && flag == "-E")
        && let Some(last) = lines.last()
        && ["no such file or directory", "permission denied"].contains(&last.to_lowercase().as_str())
    {
        return Some(format!("a program could not start (exit code {}): {last}", traces.code));
    }
    failure_to_start(traces.code, &lines)
}
