//! Learns from BAD and GOOD which failure to look for, and says of any commit whether it has that failure.

use std::collections::HashSet;
use std::path::Path;

use xtask_base::{Error, Exit, Result, abridged, coarse};
use xtask_check::{Status, is_part_of_cause};
use xtask_model::Record;
use xtask_plan::Selection;
use xtask_report::console::{self, BAD, GOOD, NOTICE, labelled};

use super::checkout::Range;
use super::shift::{Gauge, Turn};
use super::tally::{FIRM, Tally};
use super::today::Today;
use super::workspace::{Run, Workspace};

/// Of the cases that fail at BAD, so many are tried for one that GOOD passes.
const MOST_SUSPECTS: usize = 5;
/// The lead by which BAD's metric must be worse than GOOD's. Equal builds reach it less than one time in a hundred.
const LEAD_OF_SHIFT: usize = 10;
const LONGEST_REASON: usize = 200;

#[derive(Clone)]
pub enum Verdict {
    Good(String),
    Bad(Box<Failure>),
    Skip(String),
}

#[derive(Clone)]
pub struct Failure {
    pub record: Record,
    pub summary: String,
}

impl Verdict {
    /// As `git bisect` has it.
    pub fn name(&self) -> &'static str {
        match self {
            Verdict::Good(_) => "good",
            Verdict::Bad(_) => "bad",
            Verdict::Skip(_) => "skip",
        }
    }

    pub fn reason(&self) -> &str {
        match self {
            Verdict::Good(reason) | Verdict::Skip(reason) => reason,
            Verdict::Bad(failure) => &failure.summary,
        }
    }
}

/// What one run of the case shows.
#[derive(Clone)]
enum Seen {
    Pass,
    /// With its cause and, for a crash that has a stack, the project's innermost function.
    Failure(String, Option<String>),
    /// A metric on BAD's side.
    Worse,
    NoResult,
}

