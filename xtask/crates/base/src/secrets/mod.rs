//! Keeps secrets out of all that is stored or printed. Each is shown as `$NAME`, after its variable.
//!
//! The secrets belong to the process, as its environment does, so that no writer can be left without them.

mod masks;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::Value;

use self::masks::Masks;
pub use self::masks::StreamMasker;
use crate::sync::locked;

const TELLING_WORDS: [&str; 4] = ["TOKEN", "SECRET", "PASSWORD", "KEY"];

/// At first, the secrets of the inherited environment.
static ALL: LazyLock<Mutex<Arc<Masks>>> = LazyLock::new(|| Mutex::new(inherited()));
/// The secrets that were known when ids were last found.
static OF_IDS: LazyLock<Mutex<Arc<Masks>>> = LazyLock::new(|| Mutex::new(inherited()));

fn inherited() -> Arc<Masks> {
    let mut masks = Masks::default();
    for (name, value) in std::env::vars_os() {
        if let Some(name) = name.to_str().filter(|name| holds_secret(name)) {
            masks.add(name, value.as_encoded_bytes());
        }
    }
    Arc::new(masks)
}

pub fn is_secret(name: &str, value: &str) -> bool {
    holds_secret(name) && value.len() >= masks::SHORTEST
}

fn holds_secret(variable: &str) -> bool {
    variable.split('_').any(|word| TELLING_WORDS.iter().any(|telling| telling.eq_ignore_ascii_case(word)))
}

fn all() -> Arc<Masks> {
    locked(&ALL).clone()
}

/// Call it for each variable that a manifest, a suite or an option sets.
pub fn note_variable(name: &str, value: &str) {
    if holds_secret(name) {
        let mut all = locked(&ALL);
        if !all.has(value.as_bytes()) {
            Arc::make_mut(&mut all).add(name, value.as_bytes());
        }
    }
}

pub fn exist() -> bool {
    !all().is_empty()
}

/// Where each secret stands in `text`, in order, with what stands for it.
pub fn find(text: &[u8]) -> Vec<(std::ops::Range<usize>, Arc<str>)> {
    all().find(text)
}

pub fn mask_bytes(text: &[u8]) -> Cow<'_, [u8]> {
    all().apply(text)
}

pub fn mask(text: &str) -> Cow<'_, str> {
    mask_with(&all(), text)
}

/// An id must not change during a run, as it would if each secret counted as soon as a case is planned.
pub fn mask_id(text: &str) -> Cow<'_, str> {
    mask_with(&locked(&OF_IDS), text)
}

/// Call it before listing tests or rows, whose names may have any secret that has been noted.
pub fn apply_to_ids() {
    *locked(&OF_IDS) = all();
}

fn mask_with<'t>(masks: &Masks, text: &'t str) -> Cow<'t, str> {
    match masks.apply(text.as_bytes()) {
        Cow::Borrowed(_) => Cow::Borrowed(text),
        Cow::Owned(masked) => Cow::Owned(String::from_utf8_lossy(&masked).into_owned()),
    }
}

/// Masks strings only, so that the document keeps its shape whatever a secret is.
pub fn mask_json(value: &mut Value) {
    match value {
        Value::String(text) => *text = mask(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(mask_json),
        Value::Object(entries) => entries.values_mut().for_each(mask_json),
        _ => {}
    }
}

/// `document` with its secrets masked, unless it has none.
pub fn masked_json(document: &impl serde::Serialize) -> Option<Value> {
    if !exist() || find(&serde_json::to_vec(document).ok()?).is_empty() {
        return None;
    }
    let mut value = serde_json::to_value(document).ok()?;
    mask_json(&mut value);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_word_of_a_name_tells() {
        for name in ["HF_TOKEN", "KEY", "AWS_SECRET_ACCESS_KEY", "db_password", "TOKEN_2"] {
            assert!(holds_secret(name), "{name}");
        }
        for name in ["TOKENIZERS_PARALLELISM", "KEYBOARD", "MONKEY", "PATH"] {
            assert!(!holds_secret(name), "{name}");
        }
    }
}
