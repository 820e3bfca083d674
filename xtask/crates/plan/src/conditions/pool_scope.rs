//! A pool's own commands, filled in for one of its slots.

use xtask_base::{Result, Span, files};
use xtask_model::{Facts, Kind, Placeholder, Template, Values, Words};

use super::manifest_scope::ManifestScope;

struct PoolScope<'s> {
    manifest: ManifestScope<'s>,
    slot: &'s str,
}

impl Values for PoolScope<'_> {
    fn value(&self, placeholder: &Placeholder, span: &Span) -> Result<String> {
        if placeholder.kind == Kind::Slot { Ok(self.slot.to_owned()) } else { self.manifest.value(placeholder, span) }
    }
}

pub fn pool_text(text: &Template, slot: &str, facts: &dyn Facts) -> Result<String> {
    text.fill(&PoolScope { manifest: ManifestScope::new(facts, &[]), slot })
}

/// It has at least one word. A program's path starts from the manifest's folder.
pub fn pool_command(command: &Words, slot: &str, facts: &dyn Facts) -> Result<Vec<String>> {
    let mut words = Vec::new();
    for word in command.words.active(&ManifestScope::new(facts, &[]))? {
        words.push(pool_text(word, slot, facts)?);
    }
    let program = words.first_mut().ok_or_else(|| command.span.error("this command has no words"))?;
    if program.contains('/') {
        *program = files::resolve(command.span.folder(), &program).display().to_string();
    }
    Ok(words)
}
