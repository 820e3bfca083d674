//! Tunes the search for a text to the log at hand.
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

    pub fn tune(&self, finder: &mut Finder<'_>) {
        let tuned = FinderBuilder::new().build_forward_with_ranker(self, finder.needle()).into_owned();
        *finder = tuned;
    }
}

impl HeuristicFrequencyRank for Rarity {
    fn rank(&self, byte: u8) -> u8 {
        self.0[usize::from(byte)]
    }
}
