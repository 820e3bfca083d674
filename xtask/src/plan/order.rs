//! The order in which cases start, and what each has to wait for.

use std::collections::HashMap;

use crate::load::Manifest;
use crate::select::{Case, Tier};

/// Shorter cases keep their written order: moving them would gain nothing.
const LONG_SECONDS: f64 = 0.2;

/// What the scheduler hands to a worker.
#[derive(Clone, Debug, Default)]
pub struct Task<'p> {
    /// Its place among the selected cases.
    pub case: usize,
    pub threads: usize,
    /// A pool's name, and how many of its slots.
    pub devices: Option<(&'p str, usize)>,
    /// The tasks that have to finish first.
    pub after: Vec<usize>,
}

/// The cases that will run, in the order in which they should start: by tier, then the long ones or a shuffle.
pub fn tasks<'p>(
    cases: &[Case<'p>],
    manifest: &'p Manifest,
    seconds: impl Fn(&str) -> f64,
    shuffle: Option<u64>,
) -> Vec<Task<'p>> {
    let mut units: Vec<(Tier, f64, Vec<usize>)> = Vec::new();
    let mut unit_of_group = HashMap::new();
    for (index, case) in cases.iter().enumerate().filter(|(_, case)| case.skip.is_none()) {
        let unit = case.serial_group().map_or(units.len(), |group| *unit_of_group.entry(group).or_insert(units.len()));
        if unit == units.len() {
            units.push((case.tier(), 0.0, Vec::new()));
        }
        units[unit].1 += seconds(&case.id);
        units[unit].2.push(index);
    }
    let length = |seconds: f64| if seconds >= LONG_SECONDS { seconds } else { 0.0 };
    match shuffle {
        Some(seed) => fastrand::Rng::with_seed(seed).shuffle(&mut units),
        None => units.sort_by(|a, b| length(b.1).total_cmp(&length(a.1))),
    }
    units.sort_by_key(|(tier, ..)| *tier);

    let mut tasks = Vec::new();
    for (_, _, members) in units {
        for (place, index) in members.into_iter().enumerate() {
            let case = &cases[index];
            let devices = case.devices(manifest).map(|(pool, cards)| (pool.name.as_str(), cards));
            let after = if place > 0 { vec![tasks.len() - 1] } else { Vec::new() };
            tasks.push(Task { case: index, threads: case.test.threads as usize, devices, after });
        }
    }
    tasks
}
