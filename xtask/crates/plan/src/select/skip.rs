//! Why a selected case will not run.

use std::collections::HashMap;

use xtask_base::{Error, Result};
use xtask_check::Status;
use xtask_model::{Case, Facts, HARDWARE, Manifest, Skip, Target, facts_for};

use super::Selector;
use super::needs::Needs;
use crate::conditions::Evaluator;

pub fn reason(
    case: &Case<'_>,
    judge: &Evaluator<'_>,
    needs: &Needs<'_>,
    selector: Selector<'_>,
) -> Result<Option<Skip>> {
    let (test, test_level) = (case.test, selector.selection.test_level);
    let choice = if test.level > test_level {
        Some(format!("level {} is above --test-level {test_level}", test.level))
    } else if let Some(entry) = case.known.filter(|entry| entry.status.value == Status::Skipped) {
        Some(format!("known as skipped in {}", entry.file_name()))
    } else {
        judge
            .when(test.skip_if.as_ref(), true)?
            .map(|condition| format!("skip_if: {condition}"))
            .or_else(|| case.native()?.skip.clone())
    };
    match choice {
        Some(reason) => Ok(Some(Skip { reason, is_missing: false })),
        None => Ok(missing(case, judge, needs, selector)?.map(|reason| Skip { reason, is_missing: true })),
    }
}

fn missing(
    case: &Case<'_>,
    judge: &Evaluator<'_>,
    needs: &Needs<'_>,
    selector: Selector<'_>,
) -> Result<Option<String>> {
    let (facts, manifest) = (judge.facts, selector.manifest);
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
    let cards = if pool.connect.is_some() { 1 } else { cards };
    let usable = selector.facts.slots(pool)?.len();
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

/// Without its reference, a compared case would prove nothing.
pub fn for_want_of_reference(cases: &mut [Case<'_>]) -> Result<()> {
    if cases.iter().all(|case| case.test.reference_targets().next().is_none()) {
        return Ok(());
    }
    let skips: HashMap<String, Option<Skip>> =
        cases.iter().map(|case| (case.id.to_string(), case.skip.clone())).collect();
    for case in cases.iter_mut().filter(|case| case.skip.is_none()) {
        for against in case.references() {
            let id = case.id.on_target(against);
            // An existing suite that is skipped, or broken, on that target is there as a whole.
            let whole = || skips.get(id.with_native(None).as_str());
            let all_rows = || case.test.rows_from.as_ref().and_then(|_| skips.get(id.for_all_rows().as_str()));
            let skip = skips.get(id.as_str()).or_else(whole).or_else(all_rows).ok_or_else(|| {
                against
                    .span
                    .error(format!("there is no case `{id}` to compare `{}` with", case.id))
                    .help("`against` takes a target's name, not a kind")
            })?;
            let skip = skip
                .clone()
                .map(|skip| Skip { reason: format!("its reference on {against} is skipped: {}", skip.reason), ..skip });
            case.skip = case.skip.take().or(skip);
        }
    }
    Ok(())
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
    let facts = facts_for(Some(target), facts);
    for condition in target.requires.iter().chain(manifest.marks.hardware_present.iter().filter(|_| target.hardware)) {
        if Evaluator::for_some_case(facts, Some(target)).truth(condition)? == Some(false) {
            return Ok(Some(format!("{}: {}", target.name, facts.explain_unmet(condition))));
        }
    }
    target.backend_name().map_or(Ok(None), |backend| facts.backend_absence(backend))
}
