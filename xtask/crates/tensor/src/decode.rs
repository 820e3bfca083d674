//! From the bytes of any type to `f64`, the one type that everything else works in.

use crate::dtype::{Dtype, Encoding, Minifloat, Nan, low_bits};
use crate::long_double;
use crate::vector::vectorised;

/// One element. A real one has no imaginary part to speak of: it is zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Value {
    pub real: f64,
    pub imaginary: f64,
    /// What a 64-bit integer lost when it was rounded to `real`.
    pub remainder: f64,
}

impl Value {
    pub fn new(real: f64, imaginary: f64) -> Value {
        Value { real, imaginary, remainder: 0.0 }
    }

    pub fn is_nan(self) -> bool {
        self.real.is_nan() || self.imaginary.is_nan()
    }

    pub fn is_finite(self) -> bool {
        self.real.is_finite() && self.imaginary.is_finite()
    }

    /// Whether both are the same number, the same infinity, or NaN.
    pub fn is_same(self, other: Value) -> bool {
        self == other || self.is_nan() && other.is_nan()
    }

    pub fn abs(self) -> f64 {
        if self.imaginary == 0.0 { self.real.abs() } else { self.real.hypot(self.imaginary) }
    }

    pub fn minus(self, other: Value) -> Value {
        Value::new((self.real - other.real) + (self.remainder - other.remainder), self.imaginary - other.imaginary)
    }
}

/// Some consecutive elements of a tensor.
pub(crate) struct Block {
    pub dtype: Dtype,
    pub real: Vec<f64>,
    /// Empty for a real type.
    imaginary: Vec<f64>,
    /// Empty unless some integer is too large for a double to hold.
    remainders: Vec<f64>,
    /// For a type of one byte, the value of each.
    table: Option<Box<[f64; 256]>>,
}

impl Block {
    pub fn new(dtype: Dtype) -> Block {
        let table = (dtype.size == 1).then(|| Box::new(std::array::from_fn(|byte| dtype.number(&[byte as u8]))));
        Block { dtype, real: Vec::new(), imaginary: Vec::new(), remainders: Vec::new(), table }
    }

    pub fn get(&self, index: usize) -> Value {
        let or_zero = |parts: &[f64]| parts.get(index).copied().unwrap_or(0.0);
        Value { real: self.real[index], imaginary: or_zero(&self.imaginary), remainder: or_zero(&self.remainders) }
    }

    /// Whether `real` says everything about the elements.
    pub fn is_only_doubles(&self) -> bool {
        !self.dtype.is_complex && self.remainders.is_empty()
    }

    pub fn decode(&mut self, bytes: &[u8]) {
        let dtype = self.dtype;
        self.real.resize(bytes.len() / dtype.size, 0.0);
        let values = self.real.as_mut_slice();
        if let Some(table) = &self.table {
            return convert(bytes, values, |[byte]| table[usize::from(byte)]);
        }
        if dtype.is_complex {
            self.imaginary.clear();
            for (value, element) in values.iter_mut().zip(bytes.chunks_exact(dtype.size)) {
                let (real, imaginary) = element.split_at(dtype.part_size());
                *value = dtype.number(real);
                self.imaginary.push(dtype.number(imaginary));
            }
            return;
        }
        match (dtype.encoding, dtype.size, dtype.is_big_endian) {
            (Encoding::Bfloat, _, false) => convert(bytes, values, |it| bfloat(u16::from_le_bytes(it))),
            (Encoding::Float, 2, false) => convert(bytes, values, |it| half(u16::from_le_bytes(it))),
            (Encoding::Float, 4, false) => convert(bytes, values, |it| f32::from_le_bytes(it).into()),
            (Encoding::Float, 8, false) => convert(bytes, values, f64::from_le_bytes),
            (Encoding::Signed(16), _, false) => convert(bytes, values, |it| i16::from_le_bytes(it).into()),
            (Encoding::Signed(32), _, false) => convert(bytes, values, |it| i32::from_le_bytes(it).into()),
            _ => {
                for (value, element) in values.iter_mut().zip(bytes.chunks_exact(dtype.size)) {
                    *value = dtype.number(element);
                }
            }
        }
        if dtype.is_integer() && dtype.size == 8 {
            self.find_remainders(bytes);
        }
    }

    fn find_remainders(&mut self, bytes: &[u8]) {
        const FIRST_ROUNDED: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        self.remainders.clear();
        if self.real.iter().any(|value| value.abs() >= FIRST_ROUNDED) {
            for (value, element) in self.real.iter().zip(bytes.chunks_exact(self.dtype.size)) {
                self.remainders.push((self.dtype.ordinal(element) - *value as i128) as f64);
            }
        }
    }
}

fn convert<const SIZE: usize>(bytes: &[u8], values: &mut [f64], number: impl Fn([u8; SIZE]) -> f64) {
    vectorised(
        #[inline(always)]
        || {
            for (value, element) in values.iter_mut().zip(bytes.as_chunks().0) {
                *value = number(*element);
            }
        },
    );
}

