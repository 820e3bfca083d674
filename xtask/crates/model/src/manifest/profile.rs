//! `[profile.NAME]`: flags of `test` and `ci`, kept in the manifest. `cli` knows which there are.

use xtask_base::{Result, Spanned};

use crate::syntax::{Fields, Node, Value};

#[derive(Debug)]
pub struct Profile {
    /// Each flag's name, and its values. A switch has `true` or `false`.
    pub flags: Vec<(Spanned<String>, Vec<Spanned<String>>)>,
}

impl Profile {
    pub fn read(_: Spanned<String>, fields: &mut Fields<'_, '_>) -> Result<Profile> {
        let mut flags = Vec::new();
        for (key, node) in fields.take_all()?.iter().filter(|(key, _)| key.as_str() != "extends") {
            // `slurm.partition` is the flag `--slurm-partition`.
            let inner: Vec<_> = match &node.value {
                Value::Table(entries) => {
                    entries.iter().map(|(name, node)| (format!("{key}-{name}"), &name.span, node)).collect()
                }
                _ => vec![(key.value.clone(), &key.span, node)],
            };
            for (name, span, node) in inner {
                let values = node.items().iter().map(Node::spanned_scalar).collect::<Result<_>>()?;
                flags.push((Spanned { value: name, span: span.clone() }, values));
            }
        }
        Ok(Profile { flags })
    }
}
