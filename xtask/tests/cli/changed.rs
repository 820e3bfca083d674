//! `--changed` and `--watch`.

use crate::audit::shell;
use crate::dist::run;
use crate::sandbox::{Outcome, Sandbox, send_signal, wait_until};

fn fresh(outcome: &Outcome) -> Vec<String> {
    outcome.ids().into_iter().filter(|id| outcome.case(id)["cached"] == false).collect()
}

#[test]
fn random_edits_never_give_a_stale_pass() {
    let suite = r#"
        fixture.made = { run = "cp source %{tmp}/made", cache = true }
        defaults.expect.contains = "good"
        test = [
            { name = "argument", run = "cat argument" },
            { name = "input", script = "cat data/*", inputs = ["data/*"] },
            { name = "program", script = "./program" },
            { name = "fixture", run = "cat %{fixture.made}/made" },
            { name = "check", run = "echo good", expect.check = "t.check" },
            { name = "variable", script = "echo $VALUE" },
        ]"#;
    let sandbox = Sandbox::project("", suite);
    let files = [
        ("argument", "{}"),
        ("data/a", "{}"),
        ("program", "#!/bin/sh\necho {}"),
        ("source", "{}"),
        ("t.check", "CHECK: {}"),
        ("unread", ""),
    ];
    let edit = |index: usize, word: &str| {
        let (name, text) = files[index];
        // Same size, same inode and a back-dated time: only ctime and the contents give it away.
        shell(
            &sandbox,
            &format!("cd tests; printf '{}' > {name}; touch -d 2001-01-01 {name}", text.replace("{}", word)),
        );
    };
    sandbox.write("tests/data/a", "").write_script("tests/program", "");
    (0..files.len()).for_each(|index| edit(index, "good"));
    let (mut words, mut cached) = (["good"; 6], 0);
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..60 {
        let index = random.usize(..words.len());
        words[index] = ["good", "good", "evil"][random.usize(..3)];
        edit(index, words[index]);
        let outcome = sandbox.run_with(
            if random.u8(..5) == 0 { "test --json" } else { "test --json --changed" },
            &[("VALUE", words[5])],
        );
        for (case, word) in outcome.cases().iter().zip(words) {
            assert_eq!(case["status"] == "passed", word == "good", "{case}");
            cached += usize::from(case["cached"] == true);
        }
    }
    assert!(cached > 50, "{cached}");
}

#[test]
fn a_file_counts_however_a_command_names_it() {
    let suite = r#"test = [
        { name = "quoted", script = '"$XTASK_ROOT/tests/sub/run me"' },
        { name = "braced", script = '"${XTASK_HERE}"/sub/tool' },
        { name = "elsewhere", script = 'cd sub && ./tool' },
        { name = "read", script = 'grep good data' },
        { name = "flag", run = 'dd if=%{here}/data', expect.contains = "good" },
        { name = "variable", run = "python3 -c 'import os; assert \"good\" in open(os.environ[\"F\"]).read()'", env.F = "%{here}/data" },
        { name = "folder", run = 'grep -r true sub' },
        { name = "misspelt", script = 'grep good dat?', inputs = "dtaa" },
        { name = "mode", run = './plain' },
    ]"#;
    let sandbox = Sandbox::project("", suite);
    let write = |word: &str, command: &str| {
        sandbox
            .write("tests/data", word)
            .write_script("tests/sub/tool", command)
            .write_script("tests/sub/run me", command)
    };
    write("good", "true").write_script("tests/plain", "").run("test").exits(0);
    assert_eq!(fresh(sandbox.run("test --changed --json").exits(0)), ["braced", "elsewhere", "folder", "misspelt"]);
    shell(write("evil", "false"), "chmod -x tests/plain");
    sandbox.run("test --changed").says("0 passed, 9 failed");
}

