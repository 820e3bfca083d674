//! A pool's devices, each with its own commands.

use std::path::{Path, PathBuf};

use xtask_base::{Result, files, shell_line};
use xtask_model::{BackendScope, DevicePlan, Facts, Kind, Placeholder, Pool, Words};

use crate::conditions::{pool_command, pool_text};

/// One for each usable slot.
pub fn plan_devices(pool: &Pool, facts: &dyn Facts, log_folder: &Path, timeout_scale: f64) -> Result<Vec<DevicePlan>> {
    let root = facts.value(&Placeholder::new(Kind::Root, ""), &pool.name.span, BackendScope::default())?;
    let mut plans = Vec::new();
    for slot in facts.slots(pool)? {
        let fill = |words: &Option<Words>| words.as_ref().map(|it| pool_command(it, slot, facts)).transpose();
        let connect = fill(&pool.connect)?;
        let lock_name = facts.device_identity(pool, slot).unwrap_or_else(|| match &connect {
            // A number means something only together with the command.
            Some(words) if slot.parse::<u64>().is_ok() => format!("{},{slot}", shell_line(words)),
            Some(_) => format!("connect,{slot}"),
            // The variable says what the devices are, whatever each project calls its pool.
            None => format!("{},{slot}", pool.env.as_deref().unwrap_or(&pool.name)),
        });
        plans.push(DevicePlan {
            pool: pool.name.value.clone(),
            slot: slot.clone(),
            lock_name,
            connect,
            dir: pool.dir.as_ref().map(|dir| pool_text(dir, slot, facts)).transpose()?,
            health: fill(&pool.health)?,
            reset: fill(&pool.reset)?,
            variables: [pool.variables(slot), vec![("XTASK_SLOT".to_owned(), slot.clone())]].concat(),
            cwd: PathBuf::from(&root),
            logs: log_folder.join(files::escaped_name(slot, &format!("{},{slot}", pool.name))),
            timeout_scale,
        });
    }
    Ok(plans)
}
