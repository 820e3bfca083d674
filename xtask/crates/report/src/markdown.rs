//! The support table: tests by target, with totals. It has no times or paths, so it changes only when a result does.

use std::collections::HashMap;
use std::io::{self, Write};

use xtask_check::Status;
use xtask_model::{Record, Results};

/// The rows of totals.
const KINDS: [&str; 4] = ["Passed", "Known failures", "Other failures", "Skipped"];

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    let mut targets: Vec<Option<&str>> = Vec::new();
    let mut rows: Vec<(String, Vec<Option<&Record>>)> = Vec::new();
    let mut places = HashMap::new();
    for record in &results.records {
        if !targets.contains(&record.target.as_deref()) {
            targets.push(record.target.as_deref());
        }
    }
    targets.sort_by_key(Option::is_none);
    let mut totals = vec![[0; KINDS.len()]; targets.len()];
    for record in &results.records {
        let column = targets.iter().position(|target| *target == record.target.as_deref()).unwrap_or_default();
        let test = record.id_less_target();
        let place = *places.entry(test.clone()).or_insert(rows.len());
        if place == rows.len() {
            rows.push((test, vec![None; targets.len()]));
        }
        rows[place].1[column] = Some(record);
        totals[column][kind_of(record)] += 1;
    }

    write_row(out, "Test", targets.iter().map(|target| target.map_or("no target".to_owned(), literal)))?;
    write_row(out, "---", targets.iter().map(|_| "---".to_owned()))?;
    for (kind, name) in KINDS.iter().enumerate() {
        write_row(out, &format!("**{name}**"), totals.iter().map(|counts| format!("**{}**", counts[kind])))?;
    }
    write_row(out, "**Total**", totals.iter().map(|counts| format!("**{}**", counts.iter().sum::<usize>())))?;
    for (test, records) in rows {
        write_row(out, &literal(&test), records.iter().map(|record| record.map_or(String::new(), cell)))?;
    }
    Ok(())
}

fn write_row(out: &mut dyn Write, first: &str, cells: impl Iterator<Item = String>) -> io::Result<()> {
    write!(out, "| {first} |")?;
    for cell in cells {
        write!(out, " {cell} |")?;
    }
    writeln!(out)
}

/// A place in [`KINDS`]. What works is supported, whatever was expected of it.
fn kind_of(record: &Record) -> usize {
    match record.status {
        Status::Passed | Status::Flaky | Status::Xpassed => 0,
        Status::Xfailed => 1,
        Status::Failed | Status::Error | Status::Timeout | Status::Crashed => 2,
        Status::Skipped | Status::Selected => 3,
    }
}

fn cell(record: &Record) -> String {
    match record.status {
        Status::Xfailed if record.ended.is_some() => {
            format!("{} (known)", record.known.unwrap_or(Status::Failed).name())
        }
        Status::Xfailed => "failed (known)".to_owned(),
        Status::Xpassed => "**passed (unexpected)**".to_owned(),
        status if status.is_failure() => format!("**{}**", status.name()),
        status => status.name().to_owned(),
    }
}

/// Text that no renderer takes for a link, a tag, a mention or the end of a cell.
fn literal(text: &str) -> String {
    let is_harmless = |c: char| c.is_alphanumeric() || "_-+.,:/=[]".contains(c);
    if text.chars().all(is_harmless) {
        return format!("`{text}`");
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if c.is_control() {
            escaped.push(char::REPLACEMENT_CHARACTER);
        } else if c.is_ascii_punctuation() {
            escaped += &format!("&#{};", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    format!("<code>{escaped}</code>")
}
