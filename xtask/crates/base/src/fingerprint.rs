//! Cache keys, as hashes of named fields.
//!
//! An implementation destructures its type without `..`, so that a new field cannot be forgotten.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use memchr::memmem::Finder;

use crate::files::{Stat, short_hash};

pub trait Fingerprint {
    fn add_to(&self, key: &mut Key);
}

/// Implements [`Fingerprint`] for a struct. Each field is named: as one that counts, or after `without`.
#[macro_export]
macro_rules! fingerprint_fields {
    ($type:ident { $($field:ident),* } $(without { $($excused:ident),* })?) => {
        impl $crate::Fingerprint for $type {
            fn add_to(&self, key: &mut $crate::Key) {
                let $type { $($field,)* $($($excused: _,)*)? } = self;
                key.add(&[$($field),*]);
            }
        }
    };
}

/// The key of these values, in this order.
pub fn fingerprint(values: &[&dyn Fingerprint]) -> String {
    let mut key = Key::default();
    key.add(values);
    key.finish()
}

#[derive(Default)]
pub struct Key {
    bytes: Vec<u8>,
    ignored: Option<Finder<'static>>,
    rewrite: Option<Rewrite>,
}

type Rewrite = Box<dyn Fn(&str) -> String + Send + Sync>;

impl Key {
    /// A key that does not depend on the path of `folder`, such as that of a run, wherever it stands in a text.
    pub fn ignoring(folder: &Path) -> Key {
        Key { ignored: Some(Finder::new(folder.as_os_str().as_encoded_bytes()).into_owned()), ..Key::default() }
    }

    /// A key of each text as `rewrite` gives it.
    pub fn rewriting(rewrite: impl Fn(&str) -> String + Send + Sync + 'static) -> Key {
        Key { rewrite: Some(Box::new(rewrite)), ..Key::default() }
    }

    pub fn add(&mut self, values: &[&dyn Fingerprint]) {
        for value in values {
            value.add_to(self);
        }
    }

    /// The hash of what was added. The key is then empty, and can be used again.
    pub fn finish(&mut self) -> String {
        let hash = short_hash(&self.bytes);
        self.bytes.clear();
        hash
    }

    fn add_number(&mut self, number: u64) {
        self.bytes.extend_from_slice(&number.to_le_bytes());
    }

    /// Each piece follows its length, so that no two lists of texts give the same bytes.
    fn add_text(&mut self, text: &[u8]) {
        const IGNORED: u64 = u64::MAX;
        let rewritten = self.rewrite.as_ref().map(|rewrite| rewrite(&String::from_utf8_lossy(text)));
        let mut text = rewritten.as_ref().map_or(text, String::as_bytes);
        while let Some(finder) = &self.ignored
            && let Some(start) = finder.find(text)
        {
            let (before, after) = (&text[..start], &text[start + finder.needle().len()..]);
            self.add_number(IGNORED);
            self.add_number(before.len() as u64);
            self.bytes.extend_from_slice(before);
            text = after;
        }
        self.add_number(text.len() as u64);
        self.bytes.extend_from_slice(text);
    }
}

macro_rules! as_text {
    ($($type:ty),*) => {$(
        impl Fingerprint for $type {
            fn add_to(&self, key: &mut Key) {
                key.add_text(AsRef::<OsStr>::as_ref(self).as_encoded_bytes());
            }
        }
    )*};
}
as_text!(str, String, Path, PathBuf, OsStr, OsString);

macro_rules! as_number {
    ($($type:ty),*) => {$(
        impl Fingerprint for $type {
            fn add_to(&self, key: &mut Key) {
                key.add_number(*self as u64);
            }
        }
    )*};
}
as_number!(bool, u8, i32, i64, u64, usize);

impl Fingerprint for f64 {
    fn add_to(&self, key: &mut Key) {
        key.add_number(self.to_bits());
    }
}

impl Fingerprint for Duration {
    fn add_to(&self, key: &mut Key) {
        key.add_number(self.as_secs());
        key.add_number(self.subsec_nanos().into());
    }
}

fingerprint_fields!(Stat { modified, changed, size, inode });

impl<T: Fingerprint + ?Sized> Fingerprint for &T {
    fn add_to(&self, key: &mut Key) {
        T::add_to(self, key);
    }
}

impl<T: Fingerprint> Fingerprint for Arc<T> {
    fn add_to(&self, key: &mut Key) {
        T::add_to(self, key);
    }
}

impl<T: Fingerprint> Fingerprint for [T] {
    fn add_to(&self, key: &mut Key) {
        key.add_number(self.len() as u64);
        for item in self {
            item.add_to(key);
        }
    }
}

impl<T: Fingerprint> Fingerprint for Vec<T> {
    fn add_to(&self, key: &mut Key) {
        self.as_slice().add_to(key);
    }
}

impl<T: Fingerprint> Fingerprint for Option<T> {
    fn add_to(&self, key: &mut Key) {
        self.as_slice().add_to(key);
    }
}

impl<A: Fingerprint, B: Fingerprint> Fingerprint for (A, B) {
    fn add_to(&self, key: &mut Key) {
        key.add(&[&self.0, &self.1]);
    }
}

impl<K: Fingerprint, V: Fingerprint> Fingerprint for BTreeMap<K, V> {
    fn add_to(&self, key: &mut Key) {
        key.add_number(self.len() as u64);
        for (name, value) in self {
            key.add(&[name, value]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn different_values_have_different_keys_wherever_their_parts_are_cut() {
        let pieces = ["", "a", "b", "\0", "/run"];
        let mut random = fastrand::Rng::with_seed(7);
        let mut owners = HashMap::new();
        let mut key = Key::ignoring(Path::new("/run"));
        for _ in 0..5000 {
            let mut value: Vec<Vec<String>> = vec![Vec::new(); random.usize(..3)];
            for words in &mut value {
                for _ in 0..random.usize(..3) {
                    words.push((0..2).map(|_| pieces[random.usize(..pieces.len())]).collect());
                }
            }
            key.add(&[&value]);
            assert_eq!(*owners.entry(key.finish()).or_insert(value.clone()), value);
        }
    }

    #[test]
    fn the_ignored_folder_may_be_any() {
        let key_in = |folder: &str| {
            let mut key = Key::ignoring(Path::new(folder));
            key.add(&[&format!("--out={folder}/a:{folder}/b")]);
            key.finish()
        };
        assert_eq!(key_in("/runs/1"), key_in("/runs/other"));
    }
}
