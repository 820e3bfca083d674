//! Tells a program that never started from one that started and failed.
//!
//! A shell, a launcher or the dynamic loader exits in the program's place, so the exit code alone does not say.

use xtask_check::last_lines_in_full;
use xtask_model::Traces;

/// What shells, `env` and the loader say when they exit with 126 or 127, in lower case.
const COMPLAINTS: [&str; 8] = [
    "error while loading shared libraries",
    "symbol lookup error",
    "relocation error",
    "not found",
    "no such file or directory",
    "permission denied",
    "exec format error",
    "cannot execute",
];

/// Why the program never started, if the end of its log shows that. `words` are its command.
pub fn failure_to_start(words: &[String], traces: &Traces<'_>) -> Option<String> {
    if ![1, 126, 127].contains(&traces.code) {
        return None;
    }
    let last = last_lines_in_full(traces.log, 1).pop()?;
    let lower = last.to_lowercase();
    let is_complaint = if traces.code == 1 {
        let lacks_symbol_version = lower.contains(": version `") && lower.contains("' not found (required by ");
        // `cmake -E env` prints the bare cause.
        let is_cmake_tool = matches!(words, [cmake, flag, ..] if cmake.ends_with("cmake") && flag == "-E");
        lacks_symbol_version || is_cmake_tool && ["no such file or directory", "permission denied"].contains(&&*lower)
    } else {
        COMPLAINTS.iter().any(|complaint| lower.contains(complaint))
    };
    is_complaint.then(|| format!("a program could not start (exit code {}): {last}", traces.code))
}
