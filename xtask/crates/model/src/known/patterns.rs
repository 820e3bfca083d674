//! The keys of a known file. `*` stands for any text, and `\*` for a star.

use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use xtask_base::{Error, Result};

#[derive(Debug, PartialEq)]
pub enum Key {
    Id(String),
    /// The texts around its wildcards: at least two, which may be empty.
    Pattern(Vec<String>),
}

/// The key that matches this id and no other.
pub fn key_for_id(id: &str) -> String {
    id.replace('*', "\\*")
}

/// Whether `id` is `prefix`, or goes on from there with its brackets or with a further part.
pub fn is_id_below(id: &str, prefix: &str) -> bool {
    id.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', ':']))
}

impl Key {
    pub fn parse(key: &str) -> Key {
        let (mut pieces, mut piece, mut rest) = (Vec::new(), String::new(), key);
        while let Some((before, after)) = rest.split_once('*') {
            match before.strip_suffix('\\') {
                Some(text) => piece.extend([text, "*"]),
                None => pieces.push(std::mem::take(&mut piece) + before),
            }
            rest = after;
        }
        piece.push_str(rest);
        if pieces.is_empty() {
            return Key::Id(piece);
        }
        pieces.push(piece);
        Key::Pattern(pieces)
    }
}

fn is_match(pieces: &[String], id: &str) -> bool {
    let [first, middle @ .., last] = pieces else { return false };
    let Some(mut rest) = id.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str())) else {
        return false;
    };
    for piece in middle {
        let Some(start) = rest.find(piece.as_str()) else { return false };
        rest = &rest[start + piece.len()..];
    }
    true
}

/// Many patterns, for many ids. One search of an id for each pattern's rarest piece leaves few patterns to try.
#[derive(Debug, Default)]
pub struct Patterns {
    /// Each with its owner's number for it.
    patterns: Vec<(usize, Vec<String>)>,
    finder: Option<AhoCorasick>,
    /// For each of the finder's texts, places among `patterns`.
    by_piece: Vec<Vec<usize>>,
    only_stars: Vec<usize>,
}

impl Patterns {
    pub fn new(patterns: Vec<(usize, Vec<String>)>) -> Result<Patterns> {
        if patterns.is_empty() {
            return Ok(Patterns::default());
        }
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for piece in patterns.iter().flat_map(|(_, pieces)| pieces) {
            *uses.entry(piece).or_default() += 1;
        }
        let mut users: HashMap<&str, Vec<usize>> = HashMap::new();
        let mut only_stars = Vec::new();
        for (place, (_, pieces)) in patterns.iter().enumerate() {
            let texts = pieces.iter().map(String::as_str).filter(|piece| !piece.is_empty());
            match texts.min_by_key(|piece| (uses[piece], std::cmp::Reverse(piece.len()))) {
                Some(rarest) => users.entry(rarest).or_default().push(place),
                None => only_stars.push(place),
            }
        }
        let (texts, by_piece): (Vec<&str>, _) = users.into_iter().unzip();
        let finder = AhoCorasick::new(texts).map_err(|error| Error::usage(format!("too many patterns: {error}")))?;
        Ok(Patterns { patterns, finder: Some(finder), by_piece, only_stars })
    }

    /// The numbers of those that match, in the order in which they were given.
    pub fn matches(&self, id: &str) -> Vec<usize> {
        let Some(finder) = &self.finder else { return Vec::new() };
        let mut places = self.only_stars.clone();
        for found in finder.find_overlapping_iter(id) {
            let candidates = &self.by_piece[found.pattern().as_usize()];
            places.extend(candidates.iter().filter(|place| is_match(&self.patterns[**place].1, id)));
        }
        places.sort_unstable();
        places.dedup();
        places.into_iter().map(|place| self.patterns[place].0).collect()
    }
}

#[cfg(test)]
mod tests {
    use xtask_base::wildcard_matches;

    use super::*;

    fn text(random: &mut fastrand::Rng, parts: &[&str]) -> String {
        (0..random.usize(..7)).map(|_| parts[random.usize(..parts.len())]).collect()
    }

    #[test]
    fn the_index_finds_what_trying_every_pattern_finds() {
        let random = &mut fastrand::Rng::with_seed(15);
        for _ in 0..100 {
            let keys: Vec<String> = (0..30).map(|_| text(random, &["a", "b", "é", "[", "*", "*"])).collect();
            let mut patterns = Vec::new();
            for (place, key) in keys.iter().enumerate() {
                if let Key::Pattern(pieces) = Key::parse(key) {
                    patterns.push((place, pieces));
                }
            }
            let patterns = Patterns::new(patterns).unwrap();
            for _ in 0..50 {
                let id = text(random, &["a", "b", "é", "[", "?"]);
                let is_expected = |place: &usize| keys[*place].contains('*') && wildcard_matches(&keys[*place], &id);
                assert_eq!(patterns.matches(&id), Vec::from_iter((0..keys.len()).filter(is_expected)), "{id} {keys:?}");
            }
        }
    }

    #[test]
    fn every_id_has_a_key_that_is_no_pattern() {
        let random = &mut fastrand::Rng::with_seed(16);
        for _ in 0..2000 {
            let id = text(random, &["a", "\\", "*"]);
            assert_eq!(Key::parse(&key_for_id(&id)), Key::Id(id));
        }
    }
}
