//! Where a case crashed or hung: which processes record their stacks, and which of the records tell.

mod lines;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use xtask_audit::Functions;
use xtask_base::{Environment, Result, files, locked};
use xtask_check::{CaseEnd, Frame, Stacks, Threads};
use xtask_model::{Case, Job};
use xtask_plan::Planner;
use xtask_process::End;
use xtask_process::stacks::{self, RawStack};

use self::lines::{Address, Lines};
use crate::changed::FileFinder;
use crate::reading::Reading;
use crate::site::{Remains, Site, Trip};

/// What has been installed there is no code of the project.
const FOREIGN_FOLDERS: [&str; 3] = ["site-packages", "dist-packages", ".venv"];
const START_UP: [&str; 4] = ["_start", "__libc_start_main", "__libc_start_call_main", "start_thread"];

/// Wraps a site on this machine, and has its processes record their stacks.
pub struct Stacked<'s, S>(pub S, pub &'s Environment);

impl<S: Site> Site for Stacked<'_, S> {
    fn run(&self, trip: &Trip<'_>, reading: Option<&mut Reading<'_>>) -> Result<(End, Remains)> {
        let mut process = trip.process.clone();
        // The reason is told if a stack turns out to be needed.
        let _ = stacks::preload_into(&mut process.env, self.1);
        self.0.run(&Trip { process: &process, ..*trip }, reading)
    }
}

#[derive(Default)]
pub struct StackFinder {
    files: Mutex<FileFinder>,
    lines: Lines,
}

impl StackFinder {
    /// Why a case's processes are not to record their stacks, and what would give them.
    pub fn why_not(&self, case: &Case<'_>, job: &Job<'_>, planner: &Planner<'_>) -> Option<&'static str> {
        let facts = xtask_model::facts_for(case.target, planner.facts);
        if job.process.is_flashed() || facts.variant().platform.is_some() {
            return Some("it is built for another platform; a `crash_matches` line with `pc=0x…` would give the place");
        } else if job.process.remote.is_some() {
            return Some("it ran on a device; put gdbserver into the target's `launcher`");
        } else if job.native.is_some() || !job.artifacts.is_empty() || !job.fixtures.is_empty() {
            return None;
        }
        let named = locked(&self.files).named_by(&job.process, planner);
        let names_own_file = named.files.iter().any(|file| is_own(file, planner));
        (!names_own_file).then_some("its command names no file of the project or its builds; --debug would give one")
    }

    /// For a case that has failed. `recorded` are the latest first.
    pub fn explain(
        &self,
        end: &CaseEnd,
        recorded: &[RawStack],
        (case, job): (&Case<'_>, &Job<'_>),
        planner: &Planner<'_>,
    ) -> Option<Stacks> {
        let crash_by = |signal: &String| recorded.iter().find(|it| it.signal.as_ref() == Some(signal));
        let found = match end {
            CaseEnd::Process(End::CrashLine(line)) => return Some(self.of_firmware(line, job, planner)),
            CaseEnd::Process(End::TimedOut(_)) => self.of_hang(recorded, planner),
            CaseEnd::Process(End::Crashed(signal)) => {
                crash_by(signal).map(|crash| self.of_crash(&crash.frames, planner))
            }
            // Under GoogleTest a child's crash is meant, as a death test.
            CaseEnd::Process(End::Exited(1..) | End::StepFailed { .. }) | CaseEnd::Reported(..)
                if job
                    .native
                    .as_ref()
                    .is_none_or(|it| it.driver.server().is_some() || it.driver.has_plain_commands()) =>
            {
                let crash = recorded.iter().find(|it| it.signal.is_some())?;
                let remark = crash.signal.as_ref().map(|signal| format!("one of its processes was killed by {signal}"));
                return Some(Stacks { remark, ..self.of_crash(&crash.frames, planner) });
            }
            _ => return None,
        };
        Some(found.unwrap_or_else(|| Stacks::none(self.why_unrecorded(end, recorded, case, job, planner))))
    }

    fn why_unrecorded(
        &self,
        end: &CaseEnd,
        recorded: &[RawStack],
        case: &Case<'_>,
        job: &Job<'_>,
        planner: &Planner<'_>,
    ) -> String {
        if let Some(why) = self.why_not(case, job, planner) {
            return why.to_owned();
        } else if let Err(why) = stacks::preload_into(&mut job.process.env.clone(), planner.facts.environment()) {
            return why;
        }
        match end {
            CaseEnd::Process(End::Crashed(signal)) if ["SIGKILL", "SIGTERM", "SIGINT"].contains(&signal.as_str()) => {
                format!("{signal} came from outside, as from the kernel when memory runs out; see `dmesg`")
            }
            CaseEnd::Process(End::TimedOut(_)) if !recorded.is_empty() => {
                "no thread was in native code of the project; --debug would show where it waits".to_owned()
            }
            _ => "a static program, a cleared environment or its own use of the signal kept it from being recorded; \
                  --debug would give one"
                .to_owned(),
        }
    }

    fn frames(&self, stacks: &[&[Address]], planner: &Planner<'_>) -> Vec<Vec<Frame>> {
        let mut stacks = self.lines.resolve(stacks, &|path| is_own(path, planner), planner.facts.environment());
        for frames in &mut stacks {
            let is_ours =
                |frame: &Frame| frame.module.parent().is_some_and(|it| files::name_of(it).starts_with("xtask-stacks-"));
            frames.retain(|it| {
                !is_ours(it) && it.function.as_ref().is_none_or(|name| !START_UP.contains(&name.as_str()))
            });
        }
        stacks
    }

    fn of_crash(&self, addresses: &[Address], planner: &Planner<'_>) -> Stacks {
        let stack = self.frames(&[addresses], planner).remove(0);
        Stacks { remark: why_no_lines(&stack, planner), stack, threads: Vec::new() }
    }

    fn of_hang(&self, recorded: &[RawStack], planner: &Planner<'_>) -> Option<Stacks> {
        let mut asked = Vec::from_iter(recorded.iter().filter(|it| it.signal.is_none()));
        asked.sort_by_key(|it| (!it.is_main_thread, &it.frames));
        let mut threads: Vec<Threads> = Vec::new();
        for stack in self.frames(&Vec::from_iter(asked.iter().map(|it| &it.frames[..])), planner) {
            match threads.iter_mut().find(|others| others.stack == stack) {
                Some(others) => others.count += 1,
                None => threads.push(Threads { count: 1, stack }),
            }
        }
        // A thread that runs the project's code tells more than one that waits in a library, or many that do the same.
        let depth = |threads: &Threads| threads.stack.iter().position(|frame| frame.own);
        threads.sort_by_key(|threads| (depth(threads).map_or(2, |depth| depth.min(1)), threads.count));
        let stack = threads.first().filter(|first| depth(first).is_some())?.stack.clone();
        if asked.len() == 1 {
            threads.clear();
        }
        Some(Stacks { remark: why_no_lines(&stack, planner), stack, threads })
    }

    /// Each number of the line that lies in a function of the image is a frame.
    fn of_firmware(&self, line: &str, job: &Job<'_>, planner: &Planner<'_>) -> Stacks {
        let mut numbers = Vec::new();
        for word in line.split(|c: char| !c.is_ascii_alphanumeric()) {
            let digits = word.strip_prefix("0x").or(Some(word).filter(|word| word.len() == 8));
            // An odd address is where Thumb code returns to, which is behind the call.
            let number = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()).filter(|number| *number > 2);
            numbers.extend(number.map(|number| if number % 2 == 1 { number - 2 } else { number }));
        }
        for image in images_of(job, planner) {
            let Some(Functions { names, .. }) = Functions::at(&image, &numbers) else { continue };
            let inside = numbers.iter().zip(names).filter(|(_, name)| name.is_some());
            let addresses = Vec::from_iter(inside.map(|(number, _)| (image.clone(), *number)));
            if !addresses.is_empty() {
                return self.of_crash(&addresses, planner);
            }
            break;
        }
        Stacks::none("that line has no address in a function of the image; have the fault handler print `pc=0x…`")
    }
}

