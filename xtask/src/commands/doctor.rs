//! `doctor`: what is here, what is missing and the command that fixes it.

use std::collections::HashSet;

use anstyle::AnsiColor;
use xtask_base::{Area, Exit, Result, files, printable};
use xtask_model::Slots;
use xtask_plan::plan_devices;
use xtask_prepare::{Checkup, Health, Locator, examine_project, examine_tools};
use xtask_process::interrupt;
use xtask_report::console;
use xtask_run::{Condition, examine_devices};

use crate::flags::BuildArgs;
use crate::invocation::Invocation;

/// Show what this machine has, what it lacks and how to fix that
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask doctor")]
pub struct Args {}

pub fn run(_: &Args, invocation: &Invocation) -> Result<Exit> {
    let project = invocation.optional_project()?;
    let locator = project.map(|project| BuildArgs::default().locator(project, invocation)).transpose()?;
    let checkups = examine(locator.as_ref(), invocation)?;
    if invocation.json {
        console::out_json(&serde_json::json!({ "format": 1, "checks": checkups }))?;
    } else {
        console::out(String::from_iter(checkups.iter().map(render)))?;
    }
    Ok(if is_sound(&checkups) { Exit::Success } else { Exit::Missing })
}

pub fn examine(locator: Option<&Locator<'_>>, invocation: &Invocation) -> Result<Vec<Checkup>> {
    interrupt::watch();
    let mut checkups = examine_tools(&invocation.environment, locator.map(|locator| &locator.host));
    if let Some(locator) = locator {
        checkups.extend(examine_project(locator));
        checkups.extend(examine_pools(locator)?);
    }
    interrupt::check().map(|()| checkups)
}

/// A device that is down is no more than a warning, since a run goes on without it.
fn examine_pools(locator: &Locator<'_>) -> Result<Vec<Checkup>> {
    let (project, mut checkups, mut plans) = (locator.host.project, Vec::new(), Vec::new());
    let log_folder = project.work.path(Area::Listings);
    for pool in project.manifest.pools.iter().filter(|it| it.is_watched() || matches!(it.slots, Slots::Printed(_))) {
        let (status, detail) = match plan_devices(pool, locator, &log_folder, 1.0) {
            Ok(mut found) => {
                let mut seen = HashSet::new();
                found.retain(|plan| seen.insert(plan.slot.clone()));
                let detail = format!("{} device(s)", found.len());
                if let Some(console) = found.first().and_then(|plan| plan.console.as_ref()) {
                    for line in [&console.flash].into_iter().chain(&console.start) {
                        checkups.push(examine_flasher(&pool.name, &line.words[0], locator));
                    }
                }
                if pool.is_watched() {
                    plans.extend(found);
                }
                (Health::Ok, detail)
            }
            Err(error) => (Health::Missing, error.message),
        };
        checkups.push(Checkup { kind: "pool", name: pool.name.value.clone(), status, detail, fix: None });
    }
    if plans.is_empty() {
        return Ok(checkups);
    }
    project.work.create().and_then(|()| files::create_dir(&log_folder))?;
    for (plan, condition) in plans.iter().zip(examine_devices(&plans, locator.host.environment)?) {
        let (status, detail) = match condition {
            Condition::Well => (Health::Ok, format!("of the pool {}, is well", plan.pool)),
            Condition::Busy => (Health::Ok, format!("of the pool {}, is in use by another run", plan.pool)),
            Condition::Unwell(why) => (Health::Warning, why),
        };
        checkups.push(Checkup { kind: "device", name: plan.slot.clone(), status, detail, fix: None });
    }
    Ok(checkups)
}

fn examine_flasher(pool: &str, program: &str, locator: &Locator<'_>) -> Checkup {
    let (status, detail) = match locator.host.which(program) {
        Some(path) => (Health::Ok, path.display().to_string()),
        None => (Health::Missing, format!("`{program}` is not installed")),
    };
    Checkup { kind: "flasher", name: pool.to_owned(), status, detail, fix: None }
}

pub fn is_sound(checkups: &[Checkup]) -> bool {
    checkups.iter().all(|checkup| checkup.status != Health::Broken)
}

pub fn render(checkup: &Checkup) -> String {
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
