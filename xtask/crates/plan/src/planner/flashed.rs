//! A process that is an image for a board with a console: what it must be like, and what flashes it.

use xtask_base::{Result, files};
use xtask_model::{CasesFrom, Console, Pool, Process, Test, When};

use super::devices::plan_console;
use super::scope::CaseScope;
use crate::conditions::PoolScope;

/// Refuses a test that no board could run to an end.
pub fn make_flashed(process: &mut Process, pool: &Pool, console: &Console, scope: &CaseScope<'_, '_>) -> Result<()> {
    let (test, facts) = (scope.case.test, scope.planner.facts);
    let refuse = |what: &str, help: &str| {
        let message = format!("`{}` {what}, and the pool `{}` has boards with a console", test.name, pool.name);
        Err(test.name.span.error(message).help(help))
    };
    if !scope.launcher()?.words.is_empty() {
        return refuse("is on a target with a `launcher`", "remove the launcher: the pool's `flash` starts the image");
    }
    let ([words], false) = (&mut process.steps[..], process.is_script) else {
        return refuse("is no single image", "write `run = \"%{exe.NAME}\"`, and move other commands into a fixture");
    };
    if When::of(&test.until, &scope.judge)?.is_none() && !has_own_end(test) {
        return refuse("has no way to end", "add `until`, a pattern for the last line that the image prints");
    }
    let Some((image, arguments)) = words.split_first_mut() else { return Ok(()) };
    *image = files::path_text(&files::resolve(&process.cwd, &*image));
    for slot in facts.slots(pool)? {
        let plan = plan_console(console, &PoolScope { pool, slot, facts })?;
        let (flash, start) = plan.commands(image, arguments).map_err(|error| error.at(&test.name.span))?;
        process.flashers.extend([flash, start.unwrap_or_default(), vec![plan.port.to_string()]]);
    }
    process.required_files.push(image.as_str().into());
    Ok(())
}

/// Whether the format of its `cases_from` has a line that ends the output.
pub fn has_own_end(test: &Test) -> bool {
    let format = test.found.as_ref().map(|found| &found.format);
    matches!(format, Some(CasesFrom::Tap | CasesFrom::Unity | CasesFrom::Patterns(_)))
}
