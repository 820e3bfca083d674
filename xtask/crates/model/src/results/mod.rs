//! A run's results as a whole: read back from disk, merged across shards, and compared with another run's.

mod difference;
mod history;
mod record;
mod run_info;
mod shard;
mod store;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xtask_base::{Error, Exit, IoContext, Result, files};
use xtask_check::{Status, Verdict};
use xtask_coverage::Coverage;

pub use self::difference::Difference;
pub use self::history::{History, Pass};
use self::record::Footer;
pub use self::record::{Document, Outage, Placement, RESULTS_FORMAT, Record, Repeat, Smallest, Summary, Versioned};
pub use self::run_info::RunInfo;
use self::shard::shard_problems;
pub use self::shard::{Shard, Share, untested_bundle};
pub use self::store::{DONE_NAME, RESULTS_NAME, RunStore};
use crate::device::SetAside;

/// How the problem of a run that was cut short begins.
pub const INCOMPLETE: &str = "the run is incomplete";
/// How the problem of a run in which no case ran begins.
pub const NOTHING_RAN: &str = "NOTHING WAS TESTED";
/// How the problem of a run whose artifact was replaced ends.
pub const NOT_ONE_BUILD: &str = "they did not all test one build";
const KILLED: &str = "the run was killed, or is still going";

/// What is known of a run before its first case starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    /// Older releases wrote none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Share>,
    /// `--no-tests=pass`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allows_no_tests: bool,
    /// The known entries whose tests no longer exist.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<GoneEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GoneEntry {
    pub target: Option<String>,
    pub id: String,
}

/// The first line of `results.jsonl`, which has `ids`, or the whole document of `test --json`, which has `cases`.
#[derive(Deserialize)]
struct Head {
    format: u32,
    #[serde(flatten)]
    setting: Setting,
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
    pub setting: Setting,
    pub coverage: Option<Arc<Coverage>>,
}

