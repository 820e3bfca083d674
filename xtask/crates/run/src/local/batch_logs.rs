//! Listens to the reader of a batch: writes each test's log, times the test, and shows it as running.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::time::{Duration, Instant};

use xtask_base::{IoContext, Result};
use xtask_model::{Event, Heard};
use xtask_process::running_time;

use super::batches::Times;
use super::open_case::OpenCase;
use super::run::Run;
use crate::reading::{Listener, Order, Output};

pub struct BatchLogs<'b, 'p> {
    group: &'b [OpenCase<'p>],
    run: &'b Run<'p>,
    /// For what the process does outside its tests.
    pub longest_timeout: Duration,
    /// The log that was written last, with its test's place.
    open_log: Option<(usize, BufWriter<File>)>,
    has_log: Vec<bool>,
    running: Option<(usize, Instant)>,
    times: Times,
}

impl<'b, 'p> BatchLogs<'b, 'p> {
    pub fn new(group: &'b [OpenCase<'p>], run: &'b Run<'p>) -> Self {
        let longest_timeout = group.iter().map(|open| open.job.process.timeout).max().unwrap_or_default();
        let has_log = vec![false; group.len()];
        BatchLogs { group, run, longest_timeout, open_log: None, has_log, running: None, times: Times::new() }
    }

    pub fn finish(mut self) -> Times {
        self.end_test();
        self.times
    }

    fn end_test(&mut self) {
        if let Some((test, started)) = self.running.take() {
            self.times.push((test, (started, running_time().duration_since(started))));
            self.run.send(Event::Paused { case: self.group[test].place });
        }
    }

    fn write(&mut self, test: usize, range: Range<u64>, output: &Output) -> io::Result<()> {
        if self.open_log.as_ref().is_none_or(|(open, _)| *open != test) {
            self.open_log.take().map_or(Ok(()), |(_, mut log)| log.flush())?;
            let (path, is_new) = (&self.group[test].job.log, !std::mem::replace(&mut self.has_log[test], true));
            let file = if is_new { File::create(path) } else { File::options().append(true).open(path) };
            self.open_log = Some((test, BufWriter::new(file?)));
        }
        self.open_log.as_mut().map_or(Ok(()), |(_, log)| output.copy(range, log))
    }

    /// Whether the process should end after this test's failure.
    fn is_fatal(&self, test: usize) -> bool {
        let job = &self.group[test].job;
        // Only a verdict counts towards `--max-fail`, and that waits for the end of the process.
        let may_end_run = self.run.settings.max_fail.is_some() && job.expectation.xfail.is_none();
        // A log that cannot be read will fail its case.
        may_end_run || !matches!(job.expectation.breaks_process(&job.log, ""), Ok(None))
    }
}

impl Listener for BatchLogs<'_, '_> {
    fn hear(&mut self, heard: Heard, output: &Output) -> Result<Order> {
        Ok(match heard {
            Heard::Began(test) => {
                self.running = Some((test, running_time()));
                self.run.send(Event::Started { case: self.group[test].place });
                Order::Allow(self.group[test].job.process.timeout)
            }
            Heard::Text(Some(test), range) | Heard::Shared(test, range) => {
                self.write(test, range, output).cannot("write", &self.group[test].job.log)?;
                Order::GoOn
            }
            Heard::Text(None, _) | Heard::Found(_) | Heard::LastLine | Heard::Done(_) => Order::GoOn,
            Heard::Ended { test, has_failed } => {
                self.end_test();
                self.pause()?;
                if has_failed && self.is_fatal(test) { Order::Stop } else { Order::Allow(self.longest_timeout) }
            }
            Heard::Interlude => Order::Allow(self.longest_timeout),
            Heard::Stop => Order::Stop,
        })
    }

    fn pause(&mut self) -> Result<()> {
        let Some((test, log)) = &mut self.open_log else { return Ok(()) };
        log.flush().cannot("write", &self.group[*test].job.log)
    }
}
