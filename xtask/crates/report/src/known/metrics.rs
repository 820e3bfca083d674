//! `report --update-known=metrics`: writes what cases measured into the known files.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use xtask_base::files::{self, Lock};
use xtask_base::{Error, Result, Span};
use xtask_check::Status;
use xtask_metrics::figure;
use xtask_model::{KnownFile, Manifest, Results, Versioned};

use super::ends::require_whole_runs;
use super::table::{self, Edit, Line, quoted};
use super::{NEW_FILE, by_file, known_folder, write_like_the_old};
use crate::console::{self, Console, GOOD, NOTICE, labelled};

/// What an update did.
#[derive(Serialize)]
pub struct MetricsUpdate<'r> {
    files: Vec<FileUpdate<'r>>,
}

#[derive(Serialize)]
struct FileUpdate<'r> {
    path: PathBuf,
    changes: Vec<Change<'r>>,
    #[serde(skip)]
    text: String,
}

#[derive(Serialize)]
struct Change<'r> {
    id: &'r str,
    variant: &'r str,
    metric: &'r str,
    from: Option<f64>,
    to: f64,
}

/// One target's values: by build variant, then by case, then by name.
type Values<'r> = BTreeMap<&'r str, BTreeMap<&'r str, BTreeMap<&'r str, f64>>>;

impl<'r> MetricsUpdate<'r> {
    /// No file is written unless all can be read and rewritten.
    pub fn apply(manifest: &Manifest, parts: &'r [Results]) -> Result<Self> {
        let folder = known_folder(manifest)?;
        let by_target = values_to_store(parts, manifest)?;
        files::create_dir(folder)?;
        let _lock = Lock::wait_or_warn(folder, &Console);
        let mut updates = Vec::new();
        for (path, of_targets) in by_file(folder, by_target) {
            let mut values = Values::new();
            for (variant, cases) in of_targets.into_iter().flatten() {
                values.entry(variant).or_default().extend(cases);
            }
            updates.push(FileUpdate::plan(path, &values)?);
        }
        updates.retain(|update| !update.changes.is_empty());
        for update in &updates {
            write_like_the_old(&update.path, &update.text)?;
        }
        Ok(MetricsUpdate { files: updates })
    }

    /// Paths are shown from `root`.
    pub fn print(&self, root: &Path, json: bool) -> Result<()> {
        if json {
            return console::out_json(&Versioned::new(self));
        }
        let mut text = String::new();
        for file in &self.files {
            for Change { id, metric, from, to, .. } in &file.changes {
                let now = format!("{id}: {metric} = {}", figure(*to));
                text += &match from {
                    Some(from) => labelled(NOTICE, "Changed", &format!("{now} (was {})", figure(*from))),
                    None => labelled(GOOD, "Added", &now),
                };
            }
            let path = file.path.strip_prefix(root).unwrap_or(&file.path).display();
            text += &labelled(GOOD, "Wrote", &format!("{path}: {} value(s)", file.changes.len()));
        }
        if self.files.is_empty() {
            text += &labelled(GOOD, "Unchanged", "these results change no known metric");
        }
        console::out(text)
    }
}

/// Of several runs, the last one's value counts.
fn values_to_store<'r>(parts: &'r [Results], manifest: &Manifest) -> Result<BTreeMap<Option<&'r str>, Values<'r>>> {
    require_whole_runs(parts)?;
    let mut by_target: BTreeMap<_, Values<'r>> = BTreeMap::new();
    let records = || parts.iter().flat_map(|part| &part.records);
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
            let of_variant = by_target.entry(record.target.as_deref()).or_default().entry(variant).or_default();
            of_variant.entry(&record.id).or_default().insert(name, metric.value);
        }
    }
    if by_target.is_empty() {
        let help =
            "only a case that ran, and went wrong in nothing but its `metrics`, has values; `against` needs none";
        return Err(Error::usage("these results have no metric to store").help(help));
    }
    Ok(by_target)
}

impl<'r> FileUpdate<'r> {
    fn plan(path: PathBuf, values: &Values<'r>) -> Result<Self> {
        let old = if path.symlink_metadata().is_ok() { Span::read(&path)? } else { Span::of(&path, "") };
        let mut text = if old.text().trim().is_empty() { NEW_FILE } else { old.text() }.to_owned();
        let mut changes = Vec::new();
        for (variant, cases) in values {
            let known = KnownFile::parse(&Span::of(&path, text.as_str()))?.metrics;
            let mut edits = Vec::new();
            for (id, measured) in cases {
                let (mut line, before) = (known.of_case(variant, id).cloned().unwrap_or_default(), changes.len());
                for (&metric, &to) in measured {
                    let from = line.insert(metric.to_owned(), to);
                    if from != Some(to) {
                        changes.push(Change { id, variant, metric, from, to });
                    }
                }
                if changes.len() > before {
                    edits.push(Edit { key: (*id).to_owned(), value: Some(inline_table(&line)) });
                }
            }
            if !edits.is_empty() {
                let table = known.tables.get(*variant);
                let lines =
                    table.iter().flat_map(|it| &it.lines).map(|it| Line { key: &it.id, value: &it.values.span });
                let name = format!("metrics.{}", key(variant));
                text = table::rewrite(&text, &name, table.map(|it| &it.header), &Vec::from_iter(lines), edits)?;
            }
        }
        // A new header may clash with a table that is written in another form.
        KnownFile::parse(&Span::of(&path, text.as_str()))?;
        Ok(FileUpdate { path, changes, text })
    }
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_bare { name.to_owned() } else { quoted(name) }
}

fn inline_table(values: &BTreeMap<String, f64>) -> String {
    let mut pairs = Vec::new();
    for (name, value) in values {
        // TOML's integers end where 64 bits do.
        let number = if value.abs() < 1e18 { value.to_string() } else { format!("{value:e}") };
        pairs.push(format!("{} = {number}", key(name)));
    }
    format!("{{ {} }}", pairs.join(", "))
}
