//! The servers of one worker, each of which imports and collects once and then runs tests on request.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use xtask_base::{Diagnostic, IoContext, Result, locked};
use xtask_check::CaseEnd;
use xtask_model::{Case, Discovery, Isolation, Job, NativeTest, Origin, Process, Seat, SessionJob, TestRequest};
use xtask_process::{End, Supervisor};

use super::attempts::leftover_note;
use super::ended::Ended;
use super::outside::OutsideRules;
use super::summaries::Summaries;
use crate::context::RunContext;
use crate::listing::Listings;
use crate::server::ServerProcess;

/// What all workers' sessions share.
pub struct Shared<'r> {
    /// For each suite, the files that have selected tests.
    files: HashMap<&'r str, BTreeSet<&'r str>>,
    listed: &'r Listings<'r>,
    run_dir: &'r Path,
    workers: usize,
    started: AtomicUsize,
    pub summaries: Summaries,
    /// By the log of each preloading process: a suite that it has served, and what its forks' cases forbid.
    preloaders: Mutex<BTreeMap<PathBuf, (String, OutsideRules)>>,
    /// The errors that have been reported. Each process of a suite may have the same.
    reported: Mutex<HashSet<String>>,
}

impl<'r> Shared<'r> {
    pub fn new(cases: &[Case<'r>], listed: &'r Listings<'r>, run_dir: &'r Path, workers: usize) -> Self {
        let mut files: HashMap<&str, BTreeSet<&str>> = HashMap::new();
        for case in cases.iter().filter(|case| case.skip.is_none()) {
            if let Origin::Native { suite, test } = case.origin {
                files.entry(suite).or_default().extend(test.file.as_deref());
            }
        }
        Shared {
            files,
            listed,
            run_dir,
            workers,
            started: AtomicUsize::new(0),
            summaries: Summaries::default(),
            preloaders: Mutex::default(),
            reported: Mutex::default(),
        }
    }

    /// Once all workers have finished: ends the preloading processes, and judges their exit handlers.
    pub fn end_preloaders(&self, context: &RunContext<'_>) -> Result<Vec<Diagnostic>> {
        let preloaders = locked(&self.preloaders);
        let mut failures = Vec::new();
        if !preloaders.is_empty() {
            self.listed.standbys.narrow(|_| false, context);
            failures = self.listed.preloads.end()?;
        }
        let mut errors = Vec::new();
        for (number, (log, (suite, rules))) in preloaders.iter().enumerate() {
            let kept = self.run_dir.join(format!("preload-{number}.log"));
            std::fs::copy(log, &kept).cannot("write", &kept)?;
            errors.extend(rules.judge(suite, &kept)?);
            for (_, end) in failures.iter().filter(|(failed, _)| failed == log) {
                let message = format!("{suite}: the process of `preload` failed as it ended: {}", end.describe());
                errors.push(Diagnostic::error(message).help(format!("its log is {}", kept.display())));
            }
        }
        errors.retain(|error| self.is_new(error));
        Ok(errors)
    }

    fn is_new(&self, error: &Diagnostic) -> bool {
        locked(&self.reported).insert(error.message.clone())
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
    template: Arc<Process>,
    isolation: Isolation,
    server: ServerProcess<Supervisor<'r>>,
    outside: Outside,
}

/// What a server prints outside its tests.
struct Outside {
    suite: String,
    log: PathBuf,
    preload_log: Option<PathBuf>,
    rules: OutsideRules,
}

impl Open<'_> {
    fn serves(&self, wanted: &SessionJob<'_>) -> bool {
        self.outside.suite == wanted.suite
            && self.template == wanted.template
            && self.isolation == wanted.server.isolation()
    }
}

pub struct Sessions<'r> {
    context: &'r RunContext<'r>,
    shared: &'r Shared<'r>,
    worker: usize,
    /// The most recently used is the last.
    open: Vec<Open<'r>>,
    /// Whether that one has run the latest test itself, rather than in a fork.
    has_run_in_last: bool,
    /// What went wrong outside any test.
    pub diagnostics: Vec<Diagnostic>,
}

impl<'r> Sessions<'r> {
    pub fn new(context: &'r RunContext<'r>, shared: &'r Shared<'r>, worker: usize) -> Self {
        Sessions { context, shared, worker, open: Vec::new(), has_run_in_last: false, diagnostics: Vec::new() }
    }

