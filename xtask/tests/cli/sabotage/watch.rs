//! A running `test --watch`, whose verdicts are read from what it prints.

use std::fs::{self, File};
use std::process::Child;
use std::time::{Duration, Instant};

use super::faults::Edit;
use super::trial::{Colour, save, xtask};
use crate::sandbox::{Sandbox, send_signal};

const OUTPUT: &str = "../watch.log";
/// What it prints when it has nothing left to do.
const IDLE: &str = "Ctrl-C ends this";

pub struct Watch<'s> {
    sandbox: &'s Sandbox,
    child: Child,
    /// How much of its output belongs to earlier verdicts.
    seen: usize,
}

/// The limit only keeps a broken test from hanging.
fn comes_about(mut happened: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !happened() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}

impl<'s> Watch<'s> {
    pub fn start(sandbox: &'s Sandbox, line: &str) -> Watch<'s> {
        let output = File::create(sandbox.path(OUTPUT)).unwrap();
        let child = xtask(sandbox, line).stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        Watch { sandbox, child, seen: 0 }
    }

    fn news(&self) -> String {
        self.sandbox.read(OUTPUT).split_off(self.seen)
    }

    /// Waits until it is idle again. Returns how its last run ended, and what it has printed since the last verdict.
    pub fn next_verdict(&mut self) -> (Colour, String) {
        let is_idle = comes_about(|| self.news().trim_end().ends_with(IDLE));
        let news = self.news();
        self.seen += news.len();
        if !is_idle {
            return (Colour::Neither, news);
        }
        let is_totals = |line: &str| line.contains(" passed, ") && line.contains(" failed, ");
        let mut lines = news.lines().rev();
        let colour = match lines.find(|line| is_totals(line) || line.starts_with("error")) {
            Some(totals) if totals.contains(", 0 failed") && !totals.starts_with("0 passed") => {
                let mut of_last_run = lines.take_while(|line| !is_totals(line) && !line.contains("Starting"));
                if of_last_run.any(|line| line.starts_with("error")) { Colour::Red } else { Colour::Green }
            }
            Some(_) => Colour::Red,
            None => Colour::Neither,
        };
        (colour, news)
    }

    /// The fixture `pause` holds each of two runs after its tests, while a file is saved.
    pub fn save_during_second_run(&mut self, fault: &Edit) -> Result<(), String> {
        const HARMLESS: &str = "tests/data/bystander";
        let paused = self.sandbox.path("../paused");
        for run in ["first", "second"] {
            self.sandbox.write("../pause", "");
            let contents = (self.sandbox.read(HARMLESS) + "\n").into();
            save(self.sandbox, &Edit { path: HARMLESS, contents, keeps_time: false });
            if run == "second" {
                fs::remove_file(&paused).unwrap();
            }
            if !comes_about(|| paused.exists()) {
                return Err(format!("the {run} save started no run:\n{}", self.news()));
            }
        }
        self.seen += self.news().len();
        save(self.sandbox, fault);
        fs::remove_file(paused).unwrap();
        Ok(())
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        send_signal(&self.child, "TERM");
        self.child.wait().unwrap();
    }
}
