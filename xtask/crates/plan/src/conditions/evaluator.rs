//! The one condition evaluator.
//!
//! An atom is true, false or not known yet, and so is a whole condition. [`IfUnknown`] says what becomes of that where
//! a yes or a no is needed. These are not known yet:
//!
//! - `lib(…)`, until the backends behind it have been built;
//! - a name, mark or parameter that a suite lacks so far, until its tests have been listed;
//! - all about a case but its target, where the question is whether some case could run.

use xtask_base::{Error, Result, wildcard_matches};
use xtask_model::{Atom, BackendScope, Case, Condition, Facts, Holds, Predicate, Target, Truth, facts_for};

/// What a condition is asked about.
#[derive(Clone, Copy)]
enum Subject<'e> {
    /// No case is involved, so asking about one is an error.
    Machine,
    /// Any case, on this target if one is given.
    SomeCase(Option<&'e Target>),
    /// A command that runs on a target, and has no name or parameters.
    Target(&'e Target),
    Case(&'e Case<'e>),
}

/// What a condition that is not known yet comes to.
#[derive(Clone, Copy)]
pub enum IfUnknown {
    /// So that whatever the value behind it needs gets built. It is judged again afterwards.
    Holds,
    /// For what is never judged again.
    DoesNotHold,
    /// For the manifest's tables, whose values are used at once.
    IsError,
}

#[derive(Clone, Copy)]
pub struct Evaluator<'e> {
    pub facts: &'e dyn Facts,
    pub lookup: BackendScope<'e>,
    subject: Subject<'e>,
    marks: &'e [&'e str],
    if_unknown: IfUnknown,
    /// The atoms that count as not known, whatever the facts say.
    is_left_open: fn(Predicate) -> bool,
}

impl<'e> Evaluator<'e> {
    pub fn for_machine(facts: &'e dyn Facts, lookup: BackendScope<'e>) -> Self {
        let (subject, if_unknown) = (Subject::Machine, IfUnknown::IsError);
        Evaluator { facts, lookup, subject, marks: &[], if_unknown, is_left_open: |_| false }
    }

    pub fn for_some_case(facts: &'e dyn Facts, target: Option<&'e Target>) -> Self {
        let lookup = BackendScope::new(target.and_then(Target::backend_name), &[]);
        Evaluator { subject: Subject::SomeCase(target), ..Evaluator::for_machine(facts_for(target, facts), lookup) }
    }

