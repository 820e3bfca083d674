//! A process that a failure has broken runs no further test.

use crate::pytest::{id, project};

const DEVICE: &str = r#"
poisoned = []
@pytest.fixture(scope="session")
def device():
    yield
    assert not poisoned
def launch(error):
    poisoned.append(error)
    raise RuntimeError(error)
"#;

#[test]
fn the_tests_after_a_poisoned_context_get_a_new_process() {
    let tests = r#"
def test_cuda(device): launch("CUDA error: an illegal memory access was encountered")
def test_1(device): assert not poisoned
@pytest.mark.xfail
def test_known(device): launch("hipErrorLaunchFailure")
def test_2(device): assert not poisoned
def test_own(device): launch("NPU hang on core 3")
def test_3(device): assert not poisoned
"#;
    let outcome = project("", "restart_matches = ['NPU hang']", &format!("{DEVICE}{tests}")).run("test --json");
    let statuses = Vec::from_iter(outcome.cases().iter().map(|case| case["status"].as_str().unwrap().to_owned()));
    assert_eq!(statuses, ["failed", "passed", "xfailed", "passed", "failed", "passed"]);
    assert!(outcome.case(&id("test_own")).to_string().contains("its process is not used again, because of"));
    outcome.never_says("teardown of the session");
}

#[test]
fn an_ordinary_failure_and_a_pass_keep_their_process() {
    let source = "seen = []\ndef test_a(): seen.append(1); assert 0\n\
                  def test_b(): print('misaligned address')\ndef test_c(): assert seen";
    project("", "", source).run("test").exits(1).says("2 passed, 1 failed");
}

#[test]
fn a_retry_does_not_meet_what_the_failure_left() {
    let source = r#"
left = []
def test_a():
    assert not left
    left.append(1)
    if not os.path.exists("../tried"): open("../tried", "w"); assert 0
"#;
    project("", "", source).run("test --json --retries 1").exits(0).has(&["py::test_a.py::test_a flaky"]);
}
