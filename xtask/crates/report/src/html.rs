//! One self-contained page. It holds the results as JSON, and its script draws only what is on show.

use std::io::{self, Write};

use serde_json::json;
use xtask_model::{Record, Results, SetAside};

use crate::failure::explanation;
use crate::terminal::last_line;

const PAGE: &str = include_str!("page.html");

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    let case = |record: &Record| {
        let outcome = if record.status.is_pass() {
            "passed"
        } else if record.status.is_failure() {
            "failed"
        } else {
            "skipped"
        };
        let detail = if record.status.is_failure() {
            explanation(record)
        } else {
            record.reason.iter().chain(&record.notes).cloned().collect::<Vec<_>>().join("\n")
        };
        json!({
            "id": record.id, "test": record.id_less_target(), "target": record.target, "status": record.status, "outcome": outcome,
            "seconds": record.seconds, "cached": record.cached, "ran": record.ran, "detail": detail, "log": record.log_tail,
        })
    };
    let warnings: Vec<String> = results.set_aside.iter().map(SetAside::describe).collect();
    let data = json!({ "warnings": warnings, "summary": last_line(&results.summary()), "cases": results.records.iter().map(case).collect::<Vec<_>>() });
    // Without a `<`, no text can end the script element that holds it.
    out.write_all(PAGE.replacen("RESULTS", &data.to_string().replace('<', "\\u003c"), 1).as_bytes())
}
