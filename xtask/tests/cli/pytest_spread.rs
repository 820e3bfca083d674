//! `spread = "test"`: a file on several workers, and suites that were written for pytest-xdist.

use std::collections::HashSet;

use crate::pytest::{id, project, project_for};
use crate::sandbox::{Outcome, Sandbox};
use crate::tools::python_with_ordering_plugins;

const SPREAD: &str = "spread = 'test'";

/// `meet` returns once `count` processes have called it.
const MEET: &str = r#"
def meet(count):
    os.makedirs("../met", exist_ok=True)
    open(f"../met/{os.getpid()}", "w").close()
    deadline = time.time() + 120
    while len(os.listdir("../met")) < count:
        assert time.time() < deadline
        time.sleep(0.01)
"#;

fn logs(outcome: &Outcome, part: &str) -> HashSet<String> {
    outcome.ids().iter().filter(|id| id.contains(part)).map(|id| outcome.log(id)).collect()
}

#[test]
fn one_file_runs_on_every_worker_and_each_has_xdists_names() {
    let source = r#"
ON_IMPORT = os.environ["PYTEST_XDIST_WORKER"]
@pytest.fixture(scope="module")
def costly(): open("../set-ups", "a").write("x")
@pytest.mark.parametrize("n", range(30))
def test_a(n, costly, worker_id, testrun_uid, tmp_path_factory, request):
    meet(3)
    assert worker_id == ON_IMPORT == request.config.named == __import__("xdist").get_xdist_worker_id(request)
    assert os.environ["PYTEST_XDIST_WORKER_COUNT"] == "3"
    print(worker_id, testrun_uid, tmp_path_factory.getbasetemp().parent)
"#;
    let sandbox = project("", SPREAD, &format!("{MEET}{source}"));
    sandbox.write("tests/conftest.py", "def pytest_configure(config): config.named = config.workerinput['workerid']");
    sandbox.write("tests/pytest.ini", "[pytest]\naddopts = -n auto --dist worksteal");
    let mut shared = HashSet::new();
    for _listed_and_remembered in 0..2 {
        let outcome = sandbox.run("test -j3 --json");
        outcome.exits(0).never_says("warning");
        let mut lines = Vec::from_iter(logs(&outcome, "test_a"));
        lines.sort();
        assert_eq!(lines.iter().map(|line| &line[..3]).collect::<Vec<_>>(), ["gw0", "gw1", "gw2"]);
        shared.extend(lines.iter().map(|line| line[3..].to_owned()));
        assert_eq!(sandbox.read("set-ups"), "xxx");
        std::fs::remove_dir_all(sandbox.path("met")).unwrap();
        std::fs::remove_file(sandbox.path("set-ups")).unwrap();
    }
    // One id and one folder for each run.
    assert_eq!(shared.iter().flat_map(|line| line.split_whitespace()).collect::<HashSet<_>>().len(), 4);
}

#[test]
fn an_idle_worker_takes_over_what_a_busy_one_has_not_begun() {
    let source = r#"
def test_waits():
    deadline = time.time() + 120
    while not os.path.exists("../done") or os.path.getsize("../done") < 9:
        assert time.time() < deadline
        time.sleep(0.01)
@pytest.mark.parametrize("n", range(9))
def test_quick(n): open("../done", "a").write("x")
"#;
    project("", SPREAD, source).run("test -j2").exits(0).says("10 passed");
}

