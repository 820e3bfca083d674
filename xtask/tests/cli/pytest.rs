//! Existing pytest suites, under the real pytest.

use crate::sandbox::{Sandbox, is_running};
use crate::tools::{python_with_pytest, python_with_pytest_forked};

pub const ISOLATIONS: [&str; 3] = ["session", "fork", "process"];

/// `keys` continue the `[[test]]` that drives `tests/test_a.py`.
pub fn project(manifest: &str, keys: &str, source: &str) -> Sandbox {
    project_for(python_with_pytest(), manifest, keys, source)
}

pub fn project_for(python: &str, manifest: &str, keys: &str, source: &str) -> Sandbox {
    let suite = format!("[[test]]\nname = 'py'\npytest = '.'\npython = '{python}'\n{keys}");
    let sandbox = Sandbox::project(manifest, &suite);
    sandbox.write("tests/test_a.py", format!("import ctypes, os, pytest, random, subprocess, sys, time\n{source}"));
    sandbox
}

pub fn id(test: &str) -> String {
    format!("py::test_a.py::{test}")
}

const EVERY_OUTCOME: &str = r#"
def test_pass(): print("from python"); ctypes.CDLL(None).printf(b"from C\n")
def test_fail(): assert 1 + 1 == 3
@pytest.mark.skip(reason="no NPU")
def test_skip(): pass
@pytest.mark.xfail
def test_xfail(): assert False
@pytest.mark.xfail
def test_xpass(): pass
@pytest.mark.xfail(strict=True)
def test_strict(): pass
@pytest.fixture
def broken(): raise OSError("no device")
def test_setup(broken): pass
@pytest.fixture
def messy(): yield; raise OSError
def test_teardown(messy): pass
def test_crash(): ctypes.string_at(0)
def test_exit(): os._exit(0)
def test_hang(): time.sleep(600)
class TestLast:
    @pytest.mark.parametrize("text", ["a b::c"])
    def test_after(self, text): assert os.environ["PYTEST_CURRENT_TEST"].endswith("[a b::c] (call)")
"#;

#[test]
fn every_outcome_keeps_its_verdict_under_every_isolation() {
    let statuses = "passed failed skipped xfailed passed xpassed error error crashed failed timeout passed skipped";
    for isolation in ISOLATIONS {
        let sandbox = project(
            "",
            &format!("isolation = '{isolation}'\n[[test.case]]\nmatch = '*hang'\ntimeout = '500ms'"),
            EVERY_OUTCOME,
        );
        let outcome =
            sandbox.write("tests/test_b.py", "import pytest\npytest.importorskip('surely_absent')").run("test --json");
        let cases = outcome.exits(1).cases();
        assert_eq!(
            cases.iter().map(|case| case["status"].as_str().unwrap()).collect::<Vec<_>>().join(" "),
            statuses,
            "{}",
            outcome.stderr
        );
        assert_eq!(outcome.log(&id("test_pass")), "from python\nfrom C\n", "{isolation}");
        assert!(
            outcome.reason(&id("test_skip")).contains("no NPU")
                && outcome.reason(&id("test_setup")).contains("no device")
        );
        for test in ["test_fail", "test_crash", "test_hang"] {
            assert!(outcome.log(&id(test)).contains(test), "{isolation} {test}: {}", outcome.log(&id(test)));
        }
        assert_eq!(sandbox.path("tests").read_dir().unwrap().count(), 3, "the sources stay clean");
    }
}

#[test]
fn isolation_decides_what_tests_share() {
    let source = r#"
open("imports", "a").write("x")
registered = []
@pytest.fixture(scope="module")
def model(): open("models", "a").write("x")
def test_first(model): registered.append(1)
def test_second(model): assert not registered
"#;
    for (isolation, imports, models, second) in
        [("session", 1, 1, "failed"), ("fork", 1, 2, "passed"), ("process", 3, 2, "passed")]
    {
        let sandbox = project("", &format!("isolation = '{isolation}'"), source);
        assert_eq!(sandbox.run("test --json -j1 --shuffle=1").case(&id("test_second"))["status"], second);
        assert_eq!(
            [sandbox.read("tests/imports").len(), sandbox.read("tests/models").len()],
            [imports, models],
            "{isolation}"
        );
    }
}

