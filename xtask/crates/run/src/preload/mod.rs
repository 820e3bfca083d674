//! `preload`: one process imports the framework, and servers are forks of it.
//!
//! Servers share one if their environments differ only in *late* variables, which tell one process of a suite from
//! another and which a fork is given afterwards. The process refuses a server that differs in a late variable which its
//! import has read; that server then gets a private one. It hangs up for good once a file that it may have read changes.
//! `forker.py` is the other side.

mod folder;
mod sources;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use xtask_base::{IoContext, Result, files, fingerprint, locked};
use xtask_check::last_lines;
use xtask_model::Process;
use xtask_process::{Channel, Child, End, Forker, interrupt, running_time, stacks, stop_tree, wait_readable};

use self::folder::LIFELINE;
pub use self::folder::PreloadFolder;
use self::sources::Sources;
use crate::changed::Places;
use crate::context::{Awaited, RunContext};

const TRACE_VARIABLE: &str = "LD_DEBUG_OUTPUT";
const LATE_VARIABLES: [&str; 5] = ["XTASK_NAME", "XTASK_PYTEST_", "PYTEST_XDIST_", TRACE_VARIABLE, stacks::VARIABLE];
const AGREES: u8 = b'y';

pub struct Preloads {
    /// The folder of a `--watch`.
    given: Option<PathBuf>,
    own: Mutex<Option<PreloadFolder>>,
    /// Each with its log.
    started: Mutex<Vec<(PathBuf, Child)>>,
    sources: Sources,
    private_imports: AtomicUsize,
    /// By socket. Each is locked throughout its import, and a failed one is not tried again.
    imports: Mutex<HashMap<PathBuf, Arc<Mutex<Option<End>>>>>,
}

/// A process that has agreed to fork.
pub struct Preloader {
    pub forker: Forker,
    /// What it prints itself, from the import to its exit handlers.
    pub log: PathBuf,
}

/// A request to fork for `process`, with the `command` that starts a preloading process if there is none.
struct Request<'r> {
    message: serde_json::Value,
    command: &'r [String],
    process: &'r Process,
    context: &'r RunContext<'r>,
}

/// What came of a request.
enum Reply {
    Agreed(Channel),
    Refused,
    Failed(End),
}

impl Preloads {
    pub fn new(given: Option<PathBuf>, places: Places) -> Preloads {
        Preloads {
            given,
            own: Mutex::default(),
            started: Mutex::default(),
            sources: Sources::new(places),
            private_imports: AtomicUsize::new(0),
            imports: Mutex::default(),
        }
    }

    /// Finds or starts the process of `command` that will fork for `process`. A failed import is told in `log`.
    pub fn forker(
        &self,
        command: &[String],
        process: &Process,
        log: &Path,
        context: &RunContext<'_>,
    ) -> Result<Awaited<Preloader>> {
        let is_own = |text: &str| process.tmp.as_ref().is_some_and(|tmp| text.contains(&*tmp.to_string_lossy()));
        let is_late =
            |name: &str, value: &str| LATE_VARIABLES.iter().any(|late| name.starts_with(late)) || is_own(value);
        let (late, early): (BTreeMap<_, _>, BTreeMap<_, _>) =
            process.env.clone().into_iter().partition(|(name, value)| is_late(name, value));
        let cwd = process.cwd.display().to_string();
        let shared_cwd = Some(cwd.clone()).filter(|cwd| !is_own(cwd));
        let key = files::short_hash(fingerprint(&[&command.to_vec(), &early, &process.unset, &shared_cwd]));
        // Only an import that outlives this run can come to be stale.
        let sources = if self.given.is_some() { self.sources.fingerprints(process) } else { BTreeMap::new() };
        let (run, words) = (std::process::id(), &process.steps[0]);
        let message =
            json!({ "run": run, "env": late, "words": words, "cwd": cwd, "sources": sources, "is_private": false });
        let mut request = Request { message, command, process, context };

        let mut socket = self.folder()?.join(key);
        let mut reply = self.ask_shared(&socket, &request)?;
        if matches!(reply, Reply::Refused) {
            request.message["is_private"] = true.into();
            socket.set_file_name(format!("{run}-{}", self.private_imports.fetch_add(1, Ordering::Relaxed)));
            reply = self.start(&socket, &request)?;
        }
        let own_log = socket.with_extension("log");
        let end = match reply {
            Reply::Agreed(channel) => return Ok(Awaited::Ready(Preloader { forker: Forker(channel), log: own_log })),
            Reply::Refused => End::NotStarted("`preload` refused the process it was started for".to_owned()),
            Reply::Failed(end) => end,
        };
        std::fs::write(log, std::fs::read(own_log).unwrap_or_default()).cannot("write", log)?;
        Ok(Awaited::Ended(end))
    }

    /// Ends the processes that last only for this run. Returns the log and the end of each that has failed.
    pub fn end(&self) -> Result<Vec<(PathBuf, End)>> {
        let mut failures = Vec::new();
        match &*locked(&self.own) {
            Some(folder) => folder.end_processes(),
            None => return Ok(failures),
        }
        for (log, child) in std::mem::take(&mut *locked(&self.started)) {
            let end = wait_for_end(&child).cannot("wait for the process of", &log)?;
            if !matches!(end, End::Exited(0) | End::Interrupted) {
                failures.push((log, end));
            }
        }
        Ok(failures)
    }

