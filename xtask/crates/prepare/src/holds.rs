//! One run, one build. A run of tests holds each backend that it has built, and other runs wait before they change one.
//!
//! Each holder has a file in the work folder that lists its backends, and locks it for as long as it lives.
//! Two runs that wait for each other would wait for ever. So only one run at a time may wait while it holds something,
//! and any other gives way: it lets go of all, waits, and starts again.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use xtask_base::files::{self, Lock, Stat};
use xtask_base::{Area, Error, IoContext, Progress, Result, WorkDir, locked};
use xtask_model::Artifact;
use xtask_process::{interrupt, tree, wait_readable};

use crate::work_log::SILENT_WAIT;

const POLL: Duration = Duration::from_millis(50);
const EXTENSION: &str = "held";

/// One line of a holder's file.
#[derive(Serialize, Deserialize)]
pub struct Hold {
    pid: u32,
    /// The backend's folder, from the work folder.
    backend: PathBuf,
    pub artifacts: Vec<Artifact>,
}

/// What this run holds. The default is for a command that runs no tests, and so keeps nothing.
#[derive(Clone, Default)]
pub struct Holds(Option<Arc<Mutex<Own>>>);

#[derive(Default)]
struct Own {
    file: Option<OwnFile>,
    /// As they were when they had been built.
    artifacts: Vec<(PathBuf, Option<Stat>)>,
    /// The right to wait while holding something, for as long as a thread waits.
    turn_to_wait: Weak<Lock>,
    /// The backend for which it must give way, and its folder.
    blocked_by: Option<(String, PathBuf)>,
}

struct OwnFile {
    path: PathBuf,
    file: File,
    _lock: Lock,
}

impl OwnFile {
    fn create(work: &WorkDir) -> Result<OwnFile> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let draft = work.path(Area::Holds).join(format!("{}-{now}", std::process::id()));
        files::create_parent(&draft)?;
        let (lock, file) = (Lock::wait(&draft)?, File::options().append(true).open(&draft).cannot("write", &draft)?);
        // Under its final name, a file that is not locked counts as a dead run's.
        let path = draft.with_extension(EXTENSION);
        std::fs::rename(&draft, &path).cannot("write", &path)?;
        Ok(OwnFile { path, file, _lock: lock })
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        let _the_next_run_removes_it = files::remove(&self.path);
    }
}

/// The holds of all living runs, less those in the file `own`.
fn read_holds(work: &WorkDir, own: Option<&Path>) -> Result<Vec<Hold>> {
    let mut holds = Vec::new();
    for path in files::entries(&work.path(Area::Holds)) {
        if Some(path.as_path()) == own || path.extension().is_none_or(|extension| extension != EXTENSION) {
            continue;
        }
        let Ok(file) = File::open(&path) else { continue };
        match file.try_lock_shared() {
            Ok(()) => files::remove(&path)?,
            Err(TryLockError::WouldBlock) => {
                let text = std::io::read_to_string(&file).unwrap_or_default();
                holds.extend(text.lines().filter_map(|line| serde_json::from_str::<Hold>(line).ok()));
            }
            Err(TryLockError::Error(error)) => return Err(error).cannot("lock", &path),
        }
    }
    Ok(holds)
}

/// Whether a run that holds something in this work folder has started this process, and so is waiting for it.
pub fn is_inside_a_run(work: &WorkDir) -> Result<bool> {
    let mut holders = BTreeSet::from_iter(read_holds(work, None)?.iter().map(|hold| hold.pid));
    holders.remove(&std::process::id());
    let holders = holders.into_iter().filter_map(|pid| tree::Pid::from_raw(pid.try_into().ok()?));
    Ok(tree::with_descendants(holders.collect()).iter().any(|pid| pid.as_raw_pid() as u32 == std::process::id()))
}

impl Holds {
    pub fn for_a_run() -> Holds {
        Holds(Some(Arc::default()))
    }

