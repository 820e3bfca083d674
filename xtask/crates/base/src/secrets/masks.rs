//! Finds secrets in text, whole or as it streams by, and puts their names in their place.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem::Finder;

/// In bytes. A shorter value is a word or a number that any log may have.
pub const SHORTEST: usize = 8;

#[derive(Clone, Default)]
pub struct Masks(Vec<(Finder<'static>, Arc<str>)>);

impl Masks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, value: &[u8]) -> bool {
        self.0.iter().any(|(finder, _)| finder.needle() == value)
    }

    /// Also adds the forms that the value takes on its way: each of its lines, escaped in the usual ways.
    pub fn add(&mut self, name: &str, value: &[u8]) {
        let mask: Arc<str> = format!("${name}").into();
        for part in [value].into_iter().chain(value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii)) {
            let text = String::from_utf8_lossy(part);
            // A value that is a part of its own name would be found again in its mask.
            if part.len() < SHORTEST || mask.contains(&*text) {
                continue;
            }
            for form in escaped_forms(&text).iter().map(String::as_bytes).chain([part]) {
                if !self.has(form) {
                    self.0.push((Finder::new(form).into_owned(), mask.clone()));
                }
            }
        }
    }

    /// Secrets that overlap are one.
    pub fn find(&self, text: &[u8]) -> Vec<(Range<usize>, Arc<str>)> {
        let mut found = Vec::new();
        for (finder, mask) in &self.0 {
            found.extend(finder.find_iter(text).map(|start| (start..start + finder.needle().len(), mask.clone())));
        }
        found.sort_by_key(|(place, _)| (place.start, std::cmp::Reverse(place.end)));
        let mut merged: Vec<(Range<usize>, Arc<str>)> = Vec::new();
        for (place, mask) in found {
            match merged.last_mut() {
                Some((last, _)) if place.start < last.end => last.end = last.end.max(place.end),
                _ => merged.push((place, mask)),
            }
        }
        merged
    }

    pub fn apply<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        let found = self.find(text);
        if found.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(replaced(text, &found)) }
    }

    /// Where the longest end of `text` starts that further text could make into a secret.
    fn start_of_unfinished(&self, text: &[u8]) -> usize {
        let mut earliest = text.len();
        for secret in self.0.iter().map(|(finder, _)| finder.needle()) {
            let from = text.len().saturating_sub(secret.len() - 1);
            let mut starts = memchr::memchr_iter(secret[0], &text[from..]).map(|offset| from + offset);
            earliest = earliest.min(starts.find(|start| secret.starts_with(&text[*start..])).unwrap_or(earliest));
        }
        earliest
    }
}

fn escaped_forms(text: &str) -> Vec<String> {
    let backslashed = |specials: &str| -> String {
        text.chars().flat_map(|c| specials.contains(c).then_some('\\').into_iter().chain([c])).collect()
    };
    let in_ascii = |text: &str, escape: &dyn Fn(u16) -> String| -> String {
        text.encode_utf16().map(|unit| if unit < 0x80 { char::from(unit as u8).into() } else { escape(unit) }).collect()
    };
    let json = serde_json::json!(text).to_string();
    let json = &json[1..json.len() - 1];
    let as_python = |unit| if unit < 0x100 { format!("\\x{unit:02x}") } else { format!("\\u{unit:04x}") };
    vec![
        json.to_owned(),
        in_ascii(json, &|unit| format!("\\u{unit:04x}")),
        // Python's `repr`, and pytest's ids.
        backslashed(r"\'"),
        in_ascii(&backslashed(r"\"), &as_python),
        // A shell's quotes, and `printf %q`.
        text.replace('\'', r"'\''"),
        backslashed(r#"\ !"$&'()*,;<>?[]^`{|}"#),
        // As a part of a pattern.
        backslashed(r"\.+*?()|[]{}^$#&-~"),
        // As we show a line.
        text.replace('\t', " "),
    ]
}

fn replaced(text: &[u8], found: &[(Range<usize>, Arc<str>)]) -> Vec<u8> {
    let (mut masked, mut end) = (Vec::with_capacity(text.len()), 0);
    for (place, mask) in found {
        masked.extend_from_slice(&text[end..place.start]);
        masked.extend_from_slice(mask.as_bytes());
        end = place.end;
    }
    masked.extend_from_slice(&text[end..]);
    masked
}

/// Masks text that comes in pieces, which may cut a secret in two.
#[derive(Default)]
pub struct StreamMasker {
    held: Vec<u8>,
    pub has_masked: bool,
}

impl StreamMasker {
    /// What can be passed on now.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.push_with(&super::all(), piece)
    }

    fn push_with(&mut self, masks: &Masks, piece: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(piece);
        let mut cut = masks.start_of_unfinished(&self.held);
        let mut found = masks.find(&self.held);
        found.retain(|(place, _)| place.start < cut);
        cut = found.last().map_or(cut, |(last, _)| cut.max(last.end));
        self.has_masked |= !found.is_empty();
        let ready = replaced(&self.held[..cut], &found);
        self.held.drain(..cut);
        ready
    }

    /// What was held back, when no more will come.
    pub fn finish(&mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        let masked = super::mask_bytes(&held).into_owned();
        self.has_masked |= masked != held;
        masked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_masked_as_the_whole_text_is_wherever_it_is_cut() {
        let mut masks = Masks::default();
        masks.add("A_KEY", b"first-line\nsecond \"line\"\n");
        masks.add("B_KEY", b"abababXY");
        let pieces = ["first-line", "\n", "second \"line\"", r#"second \"line\""#, "ab", "ababab", "XY", "first", " "];
        let mut random = fastrand::Rng::with_seed(22);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let (mut masker, mut streamed) = (StreamMasker::default(), Vec::new());
            for piece in text.as_bytes().chunks(random.usize(1..12)) {
                streamed.extend(masker.push_with(&masks, piece));
            }
            streamed.extend_from_slice(&masks.apply(&masker.held));
            let streamed = String::from_utf8(streamed).unwrap();
            assert_eq!(streamed.as_bytes(), &*masks.apply(text.as_bytes()), "{text}");
            assert!(["first-line", "second", "abababXY"].iter().all(|part| !streamed.contains(part)), "{streamed}");
        }
    }
}
