//! One case over the points of a series: since when it fails, how often it flakes, and what it measured.

use std::collections::BTreeMap;

use serde::Serialize;

use super::entry::{CaseEntry, MetricEntry};
use super::series::Point;

/// A case's result in one run. A plain pass has no details.
pub struct Sighting {
    pub run: u32,
    pub details: Option<Box<CaseEntry>>,
}

/// The same, once the runs are in order.
pub struct Placed<'p> {
    pub point: usize,
    pub order: usize,
    pub seed: u64,
    pub details: Option<&'p CaseEntry>,
}

/// How a case did at one point.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Passed,
    /// It both passed and failed with one seed.
    Flaky,
    /// With some seed it never passed.
    Failed,
    /// The same, as expected or known.
    Known,
    /// Something kept it from running.
    Blocked,
}

/// What a case's marks come to, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Failing,
    Blocked,
    Flaky,
    /// It has failed at some commits, and passes again.
    Fixed,
    Known,
    Passing,
}

#[derive(Serialize)]
pub struct CaseTrend {
    pub id: String,
    pub standing: Standing,
    /// One for each point, and none where the case was not run.
    pub marks: Vec<Option<Mark>>,
    /// The latest point that has a mark.
    pub last: usize,
    /// The latest stretch of failures.
    pub failure: Option<Stretch>,
    /// How many such stretches there were.
    pub breaks: usize,
    /// The failed attempts, among all `attempts`, at the commits and seeds with which it also passed.
    pub flakes: u64,
    pub attempts: u64,
    pub first_flake: Option<usize>,
    /// The attempts of the stretches that ended. With one attempt at each commit, these may be flakes too.
    pub past_failures: u64,
    /// The latest reason why it failed, or could not run.
    pub cause: Option<String>,
}

/// Points at which a case failed, with no pass between them.
#[derive(Serialize)]
pub struct Stretch {
    /// The last point before them at which it passed.
    pub passed_before: Option<usize>,
    pub first: usize,
    /// The first point after them at which it passed.
    pub passed_after: Option<usize>,
    /// How many attempts failed in it.
    pub attempts: u64,
    /// From where it has its latest cause.
    pub cause_since: usize,
    /// The seed of its first failure, unless it is known to have passed with that seed at the point before.
    pub other_seed: Option<u64>,
    /// The seed of its last failure, until it has passed with that seed.
    pub unpassed_seed: Option<u64>,
}

/// A case's attempts with one seed at one point.
#[derive(Default)]
struct Tally<'t> {
    attempts: u64,
    failures: u64,
    latest_failure: Option<&'t CaseEntry>,
}

impl Placed<'_> {
    pub fn has_only_passes(&self) -> bool {
        self.details.is_none_or(|it| it.attempts > 0 && it.failures == 0)
    }
}

fn tallies_by_seed<'t>(at_point: &[Placed<'t>]) -> BTreeMap<u64, Tally<'t>> {
    let mut tallies = BTreeMap::<u64, Tally<'t>>::new();
    for placed in at_point {
        let (attempts, failures) = placed.details.map_or((1, 0), |it| (it.attempts, it.failures.min(it.attempts)));
        if attempts > 0 {
            let tally = tallies.entry(placed.seed).or_default();
            tally.attempts += u64::from(attempts);
            tally.failures += u64::from(failures);
            if failures > 0 {
                tally.latest_failure = placed.details;
            }
        }
    }
    tallies
}

