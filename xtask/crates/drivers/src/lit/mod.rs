//! The real lit, which `xtask_lit` turns into a worker that runs tests on request.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use xtask_base::{Area, Result, Span, WorkDir, Wrapper, files, own_program};
use xtask_check::{CaseEnd, Status, last_lines_in_full};
use xtask_model::{
    Driver, DriverEntry, Fields, Isolation, Kind, Listing, NativeTest, Node, Placeholder, Process, Server, Setup,
    Template, Traces,
};

use crate::gtest;
use crate::inherited::{DecidingFlags, drop_variables};
use crate::python::{PythonSide, interpreter, python_side};

static WORKER: PythonSide = python_side! {
    Area::Lit, "run_lit.py", "xtask_lit":
    "__init__.py" "discovery.py" "environment.py" "flags.py" "main.py" "report.py" "scratch.py" "server.py"
    "transcript.py" "verdict.py"
};

const LISTING_VARIABLE: &str = "XTASK_LIT_LISTING";
/// Names the one test to run, when nobody sends commands: under `--debug`.
const TEST_VARIABLE: &str = "XTASK_LIT_TEST";
/// The case's folder, for `%t`.
const TEMP_VARIABLE: &str = "XTASK_LIT_TEMP";

/// With any of these inherited, a test could be left out or excused.
const DROPPED_VARIABLES: [&str; 9] = [
    "LIT_FILTER",
    "LIT_FILTER_OUT",
    "LIT_XFAIL",
    "LIT_XFAIL_NOT",
    "LIT_UNSUPPORTED",
    "LIT_UNSUPPORTED_NOT",
    "LIT_NUM_SHARDS",
    "LIT_RUN_SHARD",
    "FILECHECK_OPTS",
];

const OPTS: DecidingFlags = DecidingFlags {
    variable: "LIT_OPTS",
    with_value: &[
        "--filter",
        "--filter-out",
        "--xfail",
        "--xfail-not",
        "--unsupported",
        "--unsupported-not",
        "--max-tests",
        "--num-shards",
        "--run-shard",
        "--max-retries-per-test",
    ],
    switches: &["--exclude-xfail", "--update-tests"],
    may_be_abbreviated: true,
};

/// What makes a folder the root of a suite.
pub const SUITE_FILES: [&str; 2] = ["lit.cfg", "lit.cfg.py"];

const CONFIG_FILES: [&str; 6] =
    ["lit.cfg", "lit.cfg.py", "lit.site.cfg", "lit.site.cfg.py", "lit.local.cfg", "lit.local.cfg.py"];

pub const LIT: DriverEntry = DriverEntry { key: "lit", own_keys: &["python"], config_files: &CONFIG_FILES, read };

#[derive(Debug)]
struct Lit {
    python: Option<Template>,
    span: Span,
}

fn read(node: &Node, fields: &mut Fields<'_, '_>) -> Result<Arc<dyn Driver>> {
    Ok(Arc::new(Lit { python: fields.optional("python")?, span: node.span.clone() }))
}

impl Lit {
    fn command(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        let python = interpreter(self.python.as_ref(), setup)?;
        set_path(Path::new(&python), setup, process)?;
        let paths = setup.subjects.iter().map(|path| files::resolve(setup.folder, path).display().to_string());
        let mut words = vec![python, WORKER.script(setup.work).display().to_string()];
        words.extend(paths.chain(setup.args.iter().cloned()));
        process.steps = vec![words];

        // All of ours are passed anyway, and some of those differ between the listing and a case.
        let passed: Vec<&String> = process.env.keys().filter(|name| !name.starts_with("XTASK_")).collect();
        process.env.insert("XTASK_LIT_PASSED".to_owned(), json!(passed).to_string());
        drop_variables(&DROPPED_VARIABLES, setup.environment(), process);
        // lit passes some of them on, and a suite may be in its GoogleTest format.
        drop_variables(&gtest::DROPPED_VARIABLES, setup.environment(), process);
        if let Some(options) = OPTS.value_for(setup.environment(), process) {
            process.env.insert(OPTS.variable.to_owned(), options);
        }
        let mut trees = Vec::new();
        for backend in setup.backends.own.iter().chain(setup.backends.named) {
            trees.push(setup.values.value(&Placeholder::new(Kind::Build, *backend), &self.span)?);
        }
        process.env.insert("XTASK_LIT_TREES".to_owned(), json!(trees).to_string());
        Ok(())
    }
}

