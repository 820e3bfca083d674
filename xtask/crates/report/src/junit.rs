//! JUnit XML, in the form that Jenkins and GitLab read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use xtask_check::{Status, last_lines_in_full};
use xtask_model::{Record, Results};

use crate::failure::explanation;

/// Of a log's end. CI servers hold the whole report in memory.
const LINES_OF_A_FAILURE: usize = 1000;
const LINES_OF_A_PASS: usize = 100;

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
    format!(
        r#"tests="{}" failures="{}" errors="{}" skipped="{}" time="{seconds:.3}""#,
        records.len(),
        count("failure"),
        count("error"),
        count("skipped")
    )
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

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    let split = |record: &Record| {
        record.id.split_once("::").map(|(suite, name)| (escape(suite), escape(name))).unwrap_or_default()
    };
    let mut suites: BTreeMap<String, Vec<&Record>> = BTreeMap::new();
    for record in &results.records {
        suites.entry(split(record).0).or_default().push(record);
    }
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"xtask\" {}>",
        totals(&Vec::from_iter(&results.records))
    )?;
    for (suite, records) in suites {
        writeln!(out, r#"  <testsuite name="{suite}" {}>"#, totals(&records))?;
        for record in records {
            writeln!(
                out,
                r#"    <testcase classname="{suite}" name="{}" time="{:.3}">"#,
                split(record).1,
                record.seconds
            )?;
            write_properties(record, out)?;
            let message = escape(record.reason.as_deref().unwrap_or_default());
            match mark(record.status) {
                Some("skipped") => writeln!(out, r#"      <skipped message="{message}"/>"#)?,
                Some(element) => {
                    let (kind, text) = (serde_json::json!(record.status), escape(&explanation(record)));
                    writeln!(out, r#"      <{element} type={kind} message="{message}">{text}</{element}>"#)?;
                }
                None => {}
            }
            let count = if record.status.is_failure() { LINES_OF_A_FAILURE } else { LINES_OF_A_PASS };
            let lines = record.log.iter().map(|log| last_lines_in_full(log, count)).find(|lines| !lines.is_empty());
            // The log may have stayed on another machine.
            if let Some(lines) = Some(lines.as_ref().unwrap_or(&record.log_tail)).filter(|lines| !lines.is_empty()) {
                writeln!(out, "      <system-out>{}\n</system-out>", escape(&lines.join("\n")))?;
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
