//! Finds a case's metrics in its log or its files, and has them judged.

use std::path::{Path, PathBuf};

use xtask_audit::{Memory, Size};
use xtask_base::{Exit, Finding, Fingerprint, Key, Result, line_around};
use xtask_metrics::{Capture, Fault, Gate, Metrics, Readings, parse_number, read_json};

use crate::lines::Log;
use crate::pattern::Pattern;
use crate::status::{Measurement, Status, Verdict};

#[derive(Clone, Debug)]
pub enum MetricSource {
    /// The first group, on the last line, or update of a line, that matches.
    Log(Pattern),
    Json {
        file: PathBuf,
        pointer: String,
    },
    Size {
        file: PathBuf,
        memory: Memory,
    },
    /// A figure of a benchmark's row, if the row has it.
    Given(Option<f64>),
}

#[derive(Clone, Debug)]
pub struct MetricCheck {
    /// The id under which its earlier rounds are among the [`Readings`].
    pub case: String,
    pub rounds: usize,
    /// The name of the build variant, under which its values are known.
    pub variant: String,
    pub metrics: Vec<(MetricSource, Gate)>,
}

impl MetricCheck {
    /// The files whose sizes it measures.
    pub fn sized_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.metrics.iter().filter_map(|(source, _)| match source {
            MetricSource::Size { file, .. } => Some(file),
            _ => None,
        })
    }

    /// For a round that has passed in every other way.
    pub(crate) fn judge(&self, log: &Path, readings: &Readings) -> Result<Verdict> {
        let (mut metrics, mut findings) = (Metrics::new(), Vec::new());
        let mut has_failed = false;
        for (source, gate) in &self.metrics {
            let faults = match source.read(log)? {
                Reading::Value(value, unit) => {
                    let mut rounds = readings.of(&self.case, &gate.name);
                    rounds.push(value);
                    let is_last = rounds.len() >= self.rounds;
                    let (metric, faults) = gate.judge(rounds, unit, is_last, readings);
                    metrics.insert(gate.name.clone(), metric);
                    faults
                }
                Reading::Absent(why) => {
                    vec![Fault::Failed(Finding::new(format!("the metric {} was not found: {why}", gate.name)))]
                }
                Reading::Unreadable(why) => {
                    vec![Fault::Undecided(Finding::new(format!("the metric {} cannot be had: {why}", gate.name)))]
                }
                Reading::CutShort(why) => {
                    let finding = Finding::new(format!("the metric {} is cut short: {why}", gate.name));
                    let advice = "let the group take the whole number, as ([-+0-9.eE]+) does, and print it without \
                        separators; if a separator parts two fields, write it in the pattern beside the group";
                    vec![Fault::Undecided(finding.note(advice))]
                }
            };
            for fault in faults {
                let is_failure = matches!(fault, Fault::Failed(_));
                has_failed |= is_failure;
                let (Fault::Failed(mut finding) | Fault::Undecided(mut finding)) = fault;
                if is_failure && let MetricSource::Size { file, memory } = source {
                    finding.notes.extend(Size::of(file, *memory).ok().and_then(Size::largest_symbols));
                }
                findings.push(finding);
            }
        }
        let mut verdict = Verdict::from_findings(findings);
        if verdict.status == Status::Failed && !has_failed {
            verdict.status = Status::Error;
        }
        verdict.measured = Some(Box::new(Measurement { variant: self.variant.clone(), metrics }));
        Ok(verdict)
    }
}

enum Reading {
    /// With the seconds of its unit, if it is a time that says so.
    Value(f64, Option<f64>),
    /// With the reason.
    Absent(String),
    /// The suite names a file that has no such figure.
    Unreadable(String),
    /// The pattern took only a part of the number.
    CutShort(String),
}

impl Reading {
    fn of_line(line: &[u8], pattern: &Pattern) -> Reading {
        let found = pattern.first_group(line);
        if let Some((wider, value)) = pattern.widened().first_group(line)
            && found.as_ref().is_none_or(|(matched, _)| wider.end <= matched.start)
        {
            return Reading::of_value_not_taken(&String::from_utf8_lossy(line[value].trim_ascii()));
        }
        let (matched, group) = found.unwrap_or_default();
        let number = match parse_number(&String::from_utf8_lossy(&line[group.clone()])) {
            Ok(number) => number,
            Err(why) => return Reading::Absent(why),
        };
        let capture = Capture { line, matched, group, literals: pattern.literals() };
        capture.why_cut_short().map_or(Reading::Value(number, None), Reading::CutShort)
    }

    fn of_value_not_taken(value: &str) -> Reading {
        if value.contains(|c: char| c.is_ascii_digit()) {
            Reading::CutShort(format!("the pattern cannot take the last value, `{value}`"))
        } else {
            Reading::Absent(format!("the last value, `{value}`, is no finite number"))
        }
    }
}

impl MetricSource {
    fn read(&self, log: &Path) -> Result<Reading> {
        let pattern = match self {
            MetricSource::Log(pattern) => pattern,
            MetricSource::Json { file, pointer } => {
                return Ok(
                    read_json(file, pointer).map_or_else(Reading::Absent, |(value, unit)| Reading::Value(value, unit))
                );
            }
            MetricSource::Size { file, memory } => {
                let size = Size::of(file, *memory);
                return Ok(size.map_or_else(Reading::Unreadable, |size| Reading::Value(size.bytes as f64, None)));
            }
            MetricSource::Given(Some(value)) => return Ok(Reading::Value(*value, None)),
            MetricSource::Given(None) => return Ok(Reading::Absent("the row has no such finite figure".to_owned())),
        };
        let mut last = None;
        let scanned = Log::open(log)?.with_updates_as_lines().scan(&mut |block| {
            let (mut from, mut found) = (0, None);
            while let Some(hit) = pattern.widened().find_line(block.text, from) {
                let line = line_around(block.text, hit);
                (from, found) = (line.end + 1, Some(line));
            }
            if let Some(line) = found {
                last = Some(block.text[line].to_vec());
            }
        });
        Ok(match (scanned, last) {
            (Err(error), _) if error.exit != Exit::Failed => return Err(error),
            (Err(error), _) => Reading::Absent(error.message),
            (Ok(()), Some(line)) => Reading::of_line(&line, pattern),
            (Ok(()), None) => Reading::Absent(format!("no line matches `{pattern}`")),
        })
    }
}

impl Fingerprint for MetricCheck {
    fn add_to(&self, key: &mut Key) {
        let MetricCheck { case: _, rounds, variant, metrics } = self;
        key.add(&[rounds, variant]);
        for (source, gate) in metrics {
            match source {
                MetricSource::Log(pattern) => key.add(&[&"log", pattern, gate]),
                MetricSource::Json { file, pointer } => key.add(&[&"json", file, pointer, gate]),
                MetricSource::Size { file, memory } => key.add(&[&"size", file, &(*memory == Memory::Flash), gate]),
                MetricSource::Given(value) => key.add(&[&"given", value, gate]),
            }
        }
    }
}
