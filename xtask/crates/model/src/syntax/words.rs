//! A command as it is written.

use xtask_base::{Result, Span, split_words};

use super::node::{Node, Value};
use super::read::{Context, List, Read, When};
use super::template::Template;

const OPERATORS: [&str; 7] = ["|", "||", "&&", ">", ">>", "<", "2>&1"];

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
                let is_operator =
                    |word: &&String| OPERATORS.contains(&word.as_str()) && text.contains(&format!(" {word} "));
                if let Some(operator) = words.iter().find(is_operator) {
                    let message = format!("no shell runs this command, so `{operator}` is an ordinary argument");
                    let warning = span.find(operator).warning(message);
                    context.warnings.push(warning.help("use `script` for shell syntax, or quote the word"));
                }
                let templates = words.iter().map(|word| Template::parse_in(word, &span, context).map(When::always));
                List(templates.collect::<Result<_>>()?)
            }
            Value::Array(_) => List::read(node, context)?,
            _ => return Err(node.expected("a command, as a string or a list of words")),
        };
        Ok(Words { words, span })
    }
}
