//! What a run prints, and what it leaves on disk.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::sandbox::{Outcome, Sandbox, XTASK};

#[test]
fn a_failure_explains_itself_and_its_rerun_command_works() {
    let suite = "
        [[test]]
        name = 'graph'
        marks = 'extended'
        params.text = [\"it's\", 'other']
        run = 'echo backend name: simd, seed %{seed} %{option.fast} %{args}'
        expect.contains = { if = '!param(text=other)', value = 'backend name: reference, seed' }";
    let sandbox = Sandbox::project("[option.fast]", suite);
    let outcome = sandbox.run("test --extended-tests --seed 4 --fast -- 'a b'");
    outcome
        .exits(1)
        .says("no line contains `backend name: reference, seed`")
        .says("1 | backend name: simd, seed 4 1 a b");
    assert!(outcome.stdout.ends_with("\n1 passed, 1 failed, 0 skipped\n") && !outcome.stdout.contains('\x1b'));

    let field = |name: &str| outcome.stdout.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap();
    assert!(fs::read_to_string(field("log: ")).unwrap().contains("simd"));
    sandbox.run(field("rerun: cargo xtask ")).says("seed 4 1 a b").says("0 passed, 1 failed");
}

#[test]
fn everything_goes_into_the_work_folder_and_old_runs_are_pruned() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nrun = 'touch %{tmp}/x'");
    sandbox.run_with("test", &[("XTASK_OUT_DIR", "out")]).exits(0);
    assert!(sandbox.read("out/.gitignore").ends_with("\n*\n") && !sandbox.path("target").exists());
    sandbox.write("out/runs/0-mine/results.jsonl", "");
    for _ in 0..11 {
        sandbox.run_with("test", &[("XTASK_OUT_DIR", "out")]).exits(0);
    }
    assert_eq!(sandbox.path("out/runs").read_dir().unwrap().count(), 11);
    assert!(sandbox.path("out/runs/0-mine").exists());
}

#[test]
fn the_newest_ten_dumps_are_kept_whatever_their_names_say() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nrun = 'echo its output'");
    let home = [("HOME", sandbox.root.to_str().unwrap())];
    sandbox.run_with("test --dump-path ~/dumps", &home).exits(2).says("not a folder");
    sandbox.write("dumps/xtask_01-Jan-00:00:00.log", "somebody else's");
    sandbox.run_with("test --dump-path ~/dumps --date-format 31-Dec", &home).exits(0);
    assert!(sandbox.read("dumps/xtask_31-Dec.log").contains("=== PASS tests/s::a\nits output\n"));
    let december = fs::File::open(sandbox.path("dumps/xtask_31-Dec.log")).unwrap();
    december.set_modified(SystemTime::now() - Duration::from_secs(86_400)).unwrap();

    fs::copy(sandbox.path("dumps/xtask_31-Dec.log"), sandbox.path("dumps/xtask_saved.log")).unwrap();
    sandbox.run("test --dump-path dumps --dump-prefix xtask_nightly_").exits(0);
    for _ in 0..10 {
        sandbox.run("test --dump-path dumps --date-format 01-Jan").exits(0);
    }
    assert_eq!(sandbox.path("dumps").read_dir().unwrap().count(), 13);
    assert!(
        !sandbox.path("dumps/xtask_31-Dec.log").exists() && sandbox.path("dumps/xtask_01-Jan-00:00:00.log").exists()
    );
    sandbox.run("test --dump-path dumps --date-format %D").exits(2).says("has a `/`");
}

#[test]
fn an_installed_binary_names_itself_in_the_rerun_command() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nrun = 'false'");
    let outcome = Outcome::of(sandbox.command("test").env_remove("CARGO"));
    let rerun = outcome.stdout.lines().find_map(|line| line.trim().strip_prefix("rerun: ")).unwrap();
    assert_eq!(shlex::split(rerun).unwrap(), [XTASK, "test", "--exact", "tests/s::a"]);
}
