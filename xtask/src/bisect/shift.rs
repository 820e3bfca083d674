//! How far a metric has moved between GOOD and BAD, and on which side of that move a commit lies.

use xtask_metrics::{Metric, Spread};
use xtask_model::Record;

/// A failed metric, and the way in which it gets worse.
#[derive(Clone)]
pub struct Gauge {
    pub name: String,
    is_worse_when_higher: bool,
    /// Whether the figure is the ratio to another target's.
    is_ratio: bool,
    /// A smaller move than this cannot be why BAD fails.
    least_shift: f64,
    pub lacks_known_value: bool,
}

impl Gauge {
    /// None unless the case has failed in nothing but metrics.
    pub fn of(record: &Record) -> Option<Gauge> {
        let (name, metric) = record.metrics.iter().find(|(_, metric)| !metric.passed)?;
        let limits = metric.limits;
        let (is_too_high, is_too_low) =
            (limits.max.is_some_and(|max| metric.value > max), limits.min.is_some_and(|min| metric.value < min));
        let is_by_ratio = !is_too_high && !is_too_low;
        let is_worse_when_higher = match (limits.min_ratio, limits.max_ratio) {
            _ if !is_by_ratio => is_too_high,
            (Some(min), Some(max)) => metric.ratio.is_none_or(|ratio| ratio > min.midpoint(max)),
            (_, max) => max.is_some(),
        };
        let limit = if is_worse_when_higher { limits.max_ratio } else { limits.min_ratio };
        let is_against_known = is_by_ratio && metric.against.is_none();
        Some(Gauge {
            name: name.clone(),
            is_worse_when_higher,
            is_ratio: is_by_ratio && metric.against.is_some(),
            // The known value may stem from a quicker day, so half of what the limit allows will do.
            least_shift: if is_against_known { change(1.0, limit.unwrap_or(1.0)).abs() / 2.0 } else { 0.0 },
            lacks_known_value: is_by_ratio && metric.lacks_known_value(),
        })
    }

    pub fn read(&self, record: &Record) -> Option<f64> {
        let metric: &Metric = record.metrics.get(&self.name)?;
        if self.is_ratio { metric.ratio } else { Some(metric.value) }
    }

    /// Above zero if the turn's second figure is the worse.
    pub fn worsening(&self, (good, own): Turn) -> f64 {
        if self.is_worse_when_higher { change(good, own) } else { change(own, good) }
    }

    pub fn median_worsening(&self, turns: &[Turn]) -> f64 {
        Spread::of(&Vec::from_iter(turns.iter().map(|turn| self.worsening(*turn)))).median
    }

    pub fn explains_failure(&self, turns: &[Turn]) -> bool {
        self.median_worsening(turns) > self.least_shift
    }

    /// Such as `latency_ms is 1.204× GOOD's in 6 turns`.
    pub fn describe(&self, turns: &[Turn]) -> String {
        let ratios = Vec::from_iter(turns.iter().map(|(good, own)| if good == own { 1.0 } else { own / good }));
        format!("{} is {:.3}× GOOD's in {} turns", self.name, Spread::of(&ratios).median, turns.len())
    }
}

/// GOOD's figure and a commit's, measured one right after the other.
pub type Turn = (f64, f64);

/// Close to the logarithm of the ratio, but also defined for zero and below.
fn change(from: f64, to: f64) -> f64 {
    if from == to { 0.0 } else { 2.0 * (to - from) / (to.abs() + from.abs()) }
}
