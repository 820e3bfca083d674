//! JUnit and stored results.

use std::process::Command;

use crate::build::C_PROJECT;
use crate::dist::run;
use crate::sandbox::{Outcome, Sandbox, send_signal, wait_until};

const SUITE: &str = r#"test = [
    { name = "odd </script><img src=x> & \"]]>\"", script = '''printf '\e[31mred\e[0m ]]> <b> \0 \1 \377 \357\277\276 end\n'; false''' },
    { name = "fine", run = "echo all good on %{target}" },
    { name = "absent", run = "surely-absent" },
    { name = "left_out", run = "true", skip_if = "true" },
]"#;
const TARGETS: &str = "target = { cpu = {}, npu = {} }";

#[test]
fn junit_survives_any_bytes() {
    let sandbox = Sandbox::project(TARGETS, SUITE);
    sandbox.run("test --junit out/junit.xml").exits(1);
    let read = "import json, xml.etree.ElementTree as E; root = E.parse('out/junit.xml').getroot()
print(json.dumps([root.attrib, [[c.get('classname'), c.get('name'), [e.tag for e in c], c.findtext('system-out')] for c in root.iter('testcase')]]))";
    let parsed = Outcome::of(Command::new("python3").args(["-c", read]).current_dir(&sandbox.root)).json();
    assert_eq!(["tests", "failures", "errors", "skipped"].map(|count| &parsed[0][count]), ["5", "1", "1", "1"]);
    let odd = serde_json::json!([
        "tests/s",
        "odd </script><img src=x> & \"]]>\"",
        ["failure", "system-out"],
        "red ]]> <b> � � � � end\n"
    ]);
    assert_eq!((&parsed[1][0], &parsed[1][1][3]), (&odd, &"all good on cpu\n".into()));
}

#[test]
fn a_killed_run_keeps_what_it_had() {
    let sandbox = Sandbox::project("", "test = [{ name = 'done', run = 'true' }, { name = 'cut', run = 'sleep 600' }]");
    let run = sandbox.start("test -j1");
    wait_until("the first result is stored", || sandbox.run("report").stdout.contains("1 passed"));
    send_signal(&run, "KILL");
    Outcome::of_child(run);
    sandbox.run("report --json").exits(1).has(&["done passed", "cut error"]);
}

#[test]
fn a_diff_lists_what_changed() {
    let sandbox = Sandbox::project(
        "",
        "test = [{ name = 'a', run = 'true' }, { name = 'b', run = 'false' }, { name = 'c', run = 'true' }, { name = 'd', run = 'true' }]",
    );
    sandbox.run("test --run-dir old");
    sandbox.write("tests/s.test.toml", "test = [{ name = 'a', run = 'false' }, { name = 'b', run = 'true' }, { name = 'c', run = 'true', skip_if = 'true' }]");
    sandbox.run("test --run-dir new");
    let expected = serde_json::json!({"format": 1, "newly_failing": ["tests/s::a"], "newly_passing": ["tests/s::b"], "newly_skipped": ["tests/s::c"], "gone": ["tests/s::d"]});
    assert_eq!(sandbox.run("report --json --diff old new").exits(1).json(), expected);
    sandbox.run("report --diff new new").exits(0);
    sandbox.run("report xtask.toml").exits(2).says("holds no results");
}

