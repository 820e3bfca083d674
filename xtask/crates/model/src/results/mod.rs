//! A run's results as a whole: read back from disk, merged across shards, and compared with another run's.

mod history;
mod record;
mod shard;
mod store;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xtask_base::{Error, IoContext, Result};
use xtask_check::{Status, Verdict};

pub use self::history::History;
use self::record::Footer;
pub use self::record::{Document, Outage, Placement, RESULTS_FORMAT, Record, Repeat, Summary, Versioned};
pub use self::shard::{Shard, Share};
pub use self::store::{DONE_NAME, RESULTS_NAME, RunStore};
use crate::device::SetAside;

/// How the problem of a run that was cut short begins.
pub const INCOMPLETE: &str = "the run is incomplete";
const LOST: &str = "it has no result: the run was killed, or is still going";

/// The first line of `results.jsonl`, which has `ids`, or the whole document of `test --json`, which has `cases`.
#[derive(Deserialize)]
struct Head {
    format: u32,
    #[serde(default)]
    shard: Option<Share>,
    ids: Option<Vec<String>>,
    cases: Option<Vec<Record>>,
    #[serde(default)]
    problems: Vec<String>,
    #[serde(default)]
    set_aside: Vec<SetAside>,
}

#[derive(Clone, Default)]
pub struct Results {
    /// In plan order.
    pub records: Vec<Record>,
    /// What fails the run, but belongs to no case.
    pub problems: Vec<String>,
    pub set_aside: Vec<SetAside>,
    pub share: Option<Share>,
}

impl Results {
    /// Reads a run's folder, its `results.jsonl` or the output of `test --json`. A case without a result is an error.
    pub fn load(path: &Path) -> Result<Results> {
        let file = if path.is_dir() { &path.join(RESULTS_NAME) } else { path };
        let bytes = std::fs::read(file).cannot("read", file)?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let unreadable = |why: String| {
            Error::usage(format!("{} holds no results that this release can read: {why}", file.display()))
        };
        let mut values = serde_json::Deserializer::from_slice(bytes);
        let head = Head::deserialize(&mut values).map_err(|error| unreadable(error.to_string()))?;
        let (mut problems, mut set_aside) = (head.problems, head.set_aside);
        let records = match (head.format, head.cases, head.ids) {
            (0 | 2.., ..) => {
                return Err(unreadable(format!("its format is {}", head.format)).help("use a later backend-xtask"));
            }
            (_, Some(cases), _) => {
                values.end().map_err(|error| unreadable(error.to_string()).help("give each run a file of its own"))?;
                cases
            }
            (_, _, Some(ids)) => {
                let mut finished = HashMap::new();
                // A killed run may end in half a line.
                let lines = values.into_iter::<Value>().take_while(|line| !line.as_ref().is_err_and(|it| it.is_eof()));
                for (index, line) in lines.enumerate() {
                    let read = line.and_then(|line| match line.get("problems") {
                        Some(_) => serde_json::from_value(line).map(|ending: Footer| {
                            problems.extend(ending.problems);
                            set_aside.extend(ending.set_aside);
                        }),
                        None => serde_json::from_value(line).map(|it: Record| drop(finished.insert(it.id.clone(), it))),
                    });
                    read.map_err(|error| unreadable(format!("result {}: {error}", index + 1)))?;
                }
                let lost = Verdict::new(Status::Error, LOST);
                ids.iter().map(|id| finished.remove(id).unwrap_or_else(|| Record::bare(id, lost.clone()))).collect()
            }
            _ => return Err(unreadable("it has no cases".to_owned())),
        };
        if records.iter().any(|record| record.status == Status::Selected) {
            Err(unreadable("it is a list of cases that have not run".to_owned()))
        } else {
            Ok(Results { records, problems, set_aside, share: head.shard })
        }
    }

