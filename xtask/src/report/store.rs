//! A run's folder, `runs/<time>-<pid>`, with its results written as cases finish.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use super::record::{FORMAT, Record};
use crate::error::{Error, IoContext, Result, program};
use crate::files;
use crate::select::Selected;

pub const RESULTS_NAME: &str = "results.jsonl";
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

    pub fn latest(out_dir: &Path) -> Result<PathBuf> {
        runs_in(out_dir).pop().ok_or_else(|| {
            Error::usage("no run is stored here").help(format!("run `{} test`, or name the results", program()))
        })
    }

    pub fn remove_all(out_dir: &Path) {
        prune(out_dir, 0);
        let _ = std::fs::remove_dir(out_dir.join("runs"));
    }

    /// Empties a folder that the user chose for a run, if it holds an earlier one.
    pub fn reclaim(folder: &Path) -> Result<()> {
        match folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            true if folder.join(RESULTS_NAME).is_file() && folder.join(".gitignore").is_file() => {
                files::remove_dir(folder)
            }
            true => Err(Error::usage(format!("--run-dir: {} has files that no run wrote", folder.display()))
                .help("name a new or empty folder")),
            false => Ok(()),
        }
    }

    pub fn create(folder: &Path, out_dir: &Path, selected: &Selected<'_>) -> Result<RunStore> {
        files::create_ignored_dir(folder)?;
        let path = folder.join(RESULTS_NAME);
        let file = File::create(&path).cannot("create", &path)?;
        // Some network file systems have no locks; the run is none the worse.
        let _ = file.lock();
        let (out_dir, ids) = (out_dir.to_owned(), Vec::from_iter(selected.cases.iter().map(|case| &case.id)));
        let mut store = RunStore {
            path,
            results: BufWriter::new(file),
            pruning: Some(std::thread::spawn(move || prune(&out_dir, RUNS_KEPT))),
        };
        store.write_line(
            &serde_json::json!({ "format": FORMAT, "started": jiff::Timestamp::now().to_string(), "shard": selected.share, "ids": ids }),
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

/// Oldest first. A folder is ours if its name has our form and it holds results.
fn runs_in(out_dir: &Path) -> Vec<PathBuf> {
    let is_ours = |folder: &PathBuf| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        name.chars().all(|c| c.is_ascii_digit() || "-.".contains(c)) && folder.join(RESULTS_NAME).is_file()
    };
    let mut folders: Vec<PathBuf> = out_dir
        .join("runs")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(is_ours)
        .collect();
    folders.sort_unstable();
    folders
}

fn prune(out_dir: &Path, kept: usize) {
    for folder in runs_in(out_dir).iter().rev().skip(kept) {
        let results = File::open(folder.join(RESULTS_NAME));
        if results.is_ok_and(|results| !matches!(results.try_lock(), Err(std::fs::TryLockError::WouldBlock))) {
            let _ = files::remove_dir(folder);
        }
    }
}
