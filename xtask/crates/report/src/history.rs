//! `report --history` in words, for the terminal and the page.

use anstyle::Style;
use xtask_base::printable;
use xtask_check::Rate;
use xtask_metrics::figure;
use xtask_model::{CaseTrend, Mark, MetricTrend, MetricValue, Point, Series, Standing, Trends};

use crate::console::{BAD, DIM, GOOD, NOTICE, labelled};

/// Of each standing, and of the metrics.
const MOST_LISTED: usize = 50;
/// A strip shows so many of the latest points.
const MOST_POINTS: usize = 60;
/// A flaky case is said to fail by chance if failures like its latest are likelier than this.
const LEAST_CHANCE: f64 = 0.01;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LEGEND: &str = "oldest first: . passed, ~ flaked, x failed, k failed as known, ! could not run, _ not run";

pub fn render_history(trends: &Trends) -> String {
    let mut text = String::new();
    for series in &trends.series {
        let (bold, points) = (Style::new().bold(), &series.points);
        text += &format!("{bold}{}{bold:#}: {}\n", printable(title(series)), printable(extent(series)));
        for cases in series.cases.chunk_by(|one, other| one.standing == other.standing) {
            let (style, label) = label(cases[0].standing);
            for case in cases.iter().take(MOST_LISTED) {
                text += &labelled(style, label, &case.id);
                text += &labelled(DIM, "", &strip(case, points));
                for line in describe_case(case, points) {
                    text += &labelled(DIM, "", &line);
                }
            }
            text += &more(cases.len());
        }
        for metric in series.metrics.iter().take(MOST_LISTED) {
            text += &labelled(DIM, "metric", &format!("{} {}", metric.id, metric.name));
            text += &labelled(DIM, "", &bars(metric, points));
            text += &labelled(DIM, "", &describe_metric(metric, points));
        }
        text += &more(series.metrics.len());
        text += &labelled(GOOD, "Steady", &format!("{} case(s) passed whenever they ran", series.always_passed));
        text += "\n";
    }
    if trends.series.iter().any(|series| !series.cases.is_empty()) {
        text += &labelled(DIM, "Marks", LEGEND);
    }
    for line in describe_left_out(trends) {
        text += &labelled(NOTICE, "Left out", &line);
    }
    text
}

pub fn describe_left_out(trends: &Trends) -> Vec<String> {
    trends.left_out.iter().map(|(why, count)| format!("{count} run(s) {why}")).collect()
}

fn more(count: usize) -> String {
    if count <= MOST_LISTED {
        return String::new();
    }
    labelled(DIM, "", &format!("and {} more; --history=FILTER picks some, and --html has all", count - MOST_LISTED))
}

fn label(standing: Standing) -> (Style, &'static str) {
    match standing {
        Standing::Failing => (BAD, "FAILING"),
        Standing::Blocked => (BAD, "BLOCKED"),
        Standing::Flaky => (NOTICE, "FLAKY"),
        Standing::Fixed => (GOOD, "FIXED"),
        Standing::Known => (NOTICE, "KNOWN"),
        Standing::Passing => (GOOD, "PASSING"),
    }
}

pub fn title(series: &Series) -> String {
    if series.machine.is_empty() {
        return "Results that name no machine, without their metrics".to_owned();
    }
    format!("{} on {}", format!("{} {}", series.variant, series.flags).trim_end(), series.machine)
}

pub fn extent(series: &Series) -> String {
    let runs: usize = series.points.iter().map(|point| point.runs).sum();
    let commits = Vec::from_iter(series.points.iter().filter(|point| point.commit.is_some() && !point.dirty));
    let mut text = match commits[..] {
        [] => format!("{runs} run(s)"),
        [only] => format!("{runs} run(s) of {}", only.name),
        [first, .., last] => format!("{runs} runs of {} commits, {} to {}", commits.len(), first.name, last.name),
    };
    if let Some(point) = series.points.last().filter(|point| point.dirty) {
        text += &format!("; {} has uncommitted changes", point.name);
    }
    text
}

fn strip(case: &CaseTrend, points: &[Point]) -> String {
    let sign = |mark: &Option<Mark>| match mark {
        Some(Mark::Passed) => '.',
        Some(Mark::Flaky) => '~',
        Some(Mark::Failed) => 'x',
        Some(Mark::Known) => 'k',
        Some(Mark::Blocked) => '!',
        None => '_',
    };
    latest(case.marks.iter().map(sign).collect(), points)
}

/// `signs` has one for each point.
fn latest(mut signs: Vec<char>, points: &[Point]) -> String {
    let cut = signs.len().saturating_sub(MOST_POINTS);
    if points.last().is_some_and(|point| point.dirty) {
        signs.insert(signs.len() - 1, '+');
    }
    String::from_iter((cut > 0).then_some(&'…').into_iter().chain(&signs[cut..]))
}

