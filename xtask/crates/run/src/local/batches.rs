//! Cases whose driver runs many in one process: which of them go together, and the process that runs them.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use xtask_base::{Diagnostic, Key, Result, files};
use xtask_check::CaseEnd;
use xtask_model::{Batch, BatchEnd, BatchTest, Case, Event, Fate, Job, Kind, Placeholder, Process, report_path};
use xtask_process::running_time;

use super::batch_logs::BatchLogs;
use super::open_case::OpenCase;
use super::run::Run;
use crate::reading::Reading;
use crate::site::{Remains, Site, Trip};

/// After a batch of no more tests has failed as a whole, each runs alone.
const FEW: usize = 16;

/// The start and the duration of each test that began, by its place in the batch.
pub type Times = Vec<(usize, (Instant, Duration))>;

/// `cases` are of one suite, in the order of its listing.
pub fn groups_that_can_share<'p>(cases: Vec<OpenCase<'p>>, run: &Run<'p>) -> Vec<Vec<OpenCase<'p>>> {
    let mut groups: Vec<Vec<OpenCase<'p>>> = Vec::new();
    let mut group_of_key = HashMap::new();
    for open in cases {
        let group = key(&open, run).map_or(groups.len(), |key| *group_of_key.entry(key).or_insert(groups.len()));
        if group == groups.len() {
            // Serial cases keep their order, so none joins an earlier group than the last.
            if open.case.test.serial {
                group_of_key.retain(|_, kept| *kept == group);
            }
            groups.push(Vec::new());
        }
        groups[group].push(open);
    }
    groups
}

/// Cases with equal keys can share the process, the fixtures and the `%{tmp}` of the first.
fn key<'p>(OpenCase { case, job, .. }: &OpenCase<'p>, run: &Run<'p>) -> Option<String> {
    if job.collate.is_some() || !job.expectation.files.is_empty() {
        let why = "`%{collate}` and `expect.files` need a process for each test, so those tests do not share one";
        warn(run, case, why, None);
        return None;
    }
    let mut key = Key::ignoring(&run.planner.folder_of(case));
    key.add(&[&template(job)?]);
    for fixture in &job.fixtures {
        key.add(&[&shareable(fixture.process.clone(), job), &fixture.teardown]);
    }
    Some(key.finish())
}

fn template(job: &Job<'_>) -> Option<Process> {
    let native = job.native.as_ref()?;
    Some(shareable(native.driver.batcher()?.template(native.test, &job.process)?, job))
}

/// `process` less what differs from test to test without keeping them apart.
fn shareable(mut process: Process, job: &Job<'_>) -> Process {
    for (name, _) in job.native.iter().flat_map(|native| &native.test.params) {
        process.env.remove(&Placeholder::new(Kind::Param, name).variable());
    }
    if let Some(remote) = &mut process.remote {
        remote.set_paths_to_those_of([]);
    }
    Process { timeout: Duration::ZERO, inputs: Vec::new(), declares_inputs: false, ..process }
}

/// Runs the tests of `group` in one process. `trip` is that of the first test alone.
pub fn run_batch<'p>(
    run: &Run<'p>,
    group: &[OpenCase<'p>],
    site: &dyn Site,
    trip: Trip<'_>,
) -> Result<(Vec<Fate<CaseEnd>>, Times, Remains)> {
    let (first, context) = (&group[0], run.context);
    let batcher = first.job.native.as_ref().and_then(|native| native.driver.batcher());
    let (Some(batcher), Some(mut process), true) =
        (batcher, template(&first.job), run.batch_sizes.is_possible(first.case))
    else {
        return Ok((group.iter().map(|_| Fate::Alone).collect(), Times::new(), Remains::default()));
    };
    let folder = run.planner.run_dir.join(format!("batch-{}", run.batch_sizes.next_number()));
    let (log, report) = (folder.with_extension("log"), report_path(&folder));
    let tests =
        group.iter().filter_map(|open| Some(BatchTest { test: open.job.native.as_ref()?.test, log: &open.job.log }));
    let batch = Batch { tests: tests.collect(), folder: &folder, report: &report, shuffle: run.settings.shuffle };
    let mut reader = batcher.plan(&batch, &mut process);
    let mut logs = BatchLogs::new(group, run);
    process.timeout = logs.longest_timeout;
    let inputs = BTreeSet::from_iter(group.iter().flat_map(|open| &open.job.process.inputs));
    process.inputs = inputs.into_iter().cloned().collect();
    if let Some(remote) = &mut process.remote {
        remote.set_paths_to_those_of(group.iter().flat_map(|open| &open.job.process.remote));
    }
    files::create_dir(&folder)?;
    context.lay_out(&process)?;

    let started = running_time();
    let sent = &[trip.sent, std::slice::from_ref(&folder)].concat();
    let trip = Trip { process: &process, log: &log, report: Some(&report), sent, ..trip };
    let mut reading = Reading::new(&log, &mut *reader, &mut logs, context.supervision.logging.echo)?;
    let (end, remains) = site.run(&trip, Some(&mut reading))?;
    let (end, _) = reading.finish(end)?;
    let (times, BatchEnd { fates, trouble, is_opaque }) = (logs.finish(), reader.conclude(&end));
    let is_complete = fates.iter().all(|fate| matches!(fate, Fate::Settled(_)));
    let in_tests = is_complete.then(|| times.iter().map(|(_, (_, duration))| *duration).sum());
    run.batch_sizes.learn(first.case, group.len(), in_tests, running_time().duration_since(started), is_opaque);

    files::remove(&folder).and(files::remove(&report))?;
    let why = match trouble {
        _ if is_opaque => "its output does not show where tests start and end, so each gets a process of its own",
        Some(trouble) if remains.loss.is_none() => {
            &format!("tests that shared a process run again in smaller groups: {trouble}")
        }
        _ => return files::remove(&log).map(|()| (fates, times, remains)),
    };
    warn(run, first.case, why, Some(format!("that process's log is {}", log.display())));
    Ok((fates, times, remains))
}

fn warn<'p>(run: &Run<'p>, case: &Case<'p>, message: &str, help: Option<String>) {
    if let Some(suite) = run.batch_sizes.first_warning(case, message) {
        let warning = Diagnostic::warning(format!("{suite}: {message}"));
        run.send(Event::Diagnostic(help.into_iter().fold(warning, Diagnostic::help)));
    }
}

/// Groups for the cases of a batch of `size` that must run again. Each is smaller, so that there is an end to it.
pub fn smaller_groups<T>(size: usize, again: Vec<T>) -> Vec<Vec<T>> {
    let most = match again.len() {
        count if count < size => count,
        ..=FEW => 1,
        count => count.isqrt(),
    };
    let mut groups: Vec<Vec<T>> = Vec::new();
    for member in again {
        match groups.last_mut().filter(|group| group.len() < most) {
            Some(group) => group.push(member),
            None => groups.push(vec![member]),
        }
    }
    groups
}
