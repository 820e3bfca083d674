//! One seed's way: green, red with its fault, and green again, each from `test`, from `report` and in JUnit.

use std::fs::{self, File};
use std::process::Command;

use super::draw::{Draw, Known, Mode};
use super::faults::{EVERYTHING_SKIPS, Edit};
use super::other_binary;
use super::project::{BUNDLE, EXECUTABLE, Files, green_files};
use super::watch::Watch;
use crate::sandbox::{Outcome, Sandbox, XTASK};
use crate::tools::path_with_cmake;

const JUNIT: &str = "reports/junit.xml";
const SHARDS: &str = "../shard-1 ../shard-2";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Colour {
    Green,
    Red,
    /// No verdict: the tool crashed or hung, or wrote no report.
    Neither,
}

pub struct Failure {
    pub summary: String,
    /// The commands of the step that went wrong, and their output.
    pub transcript: String,
}

struct Trial<'t> {
    draw: &'t Draw,
    sandbox: &'t Sandbox,
    watch: Option<Watch<'t>>,
    transcript: String,
}

/// The binary under test. The time limit only keeps a broken test from hanging.
pub fn xtask(sandbox: &Sandbox, line: &str) -> Command {
    let binary = other_binary().unwrap_or(XTASK.into());
    let mut command = sandbox.command_of(&["timeout", "--kill-after=10", "600", binary.to_str().unwrap()], line);
    command.env("PATH", path_with_cmake());
    command
}

pub fn run(draw: &Draw) -> Result<(), Failure> {
    let sandbox = Sandbox::empty();
    let files = green_files(draw, sandbox.root.parent().unwrap());
    write_project(&sandbox, &files);
    let mut trial = Trial { draw, sandbox: &sandbox, watch: None, transcript: String::new() };
    trial.sabotage(&files).map_err(|summary| Failure { summary, transcript: trial.transcript })
}

fn write_project(sandbox: &Sandbox, files: &Files) {
    for (path, contents) in files {
        sandbox.write(if path == EXECUTABLE { "../draft" } else { path }, contents);
        if path == EXECUTABLE {
            // A child writes it: a descriptor open here could leak into another thread's fork and make it "busy".
            Outcome::of(Command::new("install").args(["../draft", path]).current_dir(&sandbox.root)).exits(0);
        }
    }
}

/// In one step, so that `--watch` sees no half of it.
pub fn save(sandbox: &Sandbox, edit: &Edit) {
    let (draft, path) = (sandbox.path("../draft"), sandbox.path(edit.path));
    fs::write(&draft, &edit.contents).unwrap();
    if edit.keeps_time {
        File::open(&draft).unwrap().set_modified(path.metadata().unwrap().modified().unwrap()).unwrap();
    }
    fs::rename(draft, path).unwrap();
}

impl Trial<'_> {
    fn sabotage(&mut self, files: &Files) -> Result<(), String> {
        let draw = self.draw;
        if draw.known != Known::Nothing {
            let bundle = if draw.mode == Mode::Bundle { self.test_line() } else { "test".to_owned() };
            if self.command(&bundle) != Colour::Red || self.command("report --update-known") != Colour::Green {
                return Err("the known failure could not be recorded".to_owned());
            }
        }
        if draw.mode == Mode::Affected && self.command("test --coverage") != Colour::Green {
            return Err("the map could not be made".to_owned());
        }
        if matches!(draw.mode, Mode::Watch | Mode::BusyWatch) {
            self.watch = Some(Watch::start(self.sandbox, &self.test_line()));
        }
        self.require(Colour::Green, "before the fault")?;

        let fault = (draw.fault.plant)(draw, files);
        match &mut self.watch {
            Some(watch) if draw.mode == Mode::BusyWatch => watch.save_during_second_run(&fault)?,
            _ => save(self.sandbox, &fault),
        }
        self.require(Colour::Red, "with the fault")?;

        save(self.sandbox, &Edit { contents: files[fault.path].clone(), ..fault });
        self.require(Colour::Green, "after the repair")
    }

    fn test_line(&self) -> String {
        let flags = match self.draw.mode {
            Mode::Shards => return format!("test -j{}", self.draw.jobs),
            Mode::Plain => "",
            Mode::Changed => "--changed",
            Mode::Coverage => "--coverage",
            Mode::Affected => "--affected",
            Mode::Retries => "--retries 1",
            Mode::Bundle => &format!("--bundle {BUNDLE}"),
            Mode::Watch | Mode::BusyWatch => "--watch",
        };
        format!("test -j{} --junit {JUNIT} {flags}", self.draw.jobs)
    }

    fn require(&mut self, wanted: Colour, when: &str) -> Result<(), String> {
        self.transcript.clear();
        let (test, report) = if self.draw.mode == Mode::Shards {
            (self.test_in_shards(wanted), self.command(&format!("report {SHARDS} --junit {JUNIT}")))
        } else {
            (self.test(), self.command("report"))
        };
        let junit = self.junit();
        if [test, report, junit] == [wanted; 3] {
            return Ok(());
        }
        Err(format!("{when}, `test` is {test:?}, `report` is {report:?} and JUnit is {junit:?}"))
    }

    fn test(&mut self) -> Colour {
        let Some(watch) = &mut self.watch else { return self.command(&self.test_line()) };
        let (colour, output) = watch.next_verdict();
        self.transcript += &format!("$ xtask {}\n{output}", self.test_line());
        colour
    }

    fn test_in_shards(&mut self, wanted: Colour) -> Colour {
        let colours = [1, 2]
            .map(|part| self.command(&format!("{} --shard {part}/2 --run-dir ../shard-{part}", self.test_line())));
        match colours {
            [Colour::Neither, _] | [_, Colour::Neither] => Colour::Neither,
            // Only the merged report can tell that no shard ran anything.
            _ if wanted == Colour::Red && self.draw.fault.name == EVERYTHING_SKIPS => wanted,
            [Colour::Green, Colour::Green] => Colour::Green,
            _ => Colour::Red,
        }
    }

    fn command(&mut self, line: &str) -> Colour {
        let Outcome { code, stdout, stderr, .. } = Outcome::of(&mut xtask(self.sandbox, line));
        self.transcript += &format!("$ xtask {line}\n{stderr}{stdout}exit code {code}\n");
        match code {
            0 => Colour::Green,
            1..=5 => Colour::Red,
            _ => Colour::Neither,
        }
    }

    /// As a CI server reads it, which cannot tell that a file is left from an earlier run.
    fn junit(&self) -> Colour {
        match fs::read_to_string(self.sandbox.path(JUNIT)) {
            Ok(xml) if xml.contains("<failure") || xml.contains("<error") => Colour::Red,
            // Without the fault, no edit affects the victim.
            Ok(xml) if xml.contains("victim") || self.draw.mode == Mode::Affected => Colour::Green,
            _ => Colour::Neither,
        }
    }
}
