//! `doctor`: what is here, what is missing and the command that fixes it.

use anstyle::AnsiColor;

use super::Invocation;
use super::build::BuildArgs;
use crate::check::printable;
use crate::error::{Exit, Result};
use crate::prepare::{Checkup, Health, examine_tools};
use crate::report::console;
use crate::sys::interrupt;

/// Show what this machine has, what it lacks and how to fix that
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask doctor")]
pub struct Args {}

pub fn run(_: &Args, invocation: &Invocation) -> Result<Exit> {
    interrupt::watch();
    let project = invocation.optional_project()?;
    let machine = project.map(|project| invocation.machine(project, &BuildArgs::default())).transpose()?;
    let checkups = examine(machine.as_ref(), invocation)?;
    if invocation.json {
        console::out_json(&serde_json::json!({ "format": 1, "checks": checkups }))?;
    } else {
        console::out(checkups.iter().map(render).collect::<String>())?;
    }
    Ok(if is_sound(&checkups) { Exit::Success } else { Exit::Missing })
}

/// For `ci`: the report, and whether nothing is broken.
pub fn summarise(machine: &crate::prepare::Machine<'_>, invocation: &Invocation) -> Result<(String, bool)> {
    interrupt::watch();
    let checkups = examine(Some(machine), invocation)?;
    Ok((checkups.iter().map(render).collect(), is_sound(&checkups)))
}

fn examine(machine: Option<&crate::prepare::Machine<'_>>, invocation: &Invocation) -> Result<Vec<Checkup>> {
    let mut checkups = examine_tools(&invocation.environment, machine);
    checkups.extend(machine.iter().flat_map(|machine| machine.examine()));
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
