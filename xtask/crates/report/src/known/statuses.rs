//! `report --update-known`: the entries that say how cases ended.

use std::collections::BTreeMap;

use serde::Serialize;
use xtask_base::{Result, Span, toml_string};
use xtask_check::Status;
use xtask_model::{KnownEntry, KnownFile, Project, Results, key_for_id};

use super::ends::{Ending, Ends};
use super::table::{self, Edit};
use super::update::{Change, Rewritten, Update, known_folder};
use crate::console::{BAD, GOOD, NOTICE, labelled};

/// A case's own entry, before and after.
#[derive(Serialize)]
struct StatusChange<'r> {
    id: &'r str,
    from: Option<Status>,
    to: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'r str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    gone: bool,
}

impl Change for StatusChange<'_> {
    const SUBJECT: &'static str = "file";

    fn describe(&self) -> String {
        let (id, cause) = (self.id, self.cause.map_or(String::new(), |cause| format!(": {cause}")));
        match (self.from.map(Status::name), self.to.map(Status::name)) {
            (None, to) => labelled(BAD, "Added", &format!("{id} = {}{cause}", to.unwrap_or_default())),
            (Some(_), None) if self.gone => labelled(GOOD, "Removed", &format!("{id} (there is no such case now)")),
            (Some(from), None) => labelled(GOOD, "Removed", &format!("{id} (was {from})")),
            (Some(from), Some(to)) => labelled(NOTICE, "Changed", &format!("{id} = {to} (was {from}){cause}")),
        }
    }

    fn count(changes: &[Self]) -> String {
        let added = changes.iter().filter(|change| change.from.is_none()).count();
        let removed = changes.iter().filter(|change| change.to.is_none()).count();
        format!("{added} added, {} changed, {removed} removed", changes.len() - added - removed)
    }
}

pub fn update_known_statuses(project: &Project, parts: &[Results], json: bool) -> Result<()> {
    let folder = known_folder(project)?;
    let Ends { by_target, unrecorded } = Ends::of(parts, &project.manifest)?;
    Update { unrecorded: Some(unrecorded), ..Update::write(folder, by_target, rewrite)? }.print(&project.root, json)
}

fn rewrite<'r>(file: Span, ends: BTreeMap<&'r str, Ending<'r>>) -> Result<Rewritten<StatusChange<'r>>> {
    let known = KnownFile::parse(&file)?;
    let changes = Vec::from_iter(ends.into_iter().filter_map(|(id, end)| change_for(&known, id, end)));
    if changes.is_empty() && known.entries.is_sorted_by_key(|entry| entry.key.as_str()) {
        return Ok(None);
    }
    let mut edits = Vec::new();
    for StatusChange { id, to, cause, .. } in &changes {
        let value = to.map(|status| match cause {
            Some(cause) => format!("{{ status = \"{}\", cause = {} }}", status.name(), toml_string(cause)),
            None => toml_string(status.name()),
        });
        edits.push(Edit { key: key_for_id(id), value });
    }
    Ok(Some((table::rewrite(&file, &["status"], edits)?, changes)))
}

fn change_for<'r>(file: &KnownFile, id: &'r str, ending: Ending<'r>) -> Option<StatusChange<'r>> {
    let (own, pattern) = file.own_and_pattern(id);
    let from = own.map(|entry| entry.status.value);
    let Ending::Ran(end, cause) = ending else {
        return own.map(|_| StatusChange { id, from, to: None, cause: None, gone: true });
    };
    let agrees = |entry: Option<&KnownEntry>| match entry {
        None => end == Status::Passed,
        Some(entry) if end == Status::Passed => entry.status.value == end,
        Some(entry) => entry.status.value == end && entry.excuses(end, cause),
    };
    let deciding = own.or(pattern);
    // People write `flaky` and `skipped`, and one run disproves neither.
    if agrees(deciding) || deciding.is_some_and(|entry| matches!(entry.status.value, Status::Flaky | Status::Skipped)) {
        return None;
    }
    let (to, cause) = if agrees(pattern) { (None, None) } else { (Some(end), cause) };
    // Such a cause could not be read back.
    let cause = cause.filter(|cause| cause.contains(char::is_alphabetic));
    Some(StatusChange { id, from, to, cause, gone: false })
}
