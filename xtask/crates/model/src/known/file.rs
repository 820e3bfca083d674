//! One target's known file, and what an entry of it makes of a verdict.

use std::collections::HashMap;

use xtask_base::{Error, Result, Span, Spanned};
use xtask_check::{Status, Verdict};

use super::metrics::KnownMetrics;
use super::patterns::{Key, Patterns};
use crate::manifest::check_version;
use crate::syntax::Node;

const STATUSES: [Status; 6] =
    [Status::Failed, Status::Crashed, Status::Timeout, Status::Flaky, Status::Passed, Status::Skipped];
const TABLES: [&str; 3] = ["version", "status", "metrics"];

#[derive(Debug, Default)]
pub struct KnownFile {
    /// The word `status` of the table's header.
    pub header: Option<Span>,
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
    pub status: Spanned<Status>,
}

impl KnownFile {
    pub fn parse(text: &Span) -> Result<KnownFile> {
        let document = Node::from_toml(text)?;
        check_version(&document)?;
        let mut file = KnownFile::default();
        for (name, node) in document.into_entries()? {
            match name.as_str() {
                "version" => {}
                "status" => {
                    file.header = Some(name.span);
                    file.read_statuses(node)?;
                }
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
            self.entries.push(KnownEntry { key, status: Spanned { value: read_status(&node)?, span: node.span } });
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

    /// Whether it may match an id that starts with one of `prefixes`, and then ends or goes on with `[` or `:`.
    pub fn may_match_below(&self, prefixes: &[&str]) -> bool {
        let is_below = |text: &str, prefix: &str| {
            text.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', ':']))
        };
        match Key::parse(&self.key) {
            Key::Id(id) => prefixes.iter().any(|prefix| is_below(&id, prefix)),
            Key::Pattern(pieces) => prefixes.iter().any(|it| is_below(&pieces[0], it) || it.starts_with(&pieces[0])),
        }
    }

    /// What a case that came to `verdict` counts as, if this entry changes that.
    pub fn judge(&self, verdict: &Verdict) -> Option<Verdict> {
        let (known, ended) = (self.status.value, verdict.status);
        let because =
            |what: &str| format!("{what} in {}: {}", self.file_name(), verdict.reason.as_deref().unwrap_or_default());
        if known.can_be_known_failure() && ended == known {
            Some(Verdict::new(Status::Xfailed, because(&format!("known as {}", known.name()))))
        } else if known == Status::Flaky && ended.can_be_known_failure() {
            Some(Verdict::new(Status::Xfailed, because("it never passed, but is known as flaky")))
        } else if known.can_be_known_failure() && matches!(ended, Status::Passed | Status::Flaky) {
            let reason = format!("it passed, but is known as {} in {}", known.name(), self.file_name());
            Some(Verdict::new(Status::Xpassed, reason))
        } else {
            None
        }
    }
}
