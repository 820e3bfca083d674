//! Splits a source into words, literals and single marks, without its comments.

#[derive(Clone, Copy)]
pub struct Token<'t> {
    pub text: &'t str,
    pub line: u32,
    /// Space or a comment comes before it. That matters in a macro's definition, and in an argument that `#` quotes.
    pub is_spaced: bool,
    /// If it is part of a preprocessor line: the place of that line's `#` among the tokens.
    pub directive: Option<usize>,
}

impl Token<'_> {
    pub fn is_word(&self) -> bool {
        self.text.bytes().next().is_some_and(|byte| is_in_word(byte) && !byte.is_ascii_digit())
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

pub fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let (mut rest, mut line) = (text, 1);
    let (mut is_spaced, mut starts_line, mut directive) = (true, true, None);
    while let Some(first) = rest.bytes().next() {
        let blank = blank_length(rest);
        let (piece, after) = rest.split_at(if blank > 0 { blank } else { token_length(rest) });
        if first == b'\n' {
            (starts_line, directive) = (true, None);
        } else if blank == 0 {
            if starts_line && first == b'#' {
                directive = Some(tokens.len());
            }
            tokens.push(Token { text: piece, line, is_spaced, directive });
            starts_line = false;
        }
        is_spaced = blank > 0;
        line += piece.bytes().filter(|byte| *byte == b'\n').count() as u32;
        rest = after;
    }
    tokens
}

/// Of the space, comment or escaped line end with which `text` starts.
fn blank_length(text: &str) -> usize {
    match text.as_bytes() {
        [b' ' | b'\t' | b'\r' | b'\n' | 0x0b | 0x0c, ..] => 1,
        [b'\\', b'\n', ..] => 2,
        [b'\\', b'\r', b'\n', ..] => 3,
        [b'/', b'*', ..] => text[2..].find("*/").map_or(text.len(), |end| end + 4),
        [b'/', b'/', ..] => {
            let is_escaped = |end: &usize| text[..*end].trim_end_matches('\r').ends_with('\\');
            text.match_indices('\n').map(|(end, _)| end).find(|end| !is_escaped(end)).unwrap_or(text.len())
        }
        _ => 0,
    }
}

fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    if bytes[0] == b'"' || bytes[0] == b'\'' {
        return literal_length(bytes);
    } else if !is_in_word(bytes[0]) {
        return 1;
    }
    // A number may have apostrophes between its digits.
    let is_inside = |byte: &&u8| is_in_word(**byte) || **byte == b'\'' && bytes[0].is_ascii_digit();
    let (word, rest) = text.split_at(bytes.iter().take_while(is_inside).count());
    if ["R", "LR", "uR", "UR", "u8R"].contains(&word)
        && let Some((delimiter, inside)) = rest.strip_prefix('"').and_then(|rest| rest.split_once('('))
    {
        let after = inside.split_once(&format!("){delimiter}\"")).map_or("", |(_, after)| after);
        return text.len() - after.len();
    }
    word.len()
}

/// One that is not closed, as in `#error don't`, ends with its line.
fn literal_length(bytes: &[u8]) -> usize {
    let mut at = 1;
    while at < bytes.len() && bytes[at] != b'\n' {
        if bytes[at] == bytes[0] {
            return at + 1;
        }
        at += match bytes[at..] {
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', _, ..] => 2,
            _ => 1,
        };
    }
    at
}
