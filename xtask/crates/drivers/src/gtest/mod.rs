//! GoogleTest binaries: one process a test, judged by the JSON report that it writes.

mod flags;
mod report;

use std::sync::Arc;

use xtask_base::{Result, files};
use xtask_check::{CaseEnd, Status, last_lines};
use xtask_model::{Driver, DriverEntry, Listing, NativeTest, Process, Setup, Traces};
use xtask_process::End;

use self::report::{Outcome, ReportedTest};
use crate::invocation::read_lossily;
use crate::startup::never_started;

pub const GTEST: DriverEntry =
    DriverEntry { key: "gtest", own_keys: &[], config_files: &[], read: |_, _| Ok(Arc::new(GoogleTest)) };

#[derive(Debug)]
struct GoogleTest;

impl Driver for GoogleTest {
    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        process.warnings = flags::warnings(&setup.args, &process.env, setup.environment());
        set_command(setup, "--gtest_list_tests".to_owned(), process);
        Ok(())
    }

    fn read_listing(&self, traces: &Traces<'_>) -> Result<Listing, String> {
        let code = traces.code;
        let (0, Some(text)) = (code, read_lossily(traces.report)) else {
            return Err(format!(
                "--gtest_list_tests gave exit code {code} and no list; is it a GoogleTest binary (1.8.1 or later)?"
            ));
        };
        let tests = report::parse(&text)?.into_iter().map(listed_test).collect();
        Ok(Listing { tests, ..Listing::default() })
    }

    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        // A filter has no way to quote its own special characters.
        set_command(setup, format!("--gtest_filter={}", test.id.replace(['-', ':', '*'], "?")), process);
        flags::remove_sharding(process);
        Ok(())
    }

    fn judge(&self, test: &NativeTest, traces: &Traces<'_>) -> Result<CaseEnd> {
        let Some(text) = read_lossily(traces.report) else {
            if let Some(reason) = never_started(&[], traces) {
                return Ok(CaseEnd::Process(End::NotStarted(reason)));
            }
            let reason = format!("it exited with code {} before GoogleTest had finished", traces.code);
            return Ok(CaseEnd::reported(Status::Failed, reason));
        };
        Ok(match report::parse(&text) {
            Ok(reported) => verdict(&test.id, &reported, traces),
            Err(reason) => CaseEnd::reported(Status::Error, reason),
        })
    }
}

/// Our flags come last, so that they win over the same ones in `args`.
fn set_command(setup: &Setup<'_>, flag: String, process: &mut Process) {
    let mut words = setup.subjects.clone();
    if let Some(program) = words.first_mut()
        && (program.contains('/') || setup.folder.join(&program).is_file())
    {
        *program = files::resolve(setup.folder, &program).display().to_string();
    }
    words.extend_from_slice(&setup.args);
    words.push(flag);
    words.push(format!("--gtest_output=json:{}", setup.report.display()));
    process.steps = vec![words];
    process.unset.extend(flags::DROPPED_VARIABLES.map(str::to_owned));
}

fn listed_test(test: ReportedTest) -> NativeTest {
    /// A parameter becomes an environment variable, which must be short and free of NULs.
    const LONGEST_PARAM: usize = 200;
    let mut listed = NativeTest { id: test.id(), ..NativeTest::default() };
    if [&test.suite, &test.name].iter().any(|name| name.starts_with("DISABLED_") || name.contains("/DISABLED_")) {
        listed.marks.push("disabled".to_owned());
    }
    for (name, value) in [("value", test.value_param), ("type", test.type_param)] {
        if let Some(value) = value {
            listed.params.push((name.to_owned(), value.chars().filter(|c| *c != '\0').take(LONGEST_PARAM).collect()));
        }
    }
    listed
}

/// The report may hold other tests too: those that the filter could not tell from this one.
fn verdict(id: &str, reported: &[ReportedTest], traces: &Traces<'_>) -> CaseEnd {
    // A failure in a suite's or an environment's set-up is reported as a test without a name.
    let (own, others): (Vec<_>, Vec<_>) = reported.iter().partition(|test| test.name.is_empty() || test.id() == id);
    if let Some(failure) = own.iter().find_map(|test| test.failure.as_deref()) {
        return CaseEnd::reported(Status::Failed, failure.trim());
    }
    let is_code_explained = traces.code == 1 && others.iter().any(|test| test.failure.is_some());
    if traces.code != 0 && !is_code_explained {
        return CaseEnd::reported(Status::Failed, format!("exit code {}, outside the test itself", traces.code));
    }
    match own.iter().find(|test| !test.name.is_empty()).map(|test| test.outcome) {
        Some(Outcome::Completed) => CaseEnd::reported(Status::Passed, ""),
        Some(Outcome::Skipped) => CaseEnd::reported(Status::Skipped, skip_reason(traces)),
        Some(Outcome::Disabled) => CaseEnd::reported(Status::Skipped, "its name disables it"),
        Some(Outcome::Listed) => CaseEnd::reported(Status::Error, "GoogleTest listed it instead of running it"),
        None => CaseEnd::reported(Status::Error, "GoogleTest did not run it: the binary no longer has this test"),
    }
}

/// Most reports lack the message, but the log has it after `file:line: Skipped`.
fn skip_reason(traces: &Traces<'_>) -> String {
    let tail = last_lines(traces.log, 30);
    match tail.iter().skip_while(|line| !line.ends_with(": Skipped")).nth(1) {
        Some(message) if !message.is_empty() && !message.starts_with("[  SKIPPED ]") => {
            format!("GTEST_SKIP: {message}")
        }
        _ => "GTEST_SKIP".to_owned(),
    }
}
