//! Where to look for the rows of a test with `rows_from`.

use std::path::PathBuf;

use xtask_base::{Result, files};
use xtask_model::{Case, Kind, Map, Part, Process, RowsFrom, RowsJob, RowsSource, Template, Values, Words};

use super::Planner;
use super::environment::EnvBuilder;
use super::native::startup_timeout;
use super::scope::CaseScope;
use crate::conditions::{Evaluator, IfUnknown};
use crate::draw::drawn_rows;
use crate::select::Needs;

impl<'p> Planner<'p> {
    /// For a case that stands for all rows of its test on one target.
    pub fn rows_job(&self, case: &Case<'p>) -> Result<Option<RowsJob>> {
        let Some(rows_from) = case.awaited_rows() else { return Ok(None) };
        let needs = Needs::of(case, self.manifest, self.facts)?;
        let folder = self.readable_path(case);
        let scope = CaseScope {
            planner: self,
            case,
            // What depends on a row is not for the command that lists them.
            judge: Evaluator::for_case(case, self.facts, &needs.backends).if_unknown(IfUnknown::DoesNotHold),
            has_libraries: false,
            tmp: &folder,
            collate: &folder,
            devices: None,
            names_slot: &std::cell::Cell::new(false),
            place: None,
            fixtures: &[],
        };
        let source = match rows_from {
            RowsFrom::Glob(glob) => plan_glob(glob, &scope)?,
            RowsFrom::Run(command, grep) => {
                let grep = grep.as_ref().map(|grep| grep.fill(&scope)).transpose()?;
                RowsSource::Command(Box::new(plan_command(command, &scope)?), grep)
            }
            RowsFrom::Draw(draw) => RowsSource::Drawn(drawn_rows(case, draw, self.settings.seed, self.selection)),
        };
        let params = case.test.params.0.iter().map(|param| param.name.value.clone()).collect();
        Ok(Some(RowsJob { id: case.id.to_string(), source, span: rows_from.span().clone(), params, folder }))
    }
}

/// Splits the glob before the name with its first wildcard. A placeholder's value has no wildcards, whatever it holds.
fn plan_glob(glob: &Template, values: &dyn Values) -> Result<RowsSource> {
    let (mut fixed, mut wild) = (String::new(), String::new());
    for part in &glob.parts {
        match part {
            Part::Text(text) if wild.is_empty() => {
                let (before, after) = text.split_at(text.find(['*', '?', '[']).unwrap_or(text.len()));
                fixed += before;
                wild += after;
            }
            Part::Text(text) => wild += text,
            Part::Placeholder(placeholder) if wild.is_empty() => fixed += &values.value(placeholder, &glob.span)?,
            Part::Placeholder(placeholder) => wild += &glob::Pattern::escape(&values.value(placeholder, &glob.span)?),
        }
    }
    let (folder, start_of_name) = fixed.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
    let pattern = glob::Pattern::escape(start_of_name) + &wild;
    Ok(RowsSource::Glob { folder: files::resolve(glob.span.folder(), folder), pattern })
}

fn plan_command(command: &Words, scope: &CaseScope<'_, '_>) -> Result<Process> {
    let (case, facts) = (scope.case, scope.judge.facts);
    let words = scope.words(command)?;
    if words.is_empty() {
        return Err(command.span.error("its conditions leave nothing to run"));
    }
    let cwd = case.suite.folder.clone();
    let mut process = Process { steps: vec![words], cwd, timeout: startup_timeout(scope), ..Process::default() };
    let mut env = EnvBuilder { process: &mut process, judge: &scope.judge, values: scope, span: &command.span };
    env.add_project(scope.planner.manifest);
    for kind in [Kind::Here, Kind::Name, Kind::Seed, Kind::TestLevel, Kind::ProblemLevel] {
        env.offer(kind, "");
    }
    if let Some(target) = case.target {
        env.add_target(target);
        env.add_table(&without_case_values(&target.env))?;
    }
    env.add_table(&without_case_values(&case.test.recipe.env))?;
    let mut programs: Vec<PathBuf> = Vec::new();
    for sdk in scope.sdks_used_by(&case.test.recipe)? {
        programs.extend(facts.sdk_bin(&sdk.name)?);
    }
    env.prepend("PATH", &programs);
    env.add_packages(&scope.packages());
    env.prepend("LD_LIBRARY_PATH", &facts.bundled_library_folders());
    Ok(process)
}

fn without_case_values(env: &Map<Template>) -> Map<Template> {
    let mut kept = env.clone();
    kept.0.retain(|entry| !entry.value.value.placeholders().any(|placeholder| RowsFrom::lacks(placeholder.kind)));
    kept
}
