//! Runs the command of a `probe(…)`. It says yes or no only by exiting; anything else is an error.

use std::time::Duration;

use xtask_base::{Error, Result, files, split_words};
use xtask_check::failure_to_start;
use xtask_process::{End, end_of_output, interrupt};

use crate::host::Host;

const TIMEOUT: Duration = Duration::from_secs(60);

pub fn run_probe(command: &str, host: &Host<'_>) -> Result<bool> {
    let (root, words) = (&host.project.root, split_words(command)?);
    let name = words.first().map_or("", String::as_str);
    let no_answer = |why: &str| {
        Error::missing(format!("the probe `{command}` gave no answer: {why}"))
            .help("repair it, or put a condition such as `tool(NAME) &` before it")
    };
    let Some(program) = host.which(name) else {
        // A machine without a device's tools lacks the device. A file that is there was meant to run.
        if name.contains('/') && files::resolve(root, name).exists() {
            return Err(no_answer(&format!("{name} is not executable")));
        }
        return Ok(false);
    };
    let output = match host.helper(&program).args(&words[1..]).adopting_daemons().capture(TIMEOUT) {
        Ok(output) => output,
        Err(error) => return interrupt::check().and(Err(no_answer(&error.message))),
    };
    let lines: Vec<String> = end_of_output(&output.text).lines().map(str::to_owned).collect();
    match output.status.map(End::of) {
        None => Err(no_answer(&format!("it did not finish within {} s", TIMEOUT.as_secs()))),
        Some(End::Exited(code)) => match failure_to_start(code, &lines) {
            Some(why) => Err(no_answer(&why)),
            None => Ok(code == 0),
        },
        Some(end) => Err(no_answer(&format!("it was {}\n{}", end.describe(), lines.join("\n")))),
    }
}
