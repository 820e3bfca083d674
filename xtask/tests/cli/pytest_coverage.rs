//! `coverage = true`: pytest-cov reports once, on the data of all processes.

use crate::pytest::{ISOLATIONS, project};
use crate::sandbox::Sandbox;

/// Each branch but the last is reached by one test, and `import ops` by the conftest alone.
fn measured(manifest: &str, keys: &str, flags: &str) -> Sandbox {
    let source = "import ops\n@pytest.mark.parametrize('n', range(4))\n\
                  def test_a(n): assert ops.name(n + int(os.environ.get('OFFSET', 0)))";
    let branches: String = (0..5).map(|n| format!("    if n == {n}:\n        return 'op{n}'\n")).collect();
    let sandbox = project(manifest, &format!("coverage = true\nargs = '--cov ops {flags}'\n{keys}"), source);
    sandbox.write("tests/ops.py", format!("def name(n):\n{branches}")).write("tests/conftest.py", "import ops");
    sandbox
}

fn covered_lines(sandbox: &Sandbox) -> String {
    let report: serde_json::Value = serde_json::from_str(&sandbox.read("tests/coverage.json")).unwrap();
    report["files"]["ops.py"]["executed_lines"].to_string()
}

#[test]
fn every_process_counts_under_every_isolation() {
    for isolation in ISOLATIONS {
        let keys = format!("isolation = '{isolation}'\nspread = 'test'");
        let sandbox = measured("", &keys, "-n2 --cov-report json --cov-report term-missing");
        sandbox.run("test -j2").exits(0).says("TOTAL").says("82%").says("10-11").never_says("warning");
        assert_eq!(covered_lines(&sandbox), "[1,2,3,4,5,6,7,8,9]", "{isolation}");
        // Nothing of the earlier run is left in it.
        sandbox.run("test test_a[0]").exits(0);
        assert_eq!(covered_lines(&sandbox), "[1,2,3]", "{isolation}");
    }
}

#[test]
fn too_little_fails_the_run_and_targets_count_together() {
    let manifest = "[target.a]\nenv.OFFSET = '0'\n[target.b]\nenv.OFFSET = '1'";
    let sandbox = measured(manifest, "targets = ['a', 'b']\npreload = ['decimal']", "--cov-fail-under 100");
    sandbox.run("test -j2").exits(0).says("100% reached");
    let outcome = sandbox.run("test --target a --json");
    assert!(outcome.exits(1).json()["problems"][0].as_str().unwrap().contains("total of 82 is less than"));
}

#[test]
fn a_crash_loses_only_its_own_tests_data() {
    let sandbox = measured("", "", "--cov-report json");
    sandbox.write("tests/test_b.py", "import os\ndef test_crash(): os.abort()").run("test -j1").exits(1);
    assert_eq!(covered_lines(&sandbox), "[1,2,3,4,5,6,7,8,9]");
}

#[test]
fn the_key_and_the_flag_each_ask_for_the_other() {
    project("", "coverage = true", "def test_a(): pass").run("test").exits(0).says("without pytest-cov's --cov");
    project("", "args = '--cov'", "def test_a(): pass").run("test").exits(0).says("set `coverage = true`");
}
