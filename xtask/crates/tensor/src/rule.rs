//! Whether two elements are close, in the precision that NumPy would compute in, so that borderline cases fall the same way.

use crate::decode::{Block, Value};
use crate::dtype::{Dtype, Encoding};
use crate::vector::vectorised;

/// NumPy's.
const DEFAULT_RTOL: f64 = 1e-7;

/// With none of them given, integers must be equal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tolerance {
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    /// Floats this many steps apart are close, whatever the other two say.
    pub ulp: Option<u64>,
}

impl Tolerance {
    pub fn is_given(&self) -> bool {
        self.rtol.is_some() || self.atol.is_some() || self.ulp.is_some()
    }
}

pub struct Rule {
    types: (Dtype, Dtype),
    given: Tolerance,
    is_exact: bool,
    rtol: f64,
    atol: f64,
    /// The bytes of the floats in which the limit is computed, and the error.
    limit_size: usize,
    error_size: usize,
}

/// A pair that is out of tolerance.
pub(crate) struct Miss {
    pub distance: f64,
    /// By how much it is past the limit.
    pub excess: f64,
}

impl Rule {
    /// None if `ulp` has no meaning for these types.
    pub fn new(actual: Dtype, reference: Dtype, given: Tolerance) -> Option<Rule> {
        let are_integers = actual.is_integer() && reference.is_integer();
        if given.ulp.is_some() && !are_integers && (actual.name != reference.name || actual.is_complex) {
            return None;
        }
        // In ml_dtypes' own types a tolerance would keep hardly a digit, so theirs is computed in doubles.
        let limit_size = if reference.encoding == Encoding::Float { reference.part_size() } else { 8 };
        let actual_size = match actual.encoding {
            Encoding::Float => actual.part_size(),
            Encoding::Bfloat | Encoding::Minifloat(_) => 4,
            _ => (2 * actual.size).min(8),
        };
        let default_rtol = if given.ulp.is_some() || are_integers { 0.0 } else { DEFAULT_RTOL };
        Some(Rule {
            types: (actual, reference),
            given: Tolerance { ulp: if are_integers { None } else { given.ulp }, ..given },
            is_exact: are_integers && given.rtol.unwrap_or(0.0) == 0.0 && given.atol.unwrap_or(0.0) == 0.0,
            rtol: round_to(limit_size, given.rtol.unwrap_or(default_rtol)),
            atol: round_to(limit_size, given.atol.unwrap_or(0.0)),
            limit_size,
            error_size: limit_size.max(actual_size),
        })
    }

    /// A quick yes for equal bytes and for the usual types, which need not be decoded for it.
    pub(crate) fn is_plainly_close(&self, actual: &[u8], reference: &[u8]) -> bool {
        macro_rules! all_close {
            ($float:ty) => {{
                let (rtol, atol) = (self.rtol as $float, self.atol as $float);
                let mut all = true;
                for (ours, theirs) in actual.as_chunks().0.iter().zip(reference.as_chunks().0) {
                    let (ours, theirs) = (<$float>::from_le_bytes(*ours), <$float>::from_le_bytes(*theirs));
                    let error = (ours - theirs).abs();
                    all &= (error <= atol + rtol * theirs.abs()) & (error <= <$float>::MAX);
                }
                all
            }};
        }
        let dtype = self.types.0;
        let is_usual = dtype.encoding == Encoding::Float && !dtype.is_complex && !dtype.is_big_endian;
        match dtype.size {
            _ if dtype != self.types.1 => false,
            _ if actual == reference => true,
            4 if is_usual => all_close!(f32),
            8 if is_usual => all_close!(f64),
            _ => false,
        }
    }

    /// Lists the places that [`Rule::miss`] has to look at. All others are close however the limit is rounded.
    pub(crate) fn find_doubtful(&self, actual: &Block, reference: &Block, places: &mut Vec<usize>) {
        places.clear();
        if !actual.is_only_doubles() || !reference.is_only_doubles() {
            return places.extend(0..actual.real.len());
        }
        let (actual, reference) = (actual.real.as_slice(), reference.real.as_slice());
        let (share, smallest) = match self.limit_size {
            2 => (1.0 - 2e-3, 6e-8),
            4 => (1.0 - 3e-7, 2e-45),
            _ => (1.0, 0.0),
        };
        let (rtol, atol) = (self.rtol * share, self.atol * share - smallest);
        let is_doubtful = move |(actual, reference): (&f64, &f64)| {
            let error = (actual - reference).abs();
            let is_close = (error <= atol + rtol * reference.abs()) & (error <= f64::MAX) | (error == 0.0);
            !is_close
        };
        let count: usize = vectorised(
            #[inline(always)]
            || {
                let mut count = 0;
                for pair in actual.iter().zip(reference) {
                    count += usize::from(is_doubtful(pair));
                }
                count
            },
        );
        if count > 0 {
            // Without a branch, which would be mispredicted. The last slot takes the writes that do not count.
            places.resize(count + 1, 0);
            let mut found = 0;
            for (place, pair) in actual.iter().zip(reference).enumerate() {
                places[found] = place;
                found += usize::from(is_doubtful(pair));
            }
            places.pop();
        }
    }

    /// `bytes` are those of the two values.
    pub(crate) fn miss(&self, actual: Value, reference: Value, bytes: (&[u8], &[u8])) -> Option<Miss> {
        let steps = || self.types.0.ordinal(bytes.0).abs_diff(self.types.1.ordinal(bytes.1));
        if self.is_exact {
            let distance = steps() as f64;
            return (distance > 0.0).then_some(Miss { distance, excess: distance });
        }
        if !actual.is_finite() || !reference.is_finite() {
            return (!actual.is_same(reference)).then_some(Miss { distance: f64::INFINITY, excess: f64::INFINITY });
        }
        let in_limit = |number| round_to(self.limit_size, number);
        let in_error = |number| round_to(self.error_size, number);
        let limit = in_limit(self.atol + in_limit(self.rtol * in_limit(reference.abs())));
        let difference = actual.minus(reference);
        let error = in_error(Value::new(in_error(difference.real), in_error(difference.imaginary)).abs());
        let is_miss = error > limit && self.given.ulp.is_none_or(|ulp| steps() > ulp.into());
        is_miss.then(|| Miss { distance: difference.abs(), excess: error - limit })
    }

    pub fn describe(&self) -> String {
        let (rtol, atol) = (self.given.rtol.unwrap_or(self.rtol), self.given.atol.unwrap_or(0.0));
        match self.given.ulp {
            _ if self.is_exact => "compared exactly".to_owned(),
            Some(ulp) => format!("ulp {ulp}"),
            None => format!("rtol {}, atol {}", briefly(rtol), briefly(atol)),
        }
    }
}

/// With a single's digits, where a single can hold it.
pub fn briefly(number: f64) -> String {
    if (number as f32).is_normal() { format!("{:?}", number as f32) } else { format!("{number:?}") }
}

/// The nearest float of `size` bytes.
fn round_to(size: usize, value: f64) -> f64 {
    match size {
        2 if value.is_finite() => round_to_half(value),
        4 => (value as f32).into(),
        _ => value,
    }
}

#[inline(never)]
fn round_to_half(value: f64) -> f64 {
    const LARGEST: f64 = 65504.0;
    let exponent = (value.to_bits() >> 52 & 0x7ff).max(1023 - 14);
    let step = f64::from_bits((exponent - 10) << 52);
    let rounded = (value / step).round_ties_even() * step;
    if rounded.abs() > LARGEST { f64::INFINITY.copysign(value) } else { rounded }
}
