//! `bisect` on small histories. `bisect_histories` has generated ones.

use std::process::Command;

use crate::compare::floats;
use crate::sandbox::{Outcome, Sandbox, is_running, send_signal, wait_until};
use crate::tools;

/// Its case runs the commit's script `op`.
const SUITE: &str = "[[test]]\nname = 'op'\nscript = '. ../op'\n";
const PASSES: &str = "true";
const WRONG: &str = "echo error: wrong sum; exit 1";
const REFUSES: &str = "echo error: no kernel; exit 1";

/// Runs shell code in the root, with a git that knows nothing of the user's settings.
pub fn shell(sandbox: &Sandbox, code: &str) -> String {
    let git =
        "git() { command git -c user.name=a -c user.email=a@example.invalid -c protocol.file.allow=always \"$@\"; }";
    let mut command = Command::new("bash");
    command.args(["-ec", &format!("{git}\n{code}")]).current_dir(&sandbox.root).env("GIT_CONFIG_GLOBAL", "/dev/null");
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(name);
    }
    Outcome::of(&mut command).exits(0).stdout.trim().to_owned()
}

/// Commits every file, with the subject and tag `c{number}`.
fn commit(sandbox: &Sandbox, number: usize) {
    shell(sandbox, &format!("git init -q; git add -A; git commit -q --allow-empty -m c{number}; git tag c{number}"));
}

/// A commit for each text of `op`. The manifest and the suite are in none of them.
fn history(texts: &[&str], suite: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    for (number, text) in texts.iter().enumerate() {
        commit(sandbox.write("op", text), number);
    }
    sandbox.write("xtask.toml", "").write("tests/s.test.toml", suite);
    sandbox
}