    /// Add its marks with [`Evaluator::with_marks`].
    pub fn for_target(facts: &'e dyn Facts, target: &'e Target, backends: &'e [&'e str]) -> Self {
        let facts = facts_for(Some(target), facts);
        let machine = Evaluator::for_machine(facts, BackendScope::new(target.backend_name(), backends));
        Evaluator { subject: Subject::Target(target), if_unknown: IfUnknown::DoesNotHold, ..machine }
    }

    /// `backends` are those that the case names, as far as they are known yet.
    pub fn for_case(case: &'e Case<'e>, facts: &'e dyn Facts, backends: &'e [&'e str]) -> Self {
        let facts = facts_for(case.target, facts);
        let machine = Evaluator::for_machine(facts, BackendScope::new(case.backend(), backends));
        Evaluator { subject: Subject::Case(case), marks: &case.marks, if_unknown: IfUnknown::Holds, ..machine }
    }

    /// For the fixtures of a case that is built for another platform. They have `backends` as `facts` knows them.
    pub fn for_fixtures(self, facts: &'e dyn Facts, backends: &'e [&'e str]) -> Self {
        let own = self.lookup.own.filter(|own| backends.contains(own));
        Evaluator { facts, lookup: BackendScope { is_stand_in: true, ..BackendScope::new(own, backends) }, ..self }
    }

    /// On a device, programs need no launcher of their platform.
    pub fn on_device(self, is_on_device: bool) -> Self {
        Evaluator { lookup: BackendScope { is_bare: is_on_device, ..self.lookup }, ..self }
    }

    pub fn with_marks(self, marks: &'e [&'e str]) -> Self {
        Evaluator { marks, ..self }
    }

    pub fn if_unknown(self, if_unknown: IfUnknown) -> Self {
        Evaluator { if_unknown, ..self }
    }

    /// Asks whether a condition could hold on some machine.
    pub fn on_any_machine(self) -> Self {
        Evaluator { is_left_open: |predicate| !predicate.is_about_case(), if_unknown: IfUnknown::Holds, ..self }
    }

    /// Asks whether a condition could hold, whatever builds give.
    pub fn before_building(self) -> Self {
        Evaluator { is_left_open: |predicate| predicate == Predicate::Lib, if_unknown: IfUnknown::Holds, ..self }
    }

    pub fn truth(&self, condition: &Condition) -> Result<Truth> {
        condition.judge(&mut |atom| self.answer(atom))
    }

    /// The first atom that is asked about and not known.
    pub fn first_unknown(&self, condition: &Condition) -> Result<Option<Atom>> {
        let mut first = None;
        let judged = condition.judge(&mut |atom| {
            // What follows it must wait: `lib(x) & probe(y)` starts no probe that may be needless.
            if first.is_some() {
                return Ok(None);
            }
            let truth = self.answer(atom)?;
            if truth.is_none() {
                first = Some(atom.clone());
            }
            Ok(truth)
        });
        judged.map(|_| first)
    }

    /// The condition, if there is one and it is known to be `value`.
    pub fn when<'c>(&self, condition: Option<&'c Condition>, value: bool) -> Result<Option<&'c Condition>> {
        let Some(condition) = condition else { return Ok(None) };
        Ok((self.truth(condition)? == Some(value)).then_some(condition))
    }

    /// Like [`Holds::holds`], where no condition means always.
    pub fn allows(&self, condition: Option<&Condition>) -> Result<bool> {
        condition.map_or(Ok(true), |condition| self.holds(condition))
    }

    fn answer(&self, atom: &Atom) -> Result<Truth> {
        if (self.is_left_open)(atom.predicate) {
            return Ok(None);
        }
        if !atom.predicate.is_about_case() {
            return self.facts.answer(atom, self.lookup);
        }
        let argument = atom.argument.as_str();
        Ok(match (self.subject, atom.predicate) {
            (Subject::Machine, _) => return Err(not_about_a_case(atom)),
            (Subject::SomeCase(Some(target)) | Subject::Target(target), Predicate::Target) => Some(target.is(argument)),
            (Subject::SomeCase(_), _) => None,
            (Subject::Target(_), Predicate::Backend) => Some(self.lookup.own == Some(argument)),
            (Subject::Target(_), Predicate::Mark) => Some(self.marks.contains(&argument)),
            (Subject::Target(_), _) => Some(false),
            (Subject::Case(case), predicate) => {
                let holds = self.holds_for_case(case, atom);
                if holds || !may_change_with_listing(case, predicate) { Some(holds) } else { None }
            }
        })
    }

    fn holds_for_case(&self, case: &Case<'_>, atom: &Atom) -> bool {
        let argument = atom.argument.as_str();
        match atom.predicate {
            Predicate::Target => case.target.is_some_and(|target| target.is(argument)),
            Predicate::Backend => self.lookup.own == Some(argument) || self.lookup.named.contains(&argument),
            Predicate::Mark => self.marks.contains(&argument),
            Predicate::Name => has_name(case, argument),
            Predicate::Param => {
                let (name, wanted) = atom.key_and_value();
                case.param(name).is_some_and(|value| wanted.is_none_or(|wanted| wanted == value))
            }
            _ => false,
        }
    }
}

impl Holds for Evaluator<'_> {
    fn holds(&self, condition: &Condition) -> Result<bool> {
        match (self.truth(condition)?, self.if_unknown) {
            (Some(holds), _) => Ok(holds),
            (None, IfUnknown::Holds) => Ok(true),
            (None, IfUnknown::DoesNotHold) => Ok(false),
            (None, IfUnknown::IsError) => {
                let mut error =
                    Error::usage(format!("`{condition}` is needed before the library in it has been built"));
                if let Some(atom) = condition.atoms().into_iter().find(|atom| atom.predicate == Predicate::Lib) {
                    error = error.at(&atom.span);
                }
                Err(error.help("ask for a library that another backend builds, as `BACKEND:NAME`"))
            }
        }
    }
}

pub fn not_about_a_case(atom: &Atom) -> Error {
    atom.span.error("this condition is about a case, and no case is involved here")
}

/// Listing a suite's tests adds names, marks and parameters, and a `[[test.case]]` may add targets.
fn may_change_with_listing(case: &Case<'_>, predicate: Predicate) -> bool {
    let may_gain_targets = case.target.is_none() && case.test.overlays.is_some();
    case.stands_for_suite() && (may_gain_targets || !matches!(predicate, Predicate::Target | Predicate::Backend))
}

fn has_name(case: &Case<'_>, glob: &str) -> bool {
    if glob::Pattern::new(glob).is_ok_and(|glob| glob.matches(&case.test.name)) || wildcard_matches(glob, case.name()) {
        return true;
    }
    case.native().is_some_and(|test| wildcard_matches(glob, &test.id) || wildcard_matches(glob, test.short_name()))
}
