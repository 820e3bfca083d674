//! A test's parameters: independent ones in `params`, joint ones in `rows`.

use xtask_base::{Result, Span, Spanned, files};

use crate::row::{ParamValue, Row};
use crate::syntax::{Context, List, Node, Read, Value};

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
