//! Tells the lines that GoogleTest prints from all other output.
//!
//! It is asked for colour, so a test that prints the same words, or runs another GoogleTest program, is only text.

use memchr::memmem;

const COLOUR: &[u8] = b"\x1b[0;3";
const RESET: &[u8] = b"\x1b[m";
/// A tag follows the colour, its digit and `m`.
pub const TAG_START: usize = COLOUR.len() + 2;
const TAG_LENGTH: usize = "[ RUN      ] ".len();
/// These are coloured as a whole.
const REMARKS: [&[u8]; 3] = [b"Note: Google Test", b"Note: Randomizing", b"  YOU HAVE "];
const ENOUGH_TO_TELL: usize = TAG_START + REMARKS[0].len();
/// One remark holds the whole filter.

#[derive(Clone, Copy)]
pub enum Kind<'o> {
    Text,
    Remark,
    /// `tag` is such as `[ RUN      ] `, and `rest` the rest of the line, with its end.
    Line {
        tag: &'o [u8],
        rest: &'o [u8],
    },
}

/// The kind and length of the piece with which `output` starts. None if that depends on what is yet to come.
pub fn next_piece(output: &[u8], is_complete: bool) -> Option<(Kind<'_>, usize)> {
    if output.is_empty() {
        return None;
    }
    if output[0] == COLOUR[0] {
        match own_piece(output, is_complete || output.len() > xtask_check::LONGEST_LINE) {
            Some((Kind::Text, _)) => {}
            piece => return piece,
        }
    }
    let length = memchr::memchr(COLOUR[0], &output[1..]).map_or(output.len(), |place| place + 1);
    Some((Kind::Text, length))
}

fn own_piece(output: &[u8], is_complete: bool) -> Option<(Kind<'_>, usize)> {
    let text = Some((Kind::Text, 0));
    let unfinished = if is_complete { text } else { None };
    if output.len() < ENOUGH_TO_TELL {
        return unfinished;
    }
    if !output.starts_with(COLOUR) {
        return text;
    }
    let coloured = &output[TAG_START..];
    let (tag, after_tag) = coloured.split_at(TAG_LENGTH);
    if let Some(rest) = after_tag.strip_prefix(RESET)
        && tag.starts_with(b"[")
        && tag.ends_with(b"] ")
    {
        let Some(end) = memchr::memchr(b'\n', rest) else { return unfinished };
        return Some((Kind::Line { tag, rest: &rest[..=end] }, output.len() - rest.len() + end + 1));
    }
    if REMARKS.iter().any(|remark| coloured.starts_with(remark)) {
        let Some(end) = memmem::find(coloured, RESET) else { return unfinished };
        return Some((Kind::Remark, TAG_START + end + RESET.len()));
    }
    text
}

/// Whether this is only what GoogleTest prints between its lines without colour: blank lines, and its count of failures.
pub fn is_padding(text: &[u8]) -> bool {
    String::from_utf8_lossy(text).lines().all(|line| {
        let line = line.trim().trim_start_matches(|c: char| c.is_ascii_digit());
        ["", " FAILED TEST", " FAILED TESTS", " FAILED TEST SUITE", " FAILED TEST SUITES"].contains(&line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_do_not_depend_on_where_reads_end() {
        let parts = [
            ("\x1b[0;32m[ RUN      ] \x1b[mA.B\n", "<[ RUN      ] A.B\n>"),
            ("\x1b[0;33mNote: Google Test filter = A.B\n\x1b[m", "<>"),
            ("[       OK ] A.B (0 ms)\n", "[       OK ] A.B (0 ms)\n"),
            ("\x1b[0;31mred\x1b[m", "\x1b[0;31mred\x1b[m"),
            ("no line end", "no line end"),
            ("\x1b", "\x1b"),
        ];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let (output, expected): (String, String) = (0..12).map(|_| parts[random.usize(..parts.len())]).unzip();
            let (mut seen, mut used, mut read) = (Vec::new(), 0, 0);
            while read < output.len() {
                read = output.len().min(read + random.usize(1..40));
                while let Some((kind, length)) = next_piece(&output.as_bytes()[used..read], read == output.len()) {
                    match kind {
                        Kind::Text => seen.extend(&output.as_bytes()[used..used + length]),
                        Kind::Remark => seen.extend(b"<>"),
                        Kind::Line { tag, rest } => seen.extend([b"<", tag, rest, b">"].concat()),
                    }
                    used += length;
                }
            }
            assert_eq!(String::from_utf8(seen).unwrap(), expected);
        }
    }
}
