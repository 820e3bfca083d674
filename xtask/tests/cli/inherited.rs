//! A variable that the caller happens to have neither narrows a suite nor excuses a test.

use crate::sandbox::Sandbox;
use crate::tools::path_with_cmake;
use crate::{lit, pytest};

#[test]
fn lit_runs_and_judges_every_test() {
    let tests = [("a.test", "RUN: true"), ("b.test", "RUN: false")];
    let sandbox = lit::project("", "", "", &tests);
    let variables = [
        ("LIT_FILTER", "a.test"),
        ("LIT_FILTER_OUT", "b.test"),
        ("LIT_XFAIL", "b.test"),
        ("LIT_NUM_SHARDS", "2"),
        ("LIT_RUN_SHARD", "1"),
        ("LIT_OPTS", "-v --filter a.test --xfail=b.test"),
    ];
    let outcome = sandbox.run_with("test --json", &variables);
    outcome.has(&["l::a.test passed", "l::b.test failed"]).never_says("adds");
    for (name, _) in variables {
        outcome.says(&format!("the inherited {name} is not honoured"));
    }
    sandbox.write("flags", "--filter-o\nb.test\n");
    let options = format!("--num-s 2 --run-s=1 --xfail-n=x '@{}' @missing", sandbox.path("flags").display());
    let outcome = sandbox.run_with("test --json", &[("LIT_OPTS", &options)]);
    outcome.has(&["l::a.test passed", "l::b.test failed"]).says("--filter-o b.test").never_says("adds");
    let own = lit::project("", "env.LIT_FILTER = 'a.test'", "", &tests);
    own.run_with("test --json", &[("LIT_FILTER", "b.test")]).has(&["l::a.test passed"]).never_says("warning");
}

#[test]
fn pytest_runs_and_judges_every_test() {
    let source = "import helper\ndef test_a(request): assert request.config.option.tbstyle == 'line'\n\
                  def test_b(): helper.check()";
    let sandbox = pytest::project("", "", source);
    sandbox.write("tests/helper.py", "def check(): assert False");
    let options = format!("-k 'not test_b' '@{}'", sandbox.write("flags", "--tb=line\n-mnone").path("flags").display());
    let variables = [("PYTEST_ADDOPTS", options.as_str()), ("PYTHONOPTIMIZE", "1")];
    sandbox
        .run_with("test --json", &variables)
        .has(&["py::test_a.py::test_a passed", "py::test_a.py::test_b failed"])
        .says("`-k 'not test_b' -mnone` in the inherited PYTEST_ADDOPTS is not honoured")
        .says("the inherited PYTEST_ADDOPTS adds --tb to")
        .says("the inherited PYTHONOPTIMIZE is not honoured");
    let own = pytest::project("", "env.PYTEST_ADDOPTS = '-k test_c'", "def test_b(): pass\ndef test_c(): pass");
    own.run("test --json").has(&["py::test_a.py::test_c passed"]).never_says("warning");
}

#[test]
fn a_googletest_program_under_ctest_gets_only_its_own_filter() {
    let lists = r#"cmake_minimum_required(VERSION 3.22)
project(p NONE)
enable_testing()
add_test(NAME plain COMMAND sh -c "! printenv GTEST_FILTER")
add_test(NAME own COMMAND sh -c "printenv GTEST_FILTER | grep own")
set_tests_properties(own PROPERTIES ENVIRONMENT GTEST_FILTER=own)
"#;
    let sandbox = Sandbox::project("backend.p.source = 'p'", "[[test]]\nname = 'c'\nctest = 'p'");
    sandbox
        .write("p/CMakeLists.txt", lists)
        .run_with("test --json", &[("PATH", &path_with_cmake()), ("GTEST_FILTER", "None.*")])
        .has(&["c::plain passed", "c::own passed"])
        .says("the inherited GTEST_FILTER is not honoured");
}
