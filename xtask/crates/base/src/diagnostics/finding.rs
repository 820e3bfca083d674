//! An assertion that failed, in a form that every report can show.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::secrets;
use crate::text::printable;

/// The most bytes of a line that are shown on either side of the part that matters.
const CONTEXT: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub summary: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excerpts: Vec<Excerpt>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// A line that explains a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    pub label: String,
    pub line: u64,
    pub text: String,
    /// The bytes of `text` to underline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Range<usize>>,
}

impl Finding {
    pub fn new(summary: impl Into<String>) -> Finding {
        Finding { summary: summary.into(), ..Finding::default() }
    }

    pub fn with(mut self, excerpts: impl IntoIterator<Item = Excerpt>) -> Finding {
        self.excerpts.extend(excerpts);
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Finding {
        self.notes.push(note.into());
        self
    }
}

impl Excerpt {
    /// Cuts a long line down to the surroundings of `mark`. Secrets are masked first, since the cut may halve one.
    pub fn new(label: impl Into<String>, line: u64, text: &[u8], mark: Option<Range<usize>>) -> Excerpt {
        let found = secrets::find(text);
        let moved = |at: usize| {
            let before = found.iter().filter(|(place, _)| place.start < at);
            before.fold(at, |moved, (place, mask)| moved - (place.end.min(at) - place.start) + mask.len())
        };
        let mark = mark.map(|mark| moved(mark.start)..moved(mark.end));
        let text = &*secrets::mask_bytes(text);
        let boundary = |at: usize| {
            let at = at.min(text.len());
            (at.saturating_sub(3)..=at).rfind(|&at| text.get(at).is_none_or(|byte| byte & 0xc0 != 0x80)).unwrap_or(at)
        };
        let focus = mark.clone().unwrap_or(0..CONTEXT);
        let start = boundary(focus.start);
        let end = boundary(focus.end.min(start + CONTEXT)).max(start);
        let (from, to) = (boundary(start.saturating_sub(CONTEXT)), boundary(end + CONTEXT).max(end));
        let before = format!("{}{}", if from > 0 { "…" } else { "" }, printable(&text[from..start]));
        let inside = printable(&text[start..end]);
        let after = format!("{}{}", printable(&text[end..to]), if to < text.len() { "…" } else { "" });
        let mark = mark.map(|_| before.len()..before.len() + inside.len());
        Excerpt { label: label.into(), line, text: before + &inside + &after, mark }
    }
}
