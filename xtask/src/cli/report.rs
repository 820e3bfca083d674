//! `report`: renders, merges and compares stored results.

use std::path::PathBuf;

use super::Invocation;
use crate::error::{Error, Exit, Result};
use crate::load::Environment;
use crate::report::{self, Difference, Results, RunStore, Terminal, Versioned, console};

/// Show, merge or compare the results of earlier runs
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cargo xtask report shard-*/ --junit junit.xml\n  cargo xtask report --diff old.json new.json"
)]
pub struct Args {
    /// Folders of runs, or files that `test --json` wrote [default: the latest in the work folder]
    #[arg(value_name = "RESULTS")]
    parts: Vec<PathBuf>,
    /// List what newly fails, passes or is skipped
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"], conflicts_with_all = ["parts", "junit", "html"])]
    diff: Vec<PathBuf>,
    #[command(flatten)]
    files: ReportFiles,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Reports")]
pub struct ReportFiles {
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write one self-contained web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl ReportFiles {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.junit.iter().chain(&self.html)
    }

    pub fn write(&self, results: &Results, environment: &Environment) -> Result<()> {
        let results = &results.with_problems_as_cases();
        let formats: [(_, report::Format); 2] =
            [(&self.junit, report::junit::write), (&self.html, report::html::write)];
        formats.into_iter().try_for_each(|(path, format)| {
            path.iter().try_for_each(|path| report::write_file(&environment.path(path), format, results))
        })
    }

    /// For a command that ends with `error`, so that no earlier run's green report stays in place.
    pub fn write_failure(&self, error: &Error, mut results: Results, environment: &Environment) {
        results.problems.push(error.to_string());
        // The error itself is about to be shown, and may well be this one.
        let _ = self.write(&results, environment);
    }
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let load = |paths: &[PathBuf]| {
        paths.iter().map(|path| Results::load(&invocation.environment.path(path))).collect::<Result<Vec<_>>>()
    };
    if let [old, new] = &load(&args.diff)?[..] {
        return print_difference(&Difference::between(old, new), invocation.json);
    }
    let results = match args.parts.is_empty() {
        true => Results::load(&RunStore::latest(&invocation.project()?.out_dir)?)?,
        false => Results::merge(load(&args.parts)?),
    };
    args.files.write(&results, &invocation.environment)?;
    let summary = results.summary();
    let mut terminal = Terminal::new(0, invocation.json, report::CaseOutput::Logged);
    results.records.iter().filter(|record| record.status.is_failure()).for_each(|record| terminal.finished(0, record));
    results.problems.iter().try_for_each(|problem| terminal.trouble(&Error::usage(problem)))?;
    terminal.finish(&results.records, &summary, &[format!("{} case(s)", results.records.len())])?;
    if invocation.json {
        console::out_json(
            &serde_json::json!({ "format": 1, "cases": results.records, "summary": summary, "problems": results.problems }),
        )?;
    }
    Ok(Exit::success_if(results.is_success()))
}

fn print_difference(difference: &Difference<'_>, json: bool) -> Result<Exit> {
    let kinds = [
        (console::BAD, "now fails", &difference.newly_failing),
        (console::GOOD, "now passes", &difference.newly_passing),
        (console::NOTICE, "now skipped", &difference.newly_skipped),
        (console::DIM, "gone", &difference.gone),
    ];
    let lines: String = kinds
        .iter()
        .flat_map(|(style, label, ids)| ids.iter().map(|id| console::labelled(*style, label, id)))
        .collect();
    if json {
        console::out_json(&Versioned::new(difference))
    } else {
        console::out(if lines.is_empty() { "no outcome differs\n" } else { &lines })
    }?;
    Ok(Exit::success_if(difference.newly_failing.is_empty()))
}
