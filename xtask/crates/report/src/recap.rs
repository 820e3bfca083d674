//! What a run ends with, since its lines may have scrolled away: skips by reason, failures by cause, and what is new.

use std::collections::{BTreeSet, HashMap, HashSet};

use anstyle::Style;
use xtask_base::{abridged, printable};
use xtask_check::Status;
use xtask_model::{Record, Results};

use crate::causes::Causes;
use crate::console::{BAD, DIM, GOOD, NOTICE, labelled};

/// Of each list.
const MOST_LISTED: usize = 50;
/// In characters.
const LONGEST_REASON: usize = 300;

pub fn label(status: Status) -> (Style, &'static str) {
    match status {
        Status::Selected | Status::Skipped => (NOTICE, "SKIP"),
        Status::Passed => (GOOD, "PASS"),
        Status::Xfailed => (GOOD, "XFAIL"),
        Status::Flaky => (NOTICE, "FLAKY"),
        Status::Failed => (BAD, "FAIL"),
        Status::Xpassed => (BAD, "XPASS"),
        Status::Error => (BAD, "ERROR"),
        Status::Timeout => (BAD, "TIMEOUT"),
        Status::Crashed => (BAD, "CRASH"),
    }
}

/// `update_command` is there if the project has known results.
pub fn recap(results: &Results, causes: &Causes, update_command: Option<&str>) -> String {
    let records = &results.records;
    let mut text = skips_by_reason(records);
    // Another shard may have run such a test.
    if results.setting.shard.is_none() {
        text += &tests_run_nowhere(records);
    }
    let failures: Vec<&Record> = records.iter().filter(|record| record.status.is_failure()).collect();
    let causes = causes.commonest_first();
    let is_grouped = causes.iter().any(|cause| cause.count > 1);
    if is_grouped {
        for cause in causes.iter().take(MOST_LISTED) {
            text += &counted(cause.status, cause.count, &cause.text, &cause.example);
        }
        let others = &causes[causes.len().min(MOST_LISTED)..];
        text += &more(others.iter().map(|cause| cause.count).sum(), &format!(", of {} other cause(s)", others.len()));
    }
    let never_passed = records.iter().filter(|it| it.known == Some(Status::Flaky) && it.ended.is_some());
    text += &section(NOTICE, "known as flaky, and never passed", &Vec::from_iter(never_passed));

    let (new, others): (Vec<&Record>, Vec<&Record>) =
        failures.iter().partition(|record| update_command.is_some() && record.end_to_record().is_some());
    if new.is_empty() && is_grouped {
        return text;
    } else if new.is_empty() {
        return text + &listed(&others);
    }
    let (passes, new_failures): (Vec<&Record>, Vec<&Record>) = new.iter().partition(|record| record.is_new_pass());
    text += &section(BAD, "failure(s) that no entry can excuse", &others);
    text += &section(BAD, "new failure(s)", &new_failures);
    text += &section(GOOD, "new pass(es)", &passes);
    text + &labelled(NOTICE, "To accept", update_command.unwrap_or_default())
}

fn skips_by_reason(records: &[Record]) -> String {
    let mut groups: Vec<(&Record, usize)> = Vec::new();
    let mut places = HashMap::new();
    for record in records.iter().filter(|record| record.status == Status::Skipped) {
        let place = *places.entry(record.reason.as_deref()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((record, 0));
        }
        groups[place].1 += 1;
    }
    groups.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let mut text = String::new();
    for (record, count) in groups.iter().take(MOST_LISTED) {
        text += &counted(Status::Skipped, *count, record.reason.as_deref().unwrap_or_default(), &record.id);
    }
    let others = &groups[groups.len().min(MOST_LISTED)..];
    text + &more(others.iter().map(|(_, count)| count).sum(), &format!(", for {} other reason(s)", others.len()))
}

/// The tests that have targets and were skipped on each. A count of skips by reason does not show them.
fn tests_run_nowhere(records: &[Record]) -> String {
    let is_skipped = |record: &&Record| record.status == Status::Skipped;
    // A case that an early end kept from starting has the command that runs it.
    let skips = records.iter().filter(is_skipped).filter(|record| record.target.is_some() && record.repeat.is_none());
    let mut rows: BTreeSet<String> = skips.map(Record::id_less_target).collect();
    if rows.is_empty() {
        return String::new();
    }
    let test_of = |row: &str| row.split('[').next().unwrap_or(row).to_owned();
    let mut tests_that_ran = HashSet::new();
    for record in records.iter().filter(|record| !is_skipped(record)) {
        let row = record.id_less_target();
        rows.remove(&row);
        tests_that_ran.insert(test_of(&row));
    }
    // A test of which no row ran is named once.
    let name_of = |row: String| if tests_that_ran.contains(&test_of(&row)) { row } else { test_of(&row) };
    let names: BTreeSet<String> = rows.into_iter().map(name_of).collect();
    if names.is_empty() {
        return String::new();
    }
    let mut text = format!("{NOTICE}{} test(s) ran on no target:{NOTICE:#}\n", names.len());
    for name in names.iter().take(MOST_LISTED) {
        text += &labelled(NOTICE, "SKIP", name);
    }
    text + &more(names.len().saturating_sub(MOST_LISTED), "")
}

fn counted(status: Status, count: usize, why: &str, example: &str) -> String {
    let (style, label) = label(status);
    // A skip's reason is shown nowhere else, and may end with how to install what it lacks.
    let why = if status == Status::Skipped { why.replace('\n', " ") } else { abridged(why, LONGEST_REASON) };
    let lead = if count > 1 { "such as " } else { "" };
    labelled(style, label, &format!("{count} × {why}"))
        + &format!("{:11} {DIM}{lead}{}{DIM:#}\n", "", printable(example))
}

fn section(style: Style, title: &str, records: &[&Record]) -> String {
    if records.is_empty() {
        return String::new();
    }
    format!("{style}{} {title}:{style:#}\n{}", records.len(), listed(records))
}

fn listed(records: &[&Record]) -> String {
    let mut text = String::new();
    for record in records.iter().take(MOST_LISTED) {
        let (style, label) = label(record.status);
        text += &labelled(style, label, &record.id);
    }
    text + &more(records.len().saturating_sub(MOST_LISTED), "")
}

fn more(count: usize, remark: &str) -> String {
    if count == 0 { String::new() } else { labelled(DIM, "", &format!("and {count} more{remark}")) }
}
