//! `collate`: the tree of TOSA test cases.

use std::path::PathBuf;

use super::Invocation;
use crate::error::{Error, Exit, IoContext, Result};
use crate::files;
use crate::load::{Profiles, Project};
use crate::report::console;
use crate::tosa::{BASE_VARIABLE, TestName};

/// Work with the TOSA test cases under $TOSA_TESTCASES_BASE_PATH
#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a test's folder for intermediate files, and print it
    #[command(after_help = "Example:\n  cargo xtask collate path --test 'ops/test_add.py::test_add_tosa_INT[randn]'")]
    Path {
        /// The test's pytest node id [env: PYTEST_CURRENT_TEST]
        #[arg(long, value_name = "NODEID")]
        test: Option<String>,
        /// Use this very folder, whatever the environment says
        #[arg(long, value_name = "DIR")]
        path: Option<PathBuf>,
    },
}

pub fn run(command: &Command, invocation: &Invocation) -> Result<Exit> {
    let project = invocation.optional_project()?;
    let Command::Path { test, path } = command;
    let environment = &invocation.environment;
    let folder = match (path, environment.get_path(BASE_VARIABLE)) {
        (Some(path), _) => environment.path(path),
        (None, Some(base)) => {
            let node_id = test.as_deref().or_else(|| environment.get("PYTEST_CURRENT_TEST"));
            let node_id = node_id.ok_or_else(|| {
                Error::usage("no test is named").help("pass --test NODEID, or set PYTEST_CURRENT_TEST")
            })?;
            let default = Profiles::default();
            TestName::from_node_id(node_id)?
                .folder(&base, project.map_or(&default, |project| &project.manifest.collate))
        }
        (None, None) => fresh_folder(project, invocation)?,
    };
    files::create_dir(&folder)?;
    if invocation.json {
        console::out_json(&serde_json::json!({ "format": 1, "path": folder.to_string_lossy() }))?;
    } else {
        console::out_path(&folder)?;
    }
    Ok(Exit::Success)
}

fn fresh_folder(project: Option<&Project>, invocation: &Invocation) -> Result<PathBuf> {
    let parent = match project {
        Some(project) => project.create_out_dir().map(|()| project.out_dir.join("collate"))?,
        None => invocation.environment.get_path("TMPDIR").unwrap_or_else(|| "/tmp".into()),
    };
    files::create_dir(&parent)?;
    let folder = parent.join(format!(
        "xtask-collate-{}",
        files::short_hash(format!("{} {}", jiff::Timestamp::now(), std::process::id()))
    ));
    std::fs::create_dir(&folder).cannot("create the folder", &folder).map(|()| folder)
}
