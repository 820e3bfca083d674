//! JUnit XML, in the form that Jenkins and GitLab read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use xtask_base::abridged;
use xtask_check::{Status, last_lines_in_full};
use xtask_model::{Record, Results};

use crate::failure::explanation;

/// Of a log's end. CI servers hold the whole report in memory.
const LINES_OF_A_FAILURE: usize = 1000;
const LINES_OF_A_PASS: usize = 100;
/// In bytes. GitLab reads only files below 30 MB, and shows no test at all of a larger one.
const LARGEST_REPORT: usize = 29_000_000;
/// In characters, of a message and of an explanation, however many failures there are.
const LEAST_SHOWN: usize = 100;
const LOG_TAGS: [&str; 2] = ["      <system-out>", "\n</system-out>\n"];

/// Text for an element or an attribute. XML 1.0 has no way of writing most control characters.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\n' | '\t' => escaped.push(c),
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// The element that marks a case which did not simply pass.
fn mark(status: Status) -> Option<&'static str> {
    match status {
        Status::Error => Some("error"),
        Status::Skipped => Some("skipped"),
        _ => status.is_failure().then_some("failure"),
    }
}

fn totals(records: &[&Record]) -> String {
    let count = |element| records.iter().filter(|record| mark(record.status) == Some(element)).count();
    let seconds = records.iter().fold(0.0, |sum, record| sum + record.seconds);
    let (tests, failures, errors, skipped) = (records.len(), count("failure"), count("error"), count("skipped"));
    format!(r#"tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}" time="{seconds:.3}""#)
}

fn write_properties(record: &Record, out: &mut dyn Write) -> io::Result<()> {
    if record.metrics.is_empty() {
        return Ok(());
    }
    writeln!(out, "      <properties>")?;
    for (name, metric) in &record.metrics {
        for (suffix, value) in [("", Some(metric.value)), (".reference", metric.reference), (".ratio", metric.ratio)] {
            if let Some(value) = value {
                writeln!(out, r#"        <property name="{}{suffix}" value="{value}"/>"#, escape(name))?;
            }
        }
    }
    writeln!(out, "      </properties>")
}

/// A case's suite and name, escaped.
fn split_id(record: &Record) -> (String, String) {
    record.id.split_once("::").map(|(suite, name)| (escape(suite), escape(name))).unwrap_or_default()
}

/// A case's element up to its log, with at most `most` characters of its message and of its explanation.
fn opening(record: &Record, most: usize) -> io::Result<Vec<u8>> {
    let (mut out, (suite, name)) = (Vec::new(), split_id(record));
    writeln!(out, r#"    <testcase classname="{suite}" name="{name}" time="{:.3}">"#, record.seconds)?;
    write_properties(record, &mut out)?;
    let message = || escape(&abridged(record.reason.as_deref().unwrap_or_default(), most));
    match mark(record.status) {
        Some("skipped") => writeln!(out, r#"      <skipped message="{}"/>"#, message())?,
        Some(element) => {
            let (kind, text) = (serde_json::json!(record.status), escape(&abridged(&explanation(record), most)));
            writeln!(out, r#"      <{element} type={kind} message="{}">{text}</{element}>"#, message())?;
        }
        None => {}
    }
    Ok(out)
}

/// The opening of each case's element, and how many bytes of the report they leave.
fn openings(records: &[Record]) -> io::Result<(Vec<Vec<u8>>, usize)> {
    const CLOSING: usize = "    </testcase>\n".len();
    let mut most = 1 << 20;
    loop {
        let openings: Vec<Vec<u8>> = records.iter().map(|record| opening(record, most)).collect::<io::Result<_>>()?;
        let size: usize = openings.iter().map(|opening| opening.len() + CLOSING).sum();
        if size <= LARGEST_REPORT || most == LEAST_SHOWN {
            return Ok((openings, LARGEST_REPORT.saturating_sub(size)));
        }
        most = (most / 8).max(LEAST_SHOWN);
    }
}

/// The end of each case's log, escaped, within `room` bytes in all. Failures share the room first, and evenly.
fn logs(records: &[Record], mut room: usize) -> Vec<String> {
    let mut logs = vec![String::new(); records.len()];
    for (is_failure, count) in [(true, LINES_OF_A_FAILURE), (false, LINES_OF_A_PASS)] {
        let mut places: Vec<usize> = (0..records.len()).collect();
        places.retain(|place| records[*place].status.is_failure() == is_failure);
        // What a short log leaves of its share goes to the longer ones.
        places
            .sort_by_cached_key(|place| records[*place].log.as_ref().and_then(|log| Some(log.metadata().ok()?.len())));
        for (done, &place) in places.iter().enumerate() {
            let tags = LOG_TAGS[0].len() + LOG_TAGS[1].len();
            logs[place] = end_of_log(&records[place], count, (room / (places.len() - done)).saturating_sub(tags));
            if !logs[place].is_empty() {
                room -= logs[place].len() + tags;
            }
        }
    }
    logs
}

fn end_of_log(record: &Record, count: usize, room: usize) -> String {
    let lines = record.log.as_ref().map(|log| last_lines_in_full(log, count)).unwrap_or_default();
    // The log may have stayed on another machine.
    let text = escape(&if lines.is_empty() { &record.log_tail } else { &lines }.join("\n"));
    if text.len() <= room {
        return text;
    }
    let end = &text[text.ceil_char_boundary(text.len() - room)..];
    // It starts with a whole line, or else after an entity that may have been cut in two.
    let whole = end.split_once('\n').or_else(|| end.split_once(';'));
    whole.map_or(end, |(_, rest)| rest).to_owned()
}

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    let mut suites: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (place, record) in results.records.iter().enumerate() {
        suites.entry(split_id(record).0).or_default().push(place);
    }
    let (openings, room) = openings(&results.records)?;
    let logs = logs(&results.records, room);
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<testsuites name="xtask" {}>"#, totals(&Vec::from_iter(&results.records)))?;
    for (suite, places) in suites {
        let records = Vec::from_iter(places.iter().map(|place| &results.records[*place]));
        writeln!(out, r#"  <testsuite name="{suite}" {}>"#, totals(&records))?;
        for place in places {
            out.write_all(&openings[place])?;
            if !logs[place].is_empty() {
                write!(out, "{}{}{}", LOG_TAGS[0], logs[place], LOG_TAGS[1])?;
            }
            writeln!(out, "    </testcase>")?;
        }
        writeln!(out, "  </testsuite>")?;
    }
    if !results.set_aside.is_empty() {
        let lines: Vec<String> = results.set_aside.iter().map(|device| escape(&device.describe())).collect();
        writeln!(out, r#"  <testsuite name="xtask devices" {}>"#, totals(&[]))?;
        writeln!(out, "    <system-err>{}\n</system-err>\n  </testsuite>", lines.join("\n"))?;
    }
    writeln!(out, "</testsuites>")
}

#[cfg(test)]
mod tests {
    use xtask_check::Verdict;

    use super::*;

    fn record(status: Status, lines: usize) -> Record {
        let log_tail = (0..lines).map(|line| format!("<line {line}>")).collect();
        Record { log_tail, ..Record::bare("s::a", Verdict::new(status, "why")) }
    }

    #[test]
    fn logs_fit_their_room_and_failures_keep_theirs_first() {
        let records = [record(Status::Passed, 50), record(Status::Failed, 20), record(Status::Passed, 50)];
        let whole_failure = escape(&records[1].log_tail.join("\n"));
        for room in (0..2500).step_by(7) {
            let logs = logs(&records, room);
            let tags = logs.iter().filter(|log| !log.is_empty()).count() * LOG_TAGS.concat().len();
            assert!(logs.concat().len() + tags <= room);
            assert!(logs[1] == whole_failure || logs[0].is_empty() && logs[2].is_empty(), "{room}");
            assert!(logs.iter().all(|log| log.matches('&').count() == log.matches(';').count()), "{logs:?}");
        }
        assert!(logs(&records, 900)[0].ends_with("&lt;line 49&gt;"));
    }
}
