//! The pytest processes of one worker, each of which imports and collects once and then runs tests on request.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::Listed;
use super::session::Session;
use super::supervisor::{Supervisor, Surroundings};
use crate::check::End;
use crate::error::{Error, Exit, IoContext, Result};
use crate::load::Isolation;
use crate::native::{Discovery, NativeTest};
use crate::plan::{Job, Process, SessionJob};
use crate::select::{Case, Origin};

/// What all workers' sessions share.
pub struct Shared<'r> {
    /// For each suite, the files that have selected tests.
    files: HashMap<&'r str, BTreeSet<&'r str>>,
    listed: &'r Listed<'r>,
    run_dir: &'r Path,
    work_dir: &'r Path,
    started: AtomicUsize,
}

impl<'r> Shared<'r> {
    pub fn new(cases: &[Case<'r>], listed: &'r Listed<'r>, run_dir: &'r Path, work_dir: &'r Path) -> Self {
        let mut files: HashMap<&str, BTreeSet<&str>> = HashMap::new();
        for case in cases.iter().filter(|case| case.skip.is_none()) {
            if let Origin::Native { suite, test } = case.origin {
                files.entry(suite).or_default().extend(test.file.as_deref());
            }
        }
        Shared { files, listed, run_dir, work_dir, started: AtomicUsize::new(0) }
    }

    /// Whether every file of the suite has a selected test. Otherwise its processes import only those that have.
    pub fn is_whole(&self, suite: &str) -> bool {
        let mut listed = self.tests_of(suite).iter().filter_map(|test| test.file.as_deref());
        self.files.get(suite).is_some_and(|selected| listed.all(|file| selected.contains(file)))
    }

    fn tests_of(&self, suite: &str) -> &[NativeTest] {
        match self.listed.discoveries.get(suite) {
            Some(Discovery::Tests(tests)) => tests,
            _ => &[],
        }
    }
}

struct Open<'r> {
    suite: String,
    template: Process,
    isolation: Isolation,
    session: Session<Supervisor<'r>>,
    /// For what it prints between tests.
    log: PathBuf,
}

pub struct Sessions<'r> {
    surroundings: &'r Surroundings<'r>,
    shared: &'r Shared<'r>,
    open: Vec<Open<'r>>,
    /// What went wrong outside any test.
    pub troubles: Vec<Error>,
}

impl<'r> Sessions<'r> {
    pub fn new(surroundings: &'r Surroundings<'r>, shared: &'r Shared<'r>) -> Self {
        Sessions { surroundings, shared, open: Vec::new(), troubles: Vec::new() }
    }

    /// Runs a test, and returns its end and what it left running. `next` will follow it in the same process.
    pub fn run(&mut self, job: &Job<'_>, wanted: &SessionJob<'_>, next: Option<&str>) -> Result<(End, Vec<String>)> {
        let is_fit = |open: &Open<'_>| {
            open.suite == wanted.suite && open.template == wanted.template && open.isolation == wanted.isolation
        };
        let mut open = match self.open.iter().position(is_fit) {
            Some(index) => self.open.remove(index),
            None => match self.start(job, wanted)? {
                Ok(open) => open,
                Err(end @ (End::Interrupted | End::NotStarted(_))) => return Ok((end, Vec::new())),
                Err(end) => {
                    let why = format!("pytest could not collect the tests: {}", end.describe());
                    return Ok((End::NotStarted(why), Vec::new()));
                }
            },
        };
        if wanted.isolation != Isolation::Process {
            open.session.supervisor.switch_log(&job.log, false)?;
        }
        let request = json!({
            "test": wanted.test.id,
            "next": next,
            "isolation": wanted.isolation,
            "env": wanted.own_env.iter().cloned().collect::<BTreeMap<_, _>>(),
            "cwd": (job.process.cwd != wanted.template.cwd).then(|| job.process.cwd.to_string_lossy()),
        });
        let answer = open.session.ask(&request, job.process.timeout)?;
        if answer.can_go_on {
            // pytest's closing summary has no place in a test's log.
            open.session.supervisor.switch_log(&open.log, true)?;
            if wanted.isolation == Isolation::Process {
                return Ok((answer.end, self.close(open)?));
            }
            self.open.push(open);
        }
        Ok((answer.end, answer.leftovers))
    }

    fn start(&mut self, job: &Job<'_>, wanted: &SessionJob<'_>) -> Result<Result<Open<'r>, End>> {
        let shared = self.shared;
        let folder = shared.run_dir.join(format!("pytest-{}", shared.started.fetch_add(1, Ordering::Relaxed)));
        let is_shared = wanted.isolation != Isolation::Process;
        let files: BTreeSet<&str> = if is_shared {
            shared.files.get(wanted.suite).cloned().unwrap_or_default()
        } else {
            wanted.test.file.as_deref().into_iter().collect()
        };
        // The start goes into the test's log, where it is wanted if it fails.
        let standby = is_shared.then(|| shared.listed.standbys.take(wanted, &job.log, self.surroundings));
        let session = match standby.transpose()?.flatten() {
            Some(session) => session,
            None => {
                let mut process =
                    Process { tmp: Some(folder.clone()), timeout: wanted.patience, ..wanted.template.clone() };
                process.move_folder(SessionJob::OWN_FOLDER, &folder.display().to_string());
                let staged =
                    |file: &&str| process.stage.as_ref().map_or(file.into(), |stage| stage.mirror_of(file.as_ref()));
                let is_whole = is_shared && shared.is_whole(wanted.suite);
                let only = (!is_whole).then(|| Vec::from_iter(files.iter().map(staged)));
                match Session::start(process, only.as_deref(), &job.log, self.surroundings)? {
                    Ok(session) => session,
                    Err(end) => return Ok(Err(end)),
                }
            }
        };
        let log = folder.with_extension("log");
        if is_shared {
            std::fs::rename(&job.log, &log).cannot("write", &log)?;
        }
        self.compare_with_listing(wanted.suite, &session.collected, &files);
        let (suite, template) = (wanted.suite.to_owned(), wanted.template.clone());
        Ok(Ok(Open { suite, template, isolation: wanted.isolation, session, log }))
    }

    /// A test that has appeared since the listing would otherwise never run, and nobody would know.
    fn compare_with_listing(&mut self, suite: &str, collected: &[String], files: &BTreeSet<&str>) {
        let is_in_files = |test: &&NativeTest| test.file.as_deref().is_some_and(|file| files.contains(file));
        let listed = self.shared.tests_of(suite).iter().filter(is_in_files);
        let listed: HashSet<&str> = listed.map(|test| test.id.as_str()).collect();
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
            let open = self.open.remove(0);
            let leftovers = self.close(open)?;
            self.troubles
                .extend(super::attempts::leftover_note(&leftovers).map(|note| Error::new(Exit::Success, note)));
        }
        Ok(())
    }

    /// A process in which tests have run may still hold their device. One that only forks has never touched it.
    pub fn release_devices(&mut self) -> Result<()> {
        self.open.sort_by_key(|open| open.isolation == Isolation::Fork);
        self.close_all_but(self.open.iter().filter(|open| open.isolation == Isolation::Fork).count())
    }

    fn close(&mut self, open: Open<'r>) -> Result<Vec<String>> {
        let hint = format!("its log is {}", open.log.display());
        // One that only forks has seen no result, which a hook that sums them up may not survive.
        let judges_exit = open.isolation != Isolation::Fork;
        open.session
            .close(judges_exit, &mut |problem| self.troubles.push(Error::new(Exit::Failed, problem).help(&hint)))
    }
}
