//! A test's parameters: independent ones in `params`, joint ones in `rows`.

use xtask_base::{Result, Span, Spanned, files};

use crate::syntax::{Condition, Context, Fields, List, Node, Read, Value};

/// A parameter's value as text. A list, such as a shape, is joined by commas.
#[derive(Clone, Debug)]
pub struct ParamValue(pub String);

impl Read for ParamValue {
    fn read(node: &Node, _: &mut Context<'_>) -> Result<Self> {
        Ok(ParamValue(node.items().iter().map(Node::scalar).collect::<Result<Vec<_>>>()?.join(",")))
    }
}

#[derive(Clone, Debug)]
pub struct Param {
    pub name: Spanned<String>,
    pub values: List<ParamValue>,
}

#[derive(Clone, Debug, Default)]
pub struct Params(pub Vec<Param>);

impl Read for Params {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let param = |(name, values): &(Spanned<String>, Node)| {
            if values.items().is_empty() {
                return Err(values.span.error(format!("`{name}` has no values, so the test would never run")));
            }
            Ok(Param { name: name.clone(), values: List::read(values, context)? })
        };
        node.entries()?.iter().map(param).collect::<Result<_>>().map(Params)
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    /// When absent, the row's values stand in the case's id.
    pub id: Option<String>,
    pub values: Vec<(String, ParamValue)>,
    pub marks: List<String>,
    pub select: Option<Condition>,
    pub problem_level: Option<u32>,
    pub span: Span,
}

impl Read for Row {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        const OWN_KEYS: [&str; 4] = ["id", "marks", "select", "problem_level"];
        let params = node.entries()?.iter().filter(|(key, _)| !OWN_KEYS.contains(&key.as_str()));
        for (key, _) in params.clone() {
            let spelt = key.to_lowercase().replace('-', "_");
            if let Some(meant) =
                OWN_KEYS[1..].iter().find(|own| own.trim_end_matches('s') == spelt.trim_end_matches('s'))
            {
                context.warnings.push(
                    key.span
                        .warning(format!("`{key}` is taken for a parameter"))
                        .help(format!("did you mean `{meant}`?")),
                );
            }
        }
        let values = params
            .map(|(key, value)| Ok((key.value.clone(), ParamValue::read(value, context)?)))
            .collect::<Result<_>>()?;
        let mut fields = Fields::of(node, context)?;
        Ok(Row {
            id: fields.optional("id")?,
            values,
            marks: fields.or_default("marks")?,
            select: fields.optional("select")?,
            problem_level: fields.bounded("problem_level", 1..=3)?,
            span: node.span.clone(),
        })
    }
}

/// Rows written in place, or the path of a JSON file that holds them.
#[derive(Clone, Debug, Default)]
pub struct Rows(pub List<Row>);

impl Read for Rows {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let rows: List<Row> = match &node.value {
            Value::String(path) => {
                let file =
                    Span::read(&files::resolve(node.span.folder(), path)).map_err(|error| error.at(&node.span))?;
                List::read(&Node { value: Value::Array(Node::from_json_array(&file)?), span: file }, context)?
            }
            _ => List::read(node, context)?,
        };
        if rows.is_empty() {
            Err(node.span.error("there are no rows, so the test would never run"))
        } else {
            Ok(Rows(rows))
        }
    }
}