#[test]
fn a_parameter_may_hold_a_nul() {
    let source = "@pytest.mark.parametrize('key', ['a\\0'], ids=['nul'])\ndef test_key(key): assert key == 'a\\0'";
    for isolation in ISOLATIONS {
        project("", &format!("isolation = '{isolation}'"), source)
            .run("test --json")
            .has(&["py::test_a.py::test_key[nul] passed"]);
    }
}

#[test]
fn an_ini_files_flags_for_a_whole_run_have_no_effect() {
    let source = r#"
@pytest.fixture(scope="session")
def device(): open("opened", "a").write("x")
def test_first(device): assert False
def test_second(device): assert "PYTEST_XDIST_WORKER" not in os.environ
"#;
    let sandbox = project("", "", source);
    sandbox.write("tests/pytest.ini", "[pytest]\naddopts = -n auto -x --lf --junitxml=out.xml --cov=.");
    for opened in ["x", "xx"] {
        let outcome = sandbox.run("test --json");
        outcome.has(&["py::test_a.py::test_first failed", "py::test_a.py::test_second passed"]);
        assert_eq!(
            (sandbox.read("tests/opened").as_str(), &outcome.json()["problems"]),
            (opened, &serde_json::json!([]))
        );
    }
    assert!(!sandbox.path("tests/.coverage").exists() && !sandbox.path("tests/out.xml").exists());
}

#[test]
fn each_process_has_its_own_part_of_a_basetemp() {
    let source = "@pytest.mark.parametrize('n', [1, 2])\ndef test_n(n, tmp_path): (tmp_path / 'kept').touch()";
    let sandbox = project("", "isolation = 'process'\nargs = '--basetemp=../base'", source);
    sandbox.run("test -j1").exits(0);
    assert_eq!(crate::audit::shell(&sandbox, "find base -name kept").stdout.lines().count(), 2);
}

#[test]
fn a_process_that_fails_after_its_last_test_fails_the_run() {
    for isolation in ISOLATIONS {
        let sandbox = project("", &format!("isolation = '{isolation}'"), "def test_a(): pass");
        sandbox.write("tests/conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 23");
        sandbox.run("test").exits(1).says("exit code 23");
    }
}

#[test]
fn a_log_has_warnings_and_log_records_once_but_no_line_that_never_ran() {
    let source = r#"
import logging, unittest.mock, warnings
logging.getLogger("loud").addHandler(logging.StreamHandler())
def test_noisy():
    loggers = logging.getLogger("quiet"), logging.getLogger("loud")
    with unittest.mock.patch("logging.getLogger"):
        for logger in loggers: logger.error("falling back")
    warnings.warn("falling back")
def test_fails():
    if False: print("no device")
    assert 1 == 2
"#;
    let keys = "expect.skip_matches = 'no device'\nexpect.count = { 'falling back' = 3 }";
    project("", keys, source)
        .run("test --json")
        .has(&["py::test_a.py::test_noisy passed", "py::test_a.py::test_fails failed"]);
}

#[test]
fn live_logs_are_not_doubled_and_a_forked_test_can_free_what_the_import_made() {
    let source = r#"
import gc, logging, weakref
class Node: pass
cache = [Node()]
cache[0].itself = cache[0]
def test_a():
    logging.getLogger("ops").error("freeing")
    node = weakref.ref(cache.pop())
    gc.collect()
    assert node() is None
"#;
    project("", "isolation = 'fork'\nargs = '-o log_cli=true'\nexpect.count.freeing = 1", source).run("test").exits(0);
}

#[test]
fn a_timeout_of_its_own_keeps_a_test_in_its_files_process() {
    let source = "seen = []\ndef test_first(): seen.append(1)\ndef test_second(): assert seen";
    project("", "[[test.case]]\nmatch = '*second'\ntimeout = '100s'", source).run("test").exits(0);
}

