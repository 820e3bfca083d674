//! Why a selected case will not run.

use std::collections::HashSet;

use xtask_base::{Error, Result};
use xtask_check::Status;
use xtask_model::{Case, Facts, HARDWARE, Manifest, Skip, Slots, Target, facts_for};

use super::Selector;
use super::needs::Needs;
use crate::conditions::Evaluator;

pub fn reason(case: &Case<'_>, needs: &Needs<'_>, selector: Selector<'_>) -> Result<Option<Skip>> {
    let judge = Evaluator::for_case(case, selector.facts, &needs.backends);
    let (test, test_level) = (case.test, selector.selection.test_level);
    let choice = if test.level > test_level {
        Some(format!("level {} is above --test-level {test_level}", test.level))
    } else {
        chosen_skip(case, &judge)?
    };
    match choice {
        Some(reason) => Ok(Some(Skip { reason, is_missing: false })),
        None => Ok(missing(case, needs, selector)?.map(|reason| Skip { reason, is_missing: true })),
    }
}

/// Why a known file, the suite or the test's own runner says to skip it.
pub fn chosen_skip(case: &Case<'_>, judge: &Evaluator<'_>) -> Result<Option<String>> {
    Ok(if let Some(entry) = case.known.filter(|entry| entry.status.value == Status::Skipped) {
        Some(format!("known as skipped in {}", entry.file_name()))
    } else if let Some(condition) = judge.when(case.test.skip_if.as_ref(), true)? {
        Some(format!("skip_if: {condition}"))
    } else {
        case.native().and_then(|test| test.skip.clone())
    })
}

fn missing(case: &Case<'_>, needs: &Needs<'_>, selector: Selector<'_>) -> Result<Option<String>> {
    let judge = Evaluator::for_case(case, selector.facts, &needs.backends);
    let (facts, manifest) = (judge.facts, selector.manifest);
    if let Some(target) = case.target
        && let Some(unmet) = judge.when(target.requires.as_ref(), false)?
    {
        return Ok(Some(format!("target {}: {}", target.name, facts.explain_unmet(unmet))));
    }
    if case.has_mark(HARDWARE)
        && let Some(unmet) = judge.when(manifest.marks.hardware_present.as_ref(), false)?
    {
        return Ok(Some(format!("no hardware is present: {unmet} is false")));
    }
    if let Some(unmet) = judge.when(case.test.requires.as_ref(), false)? {
        return Ok(Some(facts.explain_unmet(unmet)));
    }
    if let Some(absence) = absence_of(needs, facts)? {
        return Ok(Some(absence));
    }
    if let Some(native) = &needs.of_fixtures
        && let Some(absence) = absence_of(native, selector.facts)?
    {
        return Ok(Some(absence));
    }
    let Some((pool, cards)) = case.devices(manifest) else { return Ok(None) };
    // More is an error, which planning tells.
    let cards = if pool.runs_cases() { 1 } else { cards };
    let slots = selector.facts.slots(pool)?;
    // A test for two cards must not pass on two shares of one, unless the manifest has no other card to offer.
    let counts_shares =
        matches!(&pool.slots, Slots::Written(written) if HashSet::<_>::from_iter(written.all()).len() < cards);
    let usable = if counts_shares || cards == 1 { slots.len() } else { HashSet::<_>::from_iter(slots).len() };
    let narrowed = pool.env.as_ref().filter(|variable| facts.environment().raw(variable).is_some());
    let narrowed = narrowed.map_or(String::new(), |variable| format!(" that {variable} allows"));
    Ok((usable < cards)
        .then(|| format!("needs {cards} slot(s) of the pool {}, which has {usable}{narrowed}", pool.name)))
}

fn absence_of(needs: &Needs<'_>, facts: &dyn Facts) -> Result<Option<String>> {
    let sdks = needs.sdks.iter().map(|sdk| facts.sdk_absence(sdk));
    let backends = needs.backends.iter().map(|backend| facts.backend_absence(backend));
    sdks.chain(backends).find_map(Result::transpose).transpose()
}

/// Whoever names a target wants it run. A kind needs one target that is available.
pub fn require_named_targets(manifest: &Manifest, names: &[String], facts: &dyn Facts) -> Result<()> {
    for name in names {
        let targets = manifest.targets.iter().filter(|target| target.is(name));
        let absences = targets.map(|target| target_absence(target, manifest, facts));
        if let Some(absences) = absences.collect::<Result<Option<Vec<String>>>>()? {
            let absences = absences.join("\n");
            return Err(Error::missing(format!("the target `{name}` was asked for, but is not available\n{absences}")));
        }
    }
    Ok(())
}

/// Why no case at all can run on a target.
pub fn target_absence(target: &Target, manifest: &Manifest, facts: &dyn Facts) -> Result<Option<String>> {
    let facts = facts_for(Some(target), facts);
    let of_hardware = if target.hardware { &manifest.marks.hardware_present } else { &None };
    for condition in target.requires.iter().chain(of_hardware) {
        if Evaluator::for_some_case(facts, Some(target)).truth(condition)? == Some(false) {
            return Ok(Some(format!("{}: {}", target.name, facts.explain_unmet(condition))));
        }
    }
    target.backend_name().map_or(Ok(None), |backend| facts.backend_absence(backend))
}
