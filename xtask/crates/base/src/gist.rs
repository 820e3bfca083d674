//! A message less what differs between two occurrences of one fault.

const BRACKETS_AND_QUOTES: [char; 11] = ['(', ')', '[', ']', '{', '}', '\'', '"', '`', ',', '='];
/// A shorter run of hexadecimal digits may be a word, such as `f16` or `add2`.
const SHORTEST_HASH: usize = 7;

/// `text` with `/` for each path, and `#` for each number, address or list of them.
pub fn gist(text: &str) -> String {
    let mut gist = String::with_capacity(text.len());
    for token in text.split_inclusive(ends_word) {
        let word = token.trim_end_matches(ends_word);
        if is_path(word) {
            gist.push('/');
        } else {
            add_word(word, &mut gist);
        }
        // Columns are padded to fit their numbers.
        gist.extend(token[word.len()..].chars().filter(|c| !c.is_whitespace()));
    }
    gist
}

/// Like [`gist`], but for people to read: `…` for each path, `#` for each number, and no `file.c:12:`.
pub fn coarse(text: &str) -> String {
    let mut coarse = String::with_capacity(text.len());
    for token in text.split_inclusive(ends_word) {
        let whole = token.trim_end_matches(ends_word);
        let word = after_source_place(whole).unwrap_or(whole);
        // `n/k` is a quotient.
        let is_quotient = word.matches('/').count() == 1 && !word.starts_with(['/', '~']) && !word.contains('.');
        if is_path(word) && !is_quotient {
            coarse.push('…');
        } else {
            for piece in word.split_inclusive(|c: char| !c.is_alphanumeric()) {
                let part = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
                if is_number(part) {
                    add_number(&mut coarse)
                } else {
                    coarse.push_str(part)
                }
                coarse.push_str(&piece[part.len()..]);
            }
        }
        coarse.push_str(&token[whole.len()..]);
    }
    Vec::from_iter(coarse.split_whitespace()).join(" ")
}

/// What follows the first `file.ext:LINE:` or `file.ext:LINE:COLUMN:` in `text`.
pub fn after_source_place(text: &str) -> Option<&str> {
    text.match_indices(':').find_map(|(colon, _)| {
        let stem = text[..colon].trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let has_extension = stem.ends_with('.') && stem.len() < colon;
        let after = &text[colon + 1..];
        let is_place = has_extension && after.starts_with(|c: char| c.is_ascii_digit());
        is_place.then(|| after.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':'))
    })
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || BRACKETS_AND_QUOTES.contains(&c)
}

fn is_path(word: &str) -> bool {
    word.contains('/') && word.len() > 1 || word == "…"
}

fn add_word(word: &str, gist: &mut String) {
    for token in word.split_inclusive(|c: char| !c.is_alphanumeric()) {
        let part = token.trim_end_matches(|c: char| !c.is_alphanumeric());
        let mut rest = token;
        if is_number(part) {
            add_number(gist);
            rest = &token[part.len()..];
        }
        for c in rest.chars() {
            if c.is_ascii_digit() || c == '#' { add_number(gist) } else { gist.push(c) }
        }
    }
}

fn is_number(part: &str) -> bool {
    let is_hexadecimal = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let has_digit = part.bytes().any(|byte| byte.is_ascii_digit());
    part.strip_prefix("0x").is_some_and(is_hexadecimal)
        || has_digit && part.len() >= SHORTEST_HASH && is_hexadecimal(part)
        || has_digit && part.trim_end_matches('e').bytes().all(|byte| byte.is_ascii_digit())
        || ["nan", "inf"].iter().any(|name| part.eq_ignore_ascii_case(name))
}

/// It takes in its sign, and joins the number before it if only a point, a comma or an `x` lies between.
fn add_number(gist: &mut String) {
    gist.truncate(gist.trim_end_matches(['-', '+']).len());
    let before = gist.strip_suffix(['.', ',', 'x', ':']).unwrap_or(gist);
    if before.ends_with('#') {
        gist.truncate(before.len());
    } else {
        gist.push('#');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_paths_and_addresses_are_left_out() {
        for (one, other) in [
            ("off by 0.5 at [1, 2]", "off by -1.25e-07 at [13, 4, 5]"),
            ("got nan, wanted  3", "got 7, wanted 100"),
            ("<Tensor at 0x7f3a9c> of 2x3", "<Tensor at 0xdeadbeef> of 16x16x4"),
            ("cannot open '/tmp/a/b.so': gone", "cannot open '../lib/other.so': gone"),
            ("node_12 in kernel 3fa94c1e", "node_7 in kernel ab12ffe0"),
        ] {
            assert_eq!(gist(one), gist(other));
            assert_eq!(gist(&coarse(one)), gist(other));
        }
    }

    #[test]
    fn the_readable_form_keeps_words_and_drops_places() {
        let line = "app: /src/ops.c:12:3: f16 is off by -1.5e-3 at 0x7ffd in /tmp/x.npy";
        assert_eq!(coarse(line), "app: f16 is off by # at # in …");
        assert_eq!(coarse("test/t.c:9:test_add:FAIL: Expected 1 Was 2"), "test_add:FAIL: Expected # Was #");
    }

    #[test]
    fn words_stay() {
        for (one, other) in
            [("no kernel for Add(13)", "no kernel for Cast(13)"), ("type f16", "type bf16"), ("faded", "added")]
        {
            assert_ne!(gist(one), gist(other));
        }
    }
}