#[test]
fn a_file_that_skipped_itself_runs_once_it_can() {
    let source = "if not os.path.exists('../lib.so'): pytest.skip(allow_module_level=True)\ndef test_a(): assert False";
    let sandbox = project("", "", source);
    sandbox.run("test").exits(5).says("1 skipped");
    sandbox.write("lib.so", "").run("test").exits(1).says("1 failed");
}

#[test]
fn a_session_fixture_whose_teardown_fails_fails_the_run() {
    let source = r#"
@pytest.fixture(scope="session")
def device(): yield; raise OSError("device is stuck")
def test_uses(device): pass
"#;
    for (isolation, status) in [("session", "passed"), ("fork", "error"), ("process", "error")] {
        let outcome = project("", &format!("isolation = '{isolation}'"), source).run("test --json");
        assert_eq!(outcome.exits(1).says("device is stuck").case(&id("test_uses"))["status"], status);
    }
}

#[test]
fn a_timeout_tears_fixtures_down_and_shows_where_the_test_was() {
    let source = r#"
@pytest.fixture(scope="session")
def device(): yield; print("device released")
def test_hang(device): os.read(os.pipe()[0], 1)
def test_native_hang():
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2): ctypes.CDLL(None).pthread_mutex_lock(mutex)
"#;
    for isolation in ISOLATIONS {
        let outcome = project("", &format!("isolation = '{isolation}'\ntimeout = '2s'"), source).run("test --json");
        outcome.has(&["py::test_a.py::test_hang timeout", "py::test_a.py::test_native_hang timeout"]);
        let [python, native] = ["test_hang", "test_native_hang"].map(|test| outcome.log(&id(test)));
        assert!(python.contains("in test_hang") && python.ends_with("device released\n"), "{isolation}: {python}");
        assert!(native.contains("in test_native_hang"), "{isolation}: {native}");
    }
}

#[test]
fn a_retry_runs_the_test_again() {
    let source = r#"
def test_flaky():
    if not os.path.exists("tried"):
        open("tried", "w")
        assert False
"#;
    for isolation in ISOLATIONS {
        let sandbox = project("", &format!("isolation = '{isolation}'"), source);
        sandbox.run("test --json --retries 1").has(&["py::test_a.py::test_flaky flaky"]);
    }
}

#[test]
fn fixtures_kept_for_a_test_that_never_came_may_fail_in_their_teardown() {
    let source = r#"
class TestFirst:
    @pytest.fixture(scope="class")
    @classmethod
    def device(cls): yield; raise OSError("device is stuck")
    def test_uses(self, device): pass
    def test_never_comes(self): pass
def test_later(): pass
"#;
    let keys = "[[test.case]]\nmatch = '*never_comes'\nuses = 'broken'\n[fixture.broken]\nrun = 'false'";
    let outcome = project("", keys, source).run("test --json");
    assert_eq!(outcome.exits(1).case(&id("test_later"))["status"], "error");
    assert!(outcome.reason(&id("test_later")).contains("device is stuck"));
}

const MARKED: &str = r#"
@pytest.mark.ipu
def test_on_ipu(): pass
@pytest.mark.parametrize("dtype", ["f32", "i8"])
def test_add(dtype): print("add", dtype, "on", os.environ.get("DEVICE"), os.listdir(os.environ["XTASK_TMP"]))
"#;

