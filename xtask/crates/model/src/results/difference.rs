//! What differs between two runs, for `report --diff`.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use xtask_base::gist;

use super::{INCOMPLETE, Record, Results};

/// The ids whose outcome differs between two runs.
#[derive(Default, Serialize)]
pub struct Difference<'r> {
    pub newly_failing: Vec<&'r str>,
    pub newly_passing: Vec<&'r str>,
    pub newly_skipped: Vec<&'r str>,
    pub gone: Vec<&'r str>,
    /// What fails the new run outside any case, and did not fail the old one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<&'r str>,
    /// Those that both runs have, with different values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<MetricChange<'r>>,
}

#[derive(Serialize)]
pub struct MetricChange<'r> {
    pub id: &'r str,
    pub name: &'r str,
    pub old: f64,
    pub new: f64,
}

impl<'r> Difference<'r> {
    pub fn between(old: &'r Results, new: &'r Results) -> Self {
        let outcome = |record: &Record| (record.status.is_pass(), record.status.is_failure());
        let mut before: HashMap<&str, _> =
            old.records.iter().map(|record| (record.id.as_str(), outcome(record))).collect();
        let mut difference = Difference::default();
        for record in new.records.iter().filter(|record| before.remove(record.id.as_str()) != Some(outcome(record))) {
            match outcome(record) {
                (true, _) => difference.newly_passing.push(&record.id),
                (_, true) => difference.newly_failing.push(&record.id),
                _ => difference.newly_skipped.push(&record.id),
            }
        }
        difference.gone =
            old.records.iter().map(|record| record.id.as_str()).filter(|id| before.contains_key(id)).collect();
        difference.problems = new_problems(old, new);
        if new.records.is_empty() && !old.records.is_empty() && difference.problems.is_empty() {
            difference.problems.push("the new run has no case");
        }
        let before: HashMap<&str, _> = old.records.iter().map(|record| (record.id.as_str(), &record.metrics)).collect();
        for Record { id, metrics, .. } in &new.records {
            for (name, metric) in metrics {
                if let Some(old) = before.get(id.as_str()).and_then(|old| old.get(name))
                    && old.value != metric.value
                {
                    difference.metrics.push(MetricChange { id, name, old: old.value, new: metric.value });
                }
            }
        }
        difference
    }

    pub fn is_regression(&self) -> bool {
        !self.newly_failing.is_empty() || !self.problems.is_empty()
    }
}

/// A run that was cut short, or that tested nothing, cannot show that nothing newly fails, whatever the old one was.
fn new_problems<'r>(old: &Results, new: &'r Results) -> Vec<&'r str> {
    let old_problems: HashSet<String> = old.problems.iter().map(|problem| gist(problem)).collect();
    let is_new = |problem: &&str| {
        problem.contains(INCOMPLETE) || super::says_nothing_ran(problem) || !old_problems.contains(&gist(problem))
    };
    new.problems.iter().map(String::as_str).filter(is_new).collect()
}
