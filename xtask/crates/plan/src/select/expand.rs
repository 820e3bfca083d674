//! Cases = tests × targets × params × rows.

use xtask_base::{Error, Result, Spanned};
use xtask_model::{Case, CaseId, Discovery, List, Manifest, Origin, Row, Suite, Suites, Target, Test};

use super::Selector;
use crate::conditions::{Evaluator, add_marks, add_once};

const MOST_CASES: u64 = 2_000_000;

/// Counts without expanding, so that a runaway product is refused at once.
pub fn refuse_too_many(manifest: &Manifest, suites: &Suites) -> Result<()> {
    let mut total = 0_u64;
    for test in suites.suites.iter().flat_map(|suite| &suite.tests) {
        let listed =
            |target: &&Target| test.targets.as_ref().is_none_or(|names| names.all().any(|name| target.is(name)));
        let targets = if test.takes_target { manifest.targets.iter().filter(listed).count() } else { 1 };
        let factors =
            test.params.0.iter().map(|param| param.values.0.len()).chain([targets, test.rows.0.0.len().max(1)]);
        total = total.saturating_add(factors.fold(1, |product: u64, factor| product.saturating_mul(factor as u64)));
        if total > MOST_CASES {
            return Err(too_many(test));
        }
    }
    Ok(())
}

fn too_many(test: &Test) -> Error {
    let message = format!("with `{}` there are more cases than the limit of {MOST_CASES}", test.name);
    test.name.span.error(message).help("`params` multiply; use `rows` for the combinations that matter")
}

pub type Visit<'v, 'p> = &'v mut dyn FnMut(Case<'p>) -> Result<()>;

pub fn each_case<'p>(selector: Selector<'p>, suite: &'p Suite, test: &'p Test, visit: Visit<'_, 'p>) -> Result<()> {
    let Selector { manifest, facts, discoveries, .. } = selector;
    let mut total = 0_u64;
    let targets: Vec<Option<&Target>> =
        if test.takes_target { manifest.targets.iter().map(Some).collect() } else { vec![None] };
    for target in targets {
        let bare = Case {
            id: CaseId::new(&suite.id, &test.name, None, &[], None),
            suite,
            test,
            target,
            params: Vec::new(),
            row: None,
            marks: Vec::new(),
            skip: None,
            origin: Origin::Own,
            known: None,
            affected_by: Vec::new(),
            urgency: 0,
        };
        let judge = Evaluator::for_case(&bare, facts, &[]);
        if !is_on_its_target(&bare, selector)? {
            continue;
        }
        let mut rows = &test.rows.0;
        if test.rows_from.is_some() {
            let whole = complete(Case { origin: Origin::Unlisted, ..bare.clone() }, None, selector)?;
            match discoveries.get(whole.id.as_str()) {
                Some(Discovery::Rows(found)) => rows = found,
                Some(Discovery::Broken(breakage)) => {
                    visit(Case { origin: Origin::Broken(breakage), ..whole })?;
                    continue;
                }
                _ => {
                    visit(whole)?;
                    continue;
                }
            }
        }
        let mut axes = Vec::new();
        for param in &test.params.0 {
            axes.push((param.name.as_str(), param.values.active(&judge)?));
        }
        let combinations: usize = axes.iter().map(|(_, values)| values.len()).product();
        // Rows that were found could not be counted up front.
        total += combinations as u64 * rows.0.len() as u64;
        if total > MOST_CASES {
            return Err(too_many(test));
        }
        for mut combination in 0..combinations {
            let mut case = bare.clone();
            // The last parameter changes fastest.
            for (name, values) in axes.iter().rev() {
                case.params.push((name, &values[combination % values.len()].0));
                combination /= values.len();
            }
            case.params.reverse();
            if rows.is_empty() {
                visit(complete(case, None, selector)?)?;
                continue;
            }
            for row in rows.active(&Evaluator::for_case(&case, facts, &[]))? {
                visit(complete(case.clone(), Some(row), selector)?)?;
            }
        }
    }
    Ok(())
}

pub fn is_on_its_target(case: &Case<'_>, selector: Selector<'_>) -> Result<bool> {
    let judge = Evaluator::for_case(case, selector.facts, &[]);
    Ok(case.is_reference() || is_wanted_itself(case, &judge, &selector.selection.targets)?)
}

/// Whether the case would be there if no `against` named its target. `asked` are the names of `--target`.
pub fn is_wanted_itself(case: &Case<'_>, judge: &Evaluator<'_>, asked: &[String]) -> Result<bool> {
    let listed = case.test.targets.as_ref().map(|names| names.active(judge)).transpose()?;
    if let Some(target) = case.target {
        let is_listed = |is_meant: &dyn Fn(&str) -> bool| listed.iter().flatten().any(|name| is_meant(name));
        if listed.is_some() && !is_listed(&|name| target.is(name)) {
            return Ok(false);
        }
        // An earlier release lacks what newer tests ask of it.
        if target.bundle.is_some() && !is_listed(&|name| name == target.name.value) && !asked.contains(&target.name) {
            return Ok(false);
        }
    }
    Ok(!names_target(&case.test.exclude_targets, case, judge)?)
}

/// Whether a list of names and kinds has the case's target.
pub fn names_target(names: &List<Spanned<String>>, case: &Case<'_>, judge: &Evaluator<'_>) -> Result<bool> {
    Ok(names.active(judge)?.iter().any(|name| case.target.is_some_and(|target| target.is(name))))
}

/// Adds the row, the id and the marks.
pub fn complete<'p>(mut case: Case<'p>, row: Option<&'p Row>, selector: Selector<'p>) -> Result<Case<'p>> {
    let Selector { manifest, facts, .. } = selector;
    let independent = case.params.len();
    case.row = row;
    case.params.extend(row.iter().flat_map(|row| &row.values).map(|(name, value)| (name.as_str(), value.0.as_str())));
    // A row's id takes the place of its values.
    let row_id = row.and_then(|row| row.id.clone());
    let in_id = &case.params[..if row_id.is_some() { independent } else { case.params.len() }];
    let labels: Vec<String> = in_id.iter().map(|(name, value)| [*name, ":", *value].concat()).chain(row_id).collect();
    let target = case.target.map(|target| target.name.as_str());
    let native = case.native();
    case.id = CaseId::new(&case.suite.id, &case.test.name, target, &labels, native.map(|test| test.id.as_str()));

    let mut marks = Vec::new();
    if let Some(native) = native {
        case.params.extend(native.params.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        for mark in &native.marks {
            add_once(&mut marks, mark);
        }
    }
    let lists: Vec<&List<String>> = [&case.test.marks].into_iter().chain(row.map(|row| &row.marks)).collect();
    add_marks(&mut marks, &lists, case.target, manifest, Evaluator::for_case(&case, facts, &[]))?;
    case.marks = marks;
    Ok(case)
}