#[test]
fn their_marks_and_parameters_meet_our_keys() {
    let manifest = "marks.hardware = ['ipu']\ntarget.cpu.env.DEVICE = 'cpu'\ntarget.npu.env.DEVICE = 'npu'";
    let keys = "
        args = ['-W', 'ignore']
        [[test.case]]
        match = '*::test_add[*]'
        targets = ['cpu', 'npu']
        files.input = ''
        expect.contains = \"add %{param.dtype} on %{target} ['input']\"
        [[test.case]]
        if = 'param(dtype=i8)'
        exclude_targets = ['cpu']";
    let sandbox = project(manifest, keys, MARKED);
    sandbox.run("test --json").has(&[
        "py::test_a.py::test_on_ipu passed",
        "py[cpu]::test_a.py::test_add[f32] passed",
        "py[npu]::test_a.py::test_add[f32] passed",
        "py[npu]::test_a.py::test_add[i8] passed",
    ]);
    assert_eq!(sandbox.run("list --json --hw-tests-only").ids(), [id("test_on_ipu")]);
    assert_eq!(sandbox.run("list --json add -E 'param(dtype=i8)'").ids(), ["py[npu]::test_a.py::test_add[i8]"]);
    sandbox.run("test --exact 'tests/s::py[cpu]::test_a.py::test_add[f32]'").exits(0).says("1 passed");
    sandbox.run("list -E 'mark(ipo)'").exits(2).says("did you mean `ipu`?");
    sandbox.run("list test_sub").exits(5);
    project("", "[[test.case]]\nmatch = 'test_add'\nlevel = 3", MARKED)
        .run("test")
        .exits(2)
        .says("matches none")
        .says("test_a.py::test_add[f32]");
}

#[test]
fn our_parameters_can_be_read_on_import() {
    let source = "SIZE = os.environ['XTASK_PARAM_SIZE']\ndef test_size(): print('size', SIZE)";
    for isolation in ISOLATIONS {
        let keys = format!("isolation = '{isolation}'\nparams.size = [1, 2]\nexpect.contains = 'size %{{param.size}}'");
        let sandbox = project("", &keys, source);
        for _first_and_repeated_run in 0..2 {
            sandbox.run("test -j1").exits(0).says("2 passed");
        }
    }
}

#[test]
fn a_suite_that_cannot_be_collected_fails_the_run() {
    project("", "", "import surely_absent")
        .run("test --json")
        .exits(1)
        .has(&["py error"])
        .says("No module named 'surely_absent'");
    project("", "", "ctypes.string_at(0)").run("test").exits(1).says("SIGSEGV");
    project("", "", "time.sleep(600)").run("test --timeout-scale 0.005").exits(1).says("timed out");
    project("", "", "").run("list").exits(1).says("it has no tests");
}

#[test]
fn a_listing_is_reused_until_what_it_read_changes_and_is_never_stale() {
    let source = "@pytest.mark.parametrize('n', open('sizes').read().split())\ndef test_n(n): pass\nif os.path.exists('../extra'):\n  def test_extra(): pass";
    let sandbox = project("", "", source);
    sandbox.write("tests/sizes", "1").run("list").says("Listing").says("test_n[1]");
    sandbox.run("list").says("test_n[1]").never_says("Listing");
    sandbox.write("tests/sizes", "2").run("list").says("test_n[2]");
    sandbox.write("tests/test_new.py", "def test_new(): pass").run("list").says("test_new");
    // Python cannot tell us that it asked whether a file exists.
    sandbox.write("extra", "").run("test").exits(1).says("test_extra");
    sandbox.run("test").exits(0).says("3 passed");
    std::fs::remove_file(sandbox.path("extra")).unwrap();
    assert!(sandbox.run("test --json").exits(1).reason(&id("test_extra")).contains("no longer collects"));
}

#[test]
fn the_seed_reaches_collection_and_every_test() {
    let source = r#"
import numpy
@pytest.mark.parametrize("value", list({"a", "b", "c", str(numpy.random.randint(10**6))}))
def test_draw(value): print(random.random(), numpy.random.rand())
"#;
    let sandbox = project("", "", source);
    let draws = |line: &str| {
        let outcome = sandbox.run(line);
        outcome.exits(0).ids().iter().map(|id| outcome.log(id)).collect::<Vec<_>>()
    };
    let first = draws("test --json --seed 5");
    assert!(
        first.iter().all(|draw| *draw == first[0]) && first[0].starts_with("0.6229016948897019 0.22199317108973948")
    );
    assert_ne!(draws("test --json --seed 6")[0], first[0]);
}