    /// Runs a test. `next` will follow it in the same process.
    pub fn run(&mut self, job: &Job<'_>, wanted: &SessionJob<'_>, next: Option<&str>) -> Result<Ended> {
        let isolation = wanted.server.isolation();
        let next = next.filter(|_| isolation == Isolation::Session);
        self.has_run_in_last = false;
        let mut open = match self.open.iter().position(|open| open.serves(wanted)) {
            Some(index) => self.open.remove(index),
            None => match self.start(job, wanted)? {
                Ok(open) => open,
                Err(end @ (End::Interrupted | End::NotStarted(_))) => return Ok(end.into()),
                Err(end) => {
                    // The next listing will find the file that is at fault.
                    self.shared.listed.forget(wanted.suite);
                    let why = format!("{} could not collect the tests: {}", wanted.server.name(), end.describe());
                    return Ok(End::NotStarted(why).into());
                }
            },
        };
        // Those that were planned with this one hold the same.
        open.template = wanted.template.clone();
        open.outside.rules.add_case(&job.expectation);
        let ServerProcess { supervisor, session, .. } = &mut open.server;
        if isolation != Isolation::Process {
            supervisor.switch_log(&job.log, false)?;
        }
        let request = request_for(job, wanted, next);
        let mut answer = session.run_test(supervisor, &request)?;
        let has_died = matches!(answer.end, CaseEnd::Process(End::Exited(_) | End::Crashed(_) | End::TimedOut(_)));
        if has_died && request.asks_if_called && !answer.was_called {
            let why = format!("the test never started, so this is not its expected failure: {}", answer.end.describe());
            answer.end = CaseEnd::Process(End::NotStarted(why));
        }
        let loaded = open.server.take_loads()?;
        if answer.can_go_on {
            // The runner's closing summary has no place in a test's log.
            open.server.supervisor.switch_log(&open.outside.log, true)?;
            if isolation == Isolation::Process {
                return Ok(Ended { end: answer.end, leftovers: self.close(open)?, loaded });
            }
            self.open.push(open);
            self.has_run_in_last = isolation == Isolation::Session;
        } else {
            self.judge_outside(&open.outside)?;
        }
        Ok(Ended { end: answer.end, leftovers: answer.leftovers, loaded })
    }

