//! How far two tensors are apart as a whole: the largest errors, cosine similarity and signal-to-noise ratio.

use crate::decode::{Block, Value};
use crate::vector::vectorised;

const LANES: usize = 4;

/// Places where both sides have NaN, or the same infinity, are left out. Any other NaN or infinity leaves no measure.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measures {
    /// The places where a NaN or an infinity is not matched by the other side.
    pub unmatched: usize,
    max_abs: f64,
    max_rel: f64,
    /// Lengths are kept instead of their squares, which `float64` values can take out of range.
    actual_length: f64,
    reference_length: f64,
    error_length: f64,
    cosine: f64,
}

impl Measures {
    pub fn max_abs(&self) -> f64 {
        if self.unmatched > 0 { f64::INFINITY } else { self.max_abs }
    }

    /// Over the places where the reference is not zero.
    pub fn max_rel(&self) -> f64 {
        if self.unmatched > 0 { f64::INFINITY } else { self.max_rel }
    }

    /// 1 for equal tensors, also for two of zeros, and 0 if only one is all zeros.
    pub fn cosine(&self) -> f64 {
        match self.unmatched {
            0 if self.max_abs == 0.0 => 1.0,
            0 => self.cosine.clamp(-1.0, 1.0),
            _ => f64::NAN,
        }
    }

    /// Infinite for equal tensors, and minus that if only the reference is all zeros.
    pub fn snr_db(&self) -> f64 {
        match self.unmatched {
            0 if self.max_abs == 0.0 => f64::INFINITY,
            0 => 20.0 * (self.reference_length.log10() - self.error_length.log10()),
            _ => f64::NAN,
        }
    }

    pub(crate) fn add(&mut self, actual: &Block, reference: &Block) {
        if !actual.is_only_doubles() || !reference.is_only_doubles() {
            return self.add_carefully(actual, reference);
        }
        let sums = Sums::of(&actual.real, &reference.real);
        let has_doubles = actual.dtype.size >= 8 || reference.dtype.size >= 8;
        let is_sound = |squares: f64| squares.is_finite() && (squares > 1e-200 || !has_doubles);
        if !is_sound(sums.actual) || !is_sound(sums.reference) || sums.max_abs > 0.0 && !is_sound(sums.error) {
            return self.add_carefully(actual, reference);
        }
        self.max_abs = self.max_abs.max(sums.max_abs);
        // Dividing is slow, and few blocks set a record.
        if exceeds(&actual.real, &reference.real, self.max_rel) {
            for (actual, reference) in actual.real.iter().zip(&reference.real) {
                self.note_relative_error((actual - reference).abs(), reference.abs());
            }
        }
        self.merge(&sums, [1.0; 3]);
    }

    fn note_relative_error(&mut self, error: f64, reference: f64) {
        if reference != 0.0 && error / reference > self.max_rel {
            self.max_rel = error / reference;
        }
    }

    /// For complex values, huge integers, NaNs, infinities, and values whose squares need scaling.
    fn add_carefully(&mut self, actual: &Block, reference: &Block) {
        let pairs = || (0..actual.real.len()).map(|index| (actual.get(index), reference.get(index)));
        let mut scales = [f64::MIN_POSITIVE; 3];
        for (actual, reference) in pairs() {
            if !actual.is_finite() || !reference.is_finite() {
                self.unmatched += usize::from(!actual.is_same(reference));
                continue;
            }
            let sizes = [actual.abs(), reference.abs(), actual.minus(reference).abs()];
            scales = [0, 1, 2].map(|which| scales[which].max(sizes[which]));
            self.max_abs = self.max_abs.max(sizes[2]);
            self.note_relative_error(sizes[2], sizes[1]);
        }
        let scaled = |value: Value, scale: f64| Value::new(value.real / scale, value.imaginary / scale);
        let dot = |a: Value, b: Value| a.real * b.real + a.imaginary * b.imaginary;
        let mut sums = Sums::default();
        for (actual, reference) in pairs().filter(|(actual, reference)| actual.is_finite() && reference.is_finite()) {
            let error = scaled(actual.minus(reference), scales[2]);
            let (actual, reference) = (scaled(actual, scales[0]), scaled(reference, scales[1]));
            sums.actual += dot(actual, actual);
            sums.reference += dot(reference, reference);
            sums.error += dot(error, error);
            sums.product += dot(actual, reference);
        }
        self.merge(&sums, scales);
    }

    /// `scales` are what the actual values, the reference's and the errors were divided by.
    fn merge(&mut self, sums: &Sums, scales: [f64; 3]) {
        let actual_length = self.actual_length.hypot(sums.actual.sqrt() * scales[0]);
        let reference_length = self.reference_length.hypot(sums.reference.sqrt() * scales[1]);
        if actual_length > 0.0 && reference_length > 0.0 {
            self.cosine =
                self.cosine * (self.actual_length / actual_length) * (self.reference_length / reference_length);
            if sums.product != 0.0 {
                self.cosine += sums.product * (scales[0] / actual_length) * (scales[1] / reference_length);
            }
        }
        (self.actual_length, self.reference_length) = (actual_length, reference_length);
        self.error_length = self.error_length.hypot(sums.error.sqrt() * scales[2]);
    }
}

/// A block's sums of squares and of products.
#[derive(Default)]
struct Sums {
    actual: f64,
    reference: f64,
    error: f64,
    product: f64,
    max_abs: f64,
}

impl Sums {
    /// The compiler may not reorder a sum of floats, so there is one for each lane of a vector.
    fn of(actual: &[f64], reference: &[f64]) -> Sums {
        let ((actual, actual_rest), (reference, reference_rest)) = (actual.as_chunks(), reference.as_chunks());
        let padded = |rest: &[f64]| [std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0))];
        let mut lanes = [[0.0; LANES]; 5];
        add_lanes(&mut lanes, actual, reference);
        add_lanes(&mut lanes, &padded(actual_rest), &padded(reference_rest));
        let [actual, reference, error, product] = [0, 1, 2, 3].map(|which| lanes[which].iter().sum());
        Sums { actual, reference, error, product, max_abs: lanes[4].into_iter().fold(0.0, f64::max) }
    }
}

#[inline(never)]
fn add_lanes(lanes: &mut [[f64; LANES]; 5], actual: &[[f64; LANES]], reference: &[[f64; LANES]]) {
    vectorised(
        #[inline(always)]
        || {
            let [mut actuals, mut references, mut errors, mut products, mut largest] = *lanes;
            for (actual, reference) in actual.iter().zip(reference) {
                for lane in 0..LANES {
                    let error = (actual[lane] - reference[lane]).abs();
                    actuals[lane] += actual[lane] * actual[lane];
                    references[lane] += reference[lane] * reference[lane];
                    errors[lane] += error * error;
                    products[lane] += actual[lane] * reference[lane];
                    largest[lane] = if largest[lane] > error { largest[lane] } else { error };
                }
            }
            *lanes = [actuals, references, errors, products, largest];
        },
    );
}

/// Whether any error is over `rtol` times a reference that is not zero.
fn exceeds(actual: &[f64], reference: &[f64], rtol: f64) -> bool {
    vectorised(
        #[inline(always)]
        || {
            let mut count = 0_u64;
            for (actual, reference) in actual.iter().zip(reference) {
                count += u64::from(((actual - reference).abs() > rtol * reference.abs()) & (*reference != 0.0));
            }
            count > 0
        },
    )
}
