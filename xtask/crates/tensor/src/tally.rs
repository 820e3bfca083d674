//! Takes two tensors' bytes piece by piece, and keeps what there is to say about them.

use crate::decode::Block;
use crate::dtype::Dtype;
use crate::measures::Measures;
use crate::rule::Rule;

/// Two blocks of doubles fit the fastest cache.
const BLOCK_ELEMENTS: usize = 1 << 10;

pub struct Tally {
    /// None if single elements are not judged.
    pub rule: Option<Rule>,
    /// None if nobody asks for them. They take as long as reading does.
    pub measures: Option<Measures>,
    pub misses: Misses,
    /// Whether either side has had a finite value.
    has_number: bool,
    actual: Block,
    reference: Block,
    doubtful: Vec<usize>,
    seen: usize,
}

/// The elements that are out of tolerance.
#[derive(Default)]
pub struct Misses {
    pub count: usize,
    /// Those of them in which one side has a NaN or an infinity.
    pub unmatched: usize,
    /// The one furthest past the tolerance.
    pub worst: Option<Worst>,
    pub max_abs: f64,
    pub max_rel: f64,
}

pub struct Worst {
    excess: f64,
    /// How many elements came before it.
    pub place: usize,
    pub actual: String,
    pub reference: String,
}

impl Tally {
    pub fn new(actual: Dtype, reference: Dtype, rule: Option<Rule>, is_measured: bool) -> Tally {
        Tally {
            rule,
            measures: is_measured.then(Measures::default),
            misses: Misses::default(),
            has_number: false,
            actual: Block::new(actual),
            reference: Block::new(reference),
            doubtful: Vec::new(),
            seen: 0,
        }
    }

    /// The next elements of each side, as many of one as of the other.
    pub fn add(&mut self, actual: &[u8], reference: &[u8]) {
        let actual = actual.chunks(BLOCK_ELEMENTS * self.actual.dtype.size);
        for (actual, reference) in actual.zip(reference.chunks(BLOCK_ELEMENTS * self.reference.dtype.size)) {
            let is_close = self.rule.as_ref().is_none_or(|rule| rule.is_plainly_close(actual, reference));
            if !is_close || self.measures.is_some() || !self.has_number {
                self.actual.decode(actual);
                self.reference.decode(reference);
            }
            if !self.has_number {
                let has_number = |block: &Block| (0..block.real.len()).any(|index| block.get(index).is_finite());
                self.has_number = has_number(&self.actual) || has_number(&self.reference);
            }
            if let Some(measures) = &mut self.measures {
                measures.add(&self.actual, &self.reference);
            }
            if !is_close {
                self.judge_block(actual, reference);
            }
            self.seen += actual.len() / self.actual.dtype.size;
        }
    }

    /// The share of the elements that are out of tolerance.
    pub fn mismatch(&self) -> f64 {
        self.misses.count as f64 / self.seen.max(1) as f64
    }

    /// Whether there were elements, and none was finite on either side.
    pub fn has_nothing_finite(&self) -> bool {
        self.seen > 0 && !self.has_number
    }

    /// The places where a NaN or an infinity is not matched by the other side.
    pub fn unmatched(&self) -> usize {
        self.measures.map_or(self.misses.unmatched, |measures| measures.unmatched)
    }

    fn judge_block(&mut self, actual_bytes: &[u8], reference_bytes: &[u8]) {
        let Tally { rule: Some(rule), misses, actual, reference, doubtful, seen, .. } = self else { return };
        let bytes_at = |place: usize| {
            let (ours, theirs) = (actual.dtype.size, reference.dtype.size);
            (&actual_bytes[place * ours..][..ours], &reference_bytes[place * theirs..][..theirs])
        };
        rule.find_doubtful(actual, reference, doubtful);
        let mut record = misses.worst.as_ref().map_or(f64::NEG_INFINITY, |worst| worst.excess);
        let mut worst_place = None;
        for &place in doubtful.iter() {
            let Some(miss) = rule.miss(actual.get(place), reference.get(place), bytes_at(place)) else { continue };
            misses.count += 1;
            misses.unmatched += usize::from(!actual.get(place).is_finite() || !reference.get(place).is_finite());
            misses.max_abs = misses.max_abs.max(miss.distance);
            // `max` would pass a NaN over.
            let relative = miss.distance / reference.get(place).abs();
            misses.max_rel = if relative.is_nan() { f64::INFINITY } else { misses.max_rel.max(relative) };
            if miss.excess > record {
                (record, worst_place) = (miss.excess, Some(place));
            }
        }
        if let Some(place) = worst_place {
            let (ours, theirs) = bytes_at(place);
            let (actual, reference) = (actual.dtype.show(ours), reference.dtype.show(theirs));
            misses.worst = Some(Worst { excess: record, place: *seen + place, actual, reference });
        }
    }
}
