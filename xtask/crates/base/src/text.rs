//! Small operations on text that several crates share.

use std::ops::Range;

use memchr::{memchr, memrchr};

/// Text that cannot move the cursor, change colours or ring the bell.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    let visible = |c: char| match c {
        '\t' => ' ',
        '\0'..='\x1f' => char::from_u32(0x2400 + c as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    String::from_utf8_lossy(bytes.as_ref()).chars().map(visible).collect()
}

pub fn line_around(text: &[u8], offset: usize) -> Range<usize> {
    let start = memrchr(b'\n', &text[..offset]).map_or(0, |newline| newline + 1);
    start..memchr(b'\n', &text[offset..]).map_or(text.len(), |newline| offset + newline)
}

pub fn count_lines(text: &[u8]) -> u64 {
    bytecount::count(text, b'\n') as u64
}

/// A name as it appears in an environment variable: `quantize-io` is `QUANTIZE_IO`.
pub fn env_name(name: &str) -> String {
    let mut variable = String::with_capacity(name.len());
    for c in name.chars() {
        variable.push(if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' });
    }
    variable
}

/// `text` as a string of TOML, on one line and in double quotes.
pub fn toml_string(text: &str) -> String {
    // JSON's escapes are all TOML's too, but TOML also forbids a bare DEL.
    serde_json::json!(text).to_string().replace('\x7f', "\\u007f")
}

/// "`a`, `b` and `c`".
pub fn quoted_list(names: &[&str]) -> String {
    match names.split_last() {
        None => String::new(),
        Some((last, [])) => format!("`{last}`"),
        Some((last, others)) => format!("`{}` and `{last}`", others.join("`, `")),
    }
}

/// `text`, or its two ends if it has more than `most` characters.
pub fn abridged(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    // Half a secret would no longer be found.
    let text = &*crate::secrets::mask(text);
    let head = text.char_indices().nth(most / 2).map(|(offset, _)| offset);
    let tail = text.char_indices().nth_back(most / 2).map(|(offset, c)| offset + c.len_utf8());
    match (head, tail) {
        (Some(head), Some(tail)) if head < tail => format!("{}…{}", &text[..head], &text[tail..]),
        _ => text.to_owned(),
    }
}
