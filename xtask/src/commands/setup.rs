//! `setup`: installs SDKs into venvs of their own.

use xtask_base::{Exit, Result};
use xtask_prepare::{Builds, Installer};
use xtask_process::interrupt;
use xtask_report::console;

use crate::flags::BuildArgs;
use crate::invocation::Invocation;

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
    let (locator, manifest) = (BuildArgs::default().locator(project, invocation)?, &project.manifest);
    let installer = Installer::new(&locator);
    let mut sdks = args.sdks.iter().map(|name| manifest.sdks.find("SDK", name)).collect::<Result<Vec<_>>>()?;
    if sdks.is_empty() {
        if !manifest.backends.is_empty() {
            console::status("Using", installer.tools()?.cmake.display().to_string());
        }
        for sdk in manifest.sdks.iter() {
            let judge = Builds::new(&locator).build_for(sdk.pip.conditions())?;
            if !sdk.pip.active(&judge)?.is_empty() {
                sdks.push(sdk);
            }
        }
    }
    if sdks.is_empty() {
        console::status("Done", "no SDK has `pip` arguments to install it with");
    }
    let installed = sdks.iter().map(|sdk| installer.set_up(&sdk.name, args.base.as_deref()));
    let installed = installed.collect::<Result<Vec<_>>>()?;
    if invocation.json {
        console::out_json(&serde_json::json!({ "format": 1, "sdks": installed }))?;
    }
    Ok(Exit::Success)
}
