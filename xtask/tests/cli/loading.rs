//! Mistakes in manifests and suites, and files as people really save them.

use crate::sandbox::Sandbox;

const ECHO: &str = "[[test]]\nname = 'a'\nrun = 'echo hi'\n";

#[track_caller]
fn refused(manifest: &str, suite: &str, expected: &[&str]) {
    let outcome = Sandbox::project(manifest, suite).run("test");
    expected.iter().fold(outcome.exits(2), |outcome, text| outcome.says(text));
}

#[test]
fn a_slip_in_the_manifest_is_shown_with_its_place_and_the_nearest_name() {
    refused("[backend.a]\nsorce = 'a'", ECHO, &["xtask.toml:2:1", "did you mean `source`?"]);
    refused("[taget.a]", ECHO, &["xtask.toml:1:2", "did you mean `target`?"]);
    refused(
        "[backend.simd]\nsource = '.'\n[target.a]\nbackend = 'smid'",
        ECHO,
        &["xtask.toml:4:11", "did you mean `simd`?"],
    );
    refused("[target.a]\nrequires = 'os(linux) & arch(x86-64)'", ECHO, &["xtask.toml:2:25", "did you mean `x86_64`?"]);
    refused("[target.a]\nhardware = 'yes'", ECHO, &["xtask.toml:2:12", "expected true or false"]);
    refused("[target.a\n", ECHO, &["xtask.toml:1:", "invalid TOML"]);
    refused("version = 2\nnew_key = 1", ECHO, &["a later backend-xtask"]);
    refused("[target.'../up']", ECHO, &["cannot be a name"]);
}

#[test]
fn a_slip_in_a_suite_is_found_before_any_test_runs() {
    let with = |keys: &str| format!("{ECHO}[[test]]\nname = 'b'\n{keys}");
    refused("", &with("run = 'echo %{parm.x}'"), &["s.test.toml:6:13", "did you mean `%{param.x}`?"]);
    refused("", &with("run = 'echo %{param.dtpye}'\nparams.dtype = [1]"), &["did you mean `dtype`?"]);
    refused("", &with("script = 'echo $XTASK_PARAM_DTPYE'\nparams.dtype = [1]"), &["did you mean `dtype`?"]);
    refused("", &with("run = 'echo %{env.SURELY_UNSET}'"), &["SURELY_UNSET", "tests/s::b"]);
    refused("", &with("run = 'true'\nexpect.contain = 'x'"), &["did you mean `contains`?"]);
    refused("", &with("run = 'true'\nexpect.matches = '(a'"), &["s.test.toml:7:18", "unclosed group"]);
    refused("", &with("run = 'true'\nscript = 'true'"), &["exclude each other"]);
    refused("", &with("run = \"echo 'a\""), &["never closed"]);
    refused("", &with("run = 'true'\ntimeout = 'soon'"), &["not a positive duration"]);
    refused("", &with("run = 'true'\nparams.n = []"), &["would never run"]);
    refused("", &with("run = 'echo %{target}'"), &["there are none"]);
    refused("", &with("run = 'true'\nfiles = { '../x' = '' }"), &["inside %{tmp}"]);
    refused("", &with("run = 'true'\nskip_if = 'mark(slwo)'\nmarks = ['slow']"), &["did you mean `slow`?"]);
    refused("", &with("run = 'true'\ncards = 2"), &["no pool to take them from"]);
    refused("", &with(""), &["nothing to run"]);
    refused("", &format!("{ECHO}{ECHO}"), &["two cases have the id `tests/s::a`"]);
}