#[test]
fn a_pytest_case_with_inputs_follows_its_conftest_too() {
    let sandbox = crate::pytest::project("", "inputs = 'test_a.py'", "def test_a(size): assert size == 1");
    let conftest = |size| format!("import pytest\n@pytest.fixture\ndef size(): return {size}");
    sandbox.write("tests/conftest.py", conftest(1)).run("test").exits(0);
    sandbox.run("test --changed").says("1 unchanged");
    sandbox.write("tests/conftest.py", conftest(2)).run("test --changed").exits(1).says("assert 2 == 1");
}

#[test]
fn editing_a_backend_reruns_its_cases_and_those_compared_with_it() {
    let names = ["reference", "simd", "delegate"];
    let manifest: String = names
        .iter()
        .map(|name| format!("backend.{name}.source = '{name}'\ntarget.{name}.backend = '{name}'\n"))
        .collect();
    let sandbox =
        Sandbox::project(&manifest, "[[test]]\nname = 'op'\nrun = 'cp out.npy %{tmp}'\ncompare.against = 'reference'");
    sandbox.write("tests/out.npy", crate::compare::floats(&[1.0]));
    for name in names {
        sandbox.write(
            &format!("{name}/CMakeLists.txt"),
            "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_library(p SHARED p.c)",
        );
        sandbox.write(&format!("{name}/p.c"), "int version = 1;");
    }
    run(&sandbox, "test").exits(0);
    let after_editing = |name: &str, source: &str| {
        fresh(run(sandbox.write(&format!("{name}/p.c"), source), "test --changed --json").exits(0))
    };
    assert_eq!(after_editing("simd", "int version = 1;"), [""; 0]);
    assert_eq!(after_editing("simd", "int version = 2;"), ["op[reference]", "op[simd]"]);
    assert_eq!(after_editing("reference", "int version = 2;").len(), 3);
}

#[test]
fn a_library_that_a_program_loads_counts() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nrun = '../app'");
    sandbox.write("app.c", "int code(void); int main(void) { return code(); }");
    let library = |code: u8| {
        shell(&sandbox, &format!("echo 'int code(void) {{ return {code}; }}' | cc -shared -fPIC -xc - -o libcode.so"))
    };
    library(0);
    shell(&sandbox, "cc app.c -o app -L. -lcode -Wl,-rpath,'$ORIGIN'");
    sandbox.run("test").exits(0);
    sandbox.run("test --changed").exits(0).says("1 unchanged");
    library(1);
    sandbox.run("test --changed --json").exits(1).has(&["a failed"]);
}

#[test]
fn watch_runs_again_after_an_edit() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nscript = 'cat input > ../.seen'\ninputs = 'input'");
    let watching = sandbox.write("tests/input", "first\n").start("test --watch");
    sandbox.wait_for(".seen");
    sandbox.write("tests/input", "second\n");
    wait_until("the edit is seen", || sandbox.read(".seen") == "second\n");
    send_signal(&watching, "TERM");
    Outcome::of_child(watching).exits(130);
}

#[test]
fn watch_does_not_follow_pythons_bytecode() {
    let script = "mkdir -p __pycache__; echo >> __pycache__/runs; false";
    let sandbox = Sandbox::project("", &format!("[[test]]\nname = 'a'\nscript = '{script}'"));
    let stderr = std::fs::File::create(sandbox.path(".stderr")).unwrap();
    let watching = sandbox.command("test --watch").stdout(std::process::Stdio::null()).stderr(stderr).spawn().unwrap();
    wait_until("it waits for edits", || sandbox.read(".stderr").contains("Watching"));
    send_signal(&watching, "TERM");
    Outcome::of_child(watching).exits(130);
    assert_eq!(sandbox.read("tests/__pycache__/runs").len(), 1);
}

#[test]
fn watch_comes_to_rest_when_a_test_writes_into_the_sources() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nscript = 'echo >> runs; false'");
    let stderr = std::fs::File::create(sandbox.path("stderr")).unwrap();
    let watching = sandbox.command("test --watch").stdout(std::process::Stdio::null()).stderr(stderr).spawn().unwrap();
    wait_until("it waits for edits", || sandbox.read("stderr").contains("Watching"));
    send_signal(&watching, "TERM");
    Outcome::of_child(watching).exits(130);
    assert_eq!(sandbox.read("tests/runs").len(), 2);
}