    fn start(&mut self, job: &Job<'_>, wanted: &SessionJob<'_>) -> Result<Result<Open<'r>, End>> {
        let shared = self.shared;
        let number = shared.started.fetch_add(1, Ordering::Relaxed);
        let folder = shared.run_dir.join(format!("{}-{number}", wanted.server.name()));
        let is_shared = wanted.server.isolation() != Isolation::Process;
        let files: BTreeSet<&str> = if is_shared {
            shared.files.get(wanted.suite).cloned().unwrap_or_default()
        } else {
            wanted.test.file.as_deref().into_iter().collect()
        };
        let seat = Seat { suite: wanted.suite, worker: self.worker, workers: shared.workers, measurements: None };
        // The start goes into the test's log, where it is wanted if it fails.
        let standby = is_shared.then(|| shared.listed.standbys.take(wanted, &seat, &job.log, self.context));
        let server = match standby.transpose()?.flatten() {
            Some(server) => server,
            None => {
                let mut process = Process {
                    tmp: Some(folder.clone()),
                    timeout: wanted.patience,
                    inputs: job.process.inputs.clone(),
                    ..(*wanted.template).clone()
                };
                process.move_folder(SessionJob::OWN_FOLDER, &folder.display().to_string());
                let staged =
                    |file: &&str| process.stage.as_ref().map_or(file.into(), |stage| stage.mirror_of(file.as_ref()));
                let is_whole = is_shared && shared.is_whole(wanted.suite);
                let only = (!is_whole).then(|| Vec::from_iter(files.iter().map(staged)));
                let measurements = shared.summaries.folder_for(wanted, &process, shared.run_dir)?;
                let (seat, preloads) =
                    (Seat { measurements: measurements.as_deref(), ..seat }, &shared.listed.preloads);
                match ServerProcess::start(
                    wanted.server,
                    &seat,
                    process,
                    only.as_deref(),
                    &job.log,
                    preloads,
                    self.context,
                )? {
                    Ok(server) => server,
                    Err(end) => return Ok(Err(end)),
                }
            }
        };
        let log = folder.with_extension("log");
        if is_shared {
            std::fs::rename(&job.log, &log).cannot("write", &log)?;
        }
        self.compare_with_listing(wanted.suite, server.session.collected(), &files);
        let (suite, preload_log) = (wanted.suite.to_owned(), server.preload_log.clone());
        let outside = Outside { suite, log, preload_log, rules: OutsideRules::default() };
        Ok(Ok(Open { template: wanted.template.clone(), isolation: wanted.server.isolation(), server, outside }))
    }

    /// A test that has appeared since the listing would otherwise never run, and nobody would know.
    fn compare_with_listing(&mut self, suite: &str, collected: &[String], files: &BTreeSet<&str>) {
        let is_in_files = |test: &&NativeTest| test.file.as_deref().is_some_and(|file| files.contains(file));
        let listed = self.shared.tests_of(suite).iter().filter(is_in_files);
        let listed: HashSet<&str> = listed.map(|test| test.id.as_str()).collect();
        let new = collected.iter().find(|id| !listed.contains(id.as_str()));
        if new.is_some() || collected.len() != listed.len() {
            self.shared.listed.forget(suite);
        }
        if let Some(id) = new {
            let message = format!("{suite} now collects `{id}`, which it did not list, so that did not run");
            let help = "run again; if ids differ every time, give the parameters fixed ids";
            self.diagnostics.push(Diagnostic::error(message).help(help));
        }
    }

    /// Ends the process in which `job` has just failed, if that has broken it or the case is to be tried again.
    ///
    /// Returns the line that shows it to be broken.
    pub fn after_failure(&mut self, job: &Job<'_>, is_retried: bool) -> Result<Option<String>> {
        let is_served = job.native.as_ref().is_some_and(|native| native.session.is_some());
        let Some(open) = self.open.pop_if(|_| is_served && std::mem::take(&mut self.has_run_in_last)) else {
            return Ok(None);
        };
        let breakage = job.expectation.breaks_process(&job.log, open.server.session.unlogged_cause())?;
        if breakage.is_some() {
            // Its fixtures may fail as they end, which says nothing new.
            open.server.close()?;
            self.judge_outside(&open.outside)?;
        } else if is_retried {
            let leftovers = self.close(open)?;
            self.diagnostics.extend(leftover_note(&leftovers).map(Diagnostic::warning));
        } else {
            self.open.push(open);
        }
        Ok(breakage)
    }

    /// Ends the process in which `job` would run after other tests, so that it gets a new one.
    pub fn close_process_for(&mut self, job: &Job<'_>) -> Result<()> {
        let Some(wanted) = job.native.as_ref().and_then(|native| native.session.as_ref()) else { return Ok(()) };
        let is_shared = |open: &Open<'_>| open.isolation == Isolation::Session && open.serves(wanted);
        if let Some(index) = self.open.iter().position(is_shared) {
            let open = self.open.remove(index);
            let leftovers = self.close(open)?;
            self.diagnostics.extend(leftover_note(&leftovers).map(Diagnostic::warning));
        }
        Ok(())
    }

    /// Ends all but the `kept` most recently used.
    pub fn close_all_but(&mut self, kept: usize) -> Result<()> {
        while self.open.len() > kept {
            let open = self.open.remove(0);
            let leftovers = self.close(open)?;
            self.diagnostics.extend(leftover_note(&leftovers).map(Diagnostic::warning));
        }
        Ok(())
    }

    /// A process in which tests have run may still hold their device. One that only forks has never touched it.
    pub fn release_devices(&mut self) -> Result<()> {
        self.open.sort_by_key(|open| open.isolation == Isolation::Fork);
        self.close_all_but(self.open.iter().filter(|open| open.isolation == Isolation::Fork).count())
    }

    /// Returns what it left running.
    fn close(&mut self, open: Open<'r>) -> Result<Vec<String>> {
        let (closed, Outside { suite, log, .. }) = (open.server.close()?, &open.outside);
        for problem in closed.problems {
            self.report(Diagnostic::error(format!("{suite}: {problem}")).help(format!("its log is {}", log.display())));
        }
        self.judge_outside(&open.outside)?;
        let file = File::options().create(true).append(true).open(log);
        file.and_then(|mut file| file.write_all(closed.summary.as_bytes())).cannot("write", log)?;
        Ok(closed.leftovers)
    }

    /// For a server that has ended.
    fn judge_outside(&mut self, outside: &Outside) -> Result<()> {
        if let Some(error) = outside.rules.judge(&outside.suite, &outside.log)? {
            self.report(error);
        }
        if let Some(log) = &outside.preload_log {
            let mut preloaders = locked(&self.shared.preloaders);
            let entry = preloaders.entry(log.clone()).or_insert((outside.suite.clone(), OutsideRules::default()));
            entry.1.add_all(&outside.rules);
        }
        Ok(())
    }

    fn report(&mut self, error: Diagnostic) {
        if self.shared.is_new(&error) {
            self.diagnostics.push(error);
        }
    }
}

fn request_for<'j>(job: &'j Job<'_>, wanted: &'j SessionJob<'_>, next: Option<&'j str>) -> TestRequest<'j> {
    TestRequest {
        test: &wanted.test.id,
        next,
        env: &wanted.own_env,
        cwd: Some(job.process.cwd.as_path()).filter(|cwd| cwd.as_os_str() != wanted.template.cwd.as_os_str()),
        timeout: job.process.timeout,
        asks_if_called: job.expectation.failure.is_some(),
    }
}
