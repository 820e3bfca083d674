//! A process as a request to a device's shell, and the watch over it while it runs.

use std::io;
use std::time::Duration;

use xtask_model::{Process, Remote};
use xtask_process::{End, Supervisor, interrupt, running_time, signal_name};

use super::Failure;
use super::link::{About, Link, Piece, Request};
use super::needs::Needs;
use crate::site::{Trip, Watch, end_of_steps};

/// How often a device is asked whether it is there, and how often a process that is being ended is told so.
const PULSE: Duration = Duration::from_secs(2);
const KILL_PULSE: Duration = Duration::from_millis(250);
/// From TERM to KILL, and from TERM to giving up.
const GRACE: Duration = Duration::from_secs(2);
const STOP_PATIENCE: Duration = Duration::from_secs(15);

/// Adds `xt_enter`, which gives a step its environment and folder, and the steps themselves.
pub fn add_steps(request: &mut Request, process: &Process, trip: &Trip<'_>, needs: &Needs, about: &About) {
    let remote = trip.remote();
    let translate = |text: &str| remote.translate(text, &about.prefix);
    let is_name = |name: &str| {
        !name.starts_with(|c: char| c.is_ascii_digit()) && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
    };
    request.code("xt_enter() {\n");
    for name in process.unset.iter().filter(|name| is_name(name) && !process.env.contains_key(*name)) {
        request.code("unset").word(name).code("\n");
    }
    // A shell cannot set every variable that `env` can.
    let mut through_env = Vec::new();
    request.code("export");
    for (name, value) in &process.env {
        let value = if name == "PATH" { value.replace(Remote::OWN_VALUE, &about.path) } else { value.clone() };
        let entry = format!("{name}={}", translate(&value));
        if !is_name(name) {
            through_env.push(entry);
        } else if name != "LD_LIBRARY_PATH" {
            request.word(&entry);
        }
    }
    let sent = needs.library_folders.iter().map(|folder| format!("{}{}", about.prefix, folder.display()));
    let given = process.env.get("LD_LIBRARY_PATH").map_or(Remote::OWN_VALUE.to_owned(), |value| translate(value));
    let given = given.split(':').map(|entry| entry.replace(Remote::OWN_VALUE, &about.library_path));
    let library_path: Vec<String> = sent.chain(given).filter(|entry| !entry.is_empty()).collect();
    if !library_path.is_empty() {
        request.word(&format!("LD_LIBRARY_PATH={}", library_path.join(":")));
    }
    for file in process.required_files.iter().map(|file| translate(&file.to_string_lossy())) {
        request.code("\n[ -e").word(&file).code(" ]");
        request.code(" || ! xt_say").word(&format!("lacks the file {file}")).code(" || return");
    }
    let cwd = translate(&process.cwd.to_string_lossy());
    request.code("\ncd").word(&cwd).code(" || ! xt_say").word(&format!("lacks its working folder {cwd}"));
    request.code("\n}\n{ { :");
    for words in &process.steps {
        request.code(" && xt_step");
        if !through_env.is_empty() {
            request.code(" env --");
        }
        let shell = words.windows(Process::SHELL.len()).position(|it| process.is_script && it == Process::SHELL);
        let mut all: Vec<String> = words.iter().map(|word| translate(word)).collect();
        if let Some(at) = shell {
            all.splice(at..at + Process::SHELL.len(), about.shell.split(' ').map(str::to_owned));
        }
        for word in through_env.iter().cloned().chain(all) {
            request.word(&word);
        }
    }
    // What stays running on purpose must not hold the case's pipe.
    request.code(if trip.keeps_children { "; } 5>.log; cat .log >&5; rm -f .log" } else { "; }; xt_sweep" });
    request.code("; xt_note_end; } 5>&1 >&3 | xt_relay");
}

pub struct Watched {
    pub end: End,
    /// The names of what it left running.
    pub leftovers: Vec<String>,
    /// Its processes could not be ended, and the shell still waits for them.
    pub is_stuck: bool,
}

