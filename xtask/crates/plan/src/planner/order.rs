//! The order in which cases start, and what each has to wait for.

use std::collections::{BTreeSet, HashMap};

use xtask_base::Result;
use xtask_model::{Case, History, Manifest, Origin, Piece, Task, Tier};

/// Shorter cases keep their written order: moving them would gain nothing.
const LONG_SECONDS: f64 = 0.2;

/// Cases that stay together when the order changes.
struct Unit<'p> {
    tier: Tier,
    seconds: f64,
    /// The suite whose imported process serves it. Mixing such suites would start their processes again and again.
    served_by: Option<&'p str>,
    cases: Vec<usize>,
}

/// The cases that will run, in the order in which they should start: by tier, then by urgency, then the long ones or a shuffle.
pub fn plan_tasks<'p>(
    cases: &[Case<'p>],
    manifest: &'p Manifest,
    history: &History,
    shuffle: Option<u64>,
    unchanged: &BTreeSet<usize>,
) -> Result<Vec<Task<'p>>> {
    let mut tasks: Vec<Task<'p>> = Vec::new();
    let mut spread_tasks = HashMap::new();
    for mut unit in ordered_units(cases, history, shuffle) {
        unit.cases.retain(|index| !unchanged.contains(index));
        if unit.cases.first().is_some_and(|first| cases[*first].test.rounds.is_some()) {
            tasks.push(task_in_turns(unit.cases, cases, manifest));
            continue;
        }
        let first = tasks.len();
        add_tasks(&unit, cases, manifest, &mut tasks);
        // A unit whose cases need different devices is several tasks, which keep their order.
        if let [task] = &tasks[first..]
            && let case = &cases[task.cases[0]]
            && case.is_spread()
            && !case.test.serial
        {
            let alike = (case.served_by(), unit.tier as u8, task.threads, task.devices);
            let shared = *spread_tasks.entry(alike).or_insert(first);
            if shared != first {
                tasks.pop();
                tasks[shared].cases.extend(&unit.cases);
            }
            let end = tasks[shared].cases.len();
            tasks[shared].pieces.push(Piece { places: end - unit.cases.len()..end, seconds: unit.seconds });
        }
    }
    link(&mut tasks, cases)?;
    Ok(tasks)
}

/// The same case on each of its targets, with every job. In each round the references go first.
fn task_in_turns<'p>(mut members: Vec<usize>, cases: &[Case<'p>], manifest: &'p Manifest) -> Task<'p> {
    members.sort_by_key(|index| (!cases[*index].is_reference(), !cases[*index].references().is_empty()));
    let devices = members.iter().find_map(|index| cases[*index].devices(manifest));
    Task {
        takes_turns: true,
        threads: usize::MAX,
        devices: devices.map(|(pool, cards)| (pool.name.as_str(), cards)),
        resources: cases[members[0]].native().map_or(&[], |test| &test.schedule.resources),
        cases: members,
        ..Task::default()
    }
}

/// Adds the tasks of one unit, each to start after the one before it.
fn add_tasks<'p>(unit: &Unit<'p>, cases: &[Case<'p>], manifest: &'p Manifest, tasks: &mut Vec<Task<'p>>) {
    let first = tasks.len();
    for &index in &unit.cases {
        let case = &cases[index];
        let devices = case.devices(manifest).map(|(pool, cards)| (pool.name.as_str(), cards));
        let threads = (case.test.threads as usize).max(case.native().map_or(1, |test| test.schedule.threads));
        if let Some(task) = tasks[first..].last_mut()
            && (case.session().is_some() || case.is_spread())
            && cases[task.cases[0]].served_by() == case.served_by()
            && task.devices == devices
        {
            task.cases.push(index);
            task.threads = task.threads.max(threads);
            continue;
        }
        let mut task = Task { cases: vec![index], threads, devices, ..Task::default() };
        task.resources = case.native().map_or(&[], |test| &test.schedule.resources);
        for lock in case.native().map_or(&[][..], |test| &test.schedule.locks) {
            task.locks.push((case.suite.id.as_str(), lock.as_str()));
        }
        if tasks.len() > first {
            task.after.push(tasks.len() - 1);
        }
        tasks.push(task);
    }
}

