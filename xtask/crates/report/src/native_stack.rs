//! Shows where a case crashed or hung, and shortens the backtraces that programs print themselves.

use xtask_base::{abridged, files, printable};
use xtask_check::{Frame, drop_gdb_remarks, is_printed_frame};
use xtask_model::Record;

const FRAMES_SHOWN: usize = 12;
const FOREIGN_FRAMES_SHOWN: usize = 4;
const THREADS_SHOWN: usize = 8;
const LONGEST_FUNCTION: usize = 120;
/// Of a program's own backtrace.
const PRINTED_FRAMES_KEPT: usize = 4;

/// Plain lines. The project's own frames come first.
pub fn describe_stacks(record: &Record) -> Vec<String> {
    let mut lines = Vec::from_iter(record.stack_remark.clone());
    if record.threads.is_empty() && !record.stack.is_empty() {
        lines.push("stack:".to_owned());
        lines.extend(describe(&record.stack));
    }
    for threads in record.threads.iter().take(THREADS_SHOWN) {
        lines.push(if threads.count == 1 { "1 thread:".to_owned() } else { format!("{} threads:", threads.count) });
        lines.extend(describe(&threads.stack));
    }
    let others: usize = record.threads.iter().skip(THREADS_SHOWN).map(|threads| threads.count).sum();
    if others > 0 {
        lines.push(format!("and {others} more thread(s), which --json has"));
    }
    lines.into_iter().map(printable).collect()
}

fn describe(stack: &[Frame]) -> Vec<String> {
    let own = Vec::from_iter(stack.iter().filter(|frame| frame.own));
    // A recursion is one line.
    let runs = Vec::from_iter(own.chunk_by(|one, next| one == next));
    let mut lines = Vec::new();
    for run in runs.iter().take(FRAMES_SHOWN) {
        let times = if run.len() > 1 { format!(" ({} times)", run.len()) } else { String::new() };
        lines.push(format!("  {} at {}{times}", function_of(run[0]), place_of(run[0])));
    }
    if runs.len() > FRAMES_SHOWN {
        lines.push(format!("  … {} more", runs.len() - FRAMES_SHOWN));
    }
    let mut inner = Vec::from_iter(stack.iter().take_while(|frame| !frame.own));
    if inner.iter().any(|frame| frame.function.is_some()) {
        inner.retain(|frame| frame.function.is_some());
    }
    inner.dedup_by(|one, next| one.function == next.function && one.module == next.module);
    let shown = inner
        .iter()
        .take(FOREIGN_FRAMES_SHOWN)
        .map(|it| format!("{} ({})", function_of(it), files::name_of(&it.module)));
    if !inner.is_empty() {
        let more = if inner.len() > FOREIGN_FRAMES_SHOWN { ", …" } else { "" };
        lines.push(format!("  innermost, outside the project: {}{more}", Vec::from_iter(shown).join(", ")));
    }
    lines
}

fn function_of(frame: &Frame) -> String {
    let function = frame.function.as_deref().unwrap_or("?");
    // A C++ function's parameters are long, and its line tells more.
    let name = function.split_once('(').filter(|(_, rest)| frame.line.is_some() && !rest.contains('('));
    abridged(name.map_or(function, |(name, _)| name), LONGEST_FUNCTION)
}

fn place_of(frame: &Frame) -> String {
    match (&frame.file, frame.line) {
        (Some(file), Some(line)) => format!("{file}:{line}"),
        _ => frame.module.display().to_string(),
    }
}

/// The innermost function of the project that is not itself a way to abort.
pub fn top_function(record: &Record) -> Option<String> {
    let is_helper = |frame: &Frame| {
        let name = frame.function.as_deref().unwrap_or_default().to_lowercase();
        ["abort", "assert", "panic", "fatal"]
            .iter()
            .any(|word| name.split('(').next().is_some_and(|it| it.contains(word)))
    };
    let mut own = record.stack.iter().filter(|frame| frame.own && frame.function.is_some());
    own.clone().find(|frame| !is_helper(frame)).or(own.next()).map(function_of)
}

/// Keeps the innermost frames of each, so that the message before a backtrace stays in sight.
pub fn shorten_printed_backtraces(lines: &mut Vec<String>) {
    drop_gdb_remarks(lines);
    let mut kept = Vec::new();
    for run in lines.chunk_by(|one, next| is_printed_frame(one) && is_printed_frame(next)) {
        if run.len() <= PRINTED_FRAMES_KEPT + 1 {
            kept.extend_from_slice(run);
        } else {
            kept.extend_from_slice(&run[..PRINTED_FRAMES_KEPT]);
            kept.push(format!("  ... {} more frame(s) in the log", run.len() - PRINTED_FRAMES_KEPT));
        }
    }
    *lines = kept;
}
