//! String and numeric variables: what is known of them while parsing, and their values while matching.

use std::collections::{HashMap, HashSet};

use xtask_base::{Result, nearest, printable};

use crate::format::Format;

pub const LINE: &str = "@LINE";

/// Takes a name from the start of `text`. A global one starts with `$`, a built-in one with `@`.
pub fn read_name<'t>(text: &mut &'t [u8]) -> Option<&'t str> {
    let sigil = usize::from(matches!(text, [b'$' | b'@', ..]));
    text.get(sigil).filter(|first| first.is_ascii_alphabetic() || **first == b'_')?;
    let length = sigil + text[sigil..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
    std::str::from_utf8(text.split_off(..length)?).ok()
}

#[derive(Default)]
pub struct Declarations {
    strings: HashSet<String>,
    /// Each one's format, and the line that first defined it.
    numbers: HashMap<String, (Format, Option<usize>)>,
}

impl Declarations {
    pub fn define_string(&mut self, name: &str) -> Result<(), String> {
        if self.numbers.contains_key(name) {
            return Err(format!("`{name}` is a numeric variable already"));
        }
        self.strings.insert(name.to_owned());
        Ok(())
    }

    pub fn define_number(&mut self, name: &str, format: Format, line: Option<usize>) -> Result<String, String> {
        if self.strings.contains(name) {
            return Err(format!("`{name}` is a string variable already"));
        }
        if self.numbers.entry(name.to_owned()).or_insert((format, line)).0 != format {
            return Err(format!("`{name}` had another format before"));
        }
        Ok(name.to_owned())
    }

    pub fn use_number(&mut self, name: &str, line: Option<usize>) -> Result<String, String> {
        if name.starts_with('@') && name != LINE {
            return Err(format!("`{name}` is unknown; the only built-in variable is `{LINE}`"));
        }
        let (_, defined_on) = self.numbers.entry(name.to_owned()).or_insert((Format::UNSIGNED, None));
        if line.is_some() && *defined_on == line {
            return Err(format!("the numeric variable `{name}` cannot be used on the line that defines it"));
        }
        Ok(name.to_owned())
    }

    pub fn format_of(&self, name: &str) -> Format {
        self.numbers.get(name).map_or(Format::UNSIGNED, |(format, _)| *format)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Values {
    pub strings: HashMap<String, Vec<u8>>,
    pub numbers: HashMap<String, i128>,
}

impl Values {
    pub fn string(&self, name: &str) -> Result<&[u8], String> {
        self.strings.get(name).map(Vec::as_slice).ok_or_else(|| undefined(name, self.strings.keys()))
    }

    pub fn number(&self, name: &str) -> Result<i128, String> {
        self.numbers.get(name).copied().ok_or_else(|| undefined(name, self.numbers.keys()))
    }

    /// `NAME = value`, for a failure's report.
    pub fn describe(&self, name: &str) -> Option<String> {
        const LONGEST_SHOWN: usize = 100;
        let string =
            self.strings.get(name).map(|text| format!("\"{}\"", printable(&text[..text.len().min(LONGEST_SHOWN)])));
        string.or_else(|| self.numbers.get(name).map(i128::to_string)).map(|value| format!("{name} = {value}"))
    }
}

fn undefined<'k>(name: &str, known: impl Iterator<Item = &'k String>) -> String {
    let nearest = if name.len() > 2 { nearest(name, known.map(String::as_str)) } else { None };
    let hint = nearest.map_or(String::new(), |nearest| format!("; did you mean `{nearest}`?"));
    format!("the variable `{name}` is not defined{hint}")
}