#[test]
fn a_test_that_is_known_to_be_long_starts_first() {
    let source = "@pytest.mark.parametrize('n', range(8))\ndef test_a(n): open('../order', 'a').write(str(n)); meet(2)";
    let sandbox = project("", SPREAD, &format!("{MEET}{source}"));
    sandbox.run("list").exits(0);
    let history = format!(r#"{{"failed": [], "seconds": {{"tests/s::{}": 60}}}}"#, id("test_a[6]"));
    sandbox.write("target/xtask/history.json", history).run("test -j2").exits(0);
    assert!(sandbox.read("order")[..2].contains('6'), "{}", sandbox.read("order"));
}

#[test]
fn a_worker_keeps_its_process_and_its_device_for_all_its_tests() {
    let source = "@pytest.mark.parametrize('n', range(12))\n\
                  def test_a(n): meet(2); print(os.environ['CARD'], os.getpid())";
    let keys = format!("{SPREAD}\npool = 'cards'");
    let sandbox = project("[pool.cards]\nslots = ['a', 'b']\nenv = 'CARD'", &keys, &format!("{MEET}{source}"));
    let seen = logs(sandbox.run("test -j4 --json").exits(0), "test_a");
    assert_eq!(seen.len(), 2, "{seen:?}");
    assert!(seen.iter().any(|line| line.starts_with('a')) && seen.iter().any(|line| line.starts_with('b')));
}

#[test]
fn shards_split_a_file_but_not_a_group() {
    let source = "@pytest.mark.parametrize('n', range(20))\ndef test_free(n): pass\n\
                  @pytest.mark.xdist_group('npu')\n@pytest.mark.parametrize('n', range(20))\ndef test_tied(n): pass";
    let sandbox = project("", SPREAD, source);
    let count = |part: &str| {
        let ids = sandbox.run("list --json --shard 1/2").exits(0).ids();
        ids.iter().filter(|id| id.contains(part)).count()
    };
    assert!((1..20).contains(&count("test_free")));
    assert!([0, 20].contains(&count("test_tied")));
}

#[test]
fn groups_and_scopes_stay_on_one_worker() {
    let tests = "@pytest.mark.parametrize('n', range(6))\n    def test_x(self, n, worker_id): print(worker_id)";
    let source = format!(
        "class TestFirst:\n    def test_meets(self): meet(2)\n\
         @pytest.mark.xdist_group('npu')\nclass TestMarked:\n    {tests}\nclass TestPlain:\n    {tests}"
    );
    for (dist, tied) in [("loadgroup", "TestMarked"), ("loadscope", "TestPlain"), ("loadfile", "a.py::TestPlain")] {
        // The mark would tie the two files to each other.
        let source =
            if dist == "loadgroup" { source.clone() } else { source.replace("@pytest.mark.xdist_group('npu')", "") };
        let sandbox = project("", &format!("{SPREAD}\nargs = '--dist {dist}'"), &format!("{MEET}{source}"));
        sandbox.write("tests/test_b.py", format!("import os, pytest, time\n{MEET}{source}"));
        let outcome = sandbox.run("test -j2 --json");
        outcome.exits(0).never_says("warning");
        let part = if dist == "loadscope" { format!("a.py::{tied}") } else { tied.to_owned() };
        assert_eq!(logs(&outcome, &part).len(), 1, "{dist}");
    }
}

#[test]
fn what_is_not_honoured_of_xdist_is_named() {
    let source = "@pytest.mark.xdist_group('npu')\ndef test_a(worker_id): pass";
    let outcome = project("", "args = '-n2'", source).run("test");
    outcome.exits(0).says("-n has no effect; use xtask's -j, and set `spread = \"test\"`");
    outcome.says("xdist_group has no effect; set `spread").says("the same worker_id; set `spread");

    let sandbox = project("", &format!("{SPREAD}\nargs = '-n2 --dist each'"), source);
    sandbox.write("tests/conftest.py", "def pytest_configure_node(node): pass");
    let outcome = sandbox.run("test -j3");
    outcome.exits(0).says("--dist each has no effect").says("pytest_configure_node is never called");
    outcome.says("it asks for 2 worker(s), but -j gives it 3");
    sandbox.run("test -j2").never_says("it asks for");
}

#[test]
fn a_slow_file_does_not_get_the_key_named_while_no_job_is_idle() {
    let source = "@pytest.mark.parametrize('n', range(2))\ndef test_a(n): time.sleep(1.5 * n)";
    project("", "", source).run("test -j1").exits(0).never_says("spread");
}

fn with_plugins(keys: &str, source: &str) -> Sandbox {
    project_for(python_with_ordering_plugins(), "", keys, source)
}

#[test]
fn xdists_fixtures_exist_without_it_and_plugins_that_expect_its_controller_work() {
    let source = "@pytest.mark.xdist_group('a')\ndef test_a(worker_id, testrun_uid): assert worker_id[:2] == 'gw'";
    with_plugins(&format!("{SPREAD}\nargs = '--strict-markers'"), source).run("test").exits(0).says("1 passed");
}

#[test]
fn tests_that_depend_on_each_other_share_a_process_or_get_a_warning() {
    let first = "@pytest.mark.dependency(name='compile', scope='session')\ndef test_compile(): pass";
    let second =
        "import pytest\n@pytest.mark.dependency(depends=['compile'], scope='session')\ndef test_run(): assert 0";
    for keys in ["", SPREAD, "serial = true", "isolation = 'fork'"] {
        let sandbox = with_plugins(&format!("{keys}\nargs = '-p no:randomly'"), first);
        let outcome = sandbox.write("tests/test_b.py", second).run("test -j2 --json");
        if keys.contains("fork") {
            outcome.says("pytest-dependency skips every test that depends on another");
        } else {
            outcome.has(&["py::test_a.py::test_compile passed", "py::test_b.py::test_run failed"]);
        }
    }
}

#[test]
fn an_order_across_files_holds_in_a_serial_suite_and_is_warned_of_otherwise() {
    let test = |order: u8| {
        format!("@pytest.mark.order({order})\ndef test_{order}(): open('../order', 'a').write('{order}')\n")
    };
    for keys in ["serial = true", ""] {
        let sandbox = with_plugins(keys, &(test(3) + &test(1)));
        let outcome = sandbox.write("tests/test_b.py", format!("import pytest\n{}", test(2))).run("test -j2");
        if keys.is_empty() {
            outcome.says("the order that pytest-order gives needs `serial = true`");
        } else {
            outcome.exits(0).never_says("warning");
            assert_eq!(sandbox.read("order"), "123");
        }
    }
}
