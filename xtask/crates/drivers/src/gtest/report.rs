//! Reads the JSON report of GoogleTest 1.8.1 and later.
//!
//! `RecordProperty` writes a test's own keys among GoogleTest's, unescaped, and most names are allowed. What tells them
//! apart is that a property is always a string, and always follows the strings that GoogleTest wrote.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use xtask_base::Result;

pub struct ReportedTest {
    pub suite: String,
    pub name: String,
    pub value_param: Option<String>,
    pub type_param: Option<String>,
    pub outcome: Outcome,
    /// See [`joined_failures`].
    pub failure: Option<String>,
}

/// What became of a test, apart from its failures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Listed,
    Completed,
    Skipped,
    Disabled,
}

impl ReportedTest {
    pub fn id(&self) -> String {
        [self.suite.as_str(), &self.name].join(".")
    }
}

pub fn parse(text: &str) -> Result<Vec<ReportedTest>, String> {
    let tests = read_tests(text).or_else(|_| read_tests(&without_broken_properties(&with_missing_comma(text))));
    tests.map_err(|error| format!("cannot read GoogleTest's report: {error}"))
}

fn read_tests(text: &str) -> serde_json::Result<Vec<ReportedTest>> {
    let Value::Object(mut run) = serde_json::from_str(text)? else {
        return Err(serde::de::Error::custom("it is not an object"));
    };
    let run_start = run.string("timestamp");
    let mut tests = Vec::new();
    for mut suite in run.take_objects("testsuites") {
        let suite_name = suite.string("name").unwrap_or_default();
        for mut test in suite.take_objects("testsuite") {
            let failures = test.take_objects("failures");
            let failure = joined_failures(failures.iter().map(|it| it.string("failure").unwrap_or_default()));
            test.remove_properties();
            tests.push(ReportedTest {
                suite: suite_name.clone(),
                name: test.string("name").unwrap_or_default(),
                value_param: test.string("value_param"),
                type_param: test.string("type_param"),
                outcome: outcome(&test, run_start.as_deref()),
                failure,
            });
        }
    }
    Ok(tests)
}

/// A test's failures as one reason. Each starts with its place, and a check in a loop counts once.
pub fn joined_failures(failures: impl Iterator<Item = String>) -> Option<String> {
    const MOST_FAILURES: usize = 10;
    let mut distinct: Vec<String> = Vec::new();
    for failure in failures {
        if distinct.len() < MOST_FAILURES && distinct.iter().all(|it| it.lines().next() != failure.lines().next()) {
            distinct.push(failure.trim().to_owned());
        }
    }
    (!distinct.is_empty()).then(|| distinct.join(xtask_check::FURTHER_FAILURE))
}

/// Version 1.8.1 has only `status`.
fn outcome(test: &Object<'_>, run_start: Option<&str>) -> Outcome {
    match (test.text("status"), test.text("result")) {
        (Some("NOTRUN"), _) | (_, Some("SUPPRESSED")) => Outcome::Disabled,
        (_, Some("SKIPPED")) => Outcome::Skipped,
        _ if never_began(test, run_start) => Outcome::Skipped,
        (Some("RUN"), None) | (_, Some("COMPLETED")) => Outcome::Completed,
        _ => Outcome::Listed,
    }
}

/// After `GTEST_SKIP` in a global environment every test is reported as completed, but its start time is still zero.
/// That is printed in local time, and a board's clock may really say 1970, hence the comparison with the run's start.
fn never_began(test: &Object<'_>, run_start: Option<&str>) -> bool {
    let (Some(start), Some(run_start)) = (test.text("timestamp"), run_start) else { return false };
    start < "1970-01-02" && start < run_start
}

/// Version 1.12 leaves out the comma before the suite that stands for a failure in a global environment.
fn with_missing_comma(text: &str) -> String {
    text.replace("\n    }    {\n", "\n    },\n    {\n")
}

/// A property whose key holds a quote, a backslash or a newline is not JSON. Its line is blanked.
fn without_broken_properties(text: &str) -> String {
    let mut repaired = String::new();
    for line in text.lines() {
        let content = line.trim().trim_end_matches(',');
        let is_structure = ["{", "}", "]"].contains(&content) || content.ends_with("\": [");
        if is_structure || serde_json::from_str::<IgnoredAny>(&format!("{{{content}}}")).is_ok() {
            repaired += line;
        } else if content.contains("\": ") {
            repaired += if line.ends_with(',') { "\"\": 0," } else { "\"\": 0" };
        }
        repaired.push('\n');
    }
    repaired
}

/// A JSON object in written order, with its repeated keys.
struct Object<'t>(Vec<(Cow<'t, str>, Value<'t>)>);

