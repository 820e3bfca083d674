//! GoogleTest binaries: one process a test, judged by the JSON report that it writes.

use std::sync::Arc;

use serde::Deserialize;
use xtask_base::{Result, files};
use xtask_check::{CaseEnd, Status, last_lines};
use xtask_model::{Driver, DriverEntry, Listing, NativeTest, Process, Setup, Traces};

use crate::invocation::read_lossily;

/// With any of these inherited, a test could be left out in silence.
const MEDDLING_VARIABLES: [&str; 5] =
    ["GTEST_FILTER", "GTEST_TOTAL_SHARDS", "GTEST_SHARD_INDEX", "GTEST_REPEAT", "TESTBRIDGE_TEST_ONLY"];

pub const GTEST: DriverEntry =
    DriverEntry { key: "gtest", own_keys: &[], config_files: &[], read: |_, _| Ok(Arc::new(GoogleTest)) };

#[derive(Debug)]
struct GoogleTest;

#[derive(Deserialize)]
struct Report {
    testsuites: Vec<ReportedSuite>,
}

#[derive(Deserialize)]
struct ReportedSuite {
    name: String,
    testsuite: Vec<ReportedTest>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReportedTest {
    name: String,
    value_param: Option<String>,
    type_param: Option<String>,
    result: String,
    failures: Vec<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    failure: String,
}

fn command(setup: &Setup<'_>, flag: String, process: &mut Process) {
    let mut words = setup.subjects.clone();
    if let Some(program) =
        words.first_mut().filter(|program| program.contains('/') || setup.folder.join(program).is_file())
    {
        *program = files::resolve(setup.folder, &program).display().to_string();
    }
    words.extend(setup.args.iter().cloned().chain([flag, format!("--gtest_output=json:{}", setup.report.display())]));
    process.steps = vec![words];
    process.unset.extend(MEDDLING_VARIABLES.map(str::to_owned));
}

/// A parameter becomes an environment variable.
fn shortened(value: &str) -> String {
    const LONGEST: usize = 200;
    value.chars().filter(|c| *c != '\0').take(LONGEST).collect()
}

fn read_report(traces: &Traces<'_>) -> Option<Report> {
    serde_json::from_str(&read_lossily(traces.report)?).ok()
}

impl Driver for GoogleTest {
    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        command(setup, "--gtest_list_tests".to_owned(), process);
        Ok(())
    }

    fn read_listing(&self, traces: &Traces<'_>) -> Result<Listing, String> {
        let report = read_report(traces).filter(|_| traces.code == 0);
        let report = report.ok_or_else(|| {
            format!("--gtest_list_tests gave exit code {} and no list; is it a GoogleTest binary?", traces.code)
        })?;
        let tests = report.testsuites.into_iter().flat_map(|suite| {
            suite.testsuite.into_iter().map(move |test| {
                let is_disabled = [&suite.name, &test.name]
                    .iter()
                    .any(|name| name.starts_with("DISABLED_") || name.contains("/DISABLED_"));
                let params = [("value", test.value_param), ("type", test.type_param)];
                NativeTest {
                    id: format!("{}.{}", suite.name, test.name),
                    params: params
                        .into_iter()
                        .filter_map(|(name, value)| Some((name.to_owned(), shortened(&value?))))
                        .collect(),
                    marks: is_disabled.then(|| "disabled".to_owned()).into_iter().collect(),
                    ..NativeTest::default()
                }
            })
        });
        Ok(Listing { tests: tests.collect(), inputs: Vec::new() })
    }

    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        // A filter has no way to quote its own separators.
        command(setup, format!("--gtest_filter={}", test.id.replace(['-', ':'], "?")), process);
        Ok(())
    }

    fn judge(&self, test: &NativeTest, traces: &Traces<'_>) -> Result<CaseEnd> {
        let code = traces.code;
        let Some(report) = read_report(traces) else {
            return Ok(CaseEnd::reported(
                Status::Failed,
                format!("it exited with code {code} before GoogleTest had finished"),
            ));
        };
        let reported: Vec<&ReportedTest> = report.testsuites.iter().flat_map(|suite| &suite.testsuite).collect();
        if let Some(failure) = reported.iter().flat_map(|test| &test.failures).next() {
            return Ok(CaseEnd::reported(Status::Failed, failure.failure.trim()));
        }
        Ok(match reported.iter().find(|reported| test.id.ends_with(&reported.name)).map(|test| test.result.as_str()) {
            _ if code != 0 => CaseEnd::reported(Status::Failed, format!("exit code {code}, outside the test itself")),
            Some("COMPLETED") => CaseEnd::reported(Status::Passed, ""),
            Some("SKIPPED") => {
                CaseEnd::reported(Status::Skipped, skip_message(traces).unwrap_or_else(|| "GTEST_SKIP".to_owned()))
            }
            Some("SUPPRESSED") => CaseEnd::reported(Status::Skipped, "its name disables it"),
            _ => CaseEnd::reported(Status::Error, "GoogleTest did not run it: the binary no longer has this test"),
        })
    }
}

/// Older reports lack the message, but the log has it after `file:line: Skipped`.
fn skip_message(traces: &Traces<'_>) -> Option<String> {
    let tail = last_lines(traces.log, 30);
    let message = tail.iter().skip_while(|line| !line.ends_with(": Skipped")).nth(1)?;
    (!message.is_empty() && !message.starts_with("[  SKIPPED ]")).then(|| format!("GTEST_SKIP: {message}"))
}
