//! The `filecheck` command, and `check`, `files` and `snapshot` in suites.

use std::process::Command;

use crate::sandbox::{Outcome, Sandbox, XTASK};

fn filecheck(checks: &str, input: &str, flags: &str) -> Outcome {
    let sandbox = Sandbox::empty();
    sandbox.write("t.check", checks).write("log", input).run(&format!("filecheck t.check -input-file log {flags}"))
}

#[test]
fn the_longest_alternative_is_captured() {
    filecheck("CHECK: [[X:a|ab]]\nCHECK-NEXT: <[[X]]>\n", "ab\n<ab>\n", "").exits(0);
    filecheck("CHECK: [[X:a|ab]]\nCHECK-NEXT: <[[X]]>\n", "ab\n<a>\n", "").exits(1);
}

#[test]
fn a_failure_fits_a_screen_however_large_the_log() {
    let log = format!("alloc r12\n{}free r13, size 8\n{}", "noise\n".repeat(100_000), "noise\n".repeat(100_000));
    let outcome = filecheck("CHECK: alloc [[R:r[0-9]+]]\nCHECK: free [[R]], size [[#N+1]]\n", &log, "-D#N=7");
    outcome
        .exits(1)
        .says("t.check:2: `CHECK: free [[R]], size [[#N+1]]` has no match")
        .says("searched from here to line 200002");
    outcome.says("100002 | free r13, size 8\n                  ^\n").says("with N = 7, R = \"r12\"");
    assert!(outcome.stderr.lines().count() <= 24, "{}", outcome.stderr);
}

#[test]
fn each_kind_of_failure_says_what_happened() {
    filecheck("CHECK: b\nCHECK: first\n", "first\nb\nc\n", "").says("an earlier line has it");
    filecheck("CHECK: a\nCHECK-NEXT: c\n", "a\nb\nc\n", "").says("not on the next line").says("2 | b");
    filecheck("CHECK-COUNT-3: a\n", "a\na\n", "").says("matches 2 time(s), not 3");
    filecheck("CHECK-DAG: a\nCHECK-DAG: a\n", "a\n", "").says("that other `-DAG`s took");
    filecheck("CHECK: a\n", "a\nwarning: x\n", "--implicit-check-not warning")
        .says("and must not")
        .says("2 | warning: x");
    filecheck("CHECK: [[REG:a]]\nCHECK: [[RGE]]\n", "a a\n", "").exits(1).says("did you mean `REG`?");
    filecheck("\n\nCHECK: {{a(}}\n", "a\n", "").exits(2).says("t.check:3:10").says("not balanced");
    filecheck("CHECK: a\n", "", "").exits(2).says("--allow-empty");
    filecheck("CHECK: a\n", "a", "--no-such-flag").exits(2);
}

#[test]
fn the_dump_follows_its_flags() {
    let log: String = (1..=20).map(|line| format!("line {line}.\n")).collect();
    let dump = |flags: &str| filecheck("CHECK: line 3.\nCHECK-NOT: line 15\n", &log, flags);
    dump("").says("10: line 10").never_says(" 9: line 9");
    dump("--dump-input=never").exits(1).never_says("Input was");
    dump("-dump-input=always -v").says(" 9: line 9").says("^~~~~~~ CHECK:1 matches");
    dump("--dump-input-context 0").says("15: line 15").never_says("14: line 14");
}

#[test]
fn a_link_named_filecheck_is_one_and_warns_of_slips() {
    let sandbox = Sandbox::empty();
    sandbox.write("t.check", "CHECK: A\nCHECK-NXT: b\n").write("log", "a\n").write("xtask.toml", "broken");
    std::os::unix::fs::symlink(XTASK, sandbox.path("FileCheck")).unwrap();
    let mut command = Command::new(sandbox.path("FileCheck"));
    command.arg("t.check").current_dir(&sandbox.root).env("FILECHECK_OPTS", "-ignore-case");
    Outcome::of(command.stdin(std::fs::File::open(sandbox.path("log")).unwrap()))
        .exits(0)
        .says("did you mean `CHECK-NEXT:`?");
}

const TARGETS: &str = "target.simd = {}\ntarget.ref-cpu = {}";

