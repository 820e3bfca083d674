//! Where a case crashed or hung.

use std::process::Command;

use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox};
use crate::tools::python_with_pytest;

const SOURCE: &str = include_str!("stacks.c");

fn compile(sandbox: &Sandbox, line: &str) {
    Outcome::of(Command::new("sh").args(["-c", line]).current_dir(sandbox.path("tests"))).exits(0);
}

fn project(suite: &str) -> Sandbox {
    let sandbox = Sandbox::project("", suite);
    sandbox.write("tests/k.c", SOURCE);
    compile(&sandbox, "cc -g k.c -o k -pthread -ldl && cc -g -shared -fPIC k.c -o plugin.so");
    sandbox
}

fn line_of(word: &str) -> u64 {
    1 + SOURCE.lines().position(|line| line.ends_with(&format!("// {word}"))).unwrap() as u64
}

fn top_line(stack: &Value) -> Option<u64> {
    stack.as_array()?.iter().find(|frame| frame["own"] == true)?["line"].as_u64()
}

#[test]
fn a_crash_shows_its_line_and_keeps_its_signal() {
    let ways = [
        ("segv", "SEGV", "SIGSEGV"),
        ("abort", "ABORT", "SIGABRT"),
        ("null", "NULL", "SIGSEGV"),
        ("overflow", "OVERFLOW", "SIGSEGV"),
        ("thread", "SEGV", "SIGSEGV"),
        ("thread-overflow", "OVERFLOW", "SIGSEGV"),
        ("handler", "SEGV", "SIGSEGV"),
        ("plugin", "SEGV", "SIGSEGV"),
        ("race", "SEGV", "SIGSEGV"),
    ];
    let suite = format!(
        "[[test]]\nname = 'p'\nparams.how = {0:?}\nrun = './k %{{param.how}}'\n\
         [[test]]\nname = 's'\nparams.how = {0:?}\nscript = 'cd . && ./k $XTASK_PARAM_HOW; true'",
        ways.map(|(how, ..)| how)
    );
    let outcome = project(&suite).run("test --json");
    for (how, word, signal) in ways {
        for id in ["p", "s"].map(|test| format!("{test}[how:{how}]")) {
            assert_eq!(top_line(&outcome.case(&id)["stack"]), Some(line_of(word)), "{id}: {}", outcome.stderr);
            assert_eq!(outcome.reason(&id), format!("killed by {signal}"));
            assert!(outcome.log(&id).starts_with("before\nbetween\nunfinished"), "{id}");
        }
    }
    outcome.says(&format!("k.c:{}", line_of("SEGV"))).says("× killed by SIGSEGV; in overflow");
}

#[test]
fn a_hang_shows_every_thread_and_folds_equal_ones() {
    let outcome = project("[[test]]\nname = 't'\nscript = './k hang; true'\ntimeout = 2").run("test --json");
    outcome.has(&["t timeout"]).says("3 threads:");
    let case = outcome.case("t");
    assert_eq!(top_line(&case["stack"]), Some(line_of("SPIN")));
    let threads = case["threads"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| Some((it["count"].as_u64()?, top_line(&it["stack"])?)));
    assert_eq!(Vec::from_iter(threads), [(1, line_of("SPIN")), (1, line_of("IDLE")), (3, line_of("IDLE"))]);
}

#[test]
fn a_hang_is_not_recorded_on_a_small_signal_stack_of_the_program() {
    let source = "#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
int main(void) {
    char *guard = mmap(0, 65536 + 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mprotect(guard, 65536, PROT_NONE) || sigaltstack(&(stack_t){guard + 65536, 0, 8192}, 0)) return 1;
    for (;;) pause();
}
";
    let sandbox = Sandbox::project("", "[[test]]\nname = 't'\nrun = './small'\ntimeout = 2");
    compile(sandbox.write("tests/small.c", source), "cc -g small.c -o small");
    let outcome = sandbox.run("test --json");
    assert_eq!(top_line(&outcome.has(&["t timeout"]).case("t")["stack"]), Some(7), "{}", outcome.stderr);
}

