//! The cases that `against` names: whether anything is held to them, and what follows when they are skipped.

use std::collections::HashMap;

use xtask_base::{Result, Spanned};
use xtask_model::{Case, Manifest, Skip, Target, Test};

/// Refuses an `against` to which no selection, on any machine, would hold a case.
pub fn require_a_judged_target(test: &Test, manifest: &Manifest) -> Result<()> {
    let own_targets = || manifest.targets.iter().filter(|target| may_run_on(test, target));
    let refuse = |against: &Spanned<String>, help: &str| {
        let message = format!("no case of `{}` would be compared with its case on `{against}`", test.name);
        Err(against.span.error(message).help(help))
    };
    if let Some(against) = test.compared_target()
        && own_targets().all(|target| target.name.value == against.value)
    {
        return refuse(against, "the test needs another target than the one that `against` names");
    }
    // A reference is held to no other's metrics.
    let is_reference = |target: &Target| test.reference_targets().any(|against| against.value == target.name.value);
    if let Some(against) = test.metrics.all().find_map(|metric| metric.value.against.as_ref())
        && own_targets().all(is_reference)
    {
        return refuse(against, "the test needs a target that none of its `against` keys names");
    }
    Ok(())
}

/// Whatever the conditions come to, and leaving aside that it may be a reference.
fn may_run_on(test: &Test, target: &Target) -> bool {
    let is_listed = test.targets.as_ref().is_none_or(|names| names.all().any(|name| target.is(name)));
    is_listed && !test.exclude_targets.0.iter().any(|name| name.condition.is_none() && target.is(&name.value))
}

/// Without its reference, a compared case would prove nothing.
pub fn skip_for_want_of_reference(cases: &mut [Case<'_>]) -> Result<()> {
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
                let error = against.span.error(format!("there is no case `{id}` to compare `{}` with", case.id));
                error.help("`against` takes a target's name, not a kind")
            })?;
            if let (None, Some(skip)) = (&case.skip, skip) {
                // Whoever chose to skip the reference did not choose to skip this case.
                let reason = format!("its reference on {against} is skipped: {}", skip.reason);
                case.skip = Some(Skip { reason, is_missing: true });
            }
        }
    }
    Ok(())
}
