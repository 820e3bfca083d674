//! Google Benchmark's JSON. A benchmark's repetitions and their aggregates are one case.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use xtask_check::Status;
use xtask_metrics::seconds_of_unit;
use xtask_model::{Account, Found};

/// The numbers of a row that are no counters.
const OWN_NUMBERS: [&str; 8] = [
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "threads",
    "iterations",
    "real_time",
    "cpu_time",
];

pub fn parse(text: &str, found: &mut Vec<Found>, _: &mut Account) -> Result<(), String> {
    let document: Value =
        serde_json::from_str(&with_finite_numbers(text)).map_err(|error| format!("is not JSON: {error}"))?;
    let rows = document["benchmarks"].as_array().ok_or("is no report of Google Benchmark: it has no `benchmarks`")?;
    let (mut benchmarks, mut places): (Vec<(&str, Vec<&Value>)>, _) = (Vec::new(), HashMap::new());
    // The rows on complexity are about a whole family, and have no time.
    for row in rows.iter().filter(|row| row["aggregate_name"] != "BigO" && row["aggregate_name"] != "RMS") {
        let name = row["run_name"].as_str().or(row["name"].as_str()).ok_or("has a row with no name")?;
        let identity = (name, row["family_index"].as_u64(), row["per_family_instance_index"].as_u64());
        let place = *places.entry(identity).or_insert(benchmarks.len());
        if place == benchmarks.len() {
            benchmarks.push((name, Vec::new()));
        }
        benchmarks[place].1.push(row);
    }
    found.extend(benchmarks.into_iter().map(|(name, rows)| case_of(name, &rows)));
    Ok(())
}

fn case_of(name: &str, rows: &[&Value]) -> Found {
    let text = rows.iter().map(|row| format!("{row}\n")).collect();
    let says = |flag: &str, message: &str| {
        Some(rows.iter().find(|row| row[flag] == true)?[message].as_str().unwrap_or(flag).to_owned())
    };
    let found = if let Some(message) = says("error_occurred", "error_message") {
        Found::new(name, Status::Failed, message)
    } else if let Some(message) = says("skipped", "skip_message") {
        Found::new(name, Status::Skipped, message)
    } else {
        match medians(rows) {
            Ok(figures) => Found { figures, ..Found::new(name, Status::Passed, "") },
            Err(why) => Found::new(name, Status::Failed, why),
        }
    };
    Found { text, seconds: Some(0.0), ..found }
}

/// Of the repetitions, or the library's own if the report has only aggregates.
fn medians(rows: &[&Value]) -> Result<Vec<(String, f64)>, String> {
    let mut measured = Vec::from_iter(rows.iter().filter(|row| row["run_type"] != "aggregate"));
    if measured.is_empty() {
        measured.push(rows.iter().find(|row| row["aggregate_name"] == "median").ok_or("it has no run and no median")?);
    }
    let mut values: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    for row in &measured {
        let unit = row["time_unit"].as_str().and_then(seconds_of_unit).ok_or("it has no `time_unit` that is known")?;
        if row["iterations"] == 0 || row["real_time"].as_f64().is_none() {
            return Err("it measured no time".to_owned());
        }
        for (name, key) in [("real_time_ns", "real_time"), ("cpu_time_ns", "cpu_time")] {
            values.entry(name).or_default().extend(row[key].as_f64().map(|time| time * (unit * 1e9).round()));
        }
        for (name, value) in row.as_object().into_iter().flatten() {
            if !OWN_NUMBERS.contains(&name.as_str()) && !["real_time_ns", "cpu_time_ns"].contains(&name.as_str()) {
                values.entry(name).or_default().extend(value.as_f64());
            }
        }
    }
    // A figure that some repetition lacks, as for a NaN, is missing.
    values.retain(|_, values| values.len() == measured.len());
    let median = |(name, mut values): (&str, Vec<f64>)| {
        values.sort_by(f64::total_cmp);
        (name.to_owned(), values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]))
    };
    Ok(values.into_iter().map(median).collect())
}

/// The library writes `NaN` and `Infinity`, which JSON does not have.
fn with_finite_numbers(text: &str) -> String {
    let (mut finite, mut rest, mut is_in_string) = (String::with_capacity(text.len()), text, false);
    while let Some(first) = rest.chars().next() {
        let word =
            ["NaN", "-NaN", "Infinity", "-Infinity"].into_iter().find(|word| !is_in_string && rest.starts_with(word));
        let is_escape = is_in_string && (rest.starts_with("\\\"") || rest.starts_with("\\\\"));
        let length = word.map_or(first.len_utf8() + usize::from(is_escape), str::len);
        finite.push_str(if word.is_some() { "null" } else { &rest[..length] });
        is_in_string ^= first == '"';
        rest = &rest[length..];
    }
    finite
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(rows: &[&str]) -> Vec<Found> {
        let rows = rows.iter().map(|row| format!(r#"{{"run_name": "b \" NaN", {row}}}"#));
        let (text, mut found) = (format!(r#"{{"benchmarks": [{}]}}"#, Vec::from_iter(rows).join(",")), Vec::new());
        parse(&text, &mut found, &mut Account::default()).unwrap();
        found
    }

    #[test]
    fn repetitions_give_their_median_in_nanoseconds() {
        let found = read(&[
            r#""real_time": 900, "time_unit": "us", "flops": 4, "ratio": NaN"#,
            r#""real_time": 5, "time_unit": "ms", "flops": 2, "ratio": 1"#,
            r#""real_time": 1, "time_unit": "s", "flops": 3, "ratio": -Infinity"#,
            r#""real_time": 7, "time_unit": "s", "run_type": "aggregate", "aggregate_name": "mean""#,
        ]);
        assert_eq!((found.len(), found[0].name.as_str()), (1, "b \" NaN"));
        assert_eq!(found[0].figures, [("flops".to_owned(), 3.0), ("real_time_ns".to_owned(), 5e6)]);
    }

    #[test]
    fn a_row_that_measured_nothing_is_no_pass() {
        let good = r#""real_time": 1, "time_unit": "ns""#;
        for bad in [
            r#""real_time": 0, "time_unit": "ns", "error_occurred": true"#,
            r#""real_time": 0, "time_unit": "ns", "iterations": 0"#,
            r#""real_time": NaN, "time_unit": "ns""#,
            r#""real_time": 1"#,
        ] {
            assert_eq!(read(&[good, bad])[0].status, Status::Failed, "{bad}");
        }
    }
}
