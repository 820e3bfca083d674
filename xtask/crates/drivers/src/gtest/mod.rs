//! GoogleTest binaries: a process for each test or for many, judged by the JSON report that it writes.

mod batch;
mod console;
mod fates;
mod flags;
mod own_text;
mod report;
mod split;
mod verdict;

use std::path::Path;
use std::sync::Arc;

use xtask_base::{IoContext, Result, files};
use xtask_check::{CaseEnd, Status};
use xtask_model::{Batcher, Driver, DriverEntry, Fields, Isolation, Listing, NativeTest, Node, Process, Setup, Traces};
use xtask_process::End;

use self::batch::Batches;
pub use self::flags::DROPPED_VARIABLES;
use self::report::ReportedTest;
use self::verdict::{verdict, verdict_if_none_selected};
use crate::inherited::drop_variables;
use crate::startup::never_started;
use crate::test_output::copy_without;

pub const GTEST: DriverEntry = DriverEntry { key: "gtest", own_keys: &["isolation"], config_files: &[], read };

/// Every process registers all tests, so from about here on that costs more than a quick test does.
const MANY_TESTS: usize = 1000;

#[derive(Debug)]
struct GoogleTest {
    isolation: Option<Isolation>,
}

fn read(_: &Node, fields: &mut Fields<'_, '_>) -> Result<Arc<dyn Driver>> {
    let isolations = [("process", Isolation::Process), ("session", Isolation::Session)];
    Ok(Arc::new(GoogleTest { isolation: fields.choice("isolation", &isolations)? }))
}

impl Driver for GoogleTest {
    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        process.warnings = flags::warnings(&setup.args, &process.env, setup.environment());
        set_command(setup, "--gtest_list_tests".to_owned(), process);
        Ok(())
    }

    fn read_listing(&self, traces: &Traces<'_>) -> Result<Listing, String> {
        let (0, Ok(text)) = (traces.code, files::read_text(traces.report)) else {
            let doubt = "is it a GoogleTest binary (1.8.1 or later)?";
            return Err(format!("--gtest_list_tests gave exit code {} and no list; {doubt}", traces.code));
        };
        let tests: Vec<NativeTest> = report::parse(&text)?.into_iter().map(listed_test).collect();
        let mut warnings = Vec::new();
        if self.isolation.is_none() && tests.len() >= MANY_TESTS {
            warnings.push(format!(
                "each of its {} tests starts the binary anew; set `isolation = \"session\"` to run many in a process, \
                 or `\"process\"` to keep it so",
                tests.len()
            ));
        }
        Ok(Listing { tests, warnings, ..Listing::default() })
    }

    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        let filter =
            if flags::is_special(&test.id) { &test.id.replace(flags::SPECIAL_IN_FILTER, "?") } else { &test.id };
        set_command(setup, format!("--gtest_filter={filter}"), process);
        flags::remove_sharding(process);
        Ok(())
    }

    fn batcher(&self) -> Option<&dyn Batcher> {
        (self.isolation == Some(Isolation::Session)).then_some(&Batches)
    }

    fn runs_on_device(&self) -> bool {
        true
    }

    fn copy_test_output(&self, test: &NativeTest, log: &Path, copy: &Path) -> Result<bool> {
        copy_without(log, copy, |line| own_text::find(&test.id, line)).cannot("copy the log", log)?;
        Ok(true)
    }

    fn judge(&self, test: &NativeTest, traces: &Traces<'_>) -> Result<CaseEnd> {
        if let Some(end) = verdict_if_none_selected(test, traces) {
            return Ok(end);
        }
        let Ok(text) = files::read_text(traces.report) else {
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
        *program = files::path_text(&files::resolve(setup.folder, &program));
    }
    words.extend_from_slice(&setup.args);
    words.push(flag);
    words.push("--gtest_output=json:".to_owned() + &files::path_text(setup.report));
    process.steps = vec![words];
    drop_variables(&DROPPED_VARIABLES, setup.environment(), process);
}

fn listed_test(test: ReportedTest) -> NativeTest {
    /// A parameter becomes an environment variable, which must be short and free of NULs.
    const LONGEST_PARAM: usize = 200;
    let mut listed = NativeTest { id: test.id(), ..NativeTest::default() };
    if [&test.suite, &test.name].iter().any(|name| name.starts_with("DISABLED_") || name.contains("/DISABLED_")) {
        listed.marks.push(verdict::DISABLED_MARK.to_owned());
    }
    for (name, value) in [("value", test.value_param), ("type", test.type_param)] {
        if let Some(value) = value {
            listed.params.push((name.to_owned(), value.chars().filter(|c| *c != '\0').take(LONGEST_PARAM).collect()));
        }
    }
    listed
}
