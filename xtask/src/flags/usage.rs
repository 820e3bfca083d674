//! Shows what clap has to say about a command line.

use xtask_base::{Error, Exit, Result, program};
use xtask_report::console;

pub fn explain_usage(usage: &clap::Error, broken_manifest: Option<Error>) -> Result<Exit> {
    let text = usage.render().ansi().to_string().replace("cargo xtask", program());
    match broken_manifest {
        // The unknown flag may well be one that the broken manifest defines.
        Some(error) if usage.kind() == clap::error::ErrorKind::UnknownArgument => Err(error),
        _ if usage.use_stderr() => {
            console::err(text);
            Ok(Exit::Usage)
        }
        _ => console::out(text).map(|()| Exit::Success),
    }
}
