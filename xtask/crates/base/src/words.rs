//! Commands as shell text, and back.

use crate::diagnostics::{Error, Result};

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_an_ordinary_character() {
        assert_eq!(split_words("grep #define 'a #b' c").unwrap(), ["grep", "#define", "a #b", "c"]);
    }
}
