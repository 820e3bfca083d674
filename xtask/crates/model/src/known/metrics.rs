//! The `[metrics.VARIANT]` tables of a known file.

use std::collections::{BTreeMap, HashMap};

use xtask_base::Result;

use crate::syntax::{Node, Value};

#[derive(Debug, Default)]
pub struct KnownMetrics {
    /// By the name of their build variant, then by case, then by name.
    tables: HashMap<String, HashMap<String, BTreeMap<String, f64>>>,
}

impl KnownMetrics {
    pub(super) fn read(variants: &Node) -> Result<KnownMetrics> {
        let form = "write `\"ID\" = { NAME = NUMBER }` under a header such as [metrics.release]";
        let mut known = KnownMetrics::default();
        for (variant, cases) in variants.entries()? {
            let table = known.tables.entry(variant.value.clone()).or_default();
            for (id, metrics) in cases.entries().map_err(|error| error.help(form))? {
                let values = table.entry(id.value.clone()).or_default();
                for (name, node) in metrics.entries().map_err(|error| error.help(form))? {
                    let number = number(node).ok_or_else(|| node.expected("a finite number").help(form))?;
                    values.insert(name.value.clone(), number);
                }
            }
        }
        Ok(known)
    }

    pub fn of_case(&self, variant: &str, id: &str) -> Option<&BTreeMap<String, f64>> {
        self.tables.get(variant)?.get(id)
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
