//! Tables that users name, such as `[target.NAME]`, and the links between them.

use std::collections::HashMap;

use xtask_base::{Error, Result, Span, Spanned};

use super::node::Node;
use super::read::{Context, Fields};

const LONGEST_CHAIN: usize = 64;
const LONGEST_NAME: usize = 100;

/// Named things, in written order.
#[derive(Debug)]
pub struct Named<T> {
    items: Vec<T>,
    places: HashMap<String, usize>,
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Named { items: Vec::new(), places: HashMap::new() }
    }
}

impl<T> Named<T> {
    /// Reads every `[table.NAME]` of a document.
    pub fn read(
        document: &Node,
        table: &str,
        context: &mut Context<'_>,
        read: impl Fn(Spanned<String>, &mut Fields<'_, '_>) -> Result<T>,
    ) -> Result<Named<T>> {
        let mut named = Named::default();
        for (name, node) in tables(document, table)? {
            let mut fields = Fields::of(&node, context)?;
            if can_extend(table) {
                fields.allow(&["extends"]);
            }
            named.places.insert(name.value.clone(), named.items.len());
            named.items.push(read(name, &mut fields)?);
            fields.finish()?;
        }
        Ok(named)
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.places.get(name).map(|&place| &self.items[place])
    }

    /// Like [`Named::get`], with an error that suggests the nearest name.
    pub fn find(&self, what: &str, name: &str) -> Result<&T> {
        self.get(name).ok_or_else(|| Error::unknown(what, name, self.places.keys()))
    }

    pub fn iter_mut(&mut self) -> std::slice::IterMut<'_, T> {
        self.items.iter_mut()
    }

    pub fn iter(&self) -> std::slice::Iter<'_, T> {
        self.items.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}

fn can_extend(table: &str) -> bool {
    matches!(table, "backend" | "target" | "profile")
}

/// Every `[table.NAME]`, with `extends` applied.
pub fn tables(document: &Node, table: &str) -> Result<Vec<(Spanned<String>, Node)>> {
    let Some(group) = document.get(table) else { return Ok(Vec::new()) };
    let form = || format!("write it as [{table}.NAME]");
    let entries = group.entries().map_err(|error| error.help(form()))?;
    let mut parents = HashMap::new();
    let by_name: HashMap<&str, &Node> = entries.iter().map(|(name, node)| (name.as_str(), node)).collect();
    for (name, node) in entries {
        node.entries().map_err(|error| error.help(form()))?;
        check_name(name)?;
        if let Some(parent) = node.get("extends")
            && can_extend(table)
        {
            let written = parent.scalar()?;
            let known = by_name.get_key_value(written.as_str());
            let (known, _) = known.ok_or_else(|| Error::unknown(table, &written, by_name.keys()).at(&parent.span))?;
            parents.insert(name.as_str(), (*known, parent.span.clone()));
        }
    }
    let names = entries.iter().map(|(name, _)| name.as_str());
    refuse_cycles("these tables extend each other", names, |name| parents.get(name).cloned().into_iter().collect())?;
    let extended = |name: &str| {
        let chain: Vec<&str> =
            std::iter::successors(Some(name), |name| parents.get(name).map(|(parent, _)| *parent)).collect();
        chain.iter().rev().skip(1).fold(by_name[chain[chain.len() - 1]].clone(), |base, name| by_name[name].over(&base))
    };
    Ok(entries.iter().map(|(name, _)| (name.clone(), extended(name))).collect())
}

/// Names end up in folders, ids and placeholders.
fn check_name(name: &Spanned<String>) -> Result<()> {
    let starts_well = name.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    if starts_well && name.len() <= LONGEST_NAME && name.chars().all(|c| c.is_alphanumeric() || "_-.+".contains(c)) {
        return Ok(());
    }
    let rule =
        format!("use up to {LONGEST_NAME} letters, digits, `_`, `-`, `.` and `+`, and start with a letter or digit");
    Err(name.span.error(format!("`{name}` cannot be a name")).help(rule))
}

/// Fails when following `links` from some name comes back to it, or goes on for too long.
pub fn refuse_cycles<'a>(
    problem: &str,
    names: impl Iterator<Item = &'a str>,
    links: impl Fn(&'a str) -> Vec<(&'a str, Span)>,
) -> Result<()> {
    let mut search = Search { problem, links: &links, path: Vec::new(), heights: HashMap::new() };
    for name in names {
        search.height(name)?;
    }
    Ok(())
}

struct Search<'a, 's> {
    problem: &'s str,
    links: &'s dyn Fn(&'a str) -> Vec<(&'a str, Span)>,
    path: Vec<&'a str>,
    heights: HashMap<&'a str, usize>,
}

impl<'a> Search<'a, '_> {
    /// The length of the longest chain from `name`.
    fn height(&mut self, name: &'a str) -> Result<usize> {
        if let Some(&known) = self.heights.get(name) {
            return Ok(known);
        }
        self.path.push(name);
        let (problem, mut tallest) = (self.problem, 0);
        for (next, span) in (self.links)(name) {
            if let Some(start) = self.path.iter().position(|name| *name == next) {
                let error = span.error(format!("{problem} in a cycle: {} -> {next}", self.path[start..].join(" -> ")));
                return Err(error.help("remove one of the links"));
            }
            if self.path.len() <= LONGEST_CHAIN {
                tallest = tallest.max(1 + self.height(next)?);
            }
            if self.path.len().max(tallest) > LONGEST_CHAIN {
                return Err(span.error(format!("{problem} in a chain longer than the limit of {LONGEST_CHAIN}")));
            }
        }
        self.path.pop();
        self.heights.insert(name, tallest);
        Ok(tallest)
    }
}
