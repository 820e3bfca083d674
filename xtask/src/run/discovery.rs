//! Lists the tests of existing suites, side by side, and remembers a listing for as long as its inputs stay the same.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::passes::VOLATILE_VARIABLES;
use super::supervisor::{Supervisor, Surroundings};
use crate::check::End;
use crate::error::{Error, Exit, IoContext, Result};
use crate::files;
use crate::load::Environment;
use crate::native::{Breakage, Discoveries, Discovery, NativeTest, Traces, pytest};
use crate::plan::{ListingJob, report_path};
use crate::prepare::stamps::{self, Moment, Stamps};
use crate::sys::interrupt;

const LOG_LIMIT: u64 = 1 << 30;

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

/// `announce` hears of each suite that really has to be listed.
pub fn discover(
    jobs: &[ListingJob],
    work_dir: &Path,
    environment: &Environment,
    threads: usize,
    announce: &dyn Fn(&str),
) -> Result<Discoveries> {
    let mut found = Discoveries::new();
    let mut pending = Vec::new();
    for job in jobs {
        let inherited: Vec<_> =
            environment.variables.iter().filter(|(name, _)| !VOLATILE_VARIABLES.iter().any(|it| name == it)).collect();
        let key = files::short_hash(format!("{:?} {inherited:?}", job.process));
        match stamps::load::<Remembered>(&memory_path(work_dir, &job.id))
            .filter(|it| it.key == key && it.inputs.are_current())
        {
            Some(remembered) => drop(found.insert(job.id.clone(), Discovery::Tests(remembered.tests))),
            None => pending.push((job, key)),
        }
    }
    files::create_dir(&listings_dir(work_dir))?;
    pytest::install_plugin(work_dir)?;
    if pending.is_empty() {
        return Ok(found);
    }
    pending.iter().for_each(|(job, _)| announce(&job.id));
    let surroundings = Surroundings::new(environment, LOG_LIMIT, None);
    let queue = Mutex::new(pending.into_iter());
    let work = || {
        let jobs = std::iter::from_fn(|| queue.lock().ok()?.next());
        jobs.map(|(job, key)| Ok((job.id.clone(), list(job, key, work_dir, &surroundings)?)))
            .collect::<Result<Vec<_>>>()
    };
    let listed = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads.min(jobs.len())).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect::<Vec<_>>()
    });
    surroundings.orphanage.kill_strays();
    listed.into_iter().try_for_each(|listed| listed.map(|listed| found.extend(listed)))?;
    Ok(found)
}

fn list(job: &ListingJob, key: String, work_dir: &Path, surroundings: &Surroundings<'_>) -> Result<Discovery> {
    interrupt::check()?;
    let (log, report, lock) =
        (job.folder.with_added_extension("log"), report_path(&job.folder), job.folder.with_added_extension("lock"));
    // Two runs in one checkout would otherwise write into the same files.
    let lock = File::create(&lock).cannot("create", &lock)?;
    let _ = lock.lock();
    files::remove_dir(&job.folder)?;
    let _ = std::fs::remove_file(&report);
    let start = Moment::next(&listings_dir(work_dir))?;
    surroundings.lay_out(&job.process)?;
    let mut supervisor = Supervisor::new(&log, surroundings)?;
    let end = supervisor.run(&job.process.steps, &job.process);
    supervisor.finish()?;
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
    let original = |path: &Path| job.process.stage.as_ref().map_or(path.to_owned(), |stage| stage.original_of(path));
    let mut remembered = Remembered { key, inputs: Stamps::default(), tests: listing.tests };
    for test in &mut remembered.tests {
        test.file = test.file.as_ref().map(|file| original(file.as_ref()).display().to_string());
    }
    if !listing.inputs.is_empty() {
        let is_scratch =
            |path: &PathBuf| path.starts_with(listings_dir(work_dir)) || path.starts_with(work_dir.join("pytest"));
        let links = job.process.stage.iter().flat_map(|stage| &stage.links).map(|(_, original)| original.clone());
        let inputs = listing.inputs.iter().map(|path| original(path)).filter(|path| !is_scratch(path)).chain(links);
        inputs.for_each(|path| remembered.inputs.note_read(&path, start));
        stamps::save(&memory_path(work_dir, &job.id), &remembered)?;
    }
    Ok(Discovery::Tests(remembered.tests))
}
