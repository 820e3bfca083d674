//! Starts the workers of a run, and clears up after them.

use std::panic::AssertUnwindSafe;
use std::thread;

use xtask_base::{Diagnostic, Error, Result, workers};
use xtask_model::{Event, Task};
use xtask_process::running_time;

use super::attempt::Attempts;
use super::evidence::leftover_note;
use super::fixtures::Fixtures;
use super::run::Run;
use super::worker::Worker;

pub fn work(run: &Run<'_>) -> Result<()> {
    let (context, start) = (run.context, running_time());
    let report = |diagnostic| run.send(Event::Diagnostic(diagnostic));
    let worked = thread::scope(|fixture_threads| {
        let attempts = Attempts { run, fixtures: Fixtures::new(context, fixture_threads) };
        let mut worked = run_workers(&attempts);
        if worked.is_ok() && !run.scheduler.is_over() {
            worked = run.sessions.summaries.run(context, &|event| run.send(event));
        }
        match run.sessions.end_preloaders(context) {
            Ok(errors) => errors.into_iter().for_each(report),
            Err(error) => worked = worked.and(Err(error)),
        }
        for failure in attempts.fixtures.tear_down()? {
            report(Diagnostic::error(failure.reason).help(format!("its log is {}", failure.log.display())));
        }
        worked
    });
    run.fleet.close(true);
    if let Some(note) = leftover_note(&context.supervision.orphans.kill_strays()) {
        report(Diagnostic::warning(note));
    }
    if let Some(advice) = run.idle.advice(run.cases, running_time().duration_since(start)) {
        report(advice);
    }
    worked
}

fn run_workers(attempts: &Attempts<'_, '_, '_>) -> Result<()> {
    let run = attempts.run;
    thread::scope(|threads| {
        let mut running = Vec::new();
        for number in 0..run.settings.jobs.min(run.tasks.iter().map(Task::most_workers).sum()) {
            let started = workers::spawn(threads, move || {
                // If a worker fails, the others must not wait for a task that it will never finish.
                let worked = std::panic::catch_unwind(AssertUnwindSafe(|| Worker::work(number, attempts)));
                let worked = worked.unwrap_or_else(|_| Err(Error::usage("a worker thread panicked")));
                worked.inspect_err(|_| run.scheduler.stop())
            });
            running.push(started.inspect_err(|_| run.scheduler.stop())?);
        }
        for worker in running {
            worker.join().unwrap_or(Ok(()))?;
        }
        Ok(())
    })
}