impl Results {
    /// Reads a run's folder, its `results.jsonl` or the output of `test --json`. A case without a result is an error.
    pub fn load(path: &Path) -> Result<Results> {
        let file = if path.is_dir() { &path.join(RESULTS_NAME) } else { path };
        let bytes = std::fs::read(file).cannot("read", file)?;
        let bytes = files::without_bom(&bytes);
        let killed = format!("{INCOMPLETE}: {KILLED}");
        if bytes.is_empty() && file.ends_with(RESULTS_NAME) {
            return Ok(Results { problems: vec![killed], ..Results::default() });
        }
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
                let (mut finished, mut found, mut has_footer) = (HashMap::new(), Vec::new(), false);
                let mut smallest = BTreeMap::new();
                // A killed run may end in half a line.
                let lines = values.into_iter::<Value>().take_while(|line| !line.as_ref().is_err_and(|it| it.is_eof()));
                for (index, line) in lines.enumerate() {
                    let read = line.and_then(|line| match line.get("problems") {
                        Some(_) => serde_json::from_value(line).map(|ending: Footer| {
                            has_footer = true;
                            problems.extend(ending.problems);
                            set_aside.extend(ending.set_aside);
                            smallest.extend(ending.smallest);
                        }),
                        None => serde_json::from_value(line).map(|record: Record| match record.found_in {
                            Some(_) => found.push(record),
                            None => drop(finished.insert(record.id.clone(), record)),
                        }),
                    });
                    read.map_err(|error| unreadable(format!("result {}: {error}", index + 1)))?;
                }
                // Even if every case has its result, a teardown may have been about to fail.
                if !has_footer || ids.iter().any(|id| !finished.contains_key(id)) {
                    problems.push(killed);
                }
                let lost = Verdict::new(Status::Error, format!("it has no result: {KILLED}"));
                let mut records = found;
                records
                    .extend(ids.iter().map(|id| finished.remove(id).unwrap_or_else(|| Record::bare(id, lost.clone()))));
                sort_as_planned(&mut records, ids.iter().map(String::as_str));
                for record in &mut records {
                    record.smallest = smallest.remove(&record.id).or(record.smallest.take());
                }
                records
            }
            _ => return Err(unreadable("it has no cases".to_owned())),
        };
        if records.iter().any(|record| record.status == Status::Selected) {
            Err(unreadable("it is a list of cases that have not run".to_owned()))
        } else {
            let coverage = if file.ends_with(RESULTS_NAME) { Coverage::load(&file.with_file_name(""))? } else { None };
            Ok(Results { records, problems, set_aside, setting: head.setting, coverage: coverage.map(Arc::new) })
        }
    }

    /// Whatever keeps the parts from being exactly one run is a problem of the whole.
    pub fn merge(parts: Vec<Results>) -> Results {
        let mut problems = shard_problems(&Vec::from_iter(parts.iter().flat_map(|part| &part.setting.shard)));
        if problems.is_empty() && Results::first_gap(&parts).is_none() {
            let shares = parts.iter().flat_map(|part| &part.setting.shard);
            let mut untested = BTreeSet::from_iter(shares.flat_map(|share| &share.bundles));
            for name in parts.iter().flat_map(|part| &part.records).flat_map(|record| &record.bundles) {
                untested.remove(name);
            }
            problems.extend(untested.into_iter().map(|name| untested_bundle(name)));
        }
        let coverage = merge_coverage(&parts, &mut problems);
        let allows_no_tests = parts.iter().all(|part| part.setting.allows_no_tests);
        let run = RunInfo::of_all(&Vec::from_iter(parts.iter().map(|part| part.setting.run.as_ref())));
        let mut by_id: HashMap<String, ((usize, usize), Record)> = HashMap::new();
        let of_parts: Vec<String> = parts.iter().flat_map(|part| part.problems.clone()).collect();
        let set_aside = parts.iter().flat_map(|part| part.set_aside.clone()).collect();
        for Results { records, setting: Setting { shard: share, .. }, .. } in parts {
            let mut planned = 0_usize;
            for record in records {
                // Found cases follow their program, and share its place.
                planned += usize::from(record.found_in.is_none());
                let index = planned.saturating_sub(1);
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
        let mut records: Vec<Record> = BTreeMap::from_iter(by_id.into_values()).into_values().collect();
        // Each shard has shrunk its own failures, mostly to the same case.
        let mut smallest_ids = BTreeSet::new();
        for record in &mut records {
            record.smallest.take_if(|smallest| !smallest_ids.insert(smallest.id.clone()));
        }
        let setting = Setting { run, allows_no_tests, ..Setting::default() };
        Results { records, problems, set_aside, setting, coverage }
    }

    /// Why `parts` are not whole runs. They may be several, each in shards of its own.
    pub fn first_gap(parts: &[Results]) -> Option<String> {
        let mut plans: BTreeMap<&str, Vec<&Share>> = BTreeMap::new();
        for part in parts {
            if let Some(problem) = part.problems.iter().find(|problem| problem.contains(INCOMPLETE)) {
                return Some(problem.clone());
            }
            if let Some(share) = &part.setting.shard {
                plans.entry(&share.plan).or_default().push(share);
            }
        }
        plans.values().find_map(|shares| shard_problems(shares).into_iter().next())
    }

    pub fn has_only_skips(&self) -> bool {
        !self.records.is_empty() && self.records.iter().all(|record| record.status == Status::Skipped)
    }

    /// Makes it a problem if every case was skipped. One shard leaves that to the merged run.
    pub fn require_tests(&mut self) {
        let is_judged = !self.setting.allows_no_tests && self.setting.shard.is_none();
        if is_judged && self.has_only_skips() && self.problems.is_empty() {
            self.problems.push(format!("{NOTHING_RAN}: every selected case was skipped"));
        }
    }

    /// `report --no-tests=pass`.
    pub fn allow_no_tests(&mut self) {
        self.setting.allows_no_tests = true;
        self.problems.retain(|problem| !says_nothing_ran(problem));
    }

    pub fn exit(&self) -> Exit {
        if self.is_success() {
            Exit::Success
        } else if self.summary().failed == 0 && self.problems.iter().all(|problem| says_nothing_ran(problem)) {
            Exit::NoCases
        } else {
            Exit::Failed
        }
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

/// Also holds the shards together to the minimums, to which none was held alone.
fn merge_coverage(parts: &[Results], problems: &mut Vec<String>) -> Option<Arc<Coverage>> {
    let (mut merged, mut has_shards) = (None, false);
    for part in parts {
        let share = part.setting.shard.as_ref().filter(|share| share.counts_coverage);
        has_shards |= share.is_some();
        if let Some(coverage) = &part.coverage {
            problems.extend(merged.get_or_insert_with(Coverage::default).add(coverage).err());
        } else if let Some(share) = share {
            let index = share.shard.index;
            problems.push(format!("the coverage of shard {index} is missing; name its whole `--run-dir` folder"));
        }
    }
    if let Some(coverage) = &merged
        && has_shards
        && problems.is_empty()
    {
        problems.extend(coverage.shortfalls());
    }
    merged.map(Arc::new)
}

/// Puts records into the order of the planned `ids`, with each program's found cases behind it.
pub fn sort_as_planned<'i>(records: &mut [Record], ids: impl Iterator<Item = &'i str>) {
    let places: HashMap<&str, usize> = ids.zip(0..).collect();
    let place = |record: &Record| places.get(record.found_in.as_deref().unwrap_or(&record.id)).copied();
    records.sort_by_cached_key(|record| (place(record), record.found_in.is_some()));
}

pub fn says_nothing_ran(problem: &str) -> bool {
    problem.starts_with(NOTHING_RAN)
}