enum Value<'t> {
    Text(Cow<'t, str>),
    Object(Object<'t>),
    /// Those of an array.
    Objects(Vec<Object<'t>>),
    Other,
}

impl<'t> Object<'t> {
    fn text(&self, key: &str) -> Option<&str> {
        for (name, value) in &self.0 {
            if name == key {
                return if let Value::Text(text) = value { Some(text) } else { None };
            }
        }
        None
    }

    fn string(&self, key: &str) -> Option<String> {
        self.text(key).map(|text| restore_utf8(text.to_owned()))
    }

    fn take_objects(&mut self, key: &str) -> Vec<Object<'t>> {
        for (name, value) in &mut self.0 {
            if let Value::Objects(objects) = value
                && name == key
            {
                return std::mem::take(objects);
            }
        }
        Vec::new()
    }

    /// `classname` is the last of a test's own strings.
    fn remove_properties(&mut self) {
        if let Some(last) = self.0.iter().position(|(name, _)| name == "classname") {
            self.0.truncate(last);
        }
    }
}

/// Where `char` is signed, GoogleTest escapes each byte of UTF-8 as if it were a character.
fn restore_utf8(text: String) -> String {
    if text.is_ascii() {
        return text;
    }
    let bytes: Option<Vec<u8>> = text.chars().map(|c| u8::try_from(c).ok()).collect();
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or(text)
}

impl<'t> Deserialize<'t> for Value<'t> {
    fn deserialize<D: Deserializer<'t>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'t> Visitor<'t> for ValueVisitor {
    type Value = Value<'t>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_str<E>(self, text: &str) -> Result<Value<'t>, E> {
        Ok(Value::Text(Cow::Owned(text.to_owned())))
    }

    fn visit_borrowed_str<E>(self, text: &'t str) -> Result<Value<'t>, E> {
        Ok(Value::Text(Cow::Borrowed(text)))
    }

    fn visit_u64<E>(self, _: u64) -> Result<Value<'t>, E> {
        Ok(Value::Other)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value<'t>, E> {
        Ok(Value::Other)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Value<'t>, E> {
        Ok(Value::Other)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value<'t>, E> {
        Ok(Value::Other)
    }

    fn visit_unit<E>(self) -> Result<Value<'t>, E> {
        Ok(Value::Other)
    }

    fn visit_seq<S: SeqAccess<'t>>(self, mut array: S) -> Result<Value<'t>, S::Error> {
        let mut objects = Vec::new();
        while let Some(value) = array.next_element()? {
            if let Value::Object(object) = value {
                objects.push(object);
            }
        }
        Ok(Value::Objects(objects))
    }

    fn visit_map<M: MapAccess<'t>>(self, mut map: M) -> Result<Value<'t>, M::Error> {
        const KEYS_OF_A_TEST: usize = 10;
        let mut entries = Vec::with_capacity(KEYS_OF_A_TEST);
        while let Some((Value::Text(name), value)) = map.next_entry()? {
            entries.push((name, value));
        }
        Ok(Value::Object(Object(entries)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome_of(run_start: &str, fields: &str) -> Outcome {
        let test = format!(r#"{{"name": "T", {fields}}}"#);
        let text = format!(r#"{{"timestamp": "{run_start}", "testsuites": [{{"name": "S", "testsuite": [{test}]}}]}}"#);
        parse(&text).unwrap()[0].outcome
    }

    #[test]
    fn version_1_8_1_is_judged_by_status_whatever_a_test_records() {
        let now = "2024-05-01T10:00:00Z";
        let recorded = r#""classname": "S", "result": "SKIPPED", "timestamp": "0", "failures": "3""#;
        assert_eq!(outcome_of(now, &format!(r#""status": "RUN", {recorded}"#)), Outcome::Completed);
        assert_eq!(
            outcome_of(now, r#""status": "NOTRUN", "classname": "S", "result": "COMPLETED""#),
            Outcome::Disabled
        );
        assert_eq!(outcome_of(now, r#""file": "a.cc", "line": 3"#), Outcome::Listed);
    }

    #[test]
    fn a_start_time_of_zero_is_a_skip_but_an_unset_clock_is_not() {
        let started = |time: &str| format!(r#""status": "RUN", "result": "COMPLETED", "timestamp": "{time}""#);
        assert_eq!(outcome_of("2024-05-01T10:00:00Z", &started("1969-12-31T16:00:00Z")), Outcome::Skipped);
        assert_eq!(outcome_of("1970-01-01T00:03:00Z", &started("1970-01-01T00:00:00Z")), Outcome::Skipped);
        assert_eq!(outcome_of("1970-01-01T00:03:00Z", &started("1970-01-01T00:03:00Z")), Outcome::Completed);
    }
}
