//! Finds the line that is most like some wanted text, in one pass, and where the two differ.

use std::ops::Range;

use memchr::memmem;

use super::finding::Excerpt;

/// Only this much of the wanted text is compared.
const LONGEST_WANTED: usize = 200;

pub struct Closest {
    wanted: Vec<u8>,
    /// For each pair of adjacent bytes in `wanted`, its number, from 1.
    pairs: Vec<u8>,
    needed: u32,
    best_score: u32,
    best: Option<(u64, Vec<u8>)>,
}

fn pair_index(pair: &[u8]) -> usize {
    usize::from(pair[0].to_ascii_lowercase()) << 8 | usize::from(pair[1].to_ascii_lowercase())
}

impl Closest {
    pub fn to(wanted: &[u8]) -> Closest {
        let wanted = wanted[..wanted.len().min(LONGEST_WANTED)].to_vec();
        let mut pairs = vec![0; 1 << 16];
        let mut distinct = 0;
        for pair in wanted.windows(2) {
            if pairs[pair_index(pair)] == 0 {
                distinct += 1;
                pairs[pair_index(pair)] = distinct;
            }
        }
        Closest { wanted, pairs, needed: u32::from(distinct).div_ceil(2).max(1), best_score: 0, best: None }
    }

    /// Considers each line of `text`, the first of which has the number `first_line`.
    pub fn consider(&mut self, text: &[u8], first_line: u64) {
        for (line, number) in text.split(|byte| *byte == b'\n').zip(first_line..) {
            let score = self.score(line);
            if score > self.best_score {
                self.best_score = score;
                self.best = Some((number, line.to_vec()));
            }
        }
    }

    /// Counts the wanted pairs in the line, and favours lines where they follow each other as wanted.
    fn score(&self, line: &[u8]) -> u32 {
        let (mut seen, mut chained) = ([0_u64; 4], [0_u64; 4]);
        let mut previous = 0_u8;
        for pair in line.windows(2) {
            let number = self.pairs[pair_index(pair)];
            let (word, bit) = (usize::from(number / 64), u64::from(number != 0) << (number % 64));
            seen[word] |= bit;
            chained[word] |= if number == previous + 1 { bit } else { 0 };
            previous = number;
        }
        let [seen, chained] = [seen, chained].map(|set| set.iter().map(|word| word.count_ones()).sum::<u32>());
        if seen < self.needed { 0 } else { seen + 2 * chained + u32::from(memmem::find(line, &self.wanted).is_some()) }
    }

    pub fn line(&self) -> Option<&[u8]> {
        self.best.as_ref().map(|(_, line)| line.as_slice())
    }

    /// Changes how the best line is compared and shown.
    pub fn rewrite(&mut self, rewrite: impl Fn(&[u8]) -> Vec<u8>) {
        if let Some((_, line)) = &mut self.best {
            *line = rewrite(line);
        }
    }

    /// Whether some line has the wanted text itself.
    pub fn is_exact(&self) -> bool {
        self.line().is_some_and(|line| memmem::find(line, &self.wanted).is_some())
    }

    pub fn excerpt(&self, label: &str) -> Option<Excerpt> {
        let (number, line) = self.best.as_ref()?;
        Some(Excerpt::new(label, *number, line, Some(difference(&self.wanted, line))))
    }
}

/// The part of `line` between the longest start and the longest end of `wanted` that it has.
fn difference(wanted: &[u8], line: &[u8]) -> Range<usize> {
    let lengths: Vec<usize> = (1..=wanted.len()).collect();
    let start_length = lengths.partition_point(|&length| memmem::find(line, &wanted[..length]).is_some());
    let start = memmem::find(line, &wanted[..start_length]).unwrap_or(0);
    if start_length == wanted.len() {
        return start..start + start_length;
    }
    let longest_end = |text: &[u8], at_most: usize| {
        let length = lengths[..at_most]
            .partition_point(|&length| memmem::find(text, &wanted[wanted.len() - length..]).is_some());
        (memmem::find(text, &wanted[wanted.len() - length..]).unwrap_or(0), length)
    };
    let (end, end_length) = longest_end(line, wanted.len());
    let after_start = start + start_length;
    // A byte or two in common is chance.
    if start_length < 3 && end_length > start_length {
        return end.saturating_sub(wanted.len() - end_length)..end;
    }
    match longest_end(&line[after_start..], wanted.len() - start_length) {
        (offset, 3..) => after_start..after_start + offset,
        _ => after_start..line.len().min(start + wanted.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(wanted: &str, log: &str) -> Option<(u64, String)> {
        let mut closest = Closest::to(wanted.as_bytes());
        closest.consider(log.as_bytes(), 1);
        closest.excerpt("").map(|excerpt| (excerpt.line, excerpt.text[excerpt.mark.unwrap()].to_owned()))
    }

    #[test]
    fn the_near_miss_is_found_and_its_difference_marked() {
        let log = "loading backend\n[I] backend name: simd, took 3 ms\ndone";
        assert_eq!(marked("backend name: reference, took", log), Some((2, "simd".to_owned())));
        assert_eq!(marked("Backend name: simd", log), Some((2, "b".to_owned())));
        assert_eq!(marked("quantize", log), None);
    }
}
