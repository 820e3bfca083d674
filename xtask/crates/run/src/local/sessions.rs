//! The servers of one worker, each of which imports and collects once and then runs tests on request.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use xtask_base::{Diagnostic, IoContext, Result, files, locked};
use xtask_check::{CaseEnd, Source, Status};
use xtask_coverage::{Counter, PREFIX_VARIABLE};
use xtask_model::{Case, Discovery, Isolation, Job, NativeTest, Origin, Process, Seat, SessionJob};
use xtask_process::{End, Supervisor};

use super::evidence::leftover_note;
use super::outside::OutsideRules;
use super::summaries::Summaries;
use crate::context::{Awaited, RunContext};
use crate::counting::count_into;
use crate::listing::Listings;
use crate::server::{Request, ServerProcess};
use crate::site::Remains;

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
    /// Under `--coverage`, where it writes its counts.
    counts: PathBuf,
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
    /// Whether the last server has run the latest test itself, rather than in a fork.
    has_run_in_last: bool,
    /// What went wrong outside any test.
    pub diagnostics: Vec<Diagnostic>,
}

impl<'r> Sessions<'r> {
    pub fn new(context: &'r RunContext<'r>, shared: &'r Shared<'r>, worker: usize) -> Self {
        Sessions { context, shared, worker, open: Vec::new(), has_run_in_last: false, diagnostics: Vec::new() }
    }

    /// Runs the test of the case at `place`. `next` is likely to follow it in the same process.
    pub fn run(
        &mut self,
        place: usize,
        job: &Job<'_>,
        wanted: &SessionJob<'_>,
        next: Option<&str>,
    ) -> Result<(CaseEnd, Remains)> {
        let isolation = wanted.server.isolation();
        if is_expected_to_die(job) {
            self.close_process_for(job)?;
        }
        self.has_run_in_last = false;
        let mut open = match self.open.iter().position(|open| open.serves(wanted)) {
            Some(index) => self.open.remove(index),
            None => match self.start(job, wanted)? {
                Awaited::Ready(open) => open,
                Awaited::Ended(end) => return Ok((self.after_failed_start(wanted, end), Remains::default())),
            },
        };
        // The jobs of the next tests share this very template, so comparing with it is quick.
        open.template = wanted.template.clone();
        open.outside.rules.add_case(&job.expectation);
        let (mut env, mut own_counts) = (Cow::Borrowed(&wanted.own_env), None);
        if let Some(counter) = self.context.counter {
            counter.open(&open.counts, [place])?;
            if wanted.server.starts_process_for_each_test() {
                let folder = own_counts.insert(open.counts.with_extension(format!("{place}.counts")));
                counter.open(folder, [place])?;
                env.to_mut().insert(PREFIX_VARIABLE.to_owned(), files::path_text(folder));
            }
        }
        let ServerProcess { supervisor, conversation, .. } = &mut open.server;
        if isolation != Isolation::Process {
            supervisor.switch_log(&job.log, false)?;
        }
        let request = Request {
            test: &wanted.test.id,
            next: if isolation == Isolation::Session { next } else { None },
            env: &env,
            cwd: Some(job.process.cwd.as_path()).filter(|cwd| cwd.as_os_str() != wanted.template.cwd.as_os_str()),
            asks_if_called: job.expectation.xfail.is_some(),
        };
        let mut answer = conversation.run_test(supervisor, &request, job.process.timeout)?;
        // A fork answers before it has written its counts, but the server's own word follows its end.
        self.gather_counts(own_counts.as_deref())?;
        let has_died = matches!(answer.end, CaseEnd::Process(End::Exited(_) | End::Crashed(_) | End::TimedOut(_)));
        if has_died && request.asks_if_called && !answer.was_called {
            let why = format!("the test never started, so this is not its expected failure: {}", answer.end.describe());
            answer.end = CaseEnd::Process(End::NotStarted(why));
        }
        let (loaded, stacks) = (open.server.take_loads()?, open.server.supervisor.take_stacks());
        if answer.can_go_on {
            // The runner's closing summary has no place in a test's log.
            open.server.supervisor.switch_log(&open.outside.log, true)?;
            if isolation == Isolation::Process {
                return Ok((
                    answer.end,
                    Remains { leftovers: self.close(open)?, loaded, stacks, ..Remains::default() },
                ));
            }
            self.open.push(open);
            self.has_run_in_last = isolation == Isolation::Session;
        } else {
            self.judge_outside(&open.outside)?;
        }
        Ok((answer.end, Remains { leftovers: answer.leftovers, loaded, stacks, ..Remains::default() }))
    }

