//! `doctor`: what is here, what is missing and the command that fixes it.

use anstyle::AnsiColor;
use xtask_base::{Exit, Result, printable};
use xtask_prepare::{Checkup, Health, Locator, examine_project, examine_tools};
use xtask_process::interrupt;
use xtask_report::console;

use crate::flags::BuildArgs;
use crate::invocation::Invocation;

/// Show what this machine has, what it lacks and how to fix that
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask doctor")]
pub struct Args {}

pub fn run(_: &Args, invocation: &Invocation) -> Result<Exit> {
    interrupt::watch();
    let project = invocation.optional_project()?;
    let locator = project.map(|project| BuildArgs::default().locator(project, invocation)).transpose()?;
    let checkups = examine(locator.as_ref(), invocation)?;
    if invocation.json {
        console::out_json(&serde_json::json!({ "format": 1, "checks": checkups }))?;
    } else {
        console::out(checkups.iter().map(render).collect::<String>())?;
    }
    Ok(if is_sound(&checkups) { Exit::Success } else { Exit::Missing })
}

/// For `ci`: the report, and whether nothing is broken.
pub fn summarise(locator: &Locator<'_>, invocation: &Invocation) -> Result<(String, bool)> {
    interrupt::watch();
    let checkups = examine(Some(locator), invocation)?;
    Ok((checkups.iter().map(render).collect(), is_sound(&checkups)))
}

fn examine(locator: Option<&Locator<'_>>, invocation: &Invocation) -> Result<Vec<Checkup>> {
    let mut checkups = examine_tools(&invocation.environment, locator.map(|locator| &locator.host));
    if let Some(locator) = locator {
        checkups.extend(examine_project(locator));
    }
    interrupt::check().map(|()| checkups)
}

fn is_sound(checkups: &[Checkup]) -> bool {
    checkups.iter().all(|checkup| checkup.status != Health::Broken)
}

fn render(checkup: &Checkup) -> String {
    let caution = AnsiColor::Yellow.on_default().bold();
    let (style, label) = match checkup.status {
        Health::Ok => (console::GOOD, "ok"),
        Health::Warning => (caution, "warning"),
        Health::Missing => (caution, "missing"),
        Health::Broken => (console::BAD, "broken"),
    };
    let mut lines =
        checkup.detail.lines().map(str::to_owned).chain(checkup.fix.iter().map(|fix| format!("fix: {fix}")));
    let heading = format!("{} {}: {}", checkup.kind, checkup.name, lines.next().unwrap_or_default());
    lines.fold(console::labelled(style, label, &heading), |text, line| format!("{text}{:14}{}\n", "", printable(&line)))
}
