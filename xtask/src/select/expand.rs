//! Cases = tests × targets × params × rows.

use super::{Case, Judge, Origin};
use crate::error::Result;
use crate::load::{HARDWARE, List, Manifest, Row, Spanned, Suite, Suites, Target, Test};
use crate::plan::Facts;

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
            let error = test
                .name
                .span
                .error(format!("with `{}` there are more cases than the limit of {MOST_CASES}", test.name));
            return Err(error.help("`params` multiply; use `rows` for the combinations that matter"));
        }
    }
    Ok(())
}

pub fn each_case<'p>(
    manifest: &'p Manifest,
    suite: &'p Suite,
    test: &'p Test,
    facts: &dyn Facts,
    visit: &mut dyn FnMut(Case<'p>) -> Result<()>,
) -> Result<()> {
    let targets: Vec<Option<&Target>> =
        if test.takes_target { manifest.targets.iter().map(Some).collect() } else { vec![None] };
    for target in targets {
        let bare = Case {
            id: String::new(),
            suite,
            test,
            target,
            params: Vec::new(),
            row: None,
            marks: Vec::new(),
            skip: None,
            origin: Origin::Own,
        };
        let judge = Judge::new(&bare, facts, &[]);
        if !is_on_its_target(&judge)? {
            continue;
        }
        let axes = test
            .params
            .0
            .iter()
            .map(|param| Ok((param.name.as_str(), param.values.active(&judge)?)))
            .collect::<Result<Vec<_>>>()?;
        for mut combination in 0..axes.iter().map(|(_, values)| values.len()).product() {
            let mut case = bare.clone();
            // The last parameter changes fastest.
            for (name, values) in axes.iter().rev() {
                case.params.push((name, &values[combination % values.len()].0));
                combination /= values.len();
            }
            case.params.reverse();
            if test.rows.0.is_empty() {
                visit(complete(case, None, manifest, facts)?)?;
                continue;
            }
            for row in test.rows.0.active(&Judge::new(&case, facts, &[]))? {
                visit(complete(case.clone(), Some(row), manifest, facts)?)?;
            }
        }
    }
    Ok(())
}

pub fn is_on_its_target(judge: &Judge<'_, '_>) -> Result<bool> {
    let test = judge.case.test;
    let is_reference = test
        .compare
        .as_ref()
        .zip(judge.case.target)
        .is_some_and(|(compare, target)| compare.against.value == target.name.value);
    Ok(is_reference
        || test.targets.as_ref().map_or(Ok(true), |names| names_target(names, judge))?
            && !names_target(&test.exclude_targets, judge)?)
}

/// Whether a list of names and kinds has the case's target.
pub fn names_target(names: &List<Spanned<String>>, judge: &Judge<'_, '_>) -> Result<bool> {
    Ok(names.active(judge)?.iter().any(|name| judge.case.target.is_some_and(|target| target.is(name))))
}

/// Adds the row, the id and the marks.
pub fn complete<'p>(
    mut case: Case<'p>,
    row: Option<&'p Row>,
    manifest: &'p Manifest,
    facts: &dyn Facts,
) -> Result<Case<'p>> {
    let independent = case.params.len();
    case.row = row;
    case.params.extend(row.iter().flat_map(|row| &row.values).map(|(name, value)| (name.as_str(), value.0.as_str())));
    let row_id = row.and_then(|row| row.id.as_deref());
    let in_id = &case.params[..if row_id.is_some() { independent } else { case.params.len() }];
    let parts: Vec<String> = (case.target.iter().map(|target| target.name.value.clone()))
        .chain(in_id.iter().map(|(name, value)| format!("{name}:{value}")))
        .chain(row_id.map(str::to_owned))
        .collect();
    let brackets = if parts.is_empty() { String::new() } else { format!("[{}]", parts.join(",")) };
    case.id = format!("{}::{}{brackets}", case.suite.id, case.test.name);

    if let Some(native) = case.native() {
        case.id = format!("{}::{}", case.id, native.id);
        case.params.extend(native.params.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        native.marks.iter().for_each(|mark| add_mark(&mut case, mark));
    }
    let lists = [Some(&case.test.marks), row.map(|row| &row.marks), case.target.map(|target| &target.marks)];
    for list in lists.into_iter().flatten() {
        let marks = list.active(&Judge::new(&case, facts, &[]))?;
        marks.into_iter().for_each(|mark| add_mark(&mut case, mark));
    }
    if case.target.is_some_and(|target| target.hardware) {
        add_mark(&mut case, HARDWARE);
    }
    for (mark, aliases) in &manifest.marks.aliases {
        if aliases.active(&Judge::new(&case, facts, &[]))?.iter().any(|alias| case.has_mark(alias)) {
            add_mark(&mut case, mark);
        }
    }
    Ok(case)
}

fn add_mark<'p>(case: &mut Case<'p>, mark: &'p str) {
    if !case.has_mark(mark) {
        case.marks.push(mark);
    }
}