    fn gather_counts(&self, folder: Option<&Path>) -> Result<()> {
        self.context.counter.zip(folder).map_or(Ok(()), |(counter, folder)| counter.close(folder))
    }

    fn after_failed_start(&self, wanted: &SessionJob<'_>, end: End) -> CaseEnd {
        if matches!(end, End::Interrupted | End::NotStarted(_)) {
            return CaseEnd::Process(end);
        }
        // The next listing will find the file that is at fault.
        self.shared.listed.forget(wanted.suite);
        let why = format!("{} could not collect the tests: {}", wanted.server.name(), end.describe());
        CaseEnd::Process(End::NotStarted(why))
    }

    fn start(&mut self, job: &Job<'_>, wanted: &SessionJob<'_>) -> Result<Awaited<Open<'r>>> {
        let shared = self.shared;
        let number = shared.started.fetch_add(1, Ordering::Relaxed);
        let folder = shared.run_dir.join(format!("{}-{number}", wanted.server.name()));
        let is_shared = wanted.server.isolation() != Isolation::Process;
        let files: BTreeSet<&str> = if is_shared {
            shared.files.get(wanted.suite).cloned().unwrap_or_default()
        } else {
            wanted.test.file.as_deref().into_iter().collect()
        };
        let counts = Counter::folder_beside(&folder);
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
                process.replace_text(SessionJob::OWN_FOLDER, &folder.display().to_string());
                if let Some(counter) = self.context.counter {
                    counter.open(&counts, [])?;
                    count_into(&counts, &mut process);
                }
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
                    Awaited::Ready(server) => server,
                    Awaited::Ended(end) => return Ok(Awaited::Ended(end)),
                }
            }
        };
        let log = folder.with_extension("log");
        if is_shared {
            std::fs::rename(&job.log, &log).cannot("write", &log)?;
        }
        self.compare_with_listing(wanted.suite, &server.conversation.collected, &files);
        let (suite, preload_log) = (wanted.suite.to_owned(), server.preload_log.clone());
        let outside = Outside { suite, log, preload_log, rules: OutsideRules::default() };
        Ok(Awaited::Ready(Open {
            template: wanted.template.clone(),
            isolation: wanted.server.isolation(),
            server,
            outside,
            counts,
        }))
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

    /// Ends the process in which `job` has just failed, if that has broken it. Returns the line that shows so.
    pub fn close_if_broken(&mut self, job: &Job<'_>) -> Result<Option<String>> {
        let Some(open) = self.open.pop_if(|_| std::mem::take(&mut self.has_run_in_last)) else { return Ok(None) };
        let breakage = job.expectation.breaks_process(&job.log, &open.server.conversation.unlogged_cause)?;
        if breakage.is_some() {
            // Its fixtures may fail as they end, which says nothing new.
            open.server.close()?;
            self.judge_outside(&open.outside)?;
        } else {
            self.open.push(open);
        }
        Ok(breakage)
    }

    /// Ends the process in which `job` would run after other tests, so that it gets a new one.
    pub fn close_process_for(&mut self, job: &Job<'_>) -> Result<()> {
        let is_shared =
            |open: &Open<'_>| open.isolation == Isolation::Session && job.session().is_some_and(|it| open.serves(it));
        self.open.iter().position(is_shared).map_or(Ok(()), |index| self.dismiss(index))
    }

    fn dismiss(&mut self, index: usize) -> Result<()> {
        let open = self.open.remove(index);
        let leftovers = self.close(open)?;
        self.diagnostics.extend(leftover_note(&leftovers).map(Diagnostic::warning));
        Ok(())
    }

    /// Ends all but the `kept` most recently used.
    pub fn close_all_but(&mut self, kept: usize) -> Result<()> {
        while self.open.len() > kept {
            self.dismiss(0)?;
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
        self.gather_counts(Some(&open.counts))?;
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

/// Such a case would excuse the end of a process that has yet to tear down what earlier tests have used.
fn is_expected_to_die(job: &Job<'_>) -> bool {
    let expected = [&job.expectation.xfail, &job.expectation.known].into_iter().flatten();
    let mut statuses = expected.filter(|it| it.source != Source::KnownAsFlaky).flat_map(|it| &it.statuses);
    statuses.any(|status| matches!(status, Status::Crashed | Status::Timeout))
}