fn names_in_work_folder(sandbox: &Sandbox) -> Vec<String> {
    let entries = sandbox.path("target/xtask").read_dir().unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn clean_removes_builds_runs_and_bundles_and_with_all_what_was_installed() {
    let sandbox =
        Sandbox::project("backend.p = { source = 'p', version = '1' }", "test = [{ name = 'c', ctest = 'p' }]");
    let cmake = "add_library(p SHARED p.c)\nenable_testing()\nadd_test(passes true)";
    sandbox.write("p/CMakeLists.txt", format!("{C_PROJECT}{cmake}")).write("p/p.c", "int p;");
    run(&sandbox, "test").exits(0).says("1 passed");
    run(&sandbox, "dist --no-test").exits(0);
    let made = names_in_work_folder(&sandbox);
    for name in ["backends", "dist", "runs"] {
        assert!(made.contains(&name.to_owned()), "no {name} among {made:?}");
    }
    for file in ["mine.txt", "tools/cmake/installed", "venvs/kit/installed"] {
        sandbox.write(&format!("target/xtask/{file}"), "");
    }
    sandbox.run("clean").exits(0);
    assert_eq!(names_in_work_folder(&sandbox), [".gitignore", "ledger", "mine.txt", "tools", "venvs"]);
    sandbox.run("clean --all").exits(0);
    assert_eq!(names_in_work_folder(&sandbox), [".gitignore", "mine.txt"]);
    run(&sandbox, "test").exits(0).says("Building").says("1 passed");
}

#[test]
fn clean_takes_only_its_runs_from_a_folder_that_is_shared() {
    let sandbox = Sandbox::project("", "test = [{ name = 'a', run = 'true' }]");
    let shared = [("XTASK_OUT_DIR", "shared")];
    sandbox.write("shared/.gitignore", "*\n").write("shared/dist/mine.txt", "").run_with("test", &shared).exits(0);
    assert!(sandbox.path("shared/runs").exists());
    sandbox.run_with("clean", &shared).exits(0);
    assert!(sandbox.path("shared/dist/mine.txt").exists() && !sandbox.path("shared/runs").exists());
}

#[test]
fn a_run_dir_loses_only_what_a_run_wrote() {
    let sandbox = Sandbox::project("", "test = [{ name = 'a', run = 'true' }]");
    sandbox.write("eval/results.jsonl", "{}").write("eval/.gitignore", "*\n");
    sandbox.run("test --run-dir eval").exits(2).says("files that no run wrote");
    assert_eq!(sandbox.read("eval/results.jsonl"), "{}");

    sandbox.run("test --run-dir run").exits(0);
    sandbox.write("run/notes.md", "mine").write("tests/s.test.toml", "test = [{ name = 'b', run = 'true' }]");
    sandbox.run("test --run-dir run").exits(0);
    sandbox.run("report run --json").has(&["b passed"]);
    let logs = sandbox
        .path("run")
        .read_dir()
        .unwrap()
        .flatten()
        .filter(|it| it.path().extension().is_some_and(|it| it == "log"));
    assert_eq!((logs.count(), sandbox.read("run/notes.md").as_str()), (1, "mine"));
}

#[test]
fn a_run_that_failed_outside_its_cases_is_green_in_no_report() {
    let suite = "fixture.f = { run = 'true', cache = true, teardown = 'false' }\ntest = [{ name = 'a', run = 'true', uses = 'f' }]";
    let sandbox = Sandbox::project("", suite);
    let outcome = sandbox.run("test --json --junit junit.xml");
    assert!(outcome.exits(1).has(&["a passed"]).json()["problems"][0].as_str().unwrap().contains("teardown"));
    assert!(sandbox.read("junit.xml").contains(r#"errors="1""#));
    sandbox.run("report").exits(1).says("teardown");
    sandbox.write("run.json", &outcome.stdout).run("report run.json").exits(1).says("teardown");

    let slow = Sandbox::project("", "test = [{ name = 'a', script = 'echo > started; sleep 600' }]");
    let run = slow.start("test");
    slow.wait_for("tests/started");
    send_signal(&run, "TERM");
    Outcome::of_child(run).exits(130);
    slow.run("report").exits(1).says("incomplete: interrupted");
}

#[test]
fn a_run_that_never_starts_replaces_the_last_report() {
    let sandbox = Sandbox::project("", "test = [{ name = 'a', run = 'true' }]");
    for command in ["test", "ci"] {
        sandbox.run(&format!("{command} --junit junit.xml")).exits(0);
        sandbox.run(&format!("{command} --junit junit.xml surely_absent")).exits(5);
        assert!(sandbox.read("junit.xml").contains("no case matches"));
    }
}

#[test]
fn results_are_read_whole_or_refused() {
    let sandbox = Sandbox::project("", "test = [{ name = 'a', run = 'true' }]");
    let document = sandbox.run("test --json --run-dir run").stdout;
    sandbox.write("twice.json", document.repeat(2)).run("report twice.json").exits(2).says("a file of its own");
    let lines = sandbox.read("run/results.jsonl");
    sandbox.write("odd.jsonl", lines.replace("passed", "past")).run("report odd.jsonl").exits(2).says("result 1");
    sandbox.write("cut.jsonl", &lines[..lines.len() - 5]).run("report cut.jsonl --json").has(&["a passed"]);
}

#[test]
fn a_report_is_written_through_a_link() {
    let sandbox = Sandbox::project("", "test = [{ name = 'a', run = 'true' }]");
    std::os::unix::fs::symlink("real.xml", sandbox.path("junit.xml")).unwrap();
    sandbox.run("test --junit junit.xml").exits(0);
    assert!(sandbox.read("real.xml").contains("<testcase"));
}
