//! Finds lines that were surely meant as directives, but which FileCheck would pass over in silence.

use crate::directive::{SUFFIXES, is_word, read_suffix};

/// The word that is off in a line, and what is wrong with it. `others` are prefixes that other runs use.
pub fn slip<'l>(line: &'l [u8], prefixes: &[String], others: &[String]) -> Option<(&'l str, String)> {
    let line = &line[line.iter().position(u8::is_ascii_alphanumeric)?..];
    let (word, after) = line.split_at(line.iter().take_while(|byte| is_word(**byte)).count());
    let word = std::str::from_utf8(word).ok()?;
    let known = || prefixes.iter().chain(others);
    let is_directive = |word: &str| {
        let suffixes = known().filter_map(|prefix| word.strip_prefix(prefix.as_str()));
        suffixes.into_iter().any(|suffix| matches!(read_suffix(&mut format!("{suffix}:").as_bytes()), Some((Ok(_), _))))
    };
    if is_directive(word) {
        let problem = match after {
            _ if read_suffix(&mut &after[..]).is_some() => return None,
            [b'{', ..] => format!("the only modifier is `{word}{{LITERAL}}:`"),
            [] | [b' ' | b'\t' | b';', ..] => format!("a colon must follow `{word}` directly"),
            _ => return None,
        };
        return Some((word, problem));
    }
    if !after.starts_with(b":") && !after.starts_with(b"{LITERAL}:") || word.len() > 100 {
        return None;
    }
    let count = word.rsplit(|c: char| !c.is_ascii_digit()).next().filter(|digits| !digits.is_empty()).unwrap_or("n");
    let mut suffixes = Vec::from_iter(SUFFIXES.iter().map(|(suffix, _)| format!("-{suffix}")));
    suffixes.extend([format!("-COUNT-{count}"), "-COUNT".to_owned(), String::new()]);
    let mut spellings = known().flat_map(|prefix| suffixes.iter().map(move |it| (prefix, format!("{prefix}{it}"))));
    let (_, meant) = spellings.find(|(prefix, spelling)| is_slip_for(word, prefix, spelling))?;
    let meant = if meant.ends_with("-COUNT") { format!("{meant}-n") } else { meant };
    Some((word, format!("`{word}:` is not a directive; did you mean `{meant}:`?")))
}

fn is_slip_for(word: &str, prefix: &str, spelling: &str) -> bool {
    if word.eq_ignore_ascii_case(spelling) {
        return true;
    }
    // `CHECK2`, or `X87` beside `X86`, is some other run's prefix. `CHEKC` and `CHECK-NXT` are not.
    let could_be_another_prefix = match word.strip_prefix(prefix) {
        Some(_) => spelling == prefix,
        None => {
            prefix.len() < 5
                || word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_lowercase())
                || spelling != prefix && word.starts_with(&prefix[..prefix.len() - 1])
        }
    };
    !could_be_another_prefix && strsim::osa_distance(word, spelling) == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice(line: &str) -> Option<String> {
        slip(line.as_bytes(), &["CHECK".to_owned()], &["CHECK-SIMD".to_owned()]).map(|(_, advice)| advice)
    }

    #[test]
    fn slips_are_found() {
        for (line, meant) in [
            ("// CHECK-NXT: a", "CHECK-NEXT:"),
            ("CHECK-next: a", "CHECK-NEXT:"),
            ("CHECKNEXT: a", "CHECK-NEXT:"),
            ("CHEKC: a", "CHECK:"),
            ("CHECK-SMID: a", "CHECK-SIMD:"),
            ("CHECK-SIMD-DGA: a", "CHECK-SIMD-DAG:"),
            ("CHECK-COUNT: a", "CHECK-COUNT-n:"),
            ("CHECK-COUNT3: a", "CHECK-COUNT-3:"),
            ("; CHECK-NOT a", "a colon"),
            ("CHECK : a", "a colon"),
            ("CHECK{LITTERAL}: a", "{LITERAL}"),
        ] {
            assert!(advice(line).is_some_and(|advice| advice.contains(meant)), "{line}: {:?}", advice(line));
        }
    }

    #[test]
    fn other_prefixes_and_prose_are_left_alone() {
        for line in [
            "CHECK-SIMD-NEXT: a",
            "CHECK2: a",
            "CHECK-ARM: a",
            "the CHECK lines",
            "Checks: none",
            "CHECK(x == 1);",
            "COM: CHECK a",
        ] {
            assert_eq!(advice(line), None, "{line}");
        }
    }
}
