//! The caller's variables by which a runner would leave tests out or excuse them. Only a test's `env` may do that.

use std::path::Path;

use xtask_base::{Environment, shell_line};
use xtask_model::Process;

/// Flags that only shape a runner's own output.
const HARMLESS_FLAGS: [&str; 8] = ["-v", "-vv", "-q", "-s", "-sv", "-a", "--color=yes", "--color=no"];

/// Files of flags may name each other, also in a circle.
const MOST_FLAG_FILES: usize = 32;

/// Keeps each of `variables` from `process`, unless the suite sets it, and warns of those that the caller has.
pub fn drop_variables(variables: &[&str], inherited: &Environment, process: &mut Process) {
    for &variable in variables {
        if inherited.get(variable).is_some() && !process.env.contains_key(variable) {
            process.warnings.push(not_honoured(&format!("the inherited {variable}")));
        }
        process.unset.push(variable.to_owned());
    }
}

/// A runner's flags that select or judge tests.
pub struct DecidingFlags {
    /// The variable from which the runner takes further flags.
    pub variable: &'static str,
    pub with_value: &'static [&'static str],
    pub switches: &'static [&'static str],
    /// Whether the runner takes the start of a long flag for the flag.
    pub may_be_abbreviated: bool,
}

impl DecidingFlags {
    /// The variable's value for `process`: the suite's own, else the caller's without these flags.
    ///
    /// A plugin's flag may select tests too, or may choose the device. Since nobody can tell, it stays and is named.
    pub fn value_for(&self, inherited: &Environment, process: &mut Process) -> Option<String> {
        let variable = self.variable;
        if let Some(own) = process.env.get(variable) {
            return Some(own.clone());
        }
        let value = inherited.get(variable)?;
        // The runner will complain of a quote that is not closed.
        let Some(words) = shlex::split(value) else { return Some(value.to_owned()) };
        let (kept, dropped) = self.split(with_flag_files(words, &process.cwd));
        if !dropped.is_empty() {
            process.warnings.push(not_honoured(&format!("`{}` in the inherited {variable}", shell_line(&dropped))));
        }
        // Only their names, since a value may be a password.
        let added = kept.iter().filter(|word| word.starts_with('-') && !HARMLESS_FLAGS.contains(&word.as_str()));
        let mut names = Vec::from_iter(added.map(|word| flag_of(word).0));
        if kept.first().is_some_and(|word| !word.starts_with('-')) {
            names.push("a path".to_owned());
        }
        if !names.is_empty() {
            process.warnings.push(format!("the inherited {variable} adds {} to the suite's flags", names.join(", ")));
        }
        Some(shell_line(&kept))
    }

    /// Returns the other words, and these flags with their values.
    fn split(&self, words: Vec<String>) -> (Vec<String>, Vec<String>) {
        let (mut kept, mut dropped) = (Vec::new(), Vec::new());
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let (flag, has_value) = flag_of(&word);
            if self.is_among(&flag, self.with_value) {
                dropped.push(word);
                if !has_value {
                    dropped.extend(words.next());
                }
            } else if self.is_among(&flag, self.switches) || word.starts_with('@') {
                dropped.push(word);
            } else {
                kept.push(word);
            }
        }
        (kept, dropped)
    }

    fn is_among(&self, flag: &str, flags: &[&str]) -> bool {
        let may_be_start = self.may_be_abbreviated && flag.len() > "--".len();
        flags.iter().any(|whole| *whole == flag || may_be_start && whole.starts_with(flag))
    }
}

/// Replaces each `@FILE` with the file's lines, as Python's argparse does. One that cannot be read stays.
fn with_flag_files(mut words: Vec<String>, cwd: &Path) -> Vec<String> {
    for _ in 0..MOST_FLAG_FILES {
        let read = |(place, word): (usize, &String)| {
            let file = Some(cwd.join(word.strip_prefix('@')?)).filter(|file| file.is_file())?;
            Some((place, std::fs::read_to_string(file).ok()?))
        };
        let Some((place, text)) = words.iter().enumerate().find_map(read) else { break };
        words.splice(place..=place, text.lines().map(str::to_owned));
    }
    words
}

/// The flag in a word such as `--filter=x`, `-kx` or `-vk`, and whether its value is in the word too.
fn flag_of(word: &str) -> (String, bool) {
    if let Some(letters) = word.strip_prefix('-')
        && !letters.starts_with('-')
    {
        let mut rest = letters.trim_start_matches(['v', 'q', 's', 'x', 'l']).chars();
        return (format!("-{}", rest.next().unwrap_or('v')), rest.next().is_some());
    }
    match word.split_once('=') {
        Some((flag, _)) => (flag.to_owned(), true),
        None => (word.to_owned(), false),
    }
}

fn not_honoured(what: &str) -> String {
    format!("{what} is not honoured; to apply it, set it in the test's `env`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_flag_is_dropped_with_its_value() {
        let flags = DecidingFlags {
            variable: "OPTS",
            with_value: &["-k", "--ignore"],
            switches: &["--runxfail"],
            may_be_abbreviated: false,
        };
        let words = "-k a -kb -vk c --ignore d --ignore=e --runxfail -v --device npu --ignore-fail";
        let (kept, dropped) = flags.split(words.split(' ').map(str::to_owned).collect());
        assert_eq!(kept.join(" "), "-v --device npu --ignore-fail");
        assert_eq!(dropped.join(" "), "-k a -kb -vk c --ignore d --ignore=e --runxfail");
    }
}
