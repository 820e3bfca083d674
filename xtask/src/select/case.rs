//! One test with one target and one value for each parameter, and the questions that conditions ask of it.

use std::collections::HashMap;

use super::Skip;
use crate::error::Result;
use crate::load::Isolation;
use crate::load::Manifest;
use crate::load::{Atom, Condition, EXTENDED, HARDWARE, Holds, Pool, Predicate, Row, Suite, Target, Test, Truth};
use crate::native::{Breakage, NativeTest};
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
    pub origin: Origin<'p>,
}

#[derive(Clone, Copy, Debug)]
pub enum Origin<'p> {
    /// A `run`, `steps` or `script` test.
    Own,
    /// It stands for a suite whose tests have not been listed.
    Unlisted,
    /// It stands for a suite whose tests could not be listed.
    Broken(&'p Breakage),
    /// `suite` is the id of the case that stood for its suite.
    Native { suite: &'p str, test: &'p NativeTest },
}

/// What keeps cases together, in their written order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group<'p> {
    /// The `serial` cases of a suite file.
    Serial(&'p str),
    /// A pytest file on one target.
    Session(&'p str, Option<&'p str>, &'p str),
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

    pub fn stands_for_suite(&self) -> bool {
        matches!(self.origin, Origin::Unlisted | Origin::Broken(_))
    }

    pub fn native(&self) -> Option<&'p NativeTest> {
        if let Origin::Native { test, .. } = self.origin { Some(test) } else { None }
    }

    /// The id of the case for another test of the same collected suite.
    fn sibling_id(&self, native_id: &str) -> String {
        let own_length = self.native().map_or(0, |test| test.id.len());
        format!("{}{native_id}", &self.id[..self.id.len() - own_length])
    }

    /// The cases that run whenever this one does, whatever the filters say.
    pub fn companions(&self) -> Vec<String> {
        self.siblings_and_reference(self.native().iter().flat_map(|test| &test.schedule.brings))
    }

    /// The cases that have to finish first, if they run.
    pub fn predecessors(&self) -> Vec<String> {
        self.siblings_and_reference(self.native().iter().flat_map(|test| &test.schedule.after))
    }

    /// The cases whose failure keeps this one from running.
    pub fn prerequisites(&self) -> Vec<String> {
        self.siblings_and_reference(self.native().iter().flat_map(|test| &test.schedule.requires))
    }

    fn siblings_and_reference<'i>(&self, native_ids: impl Iterator<Item = &'i String>) -> Vec<String> {
        native_ids.map(|id| self.sibling_id(id)).chain(self.reference_id()).collect()
    }

    /// The same case on the target that `compare` names, unless this is that one.
    pub fn reference_id(&self) -> Option<String> {
        let (against, own) = (&self.test.compare.as_ref()?.against, &self.target?.name);
        let start = self.suite.id.len() + "::".len() + self.test.name.len() + "[".len();
        let differs = against.value != own.value && !self.stands_for_suite();
        differs.then(|| format!("{}{against}{}", &self.id[..start], &self.id[start + own.len()..]))
    }

    pub fn session(&self) -> Option<Group<'p>> {
        let Origin::Native { suite, test } = self.origin else { return None };
        let file = test
            .file
            .as_deref()
            .filter(|_| self.test.recipe.native().is_some_and(|native| native.isolation == Some(Isolation::Session)))?;
        Some(Group::Session(suite, self.target.map(|target| target.name.as_str()), file))
    }

    /// Cases of one group run one at a time.
    pub fn group(&self) -> Option<Group<'p>> {
        self.test.serial.then_some(Group::Serial(&self.suite.id)).or_else(|| self.session())
    }
}

/// A group keeps its order, so all of it goes where its first case does.
pub fn sort_by_tier(cases: &mut Vec<Case<'_>>) {
    let mut group_tiers = HashMap::new();
    let mut tiers: [Vec<Case<'_>>; 3] = Default::default();
    for case in cases.drain(..) {
        let tier = case.group().map_or(case.tier(), |group| *group_tiers.entry(group).or_insert(case.tier()));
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

    /// Whether the condition could hold for this case on some machine.
    pub fn could_hold(&self, condition: &Condition) -> Result<bool> {
        Ok(condition.judge(&mut |atom| if atom.predicate.is_about_case() { self.answer(atom) } else { Ok(None) })?
            != Some(false))
    }

    fn answer(&self, atom: &Atom) -> Result<Truth> {
        let truth = self.answer_as_is(atom)?;
        // Listing a suite's tests adds names, marks and parameters, and a [[test.case]] may add targets.
        let may_yet_hold = match atom.predicate {
            Predicate::Mark | Predicate::Name | Predicate::Param => true,
            Predicate::Target | Predicate::Backend => self.case.target.is_none() && self.case.test.overlays.is_some(),
            _ => false,
        };
        Ok(truth.filter(|holds| *holds || !may_yet_hold || !self.case.stands_for_suite()))
    }

    fn answer_as_is(&self, atom: &Atom) -> Result<Truth> {
        let (case, argument) = (self.case, atom.argument.as_str());
        Ok(Some(match atom.predicate {
            Predicate::Target => case.target.is_some_and(|target| target.is(argument)),
            Predicate::Backend => case.backend() == Some(argument) || self.backends.contains(&argument),
            Predicate::Mark => case.has_mark(argument),
            Predicate::Name => {
                glob::Pattern::new(argument).is_ok_and(|glob| glob.matches(&case.test.name))
                    || wildcard_matches(argument, case.name())
                    || case.native().is_some_and(|test| {
                        [&test.id, test.id.rsplit("::").next().unwrap_or_default()]
                            .iter()
                            .any(|name| wildcard_matches(argument, name))
                    })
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
