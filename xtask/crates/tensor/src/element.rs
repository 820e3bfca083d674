//! The element types that NumPy writes, and their values.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Bool,
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dtype {
    pub class: Class,
    /// In bytes.
    pub size: usize,
    pub is_big_endian: bool,
}

#[derive(Clone, Copy)]
pub struct Element {
    pub value: f64,
    /// An integer's exact value, or a float's place among all floats of its width.
    pub ordinal: i128,
}

impl Dtype {
    /// Reads a description such as `<f4`.
    pub fn parse(description: &str) -> Option<Dtype> {
        let (order, rest) = description.split_at_checked(1).filter(|(order, _)| "<>|=".contains(order))?;
        let (letter, size) = rest.split_at_checked(1)?;
        let (class, size) = match (letter, size.parse().ok()?) {
            ("b", 1) => (Class::Bool, 1),
            ("u", size @ (1 | 2 | 4 | 8)) => (Class::Unsigned, size),
            ("i", size @ (1 | 2 | 4 | 8)) => (Class::Signed, size),
            ("f", size @ (2 | 4 | 8 | 16)) => (Class::Float, size),
            _ => return None,
        };
        Some(Dtype { class, size, is_big_endian: order == ">" })
    }

    /// The width of the narrowest float in which NumPy computes with this type.
    pub fn float_size(self) -> usize {
        if self.class == Class::Float { self.size } else { (2 * self.size).min(8) }
    }

    pub fn decode(self, bytes: &[u8]) -> Element {
        let append = |bits: u128, byte: &u8| bits << 8 | u128::from(*byte);
        let bits = if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) };
        let integer = |ordinal: i128, value| Element { value, ordinal };
        let unused = 64 - 8 * self.size.min(8);
        let (value, width) = match (self.class, self.size) {
            (Class::Bool, _) => return integer((bits != 0).into(), f64::from(u8::from(bits != 0))),
            (Class::Unsigned, _) => return integer(bits as i128, bits as u64 as f64),
            (Class::Signed, _) => {
                let signed = (bits as i64) << unused >> unused;
                return integer(signed.into(), signed as f64);
            }
            (Class::Float, 4) => (f32::from_bits(bits as u32).into(), 32),
            (Class::Float, 8) => (f64::from_bits(bits as u64), 64),
            (Class::Float, 2) => (widen(bits, 5, 10), 16),
            // `longdouble` is x87's 80 bits on x86, where the leading 1 is stored, and IEEE's 128 bits elsewhere.
            (Class::Float, _) if cfg!(target_arch = "x86_64") => {
                (widen((bits >> 64 & 0xffff) << 63 | bits & !(!0 << 63), 15, 63), 80)
            }
            (Class::Float, _) => (widen(bits, 15, 112), 128),
        };
        let magnitude = (bits & !(!0 << (width - 1))) as i128;
        Element { value, ordinal: if value.is_sign_negative() { -magnitude } else { magnitude } }
    }

    pub fn show(self, element: Element) -> String {
        match (self.class, self.size) {
            (Class::Bool, _) => (element.ordinal != 0).to_string(),
            (Class::Float, ..=4) => format!("{:?}", element.value as f32),
            (Class::Float, _) => format!("{:?}", element.value),
            _ => element.ordinal.to_string(),
        }
    }
}

/// An IEEE float of any width as the nearest `f64`.
fn widen(bits: u128, exponent_bits: u32, fraction_bits: u32) -> f64 {
    let highest = (1 << exponent_bits) - 1;
    let exponent = (bits >> fraction_bits) as i32 & highest;
    let fraction = (bits & !(!0 << fraction_bits)) as f64 / 2_f64.powi(fraction_bits as i32);
    let magnitude = match exponent {
        0 => fraction * 2_f64.powi(1 - highest / 2),
        _ if exponent < highest => (1.0 + fraction) * 2_f64.powi(exponent - highest / 2),
        _ if fraction == 0.0 => f64::INFINITY,
        _ => f64::NAN,
    };
    if bits >> (exponent_bits + fraction_bits) & 1 == 1 { -magnitude } else { magnitude }
}

/// The nearest float of `size` bytes.
pub fn round_to(size: usize, value: f64) -> f64 {
    const LARGEST_HALF: f64 = 65504.0;
    match size {
        2 if value.is_finite() => {
            let exponent = (value.to_bits() >> 52 & 0x7ff) as i32 - 1023;
            let step = 2_f64.powi(exponent.max(-14) - 10);
            let rounded = (value / step).round_ties_even() * step;
            if rounded.abs() > LARGEST_HALF { f64::INFINITY.copysign(value) } else { rounded }
        }
        4 => (value as f32).into(),
        _ => value,
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.class {
            Class::Bool => f.write_str("bool"),
            Class::Unsigned => write!(f, "uint{}", 8 * self.size),
            Class::Signed => write!(f, "int{}", 8 * self.size),
            Class::Float => write!(f, "float{}", 8 * self.size),
        }
    }
}
