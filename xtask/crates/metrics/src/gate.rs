//! One metric's verdict.

use xtask_base::{Finding, Fingerprint, Key, program};

use crate::metric::{Limits, Metric, Readings, figure};
use crate::spread::Spread;

/// A median within its limit passes unless the spread leaves room for this much more.
const MARGIN: f64 = 1.05;
/// A ratio that is its limit but for rounding is within it.
const ROUNDING: f64 = 1.0 + 1e-12;

#[derive(Clone, Debug)]
pub struct Gate {
    pub name: String,
    pub limits: Limits,
    pub reference: Reference,
}

#[derive(Clone, Debug)]
pub enum Reference {
    None,
    /// With its [`Metric::unit`].
    Known(f64, Option<f64>),
    /// No value is known. The text says what there is instead, or is empty.
    Unknown(String),
    /// The same case on another target.
    Case {
        id: String,
        target: String,
    },
    /// That target's build is Debug and the case's own is Release, or the other way round.
    OtherBuildType {
        target: String,
    },
}

pub enum Fault {
    Failed(Finding),
    /// The measurement proves nothing either way.
    Undecided(Finding),
}

impl Fingerprint for Gate {
    fn add_to(&self, key: &mut Key) {
        let Gate { name, limits: Limits { min, max, min_ratio, max_ratio }, reference } = self;
        key.add(&[name, min, max, min_ratio, max_ratio]);
        match reference {
            Reference::None => key.add(&[&"none"]),
            Reference::Known(value, unit) => key.add(&[&"known", value, unit]),
            Reference::Unknown(_) => key.add(&[&"unknown"]),
            Reference::Case { id, .. } => key.add(&[&"case", id]),
            Reference::OtherBuildType { target } => key.add(&[&"other build type", target]),
        }
    }
}

impl Gate {
    /// `rounds` are the values so far. Limits are judged only after the last.
    pub fn judge(
        &self,
        rounds: Vec<f64>,
        unit: Option<f64>,
        is_last: bool,
        readings: &Readings,
    ) -> (Metric, Vec<Fault>) {
        let value = Spread::of(&rounds).median;
        let mut metric = Metric { value, limits: self.limits, rounds, unit, ..Metric::default() };
        let in_own_unit =
            |value: f64, its_unit: Option<f64>| its_unit.zip(unit).map_or(value, |(its, own)| value * (its / own));
        match &self.reference {
            Reference::Known(known, its_unit) => metric.reference = Some(in_own_unit(*known, *its_unit)),
            Reference::Case { id, target } => {
                let their_unit = readings.unit_of(id, &self.name);
                let theirs =
                    Vec::from_iter(readings.of(id, &self.name).into_iter().map(|it| in_own_unit(it, their_unit)));
                metric.reference = (!theirs.is_empty()).then(|| Spread::of(&theirs).median);
                (metric.against, metric.reference_rounds) = (Some(target.clone()), theirs);
            }
            Reference::OtherBuildType { target } => metric.against = Some(target.clone()),
            Reference::None | Reference::Unknown(_) => {}
        }
        let ratios = ratios(&metric);
        if let Some(Spread { low, median, high }) = ratios {
            metric.ratio = Some(median).filter(|ratio| ratio.is_finite());
            metric.interval = (metric.rounds.len() > 1 && high.is_finite()).then_some([low, high]);
        }
        let mut faults = Vec::new();
        if is_last {
            faults.extend(self.judge_bounds(value));
        }
        if self.limits.has_ratio() && (is_last || matches!(self.reference, Reference::OtherBuildType { .. })) {
            faults.extend(match ratios {
                Some(ratios) => self.judge_ratio(ratios, &metric),
                None => Some(self.why_no_ratio(&metric)),
            });
        }
        metric.passed = faults.is_empty();
        (metric, faults)
    }

    fn judge_bounds(&self, value: f64) -> Option<Fault> {
        let below = self.limits.min.filter(|min| value < *min).map(|min| format!("below `min` {min}"));
        let above = self.limits.max.filter(|max| value > *max).map(|max| format!("above `max` {max}"));
        Some(Fault::Failed(Finding::new(format!("{} is {value}, {}", self.name, below.or(above)?))))
    }