#[test]
fn one_check_file_serves_every_target() {
    let suite = r#"
        defaults.script = 'printf "\e[1mbackend\e[0m $XTASK_TARGET\r\nnoise\nlanes 8\n"'
        [[test]]
        name = "default"
        expect = { grep = "backend|lanes", check = "t.check" }
        [[test]]
        name = "table"
        expect.check = { file = "t.check", prefixes = ["NAMED"], defines = { NAME = "%{target}", '#LANES' = 4 } }"#;
    let sandbox = Sandbox::project(TARGETS, suite);
    let checks = "CHECK: backend\r\nCHECK-SIMD-NEXT: lanes 8\r\nCHECK-REF-CPU-NEXT: lanes 1\r\nNAMED: backend [[NAME]]\r\nNAMED: [[#mul(LANES,2)]]";
    let outcome = sandbox.write("tests/t.check", checks).run("test --json");
    outcome.has(&["default[simd] passed", "default[ref-cpu] failed", "table[simd] passed", "table[ref-cpu] passed"]);
    assert!(outcome.reason("default[ref-cpu]").contains("t.check:3: `CHECK-REF-CPU-NEXT: lanes 1`"));

    sandbox
        .write("tests/t.check", "CHECK: backend\nCHECK-SIMD-NXT: lanes\n")
        .run("test default")
        .exits(2)
        .says("t.check:2:1")
        .never_says("PASS");
    sandbox
        .write("tests/t.check", "CHECK-SIMD: backend\n")
        .run("test default")
        .exits(2)
        .says("`CHECK:` or `CHECK-REF-CPU:`");
}

#[test]
fn files_that_a_case_wrote_take_the_same_assertions() {
    let suite = r#"
        defaults.script = 'echo "ops: 3" > "$XTASK_TMP/summary.txt"'
        test = [
            { name = "holds", expect = { absent = "error", files."summary.txt" = { matches = 'ops: \d', check = "t.check" } } },
            { name = "differs", expect.files."%{tmp}/summary.txt".contains = "ops: 4" },
            { name = "missing", expect.files."graph.tosa" = {} },
        ]"#;
    let sandbox = Sandbox::project("", suite);
    let outcome = sandbox.write("tests/t.check", "CHECK: ops: [[#]]").run("test --json");
    outcome
        .has(&["holds passed", "differs failed", "missing failed"])
        .says("summary.txt: no line contains `ops: 4`")
        .says("graph.tosa was not written");
}

#[test]
fn a_snapshot_is_redacted_compared_and_blessed() {
    let suite = r#"
        [[test]]
        name = "a"
        script = 'echo "op ${OP:-add} took $$ ms in $XTASK_TMP"; echo noise $$; exit ${CODE:-0}'
        expect = { grep = "^op", snapshot = "snapshots/%{name}.txt", redact = ['\d+ ms'] }"#;
    let sandbox = Sandbox::project("", suite);
    sandbox.run("test").exits(1).says("does not exist").says("--bless");
    sandbox.run("test --bless").exits(0);
    let blessed = "op add took [redacted] in %{tmp}\n";
    assert_eq!(sandbox.read("tests/snapshots/a.txt"), blessed);
    sandbox.run_with("test", &[("OP", "mul")]).exits(1).says("-op add took").says("+op mul took");
    sandbox.run_with("test --bless", &[("OP", "mul"), ("CODE", "1")]).exits(1);
    assert_eq!(sandbox.read("tests/snapshots/a.txt"), blessed);
    sandbox.write("tests/snapshots/a.txt", format!("\u{feff}{}", blessed.replace('\n', "\r\n"))).run("test").exits(0);
}

#[test]
fn cases_that_disagree_cannot_bless_one_snapshot() {
    let sandbox = Sandbox::project(TARGETS, "[[test]]\nname = 'a'\nrun = 'echo %{target}'\nexpect.snapshot = 'a.txt'");
    sandbox.run("test --bless").exits(1).says("another case has just stored this snapshot");
}

#[test]
fn a_kind_has_a_prefix_too() {
    let sandbox = Sandbox::project(
        "target.u55.kind = 'ethos-u'",
        "[[test]]\nname = 'a'\nrun = 'echo %{target}'\nexpect.check = 't.check'",
    );
    sandbox.write("tests/t.check", "CHECK: u55\nCHECK-ETHOS-U: on the NPU").run("test").exits(1).says("on the NPU");
}

#[test]
fn a_snapshot_outlives_any_other_failure_and_shows_a_late_difference() {
    let suite = "[[test]]\nname = 'a'\nrun = 'printf %0300d 1'\nexpect = { snapshot = 'stored', files.absent = { contains = 'x' } }";
    let sandbox = Sandbox::project("", suite);
    let stored = "0".repeat(299) + "2\n";
    sandbox.write("tests/stored", &stored).run("test --bless").exits(1).says("0002\n").says("0001\n");
    assert_eq!(sandbox.read("tests/stored"), stored);
}
