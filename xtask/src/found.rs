//! What was asked of found cases that never appeared: by a filter, by `--rerun-failed` or by a `[[test.case]]`.

use std::collections::{BTreeMap, HashMap, HashSet};

use xtask_base::Diagnostic;
use xtask_check::Status;
use xtask_model::{Case, Record};
use xtask_plan::{Selected, Selection};

/// A case with `cases_from`, after the run.
struct Program<'r> {
    case: &'r Case<'r>,
    status: Option<Status>,
    /// The ids of its found cases.
    found: Vec<&'r str>,
}

pub struct Programs<'r>(Vec<Program<'r>>);

impl<'r> Programs<'r> {
    pub fn of(selected: &'r Selected<'r>, records: &'r [Record]) -> Self {
        let cases = selected.cases.iter().filter(|case| case.test.found.is_some());
        let mut programs = Vec::from_iter(cases.map(|case| Program { case, status: None, found: Vec::new() }));
        let places: HashMap<&str, usize> = programs.iter().map(|program| program.case.id.as_str()).zip(0..).collect();
        for record in records {
            match (places.get(record.found_in.as_deref().unwrap_or(&record.id)), &record.found_in) {
                (Some(&place), Some(_)) => programs[place].found.push(&record.id),
                (Some(&place), None) => programs[place].status = Some(record.status),
                (None, _) => {}
            }
        }
        Programs(programs)
    }

    /// A program that has failed, or has been skipped, has its own reason for lacking a case.
    pub fn unmatched_filter<'s>(&self, selection: &'s Selection) -> Option<&'s str> {
        let is_unmatched = |filter: &str, program: &Program<'_>| {
            program.status.is_some_and(Status::is_pass)
                && program.case.may_find(filter)
                && !program.found.iter().any(|id| selection.filter_matches(filter, id))
        };
        selection.filters.iter().map(String::as_str).find(|filter| self.0.iter().any(|it| is_unmatched(filter, it)))
    }

    /// The found cases that failed last time, and that their programs now lack. With `is_sure`, they are gone for good.
    pub fn missing_failures<'s>(&self, selection: &'s Selection, is_sure: bool) -> Vec<&'s str> {
        let mut missing = Vec::new();
        let counts = |status: Status| if is_sure { status == Status::Passed } else { !status.is_failure() };
        for program in self.0.iter().filter(|program| program.status.is_some_and(counts)) {
            let filters = selection.filters_within(program.case);
            let is_wanted =
                |id: &str| filters.as_ref().is_none_or(|it| it.iter().any(|it| selection.filter_matches(it, id)));
            let failed = selection.failed_ids.iter().map(String::as_str).filter(|id| program.case.may_find(id));
            let mut lacking: HashSet<&'s str> = failed.filter(|id| is_wanted(id)).collect();
            for id in &program.found {
                lacking.remove(*id);
            }
            missing.extend(lacking);
        }
        missing.sort_unstable();
        missing
    }

    /// An error for each `[[test.case]]` that matches no case of its test, since its assertions have judged nothing.
    pub fn unused_tables(&self, selected: &Selected<'_>, selection: &Selection) -> Vec<Diagnostic> {
        let mut by_test: BTreeMap<String, Vec<&Program<'_>>> = BTreeMap::new();
        for program in &self.0 {
            by_test.entry(program.case.id.test_prefix()).or_default().push(program);
        }
        for case in &selected.of_other_shards {
            by_test.remove(&case.id.test_prefix());
        }
        let mut errors = Vec::new();
        for (test, programs) in by_test {
            let is_whole =
                |it: &&Program<'_>| it.status == Some(Status::Passed) && selection.filters_within(it.case).is_none();
            if selected.partly_selected.contains(&test) || !programs.iter().all(is_whole) {
                continue;
            }
            let names =
                || programs.iter().flat_map(|it| it.found.iter().map(|id| &id[it.case.id.as_str().len() + 2..]));
            let tables = programs[0].case.test.found.iter().flat_map(|found| &found.overlays.items);
            for pattern in tables.filter_map(|table| table.pattern.as_ref()) {
                if !names().any(|name| pattern.matches(name)) {
                    let error = pattern.span.error("this [[test.case]] matches none of the found cases");
                    let help =
                        format!("`match` is a glob on a whole name, such as `{}`", names().min().unwrap_or_default());
                    errors.push(error.help(help).into());
                }
            }
        }
        errors
    }
}
