//! NumPy's `float128`, which is C's `long double`. On x86 that is x87's 80 bits and six bytes of padding, which may hold
//! anything. Elsewhere it is IEEE's 128 bits. A file does not say which.

use crate::dtype::low_bits;

pub const IS_X87: bool = cfg!(target_arch = "x86_64");

const HIGHEST_EXPONENT: i32 = (1 << 15) - 1;

/// In this machine's layout. None if no double has this very value.
pub fn value(bits: u128) -> Option<f64> {
    if IS_X87 { from_x87(bits) } else { from_ieee(bits, 112) }
}

/// Whether all of these have a [`value`], and cannot be other numbers from the other kind of machine.
pub fn are_doubles(numbers: impl Iterator<Item = u128>) -> bool {
    let (mut has_doubt, mut has_proof) = (false, false);
    for bits in numbers {
        if value(bits).is_none() {
            return false;
        }
        if fits_other_layout(bits) {
            has_doubt = true;
        } else if low_bits(bits, 60) != 0 || !IS_X87 && bits != 0 {
            has_proof = true;
        }
    }
    has_proof || !has_doubt
}

fn fits_other_layout(bits: u128) -> bool {
    // To x87, an IEEE number with a short fraction is a zero with padding.
    let is_x87_zero = low_bits(bits, 80) == 0;
    if IS_X87 {
        bits >> 112 != 0 && (is_x87_zero || from_ieee(bits, 112).is_some())
    } else {
        !is_x87_zero && from_x87(bits).is_some()
    }
}

/// x87 stores the leading 1 that IEEE leaves out.
fn from_x87(bits: u128) -> Option<f64> {
    let (sign_and_exponent, has_leading_one) = (bits >> 64 & 0xffff, bits >> 63 & 1 == 1);
    if has_leading_one != (sign_and_exponent & 0x7fff != 0) {
        return None;
    }
    from_ieee(sign_and_exponent << 63 | low_bits(bits, 63), 63)
}

/// `bits` are a sign, 15 bits of exponent and the fraction.
fn from_ieee(bits: u128, fraction_bits: u32) -> Option<f64> {
    let (exponent, fraction) = ((bits >> fraction_bits) as i32 & HIGHEST_EXPONENT, low_bits(bits, fraction_bits));
    let magnitude = match (exponent, fraction) {
        (0, 0) => 0.0,
        (HIGHEST_EXPONENT, 0) => f64::INFINITY,
        (HIGHEST_EXPONENT, _) => f64::NAN,
        _ => exact_double(1 << fraction_bits | fraction, exponent - HIGHEST_EXPONENT / 2 - fraction_bits as i32)?,
    };
    Some(if bits >> (15 + fraction_bits) & 1 == 1 { -magnitude } else { magnitude })
}

/// `significand` times two to the power of `exponent`.
fn exact_double(significand: u128, exponent: i32) -> Option<f64> {
    const LOWEST_BIT: i32 = f64::MIN_EXP - f64::MANTISSA_DIGITS as i32;
    let zeros = significand.trailing_zeros();
    let (odd, exponent) = (significand >> zeros, exponent + zeros as i32);
    // In two steps, since a power of two below the normal doubles would be computed as zero.
    let value = odd as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2);
    (odd >> f64::MANTISSA_DIGITS == 0 && exponent >= LOWEST_BIT && value.is_finite()).then_some(value)
}
