//! What `.gcno` and `.gcda` files share: a header, and then records with a tag and a length.

pub const FUNCTION_TAG: u32 = 0x0100_0000;

/// How one file writes its words.
#[derive(Clone, Copy, PartialEq)]
pub struct Dialect {
    is_big_endian: bool,
    /// The major version of GCC whose format it has.
    pub version: u8,
}

impl Dialect {
    /// Lengths were counted in words before GCC 12.
    pub fn length_unit(self) -> usize {
        if self.version >= 12 { 1 } else { 4 }
    }

    pub fn bytes_of(self, word: u32) -> [u8; 4] {
        if self.is_big_endian { word.to_be_bytes() } else { word.to_le_bytes() }
    }
}

/// Each method returns None at the end of the bytes.
pub struct Cursor<'b> {
    pub rest: &'b [u8],
    pub dialect: Dialect,
}

impl<'b> Cursor<'b> {
    /// Reads the header's common part. The stamp is the same in the notes and the counts of one compilation.
    pub fn open(bytes: &'b [u8], magic: &[u8; 4]) -> Option<(Cursor<'b>, u32)> {
        let mut cursor =
            Cursor { rest: bytes, dialect: Dialect { is_big_endian: bytes.starts_with(magic), version: 0 } };
        if cursor.word()?.to_be_bytes() != *magic {
            return None;
        }
        // `408*` is 4.8, and `B22*` is 12.2.
        cursor.dialect.version = match cursor.word()?.to_be_bytes() {
            [tens @ b'A'..=b'Y', ones @ b'0'..=b'9', ..] => (tens - b'A') * 10 + (ones - b'0'),
            [major, ..] => major.checked_sub(b'0')?,
        };
        let stamp = cursor.word()?;
        if cursor.dialect.version >= 12 {
            let _checksum = cursor.word()?;
        }
        Some((cursor, stamp))
    }

    pub fn bytes(&mut self, count: usize) -> Option<&'b [u8]> {
        let (taken, rest) = self.rest.split_at_checked(count)?;
        self.rest = rest;
        Some(taken)
    }

    pub fn word(&mut self) -> Option<u32> {
        let bytes = self.bytes(4)?.try_into().ok()?;
        Some(if self.dialect.is_big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    }

    /// What follows a length, as a cursor of its own.
    pub fn part(&mut self, length: u32) -> Option<Cursor<'b>> {
        Some(Cursor { rest: self.bytes(length as usize * self.dialect.length_unit())?, dialect: self.dialect })
    }

    pub fn text(&mut self) -> Option<&'b [u8]> {
        let length = self.word()?;
        self.part(length)?.rest.split(|byte| *byte == 0).next()
    }

    /// None also at the mark that may end a file.
    pub fn tag(&mut self) -> Option<u32> {
        self.word().filter(|tag| *tag != 0)
    }
}
