//! `report --update-known=metrics`: the values that cases measured.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use toml_edit::Key;
use xtask_base::{Error, Result, Span};
use xtask_check::Status;
use xtask_metrics::{figure, unit_key};
use xtask_model::{KnownFile, Manifest, Project, Results};

use super::ends::{recordable, require_whole_runs};
use super::table::{self, Edit};
use super::update::{Change, Rewritten, Update, known_folder};
use crate::console::{GOOD, NOTICE, labelled};

#[derive(Serialize)]
struct MetricChange<'r> {
    id: &'r str,
    variant: &'r str,
    metric: String,
    from: Option<f64>,
    to: f64,
}

impl Change for MetricChange<'_> {
    const SUBJECT: &'static str = "metric";

    fn describe(&self) -> String {
        let now = format!("{}: {} = {}", self.id, self.metric, figure(self.to));
        match self.from {
            Some(from) => labelled(NOTICE, "Changed", &format!("{now} (was {})", figure(from))),
            None => labelled(GOOD, "Added", &now),
        }
    }

    fn count(changes: &[Self]) -> String {
        format!("{} value(s)", changes.len())
    }
}

/// One target's values: by build variant and case, then by name.
type Values<'r> = BTreeMap<(&'r str, &'r str), BTreeMap<String, f64>>;

pub fn update_known_metrics(project: &Project, parts: &[Results], json: bool) -> Result<()> {
    Update::write(known_folder(project)?, values_to_store(parts, &project.manifest)?, rewrite)?
        .print(&project.root, json)
}

/// Of several runs, the last one's value counts.
fn values_to_store<'r>(parts: &'r [Results], manifest: &Manifest) -> Result<BTreeMap<Option<&'r str>, Values<'r>>> {
    require_whole_runs(parts)?;
    let mut by_target: BTreeMap<_, Values<'r>> = BTreeMap::new();
    let records = || recordable(parts);
    // These are measured anew in each run, and a stored time would only change the file at every update.
    let mut references = HashSet::new();
    for (name, metric) in records().flat_map(|record| &record.metrics) {
        references.extend(metric.against.as_deref().map(|target| (Some(target), name)));
    }
    for record in records() {
        let lacks_known_value = record.metrics.values().any(|metric| metric.lacks_known_value());
        if record.status == Status::Error && !lacks_known_value {
            continue;
        }
        let Some(variant) = &record.variant else { continue };
        if let Some(target) = &record.target {
            manifest.targets.find("target", target)?;
        }
        for (name, metric) in record.metrics.iter().filter(|(_, metric)| metric.against.is_none()) {
            if references.contains(&(record.target.as_deref(), name)) && !metric.limits.has_ratio() {
                continue;
            }
            let of_target = by_target.entry(record.target.as_deref()).or_default();
            let values = of_target.entry((variant, &record.id)).or_default();
            values.insert(name.clone(), metric.value);
            values.extend(metric.unit.map(|seconds| (unit_key(name), seconds)));
        }
    }
    if by_target.is_empty() {
        let help =
            "only a case that ran, and went wrong in nothing but its `metrics`, has values; `against` needs none";
        return Err(Error::usage("these results have no metric to store").help(help));
    }
    Ok(by_target)
}

fn rewrite<'r>(mut file: Span, values: Values<'r>) -> Result<Rewritten<MetricChange<'r>>> {
    let known = KnownFile::parse(&file)?.metrics;
    let (mut changes, mut edits) = (Vec::new(), BTreeMap::<&str, Vec<Edit>>::new());
    for ((variant, id), measured) in values {
        let (mut line, before) = (known.of_case(variant, id).cloned().unwrap_or_default(), changes.len());
        for (metric, to) in measured {
            let from = line.insert(metric.clone(), to);
            if from != Some(to) {
                changes.push(MetricChange { id, variant, metric, from, to });
            }
        }
        if changes.len() > before {
            edits.entry(variant).or_default().push(Edit { key: id.to_owned(), value: Some(inline_table(&line)) });
        }
    }
    for (variant, edits) in edits {
        file = table::rewrite(&file, &["metrics", variant], edits)?;
    }
    Ok((!changes.is_empty()).then_some((file, changes)))
}

fn inline_table(values: &BTreeMap<String, f64>) -> String {
    let mut pairs = Vec::new();
    for (name, value) in values {
        // TOML's integers end where 64 bits do.
        let number = if value.abs() < 1e18 { value.to_string() } else { format!("{value:e}") };
        pairs.push(format!("{} = {number}", Key::new(name)));
    }
    format!("{{ {} }}", pairs.join(", "))
}
