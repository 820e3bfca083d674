//! `report --history`: gathers runs from the ledger or from stored results, and shows their trends.

use std::path::{Path, PathBuf};

use xtask_base::{Error, Exit, Result, program};
use xtask_model::{Ancestry, Collector, Ledger, Results, RunEntry, Versioned};
use xtask_process::ask_git;
use xtask_report::{console, describe_left_out, html, render_history};

use crate::invocation::Invocation;

/// With no `parts`, the runs are those of the work folder.
pub fn show_history(filter: &str, parts: &[PathBuf], page: Option<&Path>, invocation: &Invocation) -> Result<Exit> {
    let environment = &invocation.environment;
    let folder = match &invocation.project {
        Ok(Some(project)) => project.root.clone(),
        _ => environment.path("."),
    };
    let mut ancestry = ancestry_of(&folder);
    // Whoever names results means them all.
    ancestry.excludes_others &= parts.is_empty();
    let mut collector = Collector::new(filter, ancestry);
    if parts.is_empty() {
        for error in Ledger::of(&invocation.project()?.work).read(|entry| collector.add(entry)) {
            console::report(&error.into_warning());
        }
    }
    for part in parts {
        match RunEntry::of(&Results::load(&environment.path(part))?) {
            Ok(entry) => collector.add(entry),
            Err(why) => collector.leave_out(&why),
        }
    }
    let trends = collector.finish();
    if trends.series.is_empty() {
        let mut lines = vec![if filter.is_empty() {
            "the history has no run".to_owned()
        } else {
            format!("no case in the history has `{filter}` in its id")
        }];
        lines.extend(describe_left_out(&trends).iter().map(|line| format!("left out: {line}")));
        let help = format!("run `{} test`, or name the results that CI kept", program());
        return Err(Error::new(Exit::NoCases, lines.join("\n")).help(help));
    }
    if let Some(page) = page {
        html::write_history(&trends, page)?;
    }
    if invocation.json {
        console::out_json(&Versioned::new(&trends))?;
    } else {
        console::out(render_history(&trends))?;
    }
    Ok(Exit::Success)
}

/// Only first parents make a line. The commits of two merged branches would alternate, and a break look like a flake.
fn ancestry_of(folder: &Path) -> Ancestry {
    let Ok(commits) = ask_git(folder, &["rev-list", "--first-parent", "HEAD", "--"]) else {
        return Ancestry::default();
    };
    // A shallow clone does not know which commits lead to its own.
    let is_whole = ask_git(folder, &["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "false");
    Ancestry { distances: commits.lines().map(str::to_owned).zip(0..).collect(), excludes_others: is_whole }
}