/// The files of the project that a case's last command names. A wrapper stands for the built file of its name.
fn images_of(job: &Job<'_>, planner: &Planner<'_>) -> Vec<PathBuf> {
    let words = job.process.steps.last().into_iter().flatten().flat_map(|word| word.split(['=', ',', '@']));
    let paths = words.map(|word| files::resolve(&job.process.cwd, word));
    let mut images = Vec::new();
    for path in paths.chain(job.process.wrappers.iter().map(|(_, wrapper)| wrapper.clone())) {
        let built = job.artifacts.iter().find(|artifact| artifact.file_name() == path.file_name());
        match built {
            Some(built) if xtask_base::Wrapper::is_one(planner.work, &path) => images.push(built.clone()),
            _ if is_own(&path, planner) => images.push(path),
            _ => {}
        }
    }
    images
}

fn is_own(path: &Path, planner: &Planner<'_>) -> bool {
    let sources = planner.manifest.backends.iter().map(|backend| backend.source.as_path());
    let bundles = planner.facts.bundles().into_iter().map(|(_, folder)| folder);
    let mut folders = [planner.root, planner.work.root(), &planner.run_dir].into_iter().chain(sources).chain(bundles);
    let is_foreign = |below: &Path| below.iter().any(|part| FOREIGN_FOLDERS.iter().any(|folder| part == *folder));
    folders.any(|folder| path.strip_prefix(folder).is_ok_and(|below| !is_foreign(below)))
}

fn why_no_lines(stack: &[Frame], planner: &Planner<'_>) -> Option<String> {
    let frame = stack.iter().find(|frame| frame.own).filter(|frame| frame.line.is_none())?;
    Some(match planner.facts.environment().which("addr2line") {
        Some(_) => format!("no lines: {} has no debug information; build it with -g", files::name_of(&frame.module)),
        None => "no lines: `addr2line` is not installed; install binutils".to_owned(),
    })
}