#[test]
fn cycles_are_named() {
    refused("target.a.extends = 'b'\ntarget.b.extends = 'a'", ECHO, &["a -> b -> a"]);
    refused(
        "backend.a = { source = '.', depends = 'b' }\nbackend.b = { source = '.', depends = 'a' }",
        ECHO,
        &["a -> b -> a"],
    );
    refused("", &format!("fixture.a.run = 'echo %{{fixture.a}}'\n{ECHO}"), &["a -> a"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let params: String = (0..40).map(|index| format!("params.p{index} = [1, 2, 3, 4]\n")).collect();
    refused("", &format!("{ECHO}{params}"), &["limit of 2000000"]);
    refused(&format!("x = {}", "[".repeat(100_000)), ECHO, &["invalid TOML"]);
    let chain: String = (0..1000).map(|index| format!("target.t{index}.extends = 't{}'\n", index + 1)).collect();
    refused(&format!("{chain}[target.t1000]"), ECHO, &["limit of 64"]);
}

#[test]
fn tables_merge_and_lists_replace() {
    let manifest = "
        [target.u55]
        marks = ['old']
        vars = { chip = 'u55', memory = 'sram' }
        [target.u85]
        extends = 'u55'
        marks = ['new']
        vars = { chip = 'u85' }";
    let suite = "
        [defaults]
        env = { A = 'default', B = 'default' }
        expect = { contains = ['never printed'], absent = ['error'] }
        script = 'exit 1'
        [[test]]
        name = 'a'
        targets = ['u85']
        env = { B = 'own' }
        run = \"sh -c 'echo $A $B %{var.chip} %{var.memory} %{target.kind}'\"
        expect.contains = ['default own u85 sram u85']";
    let outcome = Sandbox::project(manifest, suite).run("test --json");
    assert_eq!(outcome.has(&["a[u85] passed"]).case("a[u85]")["marks"], serde_json::json!(["new"]));
}

#[test]
fn windows_files_mean_the_same() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let sandbox = Sandbox::empty();
    sandbox.write("xtask.toml", windows("\nversion = 1\n"));
    sandbox.write("tests/rows.json", windows("[\n{\"id\": \"one\", \"n\": 1}\n]\n"));
    sandbox.write(
        "tests/s.Test.TOML",
        windows("[[test]]\nname = 'a'\nrows = 'rows.json'\nscript = '''\ntest $XTASK_PARAM_N = 1\ntrue\n'''\n"),
    );
    sandbox.run("test --json").has(&["a[one] passed"]);
    sandbox.write("xtask.toml", b"\xff\xfev\0=\x001\0");
    sandbox.run("test").exits(2).says("save it as UTF-8");
}

#[test]
fn the_root_is_found_from_below_or_with_dash_c() {
    let sandbox = Sandbox::project("", ECHO);
    assert_eq!(sandbox.run("-C tests list").stdout, "tests/s::a\n");
    sandbox.run("list -C ..").exits(2).says("there is no xtask.toml");
    sandbox.write("xtask.toml", "suites = ['checks/*.toml']").run("test").exits(5).says("there is no suite");
}

#[test]
fn what_is_allowed_but_hardly_meant_gets_a_warning() {
    let manifest = "suites = ['tests/*.test.toml', 'tsets/*.test.toml']\ntarget.npu = {}\noption.quantize = {}";
    let suite = r#"test = [
        { name = "never", run = "true", requires = "target(npu)" },
        { name = "fine", run = "true", select = "!target(npu)" },
        { name = "row", run = "true", rows = [{ problem-level = 3 }] },
        { name = "clash", script = "true", params = { n = 1, N = 2 } },
    ]"#;
    let outcome = Sandbox::project(manifest, suite).run_with("list", &[("XTASK_OPTION_QUANTISE", "1")]);
    outcome.exits(0).never_says("`fine` never runs");
    for warning in [
        "no suite matches tsets",
        "`never` never runs",
        "mean `problem_level`?",
        "both `n` and `N`",
        "OPTION_QUANTIZE?",
    ] {
        outcome.says(warning);
    }
}

#[test]
fn a_condition_that_could_never_hold_is_refused() {
    let with = |condition: &str| format!("[[test]]\nname = 'a'\nrun = 'true'\nrequires = '{condition}'");
    refused("", &with("probe(%{root}/ok.sh)"), &["not filled in"]);
    refused("", &with("arch(arm64)"), &["write `aarch64`"]);
}
