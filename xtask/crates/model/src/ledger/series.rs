//! Sorts runs into series of like runs, and each series by its commits.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use super::case_trend::{CaseTrend, MetricTrend, Placed, Sighting, Standing};
use super::entry::RunEntry;
use crate::results::RunInfo;

/// What `report --history` shows.
#[derive(Serialize)]
pub struct Trends {
    /// The series with the latest run comes first.
    pub series: Vec<Series>,
    /// How many runs were left out, by the reason.
    pub left_out: BTreeMap<String, usize>,
}

/// The runs of one machine, variant and set of flags. Only such runs are compared.
#[derive(Serialize)]
pub struct Series {
    /// Empty for results that do not say.
    pub machine: String,
    pub variant: String,
    pub flags: String,
    /// Oldest first.
    pub points: Vec<Point>,
    /// The most urgent first. Without a filter, those that always passed are only counted.
    pub cases: Vec<CaseTrend>,
    pub always_passed: usize,
    pub metrics: Vec<MetricTrend>,
}

/// A commit, the uncommitted changes to the latest commit, or a run without a commit.
#[derive(Serialize)]
pub struct Point {
    pub name: String,
    pub commit: Option<String>,
    pub dirty: bool,
    /// Of its latest run.
    pub started: String,
    pub runs: usize,
}

/// What git says of `HEAD` and its line of first parents.
#[derive(Default)]
pub struct Ancestry {
    /// How far each commit is behind `HEAD`. A parent is further than its child.
    pub distances: HashMap<String, usize>,
    /// Whether any other commit is to be left out, as one of another branch.
    pub excludes_others: bool,
}

/// Takes entries in any order.
pub struct Collector<'c> {
    filter: &'c str,
    ancestry: Ancestry,
    series: HashMap<[String; 3], Runs>,
    seen: HashSet<(RunInfo, usize)>,
    left_out: BTreeMap<String, usize>,
}

#[derive(Default)]
struct Runs {
    runs: Vec<RunInfo>,
    cases: HashMap<String, Vec<Sighting>>,
}

impl<'c> Collector<'c> {
    /// Only the cases whose ids contain `filter` are looked at.
    pub fn new(filter: &'c str, ancestry: Ancestry) -> Self {
        Collector { filter, ancestry, series: HashMap::new(), seen: HashSet::new(), left_out: BTreeMap::new() }
    }

    pub fn leave_out(&mut self, why: &str) {
        *self.left_out.entry(why.to_owned()).or_default() += 1;
    }

    pub fn add(&mut self, entry: RunEntry<'_>) {
        let RunEntry { run, passed, others, .. } = entry;
        let is_foreign = run.commit.as_ref().is_some_and(|commit| !self.ancestry.distances.contains_key(commit));
        if is_foreign && self.ancestry.excludes_others {
            return self.leave_out("of other branches");
        }
        if !run.started.is_empty() && !self.seen.insert((run.clone(), passed.len() + others.len())) {
            return self.leave_out("given twice");
        }
        let series = self.series.entry([&run.machine, &run.variant, &run.flags].map(String::clone)).or_default();
        let number = series.runs.len() as u32;
        let mut note = |id: &str, sighting| match series.cases.get_mut(id) {
            Some(sightings) => sightings.push(sighting),
            None => drop(series.cases.insert(id.to_owned(), vec![sighting])),
        };
        for id in passed.iter().filter(|id| id.contains(self.filter)) {
            note(id, Sighting { run: number, details: None });
        }
        for mut case in others.into_iter().filter(|case| case.id.contains(self.filter)) {
            // These runs may be of unlike machines.
            if run.machine.is_empty() {
                case.metrics.clear();
            }
            note(&std::mem::take(&mut case.id), Sighting { run: number, details: Some(Box::new(case)) });
        }
        series.runs.push(run);
    }

    pub fn finish(mut self) -> Trends {
        let mut all = Vec::from_iter(std::mem::take(&mut self.series));
        all.retain(|(_, runs)| !runs.cases.is_empty());
        all.sort_by_cached_key(|(key, runs)| {
            (std::cmp::Reverse(runs.runs.iter().map(RunInfo::start_time).max()), key.clone())
        });
        let mut series = Vec::from_iter(all.into_iter().map(|(key, runs)| self.series_of(key, runs)));
        series.retain(|series| series.always_passed + series.cases.len() > 0);
        Trends { series, left_out: self.left_out }
    }

