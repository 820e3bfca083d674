//! What a case executes, and what it finds around it.

use std::os::unix::process::CommandExt;

use crate::sandbox::{Outcome, Sandbox};

#[test]
fn values_stay_text() {
    let suite = r##"
        [defaults]
        rows = [{ id = "odd", text = "a  b $(touch owned) '%{tmp}' *" }]
        [[test]]
        name = "run"
        run = "printf <%s> %{param.text} #x %%{y} %{args}"
        [[test]]
        name = "script"
        script = 'printf "<%s>" "$XTASK_PARAM_TEXT" "$@"'
        [[test]]
        name = "regex"
        run = ["echo", "%{param.text}", { if = "false", value = ["--flag", "x"] }]
        expect.matches = '^%{param.text}$'"##;
    let sandbox = Sandbox::project("", suite);
    let outcome = sandbox.run("test --json -- 'c d' -e");
    assert_eq!(outcome.exits(0).log("run[odd]"), "<a  b $(touch owned) '%{tmp}' *><#x><%{y}><c d><-e>");
    assert_eq!(outcome.log("script[odd]"), "<a  b $(touch owned) '%{tmp}' *><c d><-e>");
    assert!(!sandbox.path("tests/owned").exists());
}

#[test]
fn a_case_has_the_suites_folder_no_stdin_and_one_log() {
    let suite = r#"
        [[test]]
        name = "a"
        env = { ON = { if = "os(linux)", value = 1 }, OFF = { if = "!os(linux)", value = 1 } }
        script = 'pwd; cat; echo out; echo err >/dev/stderr; echo "$ON/$OFF/$CALLER/$XTASK_SEED/$XTASK_REDUCED"'"#;
    let sandbox = Sandbox::project("", suite);
    let outcome = sandbox.run_with("test --json --seed 7", &[("CALLER", "me"), ("XTASK_REDUCED", "1")]);
    assert_eq!(outcome.log("a"), format!("{}\nout\nerr\n1//me/7/\n", sandbox.path("tests").display()));
    assert!(outcome.case("a")["dir"].is_null());
}

#[test]
fn files_are_written_into_a_folder_of_the_cases_own() {
    let long = "x".repeat(5000);
    let suite = format!(
        r#"[[test]]
        name = "conv"
        params.id = ["../a", "a b", "a_b", "{long}"]
        files."in/%{{name}}.yaml" = "id: %{{param.id}}"
        cwd = "%{{tmp}}"
        run = "cat in/conv.yaml"
        expect.contains = "id: %{{param.id}}""#
    );
    let sandbox = Sandbox::project("", &suite);
    let cases = sandbox.run("test --json").exits(0).cases();
    let dirs: std::collections::HashSet<_> = cases.iter().map(|case| case["dir"].as_str().unwrap()).collect();
    assert_eq!(dirs.len(), 4);
    assert!(
        dirs.iter().all(|dir| std::path::Path::new(dir).ancestors().nth(2) == Some(&sandbox.path("target/xtask/runs")))
    );
}

#[test]
fn steps_stop_at_the_first_failure() {
    let suite = "
        [[test]]
        name = 'early'
        steps = ['echo one', 'false', 'echo three']
        expect.exit = 1
        [[test]]
        name = 'last'
        steps = [['echo', 'one'], 'false']
        expect.exit = 1";
    let sandbox = Sandbox::project("", suite);
    let outcome = sandbox.run("test --json");
    outcome.has(&["early failed", "last passed"]);
    assert_eq!(
        (outcome.reason("early").as_str(), outcome.log("early").as_str()),
        ("step 2 of 3 failed with exit code 1", "one\n")
    );
}

#[test]
fn a_launcher_goes_before_every_command_unless_the_test_places_it() {
    let manifest = "
        [option.fast]
        [target.sim]
        env = { CORE = 'm55' }
        launcher = ['./simulator', { if = 'option(fast)', value = '--fast' }]";
    let suite = "
        [defaults]
        targets = 'sim'
        [[test]]
        name = 'each'
        steps = ['one', 'two']
        [[test]]
        name = 'placed'
        steps = ['echo native', '%{launcher} two']";
    let sandbox = Sandbox::project(manifest, suite);
    let outcome = sandbox.write_script("simulator", "echo $CORE \"$@\"").run("test --json --fast");
    assert_eq!(outcome.log("each[sim]"), "m55 --fast one\nm55 --fast two\n");
    assert_eq!(outcome.log("placed[sim]"), "native\nm55 --fast two\n");
}

#[test]
fn the_data_set_folder_outlives_runs() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nscript = 'echo x >> \"$XTASK_DATASETS/images\"'");
    for line in ["test", "test", "test --external-datasets-dir elsewhere"] {
        sandbox.run(line).exits(0);
    }
    assert_eq!(
        (sandbox.read(".datasets/images").as_str(), sandbox.read("elsewhere/images").as_str()),
        ("x\nx\n", "x\n")
    );
}

#[test]
fn shell_syntax_in_the_wrong_place_gets_a_warning() {
    let suite = "[[test]]\nname = 'a'\nrun = 'echo a | grep b'\n[[test]]\nname = 'b'\nscript = 'echo %{seed}'";
    Sandbox::project("", suite).run("list").exits(0).says("`|` is an ordinary argument").says("write \"$XTASK_SEED\"");
}

#[test]
fn hints_name_the_tool_as_it_was_typed() {
    let sandbox = Sandbox::empty();
    sandbox.run("test").says("`cargo xtask init`");
    Outcome::of(sandbox.command("test").arg0("xtask")).says("`xtask init`");
    Outcome::of(sandbox.command("test --help").arg0("xtask")).says("xtask test conv").never_says("cargo xtask");
}
