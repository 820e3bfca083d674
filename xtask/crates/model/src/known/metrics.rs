//! The `[metrics.VARIANT]` tables of a known file.

use std::collections::{BTreeMap, HashMap};

use xtask_base::{Result, Span, Spanned};

use crate::syntax::{Node, Value};

#[derive(Debug, Default)]
pub struct KnownMetrics {
    /// By the name of their build variant.
    pub tables: HashMap<String, MetricTable>,
}

#[derive(Debug)]
pub struct MetricTable {
    /// The last word of its header.
    pub header: Span,
    /// In written order.
    pub lines: Vec<MetricLine>,
    /// Places among `lines`.
    places: HashMap<String, usize>,
}

#[derive(Debug)]
pub struct MetricLine {
    pub id: Spanned<String>,
    pub values: Spanned<BTreeMap<String, f64>>,
}

impl KnownMetrics {
    pub(super) fn read(variants: &Node) -> Result<KnownMetrics> {
        let form = "write `\"ID\" = { NAME = NUMBER }` under a header such as [metrics.release]";
        let mut known = KnownMetrics::default();
        for (variant, cases) in variants.entries()? {
            let mut table = MetricTable { header: variant.span.clone(), lines: Vec::new(), places: HashMap::new() };
            for (id, metrics) in cases.entries().map_err(|error| error.help(form))? {
                let mut values = BTreeMap::new();
                for (name, node) in metrics.entries().map_err(|error| error.help(form))? {
                    values.insert(
                        name.value.clone(),
                        number(node).ok_or_else(|| node.expected("a finite number").help(form))?,
                    );
                }
                table.places.insert(id.value.clone(), table.lines.len());
                table
                    .lines
                    .push(MetricLine { id: id.clone(), values: Spanned { value: values, span: metrics.span.clone() } });
            }
            known.tables.insert(variant.value.clone(), table);
        }
        Ok(known)
    }

    pub fn of_case(&self, variant: &str, id: &str) -> Option<&BTreeMap<String, f64>> {
        let table = self.tables.get(variant)?;
        Some(&table.lines[*table.places.get(id)?].values.value)
    }

    pub fn value(&self, variant: &str, id: &str, name: &str) -> Option<f64> {
        self.of_case(variant, id)?.get(name).copied()
    }
}

fn number(node: &Node) -> Option<f64> {
    match &node.value {
        Value::Integer(whole) => Some(*whole as f64),
        Value::Literal(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
        _ => None,
    }
}