    /// Asks the process that listens on `socket`, or a new one if there is none or it hangs up.
    fn ask_shared(&self, socket: &Path, request: &Request<'_>) -> Result<Reply> {
        let import = locked(&self.imports).entry(socket.to_owned()).or_default().clone();
        let mut failure = locked(&import);
        if let Some(end) = &*failure {
            return Ok(Reply::Failed(end.clone()));
        }
        let reply = match Channel::connect(socket).ok().and_then(|connection| exchange(connection, request)) {
            Some(reply) => reply,
            None => self.start(socket, request)?,
        };
        if let Reply::Failed(end) = &reply {
            *failure = Some(end.clone());
        }
        Ok(reply)
    }

    /// Starts a process that listens on `socket`, and asks it.
    ///
    /// It bears no case's mark and is no orphan, so that it outlives the server that it was started for.
    fn start(&self, socket: &Path, request: &Request<'_>) -> Result<Reply> {
        let log = socket.with_extension("log");
        files::remove(socket).and(files::remove(&log))?;
        let listener = UnixListener::bind(socket).cannot("listen on", socket)?;
        let connection = Channel::connect(socket).cannot("connect to", socket)?;
        let output = File::create(&log).cannot("create the log", &log)?;
        let mut process = request.process.clone();
        if let Some(traces) = process.env.get_mut(TRACE_VARIABLE) {
            *traces = socket.with_extension("loads").display().to_string();
        }
        let paths = [&socket.with_file_name(LIFELINE), &log].map(|path| path.display().to_string());
        let (words, supervision) = ([request.command, &paths].concat(), &request.context.supervision);
        let child = supervision.launcher.spawn(&words, process.launch(), None, output.as_fd(), Some(listener.as_fd()));
        // While we hold the socket too, the death of the process would not hang it up.
        drop(listener);
        let child = match child {
            Ok(child) => child,
            Err(why) => return Ok(Reply::Failed(End::NotStarted(why))),
        };
        supervision.orphans.exempt(child.pid());
        let reply = exchange(connection, request);
        match reply {
            Some(Reply::Agreed(_) | Reply::Refused) => locked(&self.started).push((log.clone(), child)),
            Some(Reply::Failed(_)) | None => stop_tree(&child),
        }
        Ok(reply.unwrap_or_else(|| Reply::Failed(End::NotStarted(format!("`preload` failed: {}", last_words(&log))))))
    }

    fn folder(&self) -> Result<PathBuf> {
        if let Some(given) = &self.given {
            return Ok(given.clone());
        }
        let mut own = locked(&self.own);
        let folder = own.take().map_or_else(PreloadFolder::create, Ok)?;
        Ok(own.insert(folder).path().to_owned())
    }
}

impl Drop for Preloads {
    /// Waits for the processes that end with this run, so that their time and their forks' count as the run's.
    fn drop(&mut self) {
        const PATIENCE: Duration = Duration::from_secs(1);
        let Some(folder) = locked(&self.own).take() else { return };
        drop(folder);
        for (_, child) in locked(&self.started).iter() {
            if child.exit_watch().is_some() {
                wait_readable([child.exit_watch()], PATIENCE);
            }
            let _ = child.try_wait();
        }
    }
}

fn wait_for_end(child: &Child) -> std::io::Result<End> {
    const LONGEST_EXIT: Duration = Duration::from_secs(50);
    const STEP: Duration = Duration::from_millis(20);
    let deadline = running_time() + LONGEST_EXIT;
    while !interrupt::requested() {
        if let Some(status) = child.try_wait()? {
            return Ok(End::of(status));
        }
        if running_time() > deadline {
            stop_tree(child);
            return Ok(End::TimedOut(LONGEST_EXIT));
        }
        wait_readable([child.exit_watch()], STEP);
    }
    Ok(End::Interrupted)
}

/// None if the process hangs up.
fn exchange(connection: Channel, request: &Request<'_>) -> Option<Reply> {
    let timeout = request.process.timeout;
    connection.set_write_timeout(Some(timeout)).and(connection.set_read_timeout(Some(timeout))).ok()?;
    (&connection).write_all(format!("{}\n", request.message).as_bytes()).ok()?;
    let deadline = running_time() + timeout;
    while let Some(left) = deadline.checked_duration_since(running_time()) {
        let [has_reply, _] = wait_readable([Some(connection.as_fd()), interrupt::wake()], left);
        if interrupt::requested() {
            return Some(Reply::Failed(End::Interrupted));
        }
        if has_reply {
            let mut reply = [0];
            (&connection).read_exact(&mut reply).ok()?;
            return Some(if reply[0] == AGREES { Reply::Agreed(connection) } else { Reply::Refused });
        }
    }
    Some(Reply::Failed(End::NotStarted(format!("`preload` {}", End::TimedOut(timeout).describe()))))
}

fn last_words(log: &Path) -> String {
    const LINES_READ: usize = 200;
    let mut lines = last_lines(log, LINES_READ);
    lines.retain(|line| !line.trim().is_empty());
    let crash = lines.iter().rfind(|line| line.starts_with("Fatal Python error"));
    crash.or(lines.last()).cloned().unwrap_or_else(|| "the process ended without a word".to_owned())
}
