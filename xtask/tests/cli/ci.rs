//! `ci`, profiles and the command line as a whole.

use std::os::unix::process::CommandExt;

use crate::sandbox::{Outcome, Sandbox};

const MANIFEST: &str = "
    [option.fast]
    [profile.ci]
    retries = 1
    no-skips = true
    junit = 'reports/junit.xml'
    [profile.nightly]
    extends = 'ci'
    extended_tests = true
    no-skips = false
    fast = true
    slurm.partition = 'npu'";

const SUITE: &str = r#"
[[test]]
name = "a,b"
script = 'echo "::add-mask::x"; echo "100% <b>broken"; false'
expect.contains = "100% <b>fine"
[[test]]
name = "long"
marks = "extended"
run = "test %{option.fast} = 1"
[[test]]
name = "missing"
requires = "tool(surely-absent)"
run = "true""#;

#[test]
fn a_profile_supplies_flags_and_the_command_line_wins() {
    let sandbox = Sandbox::project(MANIFEST, SUITE);
    assert_eq!(
        sandbox.run("-C tests ci --json").exits(1).has(&["a,b failed", "missing failed"]).case("a,b")["attempts"],
        2
    );
    assert!(sandbox.path("reports/junit.xml").is_file());
    let nightly = sandbox.run("test --json --profile nightly --retries 0");
    assert_eq!(nightly.has(&["a,b failed", "missing skipped", "long passed"]).case("a,b")["attempts"], 1);
    sandbox.run("list --profile nightly").says("::long");
    sandbox.run("ci --profile nightyl").exits(2).says("did you mean `nightly`?");
    sandbox
        .write("xtask.toml", "profile.ci.retrys = 1")
        .run("ci")
        .exits(2)
        .says("xtask.toml:1:12")
        .says("did you mean `retries`?");
    sandbox.write("xtask.toml", "profile.ci.retries = 'many'").run("ci").exits(2).says("xtask.toml:1:22");
}

#[test]
fn a_list_on_the_command_line_replaces_the_profiles() {
    let manifest = "target = { a = {}, b = {} }\nprofile.ci.target = ['a']";
    let sandbox = Sandbox::project(manifest, "test = [{ name = 't', run = 'echo %{target}' }]");
    assert_eq!(sandbox.run("list --json --profile ci --target b").ids(), ["t[b]"]);
}

#[test]
fn on_github_failures_are_annotated_and_summarised() {
    let sandbox = Sandbox::project(MANIFEST, SUITE);
    let outcome = sandbox.run_with("ci", &[("GITHUB_ACTIONS", "true"), ("GITHUB_STEP_SUMMARY", "summary.md")]);
    outcome
        .exits(1)
        .says("::group::Test\n::stop-commands::")
        .says("\n::error file=tests/s.test.toml,line=3,title=tests/s%3A%3Aa%2Cb::");
    outcome.says("`100%25 <b>fine`%0A").never_says("\n::add-mask");
    assert!(outcome.stdout.ends_with("\n0 passed, 2 failed, 0 skipped\n"));
    assert!(sandbox.read("summary.md").contains("100% &lt;b&gt;fine"));
}

#[test]
fn every_command_has_an_example_and_completions_know_them() {
    let sandbox = Sandbox::empty();
    let help = sandbox.run("--help").stdout;
    let groups = help.split_once("Getting started:\n").unwrap().1.split_once("Options:").unwrap().0;
    let listed = groups.lines().filter(|line| line.starts_with("  "));
    let mut commands: Vec<&str> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    for command in &commands {
        sandbox.run(&format!("{command} --help")).exits(0).says("Example");
    }

    // clap's own list, so that no command is left out of the groups.
    let script = sandbox.run("completions fish").stdout;
    let offered = script.lines().filter_map(|line| line.split_once("needs_command\" -f -a \"")?.1.split_once('"'));
    let mut known: Vec<&str> =
        offered.map(|(name, _)| name).filter(|name| *name != "help" && !name.starts_with("__")).collect();
    known.sort();
    commands.sort();
    assert_eq!(commands, known);
}

#[test]
fn the_short_help_of_every_long_command_fits_a_screen() {
    let sandbox = Sandbox::empty();
    for command in ["test", "list", "ci", "dist"] {
        let outcome = Outcome::of(sandbox.command(&format!("{command} -h")).arg0("xtask"));
        outcome.exits(0).says("--target").says("--help` has all the flags").never_says("--problem-level");
        let help = &outcome.stdout;
        assert!(help.lines().count() <= 24 && help.lines().all(|line| line.len() <= 80), "{help}");
        sandbox.run(&format!("{command} --help")).says("--problem-level").says("--offline");
    }
}