#[test]
fn a_program_sees_no_handler_but_its_own_and_a_missing_stack_is_explained() {
    let sandbox = project(
        r#"test = [
            { name = "default", run = "./k nothing" },
            { name = "vfork", run = "./k vfork" },
            { name = "handled", run = "./k handled", expect.exit = 7 },
            { name = "system", run = "env", expect.absent = "LD_PRELOAD" },
            { name = "killed", run = "./k kill" },
            { name = "static", run = "./static segv" },
            { name = "bare", run = "./bare segv" },
            { name = "off", run = "./k segv", env.XTASK_STACKS = 0 },
            { name = "child", script = "./k abort || exit 1" },
        ]"#,
    );
    compile(&sandbox, "cc -static k.c -o static -pthread -ldl && cc k.c -o bare -pthread -ldl");
    let outcome = sandbox.run("test --json");
    let ends = ["killed crashed", "static crashed", "bare crashed", "off crashed", "child failed"];
    outcome.has(&[&["default passed", "vfork passed", "handled passed", "system passed"][..], &ends].concat());
    for (id, remark) in
        [("killed", "SIGKILL"), ("static", "static"), ("bare", "-g"), ("off", "=0"), ("child", "SIGABRT")]
    {
        assert!(outcome.case(id)["stack_remark"].as_str().unwrap().contains(remark), "{id}");
    }
    assert_eq!(outcome.case("bare")["stack"][0]["function"], "segv");
}

#[test]
fn sanitizers_start_and_refuse_as_they_do_alone() {
    let sandbox = project(
        r#"test = [
            { name = "starts", run = "./asan nothing", expect.exit = [0, 1], expect.contains = "between" },
            { name = "options", script = "ASAN_OPTIONS=x=1 ./asan segv || true", expect.contains = "AddressSanitizer: SEGV" },
            { name = "late", run = "./k plugin", expect.exit = 1, expect.contains = "does not come first" },
            { name = "aborts", run = "./asan abort" },
        ]"#,
    );
    compile(&sandbox, "cc -g -fsanitize=address k.c -o asan && cc -fsanitize=address -shared -fPIC k.c -o plugin.so");
    let outcome = sandbox.run("test --json");
    outcome.has(&["starts passed", "options passed", "late passed", "aborts crashed"]);
    assert_eq!(top_line(&outcome.case("aborts")["stack"]), Some(line_of("ABORT")));
}

#[test]
fn native_code_under_pytest_shows_its_line_beside_the_python_frames() {
    let suite = format!(
        "defaults = {{ pytest = 'test_k.py', python = {:?}, timeout = 3 }}\n\
         test = [{{ name = 'session' }}, {{ name = 'fork', isolation = 'fork', preload = ['ctypes'] }}]",
        python_with_pytest()
    );
    let sandbox = project(&suite);
    let tests = "import ctypes, os\nk = ctypes.CDLL(os.path.dirname(__file__) + '/plugin.so')\n\
                 def test_crash(): k.segv(None)\ndef test_hang(): k.spin(None)";
    let outcome = sandbox.write("tests/test_k.py", tests).run("test --json");
    let lines = Vec::from_iter(outcome.cases().iter().map(|case| top_line(&case["stack"])));
    assert_eq!(lines, ["SEGV", "SPIN", "SEGV", "SPIN"].map(|word| Some(line_of(word))), "{}", outcome.stderr);
    outcome.says("in test_crash");
}

#[test]
#[ignore = "needs Debian's libgtest-dev"]
fn a_googletest_crash_shows_its_own_stack_and_not_a_death_tests() {
    let sandbox =
        project("defaults.gtest = './g'\ntest = [{ name = 'alone' }, { name = 'shared', isolation = 'session' }]");
    let tests = "#include <gtest/gtest.h>\nTEST(A, dies) { EXPECT_DEATH(abort(), \"\"); FAIL(); }\n\
                 TEST(A, crashes) { abort(); }\nTEST(A, passes) {}";
    sandbox.write("tests/g.cc", tests);
    compile(&sandbox, "c++ -g g.cc -o g -lgtest_main -lgtest -pthread");
    let lines = Vec::from_iter(sandbox.run("test --json").cases().iter().map(|case| top_line(&case["stack"])));
    assert_eq!(lines, [None, Some(3), None, None, Some(3), None]);
}

#[test]
fn a_programs_own_backtrace_does_not_hide_its_message() {
    let script = "echo rows is 0; for n in $(seq 0 60); do echo \"#$n  0x1 in frame_$n () at k.c:9\"; echo 9 code; done; kill -ABRT $$";
    let sandbox = Sandbox::project("", &format!("[[test]]\nname = 't'\nscript = '{script}'"));
    sandbox.run("test").says("| rows is 0").says("frame_0 ").says("57 more frame(s)");
}
