//! A failed assertion as indented text.

use std::fmt::Write;

use xtask_base::{Exit, Finding, Result, printable};

use crate::console::{self, BAD, DIM};

pub fn render_finding(finding: &Finding, indent: &str) -> String {
    let mut text = String::new();
    for (index, line) in finding.summary.lines().enumerate() {
        let _ = writeln!(text, "{indent}{BAD}{}{BAD:#} {}", if index == 0 { "×" } else { " " }, printable(line));
    }
    for excerpt in &finding.excerpts {
        let gutter = format!("{:>6} | ", excerpt.line);
        let _ = writeln!(text, "{indent}  {DIM}{}:{DIM:#}", printable(&excerpt.label));
        let _ = writeln!(text, "{indent}  {DIM}{gutter}{DIM:#}{}", printable(&excerpt.text));
        let parts =
            excerpt.mark.clone().and_then(|mark| Some((excerpt.text.get(..mark.start)?, excerpt.text.get(mark)?)));
        if let Some((before, inside)) = parts {
            let (margin, carets) = (gutter.len() + before.chars().count(), "^".repeat(inside.chars().count().max(1)));
            let _ = writeln!(text, "{indent}  {:margin$}{BAD}{carets}{BAD:#}", "");
        }
    }
    for line in finding.notes.iter().flat_map(|note| note.lines()) {
        let _ = writeln!(text, "{indent}  {}", printable(line));
    }
    text
}

/// The whole output of a command that only judges `subject`.
pub fn print_findings(subject: &str, findings: &[Finding], json: bool) -> Result<Exit> {
    const MOST_SHOWN: usize = 100;
    if json {
        console::out_json(&serde_json::json!({ "format": 1, "passed": findings.is_empty(), "findings": findings }))?;
    }
    if !findings.is_empty() {
        console::err(console::labelled(BAD, "FAIL", subject));
        for finding in findings.iter().take(MOST_SHOWN) {
            console::err(render_finding(finding, "    "));
        }
        if let Some(more) = findings.len().checked_sub(MOST_SHOWN + 1) {
            console::err(format!("    and {} more\n", more + 1));
        }
    }
    Ok(Exit::success_if(findings.is_empty()))
}
