//! One run tests one build, whatever other runs do meanwhile, and none of them waits for ever.

use std::fs::File;
use std::process::Child;

use crate::audit::shell;
use crate::build::C_PROJECT;
use crate::dist::run;
use crate::sandbox::{Sandbox, XTASK, await_file, send_signal, wait_until};
use crate::tools::path_with_cmake;

/// The program `a` prints its version, before and after the file `go` comes. `more` continues its CMake file.
fn project(more: &str) -> Sandbox {
    let script = format!("\"$XTASK_EXE_A\" >> ../seen; {}; \"$XTASK_EXE_A\" >> ../seen", await_file("../go"));
    let suite = format!("[[test]]\nname = 'slow'\nscript = '{script}'\n[[test]]\nname = 'quick'\nrun = '%{{exe.a}}'");
    let sandbox = Sandbox::project("backend.a.source = 'a'", &suite);
    sandbox.write("a/CMakeLists.txt", format!("{C_PROJECT}add_executable(a main.c)\n{more}"));
    edit(&sandbox, "a", 1);
    sandbox
}

fn edit(sandbox: &Sandbox, backend: &str, version: u32) {
    sandbox
        .write(&format!("{backend}/main.c"), format!("#include <stdio.h>\nint main(void) {{ puts(\"{version}\"); }}"));
}

/// Its stderr goes into the file `log`, beside the project.
fn start(sandbox: &Sandbox, line: &str, log: &str) -> Child {
    let file = File::create(sandbox.root.with_file_name(log)).unwrap();
    let mut command = sandbox.command(line);
    command.env("PATH", path_with_cmake()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap()
}

fn wait_for_word(sandbox: &Sandbox, log: &str, word: &str) {
    wait_until(&format!("{log} says {word}"), || sandbox.read(format!("../{log}")).contains(word));
}

#[track_caller]
fn finish(sandbox: &Sandbox, mut child: Child, log: &str) {
    wait_until(&format!("{log} ends"), || child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success(), "{}", sandbox.read(format!("../{log}")));
}

#[test]
fn a_run_with_nothing_to_build_goes_ahead_and_one_that_would_change_the_build_waits() {
    let sandbox = project("include(CTest)");
    let first = start(&sandbox, "test slow", "first");
    sandbox.wait_for("seen");
    run(&sandbox, "test quick").exits(0).says("1 passed");
    edit(&sandbox, "a", 2);
    let second = start(&sandbox, "build", "second");
    wait_for_word(&sandbox, "second", "to finish testing `a`");
    let mut clean = start(&sandbox, "clean", "clean");
    wait_for_word(&sandbox, "clean", "to finish testing");
    clean.kill().unwrap();
    clean.wait().unwrap();
    sandbox.write("go", "");
    finish(&sandbox, first, "first");
    finish(&sandbox, second, "second");
    assert_eq!(sandbox.read("seen"), "1\n1\n");
    assert_eq!(shell(&sandbox, "target/xtask/backends/debug/a/build/a").stdout, "2\n");
}

#[test]
fn an_always_run_target_waits_too_and_a_killed_run_holds_nothing() {
    let sandbox = project("add_custom_target(again ALL true)");
    let mut first = start(&sandbox, "test slow", "first");
    sandbox.wait_for("seen");
    let second = start(&sandbox, "build", "second");
    wait_for_word(&sandbox, "second", "to finish testing `a`");
    first.kill().unwrap();
    first.wait().unwrap();
    finish(&sandbox, second, "second");
}

#[test]
fn a_build_by_hand_under_a_run_fails_that_run() {
    let sandbox = project("");
    let mut first = start(&sandbox, "test slow", "first");
    sandbox.wait_for("seen");
    edit(&sandbox, "a", 2);
    shell(&sandbox, "cc a/main.c -o new; mv new target/xtask/backends/debug/a/build/a; touch go");
    assert_eq!(first.wait().unwrap().code(), Some(1));
    assert!(sandbox.read("../first").contains("build/a was replaced while the tests ran"));
}

#[test]
fn a_test_that_calls_the_tool_gets_its_runs_build_and_cannot_change_it() {
    let sandbox = project("add_custom_target(again ALL touch gen.c BYPRODUCTS gen.c)\ntarget_sources(a PRIVATE gen.c)");
    let script = format!("'{XTASK}' test quick; echo >> ../a/main.c; '{XTASK}' build || echo \"exit $?\"");
    let nested = format!("\n[[test]]\nname = 'nested'\nuses = ['a']\ntimeout = '120s'\nscript = {script:?}");
    sandbox.write("tests/s.test.toml", sandbox.read("tests/s.test.toml") + &nested);
    let log = run(&sandbox, "test --json nested").exits(0).log("nested");
    assert!(["1 passed", "a test cannot change `a`", "exit 2"].iter().all(|said| log.contains(said)), "{log}");
}

#[test]
fn two_runs_that_each_want_what_the_other_holds_both_finish() {
    // Each run holds one backend while it lists its rows, and then needs the other, which has been edited.
    let sandbox = project("");
    sandbox.write("xtask.toml", "backend.a.source = 'a'\nbackend.b.source = 'b'");
    sandbox.write("b/CMakeLists.txt", format!("{C_PROJECT}add_executable(b main.c)"));
    edit(&sandbox, "b", 1);
    for (own, other) in [("a", "b"), ("b", "a")] {
        let list = format!("'%{{exe.{own}:{own}}}' > ../{own}.listed; {}; echo row", await_file("../go"));
        let suite = format!(
            "[[test]]\nname = 'lists'\nrows_from.run = ['bash', '-c', \"{list}\"]\nrun = 'true'
            [[test]]\nname = 'runs'\nrun = '%{{exe.{other}:{other}}}'\nexpect.contains = '2'"
        );
        sandbox.write(&format!("tests/{own}.test.toml"), suite);
    }
    let runs = ["a", "b"].map(|name| (start(&sandbox, &format!("test tests/{name}::"), name), name));
    for name in ["a", "b"] {
        sandbox.wait_for(&format!("{name}.listed"));
        edit(&sandbox, name, 2);
    }
    sandbox.write("go", "");
    for (child, name) in runs {
        finish(&sandbox, child, name);
    }
}

#[test]
fn an_idle_watch_holds_nothing() {
    let sandbox = project("");
    let mut watch = start(&sandbox, "test quick --watch", "watch");
    wait_for_word(&sandbox, "watch", "Watching");
    let mut clean = start(&sandbox, "clean", "clean");
    wait_until("clean ends", || clean.try_wait().unwrap().is_some());
    send_signal(&watch, "INT");
    watch.wait().unwrap();
    assert!(clean.wait().unwrap().success() && !sandbox.read("../clean").contains("Waiting"));
}

#[test]
fn a_test_may_build_a_program_that_the_run_does_not() {
    let sandbox = project(
        "enable_testing()\nadd_executable(late EXCLUDE_FROM_ALL main.c)
        add_test(NAME build COMMAND ${CMAKE_COMMAND} --build ${CMAKE_BINARY_DIR} --target late)",
    );
    sandbox.write("tests/s.test.toml", "[[test]]\nname = 'c'\nctest = 'a'");
    for version in 1..=3 {
        edit(&sandbox, "a", version);
        run(&sandbox, "test").exits(0).says("1 passed");
    }
}
