use std::io::Write;
use std::process::Stdio;

use crate::sandbox::{Outcome, Sandbox};

const LOG: &str = "\u{feff}\x1b[32mbuild graph\x1b[0m, backend name: simd\r\nrun graph took 12 ms\r\n";

#[test]
fn a_log_is_checked_without_a_manifest() {
    let sandbox = Sandbox::empty();
    sandbox.write("run.log", LOG);
    sandbox.run(r"check run.log --matches '^build graph, .*simd$' --ordered build --ordered run --absent error --count graph=2").exits(0);
    sandbox
        .run("check run.log --contains 'backend name: reference' --absent took")
        .exits(1)
        .says("1 | build graph, backend name: simd")
        .says("`took` must be absent");
}

#[test]
fn a_pipe_gets_the_same_explanation() {
    let sandbox = Sandbox::empty();
    let mut command = sandbox.command("check - --contains 'run graph took 13 ms'");
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(("filler\n".repeat(1_000_000) + LOG).as_bytes()).unwrap();
    Outcome::from(child.wait_with_output().unwrap()).exits(1).says("1000002 | run graph took 12 ms");
}

#[test]
fn nothing_to_check_and_nothing_to_read_are_usage_errors() {
    let sandbox = Sandbox::empty();
    sandbox.write("run.log", LOG).write("wide.log", b"\xff\xfea\0b\0\n\0");
    sandbox.run("check run.log").exits(2).says("nothing to check");
    sandbox.run("check run.log --contains ''").exits(2).says("empty");
    sandbox.run("check absent.log --contains x").exits(2).says("absent.log");
    sandbox.run("check wide.log --absent ab").exits(2).says("UTF-16");
}

#[test]
fn what_was_read_from_standard_input_before_is_no_part_of_the_log() {
    let sandbox = Sandbox::empty();
    let mut log = std::fs::File::open(sandbox.write("run.log", "head\nbody\n").path("run.log")).unwrap();
    std::io::Read::read_exact(&mut log, &mut [0; 5]).unwrap();
    Outcome::of(sandbox.command("check - --absent head --contains body").stdin(log)).exits(0);
}