    fn series_of(&mut self, [machine, variant, flags]: [String; 3], Runs { runs, cases }: Runs) -> Series {
        let (points, places) = self.points_of(&runs);
        let mut series =
            Series { machine, variant, flags, points, cases: Vec::new(), always_passed: 0, metrics: Vec::new() };
        for (id, sightings) in cases {
            let mut placed = Vec::with_capacity(sightings.len());
            for sighting in &sightings {
                if let Some((point, order)) = places[sighting.run as usize] {
                    let seed = runs[sighting.run as usize].seed;
                    placed.push(Placed { point, order, seed, details: sighting.details.as_deref() });
                }
            }
            placed.sort_unstable_by_key(|it| it.order);
            // Each run with uncommitted changes may have tested other code, so only the last counts.
            if let Some(first) = placed.iter().position(|it| series.points[it.point].dirty) {
                placed.drain(first..placed.len() - 1);
            }
            if placed.is_empty() {
                continue;
            }
            series.metrics.extend(MetricTrend::all_of(&id, &placed));
            let is_listed = !self.filter.is_empty();
            let has_only_passes = placed.iter().all(Placed::has_only_passes);
            series.always_passed += usize::from(has_only_passes);
            if is_listed || !has_only_passes {
                series.cases.push(CaseTrend::of(id, &placed, &series.points));
            }
        }
        let urgency = |case: &CaseTrend| (case.standing, std::cmp::Reverse(case.last));
        series.cases.sort_by(|one, other| {
            let by_rate = || other.flake_share().total_cmp(&one.flake_share());
            let is_flaky = one.standing == Standing::Flaky && other.standing == Standing::Flaky;
            let order = if is_flaky { by_rate() } else { urgency(one).cmp(&urgency(other)) };
            order.then_with(|| one.id.cmp(&other.id))
        });
        series.metrics.sort_by(|one, other| (&one.id, &one.name).cmp(&(&other.id, &other.name)));
        series
    }

    /// The points, and for each run that counts its point and its place among all runs.
    fn points_of(&mut self, runs: &[RunInfo]) -> (Vec<Point>, Vec<Option<(usize, usize)>>) {
        let order = self.order_of(runs);
        let latest_commit = order.last().and_then(|last| runs[*last].commit.as_ref());
        let clean = runs.iter().filter(|run| !run.dirty && run.commit.as_ref() == latest_commit);
        let latest_clean_run = clean.map(RunInfo::start_time).max().flatten();
        let (mut points, mut places) = (Vec::<Point>::new(), vec![None; runs.len()]);
        for (place, number) in order.into_iter().enumerate() {
            let run = &runs[number];
            let dirty = run.dirty && run.commit.is_some();
            if dirty && (run.commit.as_ref() != latest_commit || run.start_time() < latest_clean_run) {
                self.leave_out("with uncommitted changes that are past");
                continue;
            }
            match points.last_mut() {
                Some(point) if run.commit.is_some() && point.commit == run.commit && point.dirty == dirty => {
                    point.runs += 1;
                    point.started.clone_from(&run.started);
                }
                _ => {
                    let name = match &run.commit {
                        Some(commit) => String::from_iter(commit.chars().take(8)) + if dirty { "+" } else { "" },
                        None => format!("run {}", points.len() + 1),
                    };
                    points.push(Point {
                        name,
                        commit: run.commit.clone(),
                        dirty,
                        started: run.started.clone(),
                        runs: 1,
                    });
                }
            }
            places[number] = Some((points.len() - 1, place));
        }
        (points, places)
    }

    /// Runs go by their commits, since an old commit may be tested late. Where git cannot order those, their dates do.
    fn order_of(&self, runs: &[RunInfo]) -> Vec<usize> {
        let distances = &self.ancestry.distances;
        let knows_all = runs.iter().flat_map(|run| &run.commit).all(|commit| distances.contains_key(commit));
        // A rebase gives many commits one date.
        let mut first_runs = HashMap::new();
        for run in runs {
            let first = first_runs.entry(&run.commit).or_insert(run.start_time());
            *first = run.start_time().min(*first);
        }
        let mut order = Vec::from_iter(0..runs.len());
        order.sort_by_cached_key(|number| {
            let run = &runs[*number];
            let age = match &run.commit {
                Some(commit) if knows_all => Some(-(distances[commit] as i64)),
                Some(_) => Some(run.committed.unwrap_or_default()),
                None => None,
            };
            (age, first_runs[&run.commit], &run.commit, run.dirty, run.start_time())
        });
        order
    }
}
