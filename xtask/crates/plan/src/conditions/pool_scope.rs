//! A pool's own commands, filled in for one of its slots.

use xtask_base::{Result, Span, files};
use xtask_model::{Facts, InLauncher, Kind, Placeholder, Pool, Values, Words};

use super::manifest_scope::ManifestScope;

pub struct PoolScope<'s> {
    pub pool: &'s Pool,
    pub slot: &'s str,
    pub facts: &'s dyn Facts,
}

impl Values for PoolScope<'_> {
    fn value(&self, placeholder: &Placeholder, span: &Span) -> Result<String> {
        match placeholder.kind {
            Kind::Slot => Ok(self.slot.to_owned()),
            Kind::SlotField => self.pool.field(self.slot, &placeholder.name).map(str::to_owned),
            _ => ManifestScope::new(self.facts, &[]).value(placeholder, span),
        }
    }
}

impl PoolScope<'_> {
    /// It has at least one word. A program's path starts from the manifest's folder.
    pub fn command(&self, command: &Words) -> Result<Vec<String>> {
        let mut words = Vec::new();
        for word in command.words.active(&ManifestScope::new(self.facts, &[]))? {
            words.push(word.fill(&InLauncher(self))?);
        }
        let program = words.first_mut().ok_or_else(|| command.span.error("this command has no words"))?;
        if program.contains('/') {
            *program = files::resolve(command.span.folder(), &program).display().to_string();
        }
        Ok(words)
    }
}