    /// Whatever keeps the parts from being exactly one run is a problem of the whole.
    pub fn merge(parts: Vec<Results>) -> Results {
        let mut problems = shard_problems(&Vec::from_iter(parts.iter().filter_map(|part| part.share.as_ref())));
        let mut by_id: HashMap<String, ((usize, usize), Record)> = HashMap::new();
        let of_parts: Vec<String> = parts.iter().flat_map(|part| part.problems.clone()).collect();
        let set_aside = parts.iter().flat_map(|part| part.set_aside.clone()).collect();
        for Results { records, share, .. } in parts {
            for (index, record) in records.into_iter().enumerate() {
                let place = (
                    share.as_ref().and_then(|share| share.places.get(index).copied()).unwrap_or(usize::MAX),
                    by_id.len(),
                );
                match by_id.get_mut(&record.id) {
                    None => drop(by_id.insert(record.id.clone(), (place, record))),
                    Some((_, earlier)) => {
                        if problems.is_empty() {
                            problems.push(format!("the case {} is repeated", record.id));
                        }
                        // A repeat must not hide a failure.
                        *earlier = if earlier.status.is_failure() { earlier.clone() } else { record };
                    }
                }
            }
        }
        problems.extend(of_parts);
        Results {
            records: BTreeMap::from_iter(by_id.into_values()).into_values().collect(),
            problems,
            set_aside,
            share: None,
        }
    }

    /// Why `parts` are not whole runs. They may be several, each in shards of its own.
    pub fn first_gap(parts: &[Results]) -> Option<String> {
        let mut plans: BTreeMap<&str, Vec<&Share>> = BTreeMap::new();
        for part in parts {
            if let Some(problem) = part.problems.iter().find(|problem| problem.contains(INCOMPLETE)) {
                return Some(problem.clone());
            }
            if let Some(record) = part.records.iter().find(|record| record.reason.as_deref() == Some(LOST)) {
                return Some(format!(
                    "{INCOMPLETE}: it was killed, or is still going, and {} has no result",
                    record.id
                ));
            }
            if let Some(share) = &part.share {
                plans.entry(&share.plan).or_default().push(share);
            }
        }
        plans.values().find_map(|shares| shard_problems(shares).into_iter().next())
    }

    pub fn has_only_skips(&self) -> bool {
        !self.records.is_empty() && self.records.iter().all(|record| record.status == Status::Skipped)
    }

    pub fn is_success(&self) -> bool {
        self.problems.is_empty() && !self.records.iter().any(|record| record.status.is_failure())
    }

    /// For reports that know only cases, and must not be green.
    pub fn with_problems_as_cases(&self) -> Cow<'_, Results> {
        let mut results = Cow::Borrowed(self);
        for (index, problem) in self.problems.iter().enumerate() {
            let id = format!("xtask::problem_{}", index + 1);
            results.to_mut().records.push(Record::bare(&id, Verdict::new(Status::Error, problem)));
        }
        results
    }

    pub fn summary(&self) -> Summary {
        let mut summary =
            Summary { cached: self.records.iter().filter(|record| record.cached).count(), ..Summary::default() };
        for record in &self.records {
            summary.count(record.status);
        }
        summary
    }
}

/// What keeps `shares` from being all the shards of one plan.
fn shard_problems(shares: &[&Share]) -> Vec<String> {
    let mut problems = Vec::new();
    if let Some(first) = shares.first() {
        if shares.iter().any(|share| (share.shard.count, &share.plan) != (first.shard.count, &first.plan)) {
            problems.push("the shards split different plans; give all the same selection, N and --timings".to_owned());
        }
        for index in 1..=first.shard.count {
            match shares.iter().filter(|share| share.shard.index == index).count() {
                1 => {}
                0 => problems.push(format!("shard {index}/{} is missing", first.shard.count)),
                times => problems
                    .push(format!("shard {index}/{} is repeated: it was given {times} times", first.shard.count)),
            }
        }
    }
    problems
}

/// The ids whose outcome differs between two runs.
#[derive(Default, Serialize)]
pub struct Difference<'r> {
    pub newly_failing: Vec<&'r str>,
    pub newly_passing: Vec<&'r str>,
    pub newly_skipped: Vec<&'r str>,
    pub gone: Vec<&'r str>,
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
}
