//! What each test waits for, brings along and must not run beside.

use std::collections::{BTreeSet, HashMap};

use xtask_model::Schedule;

use super::args::Args;
use super::search::is_match;
use super::shown::ShownTest;

/// The places of the tests that have each part in one fixture.
#[derive(Default)]
struct Fixture {
    setups: Vec<usize>,
    users: Vec<usize>,
    cleanups: Vec<usize>,
    /// By `-FA`, `-FS` or `-FC`.
    is_setup_excluded: bool,
    is_cleanup_excluded: bool,
}

/// One for each test. `ids` are in the same order.
pub fn schedules(tests: &[ShownTest], ids: &[String], args: &Args) -> Vec<Schedule> {
    let fixtures = fixtures(tests, args);
    let predecessors = predecessors(tests, &fixtures);
    let mut schedules = Vec::new();
    for (index, test) in tests.iter().enumerate() {
        let (mut requires, mut brings) = (BTreeSet::new(), BTreeSet::new());
        for name in test.list("FIXTURES_REQUIRED") {
            let fixture = &fixtures[&name];
            requires.extend(&fixture.setups);
            if !fixture.is_setup_excluded {
                brings.extend(&fixture.setups);
            }
            if !fixture.is_cleanup_excluded {
                brings.extend(&fixture.cleanups);
            }
        }
        let ids_of = |places: BTreeSet<usize>| -> Vec<String> {
            places.into_iter().filter(|place| *place != index).map(|place| ids[place].clone()).collect()
        };
        let processors = test.property("PROCESSORS").as_u64().unwrap_or(1) as usize;
        schedules.push(Schedule {
            after: ids_of(through_disabled(index, tests, &predecessors)),
            brings: ids_of(brings),
            requires: ids_of(requires),
            locks: test.list("RESOURCE_LOCK"),
            resources: Vec::new(),
            threads: if test.is_on("RUN_SERIAL") { usize::MAX } else { processors },
            keeps_children: !test.list("FIXTURES_SETUP").is_empty(),
        });
    }
    schedules
}

fn fixtures(tests: &[ShownTest], args: &Args) -> HashMap<String, Fixture> {
    let mut fixtures: HashMap<String, Fixture> = HashMap::new();
    for (index, test) in tests.iter().enumerate() {
        for name in test.list("FIXTURES_SETUP") {
            fixtures.entry(name).or_default().setups.push(index);
        }
        for name in test.list("FIXTURES_REQUIRED") {
            fixtures.entry(name).or_default().users.push(index);
        }
        for name in test.list("FIXTURES_CLEANUP") {
            fixtures.entry(name).or_default().cleanups.push(index);
        }
    }
    for (name, fixture) in &mut fixtures {
        let matches = |expression: &String| !expression.is_empty() && is_match(expression, name);
        fixture.is_setup_excluded = args.excluded_setups.iter().any(matches);
        fixture.is_cleanup_excluded = args.excluded_cleanups.iter().any(matches);
    }
    fixtures
}

/// CTest has added each fixture's order to `DEPENDS`, but by name, and a name stands for the first test that has it.
fn predecessors(tests: &[ShownTest], fixtures: &HashMap<String, Fixture>) -> Vec<Vec<usize>> {
    let mut first_of_name = HashMap::new();
    for (index, test) in tests.iter().enumerate() {
        first_of_name.entry(test.name.as_str()).or_insert(index);
    }
    let is_enabled = |place: &&usize| !tests[**place].is_on("DISABLED");
    let mut all = Vec::new();
    for test in tests {
        let mut places: Vec<usize> =
            test.list("DEPENDS").iter().filter_map(|name| first_of_name.get(name.as_str())).copied().collect();
        if !test.is_on("DISABLED") {
            for name in test.list("FIXTURES_REQUIRED") {
                places.extend(fixtures[&name].setups.iter().filter(is_enabled));
            }
            for name in test.list("FIXTURES_CLEANUP") {
                places.extend(fixtures[&name].setups.iter().chain(&fixtures[&name].users).filter(is_enabled));
            }
        }
        all.push(places);
    }
    all
}

/// A disabled test keeps its place in CTest's order, so waiting for it means waiting for its predecessors.
fn through_disabled(index: usize, tests: &[ShownTest], predecessors: &[Vec<usize>]) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    let mut pending = predecessors[index].clone();
    while let Some(place) = pending.pop() {
        if found.insert(place) && tests[place].is_on("DISABLED") {
            pending.extend(&predecessors[place]);
        }
    }
    found
}
