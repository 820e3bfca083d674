//! The last stages of a run: runs its cases, adds what fails it outside any case, and writes its reports.

use std::path::Path;

use xtask_audit::is_archive;
use xtask_base::{Diagnostic, Result, Severity, env_name, files};
use xtask_check::Status;
use xtask_dist::tosa::{Index, TreeStamps};
use xtask_model::{
    BASE_VARIABLE, Case, DONE_NAME, Event, Executor, History, Kind, Ledger, NOT_ONE_BUILD, Results, RunEntry, RunStore,
    Setting, Target,
};
use xtask_plan::{Planner, Selected, Selection};
use xtask_prepare::Holds;
use xtask_process::interrupt;
use xtask_report::{Dump, Recorder, Terminal, console};

use crate::coverage::Counting;
use crate::found::Programs;
use crate::request::{Screen, TestRequest};
use crate::shrinking::{RunParts, shrink_failures};

const MOST_NAMED: usize = 20;

/// Runs the cases, and shows and stores each result as it comes.
pub fn execute(
    executor: &dyn Executor,
    parts: &RunParts<'_>,
    store: &mut RunStore,
    setting: Setting,
    holds: &Holds,
    counting: Counting<'_>,
) -> Result<Results> {
    let RunParts { request, planner, selected, .. } = *parts;
    let output = &request.output;
    store.start(&selected.cases, &setting)?;
    let dump = output.dump.as_ref().map(Dump::create).transpose()?;
    let mut terminal = Terminal::new(selected.cases.len(), output.screen != Screen::Lines, request.case_output());
    terminal.update_command = planner.manifest.known.as_ref().map(|_| request.update_command());
    let rerun = |id: &str| request.rerun_command(id);
    let mut recorder = Recorder::new(
        selected,
        terminal,
        Some(store),
        dump,
        &rerun,
        request.run.forbids_skips,
        planner.facts.environment(),
    );

    let collate_base = if output.is_slurm_task { None } else { planner.facts.environment().get_path(BASE_VARIABLE) };
    let collated_before = collate_base.as_deref().map(TreeStamps::of);
    let ran = executor.run(&mut |event| recorder.handle(event));
    let ran = ran.and_then(|()| report_untested_bundles(request, planner, selected, &mut recorder));
    let replaced = holds.replaced_artifact();
    let ran = ran.and_then(|()| report_replaced_artifact(replaced.as_deref(), &mut recorder));
    let ran = ran.and_then(|()| report_unmet_failures(&request.selection, selected, &mut recorder));
    let ran = ran.and_then(|()| report_missing_found_cases(request, selected, &mut recorder));
    let ran = ran.and_then(|()| counting.finish(request, planner, selected, &mut recorder));
    let ran = ran.and_then(|()| shrink_failures(parts, &mut recorder));
    if let (Some(base), Some(before)) = (collate_base, collated_before)
        && let Err(unindexed) = Index::update(&base, &before, &console::Console)
    {
        console::report(&unindexed.into_warning());
    }

    let why_stopped = match &ran {
        Err(_) => "the run stopped at an error",
        Ok(()) if interrupt::requested() => "interrupted",
        Ok(()) => "--max-fail was reached",
    };
    let results = ran.and(recorder.finish(why_stopped, setting, output.screen == Screen::Json))?;
    if request.run.debug_wrapper.is_none() {
        History::update(planner.work, &console::Console, |history| {
            // The command that has submitted a Slurm task notes the results of all tasks.
            if !output.is_slurm_task {
                history.note_results(&results.records, &vanished(&results, &request.selection, selected));
            }
            if replaced.is_none() { executor.remember(&results, history) } else { Ok(()) }
        })?;
    }
    // Each Slurm task adds its own results, with its node's hardware.
    if request.slurm.is_none()
        && let Ok(entry) = RunEntry::of(&results)
        && let Err(error) = Ledger::of(planner.work).add(&entry)
    {
        console::report(&error.help("`report --history` will lack this run").into_warning());
    }
    Ok(results)
}

/// The earlier failures that this run shows to be gone, though they did not pass.
fn vanished<'v>(results: &'v Results, selection: &'v Selection, selected: &'v Selected<'_>) -> Vec<&'v str> {
    let mut vanished = Vec::new();
    if !selection.may_pick_a_few() {
        vanished.extend(selected.unmet_failures.iter().filter(|(_, rule)| rule.is_none()).map(|(id, _)| *id));
        vanished.extend(Programs::of(selected, &results.records).missing_failures(selection, true));
        if results.is_success() {
            let skipped = results.records.iter().filter(|it| !it.status.is_pass());
            vanished.extend(skipped.map(|record| record.id.as_str()));
        }
    }
    vanished
}

fn report_replaced_artifact(artifact: Option<&Path>, recorder: &mut Recorder<'_, '_>) -> Result<()> {
    let Some(artifact) = artifact else { return Ok(()) };
    let message = format!("{} was replaced while the tests ran, so {NOT_ONE_BUILD}", artifact.display());
    recorder.handle(Event::Diagnostic(Diagnostic::error(message).help("run them again, and let nothing else write it")))
}

