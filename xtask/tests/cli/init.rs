//! What `init` finds, and that what it writes runs as it is.

use crate::build::{self, C_PROJECT};
use crate::packages::{PROJECT, SCIKIT_BUILD};
use crate::sandbox::{Outcome, Sandbox};
use crate::tools;

const CTEST_PROJECT: &str = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\ninclude(CTest)\n";
const FAILING_PYTEST: &str = "def test_foreign():\n    assert False\n";

fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    sandbox.run_with(line, &[("PATH", &tools::path_with_cmake()), ("XTASK_PYTHON_PYTEST", tools::python_with_pytest())])
}

#[test]
fn a_repositorys_own_tests_run_and_no_others() {
    let sandbox = Sandbox::empty();
    let top = "option(OPS_BUILD_TESTS \"\" OFF)\nadd_library(ops SHARED ops.c)
        if(OPS_BUILD_TESTS)\nenable_testing()\nadd_subdirectory(checks)\nendif()";
    let loads = "import ctypes, os\n\ndef test_loads():\n    assert os.path.exists('xtask.toml')
    assert ctypes.CDLL(os.environ['XTASK_LIB_OPS']).answer() == 42\n";
    sandbox
        .write("native/CMakeLists.txt", format!("{C_PROJECT}{top}"))
        .write("native/ops.c", "int answer(void) { return 42; }\n")
        .write("native/checks/CMakeLists.txt", "project(checks NONE)\nadd_test(NAME no COMMAND false)")
        .write("tests/unit/test_ops.py", loads)
        .write("python/test_a.py", "def test_a():\n    assert 1 + 1 == 2\n")
        .write("python/vendor/test_foreign.py", FAILING_PYTEST)
        .write("scripts/test_speed.py", "raise SystemExit('a script')\n")
        .write("out/CMakeCache.txt", "")
        .write("env/pyvenv.cfg", "");
    for folder in ["third_party/x", "vendor/x", ".hidden", "out/x", "env/x"] {
        sandbox.write(&format!("{folder}/CMakeLists.txt"), "project(foreign)");
        sandbox.write(&format!("{folder}/test_foreign.py"), FAILING_PYTEST);
    }
    run(&sandbox, "init").exits(0).says("Wrote tests/main.test.toml").says("xtask test").never_says("setup");
    assert_eq!(build::statuses(&build::build(&sandbox, "", &[])), "p:built");
    run(&sandbox, "test --json").exits(1).has(&[
        "tests/main::ctest_p::no failed",
        "tests/main::pytest_python::python/test_a.py::test_a passed",
        "tests/main::pytest_tests::tests/unit/test_ops.py::test_loads passed",
    ]);
}

#[test]
fn the_test_option_of_a_project_inside_is_named_but_not_set() {
    let sandbox = Sandbox::empty();
    let top = "add_subdirectory(deps/json)\nadd_subdirectory(core)";
    let own = "project(core NONE)\noption(P_BUILD_TESTS \"\" OFF)
        if(P_BUILD_TESTS)\nadd_test(NAME own COMMAND true)\nendif()";
    let copied = "project(json NONE)\noption(JSON_BUILD_TESTS \"\" OFF)
        if(JSON_BUILD_TESTS)\nadd_subdirectory(not_copied)\nendif()";
    sandbox.write("CMakeLists.txt", format!("{CTEST_PROJECT}{top}"));
    sandbox.write("core/CMakeLists.txt", own).write("deps/json/CMakeLists.txt", copied);
    run(&sandbox, "init").exits(0).says("left JSON_BUILD_TESTS as it is");
    run(&sandbox, "test --json").exits(0).has(&["tests/main::ctest_p::own passed"]);
}

#[test]
fn a_test_option_is_set_for_a_lit_suite_too() {
    let sandbox = Sandbox::empty();
    sandbox.write("CMakeLists.txt", "project(p NONE)\noption(P_ENABLE_TESTING \"\" OFF)").write("test/lit.cfg.py", "");
    run(&sandbox, "init").exits(0);
    assert!(sandbox.read("xtask.toml").contains("defines = { \"P_ENABLE_TESTING\" = true }"));
}

