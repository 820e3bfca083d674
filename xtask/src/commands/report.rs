//! `report`: renders, merges and compares stored results, and makes them the known ones.

use std::path::PathBuf;

use xtask_base::{Diagnostic, Error, Exit, Result, files, shell_line};
use xtask_metrics::figure;
use xtask_model::{Difference, RESULTS_NAME, Results, RunStore, Versioned, says_nothing_ran};
use xtask_report::{CaseOutput, ReportFiles, Terminal, console, update_known_metrics, update_known_statuses};

use crate::coverage::annotate_untested;
use crate::flags::{NoTests, ReportArgs};
use crate::history::show_history;
use crate::invocation::Invocation;

/// Show, merge or compare the results of earlier runs
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cargo xtask report shard-*/ --junit junit.xml\n  cargo xtask report --diff old.json new.json\n  cargo xtask report --update-known\n  cargo xtask report --history=conv --html history.html"
)]
pub struct Args {
    /// Folders of runs, or files that `test --json` wrote [default: the latest in the work folder]
    #[arg(value_name = "RESULTS")]
    parts: Vec<PathBuf>,
    /// List what newly fails, passes or is skipped
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"], conflicts_with_all = ["parts", "junit", "html", "markdown", "coverage"])]
    diff: Vec<PathBuf>,
    /// Write how the cases ended into the files of the manifest's `known`; with =metrics, what they measured instead
    #[arg(long, conflicts_with = "diff", value_name = "WHAT", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "status", value_parser = ["status", "metrics"])]
    update_known: Option<String>,
    /// Show since when cases fail, how often they flake, and metrics over the commits; FILTER is a part of an id
    #[arg(long, value_name = "FILTER", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    #[arg(conflicts_with_all = ["diff", "update_known", "no_tests", "junit", "markdown", "coverage"])]
    history: Option<String>,
    /// What results in which no case ran come to; `fail` is exit code 5 [default: as the runs were told]
    #[arg(long, value_name = "VERDICT")]
    no_tests: Option<NoTests>,
    #[command(flatten)]
    files: ReportArgs,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let load = |paths: &[PathBuf]| {
        paths.iter().map(|path| Results::load(&invocation.environment.path(path))).collect::<Result<Vec<_>>>()
    };
    let require_tests = |results: &mut Results| {
        match args.no_tests {
            Some(NoTests::Pass) => results.allow_no_tests(),
            Some(NoTests::Fail) => results.setting.allows_no_tests = false,
            None => {}
        }
        results.require_tests();
    };
    if let [old, new] = &mut load(&args.diff)?[..] {
        // One shard can stand beside the same shard of another run. Beside anything else it must be the whole run.
        let shard_of = |results: &Results| results.setting.shard.as_ref().map(|share| share.shard);
        if shard_of(old) != shard_of(new) {
            *new = Results::merge(vec![std::mem::take(new)]);
        }
        require_tests(new);
        return print_difference(&Difference::between(old, new), invocation.json);
    }
    let reports = args.files.resolve(&invocation.environment);
    for part in args.parts.iter().map(|part| invocation.environment.path(part)) {
        let file = if part.is_dir() { part.join(RESULTS_NAME) } else { part };
        if reports.0.iter().any(|(path, _)| files::is_same_file(path, &file)) {
            return Err(Error::usage(format!("a report would replace {}", file.display())).help("give it another name"));
        }
    }
    reports.discard()?;
    if let Some(filter) = &args.history {
        return show_history(filter, &args.parts, reports.0.first().map(|(page, _)| page.as_path()), invocation);
    }
    let mut parts = load(&args.parts)?;
    if parts.is_empty() {
        parts.push(Results::load(&RunStore::latest(&invocation.project()?.work)?)?);
    }
    if let Some(what) = &args.update_known {
        return update_known(what, parts, &reports, invocation);
    }
    let is_whole = Results::first_gap(&parts).is_none();
    // The latest run may be one shard, which is no mistake of the caller's.
    let mut results = if args.parts.is_empty() { parts.remove(0) } else { Results::merge(parts) };
    require_tests(&mut results);
    if args.files.coverage.is_some() && results.coverage.is_none() {
        let error = Error::usage("these results have no coverage");
        return Err(error.help("name the folders of runs with --coverage; what `--json` prints has only the totals"));
    }
    reports.write(&results)?;
    let summary = results.summary();
    let mut terminal = Terminal::new(0, invocation.json, CaseOutput::Logged);
    let has_known = matches!(&invocation.project, Ok(Some(project)) if project.manifest.known.is_some());
    if has_known && is_whole {
        let parts = args.parts.iter().map(|part| part.display().to_string());
        let words = invocation.program_words().into_iter().chain(["report".to_owned()]).chain(parts);
        terminal.update_command = Some(shell_line(&Vec::from_iter(words)) + " --update-known");
    }
    for record in results.records.iter().filter(|record| record.status.is_failure()) {
        terminal.finished(0, record);
    }
    for device in &results.set_aside {
        terminal.report(&Diagnostic::warning(device.describe()))?;
    }
    for problem in results.problems.iter().filter(|problem| !says_nothing_ran(problem)) {
        terminal.report(&Diagnostic::error(problem))?;
    }
    terminal.finish(&results, &summary, &[format!("{} case(s)", results.records.len())])?;
    if invocation.json {
        let mut document = serde_json::json!({ "format": 1, "cases": results.records, "summary": summary, "problems": results.problems });
        if let Some(run) = &results.setting.run {
            document["run"] = serde_json::json!(run);
        }
        if let Some(coverage) = &results.coverage {
            document["coverage"] = serde_json::json!(coverage.summary());
        }
        if !results.set_aside.is_empty() {
            document["set_aside"] = serde_json::json!(results.set_aside);
        }
        console::out_json(&document)?;
    } else if let Ok(Some(project)) = &invocation.project {
        annotate_untested(&results, project, invocation)?;
    }
    Ok(results.exit())
}

fn update_known(what: &str, parts: Vec<Results>, reports: &ReportFiles, invocation: &Invocation) -> Result<Exit> {
    let update = if what == "metrics" { update_known_metrics } else { update_known_statuses };
    update(invocation.project()?, &parts, invocation.json)?;
    for problem in parts.iter().flat_map(|part| &part.problems) {
        console::report(&Diagnostic::warning(format!("no entry can excuse this problem of the run: {problem}")));
    }
    reports.write(&Results::merge(parts))?;
    Ok(Exit::Success)
}

fn print_difference(difference: &Difference<'_>, json: bool) -> Result<Exit> {
    let kinds = [
        (console::BAD, "now fails", &difference.newly_failing),
        (console::BAD, "problem", &difference.problems),
        (console::GOOD, "now passes", &difference.newly_passing),
        (console::NOTICE, "now skipped", &difference.newly_skipped),
        (console::DIM, "gone", &difference.gone),
    ];
    let mut lines: String = kinds
        .iter()
        .flat_map(|(style, label, ids)| ids.iter().map(|id| console::labelled(*style, label, id)))
        .collect();
    for change in &difference.metrics {
        let percent = 100.0 * (change.new - change.old) / change.old.abs();
        let share = if percent.is_finite() { format!(" ({percent:+.1}%)") } else { String::new() };
        let text =
            format!("{}: {} from {} to {}{share}", change.id, change.name, figure(change.old), figure(change.new));
        lines += &console::labelled(console::NOTICE, "metric", &text);
    }
    if json {
        console::out_json(&Versioned::new(difference))
    } else {
        console::out(if lines.is_empty() { "no outcome differs\n" } else { &lines })
    }?;
    Ok(Exit::success_if(!difference.is_regression()))
}
