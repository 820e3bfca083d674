//! The pytest processes of one worker, each of which imports and collects once and then runs tests on request.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::json;

use super::supervisor::{Supervisor, Surroundings, Waited};
use crate::check::{End, Status};
use crate::error::{Error, Exit, IoContext, Result};
use crate::files;
use crate::load::Isolation;
use crate::native::{Discoveries, Discovery, pytest};
use crate::plan::{Job, Process, SessionJob};
use crate::select::{Case, Origin};
use crate::sys::{self, Channel, Child};

/// What all workers' sessions share.
pub struct Shared<'r> {
    /// For each suite, the files that have selected tests.
    files: HashMap<&'r str, BTreeSet<&'r str>>,
    discoveries: &'r Discoveries,
    run_dir: &'r Path,
    work_dir: &'r Path,
    started: AtomicUsize,
}

impl<'r> Shared<'r> {
    pub fn new(cases: &[Case<'r>], discoveries: &'r Discoveries, run_dir: &'r Path, work_dir: &'r Path) -> Self {
        let mut files: HashMap<&str, BTreeSet<&str>> = HashMap::new();
        for case in cases.iter().filter(|case| case.skip.is_none()) {
            if let Origin::Native { suite, test } = case.origin {
                files.entry(suite).or_default().extend(test.file.as_deref());
            }
        }
        Shared { files, discoveries, run_dir, work_dir, started: AtomicUsize::new(0) }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    collected: Option<Vec<String>>,
    status: Option<Status>,
    reason: String,
    /// A forked test's process, once it has ended.
    child: Option<i32>,
    wait_status: i32,
}

struct Session<'r> {
    template: Process,
    isolation: Isolation,
    supervisor: Supervisor<'r>,
    child: Child,
    channel: Channel,
    received: Vec<u8>,
    /// For what it prints between tests.
    log: PathBuf,
}

pub struct Sessions<'r> {
    surroundings: &'r Surroundings<'r>,
    shared: &'r Shared<'r>,
    open: Vec<Session<'r>>,
    /// What went wrong outside any test.
    pub troubles: Vec<Error>,
}

impl<'r> Sessions<'r> {
    pub fn new(surroundings: &'r Surroundings<'r>, shared: &'r Shared<'r>) -> Self {
        Sessions { surroundings, shared, open: Vec::new(), troubles: Vec::new() }
    }

    /// Runs a test, and returns its end and what it left running. `next` will follow it in the same process.
    pub fn run(&mut self, job: &Job<'_>, wanted: &SessionJob<'_>, next: Option<&str>) -> Result<(End, Vec<String>)> {
        let Some(native) = &job.native else {
            return Ok((End::NotStarted("it is no collected test".to_owned()), Vec::new()));
        };
        let is_fit =
            |session: &Session<'_>| session.template == wanted.template && session.isolation == wanted.isolation;
        let mut session = match self.open.iter().position(is_fit) {
            Some(index) => self.open.remove(index),
            None => match self.start(job, wanted, native.test.file.as_deref())? {
                Ok(session) => session,
                Err(end) => return Ok((end, Vec::new())),
            },
        };
        if wanted.isolation != Isolation::Process {
            session.supervisor.switch_log(&job.log, false)?;
        }
        let request = json!({
            "test": native.test.id,
            "next": next,
            "isolation": wanted.isolation,
            "env": wanted.own_env.iter().cloned().collect::<BTreeMap<_, _>>(),
            "cwd": (job.process.cwd != wanted.template.cwd).then(|| job.process.cwd.to_string_lossy()),
        });
        let (end, leftovers, has_survived) = session.ask(&request, job.process.timeout)?;
        if !has_survived {
            return Ok((end, session.supervisor.finish()?));
        }
        if wanted.isolation == Isolation::Process {
            // Its log is the test's, in which pytest's closing summary has no place.
            session.supervisor.switch_log(&session.log.clone(), true)?;
            return Ok((end, self.close(session)?));
        }
        session.supervisor.switch_log(&session.log.clone(), true)?;
        self.open.push(session);
        Ok((end, leftovers))
    }

    fn start(
        &mut self,
        job: &Job<'_>,
        wanted: &SessionJob<'_>,
        own_file: Option<&str>,
    ) -> Result<Result<Session<'r>, End>> {
        let folder =
            self.shared.run_dir.join(format!("pytest-{}", self.shared.started.fetch_add(1, Ordering::Relaxed)));
        let mut process = wanted.template.clone();
        process.move_folder(SessionJob::OWN_FOLDER, &folder.display().to_string());
        process.env.insert(pytest::CHANNEL_VARIABLE.to_owned(), sys::CHANNEL_DESCRIPTOR.to_string());
        files::create_dir(&folder)?;
        process.tmp = Some(folder.clone());
        self.surroundings.lay_out(&process)?;
        let files: BTreeSet<&str> = match wanted.isolation {
            Isolation::Process => own_file.into_iter().collect(),
            _ => self.shared.files.get(wanted.suite).cloned().unwrap_or_default(),
        };
        let staged = |file: &&str| process.stage.as_ref().map_or(file.into(), |stage| stage.mirror_of(file.as_ref()));