#[test]
fn a_packages_ctest_tests_are_named_and_run_once_their_lines_are_no_comments() {
    let sandbox = Sandbox::empty();
    sandbox.write("pyproject.toml", format!("{SCIKIT_BUILD}{PROJECT}"));
    sandbox.write("CMakeLists.txt", format!("{CTEST_PROJECT}add_test(NAME native COMMAND true)"));
    run(&sandbox, "init").exits(0).never_says("left out");
    run(&sandbox, "test --json ctest_p").exits(0).has(&["tests/main::ctest_p_native::native passed"]);

    crate::audit::shell(
        &sandbox,
        "rm xtask.toml tests/main.test.toml; echo '\noption(P_PYTHON \"\" ON)' >> CMakeLists.txt",
    );
    run(&sandbox, "init").exits(0).says("left out the C and C++ tests of CMakeLists.txt").never_says("no tests");
    for (file, lines) in [
        ("xtask.toml", "# [backend.p_native]\n# source = \".\"\n"),
        ("tests/main.test.toml", "# [[test]]\n# name = \"ctest_p_native\"\n# ctest = \"p_native\"\n"),
    ] {
        sandbox.write(file, sandbox.read(file).replace(lines, &lines.replace("# ", "")));
    }
    run(&sandbox, "test --json ctest_p").exits(0).has(&["tests/main::ctest_p_native::native passed"]);
}

#[test]
fn ctest_tests_are_found_where_testing_is_enabled_below_the_top() {
    let sandbox = Sandbox::empty();
    for (project, way_in) in
        [("a", "add_subdirectory(test)"), ("b", "include(${CMAKE_SOURCE_DIR}/test/CMakeLists.txt)")]
    {
        let top = format!("cmake_minimum_required(VERSION 3.20)\nproject({project} NONE)\n{way_in}");
        sandbox.write(&format!("{project}/CMakeLists.txt"), top);
        sandbox.write(&format!("{project}/test/CMakeLists.txt"), "enable_testing()\nadd_test(NAME t COMMAND true)");
    }
    run(&sandbox, "init").exits(0);
    run(&sandbox, "test --json").exits(0).has(&["tests/main::ctest_a::t passed", "tests/main::ctest_b::t passed"]);
}

