//! What `list` prints.

use std::collections::BTreeMap;

use xtask_base::{Result, printable};
use xtask_check::Status;
use xtask_model::{Case, Document, RESULTS_FORMAT, Record, Setting, Summary};
use xtask_plan::Selected;

use crate::console::{self, DIM, NOTICE};

/// Makes each record as it is written, so that a long list is never held twice.
struct Streamed<'s, 'p>(&'s [Case<'p>]);

impl serde::Serialize for Streamed<'_, '_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|case| Record::of(case).masked()))
    }
}

pub fn print_listing(selected: &Selected<'_>, json: bool) -> Result<()> {
    const LINES_PER_WRITE: usize = 1000;
    let mut summary = Summary { deselected: selected.deselected.values().sum(), ..Summary::default() };
    for case in &selected.cases {
        summary.count(if case.skip.is_some() { Status::Skipped } else { Status::Selected });
    }
    if json {
        let cases = Streamed(&selected.cases);
        return console::out_masked_json(&Document {
            format: RESULTS_FORMAT,
            cases,
            summary: &summary,
            deselected: &selected.deselected,
            problems: &[],
            set_aside: &[],
            coverage: None,
            setting: &Setting { shard: selected.share.clone(), ..Setting::default() },
        });
    }
    for cases in selected.cases.chunks(LINES_PER_WRITE) {
        let mut text = String::new();
        for case in cases {
            text.push_str(&printable(case.id.as_str()));
            if let Some(skip) = &case.skip {
                text +=
                    &format!("  {NOTICE}skipped:{NOTICE:#} {DIM}{}{DIM:#}", printable(skip.reason.replace('\n', " ")));
            }
            if let Some(reasons) = describe_affected_by(&case.affected_by) {
                text += &format!("  {DIM}because {}{DIM:#}", printable(reasons));
            }
            text.push('\n');
        }
        console::out(text)?;
    }
    let deselected = describe_deselected(&selected.deselected).map_or(String::new(), |text| format!(", {text}"));
    console::err(format!("{} selected, {} skipped{deselected}\n", summary.selected, summary.skipped));
    Ok(())
}

/// The first reason, and how many follow.
pub fn describe_affected_by(reasons: &[String]) -> Option<String> {
    let (first, others) = reasons.split_first()?;
    Some(if others.is_empty() { first.clone() } else { format!("{first} (and {} more)", others.len()) })
}

pub fn describe_deselected(by_rule: &BTreeMap<&'static str, usize>) -> Option<String> {
    let rules: Vec<String> = by_rule.iter().map(|(rule, count)| format!("{count} by {rule}")).collect();
    (!rules.is_empty()).then(|| format!("{} deselected ({})", by_rule.values().sum::<usize>(), rules.join(", ")))
}