fn ordered_units<'p>(cases: &[Case<'p>], history: &History, shuffle: Option<u64>) -> Vec<Unit<'p>> {
    let mut units: Vec<Unit<'p>> = Vec::new();
    let (mut unit_of_group, mut unit_of_turns) = (HashMap::new(), HashMap::new());
    let mut suites: HashMap<&str, (f64, usize)> = HashMap::new();
    for (index, case) in cases.iter().enumerate().filter(|(_, case)| case.skip.is_none()) {
        if case.test.rounds.is_some() {
            let unit = *unit_of_turns.entry(String::from(case.id.on_target(""))).or_insert(units.len());
            if unit == units.len() {
                // Alone, it gains nothing by starting early.
                units.push(Unit { tier: case.tier(), seconds: 0.0, served_by: None, cases: Vec::new() });
            }
            units[unit].cases.push(index);
            continue;
        }
        let served_by = match case.origin {
            Origin::Native { suite, test } => test.file.as_ref().map(|_| suite),
            _ => None,
        };
        let unit = case.group().map_or(units.len(), |group| *unit_of_group.entry(group).or_insert(units.len()));
        if unit == units.len() {
            units.push(Unit { tier: case.tier(), seconds: 0.0, served_by, cases: Vec::new() });
        }
        units[unit].seconds += history.seconds(case.id.as_str());
        units[unit].cases.push(index);
        if let Some(suite) = served_by {
            suites.entry(suite).or_insert((0.0, index)).0 += history.seconds(case.id.as_str());
        }
    }
    let rank = |seconds: f64| std::cmp::Reverse(if seconds >= LONG_SECONDS { (seconds * 1e3) as u64 } else { 0 });
    match shuffle {
        Some(seed) => fastrand::Rng::with_seed(seed).shuffle(&mut units),
        None => units.sort_by_cached_key(|unit| {
            let (seconds, first) = unit.served_by.map_or((unit.seconds, unit.cases[0]), |suite| suites[suite]);
            // Spread tests stay beside their neighbours. Whoever shares them out picks the long ones.
            let own = if cases[unit.cases[0]].is_spread() { 0.0 } else { unit.seconds };
            (rank(seconds), first, rank(own))
        }),
    }
    let urgency = |unit: &Unit<'_>| unit.cases.iter().map(|index| cases[*index].urgency).max();
    units.sort_by_cached_key(|unit| (unit.tier, std::cmp::Reverse(urgency(unit))));
    units
}

/// Adds the order that cases ask for among themselves.
fn link(tasks: &mut [Task<'_>], cases: &[Case<'_>]) -> Result<()> {
    if cases.iter().all(|case| case.predecessors().is_empty()) {
        return Ok(());
    }
    let mut task_of_case = HashMap::new();
    for (index, task) in tasks.iter().enumerate() {
        task_of_case.extend(task.cases.iter().map(|case| (cases[*case].id.as_str(), index)));
    }
    let mut successors = vec![Vec::new(); tasks.len()];
    for (index, task) in tasks.iter_mut().enumerate() {
        for id in task.cases.iter().flat_map(|case| cases[*case].predecessors()) {
            task.after.extend(task_of_case.get(id.as_str()).filter(|other| **other != index));
        }
        for &predecessor in &task.after {
            successors[predecessor].push(index);
        }
    }
    // In a cycle, tasks would wait for each other for ever.
    let mut waiting: Vec<usize> = tasks.iter().map(|task| task.after.len()).collect();
    let mut ready: Vec<usize> = (0..tasks.len()).filter(|task| waiting[*task] == 0).collect();
    while let Some(task) = ready.pop() {
        for &successor in &successors[task] {
            waiting[successor] -= 1;
            if waiting[successor] == 0 {
                ready.push(successor);
            }
        }
    }
    match waiting.iter().position(|count| *count > 0).map(|task| &cases[tasks[task].cases[0]]) {
        Some(case) => {
            Err(case.test.name.span.error(format!("`{}` waits for cases that wait for each other in a cycle", case.id)))
        }
        None => Ok(()),
    }
}
