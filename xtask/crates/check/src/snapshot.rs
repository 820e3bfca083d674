//! Compares a log with a stored copy, and stores it under `--bless`.

use std::path::PathBuf;
use std::time::Duration;

use xtask_base::{Excerpt, Finding, Fingerprint, Key, Result, count_lines, files, line_around, locked, secrets};
use xtask_compare::Blessed;

use crate::lines::Log;
use crate::pattern::Pattern;

pub const LARGEST_SNAPSHOT_MIB: usize = 16;
const MOST_DIFF_LINES: usize = 30;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub path: PathBuf,
    /// Patterns, and what stands in for their matches.
    pub redactions: Vec<(Pattern, String)>,
    pub bless: Option<Blessed>,
}

impl Fingerprint for Snapshot {
    fn add_to(&self, key: &mut Key) {
        let Snapshot { path, redactions, bless } = self;
        key.add(&[path, redactions, &bless.is_some()]);
    }
}

impl Snapshot {
    /// `may_bless` is false for a case that has failed in some other way.
    pub fn judge(&self, lines: Vec<u8>, may_bless: bool) -> Result<Option<Finding>> {
        let name = self.path.display();
        if lines.len() > LARGEST_SNAPSHOT_MIB << 20 {
            return Ok(Some(
                Finding::new(format!("the text for {name} is over the limit of {LARGEST_SNAPSHOT_MIB} MiB"))
                    .note("narrow it with `grep`"),
            ));
        }
        // `--bless` may replace it.
        let is_stored_too_large = self.path.metadata().is_ok_and(|it| it.len() > (LARGEST_SNAPSHOT_MIB as u64) << 20);
        if is_stored_too_large && !(may_bless && self.bless.is_some()) {
            let summary = format!("the snapshot {name} is over the limit of {LARGEST_SNAPSHOT_MIB} MiB");
            return Ok(Some(Finding::new(summary).note("narrow the text with `grep`, and store it with --bless")));
        }
        let actual = self
            .redactions
            .iter()
            .fold(lines, |text, (pattern, replacement)| pattern.replace_all(&text, replacement.as_bytes()));
        // A snapshot is committed, so it has a secret's name and not its value.
        let actual = secrets::mask_bytes(&actual).into_owned();
        let mut blessed = if may_bless { self.bless.as_deref().map(locked) } else { None };
        let is_first = blessed.as_mut().is_some_and(|blessed| blessed.insert(self.path.clone()));
        let mut stored = (self.path.exists() && !is_stored_too_large).then(Vec::new);
        if let Some(stored) = &mut stored {
            Log::open(&self.path)?.scan(&mut |block| stored.extend_from_slice(block.text))?;
        }
        // Its own text may happen to be a secret on this machine.
        let stored = stored.map(|stored| secrets::mask_bytes(&stored).into_owned());
        // Editors add and remove blank lines at the end.
        if stored.as_ref().is_some_and(|stored| stored.trim_ascii_end() == actual.trim_ascii_end()) {
            return Ok(None);
        }
        if is_first {
            files::create_parent(&self.path)?;
            return files::write_atomically(&self.path, actual).map(|()| None);
        }
        let advice = match blessed {
            Some(_) => "another case has just stored this snapshot; put %{target} or a parameter into its name",
            None => "if the new text is right, store it with --bless",
        };
        Ok(Some(match stored {
            Some(stored) => Finding::new(format!("the text differs from the snapshot {name}"))
                .with(hidden_difference(&stored, &actual))
                .note(diff(&stored, &actual))
                .note(advice),
            None => Finding::new(format!("the snapshot {name} does not exist")).note(advice),
        }))
    }
}

/// The first difference, if it lies so far along its line that the diff cuts it off.
fn hidden_difference(stored: &[u8], actual: &[u8]) -> Vec<Excerpt> {
    const SHOWN_IN_DIFF: usize = 150;
    let at = stored.iter().zip(actual).take_while(|(stored, actual)| stored == actual).count();
    let excerpt = |(label, text): (&str, &[u8])| {
        let line = line_around(text, at);
        let column = at - line.start;
        (column > SHOWN_IN_DIFF)
            .then(|| Excerpt::new(label, 1 + count_lines(&text[..at]), &text[line], Some(column..column + 1)))
    };
    [("stored", stored), ("actual", actual)].into_iter().filter_map(excerpt).collect()
}

fn diff(stored: &[u8], actual: &[u8]) -> String {
    let (stored, actual) = (String::from_utf8_lossy(stored), String::from_utf8_lossy(actual));
    let diff =
        similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(stored.as_ref(), actual.as_ref());
    let text = diff.unified_diff().context_radius(2).header("stored", "actual").to_string();
    let mut lines: Vec<String> =
        text.lines().take(MOST_DIFF_LINES).map(|line| Excerpt::new("", 0, line.as_bytes(), None).text).collect();
    lines.extend(
        text.lines().count().checked_sub(MOST_DIFF_LINES + 1).map(|more| format!("… and {} more lines", more + 1)),
    );
    lines.join("\n")
}
