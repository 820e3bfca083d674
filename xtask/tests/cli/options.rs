//! A project's own flags.

use crate::sandbox::Sandbox;

const MANIFEST: &str = "
    [option.no-assertions]
    help = 'Trust the kernels'
    [option.size]
    type = 'int'
    default = 4
    [option.out]
    type = 'dir'
    [option.simulator]
    requires = 'tool(surely-absent-fvp)'";

const SUITE: &str = "
    [[test]]
    name = 'a'
    run = ['echo', '%{option.no-assertions}', '%{option.size}', { if = 'option(out)', value = '%{option.out}' }]";

#[test]
fn the_command_line_wins_over_the_environment_and_that_over_the_default() {
    let sandbox = Sandbox::project(MANIFEST, SUITE);
    let variables = [("XTASK_OPTION_NO_ASSERTIONS", "true"), ("XTASK_OPTION_SIZE", "5")];
    assert_eq!(sandbox.run("test --json").log("a"), "0 4\n");
    assert_eq!(sandbox.run_with("test --json", &variables).log("a"), "1 5\n");
    assert_eq!(sandbox.run_with("test --json --no-assertions=0 --size -6", &variables).log("a"), "0 -6\n");
    assert_eq!(
        sandbox.run("test --json --no-assertions a --out tests").log("a"),
        format!("1 4 {}\n", sandbox.path("tests").display())
    );
    sandbox.run("test --help").exits(0).says("--no-assertions").says("Trust the kernels");
}

#[test]
fn a_failures_command_has_the_options_from_the_environment_but_no_secret() {
    let manifest = "option.size.type = 'int'\noption.db-password.type = 'string'";
    let sandbox = Sandbox::project(manifest, "test = [{ name = 'a', run = 'false' }]");
    let variables = [("XTASK_OPTION_SIZE", "5"), ("XTASK_OPTION_DB_PASSWORD", "42kk-and-more")];
    let outcome = sandbox.run_with("test", &variables);
    outcome.exits(1).says("test --exact tests/s::a '--size=5'").never_says("--db-password");
}

#[test]
fn bad_values_and_unmet_requirements_stop_the_run_up_front() {
    let sandbox = Sandbox::project(MANIFEST, SUITE);
    sandbox.run("test --size big").exits(2).says("a whole number");
    sandbox.run("test --out nowhere").exits(2).says("not a folder");
    sandbox.run("test --simulator").exits(4).says("surely-absent-fvp").never_says("PASS");
}

#[test]
fn an_option_wins_over_a_built_in_flag_with_a_warning() {
    let manifest = "option.seed.type = 'string'\noption.json = {}";
    let sandbox =
        Sandbox::project(manifest, "[[test]]\nname = 'a'\nrun = 'echo %{option.seed} %{seed} %{option.json}'");
    let outcome = sandbox.run("test --xtask-json --json --seed abc --xtask-seed 3");
    assert_eq!(outcome.says("replaces the built-in flag --seed").log("a"), "abc 3 1\n");
}
