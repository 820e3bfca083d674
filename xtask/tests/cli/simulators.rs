//! Launchers that place the program, and firmware that never exits: `until`, `crash_matches` and `absent_matches`.

use crate::sandbox::{Outcome, Sandbox};

fn run(manifest: &str, script: &str, keys: &str) -> Outcome {
    Sandbox::project(manifest, &format!("[[test]]\nname = 't'\nscript = '''\n{script}\n'''\n{keys}")).run("test --json")
}

#[test]
fn a_line_ends_a_program_that_never_exits() {
    let keys = "until = '^DONE$'\ncrash_matches = '^HardFault'\nexpect.absent_matches = '\\bnan\\b'";
    for (script, status, reason) in [
        (r"printf '\377\033[32mboot\r\n\033[32mDONE\033[0m\r\n'; sleep 1000", "passed", ""),
        ("echo nanosecond; printf DONE", "passed", ""),
        ("echo nan; echo DONE; sleep 1000", "failed", "no line may match"),
        ("echo NOT DONE", "failed", "before a line matched"),
        ("echo HardFault pc=0x40; sleep 1000", "crashed", "HardFault pc=0x40"),
        ("echo HardFault; echo DONE", "crashed", "HardFault"),
        (r"printf 'DONE\nHardFault\n'; sleep 1000", "crashed", "HardFault"),
        ("printf HardFault; exit 3", "crashed", "HardFault"),
        ("printf DONE; exit 3", "failed", "exit code 3"),
    ] {
        let outcome = run("", script, keys);
        outcome.has(&[&format!("t {status}")]).says(reason);
    }
}

#[test]
fn until_may_hold_for_only_some_cases() {
    let suite = "[[test]]\nname = 't'\nparams.on = ['host', 'board']\nuntil = { if = 'param(on=board)', value = 'DONE' }\n\
                 steps = [{ if = 'param(on=host)', value = 'true' }, 'true']";
    Sandbox::project("", suite).run("test --json").has(&["t[on:host] passed", "t[on:board] failed"]);
}

#[test]
fn a_line_that_comes_after_the_timeout_excuses_nothing() {
    let outcome = run("", "trap 'echo DONE; exit 0' TERM; sleep 1000 & wait", "until = 'DONE'\ntimeout = 1");
    outcome.exits(1).has(&["t timeout"]);
}

#[test]
fn the_lines_also_end_a_program_on_a_device_and_one_with_found_cases() {
    let manifest = "[pool.p]\nslots = ['x']\nconnect = 'env -i PATH=/usr/bin:/bin'\ndir = '../board'\n\
                    [target.board]\npool = 'p'\ncrash_matches = 'HardFault'";
    let keys = "targets = ['board']\nuntil = '^1\\.\\.'\ncases_from = 'tap'";
    run(manifest, "echo ok a; echo 1..1; sleep 1000", keys).exits(0).has(&["t[board] passed", "t[board]::a passed"]);
    run(manifest, "echo not ok a; echo 1..1; sleep 1000", keys)
        .exits(1)
        .has(&["t[board] passed", "t[board]::a failed"]);
    let outcome = run(manifest, "sleep 1000 & printf DONE; exit 3", "targets = ['board']\nuntil = 'DONE'");
    outcome.exits(1).has(&["t[board] failed"]);
    let crashed = run(manifest, "echo ok a; echo HardFault; sleep 1000", keys);
    crashed.exits(1).has(&["t[board] crashed", "t[board]::a passed"]);
}

#[test]
fn no_expected_failure_excuses_a_crash_or_the_manifests_pattern() {
    run("", "echo HardFault; exit 1", "crash_matches = 'HardFault'\nxfail_if = 'os(linux)'").exits(1);
    run("expect.absent_matches = 'n[a]n'", "echo nan; exit 1", "xfail_if = 'os(linux)'").exits(1).says("no line may");
    run("expect.absent_matches = 'n[a]n'", "exit 1", "xfail_if = 'os(linux)'").exits(0);
}

