//! Runs the shards of a plan as a Slurm job array, on nodes that share this machine's file system.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use xtask_base::{Environment, Error, IoContext, Result, files, shell_line};
use xtask_model::{DONE_NAME, RESULTS_NAME, Record, Results, SetAside};
use xtask_process::{Helper, interrupt, read_output, wait_readable};

use super::SlurmSettings;

const TICK: Duration = Duration::from_millis(250);
/// The controller is shared by the whole cluster.
const QUEUE_POLL: Duration = Duration::from_secs(2);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
const MOST_UNANSWERED_POLLS: usize = 30;

pub struct Array<'a> {
    pub settings: &'a SlurmSettings,
    pub run_dir: &'a Path,
    pub environment: &'a Environment,
    /// The backends that this run has built. A shard that ran their builds too could relink what others are running.
    pub built: Vec<&'a str>,
}

pub enum News {
    Submitted {
        job: String,
        shards: Vec<usize>,
        is_again: bool,
    },
    /// A shard's result. After a resubmission it may come again.
    Result(usize, Box<Record>),
    /// What failed a shard, but belongs to no case.
    Problem(usize, String),
    SetAside(SetAside),
    Tick,
}

impl Array<'_> {
    /// Returns the logs of the shards that died twice.
    pub fn run(&self, hear: &mut dyn FnMut(News) -> Result<()>) -> Result<Vec<PathBuf>> {
        let mut unfinished: BTreeSet<usize> = (1..=self.settings.shards).collect();
        for attempt in 1..=2 {
            if unfinished.is_empty() || interrupt::requested() {
                break;
            }
            let job = self.submit(&unfinished, attempt)?;
            let submitted = hear(News::Submitted {
                job: job.clone(),
                shards: unfinished.iter().copied().collect(),
                is_again: attempt > 1,
            });
            let followed = submitted.and_then(|()| self.follow(&job, &mut unfinished, attempt, hear));
            if followed.is_err() || interrupt::requested() {
                // Helpers refuse to start after an interrupt.
                let _ = read_output("scancel".as_ref(), &[job]);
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

    fn helper(&self, name: &str) -> Result<Helper> {
        let program = self
            .environment
            .which(name)
            .ok_or_else(|| Error::missing(format!("--slurm needs {name}, which is not on PATH")))?;
        Ok(Helper::new(&program, self.environment, &std::env::current_dir().cannot("find", ".".as_ref())?))
    }

    fn submit(&self, shards: &BTreeSet<usize>, attempt: usize) -> Result<String> {
        let (before, after) = (shell_line(&self.settings.command.0), shell_line(&self.settings.command.1));
        let folder = shell_line(&[self.folder(attempt, "").to_string_lossy()]) + "$SLURM_ARRAY_TASK_ID";
        let mut flags =
            format!("--as-slurm-task --shard $SLURM_ARRAY_TASK_ID/{} --run-dir {folder}", self.settings.shards);
        for backend in &self.built {
            flags += &format!(" --slurm-built={backend}");
        }
        let script = self.run_dir.join(format!("attempt-{attempt}.sh"));
        files::write_atomically(&script, format!("#!/bin/sh\nexec {before} {flags} {after} >{folder}.log 2>&1\n"))?;
        let array = format!("--array={}", shards.iter().map(usize::to_string).collect::<Vec<_>>().join(","));
        let ours = ["--parsable", "--job-name=xtask", "--output=/dev/null", "--no-requeue", &array];
        let ran = self
            .helper("sbatch")?
            .args(ours)
            .args(&self.settings.sbatch_flags)
            .args([script])
            .capture(COMMAND_TIMEOUT)?;
        let job = ran
            .text
            .lines()
            .filter_map(|line| line.split(';').next())
            .rfind(|job| job.parse::<u64>().is_ok() && ran.succeeded());
        job.map(str::to_owned).ok_or_else(|| Error::missing(format!("sbatch refused the job\n{}", ran.last_words())))
    }

    /// Passes results on as they are written, until every shard is done or the job has left the queue.
    fn follow(
        &self,
        job: &str,
        unfinished: &mut BTreeSet<usize>,
        attempt: usize,
        hear: &mut dyn FnMut(News) -> Result<()>,
    ) -> Result<()> {
        let mut read_up_to = vec![0; self.settings.shards + 1];
        let (mut last_poll, mut unanswered) = (Instant::now(), 0);
        while !unfinished.is_empty() && !interrupt::requested() {
            wait_readable([interrupt::wake()], TICK);
            let mut has_left = false;
            if last_poll.elapsed() >= QUEUE_POLL {
                let queue = self
                    .helper("squeue")?
                    .args(["--noheader", "--format=%i", "--jobs", job])
                    .capture(COMMAND_TIMEOUT)?;
                has_left = if queue.succeeded() {
                    queue.text.trim().is_empty()
                } else {
                    queue.text.contains("Invalid job id")
                };
                (last_poll, unanswered) = (Instant::now(), if queue.succeeded() { 0 } else { unanswered + 1 });
                if unanswered > MOST_UNANSWERED_POLLS {
                    return Err(Error::missing(format!("squeue does not answer\n{}", queue.last_words())));
                }
            }
            for shard in unfinished.clone() {
                let folder = self.folder(attempt, &shard.to_string());
                if folder.join(DONE_NAME).exists() {
                    unfinished.remove(&shard);
                }
                // A shard that is cancelled calls its remaining cases skipped, which only a finished one may say.
                let is_done = !unfinished.contains(&shard);
                let mut from = if is_done { 0 } else { read_up_to[shard] };
                let records = new_records(&folder.join(RESULTS_NAME), &mut from);
                read_up_to[shard] = from;
                let trusted = records.into_iter().filter(|record| is_done || record.status.is_pass());
                for record in trusted {
                    hear(News::Result(shard, Box::new(record)))?;
                }
                if is_done {
                    let Results { problems, set_aside, .. } = Results::load(&folder)?;
                    for device in set_aside {
                        hear(News::SetAside(device))?;
                    }
                    for it in problems {
                        hear(News::Problem(shard, it))?;
                    }
                }
            }
            hear(News::Tick)?;
            if has_left {
                break;
            }
        }
        Ok(())
    }
}

fn new_records(path: &Path, offset: &mut u64) -> Vec<Record> {
    let Ok(mut reader) = std::fs::File::open(path).map(BufReader::new) else { return Vec::new() };
    let (mut records, mut line) = (Vec::new(), Vec::new());
    let _ = reader.seek(SeekFrom::Start(*offset));
    while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
        *offset += line.len() as u64;
        records.extend(serde_json::from_slice(&line).ok());
        line.clear();
    }
    records
}
