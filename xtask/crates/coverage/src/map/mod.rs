//! The map as it is stored: what a coverage run's checkout was like, and which cases each piece of it reached.
//!
//! Fields may be added here, never renamed or dropped. A set of cases is a text such as `0-3,7`, of places in `cases`.

mod compare;
mod reach;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xtask_base::files::Walk;
use xtask_base::{Result, stamps};

pub use self::compare::Effect;
pub(crate) use self::reach::Reach;
use crate::lines::{FORMAT, load_versioned};

pub const MAP_NAME: &str = "coverage-map.json";
/// Deep enough for a folder of shards' folders, and for a Slurm run's.
const DEEPEST_MAP: usize = 3;

#[derive(Default, Serialize, Deserialize)]
pub struct Map {
    format: u32,
    /// One for each shard.
    parts: Vec<Part>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Part {
    pub variant: String,
    pub cases: Vec<MappedCase>,
    /// The hash of every file that a case or a build has named, and of the project's other files.
    pub files: BTreeMap<String, String>,
    /// Which of `files` a case without `inputs` may read.
    pub tree: BTreeSet<String>,
    pub builds: BTreeMap<String, MappedBuild>,
    pub sources: BTreeMap<String, MappedSource>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MappedCase {
    pub id: String,
    /// Of its commands, variables, assertions and files.
    pub key: String,
    /// Why its counts say nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

/// See [`crate::Build`].
#[derive(Serialize, Deserialize)]
pub(crate) struct MappedBuild {
    pub settings: String,
    /// Those that are not among the sources.
    pub inputs: BTreeSet<String>,
    pub imports: BTreeSet<String>,
    pub cases: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MappedSource {
    /// Of the whole text, and of the code outside its functions' bodies.
    pub hash: String,
    pub rest: String,
    /// Those that used an artifact built from it.
    pub cases: String,
    pub functions: Vec<MappedFunction>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MappedFunction {
    pub hash: String,
    /// None if a change to it is a change to the whole source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cases: Option<String>,
}

impl Map {
    pub(crate) fn of(part: Part) -> Map {
        Map { format: FORMAT, parts: vec![part] }
    }

    /// Adds the map that `path` is, or that a run's folder has, or else those of the shards' folders in it.
    pub fn add_from(&mut self, path: &Path) -> Result<()> {
        let mut paths = vec![if path.is_file() { path.to_owned() } else { path.join(MAP_NAME) }];
        if !paths[0].exists() {
            let below = Walk::new(path).follow_links().max_depth(DEEPEST_MAP).files();
            paths = below.filter(|entry| entry.file_name() == MAP_NAME).map(|entry| entry.into_path()).collect();
        }
        for path in paths {
            self.parts.extend(load_versioned::<Map>(&path, "coverage map")?.parts);
        }
        self.format = FORMAT;
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        stamps::save(&folder.join(MAP_NAME), self)
    }
}
