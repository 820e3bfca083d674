//! Lists the tests of existing suites, side by side, and remembers a listing for as long as its inputs stay the same.

mod on_device;
mod rows;
mod standby;

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use tempfile::TempPath;
use xtask_base::files::{self, Lock};
use xtask_base::stamps::{self, Moment, Stamps};
use xtask_base::{
    Area, Diagnostic, Environment, Error, Exit, IoContext, Progress, Result, WorkDir, fingerprint, locked, secrets,
    workers,
};
use xtask_model::{
    Breakage, Discoveries, Discovery, Listing, ListingJob, NativeTest, Process, Seat, Server, Spread, Traces,
    report_path,
};
use xtask_process::{End, interrupt};

pub use self::standby::Reuse;
use self::standby::Standbys;
use crate::context::{Awaited, RunContext};
use crate::device::Fleet;
use crate::preload::Preloads;
use crate::server::ServerProcess;
use crate::site::{Host, Site, Trip};

pub const LOG_LIMIT: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Remembered {
    key: String,
    inputs: Stamps,
    listing: Listing,
}

/// What the listings have left for the run.
pub struct Listings<'e> {
    pub discoveries: Discoveries,
    pub standbys: Standbys<'e>,
    /// After `standbys`, which may be its forks and so are dropped first.
    pub preloads: Preloads,
    pub fleet: Fleet,
    environment: &'e Environment,
    work: &'e WorkDir,
    progress: &'e dyn Progress,
    threads: usize,
    warned: Mutex<HashSet<String>>,
}

enum Start<'j> {
    /// With a template, the process stays for the run.
    Lister(&'j ListingJob, Option<&'j Process>),
    /// A further process from the template, as the worker of this number.
    Spare(&'j ListingJob, &'j Process, usize),
}

impl<'e> Listings<'e> {
    pub fn new(
        reuse: Reuse,
        preloads: Preloads,
        environment: &'e Environment,
        work: &'e WorkDir,
        threads: usize,
        progress: &'e dyn Progress,
    ) -> Self {
        let standbys = Standbys::new(reuse, environment);
        let (discoveries, fleet, warned) = Default::default();
        Listings { discoveries, standbys, preloads, fleet, environment, work, progress, threads, warned }
    }

    /// For a listing that has turned out to be wrong, because of something that it did not know it depended on.
    pub fn forget(&self, suite: &str) {
        if let Err(error) = files::remove(&self.memory_path(suite)) {
            self.progress.report(&error.into_warning());
        }
    }

    fn warn(&self, job: &ListingJob, listing: &Listing) {
        let jobs = self.threads;
        let too_many = listing.workers.filter(|workers| *workers < jobs).map(|workers| {
            format!("it asks for {workers} worker(s), but -j gives it {jobs}; pass -j{workers} if that matters")
        });
        for warning in job.process.warnings.iter().chain(&listing.warnings).chain(&too_many) {
            // Once is enough for a file of settings that many suites and targets share.
            if locked(&self.warned).insert(warning.clone()) {
                self.progress.report(&Diagnostic::warning(format!("{}: {warning}", job.id)));
            }
        }
    }

    fn memory_path(&self, suite: &str) -> PathBuf {
        self.work.path(Area::Listings).join(files::short_hash(suite)).with_extension("json")
    }

    fn key(&self, job: &ListingJob) -> String {
        fingerprint(&[&job.process, &self.environment.steady_variables()])
    }

    pub fn discover(&mut self, jobs: &[ListingJob]) -> Result<()> {
        let mut pending = Vec::new();
        for job in jobs {
            match stamps::load(&self.memory_path(&job.id)) {
                Some(Remembered { key, inputs, listing }) if key == self.key(job) && inputs.are_current() => {
                    self.warn(job, &listing);
                    self.discoveries.insert(job.id.clone(), Discovery::Tests(listing.tests));
                }
                _ => pending.push(job),
            }
        }
        files::create_dir(&self.work.path(Area::Listings))?;
        for job in jobs {
            job.driver.install(self.work)?;
        }
        if pending.is_empty() {
            return Ok(());
        }
        for job in &pending {
            self.progress.status("Listing", &job.id);
        }
        let starts = self.starts(&pending);
        // A spare may have taken something that the import needs to itself, so a broken listing is made again.
        pending.retain(|job| starts.iter().any(|start| matches!(start, Start::Spare(of, ..) if of.id == job.id)));
        self.start_all(starts)?;
        pending.retain(|job| self.discoveries[&job.id].has_breakage());
        if pending.is_empty() {
            return Ok(());
        }
        self.standbys.dismiss();
        self.start_all(pending.into_iter().map(|job| Start::Lister(job, None)).collect())
    }

