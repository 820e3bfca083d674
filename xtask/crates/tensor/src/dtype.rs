//! The element types of NumPy and ml_dtypes, by name.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dtype {
    pub name: &'static str,
    pub(crate) encoding: Encoding,
    /// The bytes of an element, with both its parts if it is complex.
    pub size: usize,
    pub(crate) is_complex: bool,
    pub is_big_endian: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Bool,
    /// With the number of bits that count.
    Unsigned(u32),
    Signed(u32),
    /// One of NumPy's own floats.
    Float,
    Bfloat,
    Minifloat(Minifloat),
}

/// A float of up to eight bits, in a byte of its own. Any bit above the exponent is the sign.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Minifloat {
    pub exponent_bits: u32,
    pub fraction_bits: u32,
    pub bias: i32,
    pub nan: Nan,
}

/// Which patterns are no number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Nan {
    /// As in IEEE 754, which is also the only kind with infinities.
    HighestExponent,
    AllOnes,
    NegativeZero,
    Never,
}

const fn real(name: &'static str, encoding: Encoding, size: usize) -> Dtype {
    Dtype { name, encoding, size, is_complex: false, is_big_endian: false }
}

const fn complex(name: &'static str, encoding: Encoding, size: usize) -> Dtype {
    Dtype { is_complex: true, ..real(name, encoding, size) }
}

const fn minifloat(name: &'static str, exponent_bits: u32, fraction_bits: u32, bias: i32, nan: Nan) -> Dtype {
    real(name, Encoding::Minifloat(Minifloat { exponent_bits, fraction_bits, bias, nan }), 1)
}

static ALL: [Dtype; 37] = [
    real("bool", Encoding::Bool, 1),
    real("int1", Encoding::Signed(1), 1),
    real("int2", Encoding::Signed(2), 1),
    real("int4", Encoding::Signed(4), 1),
    real("int8", Encoding::Signed(8), 1),
    real("int16", Encoding::Signed(16), 2),
    real("int32", Encoding::Signed(32), 4),
    real("int64", Encoding::Signed(64), 8),
    real("uint1", Encoding::Unsigned(1), 1),
    real("uint2", Encoding::Unsigned(2), 1),
    real("uint4", Encoding::Unsigned(4), 1),
    real("uint8", Encoding::Unsigned(8), 1),
    real("uint16", Encoding::Unsigned(16), 2),
    real("uint32", Encoding::Unsigned(32), 4),
    real("uint64", Encoding::Unsigned(64), 8),
    real("bfloat16", Encoding::Bfloat, 2),
    real("float16", Encoding::Float, 2),
    real("float32", Encoding::Float, 4),
    real("float64", Encoding::Float, 8),
    real("float128", Encoding::Float, 16),
    complex("bcomplex32", Encoding::Bfloat, 4),
    complex("complex32", Encoding::Float, 4),
    complex("complex64", Encoding::Float, 8),
    complex("complex128", Encoding::Float, 16),
    complex("complex256", Encoding::Float, 32),
    minifloat("float4_e2m1fn", 2, 1, 1, Nan::Never),
    minifloat("float6_e2m3fn", 2, 3, 1, Nan::Never),
    minifloat("float6_e3m2fn", 3, 2, 3, Nan::Never),
    minifloat("float8_e3m4", 3, 4, 3, Nan::HighestExponent),
    minifloat("float8_e4m3", 4, 3, 7, Nan::HighestExponent),
    minifloat("float8_e4m3b11fnuz", 4, 3, 11, Nan::NegativeZero),
    minifloat("float8_e4m3fn", 4, 3, 7, Nan::AllOnes),
    minifloat("float8_e4m3fnuz", 4, 3, 8, Nan::NegativeZero),
    minifloat("float8_e5m2", 5, 2, 15, Nan::HighestExponent),
    minifloat("float8_e5m2fnuz", 5, 2, 16, Nan::NegativeZero),
    minifloat("float8_e5m3fnu", 5, 3, 15, Nan::AllOnes),
    minifloat("float8_e8m0fnu", 8, 0, 127, Nan::AllOnes),
];

impl Dtype {
    pub fn all() -> &'static [Dtype] {
        &ALL
    }

    pub fn named(name: &str) -> Option<Dtype> {
        ALL.iter().find(|dtype| dtype.name == name).copied()
    }

    /// Reads one of NumPy's codes, such as `<f4`.
    pub fn from_code(code: &str) -> Option<Dtype> {
        let (letter, size) = code.strip_prefix(['<', '>', '|', '=']).unwrap_or(code).split_at_checked(1)?;
        let bits = 8 * u32::from(size.parse::<u8>().ok()?);
        let dtype = match (letter, bits) {
            ("b", 8) => Dtype::named("bool"),
            // ml_dtypes gives this code to no other type.
            ("f", 8) => Dtype::named("float8_e5m2"),
            ("i", _) => Dtype::named(&format!("int{bits}")),
            ("u", _) => Dtype::named(&format!("uint{bits}")),
            ("f", _) => Dtype::named(&format!("float{bits}")),
            ("c", _) => Dtype::named(&format!("complex{bits}")),
            _ => None,
        };
        Some(dtype?.with_order(code.starts_with('>')))
    }

    pub fn with_order(self, is_big_endian: bool) -> Dtype {
        Dtype { is_big_endian, ..self }
    }

    /// Whether some byte has more in it than one element of a narrower type, zero- or sign-extended.
    pub fn looks_packed(self, bytes: &[u8]) -> bool {
        let width = match self.encoding {
            Encoding::Unsigned(width) | Encoding::Signed(width) => width,
            Encoding::Minifloat(format) => 1 + format.exponent_bits + format.fraction_bits,
            _ => return false,
        };
        let is_signed = matches!(self.encoding, Encoding::Signed(_));
        width < 8 && bytes.iter().any(|byte| byte >> width != 0 && !(is_signed && (*byte as i8) >> (width - 1) == -1))
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self.encoding, Encoding::Bool | Encoding::Unsigned(_) | Encoding::Signed(_))
    }

    /// The bytes of one real number.
    pub(crate) fn part_size(self) -> usize {
        if self.is_complex { self.size / 2 } else { self.size }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

pub(crate) fn low_bits(bits: u128, count: u32) -> u128 {
    bits & !(!0 << count)
}
