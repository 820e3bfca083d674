//! Text as FileCheck sees it: CRLF is LF and, unless asked otherwise, a run of blanks is one space.

use std::io::{self, Read};

const BLOCK: usize = 128 << 10;
const LANE: usize = 32;

/// Collects text piece by piece. Pieces may end anywhere.
pub struct Canonical {
    pub text: Vec<u8>,
    keeps_blanks: bool,
    scratch: Vec<u8>,
}

impl Canonical {
    pub fn new(keeps_blanks: bool, expected_length: usize) -> Canonical {
        let mut text = Vec::new();
        // Only a hint: a wrong length must not end the process.
        let _ = text.try_reserve_exact(expected_length);
        crate::sys::prefer_huge_pages(text.spare_capacity_mut());
        Canonical { text, keeps_blanks, scratch: Vec::new() }
    }

    pub fn of(text: &[u8], keeps_blanks: bool) -> Vec<u8> {
        let mut canonical = Canonical::new(keeps_blanks, text.len());
        canonical.extend(text);
        canonical.text
    }

    pub fn read_from(&mut self, reader: &mut impl Read) -> io::Result<()> {
        let mut block = vec![0; BLOCK];
        loop {
            match reader.read(&mut block) {
                Ok(0) => return Ok(()),
                Ok(length) => {
                    self.text.try_reserve(length)?;
                    self.extend(&block[..length]);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn extend(&mut self, mut piece: &[u8]) {
        if piece.first() == Some(&b'\n') {
            self.text.pop_if(|last| *last == b'\r');
        }
        while !piece.is_empty() {
            let end = memchr::memchr_iter(b'\r', piece).find(|&at| piece.get(at + 1) == Some(&b'\n'));
            let line = &piece[..end.unwrap_or(piece.len())];
            if self.keeps_blanks {
                self.text.extend_from_slice(line)
            } else {
                line.chunks(BLOCK).for_each(|block| self.squeeze(block))
            }
            piece = &piece[end.map_or(piece.len(), |end| end + 1)..];
        }
    }

    fn squeeze(&mut self, block: &[u8]) {
        self.scratch.resize(self.scratch.len().max(block.len() + LANE), 0);
        let mut previous = self.text.last().copied().unwrap_or(0);
        let mut length = 0;
        let (lanes, rest) = block.as_chunks::<LANE>();
        for (index, lane) in lanes.iter().enumerate() {
            let before = block.get((index * LANE).wrapping_sub(1)..).and_then(<[u8]>::first_chunk::<LANE>);
            let out = &mut self.scratch[length..length + LANE];
            if before.is_some_and(|before| is_canonical(before, lane)) {
                out.copy_from_slice(lane);
                length += LANE;
            } else {
                length += squeeze_bytes(previous, lane, out);
            }
            previous = lane[LANE - 1];
        }
        length += squeeze_bytes(previous, rest, &mut self.scratch[length..length + LANE]);
        self.text.extend_from_slice(&self.scratch[..length]);
    }
}

/// Has no branches, so that the compiler makes vector instructions of it.
fn is_canonical(before: &[u8; LANE], lane: &[u8; LANE]) -> bool {
    let is_off = |before: u8, byte: u8| (byte == b'\t') | (before == b'\t') | (byte == b' ') & (before == b' ');
    !before.iter().zip(lane).fold(false, |any, (&before, &byte)| any | is_off(before, byte))
}

fn squeeze_bytes(previous: u8, bytes: &[u8], out: &mut [u8]) -> usize {
    let mut was_blank = previous == b' ' || previous == b'\t';
    let mut length = 0;
    for &byte in bytes {
        let byte = if byte == b'\t' { b' ' } else { byte };
        out[length % LANE] = byte;
        length += usize::from(!(was_blank & (byte == b' ')));
        was_blank = byte == b' ';
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_split_into_pieces_gives_the_plain_definition() {
        let mut random = fastrand::Rng::with_seed(7);
        for round in 0..2000 {
            let alphabet = [&b"a \t\r\n"[..], b"abcdefghijklmnopqrstuvwxyz0123456789  \t\r\n"][round % 2];
            let raw: String =
                (0..random.usize(..300)).map(|_| char::from(alphabet[random.usize(..alphabet.len())])).collect();
            let mut expected = raw.replace("\r\n", "\n").replace('\t', " ").into_bytes();
            expected.dedup_by(|a, b| *a == b' ' && *b == b' ');
            let mut canonical = Canonical::new(false, 0);
            raw.as_bytes().chunks(random.usize(1..200)).for_each(|piece| canonical.extend(piece));
            assert_eq!(canonical.text, expected, "{raw:?}");
        }
    }
}
