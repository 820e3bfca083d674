//! Why a selected case will not run.

use std::collections::HashMap;

use xtask_base::{Error, Result};
use xtask_model::{BackendScope, Case, Facts, HARDWARE, Manifest, Pool, Skip, Target};

use super::needs::Needs;
use crate::conditions::{Evaluator, IfUnknown};

pub fn reason(
    case: &Case<'_>,
    judge: &Evaluator<'_>,
    needs: &Needs<'_>,
    manifest: &Manifest,
    test_level: u32,
) -> Result<Option<Skip>> {
    let test = case.test;
    let choice = if test.level > test_level {
        Some(format!("level {} is above --test-level {test_level}", test.level))
    } else {
        judge
            .when(test.skip_if.as_ref(), true)?
            .map(|condition| format!("skip_if: {condition}"))
            .or_else(|| case.native()?.skip.clone())
    };
    match choice {
        Some(reason) => Ok(Some(Skip { reason, is_missing: false })),
        None => Ok(missing(case, judge, needs, manifest)?.map(|reason| Skip { reason, is_missing: true })),
    }
}

fn missing(case: &Case<'_>, judge: &Evaluator<'_>, needs: &Needs<'_>, manifest: &Manifest) -> Result<Option<String>> {
    let facts = judge.facts;
    if let Some(target) = case.target
        && let Some(unmet) = judge.when(target.requires.as_ref(), false)?
    {
        return Ok(Some(format!("target {}: {}", target.name, facts.explain_unmet(unmet))));
    }
    if let Some(unmet) =
        judge.when(manifest.marks.hardware_present.as_ref().filter(|_| case.has_mark(HARDWARE)), false)?
    {
        return Ok(Some(format!("no hardware is present: {unmet} is false")));
    }
    if let Some(unmet) = judge.when(case.test.requires.as_ref(), false)? {
        return Ok(Some(facts.explain_unmet(unmet)));
    }
    let sdks = needs.sdks.iter().map(|sdk| facts.sdk_absence(sdk));
    let backends = needs.backends.iter().map(|backend| facts.backend_absence(backend));
    if let Some(absence) = sdks.chain(backends).find_map(Result::transpose) {
        return absence.map(Some);
    }
    let Some((pool, cards)) = case.devices(manifest) else { return Ok(None) };
    let usable = usable_slots(pool, facts)?.len();
    let narrowed = pool.env.as_ref().filter(|variable| facts.environment().raw(variable).is_some());
    let narrowed = narrowed.map_or(String::new(), |variable| format!(" that {variable} allows"));
    Ok((usable < cards)
        .then(|| format!("needs {cards} slot(s) of the pool {}, which has {usable}{narrowed}", pool.name)))
}

/// Without its reference, a compared case would prove nothing.
pub fn for_want_of_reference(cases: &mut [Case<'_>]) -> Result<()> {
    if cases.iter().all(|case| case.test.compare.is_none()) {
        return Ok(());
    }
    let skips: HashMap<String, Option<Skip>> =
        cases.iter().map(|case| (case.id.to_string(), case.skip.clone())).collect();
    for case in cases.iter_mut().filter(|case| case.skip.is_none()) {
        let (Some(id), Some(compare)) = (case.reference_id(), &case.test.compare) else { continue };
        // An existing suite that is skipped, or broken, on that target is there as a whole.
        let skip = skips.get(id.as_str()).or_else(|| skips.get(id.with_native(None).as_str())).ok_or_else(|| {
            compare
                .against
                .span
                .error(format!("there is no case `{id}` to compare `{}` with", case.id))
                .help("`against` takes a target's name, not a kind")
        })?;
        case.skip = skip.clone().map(|skip| Skip {
            reason: format!("its reference on {} is skipped: {}", compare.against, skip.reason),
            ..skip
        });
    }
    Ok(())
}

/// A pool's slots, less the devices that the caller's environment hides.
pub fn usable_slots<'p>(pool: &'p Pool, facts: &dyn Facts) -> Result<Vec<&'p str>> {
    let judge = Evaluator::for_machine(facts, BackendScope::default()).if_unknown(IfUnknown::DoesNotHold);
    let visible =
        pool.env.as_ref().and_then(|variable| facts.environment().raw(variable)).map(|list| list.to_string_lossy());
    let is_visible =
        |slot: &&str| visible.as_ref().is_none_or(|list| list.split(',').any(|device| device.trim() == *slot));
    Ok(pool.slots.active(&judge)?.into_iter().map(String::as_str).filter(is_visible).collect())
}

/// Whoever names a target wants it run. A kind needs one target that is available.
pub fn require_named_targets(manifest: &Manifest, names: &[String], facts: &dyn Facts) -> Result<()> {
    for name in names {
        let absences = manifest
            .targets
            .iter()
            .filter(|target| target.is(name))
            .map(|target| target_absence(target, manifest, facts));
        if let Some(absences) = absences.collect::<Result<Option<Vec<String>>>>()? {
            return Err(Error::missing(format!(
                "the target `{name}` was asked for, but is not available\n{}",
                absences.join("\n")
            )));
        }
    }
    Ok(())
}

/// Why no case at all can run on a target.
pub fn target_absence(target: &Target, manifest: &Manifest, facts: &dyn Facts) -> Result<Option<String>> {
    for condition in target.requires.iter().chain(manifest.marks.hardware_present.iter().filter(|_| target.hardware)) {
        if Evaluator::for_some_case(facts, Some(target)).truth(condition)? == Some(false) {
            return Ok(Some(format!("{}: {}", target.name, facts.explain_unmet(condition))));
        }
    }
    target.backend_name().map_or(Ok(None), |backend| facts.backend_absence(backend))
}