    fn start_all(&mut self, starts: Vec<Start<'_>>) -> Result<()> {
        let context = RunContext::new(self.environment, LOG_LIMIT, None);
        self.standbys.narrow(|_| true, &context);
        let listed = workers::map(starts, self.threads, |start| self.start(start, &context));
        self.fleet.close(false);
        context.supervision.orphans.kill_strays();
        self.discoveries.extend(listed?.into_iter().flatten());
        Ok(())
    }

    /// Each waiting process holds a whole framework in memory, so there are never more than jobs.
    fn starts<'j>(&self, pending: &[&'j ListingJob]) -> Vec<Start<'j>> {
        let reuse = self.standbys.reuse;
        let room = if reuse == Reuse::Nothing { 0 } else { self.threads.saturating_sub(self.standbys.count()) };
        let mut idle = if reuse == Reuse::ListerAndSpares { room.saturating_sub(pending.len()) } else { 0 };
        let (mut listers, mut spares) = (Vec::new(), Vec::new());
        for (index, job) in pending.iter().enumerate() {
            let server = if index < room { job.server.as_ref() } else { None };
            listers.push(Start::Lister(job, server.map(|server| &server.template)));
            let (Some(server), Some(runner), 1..) = (server, job.driver.server(), idle) else { continue };
            // The lister itself takes one file, or one share of the tests.
            let mut count = runner.count_files(&server.parallel_paths, idle + 1).saturating_sub(1);
            if runner.spread() == Some(Spread::Test) && !server.parallel_paths.is_empty() {
                count = idle;
            }
            spares.extend((1..=count).map(|worker| Start::Spare(job, &server.template, worker)));
            idle -= count;
        }
        listers.into_iter().chain(spares).collect()
    }

    fn start(&self, start: Start<'_>, context: &RunContext<'_>) -> Result<Option<(String, Discovery)>> {
        interrupt::check()?;
        match start {
            Start::Lister(job, template) => Ok(Some((job.id.clone(), self.list(job, template, context)?))),
            Start::Spare(job, template, worker) => {
                let seat = self.seat(job, worker);
                let log = self.private_log()?;
                // Whatever keeps it from starting is the lister's to report.
                let process =
                    Process { timeout: job.process.timeout, inputs: job.process.inputs.clone(), ..template.clone() };
                if let Some(server) = job.driver.server()
                    && let Awaited::Ready(started) =
                        ServerProcess::start(server, &seat, process, None, &log, &self.preloads, context)?
                {
                    self.standbys.add(&seat, template, started, log)?;
                }
                Ok(None)
            }
        }
    }

    fn seat<'j>(&self, job: &'j ListingJob, worker: usize) -> Seat<'j> {
        Seat { suite: &job.id, worker, workers: self.threads, measurements: None }
    }

    /// Another run in this checkout may write a suite's own log anew while ours is still in use.
    fn private_log(&self) -> Result<TempPath> {
        let folder = self.work.path(Area::Listings);
        let created = tempfile::Builder::new().make_in(&folder, |path| File::create_new(path));
        Ok(created.cannot("create a log in", &folder)?.into_temp_path())
    }

    fn run_lister(&self, job: &ListingJob, template: Option<&Process>, context: &RunContext<'_>) -> Result<End> {
        let log = &job.folder.with_added_extension("log");
        if job.process.remote.is_some() {
            return on_device::list(job, log, &self.fleet, context);
        }
        let seat = self.seat(job, 0);
        let is_served = |server: &&dyn Server| template.is_some() || server.preloader(&job.process).is_some();
        let Some(server) = job.driver.server().filter(is_served) else {
            let mut process = job.process.clone();
            if let Some(server) = job.driver.server() {
                server.take_seat(&seat, &mut process);
            }
            context.lay_out(&process)?;
            return Ok(Host(context).run(&Trip::of(&process, log), None)?.0);
        };
        let mut started =
            match ServerProcess::start(server, &seat, job.process.clone(), None, log, &self.preloads, context)? {
                Awaited::Ready(started) => started,
                Awaited::Ended(end) => return Ok(end),
            };
        let Some(template) = template else { return started.close().map(|_| End::Exited(0)) };
        let own_log = self.private_log()?;
        started.supervisor.switch_log(&own_log, true)?;
        std::fs::copy(log, &own_log).cannot("write", &own_log)?;
        self.standbys.add(&seat, template, started, own_log).map(|()| End::Exited(0))
    }

    fn list(&self, job: &ListingJob, template: Option<&Process>, context: &RunContext<'_>) -> Result<Discovery> {
        let (log, report) = (job.folder.with_added_extension("log"), report_path(&job.folder));
        // Two runs in one checkout would otherwise write into the same files.
        let _lock = Lock::wait_or_warn(&job.folder.with_added_extension("lock"), self.progress);
        files::remove(&job.folder)?;
        files::remove(&report)?;
        let start = Moment::next(&self.work.path(Area::Listings))?;
        let mut end = self.run_lister(job, template, context);
        while let Ok(ended) = &end
            && job.driver.prepare_to_list_again(ended, &log, &report)?
        {
            interrupt::check()?;
            end = self.run_lister(job, None, context);
        }
        interrupt::check()?;
        let listing = match end? {
            End::Exited(code) => job.driver.read_listing(&Traces { code, log: &log, report: &report }),
            end => Err(format!("listing its tests failed: {}", end.describe())),
        };
        files::mask_file(&log)?;
        files::mask_file(&report)?;
        Ok(match listing {
            Ok(listing) if listing.tests.is_empty() => Discovery::Broken(Breakage::new("it has no tests".into(), log)),
            Ok(listing) => {
                self.warn(job, &listing);
                Discovery::Tests(self.remember(job, listing, start)?)
            }
            Err(reason) if job.driver.builds_while_listing() => {
                let error = Error::new(Exit::Build, format!("cannot build {}: {reason}", job.id));
                Discovery::Broken(Breakage::of_build(error.help(format!("the log is {}", log.display()))))
            }
            Err(reason) => Discovery::Broken(Breakage::new(reason, log)),
        })
    }

    /// Stores a listing that began at `start`, if what it rests on is known, and returns its tests.
    fn remember(&self, job: &ListingJob, mut listing: Listing, start: Moment) -> Result<Vec<NativeTest>> {
        let stage = job.process.stage.as_ref();
        // What was read in a staged mirror stands for its original.
        let original = |path: &Path| stage.map_or(path.to_owned(), |stage| stage.original_of(path));
        for test in &mut listing.tests {
            test.file = test.file.as_ref().map(|file| original(file.as_ref()).display().to_string());
        }
        let read = std::mem::take(&mut listing.inputs);
        // A file skips itself for want of something, which Python does not tell when it only asks for it.
        let is_whole = listing.tests.iter().all(|test| test.skip.is_none() && test.breakage.is_none());
        // Masked ids could not be run, so such a suite is listed anew each time.
        if read.is_empty() || !is_whole || secrets::masked_json(&listing).is_some() {
            return Ok(listing.tests);
        }
        let scratch = [Area::Listings, Area::Pytest].map(|area| self.work.path(area));
        let read = read.iter().map(|path| original(path)).filter(|path| !scratch.iter().any(|it| path.starts_with(it)));
        let links = stage.iter().flat_map(|stage| &stage.links).map(|(_, original)| original.clone());
        let mut remembered = Remembered { key: self.key(job), inputs: Stamps::default(), listing };
        for path in read.chain(links) {
            remembered.inputs.note_read(&path, start);
        }
        stamps::save(&self.memory_path(&job.id), &remembered)?;
        Ok(remembered.listing.tests)
    }
}