#[test]
fn a_process_gives_its_device_back_and_its_leftovers_die() {
    let source = r#"
import fcntl
def test_hold():
    global held
    held = open("device", "w")
    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    open("pid", "w").write(str(subprocess.Popen(["sleep", "600"]).pid))
"#;
    for isolation in ISOLATIONS {
        let keys = format!(
            "isolation = '{isolation}'\npool = 'npu'\n[[test]]\nname = 'next'\npool = 'npu'\nrun = 'flock -n device true'"
        );
        let sandbox = project("pool.npu.slots = ['0']", &keys, source);
        sandbox.run("test -j2").exits(0).says("left running: sleep");
        assert!(!is_running(&sandbox.read("tests/pid")));
    }
}

#[test]
fn a_staged_suite_finds_built_files_beside_it_and_leaves_the_sources_clean() {
    let source = r#"
def test_inner(from_above): print("inner ran")
def test_outer():
    here = os.path.dirname(__file__)
    assert open(os.path.join(here, "resources", "libplugin.so")).read() == "built"
    assert subprocess.check_output("find cmake-out -name '*.so'", shell=True) == b"cmake-out/deep/libaot.so\n"
    os.system("pytest -s test_a.py::test_inner > inner.log; python -c 'print(open(\"inner.log\").read())'")
"#;
    let keys = "stage = { 'resources/libplugin.so' = '%{root}/built', 'cmake-out/deep/libaot.so' = '../built' }\nexpect.contains = 'inner ran'";
    let sandbox = project("", keys, source);
    sandbox
        .write("built", "built")
        .write("pytest.ini", "")
        .write("conftest.py", "import pytest\n@pytest.fixture\ndef from_above(): pass");
    sandbox
        .run("test --json")
        .has(&["py::tests/test_a.py::test_inner passed", "py::tests/test_a.py::test_outer passed"]);
    sandbox.run("test").exits(0).never_says("Listing");
    assert_eq!([sandbox.path("tests"), sandbox.path("")].map(|folder| folder.read_dir().unwrap().count()), [2, 6]);
}

#[test]
fn a_staged_suite_keeps_its_surroundings() {
    let source = "import ops\ndef test_a(): assert sorted(os.listdir('resources')) == ['lib.so', 'model'] and not os.path.exists('../results')";
    let sandbox = project("", "stage.'resources/lib.so' = '../built'", source);
    sandbox
        .write("built", "")
        .write("pytest.ini", "[pytest]\npythonpath = src")
        .write("src/ops.py", "")
        .write("results/kept.txt", "")
        .write("shared/model", "")
        .write("tests/built_here/CMakeLists.txt", "")
        .write("tests/built_here/CMakeCache.txt", "")
        .write("tests/built_here/test_b.py", "def test_b(): pass");
    std::os::unix::fs::symlink("../shared", sandbox.path("tests/resources")).unwrap();
    sandbox.run("test").exits(0).says("2 passed");
    assert!(!sandbox.path("shared/lib.so").exists());
}

#[test]
fn what_a_test_prints_under_pytest_forked_is_in_its_log() {
    let source = r#"
import warnings
@pytest.fixture
def device(): print("set up"); yield; print("torn down")
@pytest.mark.forked
def test_loud(device):
    print("to stderr", file=sys.stderr)
    ctypes.CDLL(None).printf(b"from C\n")
    warnings.warn("falling back")
@pytest.mark.forked
def test_crash(): print("last words"); ctypes.string_at(0)
"#;
    for isolation in ISOLATIONS {
        let keys = format!("isolation = '{isolation}'");
        let outcome = project_for(python_with_pytest_forked(), "", &keys, source).run("test --json");
        outcome.has(&["py::test_a.py::test_loud passed", "py::test_a.py::test_crash failed"]);
        let log = outcome.log(&id("test_loud"));
        assert!(log.starts_with("set up\nto stderr\nfrom C\n") && log.ends_with("torn down\n"), "{log}");
        assert!(log.contains("UserWarning: falling back"), "{log}");
        assert_eq!(outcome.log(&id("test_crash")).matches("last words").count(), 1);
    }
}
