//! Drops the bytes that a resetting board leaves at the start of a line, where they would defeat a pattern's `^`.

const ESCAPE: char = '\x1b';

#[derive(Default)]
pub struct NoiseFilter {
    is_in_line: bool,
    /// The first bytes of a line, while they may yet become a character.
    undecided: Vec<u8>,
}

impl NoiseFilter {
    pub fn pass(&mut self, output: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(output.len());
        for &byte in output {
            if self.is_in_line {
                text.push(byte);
            } else {
                self.undecided.push(byte);
                self.decide(&mut text);
            }
            if byte == b'\n' || byte == b'\r' {
                self.is_in_line = false;
            }
        }
        text
    }

    fn decide(&mut self, text: &mut Vec<u8>) {
        loop {
            match std::str::from_utf8(&self.undecided) {
                Ok(start) => {
                    if start.chars().any(|it| !it.is_control() || ['\t', '\n', '\r', ESCAPE].contains(&it)) {
                        text.extend_from_slice(&self.undecided);
                        self.is_in_line = true;
                    }
                    return self.undecided.clear();
                }
                Err(error) => match error.error_len() {
                    Some(length) => drop(self.undecided.drain(..length)),
                    None => return,
                },
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_no_text_at_the_start_of_a_line_is_dropped_however_the_output_is_cut() {
        let output = [b"\0\xff\xe2ok 1\r\n\xf0\x80\x01", "✓ 1".as_bytes(), b"\xff3\n\x1b[1m\0\n\xfe\n"].concat();
        let expected = [b"ok 1\r\n", "✓ 1".as_bytes(), b"\xff3\n\x1b[1m\0\n\n"].concat();
        for length in 1..output.len() {
            let mut filter = NoiseFilter::default();
            assert_eq!(Vec::from_iter(output.chunks(length).flat_map(|chunk| filter.pass(chunk))), expected);
        }
    }
}
