//! Where a pytest suite's imports come from, and where their bytecode goes.

use crate::pytest::{ISOLATIONS, project};
use crate::sandbox::Sandbox;
use crate::tools::python_with_pytest;

#[test]
fn the_working_folder_hides_no_installed_package_but_is_a_last_resort() {
    let source = "import ops, helper\ndef test_a(): assert (ops.ORIGIN, helper.ORIGIN) == ('installed', 'root')";
    let sandbox = project("", "cwd = '%{root}'\nenv.PYTHONPATH = '%{root}/site'", source);
    sandbox
        .write("site/ops/__init__.py", "ORIGIN = 'installed'")
        .write("ops/__init__.py", "from . import not_built")
        .write("helper.py", "ORIGIN = 'root'");
    sandbox.run("test").exits(0).says("1 passed");
}

#[test]
fn a_conftest_can_still_put_the_working_folder_first() {
    let source = "import ops\ndef test_a(): assert ops.ORIGIN == 'root'";
    let sandbox = project("", "cwd = '%{root}'\nenv.PYTHONPATH = '%{root}/site'", source);
    sandbox
        .write("site/ops.py", "ORIGIN = 'installed'")
        .write("ops.py", "ORIGIN = 'root'")
        .write("helper.py", "")
        .write(
            "tests/conftest.py",
            "import helper, os, sys\nif os.getcwd() not in sys.path: sys.path.insert(0, os.getcwd())",
        );
    sandbox.run("test").exits(0).says("1 passed");
}

#[test]
fn a_safe_path_keeps_pythonpath_and_leaves_out_the_working_folder() {
    let source = "import installed\ndef test_a():\n  with pytest.raises(ImportError): import helper";
    let sandbox = project("", "cwd = '%{root}'\nenv = { PYTHONPATH = '%{root}/site', PYTHONSAFEPATH = '1' }", source);
    sandbox.write("site/installed.py", "").write("helper.py", "").run("test").exits(0).says("1 passed");
}

#[test]
fn pyargs_makes_a_name_an_installed_package() {
    for isolation in ISOLATIONS {
        for flag in ["args = '--pyargs'", "env.PYTEST_ADDOPTS = '--pyargs'"] {
            let suite = format!(
                "[[test]]\nname = 'py'\npytest = ['ops.tests', 'local']\npython = '{}'\nisolation = '{isolation}'\n\
                 cwd = '%{{root}}'\nenv.PYTHONPATH = '%{{root}}/site'\n{flag}",
                python_with_pytest()
            );
            let sandbox = Sandbox::project("", &suite);
            sandbox
                .write("site/ops/__init__.py", "")
                .write("site/ops/tests/__init__.py", "")
                .write("site/ops/tests/test_a.py", "def test_a(): assert False")
                .write("tests/local/test_b.py", "def test_b(): pass")
                .write("pytest.ini", "");
            sandbox
                .run("test --json")
                .has(&["py::site/ops/tests/test_a.py::test_a failed", "py::tests/local/test_b.py::test_b passed"]);
        }
    }
}

/// Notes the name of each of the project's files that Python compiles.
const NOTES_COMPILING: &str = r#"
import os, sys
def note(event, args):
    if event == "compile" and os.path.basename(str(args[1])) in ("installed.py", "helper.py", "test_a.py"):
        print(os.path.basename(args[1]), file=open("../compiled", "a"), flush=True)
sys.addaudithook(note)
"#;

