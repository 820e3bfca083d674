//! Turns nodes into typed values, and checks the names that they use.

use std::time::Duration;

use xtask_base::{Diagnostic, Environment, Error, Result, Span, Spanned, Wildcard};

use super::condition::Condition;
use super::names::Names;
use super::node::{Node, Value};
use super::template::{Kind, Placeholder};

/// A placeholder that some text names, and the condition under which that text counts.
#[derive(Clone, Debug)]
pub struct Mention {
    pub placeholder: Placeholder,
    pub span: Span,
    pub when: Option<Condition>,
}

/// The name and the value of each `%{env.NAME}` among `mentions`.
pub fn mentioned_variables<'m>(
    mentions: impl IntoIterator<Item = &'m Mention>,
    environment: &'m Environment,
) -> Vec<(&'m str, &'m str)> {
    let placeholders = mentions.into_iter().map(|it| &it.placeholder).filter(|it| it.kind == Kind::Env);
    placeholders.filter_map(|it| Some((it.name.as_str(), environment.get(&it.name)?))).collect()
}

/// What is known, and what has been noticed, while a file is read.
pub struct Context<'n> {
    pub names: &'n Names,
    /// The placeholders met since [`Context::take_mentions`] was last called.
    pub mentions: Vec<Mention>,
    /// Every condition met, for the checks that need a whole suite or project.
    pub conditions: Vec<Condition>,
    /// The arguments of the `lib(…)` conditions met since this was last taken.
    pub judged_libraries: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    guard: Option<Condition>,
}

impl<'n> Context<'n> {
    pub fn new(names: &'n Names) -> Self {
        Context { names, mentions: vec![], conditions: vec![], judged_libraries: vec![], warnings: vec![], guard: None }
    }

    pub fn mention(&mut self, placeholder: Placeholder, span: Span) -> Result<()> {
        self.names.check_placeholder(&placeholder).map_err(|error| error.at(&span))?;
        self.mentions.push(Mention { placeholder, span, when: self.guard.clone() });
        Ok(())
    }

    pub fn take_mentions(&mut self) -> Vec<Mention> {
        std::mem::take(&mut self.mentions)
    }
}

pub trait Read: Sized {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self>;
}

/// Hands out a table's values by key, and remembers the keys so that [`Fields::finish`] can refuse any other.
pub struct Fields<'f, 'n> {
    node: &'f Node,
    pub context: &'f mut Context<'n>,
    known: Vec<&'f str>,
}

impl<'f, 'n> Fields<'f, 'n> {
    pub fn of(node: &'f Node, context: &'f mut Context<'n>) -> Result<Self> {
        node.entries()?;
        Ok(Fields { node, context, known: Vec::new() })
    }

    pub fn node(&mut self, key: &'static str) -> Option<&'f Node> {
        self.known.push(key);
        self.node.get(key)
    }

    /// For a table whose keys somebody else checks.
    pub fn take_all(&mut self) -> Result<&'f [(Spanned<String>, Node)]> {
        let entries = self.node.entries()?;
        self.known.extend(entries.iter().map(|(key, _)| key.as_str()));
        Ok(entries)
    }

    /// Accepts keys that are read elsewhere.
    pub fn allow(&mut self, keys: &[&'static str]) {
        self.known.extend(keys);
    }

    pub fn optional<T: Read>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.node(key).map(|node| T::read(node, self.context)).transpose()
    }

    pub fn or_default<T: Read + Default>(&mut self, key: &'static str) -> Result<T> {
        Ok(self.optional(key)?.unwrap_or_default())
    }

    /// An integer within `range`.
    pub fn bounded(&mut self, key: &'static str, range: std::ops::RangeInclusive<u32>) -> Result<Option<u32>> {
        self.node(key).map(|node| bounded(node, range)).transpose()
    }

    /// One of a fixed set of words.
    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.optional::<Spanned<String>>(key)?.map(|word| choose(key, &word, choices)).transpose()
    }

    /// The first key that nobody has asked for.
    pub fn unknown_key(&self) -> Option<&'f Spanned<String>> {
        let mut keys = self.node.entries().ok()?.iter().map(|(key, _)| key);
        keys.find(|key| !self.known.contains(&key.as_str()))
    }

    pub fn finish(&self) -> Result<()> {
        match self.unknown_key() {
            Some(key) => Err(Error::unknown("key", key, &self.known).at(&key.span)),
            None => Ok(()),
        }
    }

    /// Call after [`Fields::finish`], so that a misspelt key is reported as such.
    pub fn require<T>(&self, key: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.node.span.error(format!("the key `{key}` is missing")))
    }
}

pub fn choose<T: Copy>(what: &str, word: &Spanned<String>, choices: &[(&str, T)]) -> Result<T> {
    let unknown = || Error::unknown(what, word, choices.iter().map(|(name, _)| name)).at(&word.span);
    choices.iter().find(|(name, _)| *name == word.as_str()).map(|(_, value)| *value).ok_or_else(unknown)
}

pub fn bounded(node: &Node, range: std::ops::RangeInclusive<u32>) -> Result<u32> {
    let number = match node.value {
        Value::Integer(number) => u32::try_from(number).ok().filter(|number| range.contains(number)),
        _ => None,
    };
    number.ok_or_else(|| node.expected(&format!("a whole number from {} to {}", range.start(), range.end())))
}

impl Read for String {
    fn read(node: &Node, _: &mut Context<'_>) -> Result<Self> {
        match node.value {
            Value::String(_) | Value::Integer(_) => node.scalar(),
            _ => Err(node.expected("a string")),
        }
    }
}

