//! Conditions and placeholders in the manifest's own tables, where no case is involved.

use xtask_base::{Result, Span};
use xtask_model::{BackendScope, Condition, Facts, Holds, Placeholder, Values};

use super::evaluator::Evaluator;

pub struct ManifestScope<'s>(Evaluator<'s>);

impl<'s> ManifestScope<'s> {
    /// A bare `%{lib.N}` or `lib(N)` is looked for in `backends`, or in all if there are none.
    pub fn new(facts: &'s dyn Facts, backends: &'s [&'s str]) -> Self {
        ManifestScope(Evaluator::for_machine(facts, BackendScope::new(None, backends)))
    }
}

impl Holds for ManifestScope<'_> {
    fn holds(&self, condition: &Condition) -> Result<bool> {
        self.0.holds(condition)
    }
}

impl Values for ManifestScope<'_> {
    fn value(&self, placeholder: &Placeholder, span: &Span) -> Result<String> {
        self.0.facts.value(placeholder, span, self.0.lookup)
    }
}