pub fn describe_case(case: &CaseTrend, points: &[Point]) -> Vec<String> {
    let name = |point: usize| &points[point].name;
    let mut lines = Vec::new();
    if let Some(stretch) = &case.failure {
        let first = name(stretch.first);
        lines.push(match (stretch.passed_before, stretch.passed_after) {
            (_, Some(after)) => format!("failed at {first}; passes again since {}", name(after)),
            (Some(before), None) if points[stretch.first].dirty => {
                format!("fails with uncommitted changes; last passed at {}", name(before))
            }
            (Some(before), None) => format!("fails since {first}; last passed at {}", name(before)),
            (None, None) => format!("fails since its first recorded result, at {first}"),
        });
        if let Some(seed) = stretch.other_seed {
            lines.push(format!("it failed with --seed {seed}, which its last pass did not have"));
        }
        if let (Some(seed), Some(_)) = (stretch.unpassed_seed, stretch.passed_after) {
            lines.push(format!("it may still fail with --seed {seed}, which no later pass had"));
        }
        let chance = case.flake_share().powf(stretch.attempts as f64);
        if stretch.passed_after.is_none() && case.is_unsteady() && chance > LEAST_CHANCE {
            lines.push("that may be a flake, and no break; `test --repeat` would tell".to_owned());
        }
        if let Some(cause) = &case.cause
            && case.standing != Standing::Blocked
        {
            let is_newer = stretch.cause_since != stretch.first;
            let since = if is_newer { format!(" since {}", name(stretch.cause_since)) } else { String::new() };
            lines.push(format!("cause{since}: {}", cause.replace('\n', " ")));
        }
    }
    if let Some(first) = case.first_flake {
        lines.push(format!("flaked in {}, first at {}", Rate::describe(case.flakes, case.attempts), name(first)));
    }
    if case.past_failures > 0 && case.is_unsteady() {
        let rate = Rate::describe(case.flakes + case.past_failures, case.attempts + case.past_failures);
        lines.push(format!("failed in {rate}, counting the commits after which it passed again"));
    }
    let is_failing = matches!(case.standing, Standing::Failing | Standing::Known);
    match case.marks[case.last] {
        Some(Mark::Blocked) => {
            let why = case.cause.as_ref().filter(|_| case.standing == Standing::Blocked);
            let why = why.map_or(String::new(), |why| format!(": {}", why.replace('\n', " ")));
            lines.push(format!("could not run at {}{why}", name(case.last)));
        }
        Some(Mark::Passed) if is_failing => lines.push("passes with uncommitted changes".to_owned()),
        Some(Mark::Flaky) if points[case.last].dirty => lines.push("flakes with uncommitted changes".to_owned()),
        _ => {}
    }
    if case.standing == Standing::Passing && case.attempts > 0 {
        lines.push(format!("passed in {} attempt(s)", case.attempts));
    }
    if points[case.last + 1..].iter().any(|point| !point.dirty) {
        lines.push(format!("not run since {}", name(case.last)));
    }
    lines
}

fn bars(metric: &MetricTrend, points: &[Point]) -> String {
    let shown = Vec::from_iter(metric.values.iter().filter(|it| it.point + MOST_POINTS >= points.len()));
    let least = shown.iter().map(|it| it.value).fold(f64::INFINITY, f64::min);
    let most = shown.iter().map(|it| it.value).fold(f64::NEG_INFINITY, f64::max);
    // The bars span at least a tenth of the value, so that a little noise does not look like a step.
    let span = (most - least).max(most.abs() / 10.0).max(f64::MIN_POSITIVE);
    let mut signs = vec![' '; points.len()];
    for value in shown {
        let height = ((value.value - least) / span * (BARS.len() - 1) as f64).round() as usize;
        signs[value.point] = BARS[height.min(BARS.len() - 1)];
    }
    latest(signs, points)
}

/// Uncommitted changes are told apart, so that they neither hide a commit's step nor pass for one.
pub fn describe_metric(metric: &MetricTrend, points: &[Point]) -> String {
    let name = |value: &MetricValue| &points[value.point].name;
    let (committed, edited) = metric.values.split_at(metric.values.partition_point(|it| !points[it.point].dirty));
    let mut parts = Vec::new();
    match committed {
        [] => {}
        [only] => parts.push(format!("{} at {}", figure(only.value), name(only))),
        [first, .., last] => {
            parts.push(format!("from {} to {} ({})", figure(first.value), figure(last.value), change(first, last)));
        }
    }
    let size = |pair: &[MetricValue]| (pair[1].value - pair[0].value).abs();
    if let Some(step @ [before, after]) = committed.windows(2).max_by(|one, other| size(one).total_cmp(&size(other)))
        && size(step) > 0.0
    {
        parts.push(format!("largest step {}, from {} to {}", change(before, after), name(before), name(after)));
    }
    if let Some(last) = committed.last().filter(|last| points[last.point + 1..].iter().any(|point| !point.dirty)) {
        parts.push(format!("not measured at the commits after {}", name(last)));
    }
    if let Some(edited) = edited.first() {
        let share = committed.last().map_or(String::new(), |last| format!(" ({})", change(last, edited)));
        parts.push(format!("{}{share} with uncommitted changes", figure(edited.value)));
    }
    parts.join("; ")
}

fn change(from: &MetricValue, to: &MetricValue) -> String {
    let percent = 100.0 * (to.value - from.value) / from.value.abs();
    if percent.is_finite() { format!("{percent:+.1}%") } else { format!("by {}", figure(to.value - from.value)) }
}
