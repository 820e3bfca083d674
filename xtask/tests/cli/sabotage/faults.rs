//! The faults. Each is an edit of one file of a green project.

use std::fmt;

use super::draw::{Draw, Gate, Kind, Mode};
use super::prebuilt;
use super::project::{BUNDLE, FORBIDDEN, Files, SUITE, VICTIM, behaviour, right_output, wrong_output};
use crate::compare::{floats, npy};

pub struct Fault {
    pub name: &'static str,
    pub weight: u32,
    /// Whether a project has the thing that this fault breaks.
    pub fits: fn(&Draw) -> bool,
    pub plant: fn(&Draw, &Files) -> Edit,
}

pub struct Edit {
    pub path: &'static str,
    pub contents: Vec<u8>,
    /// The file keeps its time of modification, as under `cp -p`.
    pub keeps_time: bool,
}

pub const EVERYTHING_SKIPS: &str = "every test skips";

pub static ALL: &[Fault] = &[
    Fault { name: "a wrong value in the code", weight: 4, fits: always, plant: wrong_code },
    Fault {
        name: "an edited input of the same size and time",
        weight: 4,
        fits: always,
        plant: |draw, _| Edit { keeps_time: true, ..victim(&wrong_output(draw)) },
    },
    Fault { name: "a crash", weight: 4, fits: always, plant: |draw, _| victim(&(right_output(draw) + "signal 11")) },
    Fault {
        name: "a forbidden line",
        weight: 2,
        fits: always,
        plant: |_, files| victim(&format!("say {FORBIDDEN}\n{}", text(files, VICTIM))),
    },
    Fault {
        name: "a forbidden line before the tests",
        weight: 2,
        fits: always,
        plant: |_, _| edit("tests/data/set_up", format!("say {FORBIDDEN}")),
    },
    Fault {
        name: "a forbidden line after the tests",
        weight: 2,
        fits: always,
        plant: |_, _| edit("tests/data/tear_down", format!("say {FORBIDDEN}")),
    },
    Fault {
        name: "a failed teardown",
        weight: 1,
        fits: always,
        plant: |_, _| edit("tests/data/tear_down", "fail the device is stuck"),
    },
    Fault {
        name: "a test that fails the shared teardown",
        weight: 5,
        fits: |draw| matches!(draw.kind, Kind::Pytest | Kind::Gtest),
        plant: |draw, _| victim(&(right_output(draw) + "leak")),
    },
    Fault { name: "a missing output", weight: 3, fits: |draw| draw.gate != Gate::ExitCode, plant: |_, _| victim("") },
    Fault {
        name: "an exit with 0 in the middle of a test",
        weight: 2,
        fits: |draw| matches!(draw.kind, Kind::Pytest | Kind::Gtest),
        plant: |draw, _| victim(&(right_output(draw) + "exit 0")),
    },
    Fault {
        name: "an exit with 0 between two results",
        weight: 4,
        fits: |draw| draw.kind == Kind::Found,
        plant: |_, _| victim("exit 2"),
    },
    Fault { name: EVERYTHING_SKIPS, weight: 2, fits: always, plant: |_, _| edit("tests/data/each", "skip") },
    Fault {
        name: "a broken build",
        weight: 6,
        fits: |draw| draw.builds_kernel() || draw.builds_program(),
        plant: |draw, _| edit(if draw.builds_kernel() { "kernel/code.c" } else { "program/code.c" }, "no C at all"),
    },
    Fault {
        name: "a misspelt key",
        weight: 1,
        fits: always,
        plant: |_, files| replace(files, SUITE, "timeout", "timeuot"),
    },
    Fault {
        name: "a test that vanishes between listing and running",
        weight: 3,
        fits: |draw| matches!(draw.kind, Kind::Pytest | Kind::Gtest | Kind::Ctest | Kind::Lit),
        plant: |_, files| replace(files, SUITE, "uses = [", "uses = ['vanish', "),
    },
    Fault {
        name: "a failure early in a pipeline",
        weight: 6,
        fits: |draw| draw.kind == Kind::Script,
        plant: |_, files| replace(files, SUITE, "script = '''", "script = '''false | cat\n"),
    },
    Fault {
        name: "a missing tensor file",
        weight: 3,
        fits: Draw::compares_tensors,
        plant: |_, _| victim("write right.npy out.npy"),
    },
    Fault {
        name: "a stray NaN",
        weight: 3,
        fits: Draw::compares_tensors,
        plant: |draw, _| victim(&right_output(draw).replace("right.npy", "stray_nan.npy")),
    },
    Fault {
        name: "nothing but NaN on every target",
        weight: 3,
        fits: Draw::compares_tensors,
        plant: |_, _| edit("tests/data/right.npy", floats(&[f32::NAN; 4])),
    },
    Fault {
        name: "a scalar for a tensor",
        weight: 3,
        fits: |draw| draw.gate == Gate::Golden,
        plant: |_, _| edit("tests/data/right.npy", npy("<f4", "", &2_f32.to_le_bytes())),
    },
    Fault {
        name: "a huge figure with an exponent",
        weight: 3,
        fits: Draw::has_metric,
        plant: |_, _| victim("say took 1.2e+06 ms"),
    },
    Fault {
        name: "a slow figure in a progress line",
        weight: 3,
        fits: Draw::has_metric,
        plant: |_, _| victim("say took 10 ms\rtook 99 ms"),
    },
];

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

fn always(_: &Draw) -> bool {
    true
}

/// The code names the victim's behaviour.
fn wrong_code(draw: &Draw, files: &Files) -> Edit {
    let path = match draw.kind {
        _ if draw.mode == Mode::Bundle => return edit(BUNDLE, prebuilt::FAULTY_BUNDLE.clone()),
        _ if draw.has_kernel => "kernel/code.c",
        Kind::Program | Kind::Ctest => "program/code.c",
        Kind::Pytest => "tests/test_subject.py",
        Kind::Lit => "tests/victim/it.test",
        Kind::Run | Kind::Script | Kind::Gtest | Kind::Found => SUITE,
    };
    replace(files, path, "intact", "miscalculates")
}

fn edit(path: &'static str, contents: impl Into<Vec<u8>>) -> Edit {
    Edit { path, contents: contents.into(), keeps_time: false }
}

fn victim(actions: &str) -> Edit {
    edit(VICTIM, behaviour(actions))
}

fn text<'f>(files: &'f Files, path: &str) -> &'f str {
    std::str::from_utf8(&files[path]).unwrap()
}

fn replace(files: &Files, path: &'static str, old: &str, new: &str) -> Edit {
    assert!(text(files, path).contains(old), "{path} has no `{old}`");
    edit(path, text(files, path).replace(old, new))
}
