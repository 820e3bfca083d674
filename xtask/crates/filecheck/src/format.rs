//! How a numeric variable is written and matched: `%u`, `%d`, `%.8X` or `%#x`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    /// `u`, `d`, `x` or `X`.
    pub conversion: u8,
    /// The least number of digits.
    pub precision: usize,
    pub has_radix_prefix: bool,
}

impl Format {
    pub const UNSIGNED: Format = Format { conversion: b'u', precision: 0, has_radix_prefix: false };

    fn radix_prefix(self) -> &'static str {
        if self.has_radix_prefix { "0x" } else { "" }
    }

    /// A regex for any number in this format.
    pub fn wildcard(self) -> String {
        let letters = match self.conversion {
            b'x' => "a-f",
            b'X' => "A-F",
            _ => "",
        };
        let start = if self.conversion == b'd' { "-?" } else { self.radix_prefix() };
        match self.precision {
            0 => format!("{start}[0-9{letters}]+"),
            digits => format!("{start}([1-9{letters}][0-9{letters}]*)?[0-9{letters}]{{{digits}}}"),
        }
    }

    pub fn write(self, value: i128) -> Result<String, String> {
        const MOST_DIGITS: usize = 10_000;
        if value < 0 && self.conversion != b'd' {
            return Err(format!("{value} is negative, which takes the format %d"));
        }
        let (magnitude, width) = (value.unsigned_abs(), self.precision.min(MOST_DIGITS));
        let digits = match self.conversion {
            b'x' => format!("{magnitude:0width$x}"),
            b'X' => format!("{magnitude:0width$X}"),
            _ => format!("{magnitude:0width$}"),
        };
        Ok(format!("{}{}{digits}", if value < 0 { "-" } else { "" }, self.radix_prefix()))
    }

    pub fn read(self, text: &[u8]) -> Option<i128> {
        let radix = if self.conversion.eq_ignore_ascii_case(&b'x') { 16 } else { 10 };
        i128::from_str_radix(std::str::from_utf8(text.get(self.radix_prefix().len()..)?).ok()?, radix).ok()
    }
}
