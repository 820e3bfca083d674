//! A run's folder, `runs/<time>-<pid>`, with its results written as cases finish.

use std::fs::{File, TryLockError};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use super::record::{Ending, FORMAT, Record};
use crate::error::{Error, IoContext, Result, program};
use crate::files;
use crate::run::slurm::DONE_NAME;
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

    pub fn remove_all(out_dir: &Path) -> Result<()> {
        prune(out_dir, 0)?;
        let _ = std::fs::remove_dir(out_dir.join("runs"));
        Ok(())
    }

    /// Clears an earlier run out of a folder that the user chose. What the user has put there since stays.
    pub fn reclaim(folder: &Path) -> Result<()> {
        let entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().collect();
        let refuse =
            |why| Error::usage(format!("--run-dir: {} {why}", folder.display())).help("name a new or empty folder");
        if entries.is_empty() {
            return Ok(());
        } else if !holds_run(folder) {
            return Err(refuse("has files that no run wrote"));
        } else if is_in_use(folder) {
            return Err(refuse("is in use by another run"));
        }
        let mut ours = entries.iter().filter(|entry| is_written_by_runs(&entry.file_name().to_string_lossy()));
        ours.try_for_each(|entry| files::remove(&entry.path()))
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
            pruning: Some(std::thread::spawn(move || drop(prune(&out_dir, RUNS_KEPT)))),
        };
        store.write_line(
            &serde_json::json!({ "format": FORMAT, "started": jiff::Timestamp::now().to_string(), "shard": selected.share, "ids": ids }),
        )?;
        store.flush().map(|()| store)
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        self.write_line(record)
    }

    /// Ends the results with what went wrong outside any case.
    pub fn finish(&mut self, problems: &[String]) -> Result<()> {
        self.write_line(&Ending { problems: problems.to_owned() }).and_then(|()| self.flush())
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

fn holds_run(folder: &Path) -> bool {
    files::is_own_dir(folder) && folder.join(RESULTS_NAME).is_file()
}

fn is_in_use(folder: &Path) -> bool {
    File::open(folder.join(RESULTS_NAME))
        .is_ok_and(|results| matches!(results.try_lock(), Err(TryLockError::WouldBlock)))
}

/// The results themselves are left to be overwritten, so that a killed run leaves the folder known as a run's.
fn is_written_by_runs(name: &str) -> bool {
    let is_numbered =
        |prefix| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    files::is_escaped_name(name)
        || ["fixtures", DONE_NAME].contains(&name)
        || ["pytest-", "attempt-"].into_iter().any(is_numbered)
}

/// Oldest first.
fn runs_in(out_dir: &Path) -> Vec<PathBuf> {
    let is_ours = |folder: &PathBuf| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        name.chars().all(|c| c.is_ascii_digit() || "-.".contains(c)) && holds_run(folder)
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

/// One that cannot be removed does not keep the others.
fn prune(out_dir: &Path, kept: usize) -> Result<()> {
    let old = runs_in(out_dir).into_iter().rev().skip(kept).filter(|folder| !is_in_use(folder));
    old.map(|folder| files::remove_dir(&folder)).fold(Ok(()), Result::and)
}