#[test]
fn only_a_first_run_compiles_and_the_sources_stay_clean() {
    let source = "import installed, helper\ndef test_a(): assert helper.VALUE == 1";
    let sandbox = project("", "env.PYTHONPATH = '%{root}/lib/site-packages'", source);
    sandbox
        .write("lib/site-packages/installed.py", "")
        .write("tests/helper.py", "VALUE = 1")
        .write("tests/conftest.py", NOTES_COMPILING);
    sandbox.run_with("test", &[("PYTHONDONTWRITEBYTECODE", "1")]).exits(0);
    assert_eq!(crate::audit::shell(&sandbox, "find . -name '*.pyc'").stdout, "");
    sandbox.write("compiled", "").run("test").exits(0);
    assert!(sandbox.read("compiled").ends_with("test_a.py\ninstalled.py\nhelper.py\n"));
    sandbox.write("compiled", "").run("test").exits(0);
    assert_eq!(sandbox.read("compiled"), "");
    assert!(!sandbox.path("tests/__pycache__").exists());

    // An edit that Python's own check of size and time cannot see.
    let edit = "cp -p tests/helper.py old && printf 'VALUE = 2' > tests/helper.py && touch -r old tests/helper.py";
    crate::audit::shell(&sandbox, edit).exits(0);
    sandbox.run("test").exits(1).says("assert 2 == 1");
}

#[test]
fn a_listing_depends_on_a_conftest_that_came_from_bytecode() {
    let sandbox = project("", "", "def test_a(): pass");
    sandbox.write("tests/conftest.py", "").write("tests/unit/conftest.py", "").run("list").exits(0);
    sandbox.write("tests/test_b.py", "def test_b(): pass").run("list").says("test_b");
    sandbox.write("tests/conftest.py", "collect_ignore = ['test_b.py']").run("list").never_says("test_b");
}

#[test]
fn packages_outside_the_root_may_have_files_of_one_name() {
    let suite = format!(
        "[[test]]\nname = 'py'\npytest = ['cpu', 'npu']\npython = '{}'\nisolation = 'process'\nargs = '--pyargs'\n\
         env.PYTHONPATH = '%{{root}}/site'",
        python_with_pytest()
    );
    let sandbox = Sandbox::project("", &suite);
    for (package, body) in [("cpu", "pass"), ("npu", "assert False")] {
        sandbox.write(&format!("site/{package}/__init__.py"), "");
        sandbox.write(&format!("site/{package}/test_a.py"), format!("def test_a(): {body}"));
    }
    sandbox.run("test --json").has(&["py::test_a.py::test_a passed", "py::test_a.py::test_a#2 failed"]);
}

#[test]
fn a_spawned_process_can_import_from_the_working_folder() {
    let source = r#"
import multiprocessing
def work(): import helper
def test_a():
    process = multiprocessing.get_context("spawn").Process(target=work)
    process.start()
    process.join()
    assert process.exitcode == 0
"#;
    project("", "cwd = '%{root}'", source).write("helper.py", "").run("test").exits(0).says("1 passed");
}

#[test]
fn only_a_tests_own_pyargs_prefers_a_package_to_a_folder_of_its_name() {
    for (flag, test) in [("args = '--pyargs'", "test_installed"), ("env.PYTEST_ADDOPTS = '--pyargs'", "test_local")] {
        let suite = format!(
            "[[test]]\nname = 'py'\npytest = 'ops'\npython = '{}'\nenv.PYTHONPATH = '%{{root}}/site'\n{flag}",
            python_with_pytest()
        );
        let sandbox = Sandbox::project("", &suite);
        sandbox
            .write("site/ops/__init__.py", "")
            .write("site/ops/test_a.py", "def test_installed(): pass")
            .write("tests/ops/test_a.py", "def test_local(): pass");
        sandbox.run("test").exits(0).says("1 passed").says(test);
    }
}

#[test]
fn a_root_may_have_brackets_in_its_name() {
    for keys in ["", "stage = {}", "cwd = '%{tmp}'", "isolation = 'process'"] {
        let mut sandbox = project("", keys, "def test_a(): pass");
        let root = sandbox.root.with_file_name("job[gpu]");
        std::fs::rename(&sandbox.root, &root).unwrap();
        sandbox.root = root;
        sandbox.run("test").exits(0).says("1 passed");
    }
}
