//! Lists the tests of existing suites, side by side, and remembers a listing for as long as its inputs stay the same.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::session::Session;
use super::standby::{Reuse, Standbys};
use super::supervisor::{Supervisor, Surroundings};
use crate::check::End;
use crate::error::{Error, Exit, IoContext, Result};
use crate::load::Environment;
use crate::native::{Breakage, Discoveries, Discovery, NativeTest, Traces, pytest};
use crate::plan::{ListingJob, Process, report_path};
use crate::prepare::stamps::{self, Moment, Stamps};
use crate::sys::interrupt;
use crate::{files, workers};

pub const LOG_LIMIT: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Remembered {
    key: String,
    inputs: Stamps,
    tests: Vec<NativeTest>,
}

pub fn listings_dir(work_dir: &Path) -> PathBuf {
    work_dir.join("listings")
}

fn memory_path(work_dir: &Path, suite: &str) -> PathBuf {
    listings_dir(work_dir).join(files::short_hash(suite)).with_extension("json")
}

/// For a listing that has turned out to be wrong, because of something that it did not know it depended on.
pub fn forget(work_dir: &Path, suite: &str) {
    let _ = std::fs::remove_file(memory_path(work_dir, suite));
}

/// What the listings have left for the run.
pub struct Listed<'e> {
    pub discoveries: Discoveries,
    pub standbys: Standbys<'e>,
    environment: &'e Environment,
    work_dir: &'e Path,
    threads: usize,
}

enum Start<'j> {
    /// With a template, the process stays for the run.
    Lister {
        job: &'j ListingJob,
        key: String,
        template: Option<&'j Process>,
    },
    Spare {
        job: &'j ListingJob,
        template: &'j Process,
    },
}

impl<'e> Listed<'e> {
    pub fn new(reuse: Reuse, environment: &'e Environment, work_dir: &'e Path, threads: usize) -> Self {
        let standbys = Standbys::new(reuse, environment);
        Listed { discoveries: Discoveries::new(), standbys, environment, work_dir, threads }
    }

    /// `announce` hears of each suite that really has to be listed.
    pub fn discover(&mut self, jobs: &[ListingJob], announce: &dyn Fn(&str)) -> Result<()> {
        let inherited = self.environment.steady_variables();
        let mut pending = Vec::new();
        for job in jobs {
            let key = files::short_hash(format!("{:?} {inherited:?}", job.process));
            match stamps::load::<Remembered>(&memory_path(self.work_dir, &job.id))
                .filter(|it| it.key == key && it.inputs.are_current())
            {
                Some(remembered) => drop(self.discoveries.insert(job.id.clone(), Discovery::Tests(remembered.tests))),
                None => pending.push((job, key)),
            }
        }
        files::create_dir(&listings_dir(self.work_dir))?;
        pytest::install_plugin(self.work_dir)?;
        if pending.is_empty() {
            return Ok(());
        }
        pending.iter().for_each(|(job, _)| announce(&job.id));
        let starts = self.starts(pending.clone());
        let crowded: Vec<&str> = starts
            .iter()
            .filter_map(|it| if let Start::Spare { job, .. } = it { Some(job.id.as_str()) } else { None })
            .collect();
        self.start_all(starts)?;
        // A spare may have taken something that the import needs to itself.
        pending.retain(|(job, _)| {
            crowded.contains(&job.id.as_str()) && matches!(self.discoveries[&job.id], Discovery::Broken(_))
        });
        if pending.is_empty() {
            return Ok(());
        }
        self.standbys.dismiss();
        self.start_all(pending.into_iter().map(|(job, key)| Start::Lister { job, key, template: None }).collect())
    }

    fn start_all(&mut self, starts: Vec<Start<'_>>) -> Result<()> {
        let surroundings = Surroundings::new(self.environment, LOG_LIMIT, None);
        self.standbys.narrow(|_| true, &surroundings);
        let listed = workers::map(starts, self.threads, |start| self.start(start, &surroundings));
        surroundings.orphanage.kill_strays();
        self.discoveries.extend(listed?.into_iter().flatten());
        Ok(())
    }

