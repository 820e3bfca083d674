//! CTest's tests. `ctest` lists them; we start them directly, and judge them by its rules.
//!
//! The listing runs in a process of ours (`listing`), which leaves a [`Detail`] for each test.

mod args;
mod environment;
mod listing;
mod output;
mod probe;
mod program;
mod regex;
mod resources;
mod schedule;
mod search;
mod shown;
mod timeout;
mod verdict;
mod version;
mod warnings;

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xtask_base::{Result, files, own_program};
use xtask_check::CaseEnd;
use xtask_model::{
    Driver, DriverEntry, Fields, Kind, Listing, NativeTest, Node, Placeholder, Process, Setup, Traces, scaled_timeout,
};
use xtask_process::End;

pub use self::listing::{LIST_CTEST_COMMAND, list_ctest_tests};
use self::verdict::Rules;
use crate::gtest;
use crate::inherited::drop_variables;
use crate::startup::never_started;

pub const CTEST: DriverEntry = DriverEntry { key: "ctest", own_keys: &[], config_files: &[], read };

#[derive(Debug)]
struct CTest;

/// Naming a backend gets it built.
fn read(node: &Node, fields: &mut Fields<'_, '_>) -> Result<Arc<dyn Driver>> {
    fields.context.mention(Placeholder::new(Kind::Build, node.string("a backend's name")?), node.span.clone())?;
    Ok(Arc::new(CTest))
}

/// How to start and judge one test.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Detail {
    words: Vec<String>,
    cwd: PathBuf,
    configuration: String,
    /// The program did not exist when the tests were listed. Another test may build it.
    is_program_missing: bool,
    /// Why CTest would refuse to start it.
    refusal: Option<String>,
    /// `NAME=value` sets a variable, and `NAME` unsets it.
    environment: Vec<String>,
    modifications: Vec<String>,
    required_files: Vec<String>,
    /// In seconds. Zero means no limit.
    timeout: Option<f64>,
    /// Only with a resource spec file.
    resource_groups: Option<resources::Groups>,
    rules: Rules,
}

impl Driver for CTest {
    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        let (ctest, build_dir, configuration) = setup.facts.ctest(&setup.subjects[0])?;
        let text = files::path_text;
        let mut words =
            vec![own_program()?, LIST_CTEST_COMMAND.to_owned(), text(setup.report), text(&ctest), configuration];
        words.extend_from_slice(&setup.args);
        process.steps = vec![words];
        process.cwd = build_dir;
        drop_variables(&gtest::DROPPED_VARIABLES, setup.environment(), process);
        Ok(())
    }

    fn read_listing(&self, traces: &Traces<'_>) -> Result<Listing, String> {
        let (0, Some(report)) = (traces.code, files::read_text(traces.report).ok()) else {
            return Err(format!("listing its tests failed with exit code {}", traces.code));
        };
        serde_json::from_str(&report).map_err(|error| format!("cannot read the list of tests: {error}"))?
    }

    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        let detail: Detail = test.detail();
        // Many of CTest's tests are GoogleTest programs.
        drop_variables(&gtest::DROPPED_VARIABLES, setup.environment(), process);
        process.steps = vec![detail.words.clone()];
        process.cwd = detail.cwd.clone();
        process.reads_cwd = true;
        process.required_files = detail.required_files.iter().map(|file| detail.cwd.join(file)).collect();
        if let Some(seconds) = detail.timeout
            && !setup.has_timeout
        {
            let seconds = if seconds == 0.0 { f64::INFINITY } else { seconds };
            process.timeout = scaled_timeout(seconds, setup.timeout_scale);
        }
        if detail.is_program_missing {
            program::find_late(&detail, setup.environment(), process);
        }
        if let Err(reason) = environment::apply(&detail, setup.environment(), process) {
            process.obstacle = Some(reason);
        }
        if detail.refusal.is_some() {
            process.obstacle = detail.refusal;
        }
        Ok(())
    }

    fn hand_out(&self, test: &NativeTest, granted: &[Vec<usize>], process: &mut Process) {
        let groups = Deserialize::deserialize(&test.detail["resource_groups"]).unwrap_or_default();
        resources::set_variables(&groups, &test.schedule.resources, granted, process);
    }

    fn runs_on_device(&self) -> bool {
        true
    }

    fn judge(&self, test: &NativeTest, traces: &Traces<'_>) -> Result<CaseEnd> {
        let detail: Detail = test.detail();
        // Here we differ on purpose: CTest lets the loader's complaint satisfy WILL_FAIL or an expression.
        match never_started(&detail.words, traces) {
            Some(reason) => Ok(CaseEnd::Process(End::NotStarted(reason))),
            None => detail.rules.judge(traces),
        }
    }

    fn has_plain_commands(&self) -> bool {
        true
    }

    fn lists_without_launcher(&self) -> bool {
        true
    }
}
