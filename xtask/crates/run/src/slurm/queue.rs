//! Slurm's own commands: submits a job, asks what became of its tasks, and cancels it.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use xtask_base::{Environment, Error, IoContext, Result};
use xtask_process::{Helper, read_output};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
const BAD_ENDS: [&str; 8] =
    ["BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"];

pub struct Job {
    pub id: String,
    /// After `--clusters`, the one that took it. The others know no such job, or another of that id.
    pub cluster: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct JobState {
    /// Whether a task is still waiting or running.
    pub is_alive: bool,
    /// The tasks that are known to have ended badly. Slurm forgets a task some minutes after its end.
    pub dead: BTreeSet<usize>,
}

/// What `squeue` says about a job.
pub enum Reply {
    State(JobState),
    Complaint(String),
}

pub struct Queue<'q>(pub &'q Environment);

impl Queue<'_> {
    pub fn submit(&self, script: &Path, tasks: &BTreeSet<usize>, flags: &[String]) -> Result<Job> {
        let array = format!("--array={}", Vec::from_iter(tasks.iter().map(usize::to_string)).join(","));
        let ours = ["--parsable", "--job-name=xtask", "--output=/dev/null", "--no-requeue", &array];
        let sbatch = self.helper("sbatch")?.without_env("SBATCH_WAIT");
        let ran = sbatch.args(ours).args(flags).args([script]).capture(COMMAND_TIMEOUT)?;
        let answer = if ran.succeeded() { ran.text.as_str() } else { "" };
        for line in answer.lines().rev() {
            let mut parts = line.trim().split(';').map(str::to_owned);
            if let Some(id) = parts.next().filter(|id| id.parse::<u64>().is_ok()) {
                return Ok(Job { id, cluster: parts.next() });
            }
        }
        Err(Error::missing(format!("sbatch refused the job\n{}", ran.last_words())))
    }

    pub fn state(&self, job: &Job) -> Result<Reply> {
        let squeue = self.inherited("SQUEUE_").fold(self.helper("squeue")?, Helper::without_env);
        let flags = ["--noheader", "--all", "--array", "--states=all", "--format=%i %T", "--jobs", &job.id];
        let ran = squeue.args(flags).args(job.cluster_flag()).capture(COMMAND_TIMEOUT)?;
        Ok(if ran.succeeded() {
            Reply::State(read_state(&job.id, &ran.text))
        } else if ran.text.contains("Invalid job id") {
            Reply::State(JobState::default())
        } else {
            Reply::Complaint(ran.last_words())
        })
    }

    pub fn cancel(&self, job: &Job) {
        let mut words = Vec::from_iter(self.inherited("SCANCEL_").flat_map(|name| ["-u", name]).map(str::to_owned));
        words.push("scancel".to_owned());
        words.extend(job.cluster_flag());
        words.push(job.id.clone());
        // A helper would refuse to start after an interrupt.
        let _ = read_output("env".as_ref(), &words);
    }

    /// People set these to filter what the commands see, which would hide our job from them.
    fn inherited(&self, prefix: &str) -> impl Iterator<Item = &str> {
        self.0.variables.keys().filter_map(|name| name.to_str()).filter(move |name| name.starts_with(prefix))
    }

    fn helper(&self, name: &str) -> Result<Helper> {
        let missing = || Error::missing(format!("--slurm needs {name}, which is not on PATH"));
        let folder = std::env::current_dir().cannot("find", ".".as_ref())?;
        Ok(Helper::new(&self.0.which(name).ok_or_else(missing)?, self.0, &folder))
    }
}

impl Job {
    fn cluster_flag(&self) -> Option<String> {
        self.cluster.as_ref().map(|cluster| format!("--clusters={cluster}"))
    }
}

/// Warnings and a cluster's name may stand among the tasks' lines.
fn read_state(job: &str, text: &str) -> JobState {
    let mut state = JobState::default();
    for line in text.lines() {
        let mut words = line.split_whitespace();
        let Some(task) = words.next().and_then(|id| id.strip_prefix(job)) else { continue };
        match words.next() {
            Some("COMPLETED") => {}
            Some(end) if BAD_ENDS.contains(&end) => {
                state.dead.extend(task.strip_prefix('_').and_then(|task| task.parse::<usize>().ok()));
            }
            _ => state.is_alive = true,
        }
    }
    state
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_about_an_unfinished_task_keeps_the_job_alive() {
        let ended = "CLUSTER: npu\nsqueue: warning: slow\n77_1 COMPLETED\n77_2 TIMEOUT\n";
        assert_eq!(read_state("77", ended), JobState { is_alive: false, dead: [2].into() });
        assert!(read_state("77", &format!("{ended}77_3 COMPLETING\n")).is_alive);
    }
}
