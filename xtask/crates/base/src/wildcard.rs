//! Globs in which only `*` and `?` are special, since ids are full of brackets.

use memchr::memmem::Finder;

pub fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    // Where to go on from if the last `*` has to take one more character.
    let mut retry = None;
    loop {
        match (pattern.next(), text.clone().next()) {
            (Some('*'), _) => retry = Some((pattern.clone(), text.clone())),
            (None, None) => return true,
            (Some(wanted), Some(found)) if wanted == found || wanted == '?' => _ = text.next(),
            _ => {
                let Some((after_star, taken)) = &mut retry else { return false };
                if taken.next().is_none() {
                    return false;
                }
                (pattern, text) = (after_star.clone(), taken.clone());
            }
        }
    }
}

/// One pattern, for many texts. It refuses nearly all that do not match in a few steps.
#[derive(Debug)]
pub struct Wildcard {
    pattern: String,
    start: String,
    end: String,
    longest_part: Finder<'static>,
}

impl Wildcard {
    pub fn new(pattern: &str) -> Wildcard {
        let parts: Vec<&str> = pattern.split(['*', '?']).collect();
        let longest = parts.iter().max_by_key(|part| part.len()).unwrap_or(&"");
        Wildcard {
            pattern: pattern.to_owned(),
            start: parts[0].to_owned(),
            end: parts[parts.len() - 1].to_owned(),
            longest_part: Finder::new(longest).into_owned(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.pattern
    }

    pub fn matches(&self, text: &str) -> bool {
        text.ends_with(&self.end)
            && text.starts_with(&self.start)
            && self.longest_part.find(text.as_bytes()).is_some()
            && wildcard_matches(&self.pattern, text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_matches_as_a_glob_without_brackets_does() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut text =
            |pieces: &[&str]| (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        for _ in 0..20_000 {
            let (pattern, text) = (text(&["a", "é", "[", "/", "*", "?"]), text(&["a", "é", "[", "/"]));
            let mut escaped = pattern.replace('[', "[[]");
            while escaped.contains("**") {
                escaped = escaped.replace("**", "*");
            }
            let expected = glob::Pattern::new(&escaped).unwrap().matches(&text);
            assert_eq!(Wildcard::new(&pattern).matches(&text), expected, "{pattern} on {text}");
        }
    }
}
