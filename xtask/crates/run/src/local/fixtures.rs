//! Sets fixtures up, shares the cached ones between cases, and tears them down.

use std::collections::HashMap;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{Scope, ScopedJoinHandle};

use xtask_base::files::{self, Walk};
use xtask_base::{IoContext, Result, locked, workers};
use xtask_check::FixtureFailure;
use xtask_coverage::Counter;
use xtask_model::{FixtureJob, Process};
use xtask_process::{End, Supervisor};

use crate::context::RunContext;
use crate::counting::count_into;
use crate::loads::{trace_folder, with_tracing};
use crate::site::run_steps;

fn failure_of(end: End, what: &str, job: &FixtureJob) -> Option<FixtureFailure> {
    let reason = format!("{what} `{}` failed: {}", job.name, end.describe());
    (end != End::Exited(0)).then(|| FixtureFailure { reason, log: job.log(), is_interrupted: end == End::Interrupted })
}

/// A fixture that has run, and whose children may still be running.
pub struct Live<'r> {
    job: FixtureJob,
    state: State<'r>,
}

enum State<'r> {
    Idle(Supervisor<'r>),
    /// A thread copies its children's output until the pipe is closed.
    Serving(PipeWriter, ScopedJoinHandle<'r, Result<Supervisor<'r>>>),
}

impl<'r> Live<'r> {
    /// Returns the fixture, unless there is nothing to tear down, and what went wrong, if anything did.
    fn set_up(
        job: &FixtureJob,
        context: &'r RunContext<'r>,
        threads: &'r Scope<'r, '_>,
    ) -> Result<(Option<Live<'r>>, Option<FixtureFailure>)> {
        let mut job = job.clone();
        if context.counter.is_some() {
            count_into(&Counter::folder_beside(&job.folder), &mut job.process);
        }
        files::remove(&job.folder)?;
        context.lay_out(&job.process)?;
        let mut supervisor = context.supervisor(&job.log())?;
        let process = with_tracing(&job.process, &trace_folder(&job.log()), context.environment)?;
        let mut end = run_steps(&mut supervisor, &process, None)?;
        // What it has left running may start the program later.
        if end == End::Exited(0)
            && let Some(why) = process.unstarted_wrapper()
            && !supervisor.has_processes()
        {
            end = End::NotStarted(why);
        }
        let broken = failure_of(end, "the fixture", &job);
        let state = if broken.is_none() && supervisor.has_processes() {
            let (stop, stopper) = io::pipe().cannot("open a pipe for", &job.folder)?;
            State::Serving(
                stopper,
                workers::spawn(threads, move || supervisor.copy_output_until(stop.as_fd()).map(|()| supervisor))?,
            )
        } else if job.teardown.is_some() {
            State::Idle(supervisor)
        } else {
            return supervisor.finish().map(|_| (None, broken));
        };
        let live = Live { job, state };
        // Half a set-up may have taken something that only the teardown gives back.
        if broken.is_some() { live.tear_down().map(|_| (None, broken)) } else { Ok((Some(live), None)) }
    }

    pub fn tear_down(self) -> Result<Option<FixtureFailure>> {
        let mut supervisor = match self.state {
            State::Idle(supervisor) => supervisor,
            State::Serving(stopper, thread) => {
                drop(stopper);
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?
            }
        };
        supervisor.is_interruptible = false;
        let steps = Vec::from_iter(self.job.teardown.clone());
        let end = run_steps(&mut supervisor, &Process { steps, is_script: false, ..self.job.process.clone() }, None);
        supervisor.finish()?;
        Ok(failure_of(end?, "the teardown of", &self.job))
    }
}

type Once = Arc<OnceLock<Result<Option<FixtureFailure>>>>;

pub struct Fixtures<'r, 'e> {
    context: &'r RunContext<'r>,
    threads: &'r Scope<'r, 'e>,
    cached: Mutex<HashMap<PathBuf, Once>>,
    live: Mutex<Vec<Live<'r>>>,
}

impl<'r, 'e> Fixtures<'r, 'e> {
    pub fn new(context: &'r RunContext<'r>, threads: &'r Scope<'r, 'e>) -> Self {
        Fixtures { context, threads, cached: Mutex::default(), live: Mutex::default() }
    }

    /// Gives a case its fixtures. Those that the case must tear down go into `own`, also when a later one breaks.
    pub fn provide(&self, jobs: &[FixtureJob], own: &mut Vec<Live<'r>>) -> Result<Option<FixtureFailure>> {
        for job in jobs {
            let broken = match &job.copy {
                Some(copy) => self.provide_cached(job, copy, jobs)?,
                None => {
                    let (live, broken) = Live::set_up(job, self.context, self.threads)?;
                    own.extend(live);
                    broken
                }
            };
            if broken.is_some() {
                return Ok(broken);
            }
        }
        Ok(None)
    }

    fn provide_cached(&self, job: &FixtureJob, copy: &Path, all: &[FixtureJob]) -> Result<Option<FixtureFailure>> {
        let once = locked(&self.cached).entry(job.folder.clone()).or_default().clone();
        let broken = once.get_or_init(|| {
            let (live, broken) = Live::set_up(job, self.context, self.threads)?;
            locked(&self.live).extend(live);
            Ok(broken)
        });
        if let Some(broken) = broken.clone()? {
            return Ok(Some(broken));
        }
        Ok(copy_tree(&job.folder, copy, all)?.map(|special| {
            let reason = format!(
                "the fixture `{}` cannot be copied: {} is a socket, FIFO or device; set `cache = false`, or put it elsewhere",
                job.name,
                special.display()
            );
            FixtureFailure { reason, log: job.log(), is_interrupted: false }
        }))
    }

    /// Tears the cached fixtures down, the last first.
    pub fn tear_down(&self) -> Result<Vec<FixtureFailure>> {
        tear_down_all(std::mem::take(&mut locked(&self.live)))
    }
}

/// Every fixture gets its teardown, whatever became of the others'.
pub fn tear_down_all(live: Vec<Live<'_>>) -> Result<Vec<FixtureFailure>> {
    let outcomes: Vec<_> = live.into_iter().rev().map(Live::tear_down).collect();
    outcomes.into_iter().filter_map(Result::transpose).collect()
}

/// Returns the first entry that is neither a file, a folder nor a link.
fn copy_tree(from: &Path, to: &Path, all: &[FixtureJob]) -> Result<Option<PathBuf>> {
    let in_copy = |path: &Path| {
        let moved = |job: &FixtureJob| Some(files::resolve(job.copy.as_ref()?, path.strip_prefix(&job.folder).ok()?));
        all.iter().find_map(moved).unwrap_or_else(|| path.to_owned())
    };
    files::remove(to)?;
    for entry in Walk::new(from).entries() {
        let entry = entry?;
        let (source, copy) = (entry.path(), in_copy(entry.path()));
        match entry.file_type() {
            kind if kind.is_dir() => files::create_dir(&copy)?,
            kind if kind.is_file() => drop(std::fs::copy(source, &copy).cannot("copy to", &copy)?),
            // A link into an original would let one case change what the others get.
            kind if kind.is_symlink() => {
                files::symlink(&in_copy(&source.read_link().cannot("read", source)?), &copy).cannot("copy to", &copy)?
            }
            _ => return Ok(Some(source.to_owned())),
        }
    }
    Ok(None)
}