/// Logs a process that has started until it ends, and ends it if it must.
pub fn follow(
    process: &Process,
    link: &mut Link,
    mut watch: Watch<'_, '_>,
    supervisor: &mut Supervisor<'_>,
) -> Result<Watched, Failure> {
    let started = running_time();
    let (mut last_heard, mut next_pulse) = (started, started + PULSE);
    let (mut leftovers, mut obstacle) = (Vec::new(), None);
    // Since when it is being ended, and why.
    let mut stopping = None;
    let mut has_ended_unasked = false;
    loop {
        let now = running_time();
        if stopping.is_none()
            && let Some(end) = reason_to_stop(&mut watch, supervisor).map_err(Failure::Here)?
        {
            link.dialogue.is_interruptible = false;
            link.dialogue.write(b" \n", link.patience)?;
            (stopping, next_pulse) = (Some((now, end)), now + GRACE);
        }
        if let Some((since, end)) = &stopping
            && (now - *since > STOP_PATIENCE.mul_f64(link.scale()) || interrupt::repeated() == Some(true))
        {
            if last_heard < *since + GRACE && *end != End::Interrupted {
                return Err(Failure::Lost(io::ErrorKind::TimedOut.into()));
            }
            return Ok(Watched { end: end.clone(), leftovers, is_stuck: true });
        }
        if now - last_heard > link.patience {
            return Err(Failure::Lost(io::ErrorKind::TimedOut.into()));
        }
        if now >= next_pulse {
            let (order, pause) = if stopping.is_some() { ("  \n", KILL_PULSE) } else { ("\n", PULSE) };
            link.dialogue.write(order.as_bytes(), link.patience)?;
            next_pulse = now + pause;
        }
        let until = if stopping.is_some() { next_pulse } else { next_pulse.min(watch.deadline) };
        match link.next(until.saturating_duration_since(now), usize::MAX) {
            Err(error) if matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::ConnectionAborted) => {
                continue;
            }
            Err(error) => return Err(Failure::Lost(error)),
            Ok(Piece::Data(output)) => supervisor.log(output).map_err(Failure::Here)?,
            Ok(Piece::Message(message)) if message == "drained" => link.dialogue.write(b"   \n", link.patience)?,
            Ok(Piece::Message(message)) if message == "sweeps" => has_ended_unasked = true,
            Ok(Piece::Message(message)) => match message.split_once(' ').unwrap_or_default() {
                ("left", name) => leftovers.push(name.to_owned()),
                ("lacks", what) => obstacle = Some(format!("it requires {what}, which is not on the device")),
                ("absent", step) => {
                    let words = step.parse().ok().and_then(|step: usize| process.steps.get(step.checked_sub(1)?));
                    let program = words.and_then(|words| words.first()).map_or("", String::as_str);
                    obstacle = Some(format!("cannot start `{program}`: it is not found on the device"));
                }
                ("ended", how) => {
                    stopping.take_if(|(_, end)| has_ended_unasked && matches!(end, End::TimedOut(_)));
                    let end = match (stopping, obstacle) {
                        (Some((_, end)), _) => end,
                        (None, Some(why)) => End::NotStarted(why),
                        (None, None) => parse_end(process, how).ok_or_else(|| io::Error::other(message.clone()))?,
                    };
                    return Ok(Watched { end, leftovers, is_stuck: false });
                }
                _ => {}
            },
        }
        last_heard = running_time();
    }
}

fn reason_to_stop(watch: &mut Watch<'_, '_>, supervisor: &mut Supervisor<'_>) -> xtask_base::Result<Option<End>> {
    if supervisor.is_over_limit() {
        Ok(Some(End::LogTooLarge(supervisor.supervision.logging.limit)))
    } else if interrupt::requested() {
        Ok(Some(End::Interrupted))
    } else if running_time() >= watch.deadline {
        Ok(Some(End::TimedOut(watch.timeout)))
    } else {
        watch.catch_up(supervisor)
    }
}

/// `how` is the last step's number, its status, and a word if that stands for a signal.
fn parse_end(process: &Process, how: &str) -> Option<End> {
    let mut parts = how.splitn(3, ' ');
    let (step, code): (usize, i32) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    // A waiter may add 128 or 256 to a signal.
    let end = if parts.next() == Some("yes") { End::Crashed(signal_name(code & 127)) } else { End::Exited(code) };
    Some(end_of_steps(process, step, end))
}
