//! A run's folder, `runs/<time>-<pid>`, with its results written as cases finish.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use super::record::{FORMAT, Record};
use crate::error::{IoContext, Result};
use crate::files;

const RESULTS_NAME: &str = "results.jsonl";
const RUNS_KEPT: usize = 10;

pub struct RunStore {
    path: PathBuf,
    /// Locked while the run lasts, which keeps other runs from pruning it.
    results: BufWriter<File>,
    pruning: Option<JoinHandle<()>>,
}

impl RunStore {
    /// A folder that no other run has. Names sort by age.
    pub fn new_folder(out_dir: &Path) -> PathBuf {
        out_dir.join("runs").join(format!(
            "{}-{}",
            jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f"),
            std::process::id()
        ))
    }

    pub fn create(folder: &Path, cases: usize) -> Result<RunStore> {
        files::create_dir(folder)?;
        let path = folder.join(RESULTS_NAME);
        let file = File::create(&path).cannot("create", &path)?;
        // Some network file systems have no locks; the run is none the worse.
        let _ = file.lock();
        let runs = folder.parent().unwrap_or(folder).to_owned();
        let mut store =
            RunStore { path, results: BufWriter::new(file), pruning: Some(std::thread::spawn(move || prune(&runs))) };
        store.write_line(
            &serde_json::json!({ "format": FORMAT, "started": jiff::Timestamp::now().to_string(), "cases": cases }),
        )?;
        store.flush().map(|()| store)
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        self.write_line(record)
    }

    fn write_line(&mut self, value: &impl serde::Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.results, value).cannot("write", &self.path)?;
        self.results.write_all(b"\n").cannot("write", &self.path)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.results.flush().cannot("write", &self.path)
    }
}

impl Drop for RunStore {
    fn drop(&mut self) {
        let _ = self.pruning.take().map(JoinHandle::join);
    }
}

/// Removes all but the newest runs. A folder is ours if its name has our form and it holds results.
fn prune(runs: &Path) {
    let is_ours = |folder: &PathBuf| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        name.chars().all(|c| c.is_ascii_digit() || "-.".contains(c)) && folder.join(RESULTS_NAME).is_file()
    };
    let mut folders: Vec<PathBuf> =
        runs.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_ours).collect();
    folders.sort_unstable();
    for folder in folders.iter().rev().skip(RUNS_KEPT) {
        let results = File::open(folder.join(RESULTS_NAME));
        if results.is_ok_and(|results| !matches!(results.try_lock(), Err(std::fs::TryLockError::WouldBlock))) {
            let _ = files::remove_dir(folder);
        }
    }
}
