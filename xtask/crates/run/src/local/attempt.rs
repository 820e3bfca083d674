//! One attempt at a group of cases: its devices, its fixtures, its process at a site, and the check for a failed device.

use xtask_base::{IoContext, Result, files};
use xtask_check::{Attempt, CaseEnd, Evidence, Fault, FixtureFailure, Obstacle, Status};
use xtask_coverage::Counter;
use xtask_model::{Event, Fate, Job};
use xtask_process::{End, interrupt, running_time};

use super::batches::run_batch;
use super::evidence::Examiner;
use super::finder::run_program;
use super::fixtures::{Fixtures, tear_down_all};
use super::found_cases::FoundCases;
use super::open_case::{Due, OpenCase};
use super::refusals::weigh_refusal;
use super::resources::Grant;
use super::run::Run;
use super::sessions::Sessions;
use crate::counting::Counted;
use crate::device::{Device, Lease};
use crate::loads::Traced;
use crate::reading::{PlainText, Reading};
use crate::site::{Debugger, Host, Loss, Remains, Site, Trip, Unpacking};
use crate::stacks::Stacked;

pub struct Attempts<'r, 'p, 'e> {
    pub run: &'r Run<'p>,
    pub fixtures: Fixtures<'r, 'e>,
}

/// The evidence on each case of a group.
#[derive(Default)]
struct Examined {
    fates: Vec<Fate<Evidence>>,
    loss: Option<Loss>,
    /// See [`Remains`].
    refusal: Option<String>,
    was_flashed: bool,
}

