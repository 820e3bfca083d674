//! A failed assertion as indented text.

use std::fmt::Write;

use super::console::{BAD, DIM};
use crate::check::{Finding, printable};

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
