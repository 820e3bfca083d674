//! What a test or fixture executes: `run`, `steps`, `script` or a suite that exists already.

use super::names::respell;
use super::native::Native;
use super::node::{Node, Value};
use super::read::{Context, Fields, List, Read, When};
use super::template::{Kind, Placeholder, Template};
use super::{Span, Spanned};
use crate::error::{Error, Result};
use crate::native::DRIVERS;

/// Splits like a shell, but expands nothing and knows no comments.
pub fn split_words(text: &str) -> Result<Vec<String>> {
    // shlex would drop everything after a `#`. NUL is free to stand in: it cannot be part of a word.
    let words = shlex::split(&text.replace('#', "\0")).ok_or_else(|| {
        Error::usage("a quote in this command is never closed")
            .help("close it, or write the command as a list of words")
    })?;
    Ok(words.into_iter().map(|word| word.replace('\0', "#")).collect())
}

/// A program and its arguments, split before any placeholder is filled in.
#[derive(Clone, Debug)]
pub struct Words {
    pub words: List<Template>,
    pub span: Span,
}

impl Read for Words {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let span = node.span.clone();
        let words = match &node.value {
            Value::String(_) => {
                let text = node.scalar()?;
                let words = split_words(&text).map_err(|error| error.at(&span))?;
                let is_operator = |word: &&String| ["|", "||", "&&", ">", ">>", "<", "2>&1"].contains(&word.as_str());
                if let Some(operator) =
                    words.iter().filter(is_operator).find(|word| text.contains(&format!(" {word} ")))
                {
                    let warning = span
                        .find(operator)
                        .error(format!("no shell runs this command, so `{operator}` is an ordinary argument"));
                    context.warnings.push(warning.help("use `script` for shell syntax, or quote the word"));
                }
                List(
                    words
                        .iter()
                        .map(|word| Template::parse_in(word, &span, context).map(When::always))
                        .collect::<Result<_>>()?,
                )
            }
            Value::Array(_) => List::read(node, context)?,
            _ => return Err(node.expected("a command, as a string or a list of words")),
        };
        Ok(Words { words, span })
    }
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Commands that run in turn until one fails. `run` is a list of one.
    Steps(List<Words>),
    Script(Spanned<String>),
    Native(Box<Native>),
}

impl Action {
    pub fn keys() -> Vec<&'static str> {
        ["run", "steps", "script"].into_iter().chain(DRIVERS.map(|(key, _)| key)).collect()
    }

    pub fn from_fields(fields: &mut Fields<'_, '_>) -> Result<Option<Action>> {
        let mut given =
            Action::keys().into_iter().filter_map(|key| Some((key, fields.node(key)?))).collect::<Vec<_>>().into_iter();
        let Some((key, node)) = given.next() else { return Ok(None) };
        if let Some((other, node)) = given.next() {
            return Err(node.span.error(format!("`{key}` and `{other}` exclude each other")).help("keep one of them"));
        }
        let action = match key {
            "run" => Action::Steps(List(vec![When::always(Words::read(node, fields.context)?)])),
            "steps" => Action::Steps(List::read(node, fields.context)?),
            _ => match DRIVERS.iter().find(|(name, _)| *name == key) {
                Some((_, driver)) => Action::Native(Box::new(Native::from_fields(key, *driver, node, fields)?)),
                None => Action::Script(read_script(node, fields.context)?),
            },
        };
        let is_empty = match &action {
            Action::Steps(steps) => steps.is_empty() || steps.all().any(|step| step.words.is_empty()),
            Action::Script(script) => script.trim().is_empty(),
            Action::Native(native) => native.subjects.is_empty(),
        };
        if is_empty { Err(node.span.error(format!("`{key}` has nothing to run"))) } else { Ok(Some(action)) }
    }
}

/// Reads shell text, and notes each `$XTASK_…` in it as a mention of that placeholder.
fn read_script(node: &Node, context: &mut Context<'_>) -> Result<Spanned<String>> {
    let script = Spanned::<String>::read(node, context)?;
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut seen = std::collections::HashSet::new();
    for variable in script.split(|c| !is_word(c)).filter(|word| word.starts_with("XTASK_") && seen.insert(*word)) {
        let Some(mut placeholder) = Placeholder::from_variable(variable) else { continue };
        let names = context.names;
        let known = match placeholder.kind {
            Kind::Lib => Some(&names.libraries),
            kind => names.of_kind(kind).map(|(_, known)| known),
        };
        if let Some(name) = known.and_then(|known| respell(&placeholder.name, known.iter().map(String::as_str))) {
            placeholder.name = name.to_owned();
        }
        context.mention(placeholder, script.span.find(variable))?;
    }
    let slip = Template::parse(&script, &script.span).ok().and_then(|template| template.placeholders().next().cloned());
    if let Some(placeholder) = slip {
        let warning = script
            .span
            .find(&placeholder.to_string())
            .error(format!("`{placeholder}` is not filled in inside a script"));
        context.warnings.push(warning.help(format!("write \"${}\"", placeholder.variable())));
    }
    Ok(script)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_an_ordinary_character() {
        assert_eq!(split_words("grep #define 'a #b' c").unwrap(), ["grep", "#define", "a #b", "c"]);
    }
}