#[test]
fn changed_follows_a_program_that_has_an_address_after_it() {
    let suite = "[[test]]\nname = 't'\ntargets = ['sim']\nrun = '%{here}/fw'\ninputs = []";
    let sandbox = Sandbox::project("target.sim.launcher = './sim --data=%{program}@0x0'", suite);
    sandbox.write_script("sim", r#"file=${1#--data=}; exec "${file%@0x0}""#).write_script("tests/fw", "true");
    sandbox.run("test --changed").exits(0);
    sandbox.write_script("tests/fw", "false").run("test --changed").exits(1);
}

#[test]
fn a_crash_line_is_not_lost_outside_a_test_or_under_a_debugger() {
    let suite = format!(
        "[defaults]\ncrash_matches = 'HardFault'\n[[test]]\nname = 'plain'\nrun = 'echo HardFault'\n\
         [[test]]\nname = 'py'\npytest = 'test_a.py'\npython = {:?}",
        crate::tools::python_with_pytest()
    );
    let sandbox = Sandbox::project("", &suite);
    sandbox.write("tests/test_a.py", "def test_a():\n    pass\n");
    sandbox.write("tests/conftest.py", "def pytest_unconfigure():\n    print('HardFault')\n");
    sandbox.run("test tests/s::py").exits(1).says("outside its tests");
    sandbox.run("test --exact tests/s::plain --debug env").exits(1);
}

#[test]
fn what_a_launcher_cannot_carry_is_refused_before_the_run() {
    for (launcher, keys, message) in [
        ("echo %{program} %{arguments}", "run = ['true', 'a b']", "cannot pass `a b`"),
        ("echo %{program} %{arguments}", "run = ['true', '']", "cannot pass ``"),
        ("echo %{program} %{arguments}", "run = ['my folder/fw']", "cannot pass `my folder/fw`"),
        ("echo %{program}", "run = 'true a'", "has no %{arguments}"),
        ("echo %{arguments}", "run = 'true'", "but no `%{program}`"),
        ("echo %{program}", "script = 'true'", "no one program"),
        ("echo %{program}", "run = 'env %{launcher} true'", "cannot go before"),
        ("echo", "run = 'true %{program}'", "only a `launcher`"),
        ("echo", "steps = ['echo DONE', 'false']\nuntil = 'DONE'", "before its later steps"),
        ("echo", "gtest = 'unit'\nuntil = 'DONE'", "own runner"),
    ] {
        let suite = format!("[[test]]\nname = 't'\ntargets = ['sim']\n{keys}");
        Sandbox::project(&format!("target.sim.launcher = '{launcher}'"), &suite).run("test").exits(2).says(message);
    }
}

/// It prints its command line through semihosting, acts on the last letter of that, and else never exits.
const FIRMWARE: &str = r#"
static void call(int number, const void* argument) {
    register int r0 __asm__("r0") = number;
    register const void* r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}
void report(const unsigned* saved) {
    static char line[] = "HardFault pc=0x........\n";
    for (int i = 0; i < 8; i++) line[22 - i] = "0123456789abcdef"[saved[6] >> 4 * i & 15];
    call(4, line);
    for (;;) __asm__("wfi");
}
__attribute__((naked)) static void fault(void) { __asm__("mov r0, sp; b report"); }
void reset(void) {
    char line[1024];
    struct { char* text; int length; } block = {line, sizeof line};
    call(0x15, &block);
    call(4, line);
    call(4, "\n");
    char last = line[block.length - 1];
    if (last == '!') __builtin_trap();
    if (last == '7') { int reason[] = {0x20026, 7}; call(0x20, reason); }
    call(4, "DONE\n");
    for (;;) __asm__("wfi");
}
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {(void*)0x20010000, reset, fault, fault};
"#;
const PROJECT: &str = "cmake_minimum_required(VERSION 3.20)\nproject(fw C)\nadd_executable(fw fw.c)\n\
    target_link_options(fw PRIVATE -nostdlib -Wl,--section-start=.vectors=0,-Ttext=0x400,-e,reset)\n\
    enable_testing()\nadd_test(NAME boots COMMAND fw 1 2)";
const TOOLCHAIN: &str = "set(CMAKE_SYSTEM_NAME Generic)\nset(CMAKE_C_COMPILER arm-none-eabi-gcc)\n\
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)\nset(CMAKE_C_FLAGS_INIT \"-mcpu=cortex-m4 -mthumb\")";

#[test]
#[ignore = "needs Debian's gcc-arm-none-eabi and qemu-system-arm"]
fn firmware_runs_on_qemu_under_the_launcher_of_its_platform_or_of_its_target() {
    let qemu = |machine| {
        format!("qemu-system-arm -M {machine} -nographic -semihosting -kernel %{{program}} -append %{{arguments}}")
    };
    let manifest = format!(
        "backend.fw.source = 'fw'\nplatform.mcu = {{ toolchain = 'mcu.cmake', launcher = '{}' }}\n\
         target.m4 = {{ backend = 'fw', platform = 'mcu', crash_matches = '^HardFault' }}\n\
         target.m55 = {{ extends = 'm4', launcher = '{}' }}",
        qemu("mps2-an386"),
        qemu("mps3-an547")
    );
    let suite = r#"
        [defaults]
        targets = ["m4", "m55"]
        until = "^DONE"
        [[test]]
        name = "echo"
        run = "%{exe.fw} -n $HOME *"
        expect.contains = "fw -n $HOME *"
        [[test]]
        name = "trap"
        run = "%{exe.fw} !"
        [[test]]
        name = "exit"
        run = "%{exe.fw} 7"
        [[test]]
        name = "unit"
        ctest = "fw"
        expect.contains = "fw 1 2"
        [[test]]
        name = "space"
        targets = ["m4"]
        script = '"$XTASK_EXE_FW" "a b"'
    "#;
    let sandbox = Sandbox::project(&manifest, suite);
    sandbox.write("fw/fw.c", FIRMWARE).write("fw/CMakeLists.txt", PROJECT).write("mcu.cmake", TOOLCHAIN);
    let work = tempfile::tempdir().unwrap();
    let outcome = sandbox.run_with("test --json", &[("XTASK_OUT_DIR", work.path().join("out").to_str().unwrap())]);
    outcome.exits(1).has(&[
        "echo[m4] passed",
        "echo[m55] passed",
        "trap[m4] crashed",
        "trap[m55] crashed",
        "exit[m4] failed",
        "exit[m55] failed",
        "unit[m4]::boots passed",
        "unit[m55]::boots passed",
        "space[m4] error",
    ]);
    let line = 1 + FIRMWARE.lines().position(|line| line.contains("__builtin_trap")).unwrap();
    for id in ["trap[m4]", "trap[m55]"] {
        assert_eq!(outcome.case(id)["stack"][0]["line"], line);
    }
    assert!(outcome.reason("exit[m55]").contains("exit code 7"));
    assert!(outcome.reason("space[m4]").contains("`a b`"));
}
