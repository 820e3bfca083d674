//! `isolation = "session"`: one process for many tests, each with its own timeout.

use std::path::Path;

use xtask_base::{IoContext, Result, files};
use xtask_model::{Batch, BatchEnd, BatchWatcher, Batcher, NativeTest, Process};
use xtask_process::{End, Supervisor, Waited};

use super::split::{Phase, Splitter};
use super::{fates, flags};

/// Linux takes no word over 128 KiB, and a remote shell gets the whole command as one.
const LONGEST_FILTER_WORD: usize = 64 << 10;

pub struct Batches;

impl Batcher for Batches {
    fn template(&self, test: &NativeTest, process: &Process) -> Option<Process> {
        if flags::is_special(&test.id) || test.id.contains('?') || test.id.contains('\n') || flags::repeats(process) {
            return None;
        }
        let mut template = process.clone();
        flags::remove_what_a_batch_sets(&mut template);
        Some(template)
    }

    fn run(
        &self,
        supervisor: &mut Supervisor<'_>,
        batch: &Batch<'_>,
        watcher: &mut dyn BatchWatcher,
    ) -> Result<BatchEnd> {
        let (report, flag_file) = (batch.output.with_extension("json"), batch.output.with_extension("flags"));
        let words = command(batch, &report, &flag_file)?;
        let mut splitter = Splitter::new(batch, watcher, supervisor.follow())?;
        let end = follow(supervisor, &words, batch, &mut splitter);
        let leftovers = supervisor.finish()?;
        let end = end?;
        splitter.finish()?;
        let ended = fates::judge(batch, &splitter, &end, &report)?;
        files::remove(&report)?;
        files::remove(&flag_file)?;
        Ok(BatchEnd { leftovers, ..ended })
    }
}

fn command(batch: &Batch<'_>, report: &Path, flag_file: &Path) -> Result<Vec<String>> {
    let ids: Vec<&str> = batch.tests.iter().map(|it| it.test.id.as_str()).collect();
    let mut filter = format!("--gtest_filter={}", ids.join(":"));
    if filter.len() > LONGEST_FILTER_WORD {
        std::fs::write(flag_file, filter).cannot("write", flag_file)?;
        filter = format!("--gtest_flagfile={}", flag_file.display());
    }
    let mut words = batch.template.steps[0].clone();
    words.extend([filter, "--gtest_color=yes".to_owned(), format!("--gtest_output=json:{}", report.display())]);
    if let Some(seed) = batch.shuffle {
        // GoogleTest's seeds are 1 to 99,999.
        words.extend(["--gtest_shuffle".to_owned(), format!("--gtest_random_seed={}", seed % 99_999 + 1)]);
    }
    Ok(words)
}

fn follow(
    supervisor: &mut Supervisor<'_>,
    words: &[String],
    batch: &Batch<'_>,
    splitter: &mut Splitter<'_>,
) -> Result<End> {
    let child = match supervisor.spawn(words, batch.template.launch(), None) {
        Ok(child) => child,
        Err(why) => return Ok(End::NotStarted(why)),
    };
    let longest = batch.tests.iter().map(|it| it.timeout).max().unwrap_or_default();
    loop {
        let (phase, since) = (splitter.phase, splitter.since);
        let timeout = if let Phase::Testing(place) = phase { batch.tests[place].timeout } else { longest };
        match supervisor.wait(&child, since + timeout, timeout, None)? {
            Waited::Ended(end @ (End::TimedOut(_) | End::LogTooLarge(_))) => {
                splitter.overdue = Some(phase);
                return Ok(end);
            }
            Waited::Ended(end) => return Ok(end),
            _ => {}
        }
        let read = splitter.catch_up();
        if read.is_err() || splitter.is_done {
            supervisor.terminate(&child);
            return read.map(|()| End::Interrupted);
        }
        if splitter.since != since {
            supervisor.renew_log_limit();
        }
    }
}
