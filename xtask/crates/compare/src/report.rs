//! What a comparison found: each tensor's errors, and the first that diverges.

use serde::{Deserialize, Serialize};
use xtask_base::{Finding, abridged};
use xtask_tensor::Tolerance;

use crate::settings::Settings;

/// How many tensors the table shows on either side of the first that diverges.
const NEIGHBOURS: usize = 3;
const MOST_LISTED: usize = 5;
const LONGEST_NAME: usize = 80;

/// One tensor's errors. Those that were not taken are None. JSON has null for them, and for any that is not finite.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub name: String,
    pub passed: bool,
    pub max_abs: Option<f64>,
    pub max_rel: Option<f64>,
    pub cosine: Option<f64>,
    pub snr_db: Option<f64>,
    /// The share of elements that are out of tolerance.
    pub mismatch: Option<f64>,
}

/// What the tensors were held to. None stands for a key that was not given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bounds {
    pub min_cosine: Option<f64>,
    pub min_snr_db: Option<f64>,
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    pub ulp: Option<u64>,
    pub max_mismatch: Option<f64>,
}

pub struct Row {
    /// What its finding starts with: at first the tensor's name in its file.
    pub key: Option<String>,
    pub measured: Measured,
    pub finding: Option<Finding>,
    /// Whether neither side needed `dtype`.
    pub has_own_types: bool,
    /// There was nothing to compare it with.
    pub is_unjudged: bool,
}

impl Row {
    pub fn failed(why: impl Into<String>) -> Row {
        let finding = Some(Finding::new(why));
        Row { key: None, measured: Measured::default(), finding, has_own_types: false, is_unjudged: false }
    }

    pub fn unjudged(why: impl Into<String>) -> Row {
        Row { is_unjudged: true, ..Row::failed(why) }
    }

    pub fn has_passed(&self) -> bool {
        self.finding.is_none()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub tensors: Vec<Measured>,
    pub bounds: Bounds,
    /// One for each tensor that failed, in order, then any that are about no tensor.
    pub findings: Vec<Finding>,
    /// Whether a finding says that something could not be judged, rather than that it is wrong.
    pub is_unjudged: bool,
    /// Tensor files in the folders that were left out.
    pub not_compared: Vec<String>,
    pub warnings: Vec<String>,
}

impl Report {
    pub(crate) fn new(rows: Vec<Row>, settings: &Settings) -> Report {
        let Settings { tolerance: Tolerance { rtol, atol, ulp }, min_cosine, min_snr_db, max_mismatch, .. } = *settings;
        let bounds = Bounds { min_cosine, min_snr_db, rtol, atol, ulp, max_mismatch };
        let mut report = Report { bounds, is_unjudged: rows.iter().any(|row| row.is_unjudged), ..Report::default() };
        let has_dtype = settings.dtypes.iter().any(|side| !side.is_empty());
        if has_dtype && !rows.is_empty() && rows.iter().all(|row| row.has_own_types) {
            report.warnings.push("`dtype` was not used: it is for raw or untyped data, and all had a type".to_owned());
        }
        for Row { key, measured, mut finding, .. } in rows {
            if let (Some(key), Some(finding)) = (key, &mut finding) {
                finding.summary = format!("{key}: {}", finding.summary);
            }
            report.findings.extend(finding);
            report.tensors.push(measured);
        }
        report
    }

    pub(crate) fn describe_not_compared(&self) -> String {
        const MOST_NAMED: usize = 20;
        let count = self.not_compared.len();
        let names = self.not_compared[..count.min(MOST_NAMED)].join(", ");
        let more = if count > MOST_NAMED { ", …" } else { "" };
        format!("{count} tensor file(s) not compared: {names}{more}")
    }

    pub fn first_divergence(&self) -> Option<&str> {
        self.tensors.iter().find(|tensor| !tensor.passed).map(|tensor| tensor.name.as_str())
    }

    /// The findings for people. Later layers mostly fail because the first did, so they get a line each, or a count.
    pub fn brief_findings(&self) -> Vec<Finding> {
        let first = if self.tensors.len() > 1 { self.tensors.iter().position(|tensor| !tensor.passed) } else { None };
        let Some(first) = first else { return self.findings.clone() };
        let failed = self.tensors.iter().filter(|tensor| !tensor.passed).count();
        let (of_tensors, others) = self.findings.split_at(failed);
        let lead =
            Finding { summary: format!("first divergence at {}", of_tensors[0].summary), ..of_tensors[0].clone() };
        let mut findings = vec![lead.note(self.table(first))];
        findings.extend(of_tensors[1..].iter().take(MOST_LISTED - 1).map(|finding| Finding::new(&finding.summary)));
        if failed > MOST_LISTED {
            let (more, total) = (failed - MOST_LISTED, self.tensors.len());
            let summary = format!("and {more} more: {failed} of {total} tensors fail; --json has them all");
            findings.push(Finding::new(summary));
        }
        findings.extend_from_slice(others);
        findings
    }

    fn table(&self, first: usize) -> String {
        let places = first.saturating_sub(NEIGHBOURS)..self.tensors.len().min(first + NEIGHBOURS + 1);
        let name = |place: usize| abridged(&self.tensors[place].name, LONGEST_NAME);
        let width = places.clone().map(|place| name(place).chars().count()).fold("tensor".len(), usize::max);
        let has_mismatch = self.tensors.iter().any(|tensor| tensor.mismatch.is_some());
        let line = |mark: &str, name: &str, [cosine, snr, largest, mismatch]: [&str; 4]| {
            let mismatch = if has_mismatch { mismatch } else { "" };
            format!("{mark} {name:width$}  {cosine:>9}  {snr:>7}  {largest:>9}  {mismatch:>8}").trim_end().to_owned()
        };
        let mut lines = vec![line(" ", "tensor", ["cosine", "SNR dB", "max abs", "differ"])];
        for place in places {
            let tensor = &self.tensors[place];
            let cell = |value: Option<f64>, show: fn(f64) -> String| value.map_or("-".to_owned(), show);
            let cells = [
                cell(tensor.cosine, |cosine| format!("{cosine:.6}")),
                cell(tensor.snr_db, |snr| format!("{snr:.1}")),
                cell(tensor.max_abs, |error| format!("{error:.2e}")),
                cell(tensor.mismatch, |share| format!("{:.3}%", 100.0 * share)),
            ];
            let mark = match tensor.passed {
                _ if place == first => ">",
                true => " ",
                false => "×",
            };
            lines.push(line(mark, &name(place), cells.each_ref().map(String::as_str)));
        }
        lines.join("\n")
    }
}

/// The lowest cosine and SNR of these tensors, unless all are equal to their references.
pub fn closest_call(tensors: &[Measured]) -> Option<String> {
    let lowest = |measure: fn(&Measured) -> Option<f64>| tensors.iter().filter_map(measure).reduce(f64::min);
    let snr = lowest(|tensor| tensor.snr_db).filter(|snr| snr.is_finite())?;
    Some(format!("lowest cosine {:.6}, lowest SNR {snr:.1} dB", lowest(|tensor| tensor.cosine)?))
}