/// The subjects of the candidates, oldest first. A single one must be `first_bad`.
#[track_caller]
fn candidates(sandbox: &Sandbox, outcome: &Outcome) -> String {
    let document = outcome.json();
    let commits = Vec::from_iter(document["candidates"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    assert_eq!(document["first_bad"].as_str(), (commits.len() == 1).then_some(commits[0]), "{}", outcome.stderr);
    outcome.exits(i32::from(commits.len() > 1));
    shell(sandbox, &format!("git log --no-walk=unsorted --reverse --format=%s {}", commits.join(" ")))
        .replace('\n', " ")
}

#[track_caller]
fn bisect(sandbox: &Sandbox, arguments: &str) -> String {
    candidates(sandbox, &sandbox.run(&format!("bisect --json {arguments}")))
}

/// The contents and times of all files, git's own too, but for the folder of `bisect`.
fn all_files(sandbox: &Sandbox) -> String {
    let find = "find . -path ./target/xtask/bisect -prune -o -type f ! -path ./target/xtask/.gitignore";
    shell(sandbox, &format!("{find} -printf '%p %T@\\n' -exec cksum {{}} + | sort"))
}

#[test]
fn it_builds_only_what_changed_skips_what_does_not_build_and_touches_nothing() {
    let sandbox = Sandbox::project("[backend.a]\nsource = '.'", "[[test]]\nname = 'op'\nrun = '%{exe.op}'");
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(op op.c steady.c)";
    sandbox.write("CMakeLists.txt", cmake).write("steady.c", "int steady;\n");
    for (number, code) in ["0", "no code", "0 + 0", "3", "3 + 0"].iter().enumerate() {
        commit(sandbox.write("op.c", format!("int main(void) {{ return {code}; }}\n")), number);
    }
    shell(&sandbox, "echo staged > notes; git add notes; echo edited >> op.c; touch steady.c");
    let (before, path) = (all_files(&sandbox), tools::path_with_cmake());
    // As in a hook of the user's repository.
    let (git_dir, index) = (sandbox.path(".git"), sandbox.path(".git/index"));
    let variables =
        [("PATH", &path[..]), ("GIT_DIR", git_dir.to_str().unwrap()), ("GIT_INDEX_FILE", index.to_str().unwrap())];
    let found = sandbox.run_with("bisect c0", &variables);
    found.exits(0).says("First bad").says("Changed op.c").says("exit code 3").says("rerun: cargo xtask test --exact");
    assert!(found.stdout.lines().next().unwrap().ends_with(" c3"), "{}", found.stdout);
    let log = found.stdout.lines().find_map(|line| line.trim().strip_prefix("log: ")).unwrap();
    assert!(std::path::Path::new(log).exists());

    let object_time = || shell(&sandbox, "find target -name steady.c.o -printf %T@");
    let built = object_time();
    sandbox.run_with("bisect c1", &variables).exits(3).says("GOOD does not build");
    assert!(!built.is_empty() && object_time() == built);
    assert_eq!(all_files(&sandbox), before);
    sandbox.run("clean").exits(0);
    assert!(!sandbox.path("target/xtask/bisect").exists());
}

#[test]
fn another_failure_is_not_todays_and_may_hide_it() {
    assert_eq!(bisect(&history(&[PASSES, REFUSES, REFUSES, REFUSES, PASSES, WRONG, WRONG], SUITE), "c0"), "c5");
    let hidden = history(&[PASSES, PASSES, REFUSES, "exit 77", WRONG, WRONG], &format!("{SUITE}expect.skip_exit = 77"));
    assert_eq!(bisect(&hidden, "c0"), "c2 c3 c4");
    hidden.run("bisect c0").exits(1).says("among these 3").says("in another way").never_says("First bad");
}

#[test]
fn a_crash_in_another_function_is_another_failure() {
    let sandbox = Sandbox::project("[backend.a]\nsource = '.'", "[[test]]\nname = 'op'\nrun = '%{exe.op}'");
    sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(op op.c)");
    let functions = "int *null; int add(void) { return *null; } int mul(void) { return *null; }";
    for (number, code) in ["0", "add()", "mul()"].iter().enumerate() {
        commit(sandbox.write("op.c", format!("{functions}\nint main(void) {{ return {code}; }}\n")), number);
    }
    let found = sandbox.run_with("bisect c0 --json", &[("PATH", &tools::path_with_cmake())]);
    assert_eq!(candidates(&sandbox, found.says("; in add")), "c1 c2");
}

#[test]
fn a_pass_is_good_also_where_today_another_failure_is_known() {
    let sandbox = history(&[PASSES, PASSES, WRONG], SUITE);
    sandbox.write("xtask.toml", "known = 'known'");
    sandbox.write("known/@none.toml", "[status]\n'tests/s::op' = { status = 'failed', cause = 'no kernel' }");
    assert_eq!(bisect(&sandbox, "c0"), "c2");
}

#[test]
fn a_known_failure_is_good_only_if_good_has_it_too() {
    let sandbox = history(&[PASSES, REFUSES, REFUSES, WRONG], SUITE);
    sandbox.write("xtask.toml", "known = 'known'");
    sandbox.write("known/@none.toml", "[status]\n'tests/s::op' = { status = 'failed', cause = 'no kernel' }");
    assert_eq!(bisect(&sandbox, "c0"), "c1 c2 c3");
    assert_eq!(bisect(&sandbox, "c1"), "c3");
}

#[test]
fn it_seeks_a_case_that_good_passes_also_among_found_cases() {
    let results = |second: &str| format!("echo 1..2; echo not ok 1 - old; echo {second} 2 - new; exit 1");
    let (good, bad) = (results("ok"), results("not ok"));
    let sandbox = history(&[&good, &good, &bad, &bad], &format!("{SUITE}cases_from = 'tap'"));
    let found = sandbox.run("bisect c0..c3 --json --junit target/found.xml");
    assert_eq!(candidates(&sandbox, &found), "c2");
    assert_eq!(found.json()["case"]["id"], "tests/s::op::new");
    assert_eq!(found.json()["files"][0], "op");
    assert!(sandbox.read("target/found.xml").contains("<failure"));
    sandbox.run("bisect c0 tests/s::op::old").exits(2).says("fails at GOOD too");
}

#[test]
fn both_ends_and_the_command_line_are_checked_first() {
    let sandbox = history(&[REFUSES, PASSES, WRONG, PASSES], SUITE);
    sandbox.run("bisect c0..c2").exits(2).says("does not pass at GOOD").says("no kernel");
    sandbox.run("bisect c1").exits(2).says("BAD passes").says("not committed");
    commit(&sandbox, 4);
    sandbox.run("bisect c1").exits(2).says("BAD passes").never_says("not committed");
    sandbox.run("bisect c1..c2 nothing").exits(5).says("BAD cannot be tested");
    for (arguments, message) in [
        ("op", "`op` is no commit"),
        ("c1...c2", "`.c2` is no commit"),
        ("HEAD", "the same commit"),
        ("c2..c1", "the older commit first"),
        ("c1 --bless", "cannot take --bless"),
    ] {
        sandbox.run(&format!("bisect {arguments}")).exits(2).says(message);
    }
    Sandbox::project("", SUITE).run("bisect c0").exits(2).says("needs a git checkout");
}

#[test]
fn what_is_expected_and_what_is_installed_are_todays() {
    let sandbox = Sandbox::empty();
    sandbox.write(".gitignore", "vendor\n.datasets\n").write("p/xtask.toml", "an old mistake");
    sandbox.write("p/tests/old.test.toml", "another").write("p/tests/f32.check", "CHECK: old");
    for (number, value) in [1.0, 1.0, 2.0, 2.0].into_iter().enumerate() {
        commit(sandbox.write("p/out.npy", floats(&[value])), number);
    }
    shell(&sandbox, "rm p/tests/old.test.toml");
    let manifest = "known = 'known'\n[sdk.npu]\nsearch = 'vendor/npu*'\n[option.word]\ntype = 'string'";
    let suite = r#"
        [[test]]
        name = "op"
        rows = "rows.json"
        script = 'cat "$XTASK_SDK_NPU/sdk" "$XTASK_DATASETS/data"; echo $XTASK_OPTION_WORD; cp ../out.npy "$XTASK_TMP"'
        expect = { check = "%{param.dtype}.check", snapshot = "%{here}/log.snap" }
        compare.golden = "golden"

        [[test]]
        name = "known"
        script = "! cmp ../out.npy first.npy"
    "#;
    sandbox.write("p/xtask.toml", manifest).write("p/tests/s.test.toml", suite);
    sandbox.write("p/tests/rows.json", r#"[{"dtype": "f32"}]"#).write("p/tests/golden/out.npy", floats(&[1.0]));
    sandbox.write("p/tests/f32.check", "CHECK: sdk").write("p/tests/log.snap", "sdk\ndata\nflag\n");
    sandbox.write("p/vendor/npu-1/sdk", "sdk\n").write("p/.datasets/data", "data\n");
    assert_eq!(bisect(&sandbox, "c0 -C p --word flag"), "c2");
    sandbox.write("p/known/@none.toml", "[status]\n'tests/s::op*' = 'failed'");
    sandbox.run("bisect c0 -C p --word flag").exits(2).says("BAD passes");
}

#[test]
fn a_link_in_a_commit_does_not_lead_writes_into_the_checkout() {
    let sandbox = Sandbox::empty();
    shell(&sandbox, "ln -s \"$PWD/precious\" tests; ln -s \"$PWD/precious/s.test.toml\" xtask.toml");
    commit(sandbox.write("op", PASSES), 0);
    commit(sandbox.write("op", WRONG), 1);
    shell(&sandbox, "rm tests xtask.toml");
    sandbox.write("xtask.toml", "").write("tests/s.test.toml", SUITE);
    sandbox.write("precious/s.test.toml", "mine").write("precious/other.test.toml", "mine");
    let before = all_files(&sandbox);
    assert_eq!(bisect(&sandbox, "c0"), "c1");
    assert_eq!(all_files(&sandbox), before);
}

#[test]
fn submodules_follow_each_commit_also_when_nested_or_moved() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'op'\nscript = '. ../*/inner/op'");
    let record = "git add -A; git commit -qm next";
    shell(
        &sandbox,
        &format!(
            "(git init -q ../inner; cd ../inner; echo '{PASSES}' > op; {record})
            (git init -q ../outer; cd ../outer; git submodule -q add ../inner; {record})
            git init -q; git submodule -q add ../outer; git submodule -q update --init --recursive
            rm -rf ../inner ../outer"
        ),
    );
    commit(&sandbox, 0);
    shell(&sandbox, "git mv outer moved");
    commit(&sandbox, 1);
    shell(&sandbox, &format!("cd moved/inner; echo '{WRONG}' > op; {record}; cd ..; {record}"));
    commit(&sandbox, 2);
    commit(&sandbox, 3);
    let before = all_files(&sandbox);
    let found = sandbox.run("bisect c0 --json");
    assert_eq!(candidates(&sandbox, &found), "c2");
    assert_eq!(found.json()["files"][0], "moved");
    assert_eq!(all_files(&sandbox), before);
}

#[test]
fn an_interrupt_or_a_kill_leaves_the_checkout_as_it_was_and_the_clone_usable() {
    let waits = "if [ -n \"$PID_FILE\" ]; then echo $$ > \"$PID_FILE\"; sleep 600; fi";
    let sandbox = history(&[PASSES, waits, WRONG], SUITE);
    let before = all_files(&sandbox);
    for (signal, code) in [("INT", 130), ("KILL", -1)] {
        let pid_file = format!("../{signal}");
        let mut command = sandbox.command("bisect c0");
        let child =
            command.env("PID_FILE", sandbox.path(&pid_file)).stderr(std::process::Stdio::piped()).spawn().unwrap();
        let pid = sandbox.wait_for(&pid_file);
        sandbox.run("bisect c0").exits(2).says("another bisect");
        send_signal(&child, signal);
        Outcome::of_child(child).exits(code);
        wait_until("the case has ended", || !is_running(&pid));
        assert_eq!(all_files(&sandbox), before);
    }
    sandbox.write("target/xtask/bisect/step/.clone/.git/index.lock", "");
    assert_eq!(bisect(&sandbox, "c0"), "c2");
}

#[test]
fn a_machine_that_breaks_during_the_search_gets_no_commit_blamed() {
    let dies = format!("touch \"$XTASK_DATASETS/dead\"; {WRONG}");
    let suite =
        format!("[[test]]\nname = 'op'\nscript = 'if [ -e \"$XTASK_DATASETS/dead\" ]; then {WRONG}; fi; . ../op'");
    let sandbox = history(&[PASSES, PASSES, &dies, PASSES, WRONG], &suite);
    sandbox.write(".datasets/present", "");
    assert_eq!(bisect(&sandbox, "c0"), "c1 c2 c3 c4");
}

#[test]
fn a_branch_that_began_before_a_repair_is_not_blamed_for_the_old_failure() {
    let sandbox = history(&[WRONG, PASSES], SUITE);
    shell(&sandbox, "git checkout -q c0; git commit -q --allow-empty -m side; git merge -q -s ours c1 -m merge");
    assert_ne!(bisect(&sandbox, "c1"), "side");
}

/// Each run finds the machine 1% slower than the last one did.
fn timed(costs: &[u32], limit: &str) -> Sandbox {
    let suite = format!(
        r#"
        [[test]]
        name = "op"
        script = '''
        . ../op
        read pace < "$XTASK_DATASETS/pace"
        echo $((pace * 101 / 100)) > "$XTASK_DATASETS/pace"
        echo "took $((cost * pace)), size $cost"
        '''
        metrics.m = {{ {limit} }}
        "#
    );
    let texts = Vec::from_iter(costs.iter().map(|cost| format!("cost={cost}")));
    let sandbox = history(&Vec::from_iter(texts.iter().map(String::as_str)), &suite);
    sandbox.write(".datasets/pace", "1000\n").write("xtask.toml", "known = 'known'");
    sandbox.write("known/@none.toml", "[metrics.debug]\n'tests/s::op' = { m = 50000 }");
    sandbox
}

#[test]
fn a_metric_is_measured_in_turns_with_goods_build() {
    let limit = r"regex = 'took (\d+)', max_ratio = 1.1";
    let sandbox = timed(&[100, 101, 100, 120, 121], limit);
    let found = sandbox.run("bisect c0 --json");
    assert_eq!(candidates(&sandbox, found.says("× GOOD's in")), "c3");
    sandbox.run("bisect c0..c1").exits(2).says("not clearly worse at BAD");
    assert_eq!(bisect(&timed(&[100, 100, 110, 120], limit), "c0"), "c2 c3");
}

#[test]
fn a_figure_that_never_varies_is_held_to_its_own_limit() {
    assert_eq!(bisect(&timed(&[100, 110, 120, 130], r"regex = 'size (\d+)', max = 125"), "c0"), "c3");
}
