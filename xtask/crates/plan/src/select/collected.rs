//! The cases that had to be listed, with their `[[test.case]]` keys: an existing suite's tests, and `rows_from`'s rows.

use xtask_base::{Error, Result, Wildcard};
use xtask_model::{Case, Discovery, Origin, Overlay, Suite, Target, Test};

use super::Selector;
use super::expand::{self, Visit, complete, is_on_its_target};
use crate::conditions::Evaluator;

pub fn each_case<'p>(selector: Selector<'p>, suite: &'p Suite, test: &'p Test, visit: Visit<'_, 'p>) -> Result<()> {
    let overlays = test.overlays.as_ref().map_or(&[][..], |overlays| &overlays.items);
    let mut is_used = vec![false; overlays.len()];
    // With `draw`, a shrunk or named case may be the only row.
    let (mut is_complete, mut listed) = (test.draw().is_none() || !selector.selection.exact, Vec::new());
    expand::each_case(selector, suite, test, &mut |whole| {
        if whole.stands_for_suite() {
            is_complete = false;
            return visit(whole);
        }
        if test.recipe.native().is_none() {
            listed.push(own_id(&whole));
            return cases_of(selector, &whole, Origin::Own, &mut is_used, visit);
        }
        let origin = match selector.discoveries.get_key_value(whole.id.as_str()) {
            Some((id, Discovery::Tests(tests))) => {
                listed = tests.iter().map(|native| native.id.as_str()).collect();
                for native in tests {
                    if let Some(breakage) = &native.breakage {
                        is_complete = false;
                        let id = whole.id.with_native(Some(&native.id));
                        visit(Case { id, origin: Origin::Broken(breakage), ..whole.clone() })?;
                    } else {
                        cases_of(selector, &whole, Origin::Native { suite: id, test: native }, &mut is_used, visit)?;
                    }
                }
                return Ok(());
            }
            Some((_, Discovery::Broken(breakage))) => Origin::Broken(breakage),
            Some((_, Discovery::Rows(_))) | None => Origin::Unlisted,
        };
        is_complete = false;
        visit(Case { origin, ..whole })
    })?;
    if let Some(draw) = test.draw() {
        // A table may be for rows that only another seed draws.
        for (overlay, is_used) in overlays.iter().zip(&mut is_used) {
            let may_match = |pattern: &Wildcard| listed.iter().any(|id| pattern.matches(id)) || draw.may_match(pattern);
            *is_used = overlay.pattern.as_deref().is_none_or(may_match);
        }
    }
    match overlays.iter().zip(is_used).find(|(_, is_used)| is_complete && !listed.is_empty() && !is_used) {
        Some((overlay, _)) => Err(matches_nothing(overlay, &listed)),
        None => Ok(()),
    }
}

fn cases_of<'p>(
    selector: Selector<'p>,
    whole: &Case<'p>,
    origin: Origin<'p>,
    is_used: &mut [bool],
    visit: Visit<'_, 'p>,
) -> Result<()> {
    let Selector { manifest, facts, .. } = selector;
    let case_for = |test: &'p Test, target: Option<&'p Target>| {
        let params = whole.params[..test.params.0.len()].to_vec();
        complete(Case { test, target, params, marks: Vec::new(), origin, ..whole.clone() }, whole.row, selector)
    };
    let Some(overlays) = &whole.test.overlays else { return visit(case_for(whole.test, whole.target)?) };
    let variant = |chosen: &[usize]| whole.suite.variant(overlays, chosen, &manifest.names);
    let mut test_on = |target: Option<&'p Target>| {
        let plain = case_for(variant(&[])?, target)?;
        let judge = Evaluator::for_case(&plain, facts, &[]);
        let id = own_id(&plain);
        let mut chosen = Vec::new();
        for (index, overlay) in overlays.items.iter().enumerate() {
            if overlay.pattern.as_ref().is_none_or(|pattern| pattern.matches(id)) {
                is_used[index] |= judge.on_any_machine().allows(overlay.condition.as_ref())?;
                if judge.allows(overlay.condition.as_ref())? {
                    chosen.push(index);
                }
            }
        }
        variant(&chosen)
    };
    // A table may give targets to some tests of a suite that has none.
    let gains_targets = whole.target.is_none() && test_on(None)?.takes_target;
    let targets: Vec<Option<&Target>> =
        if gains_targets { manifest.targets.iter().map(Some).collect() } else { vec![whole.target] };
    for target in targets {
        let case = case_for(test_on(target)?, target)?;
        if is_on_its_target(&case, selector)? {
            visit(case)?;
        }
    }
    Ok(())
}

/// What `match` is a glob on.
fn own_id<'p>(case: &Case<'p>) -> &'p str {
    case.native().map(|native| native.id.as_str()).or_else(|| case.row?.id.as_deref()).unwrap_or_default()
}

fn matches_nothing(overlay: &Overlay, listed: &[&str]) -> Error {
    let span = overlay.pattern.as_ref().map_or(&overlay.span, |pattern| &pattern.span);
    let wanted = overlay.pattern.as_ref().map_or("", |pattern| pattern.as_str().trim_matches('*'));
    let example = listed.iter().find(|id| id.contains(wanted)).or(listed.first()).unwrap_or(&"");
    span.error("this [[test.case]] matches none of the collected tests")
        .help(format!("`match` is a glob on a whole id, such as `{example}`"))
}