/// Not a link: an xtask that has commands of its own does not look at the name that it is called by.
fn filecheck(work: &WorkDir) -> Result<Wrapper> {
    Ok(Wrapper::new(work, "FileCheck", &[own_program()?, "filecheck".to_owned()]))
}

/// The built programs come first, and our FileCheck last, so that a suite that has its own keeps it.
fn set_path(python: &Path, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
    let artifacts = setup.facts.artifact_variables(setup.backends)?;
    let built = artifacts.iter().filter(|(name, _)| name.starts_with("XTASK_EXE_")).map(|(_, path)| Path::new(path));
    let folders = built.chain([python]).filter_map(Path::parent).filter(|folder| folder.is_absolute());
    process.prepend_to("PATH", &Vec::from_iter(folders.map(Path::to_owned)), setup.environment());
    let ours = filecheck(setup.work)?.folder.display().to_string();
    if ours.contains(':') {
        process.warnings.push(format!("our FileCheck is not on PATH, which cannot hold the `:` in {ours}"));
        return Ok(());
    }
    let earlier = process.variable("PATH", setup.environment()).filter(|path| !path.is_empty());
    let path = earlier.map_or(ours.clone(), |earlier| format!("{earlier}:{ours}"));
    process.env.insert("PATH".to_owned(), path);
    Ok(())
}

impl Driver for Lit {
    fn install(&self, work: &WorkDir) -> Result<()> {
        filecheck(work)?.write()?;
        WORKER.install(work)
    }

    fn server(&self) -> Option<&dyn Server> {
        Some(self)
    }

    fn inputs_of(&self, test: &NativeTest) -> Vec<PathBuf> {
        let Some(file) = test.file.as_deref().map(Path::new) else { return Vec::new() };
        let above = file.ancestors().skip(1).flat_map(|folder| CONFIG_FILES.map(|name| folder.join(name)));
        above.chain(test.detail::<Vec<PathBuf>>()).chain([file.to_owned()]).collect()
    }

    fn has_paths_in_ids(&self) -> bool {
        true
    }

    /// What `RUN:` lines read cannot be known.
    fn has_hidden_inputs(&self) -> bool {
        true
    }

    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        self.command(setup, process)?;
        process.env.insert(LISTING_VARIABLE.to_owned(), setup.report.display().to_string());
        Ok(())
    }

    fn read_listing(&self, traces: &Traces<'_>) -> Result<Listing, String> {
        const LINES_READ: usize = 6;
        files::read_text(traces.report).ok().and_then(|text| serde_json::from_str(&text).ok()).ok_or_else(|| {
            let mut lines = last_lines_in_full(traces.log, LINES_READ);
            // lit prints its whole usage before a complaint about a flag.
            if let Some(complaint) = lines.iter().rposition(|line| line.starts_with("lit: error: ")) {
                lines.drain(..complaint);
            }
            lines.retain(|line| !line.trim().is_empty());
            format!("lit exited with {} before it had found the tests\n{}", traces.code, lines.join("\n"))
        })
    }

    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        self.command(setup, process)?;
        process.env.insert(TEST_VARIABLE.to_owned(), test.id.clone());
        process.env.insert(TEMP_VARIABLE.to_owned(), setup.tmp.display().to_string());
        process.makes_tmp = process.tmp.is_none();
        process.tmp = Some(setup.tmp.to_owned());
        Ok(())
    }

    /// A verdict comes as a message. A process that exits instead has left the test unfinished.
    fn judge(&self, _: &NativeTest, traces: &Traces<'_>) -> Result<CaseEnd> {
        Ok(CaseEnd::reported(Status::Error, format!("lit exited with code {} in the middle of the test", traces.code)))
    }
}

impl Server for Lit {
    fn name(&self) -> &'static str {
        LIT.key
    }

    fn isolation(&self) -> Isolation {
        Isolation::Session
    }

    fn starts_process_for_each_test(&self) -> bool {
        true
    }

    fn request_variables(&self) -> &'static [&'static str] {
        &[LISTING_VARIABLE, TEST_VARIABLE, TEMP_VARIABLE]
    }

    /// Only the configuration knows where a folder's tests are, and a worker too many costs little.
    fn count_files(&self, paths: &[PathBuf], most: usize) -> usize {
        if paths.iter().any(|path| !path.is_file()) { most } else { paths.len().min(most) }
    }

    fn channel_variable(&self) -> &'static str {
        "XTASK_LIT_CHANNEL"
    }
}
