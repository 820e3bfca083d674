//! One test with one target and one value for each parameter, and the questions that conditions ask of it.

use std::collections::HashMap;

use super::Skip;
use crate::error::Result;
use crate::load::Manifest;
use crate::load::{Atom, Condition, EXTENDED, HARDWARE, Holds, Pool, Predicate, Row, Suite, Target, Test, Truth};
use crate::plan::{Among, Facts};

#[derive(Clone, Debug)]
pub struct Case<'p> {
    pub id: String,
    pub suite: &'p Suite,
    pub test: &'p Test,
    pub target: Option<&'p Target>,
    /// The independent ones, then the row's.
    pub params: Vec<(&'p str, &'p str)>,
    pub row: Option<&'p Row>,
    pub marks: Vec<&'p str>,
    pub skip: Option<Skip>,
}

/// In run order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Hardware,
    Ordinary,
    Extended,
}

impl<'p> Case<'p> {
    /// The id less its suite.
    pub fn name(&self) -> &str {
        self.id.get(self.suite.id.len() + 2..).unwrap_or(&self.test.name)
    }

    pub fn has_mark(&self, mark: &str) -> bool {
        self.marks.contains(&mark)
    }

    pub fn param(&self, name: &str) -> Option<&'p str> {
        self.params.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
    }

    pub fn backend(&self) -> Option<&'p str> {
        Some(self.target?.backend.as_ref()?.as_str())
    }

    /// The test's pool, else the target's, and how many of its slots the case holds.
    pub fn devices(&self, manifest: &'p Manifest) -> Option<(&'p Pool, usize)> {
        let name = self.test.pool.as_ref().or_else(|| self.target?.pool.as_ref())?;
        Some((manifest.pools.get(name)?, self.test.cards.unwrap_or(1) as usize))
    }

    pub fn tier(&self) -> Tier {
        if self.has_mark(EXTENDED) {
            Tier::Extended
        } else if self.has_mark(HARDWARE) {
            Tier::Hardware
        } else {
            Tier::Ordinary
        }
    }

    /// Cases of one group run one at a time, in written order.
    pub fn serial_group(&self) -> Option<&'p str> {
        self.test.serial.then_some(&self.suite.id)
    }
}

/// A serial group keeps its order, so all of it goes where its first case does.
pub fn sort_by_tier(cases: &mut Vec<Case<'_>>) {
    let mut group_tiers = HashMap::new();
    let mut tiers: [Vec<Case<'_>>; 3] = Default::default();
    for case in cases.drain(..) {
        let tier = case.serial_group().map_or(case.tier(), |group| *group_tiers.entry(group).or_insert(case.tier()));
        tiers[tier as usize].push(case);
    }
    cases.extend(tiers.into_iter().flatten());
}

/// Judges conditions for one case.
#[derive(Clone, Copy)]
pub struct Judge<'j, 'p> {
    pub case: &'j Case<'p>,
    pub facts: &'j dyn Facts,
    backends: &'j [&'p str],
}

impl<'j, 'p> Judge<'j, 'p> {
    /// `backends` are those that the case names, as far as they are known yet.
    pub fn new(case: &'j Case<'p>, facts: &'j dyn Facts, backends: &'j [&'p str]) -> Self {
        Judge { case, facts, backends }
    }

    pub fn among(&self) -> Among<'j> {
        Among { own: self.case.backend(), named: self.backends }
    }

    pub fn truth(&self, condition: &Condition) -> Result<Truth> {
        condition.judge(&mut |atom| self.answer(atom))
    }

    /// The condition, if there is one and it is known to be `value`.
    pub fn when<'c>(&self, condition: Option<&'c Condition>, value: bool) -> Result<Option<&'c Condition>> {
        let Some(condition) = condition else { return Ok(None) };
        Ok((self.truth(condition)? == Some(value)).then_some(condition))
    }

    fn answer(&self, atom: &Atom) -> Result<Truth> {
        let (case, argument) = (self.case, atom.argument.as_str());
        Ok(Some(match atom.predicate {
            Predicate::Target => case.target.is_some_and(|target| target.is(argument)),
            Predicate::Backend => case.backend() == Some(argument) || self.backends.contains(&argument),
            Predicate::Mark => case.has_mark(argument),
            Predicate::Name => {
                glob::Pattern::new(argument).is_ok_and(|glob| glob.matches(&case.test.name))
                    || wildcard_matches(argument, case.name())
            }
            Predicate::Param => {
                let (name, wanted) = atom.key_and_value();
                case.param(name).is_some_and(|value| wanted.is_none_or(|wanted| wanted == value))
            }
            _ => return self.facts.answer(atom, self.among()),
        }))
    }
}

/// What is not known yet counts, so that whatever it may need gets built.
impl Holds for Judge<'_, '_> {
    fn holds(&self, condition: &Condition) -> Result<bool> {
        Ok(self.truth(condition)?.unwrap_or(true))
    }
}

/// A glob in which only `*` and `?` are special, since ids are full of brackets.
pub fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let mut glob = pattern.replace('[', "[[]");
    while glob.contains("**") {
        glob = glob.replace("**", "*");
    }
    glob::Pattern::new(&glob).is_ok_and(|glob| glob.matches(text))
}
