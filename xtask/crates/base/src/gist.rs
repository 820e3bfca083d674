//! A message less what differs between two occurrences of one fault.

const BRACKETS_AND_QUOTES: [char; 11] = ['(', ')', '[', ']', '{', '}', '\'', '"', '`', ',', '='];
/// A shorter run of hexadecimal digits may be a word, such as `f16` or `add2`.
const SHORTEST_HASH: usize = 7;

/// `text` with `/` for each path, and `#` for each number, address or list of them.
pub fn gist(text: &str) -> String {
    let mut gist = String::with_capacity(text.len());
    for token in text.split_inclusive(|c: char| c.is_whitespace() || BRACKETS_AND_QUOTES.contains(&c)) {
        let word = token.trim_end_matches(|c: char| c.is_whitespace() || BRACKETS_AND_QUOTES.contains(&c));
        if word.contains('/') && word.len() > 1 {
            gist.push('/');
        } else {
            add_word(word, &mut gist);
        }
        // Columns are padded to fit their numbers.
        gist.extend(token[word.len()..].chars().filter(|c| !c.is_whitespace()));
    }
    gist
}

fn add_word(word: &str, gist: &mut String) {
    for token in word.split_inclusive(|c: char| !c.is_alphanumeric()) {
        let part = token.trim_end_matches(|c: char| !c.is_alphanumeric());
        if is_number(part) {
            add_number(gist);
        } else {
            for c in part.chars() {
                if c.is_ascii_digit() { add_number(gist) } else { gist.push(c) }
            }
        }
        gist.push_str(&token[part.len()..]);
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
        }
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
