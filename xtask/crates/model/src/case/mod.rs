//! One test with one target and one value for each parameter.

mod id;

use std::collections::HashMap;

use xtask_base::{Error, Spanned};
use xtask_check::Status;

pub use self::id::CaseId;
use crate::driver::{Breakage, Isolation, NativeTest, Server, Spread};
use crate::known::KnownEntry;
use crate::manifest::{EXTENDED, HARDWARE, Manifest, Pool, Target};
use crate::suite::{Action, Row, RowsFrom, Suite, Test};

#[derive(Clone, Debug)]
pub struct Case<'p> {
    pub id: CaseId<'p>,
    pub suite: &'p Suite,
    pub test: &'p Test,
    pub target: Option<&'p Target>,
    /// The independent ones, then the row's.
    pub params: Vec<(&'p str, &'p str)>,
    pub row: Option<&'p Row>,
    pub marks: Vec<&'p str>,
    pub skip: Option<Skip>,
    pub origin: Origin<'p>,
    pub known: Option<&'p KnownEntry>,
    /// Under `--affected`, why it runs.
    pub affected_by: Vec<String>,
    /// Under `--changed`, how likely the map makes it that the edits have broken it. The likeliest start first.
    pub urgency: u8,
}

#[derive(Clone, Copy, Debug)]
pub enum Origin<'p> {
    /// A `run`, `steps` or `script` test.
    Own,
    /// It stands for a suite whose tests have not been listed, or for the rows of `rows_from`.
    Unlisted,
    /// It stands for a suite whose tests could not be listed, or for such rows.
    Broken(&'p Breakage),
    /// `suite` is the id of the case that stood for its suite.
    Native { suite: &'p str, test: &'p NativeTest },
}

#[derive(Clone, Debug)]
pub struct Skip {
    pub reason: String,
    /// Whether it lacks its reference or something of the machine, which `--no-skips` forbids. Other skips are chosen.
    pub is_missing: bool,
}

/// What keeps cases together, in their written order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group<'p> {
    /// The `serial` cases of a suite file.
    Serial(&'p str),
    /// A pytest file, or a group of tests, on one target.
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
        self.id.name()
    }

    pub fn known_status(&self) -> Option<Status> {
        self.known.map(|entry| entry.status.value)
    }

    pub fn has_mark(&self, mark: &str) -> bool {
        self.marks.contains(&mark)
    }

    pub fn param(&self, name: &str) -> Option<&'p str> {
        self.params.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
    }

    pub fn backend(&self) -> Option<&'p str> {
        self.target?.backend_name()
    }

    /// The test's pool, else the target's, and how many of its slots the case holds.
    pub fn devices(&self, manifest: &'p Manifest) -> Option<(&'p Pool, usize)> {
        if matches!(self.test.recipe.action, Action::Nothing) {
            return None;
        }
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

    /// Whether `id` could be that of a case which is found in this case's output.
    pub fn may_find(&self, id: &str) -> bool {
        self.test.found.is_some() && id.strip_prefix(self.id.as_str()).is_some_and(|rest| rest.starts_with("::"))
    }

    pub fn stands_for_suite(&self) -> bool {
        matches!(self.origin, Origin::Unlisted | Origin::Broken(_))
    }

    /// For a case that stands for its test's rows: where they come from.
    pub fn awaited_rows(&self) -> Option<&'p RowsFrom> {
        if self.row.is_none() { self.test.rows_from.as_ref() } else { None }
    }

    /// For a case of a test with `draw`: its id up to its row. [`crate::Draw::parse`] reads what follows.
    pub fn id_before_row(&self) -> Option<String> {
        self.test.draw()?;
        let id = self.id.with_native(None);
        Some(id.as_str().strip_suffix(']')?.strip_suffix(self.row?.id.as_deref()?)?.to_owned())
    }

    /// For a case that stands for a suite which could not be built.
    pub fn failed_build(&self) -> Option<&'p Error> {
        if let Origin::Broken(breakage) = self.origin { breakage.failed_build.as_ref() } else { None }
    }

    pub fn native(&self) -> Option<&'p NativeTest> {
        if let Origin::Native { test, .. } = self.origin { Some(test) } else { None }
    }

    /// The cases that run whenever this one does, whatever the filters say.
    pub fn companions(&self) -> Vec<String> {
        let mut ids = self.siblings_and_reference(self.native().into_iter().flat_map(|test| &test.schedule.brings));
        if self.test.rows_from.is_some() {
            // The reference's rows may not have been found yet.
            ids.extend(self.references().into_iter().map(|against| self.id.on_target(against).for_all_rows().into()));
        }
        ids
    }

    /// The cases that have to finish first, if they run.
    pub fn predecessors(&self) -> Vec<String> {
        self.siblings_and_reference(self.native().into_iter().flat_map(|test| &test.schedule.after))
    }

    /// The cases whose failure keeps this one from running.
    pub fn prerequisites(&self) -> Vec<String> {
        self.siblings_and_reference(self.native().into_iter().flat_map(|test| &test.schedule.requires))
    }

    fn siblings_and_reference(&self, native_ids: impl Iterator<Item = &'p String>) -> Vec<String> {
        let siblings = native_ids.map(|id| self.id.with_native(Some(id)));
        let references = self.references().into_iter().map(|against| self.id.on_target(against));
        siblings.chain(references).map(String::from).collect()
    }

    /// Whether an `against` of its test names its target.
    pub fn is_reference(&self) -> bool {
        self.target.is_some_and(|own| self.test.reference_targets().any(|against| against.value == own.name.value))
    }

    /// The targets on which the same case gives this one its references.
    pub fn references(&self) -> Vec<&'p Spanned<String>> {
        let own = if self.stands_for_suite() { None } else { self.target };
        let Some(own) = own else { return Vec::new() };
        // A reference is held to no other's metrics, or two would wait for each other.
        if self.is_reference() {
            return Vec::from_iter(self.test.compared_target().filter(|against| against.value != own.name.value));
        }
        self.test.reference_targets().collect()
    }

    /// The suite and the target whose servers run it.
    pub fn served_by(&self) -> Option<(&'p str, Option<&'p str>)> {
        let Origin::Native { suite, .. } = self.origin else { return None };
        self.server().map(|_| (suite, self.target.map(|target| target.name.as_str())))
    }

    pub fn server(&self) -> Option<&'p dyn Server> {
        self.test.recipe.native()?.driver.server()
    }

    /// Whether its file's tests may go to several workers.
    pub fn is_spread(&self) -> bool {
        self.native().is_some() && self.server().is_some_and(|server| server.spread() == Some(Spread::Test))
    }

    pub fn session(&self) -> Option<Group<'p>> {
        let ((suite, target), test) = (self.served_by()?, self.native()?);
        let keeps_file = self.server()?.isolation() == Isolation::Session && !self.is_spread();
        let name = test.group.as_deref().or(if keeps_file { test.file.as_deref() } else { None })?;
        Some(Group::Session(suite, target, name))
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
