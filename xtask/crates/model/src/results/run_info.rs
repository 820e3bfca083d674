//! What a run tested and where: the `run` of its results.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    /// The name of the root's folder.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub project: String,
    /// None outside git.
    pub commit: Option<String>,
    /// Whether a tracked file differed from the commit.
    pub dirty: bool,
    /// In UTC, as RFC 3339.
    pub started: String,
    pub machine: String,
    /// The build variant, such as `debug-address`.
    pub variant: String,
    pub seed: u64,
    /// The commit's date, in seconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed: Option<i64>,
    /// The other flags that change what a case does, such as the project's options.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub flags: String,
    /// The flag, such as `--debug`, that keeps these results from saying anything about the commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_in_history: Option<String>,
}

impl RunInfo {
    pub fn start_time(&self) -> Option<jiff::Timestamp> {
        self.started.parse().ok()
    }

    /// That of merged shards. None unless they differ in nothing but their start and their folder.
    pub fn of_all(parts: &[Option<&RunInfo>]) -> Option<RunInfo> {
        let parts: Vec<&RunInfo> = parts.iter().copied().collect::<Option<_>>()?;
        let first = *parts.iter().min_by_key(|part| part.start_time())?;
        let is_alike = |part: &&RunInfo| {
            RunInfo { started: first.started.clone(), project: first.project.clone(), ..(*part).clone() } == *first
        };
        parts.iter().all(is_alike).then(|| first.clone())
    }
}
