//! Splits the selected cases between machines. Cases that need each other stay together.

use std::collections::HashMap;

use xtask_base::files;
use xtask_model::{Case, Origin, Shard, Share};

/// Keeps the cases of `shard`. Without `seconds`, a case's shard depends on its id alone, so other cases never move it.
/// Also returns the cases of the other shards.
pub fn keep_share<'p>(
    cases: &mut Vec<Case<'p>>,
    shard: Shard,
    seconds: Option<&HashMap<String, f64>>,
) -> (Share, Vec<Case<'p>>) {
    let leaders = leaders(cases);
    let mut shard_of: Vec<usize> = vec![0; cases.len()];
    let is_leader = |index: &usize| leaders[*index] == *index;
    match seconds {
        None => {
            for index in (0..cases.len()).filter(is_leader) {
                let hash = u64::from_str_radix(&files::short_hash(cases[index].id.as_str()), 16).unwrap_or(0);
                shard_of[index] = (hash % shard.count as u64) as usize;
            }
        }
        Some(seconds) => {
            // Whole microseconds add up alike on every machine.
            let ticks = |seconds: &f64| 1 + (seconds * 1e6) as u64;
            let usual = seconds.values().map(ticks).fold(0, u64::saturating_add) / seconds.len().max(1) as u64;
            let mut weights = vec![0_u64; cases.len()];
            for (case, leader) in cases.iter().zip(&leaders) {
                weights[*leader] =
                    weights[*leader].saturating_add(seconds.get(case.id.as_str()).map_or(usual.max(1), ticks));
            }
            let mut heaviest_first: Vec<usize> = (0..cases.len()).filter(is_leader).collect();
            heaviest_first.sort_by_key(|index| std::cmp::Reverse(weights[*index]));
            let mut loads: std::collections::BTreeSet<(u64, usize)> =
                (0..shard.count).map(|index| (0, index)).collect();
            for index in heaviest_first {
                let (load, lightest) = loads.pop_first().unwrap_or_default();
                shard_of[index] = lightest;
                loads.insert((load.saturating_add(weights[index]), lightest));
            }
        }
    }
    let split: String =
        cases.iter().zip(&leaders).map(|(case, leader)| format!("{} {}\n", shard_of[*leader], case.id)).collect();
    // A suite that is yet to be listed may have cases in every shard.
    let is_ours = |index: &usize| {
        shard_of[leaders[*index]] + 1 == shard.index
            || matches!(cases[*index].origin, Origin::Unlisted) && cases[*index].skip.is_none()
    };
    let places: Vec<usize> = (0..cases.len()).filter(is_ours).collect();
    let mut place = 0..;
    let others =
        cases.extract_if(.., |_| place.next().is_some_and(|place| places.binary_search(&place).is_err())).collect();
    let (plan, settings) = (files::short_hash(split), Default::default());
    (Share { shard, plan, places, settings, bundles: Vec::new(), counts_coverage: false }, others)
}

/// For each case, the first of those that it is tied to, directly or not.
fn leaders(cases: &[Case<'_>]) -> Vec<usize> {
    fn leader_of(leaders: &mut [usize], mut index: usize) -> usize {
        while leaders[index] != index {
            leaders[index] = leaders[leaders[index]];
            index = leaders[index];
        }
        index
    }
    let places: HashMap<&str, usize> =
        cases.iter().enumerate().map(|(index, case)| (case.id.as_str(), index)).collect();
    let mut first_of_group = HashMap::new();
    let mut leaders: Vec<usize> = (0..cases.len()).collect();
    for (index, case) in cases.iter().enumerate() {
        let named = [case.companions(), case.predecessors()].concat();
        let grouped = case.group().map(|group| *first_of_group.entry(group).or_insert(index));
        for other in named.iter().filter_map(|id| places.get(id.as_str()).copied()).chain(grouped) {
            let (own, others) = (leader_of(&mut leaders, index), leader_of(&mut leaders, other));
            leaders[own.max(others)] = own.min(others);
        }
    }
    (0..cases.len()).map(|index| leader_of(&mut leaders, index)).collect()
}
