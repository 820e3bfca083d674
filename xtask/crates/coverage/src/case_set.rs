//! A set of cases, by their places in a run.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CaseSet(Vec<u64>);

impl CaseSet {
    pub fn insert(&mut self, place: usize) {
        if self.0.len() <= place / 64 {
            self.0.resize(place / 64 + 1, 0);
        }
        self.0[place / 64] |= 1 << (place % 64);
    }

    pub fn add(&mut self, other: &CaseSet) {
        if self.0.len() < other.0.len() {
            self.0.resize(other.0.len(), 0);
        }
        for (own, theirs) in self.0.iter_mut().zip(&other.0) {
            *own |= theirs;
        }
    }

    pub fn contains(&self, place: usize) -> bool {
        self.0.get(place / 64).is_some_and(|word| word >> (place % 64) & 1 == 1)
    }

    pub fn places(&self) -> impl Iterator<Item = usize> {
        let used_words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        used_words.flat_map(|(index, _)| index * 64..(index + 1) * 64).filter(|place| self.contains(*place))
    }

    /// The stored form, such as `0-3,7`.
    pub fn to_text(&self) -> String {
        let places = Vec::from_iter(self.places());
        let mut ranges = Vec::new();
        for run in places.chunk_by(|one, next| one + 1 == *next) {
            ranges.push(match run {
                [first, .., last] => format!("{first}-{last}"),
                _ => run[0].to_string(),
            });
        }
        ranges.join(",")
    }

    /// A damaged text stands for all `count` cases, so that none is missed.
    pub fn from_text(text: &str, count: usize) -> CaseSet {
        let mut set = CaseSet::default();
        for range in text.split_terminator(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match (first.parse::<usize>(), last.parse()) {
                (Ok(first), Ok(last)) if first <= last && last < count => set.extend(first..=last),
                _ => return (0..count).collect(),
            }
        }
        set
    }
}

impl Extend<usize> for CaseSet {
    fn extend<I: IntoIterator<Item = usize>>(&mut self, places: I) {
        for place in places {
            self.insert(place);
        }
    }
}

impl FromIterator<usize> for CaseSet {
    fn from_iter<I: IntoIterator<Item = usize>>(places: I) -> CaseSet {
        let mut set = CaseSet::default();
        set.extend(places);
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_comes_back_from_its_text_and_a_damaged_text_is_every_case() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let set = CaseSet::from_iter((0..200).filter(|_| random.u8(..4) > 0));
            assert_eq!(CaseSet::from_text(&set.to_text(), 200), set);
        }
        for text in ["x", "2-1", "0-9"] {
            assert_eq!(CaseSet::from_text(text, 3).to_text(), "0-2");
        }
    }
}
