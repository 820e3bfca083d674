//! `setup`: installs SDKs into venvs of their own.

use super::Invocation;
use super::build::BuildArgs;
use crate::error::{Exit, Result};
use crate::report::console;
use crate::sys::interrupt;

/// Install SDKs into venvs under the work folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask setup my_sdk --base /opt/conda/bin/python")]
pub struct Args {
    /// [default: every SDK that has `pip`, and CMake if it is missing]
    #[arg(value_name = "SDK")]
    sdks: Vec<String>,
    /// Build on this interpreter, and let the venv use its packages
    #[arg(long, value_name = "PYTHON")]
    base: Option<String>,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    interrupt::watch();
    let project = invocation.project()?;
    let (machine, manifest) = (invocation.machine(project, &BuildArgs::default())?, &project.manifest);
    let mut sdks = args.sdks.iter().map(|name| manifest.sdks.find("SDK", name)).collect::<Result<Vec<_>>>()?;
    if sdks.is_empty() {
        if !manifest.backends.is_empty() {
            console::status("Using", machine.tool("cmake")?.display().to_string());
        }
        for sdk in manifest.sdks.iter() {
            if !sdk.pip.active(&machine)?.is_empty() {
                sdks.push(sdk);
            }
        }
    }
    if sdks.is_empty() {
        console::status("Done", "no SDK has `pip` arguments to install it with");
    }
    let installed = sdks.iter().map(|sdk| machine.set_up(&sdk.name, args.base.as_deref()));
    let installed = installed.collect::<Result<Vec<_>>>()?;
    if invocation.json {
        console::out_json(&serde_json::json!({ "format": 1, "sdks": installed }))?;
    }
    Ok(Exit::Success)
}
