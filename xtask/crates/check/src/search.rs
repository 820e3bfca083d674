//! The search for a text, tuned to the log at hand.
//!
//! A search skips ahead to two of the text's bytes, by default those that are rare in English. Every line of a log may
//! have them, which halves the speed.

use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem::{Finder, FinderBuilder};

/// For each byte, from 0 if a sample lacks it.
pub struct Rarity([u8; 256]);

impl Rarity {
    pub fn of(sample: &[u8]) -> Rarity {
        /// Keeps ranks below 250, the rank at which memchr gives skipping up.
        const RANKS_FOR_DOUBLING: f32 = 10.0;
        let mut counts = [0_u32; 256];
        for byte in sample {
            counts[usize::from(*byte)] += 1;
        }
        Rarity(counts.map(|count| (((count + 1) as f32).log2() * RANKS_FOR_DOUBLING) as u8))
    }
}

impl HeuristicFrequencyRank for Rarity {
    fn rank(&self, byte: u8) -> u8 {
        self.0[usize::from(byte)]
    }
}

pub struct Search<'t> {
    finder: Finder<'t>,
    /// A byte of the text that the sample lacks. Ruling out one byte is twice as quick as ruling out the text.
    unseen_byte: Option<u8>,
}

impl<'t> Search<'t> {
    pub fn new(text: &'t (impl AsRef<[u8]> + ?Sized)) -> Self {
        Search { finder: Finder::new(text), unseen_byte: None }
    }

    pub fn tune(&mut self, rarity: &Rarity) {
        self.unseen_byte = self.text().iter().copied().find(|byte| rarity.rank(*byte) == 0);
        self.finder = FinderBuilder::new().build_forward_with_ranker(rarity, self.text()).into_owned();
    }

    pub fn text(&self) -> &[u8] {
        self.finder.needle()
    }

    pub fn find(&self, lines: &[u8]) -> Option<usize> {
        if self.unseen_byte.is_some_and(|byte| memchr::memchr(byte, lines).is_none()) {
            return None;
        }
        self.finder.find(lines)
    }
}
