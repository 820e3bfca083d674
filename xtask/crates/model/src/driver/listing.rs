//! The tests that a suite turned out to have.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use xtask_base::Error;

use super::resources::ResourceNeed;
use crate::row::Row;
use crate::syntax::List;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub tests: Vec<NativeTest>,
    /// The files and folders that decide the listing. Without any, it is made anew for every run.
    pub inputs: Vec<PathBuf>,
    /// What the suite asks of its runner and we do not honour.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// How many workers the suite's own settings ask for.
    #[serde(default)]
    pub workers: Option<usize>,
    /// Why its runner could not list it whole.
    #[serde(default)]
    pub errors: Vec<String>,
}

/// One test, as its own runner knows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NativeTest {
    pub id: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<String>,
    pub params: Vec<(String, String)>,
    /// Why its runner would not even start it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<String>,
    /// It stands for a file whose tests could not be listed.
    #[serde(skip_serializing)]
    pub breakage: Option<Breakage>,
    /// Tests of one file may share a process.
    pub file: Option<String>,
    /// Tests with the same name here run in order on one worker, whatever their files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Schedule::is_plain")]
    pub schedule: Schedule,
    /// What the driver needs to run and judge it.
    #[serde(skip_serializing_if = "serde_json::Value::is_null")]
    pub detail: serde_json::Value,
}

impl NativeTest {
    /// The last part of its id.
    pub fn short_name(&self) -> &str {
        self.id.rsplit("::").next().unwrap_or_default()
    }

    pub fn detail<T: serde::de::DeserializeOwned + Default>(&self) -> T {
        T::deserialize(&self.detail).unwrap_or_default()
    }
}

/// How a test stands to the others of its suite, which are named by their own ids.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Schedule {
    /// It starts after these, if they run.
    pub after: Vec<String>,
    /// These run whenever it does, whatever the filters say.
    pub brings: Vec<String>,
    /// It does not run if one of these has failed.
    pub requires: Vec<String>,
    /// No two tests that share one of these run at once.
    pub locks: Vec<String>,
    /// It starts when all of these can be served.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceNeed>,
    /// How many jobs it counts as.
    pub threads: usize,
    /// Whether what it leaves running, such as a server, lives until the run ends.
    pub keeps_children: bool,
}

impl Schedule {
    fn is_plain(&self) -> bool {
        let Schedule { after, brings, requires, locks, resources, threads, keeps_children } = self;
        let has_names = [after, brings, requires, locks].iter().any(|names| !names.is_empty());
        !has_names && resources.is_empty() && *threads == 0 && !keeps_children
    }
}

#[derive(Debug)]
pub enum Discovery {
    Tests(Vec<NativeTest>),
    /// Those of a test with `rows_from`, on one target.
    Rows(List<Row>),
    Broken(Breakage),
}

impl Discovery {
    pub fn has_breakage(&self) -> bool {
        match self {
            Discovery::Tests(tests) => tests.iter().any(|test| test.breakage.is_some()),
            Discovery::Rows(_) => false,
            Discovery::Broken(_) => true,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Breakage {
    pub reason: String,
    pub log: Option<PathBuf>,
    /// If that is why.
    #[serde(skip)]
    pub failed_build: Option<Error>,
}

impl Breakage {
    pub fn new(reason: String, log: PathBuf) -> Breakage {
        Breakage { reason, log: Some(log), failed_build: None }
    }

    pub fn of_build(error: Error) -> Breakage {
        Breakage { reason: error.to_string(), log: None, failed_build: Some(error) }
    }
}

/// By the id that a suite's cases all start with.
pub type Discoveries = HashMap<String, Discovery>;