impl PartialEq for Seen {
    fn eq(&self, other: &Seen) -> bool {
        match (self, other) {
            (Seen::Failure(_, Some(one)), Seen::Failure(_, Some(other))) if one != other => false,
            (Seen::Failure(one, _), Seen::Failure(other, _)) => {
                is_part_of_cause(one, other) && is_part_of_cause(other, one)
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Seen {
    fn in_record(record: Option<&Record>) -> Seen {
        match record {
            Some(record) if record.status.is_pass() => Seen::Pass,
            Some(record) if record.status.is_failure() => Seen::failure_of(record),
            _ => Seen::NoResult,
        }
    }

    fn failure_of(record: &Record) -> Seen {
        let reason = || format!("{}: {}", record.status.name(), coarse(record.reason.as_deref().unwrap_or("")));
        // A hang is caught in another function each time.
        let frame = record.stack.iter().find(|frame| frame.own && record.status == Status::Crashed);
        Seen::Failure(record.cause.clone().unwrap_or_else(reason), frame.and_then(|it| it.function.clone()))
    }

    fn describe(&self) -> String {
        match self {
            Seen::Pass => "it passes".to_owned(),
            Seen::Failure(cause, None) => cause.clone(),
            Seen::Failure(cause, Some(function)) => format!("{cause}; in {function}"),
            Seen::Worse => "it is worse".to_owned(),
            Seen::NoResult => "the case is skipped, or has no result".to_owned(),
        }
    }
}

/// What repeated runs of the case show.
enum Settled {
    /// With the last run's record.
    On(Seen, Option<Box<Record>>),
    /// With what was seen how often.
    Unsteady(String),
    Impossible(Error),
}

enum Sought {
    /// Until BAD has shown its cause.
    Anything,
    Cause(Seen),
    /// A metric, and by how much it is worse at BAD than at GOOD.
    Shift(Gauge, f64),
}

pub struct Judge<'j> {
    pub today: &'j Today<'j>,
    range: &'j Range,
    pub workspace: Workspace<'j>,
    /// For a metric, GOOD's build.
    baseline: Workspace<'j>,
    id: String,
    sought: Sought,
    /// Whether the case really passes at GOOD. An expected failure is then no pass, since it may hide the one sought.
    must_pass: bool,
    /// The turns of the commit that was measured last.
    turns: Vec<Turn>,
    pub steps: Vec<(String, Verdict)>,
}

impl<'j> Judge<'j> {
    /// Fails unless some case fails at BAD and passes at GOOD.
    pub fn from_ends(today: &'j Today<'j>, range: &'j Range, folder: &Path) -> Result<Judge<'j>> {
        // Names of one length, since the length of a path can change a program's size and speed.
        let workspace = Workspace::create(today, folder.join("step"))?;
        let baseline = Workspace::create(today, folder.join("good"))?;
        let mut judge = Judge {
            today,
            range,
            workspace,
            baseline,
            id: String::new(),
            sought: Sought::Anything,
            must_pass: false,
            turns: Vec::new(),
            steps: Vec::new(),
        };
        let mut first_refusal = None;
        for suspect in judge.suspects()?.into_iter().take(MOST_SUSPECTS) {
            match judge.adopt(&suspect) {
                Ok(()) => return Ok(judge),
                Err(error) if error.exit == Exit::Usage => drop(first_refusal.get_or_insert(error)),
                Err(error) => return Err(error),
            }
        }
        Err(first_refusal.unwrap_or(judge.bad_passes()?))
    }

    /// The cases that fail at BAD. Those that fail at GOOD too come last.
    fn suspects(&mut self) -> Result<Vec<Record>> {
        let (range, selection) = (self.range, &self.today.request.selection);
        console::status("Checking", format!("BAD, {}", self.today.checkout.describe(&range.bad)?));
        let mut failures = Vec::new();
        // A failure may hide in one run.
        for _ in 0..FIRM {
            let results = match self.workspace.run(&range.bad, selection.clone())? {
                Run::Made(results) => results,
                Run::Impossible(error) => return Err(untestable("BAD", error)),
            };
            failures = Vec::from_iter(results.records.into_iter().filter(|record| record.status.is_failure()));
            if !failures.is_empty() {
                break;
            } else if let Some(problem) = results.problems.first() {
                let error = Error::usage(format!("no case fails at BAD, but: {problem}"));
                return Err(error.help(format!("the run is in {}", self.workspace.transcript().display())));
            }
        }
        if failures.len() > 1 {
            let failed_ids = failures.iter().map(|record| record.id.clone()).collect();
            let selection = Selection { failed_ids, keeps_only_failed: true, ..self.scope() };
            if let Run::Made(results) = self.workspace.run(&range.good, selection)? {
                let passes = results.records.iter().filter(|it| it.status.is_pass()).map(|it| &it.id);
                let passes = HashSet::<&String>::from_iter(passes);
                failures.sort_by_key(|record| !passes.contains(&record.id));
            }
        }
        Ok(failures)
    }

    fn bad_passes(&self) -> Result<Error> {
        let checkout = self.today.checkout;
        let mut error = Error::usage(format!("BAD passes: {}", checkout.describe(&self.range.bad)?));
        if checkout.has_changes()? {
            error = error.help("the checkout has changes that are not committed, so the failure may come from those");
        }
        error = error.help("an expected or known failure counts as a pass here; to seek one, take out its entry");
        Ok(error.help("for a failure that shows only now and then, pass --repeat N"))
    }

    /// Makes this case's failure the one to look for, if both ends bear it out.
    fn adopt(&mut self, suspect: &Record) -> Result<()> {
        (self.id, self.sought) = (suspect.id.clone(), Sought::Anything);
        self.steps.clear();
        if let Some(gauge) = Gauge::of(suspect)
            && self.adopt_shift(gauge)?
        {
            return Ok(());
        }
        let (range, id) = (self.range, &suspect.id);
        let (cause, record) = match self.settle(&range.bad, FIRM)? {
            Settled::On(cause @ Seen::Failure(..), Some(record)) => (cause, record),
            Settled::On(..) => return Err(self.bad_passes()?.help(format!("{id} failed once, but not again"))),
            Settled::Unsteady(runs) => {
                let error = Error::usage(format!("{id} is too flaky at BAD: {runs}"));
                return Err(error.help("pass --repeat N, so that a run fails if any of N attempts does"));
            }
            Settled::Impossible(error) => return Err(untestable("BAD", error)),
        };
        // The first failure may have been a flake in front of a metric's.
        if let (None, Some(gauge)) = (Gauge::of(suspect), Gauge::of(&record))
            && self.adopt_shift(gauge)?
        {
            return Ok(());
        }
        console::status("Seeking", format!("{id}: {}", cause.describe()));
        self.note(&range.bad, Verdict::Bad(Box::new(Failure { record: *record, summary: cause.describe() })))?;
        self.sought = Sought::Cause(cause);
        let settled = match self.settle(&range.good, FIRM)? {
            Settled::Impossible(error) => return Err(untestable("GOOD", error)),
            settled => settled,
        };
        let is_xfailed = matches!(&settled, Settled::On(_, Some(record)) if record.status == Status::Xfailed);
        let verdict = self.verdict_of(settled);
        self.note(&range.good, verdict.clone())?;
        match verdict {
            Verdict::Good(_) => {
                self.must_pass = !is_xfailed;
                Ok(())
            }
            Verdict::Bad(_) => Err(Error::usage(format!("{id} fails at GOOD too, with the same cause"))
                .help("name an earlier commit; or the cause is in no commit, but in a suite, an SDK or the machine")),
            Verdict::Skip(why) => {
                Err(Error::usage(format!("{id} does not pass at GOOD: {why}")).help("name a commit that passes"))
            }
        }
    }

    /// Returns false for a figure that never varies, such as a size. Its own limit then tells bad from good.
    fn adopt_shift(&mut self, gauge: Gauge) -> Result<bool> {
        let range = self.range;
        console::status("Building", format!("GOOD, to measure {} in turns with it", gauge.name));
        if let Run::Impossible(error) = self.baseline.run(&range.good, self.one_case())? {
            return Err(untestable("GOOD", error));
        }
        self.sought = Sought::Shift(gauge.clone(), 0.0);
        let settled = self.settle(&range.bad, LEAD_OF_SHIFT)?;
        self.sought = Sought::Anything;
        let is_exact = self.turns.len() > 1 && self.turns.iter().all(|turn| *turn == self.turns[0]);
        if is_exact && !gauge.lacks_known_value {
            return Ok(false);
        }
        let runs = match settled {
            Settled::On(Seen::Worse, _) if gauge.explains_failure(&self.turns) => {
                self.sought = Sought::Shift(gauge.clone(), gauge.median_worsening(&self.turns));
                console::status("Seeking", format!("{}: the move of {}", self.id, gauge.name));
                self.note(&range.bad, self.verdict_of(settled))?;
                self.note(&range.good, Verdict::Good("its build is the reference".to_owned()))?;
                return Ok(true);
            }
            Settled::Impossible(error) => return Err(untestable("BAD", error)),
            Settled::On(Seen::Worse | Seen::Pass, _) => gauge.describe(&self.turns),
            Settled::On(seen, _) => seen.describe(),
            Settled::Unsteady(runs) => runs,
        };
        Err(Error::usage(format!("{} is not clearly worse at BAD than at GOOD: {runs}", self.id))
            .help("name an earlier commit, raise `rounds`, or use a quieter machine"))
    }

    /// Runs the case at a commit until one result has this `lead`.
    pub fn judge(&mut self, commit: &str, lead: usize) -> Result<Verdict> {
        let settled = self.settle(commit, lead)?;
        let verdict = self.verdict_of(settled);
        self.note(commit, verdict.clone())?;
        Ok(verdict)
    }

    fn verdict_of(&self, settled: Settled) -> Verdict {
        let (seen, record) = match settled {
            Settled::On(seen, record) => (seen, record),
            Settled::Unsteady(runs) => return Verdict::Skip(format!("its results vary: {runs}")),
            Settled::Impossible(error) if error.exit == Exit::Build => {
                return Verdict::Skip(format!("it does not build: {}", error.message));
            }
            Settled::Impossible(error) => return Verdict::Skip(error.to_string()),
        };
        let mut summary = seen.describe();
        if let (Sought::Shift(gauge, whole), Seen::Pass | Seen::Worse) = (&self.sought, &seen) {
            summary = gauge.describe(&self.turns);
            // Where several commits share the move, none is to be blamed for all of it.
            let share = gauge.median_worsening(&self.turns) / whole;
            if (1.0 / 3.0..2.0 / 3.0).contains(&share) {
                return Verdict::Skip(format!("it lies between GOOD and BAD: {summary}"));
            }
        }
        match record {
            _ if seen == Seen::Pass => Verdict::Good(summary),
            Some(record) if self.is_sought(&seen) => Verdict::Bad(Box::new(Failure { record: *record, summary })),
            // Another failure may hide the one that is sought.
            _ if matches!(seen, Seen::Failure(..)) => Verdict::Skip(format!("it fails in another way: {summary}")),
            _ => Verdict::Skip(summary),
        }
    }

    fn is_sought(&self, seen: &Seen) -> bool {
        *seen == Seen::Worse || matches!(&self.sought, Sought::Cause(cause) if cause == seen)
    }

    fn settle(&mut self, commit: &str, lead: usize) -> Result<Settled> {
        self.turns.clear();
        let mut tally = Tally::new();
        while !tally.is_hopeless(lead) {
            // Each goes first in every other turn, since the second may find the caches warm.
            let is_good_first = self.turns.len().is_multiple_of(2);
            let mut good_figure = if is_good_first { self.measure_good()? } else { None };
            let record = match self.workspace.run(commit, self.one_case())? {
                Run::Made(results) => results.records.into_iter().find(|record| record.id == self.id),
                Run::Impossible(error) => return Ok(Settled::Impossible(error)),
            };
            if !is_good_first {
                good_figure = self.measure_good()?;
            }
            let seen = self.interpret(record.as_ref(), good_figure);
            // Nothing confirms a skip later on.
            let is_skip = seen != Seen::Pass && !self.is_sought(&seen);
            if tally.add(seen.clone(), if is_skip { FIRM } else { lead }) {
                return Ok(Settled::On(seen, record.map(Box::new)));
            }
        }
        let mut runs = tally.describe(Seen::describe);
        if let (Sought::Shift(gauge, _), false) = (&self.sought, self.turns.is_empty()) {
            runs += &format!("; {}", gauge.describe(&self.turns));
        }
        Ok(Settled::Unsteady(runs))
    }

    /// A metric's own verdict does not count, since it rests on a stored value or a bound.
    fn interpret(&mut self, record: Option<&Record>, good_figure: Option<f64>) -> Seen {
        let Sought::Shift(gauge, whole) = &self.sought else {
            let seen = match record {
                Some(record) if self.must_pass && record.status == Status::Xfailed => Seen::failure_of(record),
                _ => Seen::in_record(record),
            };
            // A case that is expected to fail today may well have passed once.
            let has_passed = record.is_some_and(|record| record.status == Status::Xpassed);
            let is_beside_the_point = matches!(&self.sought, Sought::Cause(cause) if *cause != seen);
            return if has_passed && is_beside_the_point { Seen::Pass } else { seen };
        };
        match (good_figure, record.and_then(|record| gauge.read(record))) {
            (Some(good), Some(own)) => {
                self.turns.push((good, own));
                if gauge.worsening((good, own)) > whole / 2.0 { Seen::Worse } else { Seen::Pass }
            }
            (None, _) => Seen::Failure(format!("GOOD's build gives no {}", gauge.name), None),
            (_, None) if record.is_some_and(|record| record.status.is_failure()) => Seen::in_record(record),
            (_, None) => Seen::NoResult,
        }
    }

    fn measure_good(&mut self) -> Result<Option<f64>> {
        let Sought::Shift(gauge, _) = &self.sought else { return Ok(None) };
        let Run::Made(results) = self.baseline.run(&self.range.good, self.one_case())? else { return Ok(None) };
        let record = results.records.iter().find(|it| it.id == self.id && it.status != Status::Skipped);
        Ok(record.and_then(|record| gauge.read(record)))
    }

    /// The user's selection, less what picks cases by their ids.
    fn scope(&self) -> Selection {
        let selection = self.today.request.selection.clone();
        Selection { shard: None, timings: None, keeps_only_failed: false, ..selection }
    }

    fn one_case(&self) -> Selection {
        Selection { filters: vec![self.id.clone()], exact: true, ..self.scope() }
    }

    fn note(&mut self, commit: &str, verdict: Verdict) -> Result<()> {
        let (style, label) = match verdict {
            Verdict::Good(_) => (GOOD, "Good"),
            Verdict::Bad(_) => (BAD, "Bad"),
            Verdict::Skip(_) => (NOTICE, "Skipped"),
        };
        let reason = abridged(verdict.reason().lines().next().unwrap_or_default(), LONGEST_REASON);
        console::err(labelled(style, label, &format!("{} ({reason})", self.today.checkout.describe(commit)?)));
        self.steps.push((commit.to_owned(), verdict));
        Ok(())
    }
}

fn untestable(end: &str, error: Error) -> Error {
    let what = if error.exit == Exit::Build { "does not build" } else { "cannot be tested" };
    Error { message: format!("{end} {what}: {}", error.message), ..error }
        .help("a commit has only its own files, and the checkout's manifest, suites, and known, golden and check files")
}
