//! What `exec` gives a command, and what it makes of its end.

use std::collections::HashMap;

use crate::build::C_PROJECT;
use crate::sandbox::{Outcome, Sandbox, is_running, send_signal};
use crate::tools;

fn variables(outcome: &Outcome) -> HashMap<&str, &str> {
    outcome.exits(0).stdout.lines().filter_map(|line| line.split_once('=')).collect()
}

#[test]
fn the_command_finds_and_loads_what_was_built() {
    let manifest = "
        backend.a = { source = 'ops', defines = { ANSWER = 1 } }
        backend.b = { source = 'ops', defines = { ANSWER = 2 } }
        backend.absent = { source = 'ops', requires = 'false' }
        library.found = { name = 'ops', env = 'OPS_LIB', search = '%{build.a}' }
        library.lost = { env = 'LOST_LIB', search = 'nowhere' }
        target.second = { backend = 'b' }";
    let sandbox = Sandbox::project(manifest, "");
    let cmake = "set(CMAKE_SKIP_RPATH ON)\nadd_compile_definitions(ANSWER=${ANSWER})\nadd_library(ops SHARED ops.c)
        add_executable(ask ask.c)\ntarget_link_libraries(ask ops)";
    sandbox
        .write("ops/CMakeLists.txt", format!("{C_PROJECT}{cmake}"))
        .write("ops/ops.c", "int answer(void) { return ANSWER; }\n")
        .write("ops/ask.c", "int answer(void);\nint main(void) { return 40 + answer(); }\n");
    let path = tools::path_with_cmake();
    let exec = |line: &str| sandbox.run_with(line, &[("PATH", &path), ("LD_LIBRARY_PATH", "")]);
    let built = |file: &str| sandbox.path("target/xtask/backends/debug").join(file).display().to_string();

    let outcome = exec("exec -- env");
    let found = variables(&outcome);
    assert_eq!(found["XTASK_BUILD_A"], built("a/build"));
    assert_eq!(found["XTASK_EXE_B_ASK"], built("b/build/ask"));
    assert_eq!([found["OPS_LIB"], found["XTASK_LIB_FOUND"]], [&built("a/build/libops.so"); 2]);
    assert_eq!(found["LD_LIBRARY_PATH"], format!("{}:{}", built("a/build"), built("b/build")));
    for unset in ["XTASK_LIB_OPS", "XTASK_BUILD_ABSENT", "LOST_LIB", "XTASK_PLUGIN", "XTASK_TARGET"] {
        assert!(!found.contains_key(unset), "{unset}");
    }

    let outcome = exec("exec --target second -- env");
    let found = variables(&outcome);
    assert_eq!([found["XTASK_PLUGIN"], found["XTASK_LIB_OPS"]], [&built("b/build/libops.so"); 2]);
    exec("exec --target second -- bash -c '\"$XTASK_EXE_ASK\"'").exits(42);

    sandbox.write("ops/ops.c", "not C");
    exec("exec -- touch ran").exits(3);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn sdks_are_offered_and_the_targets_own_comes_first() {
    let manifest = "
        sdk.one = { env = 'ONE_ROOT', search = 'one' }
        sdk.two = { search = 'two' }
        sdk.absent = { env = 'ABSENT_ROOT', search = 'nowhere' }
        target.t.vars.home = '%{sdk.two}'";
    let sandbox = Sandbox::project(manifest, "");
    sandbox.write_script("one/bin/tool", "exit 11").write_script("two/bin/tool", "exit 12");
    let outcome = sandbox.run("exec -- env");
    let found = variables(&outcome);
    assert_eq!([found["ONE_ROOT"], found["XTASK_SDK_ONE"]], [sandbox.path("one").to_str().unwrap(); 2]);
    outcome.never_says("ABSENT");
    sandbox.run("exec -- tool").exits(11);
    sandbox.run("exec --target t -- tool").exits(12);
    sandbox.run_with("exec -- true", &[("ONE_ROOT", "wrong")]).exits(4).says("ONE_ROOT is set to");
}

#[test]
fn a_target_brings_its_variables_but_not_those_of_a_case() {
    let manifest = "
        option.fast.type = 'flag'
        [target.u55]
        kind = 'npu'
        vars = { macs = '128', scratch = '%{tmp}/x' }
        env.CONFIG = '%{target}-%{var.macs}'
        env.FAST = { if = 'option(fast) & target(npu)', value = 'yes' }
        env.SCRATCH = '%{var.scratch}'";
    let sandbox = Sandbox::project(manifest, "");
    let outcome = sandbox.run_with("exec --target npu --fast -- env", &[("XTASK_PLUGIN", "of an outer run")]);
    let found = variables(&outcome);
    let names = ["XTASK_TARGET", "XTASK_TARGET_KIND", "XTASK_VAR_MACS", "CONFIG", "FAST"];
    assert_eq!(names.map(|name| found[name]), ["u55", "npu", "128", "u55-128", "yes"]);
    assert!(!found.contains_key("SCRATCH") && !found.contains_key("XTASK_PLUGIN"));
    outcome.says("SCRATCH is not set: `%{tmp}` has a value only in a case");
    assert!(!variables(&sandbox.run("exec --target u55 -- env")).contains_key("FAST"));
}

#[test]
fn the_collate_base_is_absolute() {
    let sandbox = Sandbox::project("", "");
    let base = |given| {
        let outcome = sandbox.run_with("-C tests exec -- env", &[("TOSA_TESTCASES_BASE_PATH", given)]);
        std::path::PathBuf::from(variables(&outcome)["TOSA_TESTCASES_BASE_PATH"])
    };
    assert_eq!(base("out"), sandbox.path("tests/out"));
    assert_eq!(base(""), sandbox.path("target/xtask/collate"));
}

#[test]
fn words_streams_and_exit_codes_are_the_commands_own() {
    let sandbox = Sandbox::project("", "");
    assert_eq!(sandbox.run("exec -- printf '<%s>' 'a b' '%{root}' --json -C").stdout, "<a b><%{root}><--json><-C>");
    let input = std::fs::File::open(sandbox.write("input", "typed").path("input")).unwrap();
    assert_eq!(Outcome::of(sandbox.command("exec -- cat").stdin(input)).exits(0).stdout, "typed");
    sandbox.run("exec -- bash -c 'exit 77'").exits(77);
    sandbox.run("exec -- bash -c 'kill -KILL $$'").exits(137);
}

#[test]
fn sigterm_reaches_the_command() {
    let sandbox = Sandbox::project("", "");
    let child = sandbox.start("exec -- bash -c 'echo $$ > pid; exec sleep 600'");
    let pid = sandbox.wait_for("pid");
    send_signal(&child, "TERM");
    Outcome::of_child(child).exits(143);
    assert!(!is_running(&pid));
}

#[test]
fn mistakes_are_errors_and_nothing_runs() {
    let sandbox = Sandbox::project("target.card = { kind = 'npu', requires = 'false' }\ntarget.sim.kind = 'npu'", "");
    sandbox.run("exec --target card -- touch ran").exits(4).says("not available");
    sandbox.run("exec --target cart -- touch ran").exits(2).says("did you mean `card`?");
    sandbox.run("exec --target npu -- touch ran").exits(2).says("card, sim");
    sandbox.run("exec --json -- touch ran").exits(2).says("stdout belongs to the command");
    sandbox.run("exec").exits(2).says("<CMD>");
    sandbox.run("exec -- no-such-program").exits(4).says("not found on PATH");
    sandbox.run("exec -- ./xtask.toml").exits(4).says("cannot start `./xtask.toml`");
    assert!(!sandbox.path("ran").exists());
}