    /// Each waiting process holds a whole framework in memory, so there are never more than jobs.
    fn starts<'j>(&self, pending: Vec<(&'j ListingJob, String)>) -> Vec<Start<'j>> {
        let reuse = self.standbys.reuse;
        let room = if reuse == Reuse::Nothing { 0 } else { self.threads.saturating_sub(self.standbys.count()) };
        let mut idle = if reuse == Reuse::ListerAndSpares { room.saturating_sub(pending.len()) } else { 0 };
        let (mut listers, mut spares) = (Vec::new(), Vec::new());
        for (index, (job, key)) in pending.into_iter().enumerate() {
            let server = job.server.as_ref().filter(|_| index < room);
            listers.push(Start::Lister { job, key, template: server.map(|server| &server.template) });
            let Some(server) = server.filter(|_| idle > 0) else { continue };
            let count = pytest::likely_files(&server.parallel_paths).skip(1).take(idle).count();
            spares.extend((0..count).map(|_| Start::Spare { job, template: &server.template }));
            idle -= count;
        }
        listers.into_iter().chain(spares).collect()
    }

    fn start(&self, start: Start<'_>, surroundings: &Surroundings<'_>) -> Result<Option<(String, Discovery)>> {
        interrupt::check()?;
        match start {
            Start::Lister { job, key, template } => {
                Ok(Some((job.id.clone(), self.list(job, key, template, surroundings)?)))
            }
            Start::Spare { job, template } => {
                let log = self.private_log()?;
                // Whatever keeps it from starting is the lister's to report.
                if let Ok(session) = Session::start(
                    Process { timeout: job.process.timeout, ..template.clone() },
                    None,
                    &log,
                    surroundings,
                )? {
                    self.standbys.add(&job.id, template, session, log)?;
                }
                Ok(None)
            }
        }
    }

    /// Another run in this checkout may write a suite's own log anew while ours is still in use.
    fn private_log(&self) -> Result<TempPath> {
        let folder = listings_dir(self.work_dir);
        let created = tempfile::Builder::new().make_in(&folder, |path| File::create_new(path));
        Ok(created.cannot("create a log in", &folder)?.into_temp_path())
    }

    fn run_lister(
        &self,
        job: &ListingJob,
        template: Option<&Process>,
        log: &Path,
        surroundings: &Surroundings<'_>,
    ) -> Result<End> {
        let Some(template) = template else {
            surroundings.lay_out(&job.process)?;
            let mut supervisor = Supervisor::new(log, surroundings)?;
            let end = supervisor.run(&job.process.steps, &job.process);
            return supervisor.finish().and(end);
        };
        let mut session = match Session::start(job.process.clone(), None, log, surroundings)? {
            Ok(session) => session,
            Err(end) => return Ok(end),
        };
        let own_log = self.private_log()?;
        session.supervisor.switch_log(&own_log, true)?;
        std::fs::copy(log, &own_log).cannot("write", &own_log)?;
        self.standbys.add(&job.id, template, session, own_log).map(|()| End::Exited(0))
    }

    fn list(
        &self,
        job: &ListingJob,
        key: String,
        template: Option<&Process>,
        surroundings: &Surroundings<'_>,
    ) -> Result<Discovery> {
        let work_dir = self.work_dir;
        let (log, report, lock) =
            (job.folder.with_added_extension("log"), report_path(&job.folder), job.folder.with_added_extension("lock"));
        // Two runs in one checkout would otherwise write into the same files.
        let lock = File::create(&lock).cannot("create", &lock)?;
        let _ = lock.lock();
        files::remove_dir(&job.folder)?;
        let _ = std::fs::remove_file(&report);
        let start = Moment::next(&listings_dir(work_dir))?;
        let end = self.run_lister(job, template, &log, surroundings);
        interrupt::check()?;
        let listing = match end? {
            End::Exited(code) => job.driver.read_listing(&Traces { code, log: &log, report: &report }),
            end => Err(format!("listing its tests failed: {}", end.describe())),
        };
        let listing = match listing {
            Ok(listing) if listing.tests.is_empty() => {
                return Ok(Discovery::Broken(Breakage { reason: "it has no tests".to_owned(), log }));
            }
            Ok(listing) => listing,
            Err(reason) if job.driver.builds_while_listing() => {
                return Err(Error::new(Exit::Build, format!("cannot build {}: {reason}", job.id))
                    .help(format!("the log is {}", log.display())));
            }
            Err(reason) => return Ok(Discovery::Broken(Breakage { reason, log })),
        };
        // What was read in a staged mirror stands for its original.
        let original =
            |path: &Path| job.process.stage.as_ref().map_or(path.to_owned(), |stage| stage.original_of(path));
        let mut remembered = Remembered { key, inputs: Stamps::default(), tests: listing.tests };
        for test in &mut remembered.tests {
            test.file = test.file.as_ref().map(|file| original(file.as_ref()).display().to_string());
        }
        // A file skips itself for want of something, which Python does not tell when it only asks for it.
        if !listing.inputs.is_empty() && remembered.tests.iter().all(|test| test.skip.is_none()) {
            let is_scratch =
                |path: &PathBuf| path.starts_with(listings_dir(work_dir)) || path.starts_with(work_dir.join("pytest"));
            let links = job.process.stage.iter().flat_map(|stage| &stage.links).map(|(_, original)| original.clone());
            let inputs = listing.inputs.iter().map(|path| original(path)).filter(|path| !is_scratch(path)).chain(links);
            inputs.for_each(|path| remembered.inputs.note_read(&path, start));
            stamps::save(&memory_path(work_dir, &job.id), &remembered)?;
        }
        Ok(Discovery::Tests(remembered.tests))
    }
}
