//! `--affected`, and the order in which `--changed` starts its cases.

use std::path::PathBuf;

use xtask_base::{Area, Diagnostic, Result, WorkDir, program};
use xtask_coverage::{Checkout, MAP_NAME, Map};
use xtask_plan::Selected;
use xtask_report::console;

/// Without `given` paths, it is the map of the last `--coverage` run here.
fn load_map(given: &[PathBuf], work: &WorkDir) -> Result<Map> {
    let mut map = Map::default();
    let own = [work.path(Area::Coverage).join(MAP_NAME)];
    for path in if given.is_empty() { &own } else { given } {
        map.add_from(path)?;
    }
    Ok(map)
}

/// `given` is what the flag names. `describe` is called only if there is a map.
pub fn keep_affected(
    given: &[PathBuf],
    work: &WorkDir,
    selected: &mut Selected<'_>,
    describe: impl FnOnce(&Selected<'_>) -> Result<Checkout>,
) -> Result<()> {
    let map = load_map(given, work)?;
    if map.is_empty() {
        let place = given.first().map_or(String::new(), |path| format!(" in {}", path.display()));
        let warning = Diagnostic::warning(format!("there is no coverage map{place}, so every case is affected"));
        console::report(&warning.help(format!("`{} test --coverage` makes one", program())));
        for case in selected.cases.iter_mut().filter(|case| case.skip.is_none()) {
            case.affected_by = vec!["there is no map".to_owned()];
        }
        return Ok(());
    }
    let checkout = describe(selected)?;
    for (case, effect) in selected.cases.iter_mut().zip(map.effects(&checkout, &work.path(Area::Coverage))?) {
        if case.skip.is_none() {
            case.affected_by = effect.reasons;
        }
    }
    let count_runnable = |selected: &Selected<'_>| selected.cases.iter().filter(|case| case.skip.is_none()).count();
    let before = count_runnable(selected);
    selected.keep_affected();
    match count_runnable(selected) {
        0 => console::status("Affected", format!("no case of {before}, so there is nothing to run")),
        count => console::status("Affected", format!("{count} of {before} case(s)")),
    }
    Ok(())
}

/// The order is only a convenience, so a map that cannot be used changes nothing.
pub fn put_affected_first(
    work: &WorkDir,
    selected: &mut Selected<'_>,
    describe: impl FnOnce(&Selected<'_>) -> Result<Checkout>,
) {
    let Some(map) = load_map(&[], work).ok().filter(|map| !map.is_empty()) else { return };
    let effects = describe(selected).and_then(|checkout| map.effects(&checkout, &work.path(Area::Coverage)));
    for (case, effect) in selected.cases.iter_mut().zip(effects.unwrap_or_default()) {
        case.urgency = u8::from(effect.is_direct) + u8::from(!effect.reasons.is_empty());
    }
}
