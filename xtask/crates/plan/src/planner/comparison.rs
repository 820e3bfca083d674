//! A test's `compare`, with conditions judged and placeholders filled in.

use std::path::PathBuf;

use xtask_base::{Result, files};
use xtask_compare::{Comparison, Dtype, Folders, Golden, Settings, Tolerance, parse_dtypes};
use xtask_model::{Case, Compare, When};

use super::scope::CaseScope;
use crate::conditions::Evaluator;

/// None for a case that is not compared, as the reference itself is not.
pub fn plan(scope: &CaseScope<'_, '_>, may_bless: bool) -> Result<Option<Box<Comparison>>> {
    let (case, planner) = (scope.case, scope.planner);
    let written = if case.stands_for_suite() { None } else { case.test.compare.as_deref() };
    let Some(written) = written else { return Ok(None) };
    let mut settings = settings(written, scope)?;
    let against = written.against.as_ref().filter(|name| case.target.is_some_and(|own| own.name.value != name.value));
    let references = match (&written.golden, against) {
        (Some(golden), _) => {
            let folder = planner.settings.expected_file(golden.span.folder(), &golden.fill(scope)?);
            [folder.clone(), folder]
        }
        (None, Some(against)) => {
            let other =
                Case { id: case.id.on_target(against), target: planner.manifest.targets.get(against), ..case.clone() };
            // Each target may write raw data of its own type.
            let judge = Evaluator::for_case(&other, planner.facts, &[]);
            settings.dtypes[1] = dtypes(written, &CaseScope { case: &other, judge, ..*scope })?;
            [planner.folder_of(&other), planner.collate_folder(&other)]
        }
        (None, None) => return Ok(None),
    };
    let folders = folders(written, scope, references)?;
    let bless = if may_bless { planner.settings.bless.clone() } else { None };
    let golden = written.golden.is_some().then_some(Golden { bless });
    Ok((!folders.is_empty()).then(|| Box::new(Comparison { folders, settings, golden })))
}

/// `references` are the counterparts of `%{tmp}` and of `%{collate}`.
fn folders(written: &Compare, scope: &CaseScope<'_, '_>, references: [PathBuf; 2]) -> Result<Vec<Folders>> {
    let mut all = Vec::new();
    for (own, reference) in [scope.tmp, scope.collate].into_iter().zip(references) {
        all.push(Folders { actual: own.to_owned(), reference, patterns: Vec::new() });
    }
    let Some(globs) = &written.files else {
        all.truncate(1);
        return Ok(all);
    };
    for glob in globs.active(&scope.judge)? {
        let path = files::resolve(scope.tmp, glob.fill(scope)?);
        let found = all.iter_mut().find_map(|folders| Some((path.strip_prefix(&folders.actual).ok()?, folders)));
        let (pattern, folders) =
            found.ok_or_else(|| glob.span.error("compared files must be in %{tmp} or %{collate}"))?;
        folders.patterns.push(pattern.display().to_string());
    }
    all.retain(|folders| !folders.patterns.is_empty());
    Ok(all)
}

fn settings(written: &Compare, scope: &CaseScope<'_, '_>) -> Result<Settings> {
    let (judge, dtypes) = (&scope.judge, dtypes(written, scope)?);
    let settings = Settings {
        tolerance: Tolerance {
            rtol: When::of(&written.rtol, judge)?.map(|margin| margin.0),
            atol: When::of(&written.atol, judge)?.map(|margin| margin.0),
            ulp: When::of(&written.ulp, judge)?.copied(),
        },
        min_cosine: When::of(&written.min_cosine, judge)?.map(|cosine| cosine.0),
        min_snr_db: When::of(&written.min_snr_db, judge)?.map(|snr| snr.0),
        max_mismatch: When::of(&written.max_mismatch, judge)?.map(|share| share.0),
        allow_all_nan: When::of(&written.allow_all_nan, judge)? == Some(&true),
        dtypes: [dtypes.clone(), dtypes],
        skips_measures: false,
        // Other cases have the other cores.
        threads: 1,
    };
    settings.checked().map_err(|error| error.at(&scope.case.test.name.span))
}

fn dtypes(written: &Compare, scope: &CaseScope<'_, '_>) -> Result<Vec<Dtype>> {
    let active = written.dtype.active(&scope.judge)?;
    let Some(first) = active.first() else { return Ok(Vec::new()) };
    let mut names = Vec::new();
    for name in &active {
        names.push(name.fill(scope)?);
    }
    parse_dtypes(&names).map_err(|error| error.at(&first.span))
}
