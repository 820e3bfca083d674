//! `cases_from`: the format of a program's results, and what is asked of each case that is found in them.

use std::path::PathBuf;

use xtask_base::{Result, files};
use xtask_check::{ExitRule, Expectation, Pattern, Status};
use xtask_model::{Case, CasesFrom, Format, FoundJob, KnownFile, LinePatterns, PatternTemplate, Process, Template};

use super::scope::{CaseScope, device_list};
use super::{Planner, expectation, metrics, sanitizers};
use crate::conditions::Evaluator;
use crate::select::chosen_skip;

/// A found case before it is judged.
#[derive(Default)]
pub struct FoundPlan {
    pub id: String,
    /// What its entry of the known files says.
    pub known: Option<Status>,
    /// Why its result is discarded.
    pub skip: Option<String>,
    /// None if it only has to pass, as most do.
    pub expectation: Option<Box<Expectation>>,
}

pub fn plan(process: &Process, scope: &CaseScope<'_, '_>) -> Result<Option<FoundJob>> {
    let (case, planner) = (scope.case, scope.planner);
    let Some(keys) = &case.test.found else { return Ok(None) };
    let fill = |pattern: &PatternTemplate| pattern.fill(scope);
    let format = match &keys.format {
        CasesFrom::Tap => Format::Tap,
        CasesFrom::Unity => Format::Unity,
        CasesFrom::Junit(file) => Format::Junit(fresh_file(file, process, scope)?),
        CasesFrom::Benchmark(file) => Format::Benchmark(fresh_file(file, process, scope)?),
        CasesFrom::Patterns(written) => Format::Patterns(Box::new(LinePatterns {
            began: written.began.as_ref().map(fill).transpose()?,
            passed: fill(&written.passed)?,
            failed: fill(&written.failed)?,
            skipped: written.skipped.as_ref().map(fill).transpose()?,
            done: fill(&written.done)?,
        })),
    };
    // A mistake in a table must be found before the run.
    for index in 0..keys.overlays.items.len() {
        let test = case.suite.variant(&keys.overlays, &[index], &planner.manifest.names)?;
        expectation::plan(&CaseScope { case: &Case { test, ..case.clone() }, ..*scope })?;
    }
    let exit: Option<ExitRule> = case.test.expect.exit.as_ref().map(|codes| codes.rule(&scope.judge)).transpose()?;
    Ok(Some(FoundJob { format, exit: exit.unwrap_or_default(), sanitizer_report: Pattern::new(sanitizers::REPORT)? }))
}

/// Each attempt gets a new `%{tmp}`, so only a file in there cannot be an earlier run's.
fn fresh_file(written: &Template, process: &Process, scope: &CaseScope<'_, '_>) -> Result<PathBuf> {
    let file = files::resolve(scope.tmp, written.fill(scope)?);
    if !file.starts_with(scope.tmp) || process.files.iter().any(|(given, _)| *given == file) {
        let error =
            written.span.error("this file may be there before the program runs, and would pass for its results");
        return Err(error.help("have the program write a new file into %{tmp}"));
    }
    Ok(file)
}

impl<'p> Planner<'p> {
    fn known_file(&self, case: &Case<'_>) -> Option<&'p KnownFile> {
        let place = self.known.place_of(case.target.map(|target| target.name.as_str()))?;
        Some(&self.known.files[place].1)
    }

    /// Whether a known entry may ask for a retry of the program, or of one of its cases.
    pub fn may_be_known_as_flaky(&self, program: &Case<'_>) -> bool {
        let mut entries = self.known_file(program).into_iter().flat_map(|file| &file.entries);
        entries.any(|entry| entry.status.value == Status::Flaky && entry.may_match_below(&[program.id.as_str()]))
    }

    /// `slots` are the program's devices, and `figures` those of a benchmark's row.
    pub fn found_case(
        &self,
        program: &Case<'p>,
        slots: &[String],
        name: &str,
        figures: &[(String, f64)],
    ) -> Result<FoundPlan> {
        let id = [program.id.as_str(), "::", name].concat();
        let Some(keys) = &program.test.found else { return Ok(FoundPlan { id, ..FoundPlan::default() }) };
        let known = self.known_file(program).and_then(|file| Some(&file.entries[*file.matches(&id).first()?]));
        // A table is also for the second result of its name.
        let printed = name.rsplit_once('#').filter(|(_, count)| count.parse::<u32>().is_ok()).map_or(name, |it| it.0);
        let mut chosen = Vec::new();
        for (index, overlay) in keys.overlays.items.iter().enumerate() {
            if overlay.pattern.as_ref().is_none_or(|pattern| pattern.matches(name) || pattern.matches(printed))
                && Evaluator::for_case(program, self.facts, &[]).allows(overlay.condition.as_ref())?
            {
                chosen.push(index);
            }
        }
        let inherits_keys = !program.test.metrics.is_empty() || !program.test.retry_matches.is_empty();
        if known.is_none() && chosen.is_empty() && figures.is_empty() && !inherits_keys {
            return Ok(FoundPlan { id, ..FoundPlan::default() });
        }
        let test = program.suite.variant(&keys.overlays, &chosen, &self.manifest.names)?;
        let case = &Case { id: program.id.with_native(Some(name)), test, known, ..program.clone() };
        let devices = device_list(slots);
        self.in_scope_of_assertions(program, Some(devices.as_str()).filter(|it| !it.is_empty()), |scope| {
            let scope = &CaseScope { case, ..*scope };
            // The program answers for the manifest's `absent` and for the sanitizers, with its whole log.
            let mut expectation = expectation::plan_own(scope)?;
            expectation.metrics = metrics::plan(scope, Some(figures))?;
            let skip = chosen_skip(case, &scope.judge)?;
            Ok(FoundPlan { id, known: case.known_status(), skip, expectation: Some(Box::new(expectation)) })
        })
    }
}
