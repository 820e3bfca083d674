//! What a target's launcher does to a test's commands, and the wrappers that stand for another platform's programs.

use xtask_base::{Result, Wrapper, files};
use xtask_model::{Kind, LauncherLine, Mention, Process, Values};

use super::remote::remove_emulator;
use super::sanitizers;
use super::scope::CaseScope;

/// The launcher of a target with a `platform` replaces that platform's, and so does any that has `%{program}`.
///
/// With `is_placed`, the test has written `%{launcher}` itself.
pub fn add_launcher(process: &mut Process, is_placed: bool, scope: &CaseScope<'_, '_>) -> Result<()> {
    let launcher = scope.launcher()?;
    if launcher.places_program() && !is_placed {
        return place_programs(&launcher, process, scope);
    }
    if !launcher.words.is_empty() && scope.case.target.is_some_and(|target| target.platform.is_some()) {
        remove_platforms_launcher(process, if is_placed { &launcher.words } else { &[] }, scope)?;
    }
    let before = if is_placed { Vec::new() } else { launcher.words };
    let words = [before, sanitizers::wrapper(scope.planner)?].concat();
    for step in &mut process.steps {
        step.splice(..0, words.iter().cloned());
    }
    Ok(())
}

fn place_programs(launcher: &LauncherLine, process: &mut Process, scope: &CaseScope<'_, '_>) -> Result<()> {
    let (name, recipe) = (&scope.case.test.name, &scope.case.test.recipe);
    if process.is_script || recipe.native().is_some_and(|native| !native.driver.has_plain_commands()) {
        let error = name.span.error(format!("`{name}` has no one program for the `%{{program}}` of its launcher"));
        return Err(error.help("use `run`, `steps` or `ctest`, or give the launcher to the target's platform"));
    }
    if !sanitizers::wrapper(scope.planner)?.is_empty() {
        let error = name.span.error("compute-sanitizer cannot run under a launcher with `%{program}`");
        return Err(error.help("leave this target out of a run with `--sanitize cuda`"));
    }
    remove_platforms_launcher(process, &[], scope)?;
    for step in &mut process.steps {
        let Some((first, arguments)) = step.split_first() else { continue };
        *step = launcher.command(first, arguments).map_err(|error| error.at(&name.span))?;
    }
    Ok(())
}

/// In each step, the word that follows `before` becomes the built program itself, if it is a wrapper.
fn remove_platforms_launcher(process: &mut Process, before: &[String], scope: &CaseScope<'_, '_>) -> Result<()> {
    remove_emulator(process, scope)?;
    let (facts, lookup) = (scope.judge.facts, scope.judge.lookup);
    let (wrappers, programs) = (facts.artifact_variables(lookup)?, facts.artifact_variables(lookup.bare())?);
    for step in &mut process.steps {
        let Some(at) = (0..step.len()).find(|at| step[..*at].ends_with(before)) else { continue };
        if let Some(place) = wrappers.iter().position(|(_, path)| *path == step[at]) {
            step[at].clone_from(&programs[place].1);
            process.wrappers.clear();
        }
    }
    Ok(())
}

/// Whether `word` is the path of a file that the case's backends have built.
pub fn is_built_file(word: &str, scope: &CaseScope<'_, '_>) -> Result<bool> {
    Ok(scope.judge.facts.artifact_variables(scope.judge.lookup.bare())?.iter().any(|(_, path)| path == word))
}

/// A step that starts with the path of a built program, as a row may give it, starts its wrapper instead.
pub fn add_platforms_launcher(process: &mut Process, scope: &CaseScope<'_, '_>) -> Result<()> {
    let (facts, lookup) = (scope.judge.facts, scope.judge.lookup);
    if scope.is_on_device() || facts.emulator_words()?.is_empty() {
        return Ok(());
    }
    let programs = facts.artifact_variables(lookup.bare())?;
    for first in process.steps.iter_mut().filter_map(|step| step.first_mut()) {
        if let Some(place) = programs.iter().position(|(_, path)| path == first) {
            *first = facts.artifact_variables(lookup)?.swap_remove(place).1;
        }
    }
    Ok(())
}

/// Has the run check that one of the wrappers among `mentions` was started, unless a command plainly starts one.
pub fn watch_wrappers(process: &mut Process, mentions: &[&Mention], scope: &CaseScope<'_, '_>) -> Result<()> {
    let mut wrappers = Vec::new();
    for Mention { placeholder, span, .. } in
        mentions.iter().filter(|it| matches!(it.placeholder.kind, Kind::Exe | Kind::Var))
    {
        let path = scope.value(placeholder, span)?;
        if Wrapper::is_one(scope.planner.work, path.as_ref()) {
            if process.steps.iter().any(|step| step.first() == Some(&path)) {
                return Ok(());
            }
            wrappers.push((
                if placeholder.kind == Kind::Exe { placeholder.name.clone() } else { "NAME".to_owned() },
                path.into(),
            ));
        }
    }
    if !wrappers.is_empty() {
        process.env.insert(Wrapper::MARK.to_owned(), files::path_text(&scope.tmp.with_added_extension("ran")));
        process.wrappers = wrappers;
    }
    Ok(())
}
