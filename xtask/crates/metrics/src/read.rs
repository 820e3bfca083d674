//! From a case's text or JSON to a number. Each error says why there is none.

use std::path::Path;

use serde_json::Value;
use xtask_base::{Span, abridged};

const LONGEST_SHOWN: usize = 200;

pub fn parse_number(text: &str) -> Result<f64, String> {
    match text.trim().parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        _ if text.contains(',') => {
            Err(format!("`{}` is no number: a comma may mean two things", abridged(text, LONGEST_SHOWN)))
        }
        _ => Err(format!("`{}` is no finite number", abridged(text, LONGEST_SHOWN))),
    }
}

/// How many seconds Google Benchmark's `time_unit` is.
pub fn seconds_of_unit(unit: &str) -> Option<f64> {
    [("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s", 1.0)].into_iter().find(|it| it.0 == unit).map(|it| it.1)
}

/// `pointer` is as in RFC 6901. A time in a row of Google Benchmark comes with the seconds of its unit.
pub fn read_json(file: &Path, pointer: &str) -> Result<(f64, Option<f64>), String> {
    if !file.is_file() {
        return Err(format!("the file {} was not written", file.display()));
    }
    let text = Span::read(file).map_err(|error| error.message)?;
    let document: Value =
        serde_json::from_str(text.text()).map_err(|error| format!("{} is not JSON: {error}", file.display()))?;
    let (row, key) = pointer.rsplit_once('/').unwrap_or_default();
    let row = document.pointer(row).unwrap_or(&Value::Null);
    if let Some(flag) = ["error_occurred", "skipped"].into_iter().find(|flag| row[flag] == true) {
        return Err(format!("the row of `{pointer}` in {} has `{flag}`, so it measured nothing", file.display()));
    }
    let unit = if key.ends_with("_time") { row["time_unit"].as_str().and_then(seconds_of_unit) } else { None };
    match document.pointer(pointer) {
        Some(Value::Number(number)) => Ok((parse_number(&number.to_string())?, unit)),
        Some(Value::String(text)) => Ok((parse_number(text)?, unit)),
        Some(other) => Err(format!("`{pointer}` in {} is {}, not a number", file.display(), outline(other))),
        None => {
            let mut parents = pointer.rmatch_indices('/').map(|(end, _)| &pointer[..end]);
            let (parent, value) = parents.find_map(|it| Some((it, document.pointer(it)?))).unwrap_or(("", &document));
            let place = if parent.is_empty() { "it".to_owned() } else { format!("`{parent}`") };
            Err(format!("{} has nothing at `{pointer}`; {place} is {}", file.display(), outline(value)))
        }
    }
}

fn outline(value: &Value) -> String {
    let text = match value {
        Value::Object(fields) => {
            format!("an object with {}", Vec::from_iter(fields.keys().map(String::as_str)).join(", "))
        }
        Value::Array(items) => format!("an array of {}", items.len()),
        other => other.to_string(),
    };
    abridged(&text, LONGEST_SHOWN)
}
