//! One target's known file, and the failures that its entries expect.

use std::collections::HashMap;

use xtask_base::{Error, Result, Span, Spanned};
use xtask_check::{ExpectedFailure, Source, Status};

use super::metrics::KnownMetrics;
use super::patterns::{Key, Patterns, is_id_below};
use crate::manifest::check_version;
use crate::syntax::{Node, Value};

const STATUSES: [Status; 6] =
    [Status::Failed, Status::Crashed, Status::Timeout, Status::Flaky, Status::Passed, Status::Skipped];
const TABLES: [&str; 3] = ["version", "status", "metrics"];
const ENTRY_KEYS: [&str; 2] = ["status", "cause"];

#[derive(Debug, Default)]
pub struct KnownFile {
    /// In written order.
    pub entries: Vec<KnownEntry>,
    pub metrics: KnownMetrics,
    /// Places among `entries`.
    whole_ids: HashMap<String, usize>,
    patterns: Patterns,
}

/// A line of `[status]`.
#[derive(Debug)]
pub struct KnownEntry {
    pub key: Spanned<String>,
    /// Its span is that of the line's whole value.
    pub status: Spanned<Status>,
    /// Without one, the entry excuses any cause.
    pub cause: Option<String>,
}

impl KnownFile {
    pub fn parse(text: &Span) -> Result<KnownFile> {
        let document = Node::from_toml(text)?;
        check_version(&document)?;
        let mut file = KnownFile::default();
        for (name, node) in document.into_entries()? {
            match name.as_str() {
                "version" => {}
                "status" => file.read_statuses(node)?,
                "metrics" => file.metrics = KnownMetrics::read(&node)?,
                _ if name.contains("::") || name.contains('*') => {
                    return Err(name.span.error("this entry is in no table").help("put a line `[status]` above it"));
                }
                _ => return Err(Error::unknown("key", &name, TABLES).at(&name.span)),
            }
        }
        Ok(file)
    }

    fn read_statuses(&mut self, table: Node) -> Result<()> {
        let mut patterns = Vec::new();
        for (key, node) in table.into_entries()? {
            match Key::parse(&key) {
                Key::Id(id) => drop(self.whole_ids.insert(id, self.entries.len())),
                Key::Pattern(pieces) => patterns.push((self.entries.len(), pieces)),
            }
            let (status, cause) = read_entry(&node)?;
            self.entries.push(KnownEntry { key, status: Spanned { value: status, span: node.span }, cause });
        }
        // Between patterns of one length the text decides, so that sorting the file changes nothing.
        patterns.sort_by_cached_key(|(place, _)| {
            let key = &self.entries[*place].key.value;
            (std::cmp::Reverse(key.chars().count()), key.clone())
        });
        self.patterns = Patterns::new(patterns)?;
        Ok(())
    }

    /// The places of all entries that match, of which the first decides: a whole id, then the longest pattern.
    pub fn matches(&self, id: &str) -> Vec<usize> {
        let mut places = self.patterns.matches(id);
        // A pattern that spells the id, which then has a `*`, is that id too.
        places.sort_by_key(|place| self.entries[*place].key.value != id);
        places.splice(..0, self.whole_ids.get(id).copied());
        places
    }

    /// The entry that is for this case alone, and the pattern that would decide without it.
    pub fn own_and_pattern(&self, id: &str) -> (Option<&KnownEntry>, Option<&KnownEntry>) {
        let mut entries = self.matches(id).into_iter().map(|place| &self.entries[place]);
        let own = if self.whole_ids.contains_key(id) { entries.next() } else { None };
        (own, entries.next())
    }
}

/// `"failed"`, or `{ status = "failed", cause = "…" }`.
fn read_entry(node: &Node) -> Result<(Status, Option<String>)> {
    let Value::Table(keys) = &node.value else { return Ok((read_status(node)?, None)) };
    if let Some((key, _)) = keys.iter().find(|(key, _)| !ENTRY_KEYS.contains(&key.as_str())) {
        return Err(Error::unknown("key", key, ENTRY_KEYS).at(&key.span).help("an id with a `.` needs quotes"));
    }
    let status = read_status(node.get("status").ok_or_else(|| node.span.error("the key `status` is missing"))?)?;
    let Some(cause) = node.get("cause") else { return Ok((status, None)) };
    let text = cause.string("a cause in quotes")?;
    if matches!(status, Status::Passed | Status::Skipped) {
        return Err(cause.span.error(format!("`{}` has no cause", status.name())).help("put the reason in a comment"));
    } else if !text.contains(char::is_alphabetic) {
        return Err(cause.span.error("this cause has no word").help("to excuse any cause, write only the status"));
    }
    Ok((status, Some(text.to_owned())))
}

fn read_status(node: &Node) -> Result<Status> {
    let word = node.string("a status in quotes, such as \"failed\"")?;
    if let Some(status) = STATUSES.into_iter().find(|status| status.name() == word) {
        return Ok(status);
    }
    let error = node.span.error(format!("`{word}` is no status that can be known"));
    Err(if word == Status::Error.name() {
        error.help("an `error` proves nothing, so no entry excuses it; repair it, or write \"skipped\"")
    } else {
        error.help(format!("write one of {}", STATUSES.map(Status::name).join(", ")))
    })
}

impl KnownEntry {
    pub fn file_name(&self) -> String {
        self.key.span.source.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The one id that it is for, unless it is a pattern.
    pub fn whole_id(&self) -> Option<String> {
        if let Key::Id(id) = Key::parse(&self.key) { Some(id) } else { None }
    }

    /// Whether it may match an id that is below one of `prefixes`.
    pub fn may_match_below(&self, prefixes: &[&str]) -> bool {
        match Key::parse(&self.key) {
            Key::Id(id) => prefixes.iter().any(|prefix| is_id_below(&id, prefix)),
            Key::Pattern(pieces) => prefixes.iter().any(|it| is_id_below(&pieces[0], it) || it.starts_with(&pieces[0])),
        }
    }

    /// None for `passed` and `skipped`.
    pub fn expected_failure(&self) -> Option<ExpectedFailure> {
        let (source, statuses) = match self.status.value {
            Status::Passed | Status::Skipped => return None,
            Status::Flaky => (Source::KnownAsFlaky, vec![Status::Failed, Status::Crashed, Status::Timeout]),
            status => (Source::KnownFile, vec![status]),
        };
        let claim = format!("known as {} in {}", self.status.name(), self.file_name());
        Some(ExpectedFailure { source, claim, statuses, matches: Vec::new(), cause: self.cause.clone() })
    }

    /// Whether this is the failure that the entry is about.
    pub fn excuses(&self, ended: Status, cause: Option<&str>) -> bool {
        self.expected_failure().is_some_and(|expected| expected.covers(ended, cause))
    }
}
