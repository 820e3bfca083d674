//! A failed case in one screen: what was expected, what was seen, where the log is, and how to repeat it.

use std::fmt::Write;

use xtask_base::printable;
use xtask_model::{Record, Smallest};

use crate::console::{DIM, NOTICE, labelled, without_styles};
use crate::finding::render_finding;
use crate::native_stack::describe_stacks;

const INDENT: &str = "    ";
const LINES_SHOWN: usize = 15;
const LONGEST_COMMAND: usize = 600;

pub fn render_failure(record: &Record, shows_log: bool) -> String {
    let mut text: String = record.findings.iter().map(|finding| render_finding(finding, INDENT)).collect();
    for line in describe_stacks(record) {
        let _ = writeln!(text, "{INDENT}{line}");
    }
    let tail = &record.log_tail
        [if shows_log { record.log_tail.len().saturating_sub(LINES_SHOWN) } else { record.log_tail.len() }..];
    if !tail.is_empty() {
        let _ = writeln!(text, "{INDENT}{DIM}the log ends with:{DIM:#}");
        for line in tail {
            text += &format!("{INDENT}  {DIM}|{DIM:#} {line}\n");
        }
    }
    let mut field = |name: &str, value: &str| text += &format!("{INDENT}{DIM}{name:>5}:{DIM:#} {}\n", printable(value));
    if let Some(repeat) = &record.repeat {
        field("test", &format!("{}:{}", repeat.file.display(), repeat.line));
        for step in repeat.steps.iter().filter(|step| step.len() <= LONGEST_COMMAND && !step.contains('\n')) {
            field("ran", step);
        }
    }
    if let Some(dir) = &record.dir {
        field("dir", &dir.to_string_lossy());
    }
    if let Some(log) = &record.log {
        field("log", &log.to_string_lossy());
    }
    if let Some(repeat) = &record.repeat {
        field("rerun", &repeat.command);
    }
    text + "\n"
}

/// What shrinking has made of a failed case.
pub fn render_smallest(failed_id: &str, smallest: &Smallest) -> String {
    let Smallest { id, row, command, log, runs, caveat, .. } = smallest;
    let mut text = labelled(NOTICE, "Smallest", id);
    let mut field = |name: &str, value: &str| text += &labelled(DIM, &format!("{name}:"), value);
    field("like", &format!("{failed_id}; found in {runs} run(s)"));
    if let Some(caveat) = caveat {
        field("but", caveat);
    }
    if let Some(log) = log {
        field("log", &log.to_string_lossy());
    }
    field("run", command);
    field("keep", &format!("rows = [{row}]"));
    text
}

/// A failure as plain text, less the log.
pub fn explanation(record: &Record) -> String {
    let smallest = record.smallest.as_ref().map(|smallest| render_smallest(&record.id, smallest));
    let text = without_styles(&(render_failure(record, false) + &smallest.unwrap_or_default()));
    text.trim_end().lines().map(|line| line.strip_prefix(INDENT).unwrap_or(line)).collect::<Vec<_>>().join("\n")
}
