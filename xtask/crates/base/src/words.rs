//! Commands as shell text, and back.

use std::ops::Range;

use crate::diagnostics::{Error, Result};
use crate::secrets;

/// In bytes. A shorter value of a variable, such as `1`, may be a part of any name or number.
const TELLING_LENGTH: usize = 4;

/// Splits like a shell, but expands nothing and knows no comments.
pub fn split_words(text: &str) -> Result<Vec<String>> {
    // shlex would drop everything after a `#`. NUL is free to stand in: it cannot be part of a word.
    let words = shlex::split(&text.replace('#', "\0")).ok_or_else(|| {
        Error::usage("a quote in this command is never closed")
            .help("close it, or write the command as a list of words")
    })?;
    Ok(words.into_iter().map(|word| word.replace('\0', "#")).collect())
}

/// Words as a line that a shell would split into the same words.
pub fn shell_line(words: &[impl AsRef<str>]) -> String {
    shlex::Quoter::new().allow_nul(true).join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}

/// A command as it is stored or shown: with `$NAME` for each secret, and for the values of `variables`.
///
/// `variables` are the names and values of the command's `%{env.NAME}`.
pub fn shown_line(words: &[impl AsRef<str>], variables: &[(&str, &str)]) -> String {
    Vec::from_iter(words.iter().map(|word| shown_word(word.as_ref(), variables))).join(" ")
}

/// The same for text that is no shell's, such as a compiler's flag. A short value may be there by chance, and stays.
pub fn shown_text(text: &str, variables: &[(&str, &str)]) -> String {
    let mut shown = secrets::mask(text).into_owned();
    for (name, value) in variables.iter().filter(|(_, value)| value.len() >= TELLING_LENGTH) {
        shown = shown.replace(value, &format!("${name}"));
    }
    shown
}

fn shown_word(word: &str, variables: &[(&str, &str)]) -> String {
    let mut places: Vec<(Range<usize>, String)> = Vec::new();
    for (name, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
        for (start, _) in word.match_indices(value) {
            let end = start + value.len();
            let is_alone =
                !word[..start].ends_with(char::is_alphanumeric) && !word[end..].starts_with(char::is_alphanumeric);
            if is_alone || value.len() >= TELLING_LENGTH {
                places.push((start..end, format!("${name}")));
            }
        }
    }
    places.extend(secrets::find(word.as_bytes()).into_iter().map(|(place, mask)| (place, mask.to_string())));
    if places.is_empty() {
        return shell_line(&[word]);
    }
    places.sort_by_key(|(place, _)| (place.start, std::cmp::Reverse(place.end)));
    let quoted = |text: &str| if text.is_empty() { String::new() } else { shell_line(&[text]) };
    let (mut shown, mut end) = (String::new(), 0);
    for (place, variable) in places {
        if place.start >= end {
            shown += &quoted(word.get(end..place.start).unwrap_or_default());
            // A shell would split such a value, or take what follows for more of the name.
            let is_split = word.get(place.clone()).is_none_or(|it| it.contains([' ', '\t', '\n', '*', '?', '[']));
            let goes_on =
                word.get(place.end..).is_some_and(|it| it.starts_with(|c: char| c.is_alphanumeric() || c == '_'));
            shown += &if is_split || goes_on { format!("\"{variable}\"") } else { variable };
        }
        end = end.max(place.end);
    }
    shown + &quoted(word.get(end..).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_shown_so_that_a_shell_would_give_the_same_words() {
        let variables = [("N", "1"), ("DIR", "/my sdk"), ("USER", "anna"), ("NONE", "")];
        let words = ["-j10", "1", "/my sdk/bin", "anna_x", "it's anna"];
        assert_eq!(shown_line(&words, &variables), r#"-j10 $N "$DIR"/bin "$USER"_x "it's "$USER"#);
    }

    #[test]
    fn a_hash_is_an_ordinary_character() {
        assert_eq!(split_words("grep #define 'a #b' c").unwrap(), ["grep", "#define", "a #b", "c"]);
    }
}