impl CaseTrend {
    /// `placed` is in order, and not empty.
    pub(super) fn of(id: String, placed: &[Placed<'_>], points: &[Point]) -> CaseTrend {
        let mut trend = CaseTrend {
            id,
            standing: Standing::Passing,
            marks: vec![None; points.len()],
            last: 0,
            failure: None,
            breaks: 0,
            flakes: 0,
            attempts: 0,
            first_flake: None,
            past_failures: 0,
            cause: None,
        };
        // The latest point at which it passed, and the seeds there.
        let mut passed: Option<(usize, Vec<u64>)> = None;
        // The latest mark of a commit. A pass with uncommitted changes mends no commit.
        let mut committed = None;
        let mut obstacle = None;
        for at_point in placed.chunk_by(|one, other| one.point == other.point) {
            let (point, tallies) = (at_point[0].point, tallies_by_seed(at_point));
            let is_dirty = points[point].dirty;
            let mut mark = Mark::Passed;
            for tally in tallies.values().filter(|tally| tally.failures < tally.attempts) {
                if tally.failures > 0 {
                    mark = Mark::Flaky;
                }
                // Edited code says nothing of how often the committed code flakes.
                if !is_dirty {
                    trend.attempts += tally.attempts;
                    trend.flakes += tally.failures;
                }
            }
            if mark == Mark::Flaky && !is_dirty {
                trend.first_flake.get_or_insert(point);
            }
            let failed = tallies.iter().find(|(_, tally)| tally.failures == tally.attempts);
            if let Some((seed, Tally { attempts, latest_failure: Some(failure), .. })) = failed {
                mark = if failure.known { Mark::Known } else { Mark::Failed };
                trend.note_failure(point, *seed, *attempts, failure, passed.as_ref());
            } else if tallies.is_empty() {
                mark = Mark::Blocked;
                obstacle = at_point.last().and_then(|it| it.details?.cause.clone());
            } else if !is_dirty {
                if let Some(stretch) = trend.failure.as_mut().filter(|stretch| stretch.passed_after.is_none()) {
                    stretch.passed_after = Some(point);
                    trend.past_failures += stretch.attempts;
                }
                if let Some(stretch) = &mut trend.failure {
                    stretch.unpassed_seed.take_if(|seed| tallies.contains_key(seed));
                }
                passed = Some((point, tallies.keys().copied().collect()));
            }
            if !is_dirty && mark != Mark::Blocked {
                committed = Some(mark);
            }
            (trend.marks[point], trend.last) = (Some(mark), point);
        }
        trend.standing = match (trend.marks[trend.last], committed) {
            (Some(Mark::Failed), _) => Standing::Failing,
            (Some(Mark::Known), _) => Standing::Known,
            (_, Some(Mark::Failed)) => Standing::Failing,
            (Some(Mark::Blocked), _) => Standing::Blocked,
            (_, Some(Mark::Known)) => Standing::Known,
            (Some(Mark::Flaky), _) => Standing::Flaky,
            _ if trend.is_unsteady() => Standing::Flaky,
            _ if trend.breaks > 0 => Standing::Fixed,
            _ => Standing::Passing,
        };
        if trend.standing == Standing::Blocked {
            trend.cause = obstacle;
        }
        trend
    }

    fn note_failure(
        &mut self,
        point: usize,
        seed: u64,
        attempts: u64,
        failure: &CaseEntry,
        passed: Option<&(usize, Vec<u64>)>,
    ) {
        match &mut self.failure {
            Some(stretch) if stretch.passed_after.is_none() => {
                stretch.attempts += attempts;
                stretch.unpassed_seed = Some(seed);
                if failure.cause != self.cause {
                    stretch.cause_since = point;
                }
            }
            _ => {
                self.breaks += 1;
                self.failure = Some(Stretch {
                    passed_before: passed.map(|(point, _)| *point),
                    first: point,
                    passed_after: None,
                    attempts,
                    cause_since: point,
                    other_seed: passed.is_some_and(|(_, seeds)| !seeds.contains(&seed)).then_some(seed),
                    unpassed_seed: Some(seed),
                });
            }
        }
        self.cause.clone_from(&failure.cause);
    }

    /// With one attempt at each commit, a flake looks like a break that the next commit mends. So two of those count.
    pub fn is_unsteady(&self) -> bool {
        let is_failing = self.failure.as_ref().is_some_and(|stretch| stretch.passed_after.is_none());
        self.flakes > 0 || self.breaks - usize::from(is_failing) > 1
    }

    /// The most that its attempts can have failed by chance, as a share of them.
    pub fn flake_share(&self) -> f64 {
        (self.flakes + self.past_failures) as f64 / (self.attempts + self.past_failures).max(1) as f64
    }
}

#[derive(Serialize)]
pub struct MetricTrend {
    pub id: String,
    pub name: String,
    /// One for each point at which it was measured, in the unit of the latest.
    pub values: Vec<MetricValue>,
}

/// The median of a point's runs, and their range.
#[derive(Serialize)]
pub struct MetricValue {
    pub point: usize,
    pub value: f64,
    pub low: f64,
    pub high: f64,
    /// Whether every run was within the metric's limits.
    pub passed: bool,
}

impl MetricTrend {
    pub(super) fn all_of(id: &str, placed: &[Placed<'_>]) -> Vec<MetricTrend> {
        let mut by_name = BTreeMap::<&str, Vec<(usize, &MetricEntry)>>::new();
        for placed in placed {
            for metric in placed.details.iter().flat_map(|details| &details.metrics) {
                by_name.entry(&metric.name).or_default().push((placed.point, metric));
            }
        }
        let mut trends = Vec::new();
        for (name, readings) in by_name {
            let latest_unit = readings.last().and_then(|(_, metric)| metric.unit);
            let converted = |metric: &MetricEntry| match (metric.unit, latest_unit) {
                (Some(own), Some(latest)) => metric.value * (own / latest),
                _ => metric.value,
            };
            let mut values = Vec::new();
            for at_point in readings.chunk_by(|one, other| one.0 == other.0) {
                let mut sorted = Vec::from_iter(at_point.iter().map(|(_, metric)| converted(metric)));
                sorted.sort_by(f64::total_cmp);
                let last = sorted.len() - 1;
                values.push(MetricValue {
                    point: at_point[0].0,
                    value: sorted[last / 2].midpoint(sorted[last.div_ceil(2)]),
                    low: sorted[0],
                    high: sorted[last],
                    passed: at_point.iter().all(|(_, metric)| metric.passed),
                });
            }
            trends.push(MetricTrend { id: id.to_owned(), name: name.to_owned(), values });
        }
        trends
    }
}
