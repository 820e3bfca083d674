//! What was measured, as it is stored and shown.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use xtask_base::locked;

/// A case's, by name.
pub type Metrics = BTreeMap<String, Metric>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metric {
    /// The median of the rounds, as is the reference's.
    pub value: f64,
    pub reference: Option<f64>,
    /// The target of the reference, unless that is the known value.
    pub against: Option<String>,
    /// The median of each round's value over its reference.
    pub ratio: Option<f64>,
    /// Between which the true ratio probably lies.
    pub interval: Option<[f64; 2]>,
    pub passed: bool,
    pub limits: Limits,
    pub rounds: Vec<f64>,
    pub reference_rounds: Vec<f64>,
    /// The seconds of the value's unit, where its source names one. The reference is converted to that unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub min_ratio: Option<f64>,
    pub max_ratio: Option<f64>,
}

impl Limits {
    pub fn has_ratio(&self) -> bool {
        self.min_ratio.is_some() || self.max_ratio.is_some()
    }
}

impl Metric {
    /// Whether it is held to a ratio that cannot be judged until a value is stored.
    pub fn lacks_known_value(&self) -> bool {
        self.limits.has_ratio() && self.against.is_none() && self.reference.is_none()
    }

    /// Such as `1.2, 0.250× reference's 4.8 (0.241 to 0.262 in 7 rounds)`.
    pub fn describe(&self) -> String {
        let mut text = figure(self.value);
        if let Some(reference) = self.reference {
            let whose = self.against.as_ref().map_or("the known".to_owned(), |target| format!("{target}'s"));
            text += &match self.ratio {
                Some(ratio) => format!(", {ratio:.3}× {whose} {}", figure(reference)),
                None => format!(", against {whose} {}", figure(reference)),
            };
        }
        let count = self.rounds.len();
        if let Some([low, high]) = self.interval {
            text += &format!(" ({low:.3}× to {high:.3}× in {count} rounds)");
        } else if count > 1 {
            let [low, high] = [f64::min, f64::max].map(|pick| self.rounds.iter().copied().fold(self.value, pick));
            text += &format!(" ({} to {} in {count} rounds)", figure(low), figure(high));
        }
        text
    }
}

/// The key beside a known value under which its [`Metric::unit`] is stored.
pub fn unit_key(name: &str) -> String {
    format!("{name}.unit")
}

/// A whole number in full, and any other with six digits.
pub fn figure(number: f64) -> String {
    let rounded = if number.abs() >= 1e5 { number.round() } else { format!("{number:.5e}").parse().unwrap_or(number) };
    if rounded == 0.0 || (1e-4..1e16).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

/// What the cases of a run have measured so far, by their ids.
#[derive(Default)]
pub struct Readings(Mutex<HashMap<String, Metrics>>);

impl Readings {
    pub fn record(&self, case: &str, metrics: &Metrics) {
        locked(&self.0).insert(case.to_owned(), metrics.clone());
    }

    pub(crate) fn unit_of(&self, case: &str, name: &str) -> Option<f64> {
        locked(&self.0).get(case)?.get(name)?.unit
    }

    /// A value for each round.
    pub fn of(&self, case: &str, name: &str) -> Vec<f64> {
        locked(&self.0).get(case).and_then(|metrics| Some(metrics.get(name)?.rounds.clone())).unwrap_or_default()
    }
}
