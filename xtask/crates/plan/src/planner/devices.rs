//! A pool's devices, each with its own commands.

use std::path::{Path, PathBuf};

use xtask_base::{Result, files, shell_line};
use xtask_model::{
    BackendScope, Console, ConsolePlan, DevicePlan, Facts, Kind, LauncherLine, Placeholder, Pool, PortKeys, PortPlan,
    Words,
};

use crate::conditions::PoolScope;

/// One for each usable slot.
pub fn plan_devices(pool: &Pool, facts: &dyn Facts, log_folder: &Path, timeout_scale: f64) -> Result<Vec<DevicePlan>> {
    let root = facts.value(&Placeholder::new(Kind::Root, ""), &pool.name.span, BackendScope::default())?;
    let mut plans: Vec<DevicePlan> = Vec::new();
    for slot in facts.slots(pool)? {
        let scope = PoolScope { pool, slot, facts };
        let fill = |words: &Option<Words>| words.as_ref().map(|it| scope.command(it)).transpose();
        let connect = fill(&pool.connect)?;
        let console = pool.console.as_ref().map(|console| plan_console(console, &scope)).transpose()?;
        let lock_name = match (&console, facts.device_identity(pool, slot), &connect) {
            (Some(console), ..) => format!("console,{}", console.port),
            (_, Some(identity), _) => identity,
            // A number means something only together with the command.
            (.., Some(words)) if slot.parse::<u64>().is_ok() => format!("{},{slot}", shell_line(words)),
            (.., Some(_)) => format!("connect,{slot}"),
            // The variable says what the devices are, whatever each project calls its pool.
            _ => format!("{},{slot}", pool.env.as_deref().unwrap_or(&pool.name)),
        };
        if let (Some(console), Some(twin)) = (&console, plans.iter().find(|plan| plan.lock_name == lock_name)) {
            let message = format!("the slots `{}` and `{slot}` have the same console, {}", twin.slot, console.port);
            let help = "a board runs one image at a time: give each slot a `port`, and write `%{slot.port}`";
            return Err(pool.name.span.error(message).help(help));
        }
        plans.push(DevicePlan {
            pool: pool.name.value.clone(),
            slot: slot.clone(),
            lock_name,
            connect,
            console,
            dir: pool.dir.as_ref().map(|dir| dir.fill(&scope)).transpose()?,
            health: fill(&pool.health)?,
            reset: fill(&pool.reset)?,
            variables: [pool.variables(slot), pool.variables_of_slot(slot)].concat(),
            cwd: PathBuf::from(&root),
            logs: log_folder.join(files::escaped_name(slot, &format!("{},{slot}", pool.name))),
            timeout_scale,
        });
    }
    Ok(plans)
}

pub(super) fn plan_console(console: &Console, scope: &PoolScope<'_>) -> Result<ConsolePlan> {
    let line = |command: &Words| scope.command(command).map(|words| LauncherLine { words });
    let port = match &console.port {
        PortKeys::Serial { path, baud } => {
            PortPlan::Serial { path: files::resolve(path.span.folder(), path.fill(scope)?), baud: *baud }
        }
        PortKeys::Run(command) => PortPlan::Run(scope.command(command)?),
    };
    Ok(ConsolePlan { port, flash: line(&console.flash)?, start: console.start.as_ref().map(line).transpose()? })
}