fn report_untested_bundles(
    request: &TestRequest,
    planner: &Planner<'_>,
    selected: &Selected<'_>,
    recorder: &mut Recorder<'_, '_>,
) -> Result<()> {
    // Merging judges it for all shards, and under a debugger nothing is traced.
    if request.selection.shard.is_some() || request.run.debug_wrapper.is_some() || interrupt::requested() {
        return Ok(());
    }
    for manifest in request.bundles.iter().map(|(_, bundle)| &bundle.manifest) {
        let is_on_device = |target: &Target| {
            target.backend_name() == Some(manifest.backend()) && planner.manifest.remote_pool(target).is_some()
        };
        for (name, archive) in manifest.parts_to_test() {
            if recorder.records.iter().any(|record| record.bundles.contains(&name)) {
                continue;
            }
            let mut cases = selected.cases.iter().filter(|case| case.skip.is_none());
            let mut error = Diagnostic::error(xtask_model::untested_bundle(&name));
            let is_unseen = if let Some(archive) = archive {
                let path = archive.path.display();
                error = error
                    .help(format!("have a case run a program that links {path} and calls it; on a device, by `run`"));
                if name != manifest.name {
                    error = error.help("if only one of its static libraries is the product, name that in `plugin`");
                }
                // Where no build links the library, a case that is given the file may link it in a way that we cannot see.
                let is_linked = planner.facts.bundles().iter().any(|(own, path)| *own == name && !is_archive(path));
                !is_linked && cases.any(|case| names_library(case, &archive.name))
            } else {
                error = error
                    .help("have a case load it, as by %{plugin}; what is loaded on another machine cannot be seen");
                cases.any(|case| case.target.is_some_and(is_on_device))
            };
            let severity = if is_unseen { request.untested_bundle } else { Severity::Error };
            recorder.handle(Event::Diagnostic(Diagnostic { severity, ..error }))?;
        }
    }
    Ok(())
}

/// Whether a case has the `%{lib.N}` of this CMake target.
fn names_library(case: &Case<'_>, target: &str) -> bool {
    let placeholders = case.test.recipe.mentions.iter().map(|mention| &mention.placeholder);
    let mut names = placeholders.filter(|it| it.kind == Kind::Lib).filter_map(|it| it.name.rsplit(':').next());
    names.any(|name| env_name(name) == env_name(target))
}

fn report_missing_found_cases(
    request: &TestRequest,
    selected: &Selected<'_>,
    recorder: &mut Recorder<'_, '_>,
) -> Result<()> {
    // The command that has submitted a Slurm task judges all tasks together.
    if request.output.is_slurm_task {
        return Ok(());
    }
    let programs = Programs::of(selected, &recorder.records);
    let (filter, errors) =
        (programs.unmatched_filter(&request.selection), programs.unused_tables(selected, &request.selection));
    if let (Some(filter), false) = (filter, request.allows_no_tests) {
        recorder.note_nothing_ran(&format!("no found case matches the filter `{filter}`"));
    }
    errors.into_iter().try_for_each(|error| recorder.handle(Event::Diagnostic(error)))
}

/// `--rerun-failed` is not green while a failure that it was asked for has not run again.
fn report_unmet_failures(
    selection: &Selection,
    selected: &Selected<'_>,
    recorder: &mut Recorder<'_, '_>,
) -> Result<()> {
    if !selection.keeps_only_failed {
        return Ok(());
    }
    let mut unmet = Vec::new();
    for (id, rule) in &selected.unmet_failures {
        unmet.push(
            rule.map_or(format!("{id}: there is no such case now"), |it| format!("{id}: it is left out by {it}")),
        );
    }
    let skipped =
        recorder.records.iter().filter(|it| it.status == Status::Skipped && selection.failed_ids.contains(&it.id));
    unmet.extend(skipped.map(|record| format!("{}: it is skipped now", record.id)));
    let missing = Programs::of(selected, &recorder.records).missing_failures(selection, false);
    unmet.extend(missing.iter().map(|id| format!("{id}: its program gave no result for it")));
    if unmet.is_empty() {
        return Ok(());
    }
    let lines = unmet[..unmet.len().min(MOST_NAMED)].join("\n");
    let message = format!("--rerun-failed cannot run {} case(s) that failed last time:\n{lines}", unmet.len());
    let help = "pass the flags that it ran with, such as --seed; a run without filters forgets such cases";
    recorder.handle(Event::Diagnostic(Diagnostic::error(message).help(help)))
}

pub fn publish(results: &Results, request: &TestRequest, planner: &Planner<'_>) -> Result<()> {
    if request.output.is_slurm_task {
        if !interrupt::requested() {
            files::write_atomically(&planner.run_dir.join(DONE_NAME), "")?;
        }
    } else if request.run.debug_wrapper.is_none() {
        request.output.reports.write(results)?;
    }
    Ok(())
}
