//! Which part of a plan some results are.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use xtask_base::Result;

/// `K/N`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, Self::Err> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? }));
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.index) && shard.count <= 10_000)
            .ok_or("write K/N, with K from 1 to N and N at most 10000")
    }
}

/// One shard's part of a plan. It is stored with the results, so that merging can check and order them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    #[serde(flatten)]
    pub shard: Shard,
    /// A hash of the whole plan and of how it was split.
    pub plan: String,
    /// Where each of its cases stands in the whole plan.
    pub places: Vec<usize>,
    /// What decides verdicts and so must be the same in all shards, such as the build variant and the seed.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// The bundles under test. A case of some shard must load each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bundles: Vec<String>,
    /// Whether it ran with `--coverage`, whose minimums only the merged run is held to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts_coverage: bool,
}

pub fn untested_bundle(name: &str) -> String {
    format!("the bundle of `{name}` was NOT TESTED: no case loaded or executed any of its files")
}

/// What keeps `shares` from being all the shards of one run.
pub fn shard_problems(shares: &[&Share]) -> Vec<String> {
    let mut problems = Vec::new();
    let Some(first) = shares.first() else { return problems };
    if shares.iter().any(|share| (share.shard.count, &share.plan) != (first.shard.count, &first.plan)) {
        problems.push("the shards split different plans; give all the same selection, N and --timings".to_owned());
    }
    let mut first_values = BTreeMap::new();
    let mut differences = BTreeMap::new();
    for share in shares {
        for (name, value) in &share.settings {
            let (earlier, earlier_value) = *first_values.entry(name).or_insert((share.shard.index, value));
            if earlier_value != value {
                let values = format!("`{earlier_value}` in shard {earlier}, `{value}` in shard {}", share.shard.index);
                differences.entry(name).or_insert(values);
            }
        }
    }
    for (name, values) in differences {
        problems.push(format!("the shards are not of one run: {name} is {values}"));
    }
    for index in 1..=first.shard.count {
        match shares.iter().filter(|share| share.shard.index == index).count() {
            1 => {}
            0 => problems.push(format!("shard {index}/{} is missing", first.shard.count)),
            times => {
                problems.push(format!("shard {index}/{} is repeated: it was given {times} times", first.shard.count));
            }
        }
    }
    problems
}