impl Read for Wildcard {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        Ok(Wildcard::new(&String::read(node, context)?))
    }
}

impl Read for bool {
    fn read(node: &Node, _: &mut Context<'_>) -> Result<Self> {
        match node.value {
            Value::Bool(flag) => Ok(flag),
            _ => Err(node.expected("true or false")),
        }
    }
}

impl Read for u64 {
    fn read(node: &Node, _: &mut Context<'_>) -> Result<Self> {
        bounded(node, 0..=u32::MAX).map(u64::from)
    }
}

/// A number of seconds, or text such as `90s` or `1h 30m`.
impl Read for Duration {
    fn read(node: &Node, _: &mut Context<'_>) -> Result<Self> {
        let text = node.scalar()?.to_lowercase();
        let duration = match text.parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => text.parse::<jiff::SignedDuration>().ok().and_then(|duration| duration.try_into().ok()),
        };
        duration.filter(|duration| !duration.is_zero()).ok_or_else(|| {
            let error = node.span.error(format!("`{text}` is not a positive duration"));
            error.help("write it like \"500ms\", \"60s\" or \"1h 30m\"")
        })
    }
}

impl<T: Read> Read for Spanned<T> {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        Ok(Spanned { value: T::read(node, context)?, span: node.span.clone() })
    }
}

impl<T: Read> Read for Box<T> {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        T::read(node, context).map(Box::new)
    }
}

/// Decides whether a conditional value counts.
pub trait Holds {
    fn holds(&self, condition: &Condition) -> Result<bool>;
}

/// A plain value, or `{ if = "condition", value = … }`.
#[derive(Clone, Debug)]
pub struct When<T> {
    pub condition: Option<Condition>,
    pub value: T,
}

impl<T> When<T> {
    pub fn always(value: T) -> Self {
        When { condition: None, value }
    }

    pub fn get(&self, judge: &dyn Holds) -> Result<Option<&T>> {
        match &self.condition {
            Some(condition) if !judge.holds(condition)? => Ok(None),
            _ => Ok(Some(&self.value)),
        }
    }

    /// The value of an optional key, if it is there and counts.
    pub fn of<'w>(optional: &'w Option<When<T>>, judge: &dyn Holds) -> Result<Option<&'w T>> {
        optional.as_ref().map_or(Ok(None), |when| when.get(judge))
    }

    fn read_with(
        node: &Node,
        context: &mut Context<'_>,
        read: impl FnOnce(&Node, &mut Context<'_>) -> Result<T>,
    ) -> Result<Self> {
        if !node.is_conditional() {
            return read(node, context).map(When::always);
        }
        let mut fields = Fields::of(node, context)?;
        let condition: Option<Condition> = fields.optional("if")?;
        let value = fields.node("value");
        fields.finish()?;
        let value = fields.require("value", value)?;
        let context = fields.context;
        let outer = std::mem::replace(&mut context.guard, condition.clone());
        let value = read(value, context);
        context.guard = outer;
        Ok(When { condition, value: value? })
    }
}

impl<T: Read> Read for When<T> {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        When::read_with(node, context, T::read)
    }
}

/// A list whose items may be conditional.
#[derive(Clone, Debug)]
pub struct List<T>(pub Vec<When<T>>);

/// A table of the user's own keys, in written order, whose values may be conditional.
pub type Map<T> = List<Entry<T>>;

#[derive(Clone, Debug)]
pub struct Entry<T> {
    pub key: Spanned<String>,
    pub value: T,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        List(Vec::new())
    }
}

impl<T> List<T> {
    /// The items whose conditions hold.
    pub fn active(&self, judge: &dyn Holds) -> Result<Vec<&T>> {
        self.0.iter().filter_map(|item| item.get(judge).transpose()).collect()
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter().filter_map(|item| item.condition.as_ref())
    }

    /// Every item, whatever its condition.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|item| &item.value)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Converts every item, and keeps its condition.
    pub fn map<U>(self, mut convert: impl FnMut(T) -> Result<U>) -> Result<List<U>> {
        let items = self.0.into_iter().map(|When { condition, value }| Ok(When { condition, value: convert(value)? }));
        items.collect::<Result<_>>().map(List)
    }
}

impl<T> Map<T> {
    /// For a table whose keys have placeholders too.
    pub fn with_keys<K>(self, mut parse: impl FnMut(&Spanned<String>) -> Result<K>) -> Result<List<(K, T)>> {
        self.map(|Entry { key, value }| Ok((parse(&key)?, value)))
    }
}

impl<T: Read> Read for List<T> {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let mut items = Vec::with_capacity(node.items().len());
        for item in node.items() {
            // One condition may guard several items, such as a flag and its argument.
            let guarded = When::read_with(item, context, |value, context| match value.value {
                Value::Array(_) if item.is_conditional() => {
                    value.items().iter().map(|value| T::read(value, context)).collect()
                }
                _ => Ok(vec![T::read(value, context)?]),
            })?;
            items.extend(guarded.value.into_iter().map(|value| When { condition: guarded.condition.clone(), value }));
        }
        Ok(List(items))
    }
}

impl<T: Read> Read for Map<T> {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let mut entries = Vec::new();
        for (key, node) in node.entries()? {
            let When { condition, value } = When::read(node, context)?;
            entries.push(When { condition, value: Entry { key: key.clone(), value } });
        }
        Ok(List(entries))
    }
}
