//! Tells a program that never started from one that started and failed.
//!
//! A shell, a launcher or the dynamic loader exits in the program's place, so the exit code alone does not say.

use std::path::Path;

use crate::tail::last_lines_in_full;

/// How shells, `env` and the loader exit when they cannot run a program, or cannot find it.
pub const CANNOT_START: [i32; 2] = [126, 127];
/// A trap or a launcher may say more after the complaint.
const LINES_READ: usize = 20;

/// In lower case. With any exit code: a pipeline or a launcher may put another in the place of the shell's.
const SURE_SIGNS: [&str; 7] = [
    ": command not found",
    ": bad interpreter",
    ": cannot execute",
    ": error while loading shared libraries",
    "' not found (required by ",
    ": can't open file '",
    ": could not open '/lib",
];
/// Ordinary programs say these too, so they count only in the last line, and with one of [`CANNOT_START`].
const WEAK_SIGNS: [&str; 6] = [
    "symbol lookup error",
    "relocation error",
    "not found",
    "no such file or directory",
    "permission denied",
    "exec format error",
];

/// Why the command never started, if its exit code and the last of its `lines` agree on that.
pub fn failure_to_start(code: i32, lines: &[String]) -> Option<String> {
    let last = lines.last()?;
    let is_complaint = match code {
        126 | 127 => has_any(last, &SURE_SIGNS) || has_any(last, &WEAK_SIGNS),
        // The loader exits so for a symbol version that it lacks.
        1 => last.contains(": version `") && last.contains("' not found (required by "),
        _ => false,
    };
    is_complaint.then(|| describe(code, last))
}

/// Like [`failure_to_start`], but any program of a script counts. For a case that a failure would make green.
pub fn trace_of_failure_to_start(code: i32, lines: &[String]) -> Option<String> {
    if code == 0 {
        return None;
    }
    let is_shells =
        |line: &str| line.contains(": line ") && has_any(line, &WEAK_SIGNS[3..]) || line.ends_with(": not found");
    match lines.iter().rfind(|line| has_any(line, &SURE_SIGNS) || is_shells(line)) {
        Some(line) => Some(describe(code, line)),
        None => CANNOT_START.contains(&code).then(|| describe(code, "that is a shell's code for it")),
    }
}

/// The lines to give to the functions above.
pub fn closing_lines(log: &Path) -> Vec<String> {
    last_lines_in_full(log, LINES_READ)
}

fn has_any(line: &str, signs: &[&str]) -> bool {
    let line = line.to_lowercase();
    signs.iter().any(|sign| line.contains(sign))
}

fn describe(code: i32, complaint: &str) -> String {
    format!("a program could not start (exit code {code}): {complaint}")
}
