//! A run's folder, `runs/<time>-<pid>`, with its results written as cases finish.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use xtask_base::files::{self, Lock};
use xtask_base::{Area, Error, IoContext, Progress, Result, WorkDir, program, secrets};
use xtask_coverage::{COVERAGE_NAME, MAP_NAME};

use super::record::{Footer, RESULTS_FORMAT, Record, Smallest};
use super::{INCOMPLETE, Setting};
use crate::case::Case;
use crate::device::SetAside;
use crate::driver::Drivers;

pub const RESULTS_NAME: &str = "results.jsonl";
/// A Slurm shard writes this last.
pub const DONE_NAME: &str = "done";
const RUNS_KEPT: usize = 10;

pub struct RunStore {
    pub folder: PathBuf,
    path: PathBuf,
    results: BufWriter<File>,
    has_head: bool,
    /// For the last line, by the id of the case that was shrunk.
    pub smallest: BTreeMap<String, Box<Smallest>>,
    drivers: Drivers,
    /// Held while the run lasts, which keeps other runs from pruning it.
    _lock: Option<Lock>,
    pruning: Option<JoinHandle<()>>,
}

impl RunStore {
    /// Call it before anything can fail. From then on, `report` finds this run and no earlier one.
    ///
    /// `chosen` is the folder of `--run-dir`. Without `work`, the run is not listed in a work folder.
    pub fn begin(
        chosen: Option<&Path>,
        work: Option<&WorkDir>,
        drivers: Drivers,
        progress: &dyn Progress,
    ) -> Result<RunStore> {
        work.map(WorkDir::create).transpose()?;
        let listed = work.map(new_folder);
        let folder = chosen.or(listed.as_deref()).ok_or_else(|| Error::usage("the run has no folder"))?;
        reclaim(folder, drivers)?;
        files::create_ignored_dir(folder)?;
        let path = folder.join(RESULTS_NAME);
        let results = BufWriter::new(File::create(&path).cannot("create", &path)?);
        let _lock = Lock::wait_or_warn(&path, progress);
        if let (Some(chosen), Some(link)) = (chosen, &listed) {
            files::create_parent(link)?;
            files::symlink(chosen, link).cannot("create the link", link)?;
        }
        // What is not pruned now, for want of a thread or otherwise, is left to a later run.
        let prune_later = |work: WorkDir| std::thread::Builder::new().spawn(move || drop(prune(&work, RUNS_KEPT))).ok();
        let pruning = work.cloned().and_then(prune_later);
        let smallest = BTreeMap::new();
        Ok(RunStore { folder: folder.to_owned(), path, results, has_head: false, smallest, drivers, _lock, pruning })
    }

    /// The latest run that is no longer going.
    pub fn latest_ended(work: &WorkDir) -> Option<PathBuf> {
        runs_in(work).into_iter().rfind(|folder| !is_in_use(folder))
    }

    pub fn latest(work: &WorkDir) -> Result<PathBuf> {
        runs_in(work).pop().ok_or_else(|| {
            Error::usage("no run is stored here").help(format!("run `{} test`, or name the results", program()))
        })
    }

    pub fn remove_all(work: &WorkDir) -> Result<()> {
        prune(work, 0)?;
        let _ = std::fs::remove_dir(work.path(Area::Runs));
        Ok(())
    }

    /// Writes the first line, which names the cases that are to run.
    pub fn start(&mut self, cases: &[Case<'_>], setting: &Setting) -> Result<()> {
        #[derive(serde::Serialize)]
        struct Head<'h> {
            format: u32,
            started: String,
            #[serde(flatten)]
            setting: &'h Setting,
            ids: Vec<&'h str>,
        }
        let ids = cases.iter().map(|case| case.id.as_str()).collect();
        self.has_head = true;
        self.write_line(&Head { format: RESULTS_FORMAT, started: jiff::Timestamp::now().to_string(), setting, ids })?;
        self.flush()
    }

    /// For a command that ends with `error`. If even this cannot be written, the results read as cut short.
    pub fn fail(&mut self, error: &Error) {
        if self.has_head || self.start(&[], &Setting::default()).is_ok() {
            let _ = self.finish(&[format!("{INCOMPLETE}: {}", secrets::mask(&error.to_string()))], &[]);
        }
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        self.write_line(record)
    }

    /// Ends the results with what went wrong outside any case.
    pub fn finish(&mut self, problems: &[String], set_aside: &[SetAside]) -> Result<()> {
        files::mask_folder(&self.folder, |path| path == self.path || is_users(path, &self.folder, self.drivers));
        let smallest = std::mem::take(&mut self.smallest);
        self.write_line(&Footer { problems: problems.to_owned(), set_aside: set_aside.to_owned(), smallest })
            .and_then(|()| self.flush())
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

/// A folder that no other run has. Names sort by age.
fn new_folder(work: &WorkDir) -> PathBuf {
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f");
    work.path(Area::Runs).join(format!("{time}-{}", std::process::id()))
}

/// Clears an earlier run out of a folder that the user chose. What the user has put there since stays.
fn reclaim(folder: &Path, drivers: Drivers) -> Result<()> {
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
    // First, so that the earlier verdicts are gone even if one of their files cannot be removed.
    let results = folder.join(RESULTS_NAME);
    File::create(&results).cannot("write", &results)?;
    for entry in entries {
        if is_written_by_runs(&entry.file_name().to_string_lossy(), drivers) {
            files::remove(&entry.path())?;
        }
    }
    Ok(())
}

fn holds_run(folder: &Path) -> bool {
    files::is_own_dir(folder) && folder.join(RESULTS_NAME).is_file()
}

fn is_in_use(folder: &Path) -> bool {
    File::open(folder.join(RESULTS_NAME))
        .is_ok_and(|results| matches!(results.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Whether the user has put this into the top of a run's folder.
fn is_users(path: &Path, folder: &Path, drivers: Drivers) -> bool {
    path.parent() == Some(folder) && !is_written_by_runs(&files::name_of(path), drivers)
}

/// The results themselves are left to be overwritten, so that a killed run leaves the folder known as a run's.
fn is_written_by_runs(name: &str, drivers: Drivers) -> bool {
    // A driver's servers and batches are numbered, and so are the submissions to Slurm and shrinking's runs.
    let is_numbered = name.split_once('-').is_some_and(|(kind, number)| {
        let is_ours =
            ["attempt", "batch", "gcov", "shrink"].contains(&kind) || drivers.iter().any(|driver| driver.key == kind);
        is_ours && number.starts_with(|c: char| c.is_ascii_digit())
    });
    is_numbered || files::is_generated_name(name) || ["fixtures", DONE_NAME, COVERAGE_NAME, MAP_NAME].contains(&name)
}

/// Oldest first. A run with a `--run-dir` is a link to that folder.
fn runs_in(work: &WorkDir) -> Vec<PathBuf> {
    let is_ours = |folder: &PathBuf| {
        let name = files::name_of(folder);
        name.chars().all(|c| c.is_ascii_digit() || "-.".contains(c)) && (holds_run(folder) || folder.is_symlink())
    };
    let mut folders: Vec<PathBuf> = files::entries(&work.path(Area::Runs)).filter(is_ours).collect();
    folders.sort_unstable();
    folders
}

/// One that cannot be removed does not keep the others.
fn prune(work: &WorkDir, kept: usize) -> Result<()> {
    let old = runs_in(work).into_iter().rev().skip(kept).filter(|folder| !is_in_use(folder));
    old.map(|folder| files::remove(&folder)).fold(Ok(()), Result::and)
}
