//! What some results prove about each case, whatever was known when they were made.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use xtask_base::{Error, Result, abridged};
use xtask_check::{Status, is_part_of_cause};
use xtask_model::{Manifest, Record, Results};

const LONGEST_REASON: usize = 200;

#[derive(Default)]
pub struct Ends<'r> {
    pub by_target: BTreeMap<Option<&'r str>, BTreeMap<&'r str, Ending<'r>>>,
    pub unrecorded: Vec<Unrecorded<'r>>,
}

#[derive(Clone, Copy)]
pub enum Ending<'r> {
    /// `Passed`, or a failure that can be known, with its cause.
    Ran(Status, Option<&'r str>),
    /// The case no longer exists.
    Gone,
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
        for record in recordable(parts) {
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
            let own = (end, record.cause.as_deref());
            if let Ending::Ran(status, cause) = *of_target.entry(&record.id).or_insert(Ending::Ran(own.0, own.1))
                && let Some(why) = disagreement((status, cause), own)
                && disputed.insert(record.id.as_str())
            {
                ends.unrecorded.push(Unrecorded { id: &record.id, why });
            }
        }
        for of_target in ends.by_target.values_mut() {
            of_target.retain(|id, _| !disputed.contains(id));
        }
        let mut gone = parts.iter().flat_map(|part| &part.setting.gone).peekable();
        if gone.peek().is_some() {
            // Another machine may have the case after all.
            let ids: HashSet<&str> = parts.iter().flat_map(|part| &part.records).map(|it| it.id.as_str()).collect();
            for entry in gone.filter(|entry| !ids.contains(entry.id.as_str())) {
                if let Some(target) = &entry.target {
                    manifest.targets.find("target", target)?;
                }
                ends.by_target.entry(entry.target.as_deref()).or_default().insert(&entry.id, Ending::Gone);
            }
        }
        Ok(ends)
    }
}

/// All records but the cases that were found in an unsound program, such as one that loaded the wrong library.
pub fn recordable(parts: &[Results]) -> impl Iterator<Item = &Record> {
    let with_found_cases = parts.iter().flat_map(|part| part.records.chunk_by(|_, next| next.found_in.is_some()));
    with_found_cases.flat_map(|records| if records[0].unrecordable.is_some() { &records[..1] } else { records })
}

fn disagreement(one: (Status, Option<&str>), other: (Status, Option<&str>)) -> Option<String> {
    match (one.1, other.1) {
        _ if one.0 != other.0 => {
            Some(format!("the runs disagree ({} and {}); is it \"flaky\"?", one.0.name(), other.0.name()))
        }
        (Some(one), Some(other)) if !is_part_of_cause(one, other) => {
            Some(format!("the runs disagree on its cause (`{one}` and `{other}`); write a part that both have"))
        }
        _ => None,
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
