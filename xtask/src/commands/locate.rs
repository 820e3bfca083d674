//! `locate`: prints the one path of a library or an SDK.

use std::path::PathBuf;

use xtask_base::{Error, Exit, Result};
use xtask_prepare::{Builds, Places};
use xtask_process::interrupt;
use xtask_report::console;

use crate::flags::BuildArgs;
use crate::invocation::Invocation;

/// Print the path of a library or an SDK
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cargo xtask locate my_ops\n  cargo xtask locate my_ops --search cmake-out")]
pub struct Args {
    /// A [library] or an [sdk]; with the flags below, any library's name less `lib` and the extension
    name: String,
    /// Take the library from this variable, if it is set
    #[arg(long, value_name = "VAR")]
    env: Option<String>,
    /// Then look below this folder or glob (repeatable)
    #[arg(long, value_name = "DIR")]
    search: Vec<String>,
    /// Then look in this Python package
    #[arg(long, value_name = "PKG")]
    python: Option<String>,
    #[command(flatten)]
    build: BuildArgs,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    interrupt::watch();
    // Here, finding none or several is the answer, not a missing requirement.
    let path = find(args, invocation)
        .map_err(|error| if error.exit == Exit::Missing { error.exit(Exit::Failed) } else { error });
    interrupt::check()?;
    match (path, invocation.json) {
        (Ok(path), false) => console::out_path(&path)?,
        (Ok(path), true) => {
            console::out_json(&serde_json::json!({ "format": 1, "name": args.name, "path": path.to_string_lossy() }))?
        }
        (Err(error), true) if error.exit == Exit::Failed => {
            let reason = error.to_string();
            console::out_json(&serde_json::json!({ "format": 1, "name": args.name, "path": null, "reason": reason }))?;
            return Err(error);
        }
        (Err(error), _) => return Err(error),
    }
    Ok(Exit::Success)
}

fn find(args: &Args, invocation: &Invocation) -> Result<PathBuf> {
    const FLAGS: &str = "to look for a library that xtask.toml does not describe, pass --search, --python or --env";
    let places = Places { env: args.env.as_deref(), search: &args.search, python: args.python.as_deref() };
    if places.are_given() {
        let project = invocation.optional_project()?;
        let locator = project.map(|project| args.build.locator(project, invocation)).transpose()?;
        let library = project.and_then(|project| project.manifest.libraries.get(&args.name));
        let name = library.map_or(&args.name, |library| &library.name);
        return places.locate(name, &invocation.environment, locator.as_ref());
    }
    let project =
        invocation.project().map_err(|error| if invocation.project.is_ok() { error.help(FLAGS) } else { error })?;
    let (locator, manifest) = (args.build.locator(project, invocation)?, &project.manifest);
    match (manifest.libraries.get(&args.name), manifest.sdks.get(&args.name)) {
        (Some(library), _) => Builds::new(&locator).locate_library(library),
        (None, Some(_)) => locator.sdk_folder(&args.name),
        (None, None) => {
            let known = manifest.names.libraries.iter().chain(&manifest.names.sdks);
            Err(Error::unknown("library or SDK", &args.name, known).help(FLAGS))
        }
    }
}
