//! What some results prove about each case, whatever was known when they were made.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use xtask_base::{Error, Result, abridged};
use xtask_check::Status;
use xtask_model::{Manifest, Record, Results};

const LONGEST_REASON: usize = 200;

#[derive(Default)]
pub struct Ends<'r> {
    /// For each case that ran: `Passed`, or a failure that can be known.
    pub by_target: BTreeMap<Option<&'r str>, BTreeMap<&'r str, Status>>,
    pub unrecorded: Vec<Unrecorded<'r>>,
}

/// A case that will go on failing runs.
#[derive(Serialize)]
pub struct Unrecorded<'r> {
    pub id: &'r str,
    pub why: String,
}

impl<'r> Ends<'r> {
    /// `parts` may be several runs, such as one for each board.
    pub fn of(parts: &'r [Results], manifest: &Manifest) -> Result<Self> {
        require_whole_runs(parts)?;
        let mut ends = Ends::default();
        let mut disputed = HashSet::new();
        for record in parts.iter().flat_map(|part| &part.records) {
            let Some(end) = record.end_to_record() else {
                if record.status.is_failure() {
                    ends.unrecorded.push(Unrecorded { id: &record.id, why: why_unrecorded(record) });
                }
                continue;
            };
            if let Some(target) = &record.target {
                let unknown =
                    |error: Error| error.help(format!("the results have {}; are they another project's?", record.id));
                manifest.targets.find("target", target).map_err(unknown)?;
            }
            let of_target = ends.by_target.entry(record.target.as_deref()).or_default();
            let first = *of_target.entry(&record.id).or_insert(end);
            if first != end && disputed.insert(record.id.as_str()) {
                let why = format!("the runs disagree ({} and {}); is it \"flaky\"?", first.name(), end.name());
                ends.unrecorded.push(Unrecorded { id: &record.id, why });
            }
        }
        for of_target in ends.by_target.values_mut() {
            of_target.retain(|id, _| !disputed.contains(id));
        }
        Ok(ends)
    }
}

fn why_unrecorded(failure: &Record) -> String {
    let reason = abridged(failure.reason.iter().flat_map(|it| it.lines()).next().unwrap_or_default(), LONGEST_REASON);
    match (&failure.unrecordable, failure.status) {
        (_, Status::Error) => format!("an error is never recorded ({reason})"),
        (_, Status::Xpassed) => format!("its own suite expects a failure ({reason})"),
        (Some(why), _) => why.clone(),
        (None, _) => reason,
    }
}

pub fn require_whole_runs(parts: &[Results]) -> Result<()> {
    if let Some(gap) = Results::first_gap(parts) {
        let error = Error::usage(format!("known results are updated only from whole runs, but {gap}"));
        return Err(error.help("let the run finish, and name the results of all its shards"));
    }
    Ok(())
}