#[test]
#[ignore = "needs GoogleTest and doctest"]
fn programs_without_ctest_and_crates_become_tests_and_the_rest_is_named() {
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\noption(BUILD_TESTS \"\" OFF)\nif(BUILD_TESTS)
        find_package(GTest)\nadd_executable(g test/g.cc)\ntarget_link_libraries(g GTest::gtest_main)
        find_package(doctest)\nadd_executable(d test/d.cc)\ntarget_link_libraries(d doctest::doctest)\nendif()";
    let doctest =
        "#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n#include <doctest/doctest.h>\nTEST_CASE(\"b\") { CHECK(0); }";
    let sandbox = Sandbox::empty();
    sandbox
        .write("CMakeLists.txt", cmake)
        .write("test/g.cc", "#include <gtest/gtest.h>\nTEST(A, a) {}")
        .write("test/d.cc", doctest)
        .write("rust/Cargo.toml", "[package]\nname = 'r'\nversion = '1.0.0'\n[workspace]")
        .write("rust/src/lib.rs", "#[test]\nfn c() {}")
        .write("board/tests/conv/test.c", "#include \"unity.h\"")
        .write("board/tests/pool/test.c", "#include \"../unity.h\"")
        .write("go/go.mod", "")
        .write("go/pkg/a_test.go", "")
        .write("tools/test_lit.py", "# RUN: pytest %s\ndef test_a(): pass")
        .write("tools/test_base.py", "class TestBase(ABC): pass")
        .write(".gitmodules", "[submodule \"x\"]\n\tpath = deps/x\n");
    let outcome = run(&sandbox, "init");
    outcome.exits(0).says("left out the Unity tests in board/tests,").says("cases_from = \"unity\"");
    outcome.says("`go test ./...` runs in go").says("deps/x is not checked out").never_says("pytest");
    run(&sandbox, "test").exits(1).says("tests/main::p_g::A.a").says("::b").says("cargo_rust::r::c");
}

#[test]
fn test_programs_that_nothing_runs_are_named_with_their_option() {
    let sandbox = Sandbox::empty();
    let top = "set(P_TESTING OFF CACHE BOOL \"\")\nadd_executable(latest a.c)\nadd_subdirectory(tests)";
    sandbox.write("CMakeLists.txt", format!("{C_PROJECT}{top}"));
    sandbox.write("tests/CMakeLists.txt", "add_executable(gemm gemm.c)");
    sandbox.write("ruby/Rakefile", "").write("ruby/test/test_gemm.rb", "");
    let outcome = run(&sandbox, "init");
    outcome.exits(0).says("left out the test programs gemm, since").says("`run = \"%{exe.gemm}\"`");
    outcome.says("`P_TESTING = true`").says("`rake test` runs in ruby");
}

#[test]
fn every_crate_runs_once_whether_or_not_it_is_of_the_workspace() {
    let sandbox = Sandbox::empty();
    for (folder, name, more) in
        [(".", "top", "[workspace]\nmembers = ['a']\nexclude = ['b']"), ("a", "a", ""), ("b", "b", "")]
    {
        sandbox
            .write(&format!("{folder}/Cargo.toml"), format!("[package]\nname = '{name}'\nversion = '1.0.0'\n{more}"));
        sandbox.write(&format!("{folder}/src/lib.rs"), "#[test]\nfn t() {}");
    }
    run(&sandbox, "init").exits(0);
    let cases = run(&sandbox, "list --json").exits(0).cases();
    let ids = Vec::from_iter(cases.iter().filter_map(|case| case["id"].as_str()?.strip_suffix("::t")));
    assert_eq!(ids, ["tests/main::cargo_root::a", "tests/main::cargo_root::top", "tests/main::cargo_b::b"]);
}

#[test]
fn a_separate_cmake_project_mesons_tests_and_doctests_are_named() {
    let sandbox = Sandbox::empty();
    let tested = format!("{CTEST_PROJECT}add_test(NAME t COMMAND true)\n");
    sandbox
        .write("native/CMakeLists.txt", format!("{tested}add_subdirectory(${{CMAKE_SOURCE_DIR}}/part)"))
        .write("native/part/CMakeLists.txt", &tested)
        .write("native/apart/CMakeLists.txt", &tested)
        .write("py/pyproject.toml", format!("[build-system]\nrequires = []\nbuild-backend = 'mesonpy'\n{PROJECT}"))
        .write("py/pytest.ini", "[pytest]\naddopts = --doctest-modules")
        .write("py/meson.build", "subdir('tests')")
        .write("py/tests/meson.build", "test('native', program)")
        .write("py/tests/test_a.py", "def test_a(): pass");
    let outcome = run(&sandbox, "init");
    outcome.exits(0).says("the CTest tests in native/apart,").never_says("native/part");
    outcome.says("left out Meson's tests").says("left out any doctests");
    assert!(!sandbox.read("xtask.toml").contains("exclude"));
}

#[test]
fn what_setup_py_lists_is_required_if_a_test_imports_it() {
    let sandbox = Sandbox::empty();
    let setup = "extras = {'dev': ['numpy>=2', 'torch']}\nsetup(name='ops', extras_require=extras, platforms=['os'])";
    sandbox.write("setup.py", setup);
    sandbox.write("tests/test_a.py", "import os\nfrom numpy.linalg import norm\ndef test_a():\n    import torch\n");
    run(&sandbox, "init").exits(0);
    let manifest = sandbox.read("xtask.toml");
    assert!(
        manifest.contains("\"numpy>=2\"") && !manifest.contains("torch") && !manifest.contains("\"os\""),
        "{manifest}"
    );
}

#[test]
fn awkward_and_repeated_names_stay_text() {
    let sandbox = Sandbox::empty();
    for folder in ["it's #1 é", "second"] {
        sandbox.write(&format!("{folder}/CMakeLists.txt"), format!("{CTEST_PROJECT}add_test(NAME ok COMMAND true)"));
    }
    sandbox.write("\"a\" %{b}/test_a.py", "def test_a():\n    assert 1 + 1 == 2\n");
    sandbox.write("test_top.py", "def test_top():\n    assert 1 + 1 == 2\n");
    run(&sandbox, "init").exits(0);
    // Make cannot build below such a folder, and Ninja comes with the pinned CMake.
    let variables = [("PATH", &*tools::path_with_pinned_cmake()), ("XTASK_PYTHON_PYTEST", tools::python_with_pytest())];
    assert_eq!(sandbox.run_with("test --json", &variables).exits(0).json()["summary"]["passed"], 4);
}

#[test]
fn without_tests_none_is_made_up() {
    let sandbox = Sandbox::empty();
    run(&sandbox, "init").exits(0).says("no tests were found");
    run(&sandbox, "test --json").exits(5).has(&["tests/main::example skipped"]);

    let sandbox = Sandbox::empty();
    sandbox.write("CMakeLists.txt", format!("{CTEST_PROJECT}# add_test(NAME later COMMAND true)"));
    run(&sandbox, "init").exits(0).says("without CTest tests").says("xtask build");
    assert_eq!(build::statuses(&build::build(&sandbox, "", &[])), "p:built");
    run(&sandbox, "test --json").exits(5).has(&["tests/main::example skipped"]);
}

#[test]
fn a_python_without_pytest_is_told_to_set_up() {
    let sandbox = Sandbox::empty();
    sandbox.write("tests/test_a.py", FAILING_PYTEST);
    sandbox.write_script(".bin/python", &format!("exec '{}' -I -S \"$@\"", tools::python()));
    let outcome = sandbox.run_with("init --json", &[("XTASK_PYTHON_PYTEST", ".bin/python")]);
    assert!(outcome.exits(0).json()["next"][0].as_str().unwrap().ends_with("xtask setup pytest"));
}

#[test]
fn nothing_is_overwritten() {
    let sandbox = Sandbox::empty();
    sandbox.write("tests/main.test.toml", "# mine");
    sandbox.run("init").exits(0).says("Wrote tests/main2.test.toml");
    sandbox.write("xtask.toml", "mine, and broken");
    sandbox.run("init").exits(2).says("exists already");
    assert_eq!([sandbox.read("xtask.toml"), sandbox.read("tests/main.test.toml")], ["mine, and broken", "# mine"]);
    assert!(!sandbox.path("tests/main3.test.toml").exists());

    let sandbox = Sandbox::empty();
    sandbox.write("tests", "a file").run("init").exits(2).says("cannot create the folder");
    assert!(!sandbox.path("xtask.toml").exists());
}

#[test]
fn pytests_configuration_says_which_files_are_tests() {
    let all =
        ["build/test_b.py", "checks/check_a.py", "pkg/test_pass.py", "tests/slow/test_a.py", "tests/unit/test_a.py"];
    for (file, settings, expected) in [
        ("setup.cfg", "[other]\ntestpaths = pkg", "pkg tests"),
        ("pyproject.toml", "[tool.pytest.ini_options]\npython_files = ['tests/*/test_*.py']", "tests"),
        ("pyproject.toml", "[tool.pytest]\ntestpaths = ['./tests/u*', 'build/']", "build tests/unit"),
        ("pytest.toml", "[pytest]\ntestpaths = ['absent']\nnorecursedirs = ['tests']", "build pkg"),
        ("pytest.ini", "[pytest]\npython_files =\n  # ours\n  check_*.py\npython_functions = check", "checks"),
        ("tox.ini", "[tox]\n[pytest]\naddopts = -q --ignore pkg\n[other]\ntestpaths = pkg", "tests"),
        ("setup.cfg", "[tool:pytest]\naddopts = --ignore-glob=tests/*", "pkg"),
        ("checks/pytest.ini", "[pytest]\npython_files = check_*.py", "checks pkg tests"),
        ("pyproject.toml", "[broken", "pkg tests"),
    ] {
        let sandbox = Sandbox::empty();
        for path in all {
            sandbox.write(path, "def test_a(): pass\ndef check_a(): pass");
        }
        sandbox.write("passes/test_lowering.py", "class TestLoweringPass:\n    pass").write(file, settings);
        let outcome = run(&sandbox, "init");
        let found = outcome.exits(0).stderr.lines().filter_map(|line| line.strip_suffix(": pytest tests"));
        let found: Vec<&str> = found.map(|line| line.trim_start().trim_start_matches("Found ")).collect();
        assert_eq!(found.join(" "), expected, "{settings}");
    }
}

#[test]
fn a_suite_that_is_configured_for_xdist_is_spread() {
    for (flags, is_spread) in [("-n auto", true), ("-q --numprocesses=4", true), ("-n0", false), ("-q", false)] {
        let sandbox = Sandbox::empty();
        sandbox.write("tests/test_a.py", "def test_a(): pass").write("tox.ini", format!("[pytest]\naddopts = {flags}"));
        sandbox.run("init").exits(0);
        assert_eq!(sandbox.read("tests/main.test.toml").contains("spread = \"test\""), is_spread, "{flags}");
        assert_eq!(sandbox.read("xtask.toml").contains("pytest-xdist"), is_spread, "{flags}");
    }
}