    /// Call it before anybody else can build the backend in `folder`. Tests may build those of `exempt` themselves.
    pub(crate) fn add(
        &self,
        work: &WorkDir,
        folder: &Path,
        artifacts: &[Artifact],
        exempt: impl Fn() -> BTreeSet<PathBuf>,
    ) -> Result<()> {
        let Some(mut own) = self.0.as_deref().map(locked) else { return Ok(()) };
        let exempt = exempt();
        for path in artifacts.iter().map(|artifact| &artifact.path).filter(|path| !exempt.contains(*path)) {
            own.artifacts.push((path.clone(), Stat::of(path)));
        }
        let own_file = match own.file.take() {
            Some(file) => own.file.insert(file),
            None => own.file.insert(OwnFile::create(work)?),
        };
        let backend = folder.strip_prefix(work.root()).unwrap_or(folder).to_owned();
        let hold = Hold { pid: std::process::id(), backend, artifacts: artifacts.to_vec() };
        let line = serde_json::to_string(&hold).cannot("write", &own_file.path)? + "\n";
        own_file.file.write_all(line.as_bytes()).cannot("write", &own_file.path)
    }

    /// Another run's hold on a backend in or below `folder`.
    pub(crate) fn of_another(&self, work: &WorkDir, folder: &Path) -> Result<Option<Hold>> {
        // Locked throughout, so that no other thread makes our file meanwhile.
        let own = self.0.as_deref().map(locked);
        let own_path = own.as_ref().and_then(|own| own.file.as_ref()).map(|file| file.path.as_path());
        Ok(read_holds(work, own_path)?.into_iter().find(|hold| work.root().join(&hold.backend).starts_with(folder)))
    }

    /// Waits until no other run holds a backend in or below `folder`. `subject` names that in messages.
    pub fn wait_for(&self, work: &WorkDir, folder: &Path, subject: &str, progress: &dyn Progress) -> Result<()> {
        let (started, mut has_said_so, mut _turn) = (Instant::now(), false, None);
        while let Some(hold) = self.of_another(work, folder)? {
            if is_inside_a_run(work)? {
                let message = format!("a test cannot change {subject} while a run is testing that build");
                return Err(Error::usage(message).help("give this command an XTASK_OUT_DIR of its own"));
            }
            _turn = self.take_turn_to_wait(work, folder, subject)?;
            if !has_said_so && started.elapsed() > SILENT_WAIT {
                progress.status("Waiting", &format!("for another run (pid {}) to finish testing {subject}", hold.pid));
                has_said_so = true;
            }
            wait_readable([interrupt::wake()], POLL);
            interrupt::check()?;
        }
        Ok(())
    }

    /// None while this run holds nothing. After an error, call [`Holds::give_way`].
    fn take_turn_to_wait(&self, work: &WorkDir, folder: &Path, subject: &str) -> Result<Option<Arc<Lock>>> {
        let Some(mut own) = self.0.as_deref().map(locked) else { return Ok(None) };
        if own.file.is_none() {
            return Ok(None);
        }
        if let Some(turn) = own.turn_to_wait.upgrade() {
            return Ok(Some(turn));
        }
        let path = work.path(Area::Holds).join("waiting.lock");
        let file = File::options().create(true).append(true).open(&path).cannot("lock", &path)?;
        if own.blocked_by.is_none()
            && let Some(turn) = Lock::try_on(&file, &path)?.map(Arc::new)
        {
            own.turn_to_wait = Arc::downgrade(&turn);
            return Ok(Some(turn));
        }
        own.blocked_by = Some((subject.to_owned(), folder.to_owned()));
        Err(Error::missing(format!("another run is testing {subject}")))
    }

    /// If this run has stopped in order to give way, lets go of all and waits. Says whether it is to start again.
    pub fn give_way(&self, work: &WorkDir, progress: &dyn Progress) -> Result<bool> {
        let own = self.0.as_deref().map(|own| std::mem::take(&mut *locked(own))).unwrap_or_default();
        let blocked_by = own.blocked_by.clone();
        drop(own);
        let Some((subject, folder)) = blocked_by else { return Ok(false) };
        self.wait_for(work, &folder, &subject, progress).map(|()| true)
    }

    /// An artifact that has been replaced in spite of the hold, as by a `cmake --build` of the user's.
    pub fn replaced_artifact(&self) -> Option<PathBuf> {
        // A new hard link or mode changes only `changed`.
        let contents = |stat: Option<Stat>| stat.map(|stat| (stat.modified, stat.size, stat.inode));
        let own = locked(self.0.as_deref()?);
        let replaced = own.artifacts.iter().find(|(path, built)| contents(*built) != contents(Stat::of(path)));
        replaced.map(|(path, _)| path.clone())
    }
}