impl Dtype {
    #[inline(never)]
    fn bits(self, bytes: &[u8]) -> u128 {
        let append = |bits: u128, byte: &u8| bits << 8 | u128::from(*byte);
        if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
    }

    /// The nearest `f64` to a real element, or to one part of a complex one.
    #[inline(never)]
    fn number(self, bytes: &[u8]) -> f64 {
        let bits = self.bits(bytes);
        match (self.encoding, bytes.len()) {
            (Encoding::Bool, _) => f64::from(u8::from(bits != 0)),
            (Encoding::Unsigned(width), _) => low_bits(bits, width) as u64 as f64,
            (Encoding::Signed(width), _) => sign_extended(bits, width) as f64,
            (Encoding::Bfloat, _) => bfloat(bits as u16),
            (Encoding::Minifloat(format), _) => format.number(bits as u32),
            (Encoding::Float, 2) => half(bits as u16),
            (Encoding::Float, 4) => f32::from_bits(bits as u32).into(),
            (Encoding::Float, 8) => f64::from_bits(bits as u64),
            (Encoding::Float, _) => long_double::value(bits).unwrap_or(f64::NAN),
        }
    }

    /// Whether [`Block`] would lose nothing of these elements. Only a `long double` can be beyond it.
    pub fn can_decode(self, bytes: &[u8]) -> bool {
        let size = self.part_size();
        size <= 8 || long_double::are_doubles(bytes.chunks_exact(size).map(|part| self.bits(part)))
    }

    /// An integer's exact value, or a real float's place among all floats of its type.
    pub(crate) fn ordinal(self, bytes: &[u8]) -> i128 {
        let bits = self.bits(bytes);
        let magnitude_bits = match self.encoding {
            Encoding::Bool => return (bits != 0).into(),
            Encoding::Unsigned(width) => return low_bits(bits, width) as i128,
            Encoding::Signed(width) => return sign_extended(bits, width).into(),
            Encoding::Minifloat(format) => format.exponent_bits + format.fraction_bits,
            Encoding::Float if self.size == 16 && long_double::IS_X87 => 79,
            Encoding::Float | Encoding::Bfloat => 8 * self.size as u32 - 1,
        };
        let magnitude = low_bits(bits, magnitude_bits) as i128;
        if self.number(bytes).is_sign_negative() { -magnitude } else { magnitude }
    }

    /// An element as text, with no more digits than its type has.
    pub(crate) fn show(self, bytes: &[u8]) -> String {
        let float = |bytes: &[u8]| match self.number(bytes) {
            number if bytes.len() <= 4 => format!("{:?}", number as f32),
            number => format!("{number:?}"),
        };
        if self.encoding == Encoding::Bool {
            (self.ordinal(bytes) != 0).to_string()
        } else if self.is_integer() {
            self.ordinal(bytes).to_string()
        } else if self.is_complex {
            let (real, imaginary) = bytes.split_at(self.part_size());
            format!("({}+{}j)", float(real), float(imaginary)).replace("+-", "-")
        } else {
            float(bytes)
        }
    }
}

fn sign_extended(bits: u128, width: u32) -> i64 {
    (bits as i64) << (64 - width) >> (64 - width)
}

fn bfloat(bits: u16) -> f64 {
    f32::from_bits(u32::from(bits) << 16).into()
}

fn half(bits: u16) -> f64 {
    const SMALLEST: f32 = 1.0 / (1 << 24) as f32;
    let (sign, magnitude) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff));
    let single = match magnitude {
        ..0x400 => (f32::from(bits & 0x3ff) * SMALLEST).to_bits(),
        0x400..0x7c00 => (magnitude << 13) + ((127 - 15) << 23),
        _ => magnitude << 13 | f32::INFINITY.to_bits(),
    };
    f32::from_bits(sign | single).into()
}

impl Minifloat {
    fn number(self, byte: u32) -> f64 {
        let all_ones = (1 << (self.exponent_bits + self.fraction_bits)) - 1;
        let exponent = ((byte & all_ones) >> self.fraction_bits) as i32;
        let steps = 1_u32 << self.fraction_bits;
        let fraction = f64::from(byte % steps) / f64::from(steps);
        let is_highest = exponent == (1 << self.exponent_bits) - 1;
        let magnitude = match self.nan {
            Nan::HighestExponent if is_highest && fraction == 0.0 => f64::INFINITY,
            Nan::HighestExponent if is_highest => f64::NAN,
            Nan::AllOnes if byte & all_ones == all_ones => f64::NAN,
            Nan::NegativeZero if byte == 0x80 => f64::NAN,
            // A type without a fraction has no subnormals, and so no zero.
            _ if exponent == 0 && self.fraction_bits > 0 => fraction * 2_f64.powi(1 - self.bias),
            _ => (1.0 + fraction) * 2_f64.powi(exponent - self.bias),
        };
        if byte > all_ones { -magnitude } else { magnitude }
    }
}
