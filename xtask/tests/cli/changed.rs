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
        defaults = { expect.contains = "good", inputs = [] }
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
fn a_case_without_inputs_follows_every_file_of_the_project() {
    let suite = "test = [{ name = 'any', run = 'true' }, { name = 'none', run = 'true', inputs = [] }]";
    let sandbox = Sandbox::project("known = 'known'", suite);
    sandbox.write(".gitignore", "ignored\n").write("ignored", "a").write("data/.hidden", "a");
    shell(&sandbox, "git init -q");
    sandbox.run("test --junit first.xml --dump-path . --run-dir kept").exits(0);
    let after = |edit: &str| {
        shell(&sandbox, edit);
        fresh(sandbox.run("test --changed --json --dump-path . --html second.html").exits(0))
    };
    let unread = [
        "touch data/.hidden",
        "mkdir known; echo 'version = 1' > known/@none.toml",
        "echo \"test = [{ name = 'b', run = 'true', marks = ['extended'] }]\" > tests/other.test.toml",
        "mkdir build; echo > build/CMakeCache.txt; echo > data/.hidden.swp",
    ];
    for edit in unread {
        assert_eq!(after(edit), [""; 0], "{edit}");
    }
    let read = [
        "printf b > data/.hidden",
        "chmod +x data/.hidden",
        "echo > new",
        "rm new",
        "touch ignored",
        "mkdir .datasets; echo > .datasets/model",
        "echo >> .datasets/model",
        "mkdir -p venv/lib/python3/site-packages; echo > venv/pyvenv.cfg",
        "mkdir venv/lib/python3/site-packages/numpy",
        "echo >> tests/s.test.toml",
    ];
    for edit in read {
        assert_eq!(after(edit), ["any"], "{edit}");
    }
}

#[test]
fn a_file_that_a_build_copies_counts_although_its_sources_do_not() {
    let suite =
        "[[test]]\nname = 'a'\nscript = 'grep good \"$XTASK_BUILD_B\"/dat?.h'\n[[test]]\nname = 'other'\nrun = 'true'";
    let sandbox = Sandbox::project("backend.b.source = '.'", suite);
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(b C)\nadd_library(b b.c data.h)\n\
                 add_custom_command(OUTPUT data.h COMMAND cp ${CMAKE_SOURCE_DIR}/in.h data.h DEPENDS in.h)";
    sandbox.write("CMakeLists.txt", cmake).write("in.h", "// good").write("b.c", "#include \"in.h\"\nint b;");
    run(&sandbox, "test").exits(0);
    assert_eq!(fresh(&run(sandbox.write("b.c", "#include \"in.h\"\nint c;"), "test --changed --json")), ["a"]);
    run(sandbox.write("in.h", "// evil"), "test --changed").exits(1);
}

#[test]
fn an_expected_failure_is_served_until_its_entry_changes() {
    let suite = "test = [{ name = 'known', run = 'false' }, { name = 'own', run = 'false', xfail_if = true }]";
    let sandbox = Sandbox::project("known = 'known'", suite);
    let know = |value: &str| sandbox.write("known/@none.toml", format!("[status]\n'tests/s::known' = {value}"));
    know("'failed'").run("test").exits(0);
    let outcome = sandbox.run("test --changed --json");
    outcome.exits(0).has(&["known xfailed", "own xfailed"]).says("2 unchanged");
    assert_eq!(outcome.case("known")["ended"], "failed");
    sandbox.run("report --update-known").says("change no known file");
    know("{ status = 'failed', cause = 'another' }").run("test --changed").exits(1);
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
fn watch_tests_the_last_of_many_saves_that_each_fall_into_a_run() {
    // Each run tells what it has read, and ends only when the next save has been made.
    let script = "seen=$(cat input); echo $seen > ../../seen; until [ $seen = 5 ] || [ $(cat input) != $seen ]; do sleep 0.01; done";
    let sandbox = Sandbox::project("", &format!("[[test]]\nname = 'a'\nscript = '{script}'"));
    let watching = sandbox.write("tests/input", "0\n").start("test --watch");
    for save in 0..=5 {
        shell(&sandbox, &format!("[ {save} = 0 ] || {{ echo {save} > ../draft; mv ../draft tests/input; }}"));
        wait_until("the save is tested", || sandbox.wait_for("../seen") == format!("{save}\n"));
    }
    send_signal(&watching, "TERM");
    Outcome::of_child(watching).exits(130);
}

#[test]
fn watch_follows_hidden_files_data_sets_and_what_a_case_names_outside_the_project() {
    let script = "cat .hidden ../.datasets/set ../../outside/* > ../../draft; mv ../../draft ../../seen";
    let suite =
        format!("[[test]]\nname = 'a'\nscript = '{script}'\ninputs = ['.hidden', '../.datasets/*', '../../outside/*']");
    let sandbox = Sandbox::project("", &suite);
    sandbox.write("tests/.hidden", "\n").write(".datasets/set", "\n").write("../outside/a", "\n");
    let watching = sandbox.start("test --watch");
    sandbox.wait_for("../seen");
    for file in ["tests/.hidden", ".datasets/set", "../outside/a", "../outside/new"] {
        sandbox.write(file, format!("{file}\n"));
        wait_until(file, || sandbox.read("../seen").contains(file));
    }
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