impl<'p> Attempts<'_, 'p, '_> {
    /// Returns a fate for each case. `next` is the test that is likely to follow in the same server.
    pub fn make(
        &self,
        group: &mut [OpenCase<'p>],
        granted: &Grant,
        lease: &mut Lease<'_>,
        sessions: &mut Sessions<'_>,
        next: Option<&str>,
    ) -> Result<Vec<Fate<Attempt>>> {
        let started = running_time();
        if let [open] = group
            && open.due == Due::First
        {
            self.run.send(Event::Started { case: open.place });
        }
        let fates = match self.prepare(group, granted, lease, sessions)? {
            Some(obstacle) => for_one(group, Attempt::Prevented(obstacle)),
            None => {
                let mut examined = self.run_with_fixtures(group, lease.device().as_deref(), sessions, next)?;
                let (refusal, was_flashed) = (examined.refusal.take(), examined.was_flashed);
                let mut fates = self.discount_failed_device(examined, group, lease, sessions)?;
                if let [Fate::Settled(attempt)] = &mut fates[..] {
                    weigh_refusal(refusal, was_flashed, attempt, &mut group[0], lease);
                }
                fates
            }
        };
        if let [open] = group {
            open.latest_time = (started, running_time().duration_since(started));
        }
        Ok(fates)
    }

    /// Gives the cases sound devices and fresh folders, unless something keeps them from starting.
    fn prepare(
        &self,
        group: &mut [OpenCase<'p>],
        granted: &Grant,
        lease: &mut Lease<'_>,
        sessions: &mut Sessions<'_>,
    ) -> Result<Option<Obstacle>> {
        let (first, release) = (&group[0], &mut || sessions.release_devices());
        if let Some(obstacle) = self.run.failed_prerequisite(first.case) {
            return Ok(Some(obstacle));
        }
        if first.due == Due::AgainElsewhere {
            lease.move_on(&[first.slots.clone(), first.refusing_slots()].concat(), first.past.taken_down(), release)?;
        }
        if let Some(why) = lease.make_ready(first.past.taken_down(), release, self.run.context)? {
            return Ok(Some(Obstacle::NoDevice(why)));
        }
        if let Some(tmp) = &first.job.process.tmp
            && first.has_run
        {
            files::remove(tmp)?;
        }
        let slots = lease.slots();
        for open in group {
            open.has_run = true;
            open.use_devices(&slots, self.run.planner)?;
            if let Some(native) = &open.job.native {
                native.driver.hand_out(native.test, granted, &mut open.job.process);
            }
            if let Some(folder) = &open.job.collate {
                files::remove(folder).and_then(|()| files::create_dir(folder))?;
            }
        }
        Ok(None)
    }

    /// A group shares the fixtures of its first case.
    fn run_with_fixtures(
        &self,
        group: &mut [OpenCase<'p>],
        device: Option<&Device>,
        sessions: &mut Sessions<'_>,
        next: Option<&str>,
    ) -> Result<Examined> {
        let counter = self.run.context.counter;
        if let Some(counter) = counter {
            for fixture in &group[0].job.fixtures {
                counter.open(&Counter::folder_beside(&fixture.folder), group.iter().map(|open| open.place))?;
            }
        }
        let mut own_fixtures = Vec::new();
        let examined =
            self.fixtures.provide(&group[0].job.fixtures, &mut own_fixtures).and_then(|failure| match failure {
                Some(failure) => Ok(Examined { fates: for_one(group, failure.into()), ..Examined::default() }),
                None => self.run_process(group, device, sessions, next),
            });
        let failed_teardown: Option<FixtureFailure> = tear_down_all(own_fixtures)?.into_iter().next();
        if let Some(counter) = counter {
            for fixture in group[0].job.fixtures.iter().filter(|fixture| fixture.copy.is_none()) {
                counter.close(&Counter::folder_beside(&fixture.folder))?;
            }
        }
        let mut examined = examined?;
        match &mut examined.fates[..] {
            [Fate::Settled(evidence)] => evidence.failed_teardown = failed_teardown,
            fates if failed_teardown.is_some() => fates.fill_with(|| Fate::Alone),
            _ => {}
        }
        Ok(examined)
    }

    fn run_process(
        &self,
        group: &mut [OpenCase<'p>],
        device: Option<&Device>,
        sessions: &mut Sessions<'_>,
        next: Option<&str>,
    ) -> Result<Examined> {
        let (mut found_cases, mut tally) = (group[0].found.take(), None);
        let (run, job) = (self.run, &group[0].job);
        run.context.lay_out(&job.process)?;
        let fixtures = job.fixtures.iter().map(|fixture| fixture.copy.as_ref().unwrap_or(&fixture.folder).clone());
        let trip = Trip {
            sent: &Vec::from_iter(fixtures),
            returned: &Vec::from_iter(job.process.tmp.iter().chain(&job.collate).cloned()),
            report: job.native.as_ref().map(|native| native.report.as_path()),
            libraries: &job.libraries,
            keeps_children: job.native.as_ref().is_some_and(|native| native.test.schedule.keeps_children),
            ..Trip::of(&job.process, &job.log)
        };
        let is_debugged = run.settings.debug_wrapper.is_some();
        let (session, found) = if is_debugged { (None, None) } else { (job.session(), job.found.as_ref()) };
        let (ends, times, remains) = if group.len() > 1 {
            run_batch(run, group, &*self.counted_site(group, device), trip)?
        } else if let Some(found) = found {
            let cases = found_cases.get_or_insert_with(|| Box::new(FoundCases::new(group[0].place, run)));
            let (end, remains, counted) =
                run_program(run, &group[0], found, cases, &self.unpacking_site(&group[0], device), trip)?;
            tally = Some(counted);
            (vec![Fate::Settled(CaseEnd::Process(end))], Vec::new(), remains)
        } else if let Some(session) = session {
            let (end, remains) = sessions.run(group[0].place, job, session, next)?;
            (vec![Fate::Settled(end)], Vec::new(), remains)
        } else {
            let (end, remains) = self.run_plainly(&group[0], device, &trip)?;
            (vec![Fate::Settled(CaseEnd::Process(end))], Vec::new(), remains)
        };
        let (is_served, loss) = (session.is_some(), remains.loss.clone());
        let (refusal, was_flashed) = (remains.refusal.clone(), remains.was_flashed);
        let mut examiner = Examiner::new(run, job, device, remains);
        group[0].found = found_cases;
        for (place, time) in times {
            group[place].latest_time = time;
        }
        let mut fates = Vec::with_capacity(group.len());
        for (open, end) in group.iter_mut().zip(ends) {
            fates.push(end.try_map(|end| examiner.examine(open, end, tally.take()))?);
        }
        if let [Fate::Settled(evidence)] = &mut fates[..]
            && is_served
            && (evidence.has_fault() || evidence.verdict.status == Status::Xfailed)
            && let Some(line) = sessions.close_if_broken(&group[0].job)?
        {
            evidence.notes.push(format!("its process is not used again, because of: {}", line.trim()));
        }
        Ok(Examined { fates, loss, refusal, was_flashed })
    }

    fn run_plainly(&self, open: &OpenCase<'_>, device: Option<&Device>, trip: &Trip<'_>) -> Result<(End, Remains)> {
        let (site, endings) = (self.unpacking_site(open, device), &open.job.expectation.endings);
        if endings.is_empty() || self.run.settings.debug_wrapper.is_some() {
            return site.run(trip, None);
        }
        let (reader, listener, echo) = (&mut PlainText, &mut PlainText, self.run.context.supervision.logging.echo);
        let mut reading = Reading::new(trip.log, reader, listener, echo)?.ending_at(endings);
        let (end, remains) = site.run(trip, Some(&mut reading))?;
        Ok((reading.finish(end)?.0, remains))
    }

    fn unpacking_site<'s>(&'s self, open: &OpenCase<'_>, device: Option<&'s Device>) -> Unpacking<'s> {
        let site = self.counted_site(std::slice::from_ref(open), device);
        Unpacking { site, tmp: self.run.planner.folder_of(open.case) }
    }

    fn counted_site<'s>(&'s self, group: &[OpenCase<'_>], device: Option<&'s Device>) -> Box<dyn Site + 's> {
        let site = self.site_of(&group[0], device);
        let Some(counter) = self.run.context.counter else { return site };
        let folder = Counter::folder_beside(&self.run.planner.folder_of(group[0].case));
        Box::new(Counted { site, counter, folder, cases: group.iter().map(|open| open.place).collect() })
    }

    fn site_of<'s>(&'s self, open: &OpenCase<'_>, device: Option<&'s Device>) -> Box<dyn Site + 's> {
        let (context, job) = (self.run.context, &open.job);
        if job.process.is_flashed()
            && let Some(console) = device.and_then(|device| device.console(context))
        {
            return Box::new(console);
        }
        match (device, &self.run.settings.debug_wrapper) {
            (Some(device), _) if job.process.remote.is_some() => {
                Box::new(device.shell(&self.run.fleet.finder, context))
            }
            (_, Some(wrapper)) => Box::new(Debugger { wrapper, context }),
            _ if self.run.stacks.why_not(open.case, job, self.run.planner).is_none() => {
                Box::new(Traced(Stacked(Host(context), context.environment), context.environment))
            }
            _ => Box::new(Traced(Host(context), context.environment)),
        }
    }

    /// If a device has failed, only the evidence of a plain pass counts.
    fn discount_failed_device(
        &self,
        Examined { fates, loss, .. }: Examined,
        group: &[OpenCase<'p>],
        lease: &mut Lease<'_>,
        sessions: &mut Sessions<'_>,
    ) -> Result<Vec<Fate<Attempt>>> {
        let is_sure = |(open, fate): (&OpenCase<'_>, &Fate<Evidence>)| match fate {
            Fate::Settled(evidence) => is_plain_pass(evidence, &open.job),
            _ => false,
        };
        let mut fault = None;
        if !group.iter().zip(&fates).all(is_sure) && !interrupt::requested() {
            fault = lease.find_fault(loss.as_ref(), &mut || sessions.release_devices(), self.run.context)?;
        }
        let mut attempts = Vec::with_capacity(group.len());
        for (open, fate) in group.iter().zip(fates) {
            attempts.push(match (fate, &fault) {
                (Fate::Settled(evidence) | Fate::Unconfirmed(evidence), Some(fault))
                    if !is_plain_pass(&evidence, &open.job) =>
                {
                    Fate::Settled(Attempt::Lost(keep_lost_log(fault.clone(), &evidence, open)?))
                }
                (fate, _) => fate.try_map(|evidence| Ok::<_, xtask_base::Error>(Attempt::Made(Box::new(evidence))))?,
            });
        }
        Ok(attempts)
    }
}

/// What has kept a group from running is settled for one case at a time.
fn for_one<T>(group: &[OpenCase<'_>], result: T) -> Vec<Fate<T>> {
    if group.len() == 1 { vec![Fate::Settled(result)] } else { group.iter().map(|_| Fate::Alone).collect() }
}

/// A dead device also brings about an expected failure, a skip, and an exit code that a case asks for.
fn is_plain_pass(evidence: &Evidence, job: &Job<'_>) -> bool {
    let has_only_passes = evidence.tally.as_ref().is_none_or(|tally| tally.passes == tally.results);
    evidence.verdict.status == Status::Passed
        && has_only_passes
        && !evidence.has_fault()
        && job.expectation.exit.accepts(0)
}

fn keep_lost_log(mut fault: Fault, evidence: &Evidence, open: &OpenCase<'_>) -> Result<Fault> {
    let log = &open.job.log;
    if fault.had_started && evidence.log.as_ref() == Some(log) {
        let kept = log.with_extension(format!("lost{}.log", open.past.taken_down().len() + 1));
        std::fs::rename(log, &kept).cannot("write", &kept)?;
        fault.log = Some(kept);
    }
    Ok(fault)
}