    fn judge_ratio(&self, Spread { low, median, high }: Spread, metric: &Metric) -> Option<Fault> {
        let (min, max) = (self.limits.min_ratio.unwrap_or(0.0), self.limits.max_ratio.unwrap_or(f64::INFINITY));
        let measured = || format!("{} is {}", self.name, metric.describe());
        let (is_too_low, is_too_high) = (|ratio: f64| ratio * ROUNDING < min, |ratio: f64| ratio > max * ROUNDING);
        if is_too_low(high) || is_too_high(low) {
            let limit =
                if is_too_low(high) { format!("below `min_ratio` {min}") } else { format!("above `max_ratio` {max}") };
            let mut finding = Finding::new(format!("{}, {limit}", measured()));
            if metric.against.is_none() {
                finding =
                    finding.note(format!("if that is meant, store it: {} report --update-known=metrics", program()));
            }
            return Some(Fault::Failed(finding));
        }
        let limit = if is_too_low(median) || is_too_low(low * MARGIN) {
            format!("`min_ratio` {min}")
        } else if is_too_high(median) || is_too_high(high / MARGIN) {
            format!("`max_ratio` {max}")
        } else {
            return None;
        };
        let finding = Finding::new(format!("too much spread to tell whether {limit} holds: {}", measured()));
        Some(Fault::Undecided(finding.note("raise `rounds`, measure for longer in each, or use a quieter machine")))
    }

    fn why_no_ratio(&self, metric: &Metric) -> Fault {
        let name = &self.name;
        let why = match (&self.reference, metric.reference) {
            (Reference::OtherBuildType { target }, _) => format!(
                "{name} has no ratio to {target}'s: one is a Debug build, and the other a Release bundle; pass --release"
            ),
            (_, Some(reference)) => {
                format!("{name} has no ratio: a value is negative ({}, {})", figure(metric.value), figure(reference))
            }
            (Reference::Case { id, .. }, None) => format!("{name} has nothing to be compared with: {id} gave no value"),
            (reference, None) => {
                let instead = if let Reference::Unknown(instead) = reference { instead.as_str() } else { "" };
                let command = format!("{} report --update-known=metrics", program());
                format!("{name} has no known value to be compared with{instead}; record it with `{command}`")
            }
        };
        Fault::Undecided(Finding::new(why))
    }
}

/// Where both took turns, each round is set against its own neighbour, which the machine treated most alike.
fn ratios(metric: &Metric) -> Option<Spread> {
    let is_paired = metric.reference_rounds.len() == metric.rounds.len();
    let mut ratios = Vec::new();
    for (round, &value) in metric.rounds.iter().enumerate() {
        let reference = if is_paired { metric.reference_rounds[round] } else { metric.reference? };
        if value < 0.0 || reference < 0.0 {
            return None;
        }
        ratios.push(if value == reference { 1.0 } else { value / reference.abs() });
    }
    Some(Spread::of(&ratios))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(limits: Limits, known: f64, rounds: &[f64]) -> &'static str {
        let gate = Gate { name: "t".to_owned(), limits, reference: Reference::Known(known, None) };
        match gate.judge(rounds.to_vec(), None, true, &Readings::default()).1.first() {
            None => "passed",
            Some(Fault::Failed(_)) => "failed",
            Some(Fault::Undecided(_)) => "undecided",
        }
    }

    #[test]
    fn a_verdict_needs_the_spread_on_its_side_whichever_way_the_limit_faces() {
        for (rounds, expected) in [
            (&[1.05][..], "passed"),
            (&[1.051], "failed"),
            (&[1.0, 0.99, 1.01, 1.0, 9.0], "passed"),
            (&[1.0, 0.99, 1.01, 1.08, 9.0], "passed"),
            (&[1.0, 0.99, 1.01, 1.2, 9.0], "undecided"),
            (&[1.0, 1.04, 1.06, 1.07, 1.08], "undecided"),
            (&[0.5, 1.06, 1.1, 3.0, 9.0], "failed"),
        ] {
            assert_eq!(verdict(Limits { max_ratio: Some(1.05), ..Limits::default() }, 1.0, rounds), expected);
            let rates = Vec::from_iter(rounds.iter().map(|time| 7.0 / time));
            assert_eq!(verdict(Limits { min_ratio: Some(1.0 / 1.05), ..Limits::default() }, 7.0, &rates), expected);
        }
    }

    #[test]
    fn zero_is_as_much_as_zero_and_a_negative_value_has_no_ratio() {
        let limits = Limits { max_ratio: Some(1.0), ..Limits::default() };
        let verdicts =
            [(0.0, 0.0), (0.0, 1.0), (-0.0, 1.0), (-1.0, 1.0)].map(|(known, now)| verdict(limits, known, &[now]));
        assert_eq!(verdicts, ["passed", "failed", "failed", "undecided"]);
    }
}
