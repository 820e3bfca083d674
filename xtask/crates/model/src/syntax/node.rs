//! A parsed TOML or JSON document in which every value knows its place. It knows no keys.

use std::collections::HashMap;

use serde_json::Value as Json;
use serde_json::value::RawValue;
use toml::de::{DeString, DeTable, DeValue};
use xtask_base::{Error, Result, Span, Spanned};

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Value {
    String(String),
    Integer(i64),
    /// A float or a date, as written.
    Literal(String),
    Bool(bool),
    Array(Vec<Node>),
    Table(Vec<(Spanned<String>, Node)>),
}

impl Node {
    pub fn from_toml(file: &Span) -> Result<Node> {
        let table = DeTable::parse(file.text()).map_err(|error| {
            let place = file.slice(error.span().unwrap_or(0..0));
            let invalid = place.error(format!("invalid TOML: {}", error.message()));
            // The parser takes any bare word that starts with `f` or `t` for a misspelt boolean.
            let is_bare_word = error.message().starts_with("invalid boolean");
            if is_bare_word { invalid.help(format!("if it is text, write \"{}\"", place.text())) } else { invalid }
        })?;
        Ok(Node::convert_toml(DeValue::Table(table.into_inner()), file.slice(0..0), file))
    }

    fn convert_toml(value: DeValue<'_>, span: Span, file: &Span) -> Node {
        let child = |item: toml::Spanned<DeValue<'_>>| {
            let span = file.slice(item.span());
            Node::convert_toml(item.into_inner(), span, file)
        };
        let key =
            |key: toml::Spanned<DeString<'_>>| Spanned { span: file.slice(key.span()), value: key.into_inner().into() };
        let value = match value {
            DeValue::String(text) => Value::String(text.into_owned()),
            DeValue::Integer(number) => match i64::from_str_radix(number.as_str(), number.radix()) {
                Ok(number) => Value::Integer(number),
                Err(_) => Value::Literal(span.text().to_owned()),
            },
            DeValue::Float(number) => Value::Literal(number.as_str().to_owned()),
            DeValue::Datetime(_) => Value::Literal(span.text().to_owned()),
            DeValue::Boolean(flag) => Value::Bool(flag),
            DeValue::Array(items) => Value::Array(items.into_iter().map(child).collect()),
            DeValue::Table(entries) => {
                Value::Table(entries.into_iter().map(|(k, item)| (key(k), child(item))).collect())
            }
        };
        Node { value, span }
    }

    /// Reads a JSON array. Everything inside an item points at that item.
    pub fn from_json_array(file: &Span) -> Result<Vec<Node>> {
        let invalid = |within: &Span, error: serde_json::Error| {
            let line_start: usize =
                within.text().split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
            let offset = line_start + error.column().saturating_sub(1);
            within.slice(offset..offset + 1).error(format!("expected a JSON array of objects: {error}"))
        };
        let items: Vec<&RawValue> = serde_json::from_str(file.text()).map_err(|error| invalid(file, error))?;
        let convert = |item: &RawValue| {
            let start = item.get().as_ptr().addr() - file.text().as_ptr().addr();
            let span = file.slice(start..start + item.get().len());
            let value = serde_json::from_str(item.get()).map_err(|error| invalid(&span, error))?;
            Node::convert_json(value, item.get(), &span)
        };
        items.into_iter().map(convert).collect()
    }

    /// `text` is what `value` was read from, so that a number keeps its spelling.
    fn convert_json(value: Json, text: &str, span: &Span) -> Result<Node> {
        let value = match value {
            Json::Null => {
                return Err(span.find("null").error("null has no text").help("leave the key out, or write \"\""));
            }
            Json::Bool(flag) => Value::Bool(flag),
            Json::Number(number) => number.as_i64().map_or_else(|| Value::Literal(text.to_owned()), Value::Integer),
            Json::String(text) => Value::String(text),
            Json::Array(items) => {
                let texts: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
                let convert = |(item, text): (Json, &RawValue)| Node::convert_json(item, text.get(), span);
                Value::Array(items.into_iter().zip(texts).map(convert).collect::<Result<_>>()?)
            }
            Json::Object(entries) => {
                let texts: HashMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
                let mut table = Vec::new();
                for (key, item) in entries {
                    let node = Node::convert_json(item, texts.get(&key).map_or("", |text| text.get()), span)?;
                    table.push((Spanned { value: key, span: span.clone() }, node));
                }
                Value::Table(table)
            }
        };
        Ok(Node { value, span: span.clone() })
    }

    pub fn entries(&self) -> Result<&[(Spanned<String>, Node)]> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.expected("a table")),
        }
    }

    pub fn into_entries(self) -> Result<Vec<(Spanned<String>, Node)>> {
        match self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.expected("a table")),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let Value::Table(entries) = &self.value else { return None };
        entries.iter().find(|(name, _)| name.value == key).map(|(_, node)| node)
    }

    /// The value at a dotted path of keys.
    pub fn at(&self, path: &str) -> Option<&Node> {
        path.split('.').try_fold(self, Node::get)
    }

    /// The strings among its [`Node::items`].
    pub fn strings(&self) -> Vec<String> {
        self.items().iter().filter_map(|item| item.string("").ok()).map(str::to_owned).collect()
    }

    /// An array's items; any other value is a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::Array(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// A string, number or boolean as text.
    pub fn scalar(&self) -> Result<String> {
        match &self.value {
            Value::String(text) if text.contains('\0') => {
                Err(self.span.error("a NUL character cannot be passed to a program"))
            }
            Value::String(text) | Value::Literal(text) => Ok(text.clone()),
            Value::Integer(number) => Ok(number.to_string()),
            Value::Bool(flag) => Ok(flag.to_string()),
            Value::Array(_) | Value::Table(_) => Err(self.expected("a string, number or boolean")),
        }
    }

    pub fn spanned_scalar(&self) -> Result<Spanned<String>> {
        Ok(Spanned { value: self.scalar()?, span: self.span.clone() })
    }

    /// A string and nothing else. `wanted` is for the error.
    pub fn string(&self, wanted: &str) -> Result<&str> {
        match &self.value {
            Value::String(text) => Ok(text),
            _ => Err(self.expected(wanted)),
        }
    }

    /// Whether this is `{ if = …, value = … }`.
    pub fn is_conditional(&self) -> bool {
        self.get("if").is_some()
    }

    pub fn expected(&self, wanted: &str) -> Error {
        let found = match self.value {
            Value::String(_) => "a string",
            Value::Integer(_) | Value::Literal(_) | Value::Bool(_) => {
                &format!("`{}`", self.scalar().unwrap_or_default())
            }
            Value::Array(_) => "a list",
            Value::Table(_) => "a table",
        };
        self.span.error(format!("expected {wanted}, found {found}"))
    }

    /// This value laid over `base`, for `extends` and `[defaults]`: tables merge, anything else replaces.
    pub fn over(&self, base: &Node) -> Node {
        let (Value::Table(own), Value::Table(inherited)) = (&self.value, &base.value) else { return self.clone() };
        if self.is_conditional() || base.is_conditional() {
            return self.clone();
        }
        let places: HashMap<&str, usize> =
            inherited.iter().enumerate().map(|(place, (key, _))| (key.as_str(), place)).collect();
        let mut merged = inherited.clone();
        for (key, node) in own {
            match places.get(key.as_str()) {
                Some(&place) => merged[place] = (key.clone(), node.over(&inherited[place].1)),
                None => merged.push((key.clone(), node.clone())),
            }
        }
        Node { value: Value::Table(merged), span: self.span.clone() }
    }

    /// A copy of this table that lacks `keys`.
    pub fn without(&self, keys: &[&str]) -> Node {
        let mut copy = self.clone();
        if let Value::Table(entries) = &mut copy.value {
            entries.retain(|(key, _)| !keys.contains(&key.as_str()));
        }
        copy
    }
}
