//! Gives each case its entry of the known files, and finds the entries that are for no case.

use std::collections::BTreeSet;

use xtask_model::{Case, Known, KnownEntry};

pub struct KnownLookup<'p> {
    known: &'p Known,
    /// For each entry of each file.
    is_used: Vec<Vec<bool>>,
    /// The target and the start of the ids of each test whose cases have not been listed.
    unlisted: BTreeSet<(Option<&'p str>, String)>,
}

impl<'p> KnownLookup<'p> {
    pub fn new(known: &'p Known) -> Self {
        let is_used = known.files.iter().map(|(_, file)| vec![false; file.entries.len()]).collect();
        KnownLookup { known, is_used, unlisted: BTreeSet::new() }
    }

    /// Call it for every case, whether it is selected or not.
    pub fn entry_for(&mut self, case: &Case<'p>) -> Option<&'p KnownEntry> {
        if self.known.files.is_empty() {
            return None;
        }
        let target = case.target.map(|target| target.name.as_str());
        if case.stands_for_suite() {
            self.unlisted.insert((target, case.id.test_prefix()));
        }
        let place = self.known.place_of(target)?;
        let file = &self.known.files[place].1;
        let matches = file.matches(case.id.as_str());
        for &entry in &matches {
            self.is_used[place][entry] = true;
        }
        // Its tests may be exceptions to the pattern, so a suite is always listed.
        matches.first().filter(|_| !case.stands_for_suite()).map(|entry| &file.entries[*entry])
    }

    pub fn unused_entries(&self) -> Vec<&'p KnownEntry> {
        let mut unused = Vec::new();
        for ((target, file), is_used) in self.known.files.iter().zip(&self.is_used) {
            // A [[test.case]] may give targets to the tests of a suite that has none.
            let unlisted = self.unlisted.iter().filter(|(own, _)| own.is_none() || *own == target.as_deref());
            let prefixes: Vec<&str> = unlisted.map(|(_, prefix)| prefix.as_str()).collect();
            for (entry, is_used) in file.entries.iter().zip(is_used) {
                if !is_used && !entry.may_match_below(&prefixes) {
                    unused.push(entry);
                }
            }
        }
        unused
    }
}
