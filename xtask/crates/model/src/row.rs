//! Parameters that go together in one case.

use xtask_base::{Result, Span};

use crate::syntax::{Condition, Context, Fields, List, Node, Read};

/// A parameter's value as text. A list, such as a shape, is joined by commas.
#[derive(Clone, Debug)]
pub struct ParamValue(pub String);

impl Read for ParamValue {
    fn read(node: &Node, _: &mut Context<'_>) -> Result<Self> {
        Ok(ParamValue(node.items().iter().map(Node::scalar).collect::<Result<Vec<_>>>()?.join(",")))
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

impl Row {
    pub(crate) const OWN_KEYS: [&str; 4] = ["id", "marks", "select", "problem_level"];

    /// A row without an id gets its values for one, so that a `[[test.case]]` can match it.
    pub fn with_id(mut self) -> Row {
        let labels: Vec<String> = self.values.iter().map(|(name, value)| format!("{name}:{}", value.0)).collect();
        self.id.get_or_insert(labels.join(","));
        self
    }
}

impl Read for Row {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let params = node.entries()?.iter().filter(|(key, _)| !Row::OWN_KEYS.contains(&key.as_str()));
        for (key, _) in params.clone() {
            let spelt = key.to_lowercase().replace('-', "_");
            if let Some(meant) =
                Row::OWN_KEYS[1..].iter().find(|own| own.trim_end_matches('s') == spelt.trim_end_matches('s'))
            {
                let warning = key.span.warning(format!("`{key}` is taken for a parameter"));
                context.warnings.push(warning.help(format!("did you mean `{meant}`?")));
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
