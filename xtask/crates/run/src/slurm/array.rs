//! Runs the shards of a plan as a Slurm job array, on nodes that share this machine's file system.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use xtask_base::{Error, Result, files, shell_line};
use xtask_model::{DONE_NAME, Record, SetAside};
use xtask_process::{interrupt, wait_readable};

use super::SlurmSettings;
use super::queue::{Job, JobState, Queue, Reply};
use super::shard_results::ShardResults;

const TICK: Duration = Duration::from_millis(250);
/// The controller is shared by the whole cluster.
const QUEUE_POLL: Duration = Duration::from_secs(2);
const MOST_UNANSWERED_POLLS: usize = 30;
/// NFS remembers for up to a minute that a name was absent.
const FILE_SYSTEM_DELAY: Duration = Duration::from_secs(75);

pub struct Array<'a> {
    pub settings: &'a SlurmSettings,
    pub run_dir: &'a Path,
    pub queue: Queue<'a>,
}

pub enum News {
    Submitted {
        job: String,
        shards: Vec<usize>,
        is_again: bool,
    },
    /// The job is over, and the results of these shards cannot be seen here yet.
    Awaited(Vec<usize>),
    /// A shard's result. After a resubmission it may come again.
    Result(usize, Box<Record>),
    /// What failed a shard, but belongs to no case.
    Problem(usize, String),
    SetAside(SetAside),
    Tick,
}

impl Array<'_> {
    /// Where the shards learn what has been built.
    pub fn builds_folder(&self) -> PathBuf {
        self.run_dir.join("attempt-1-builds")
    }

    /// Returns the logs of the shards that died twice.
    pub fn run(&self, hear: &mut dyn FnMut(News) -> Result<()>) -> Result<Vec<PathBuf>> {
        let mut unfinished: BTreeSet<usize> = (1..=self.settings.shards).collect();
        for attempt in 1..=2 {
            if unfinished.is_empty() || interrupt::requested() {
                break;
            }
            let job = self.queue.submit(&self.write_script(attempt)?, &unfinished, &self.settings.sbatch_flags)?;
            let submitted = hear(News::Submitted {
                job: job.id.clone() + &job.cluster.as_ref().map_or(String::new(), |cluster| format!(" on {cluster}")),
                shards: unfinished.iter().copied().collect(),
                is_again: attempt > 1,
            });
            let followed = submitted.and_then(|()| self.follow(&job, &mut unfinished, attempt, hear));
            if followed.is_err() || interrupt::requested() {
                self.queue.cancel(&job);
                return followed
                    .or_else(|error| if interrupt::requested() { Ok(()) } else { Err(error) })
                    .map(|()| Vec::new());
            }
        }
        Ok(unfinished.iter().map(|shard| self.folder(2, &shard.to_string()).with_added_extension("log")).collect())
    }

    fn folder(&self, attempt: usize, shard: &str) -> PathBuf {
        self.run_dir.join(format!("attempt-{attempt}-shard-{shard}"))
    }

    /// A task succeeds if its shard has finished, whatever the verdicts, so that Slurm can tell us which have died.
    fn write_script(&self, attempt: usize) -> Result<PathBuf> {
        let script = self.run_dir.join(format!("attempt-{attempt}.sh"));
        let word = |path: &Path| shell_line(&[path.to_string_lossy()]);
        let (before, after) = (shell_line(&self.settings.command.0), shell_line(&self.settings.command.1));
        let (itself, builds) = (word(&script), word(&self.builds_folder()));
        let folder = word(&self.folder(attempt, "")) + "$SLURM_ARRAY_TASK_ID";
        let (shards, patience) = (self.settings.shards, FILE_SYSTEM_DELAY.as_secs());
        let text = format!(
            "#!/bin/sh
# Slurm runs a copy of this script. Once the node sees the original, it sees what was written before.
waited=0
until [ -e {itself} ] || [ $((waited += 1)) -gt {patience} ]; do sleep 1; done
# When the job is cancelled, the shard needs time for its teardowns.
trap : INT TERM
{before} --as-slurm-task --slurm-builds {builds} --shard $SLURM_ARRAY_TASK_ID/{shards} --run-dir {folder} {after} \\
    >{folder}.log 2>&1
[ -e {folder}/{DONE_NAME} ] || {{ touch {folder}.dead; exit 1; }}
"
        );
        files::write_atomically(&script, text).map(|()| script)
    }

    /// Passes results on as they are written, until every shard is done or nothing more can come.
    fn follow(
        &self,
        job: &Job,
        unfinished: &mut BTreeSet<usize>,
        attempt: usize,
        hear: &mut dyn FnMut(News) -> Result<()>,
    ) -> Result<()> {
        let results_of = |shard: &usize| (*shard, ShardResults::new(self.folder(attempt, &shard.to_string())));
        let mut awaited: Vec<(usize, ShardResults)> = unfinished.iter().map(results_of).collect();
        let mut state = JobState { is_alive: true, ..JobState::default() };
        let (mut last_poll, mut unanswered, mut has_told) = (Instant::now(), 0, false);
        while !awaited.is_empty() && !interrupt::requested() {
            wait_readable([interrupt::wake()], TICK);
            if state.is_alive && last_poll.elapsed() >= QUEUE_POLL {
                match self.queue.state(job)? {
                    Reply::State(answer) => (state, unanswered) = (answer, 0),
                    Reply::Complaint(_) if unanswered < MOST_UNANSWERED_POLLS => unanswered += 1,
                    Reply::Complaint(why) => return Err(Error::missing(format!("squeue does not answer\n{why}"))),
                }
                last_poll = Instant::now();
            }
            for (shard, results) in &mut awaited {
                if pass_on(*shard, results, hear)? {
                    unfinished.remove(shard);
                }
            }
            awaited.retain(|(shard, _)| unfinished.contains(shard));
            hear(News::Tick)?;
            if state.is_alive {
                continue;
            }
            awaited.retain(|(shard, results)| !state.dead.contains(shard) && !results.has_died());
            if last_poll.elapsed() >= FILE_SYSTEM_DELAY {
                break;
            }
            if !awaited.is_empty() && !std::mem::replace(&mut has_told, true) {
                hear(News::Awaited(awaited.iter().map(|(shard, _)| *shard).collect()))?;
            }
        }
        Ok(())
    }
}

/// Tells what is new of a shard, and returns whether it is done.
fn pass_on(shard: usize, results: &mut ShardResults, hear: &mut dyn FnMut(News) -> Result<()>) -> Result<bool> {
    for record in results.new_passes() {
        hear(News::Result(shard, Box::new(record)))?;
    }
    let Some(whole) = results.whole()? else { return Ok(false) };
    for record in whole.records {
        hear(News::Result(shard, Box::new(record)))?;
    }
    for device in whole.set_aside {
        hear(News::SetAside(device))?;
    }
    for problem in whole.problems {
        hear(News::Problem(shard, problem))?;
    }
    Ok(true)
}