        // The start goes into the test's log, where it is wanted if it fails.
        let mut supervisor = Supervisor::new(&job.log, self.surroundings)?;
        let (channel, theirs) = Channel::pair().cannot("open a socket for", &job.log)?;
        let child = match supervisor.spawn(&process.steps[0], &process, Some(theirs.as_fd())) {
            Ok(child) => child,
            Err(why) => return Ok(Err(End::NotStarted(why))),
        };
        drop(theirs);
        let log = folder.with_extension("log");
        let mut session = Session {
            template: wanted.template.clone(),
            isolation: wanted.isolation,
            supervisor,
            child,
            channel,
            received: Vec::new(),
            log,
        };
        session.send(&json!({ "files": files.iter().map(staged).collect::<Vec<PathBuf>>() }), process.timeout);
        let collected = match session.receive(Instant::now() + process.timeout, process.timeout)? {
            Ok(message) => message.collected.unwrap_or_default(),
            Err(end) => {
                session.supervisor.finish()?;
                let why = format!("pytest could not collect the tests: {}", end.describe());
                return Ok(Err(if end == End::Interrupted { end } else { End::NotStarted(why) }));
            }
        };
        if wanted.isolation != Isolation::Process {
            std::fs::rename(&job.log, &session.log).cannot("write", &session.log)?;
        }
        self.compare_with_listing(wanted.suite, &collected, &files);
        Ok(Ok(session))
    }

    /// A test that has appeared since the listing would otherwise never run, and nobody would know.
    fn compare_with_listing(&mut self, suite: &str, collected: &[String], files: &BTreeSet<&str>) {
        let Some(Discovery::Tests(listed)) = self.shared.discoveries.get(suite) else { return };
        let in_files = listed.iter().filter(|test| test.file.as_deref().is_some_and(|file| files.contains(file)));
        let listed: HashSet<&str> = in_files.map(|test| test.id.as_str()).collect();
        let new = collected.iter().find(|id| !listed.contains(id.as_str()));
        if new.is_some() || collected.len() != listed.len() {
            super::discovery::forget(self.shared.work_dir, suite);
        }
        self.troubles.extend(new.map(|id| {
            let error = Error::new(
                Exit::Failed,
                format!("{suite} now collects `{id}`, which it did not list, so that did not run"),
            );
            error.help("run again; if ids differ every time, give the parameters fixed ids")
        }));
    }

    /// Ends all but the `kept` most recently used.
    pub fn close_all_but(&mut self, kept: usize) -> Result<()> {
        while self.open.len() > kept {
            let session = self.open.remove(0);
            let leftovers = self.close(session)?;
            self.troubles
                .extend(super::attempts::leftover_note(&leftovers).map(|note| Error::new(Exit::Success, note)));
        }
        Ok(())
    }

    /// A process in which tests have run may still hold their device. One that only forks has never touched it.
    pub fn release_devices(&mut self) -> Result<()> {
        self.open.sort_by_key(|session| session.isolation == Isolation::Fork);
        self.close_all_but(self.open.iter().filter(|session| session.isolation == Isolation::Fork).count())
    }

    /// Lets pytest end by itself, which tears session-wide fixtures down.
    fn close(&mut self, mut session: Session<'r>) -> Result<Vec<String>> {
        let _ = session.channel.shutdown(std::net::Shutdown::Write);
        let timeout = session.template.timeout;
        let deadline = Instant::now() + timeout;
        loop {
            let (exit, problem) = match session.receive(deadline, timeout)? {
                Ok(message) => (Exit::Failed, message.reason),
                Err(End::Exited(_) | End::Interrupted) => return session.supervisor.finish(),
                Err(end) => {
                    let problem = format!("pytest ended badly after its last test: {}", end.describe());
                    self.troubles
                        .push(Error::new(Exit::Failed, problem).help(format!("its log is {}", session.log.display())));
                    return session.supervisor.finish();
                }
            };
            self.troubles.push(Error::new(exit, problem).help(format!("its log is {}", session.log.display())));
        }
    }
}

impl Session<'_> {
    /// A process that cannot be written to has ended or hangs, which the wait for its answer will show.
    fn send(&mut self, message: &serde_json::Value, timeout: Duration) {
        let _ = self
            .channel
            .set_write_timeout(Some(timeout))
            .and_then(|()| self.channel.write_all(format!("{message}\n").as_bytes()));
    }

    /// The test's end, what it left running, and whether this process can go on.
    fn ask(&mut self, request: &serde_json::Value, timeout: Duration) -> Result<(End, Vec<String>, bool)> {
        self.send(request, timeout);
        let deadline = Instant::now() + timeout;
        let mut reported = None;
        loop {
            let message = match self.receive(deadline, timeout)? {
                Ok(message) => message,
                Err(end) => return Ok((end, Vec::new(), false)),
            };
            let is_refusal = message.status == Some(Status::Error) && message.reason.starts_with("pytest no longer");
            reported = message.status.map(|status| End::Reported(status, message.reason)).or(reported);
            if self.isolation != Isolation::Fork || is_refusal || message.child.is_some() {
                let leftovers = message.child.map(|child| self.supervisor.kill_session(child)).unwrap_or_default();
                return Ok((
                    reported.unwrap_or_else(|| End::of(sys::exit_status(message.wait_status))),
                    leftovers,
                    true,
                ));
            }
        }
    }

    /// The next message, or how the process ended instead.
    fn receive(&mut self, deadline: Instant, timeout: Duration) -> Result<Result<Message, End>> {
        let mut is_open = true;
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.received) {
                let line: Vec<u8> = self.received.drain(..=end).collect();
                return Ok(Ok(serde_json::from_slice(&line).unwrap_or_default()));
            }
            if let Waited::Ended(end) =
                self.supervisor.wait(&self.child, deadline, timeout, is_open.then(|| self.channel.as_fd()))?
            {
                return Ok(Err(end));
            }
            let mut buffer = [0; 8192];
            match self.channel.read(&mut buffer) {
                Ok(length @ 1..) => self.received.extend_from_slice(&buffer[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => is_open = false,
            }
        }
    }
}
