//! Which part of a plan some results are.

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
}
