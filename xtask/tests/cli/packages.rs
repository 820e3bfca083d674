//! Backends that are Python packages, built by the real scikit-build-core and setuptools.

use crate::audit::shell;
use crate::sandbox::{Outcome, Sandbox};
use crate::tools::{count_starts, path_with_cmake, path_with_pinned_cmake, python_with_build_backends, starts};

pub const SCIKIT_BUILD: &str =
    "[build-system]\nrequires = ['scikit-build-core']\nbuild-backend = 'scikit_build_core.build'\n";
pub const SETUPTOOLS: &str = "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n";
pub const PROJECT: &str = "[project]\nname = 'ops'\nversion = '1.2'\n";

/// A CMake step as many packages have it. It takes its defines from where scikit-build-core would.
pub const SETUP_PY: &str = r#"import os, shlex, subprocess, sys, tomllib
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class CMakeBuild(build_ext):
    def build_extension(self, extension):
        tool = tomllib.load(open("pyproject.toml", "rb")).get("tool", {})
        defines = tool.get("scikit-build", {}).get("cmake", {}).get("define", {}) | {"Python_EXECUTABLE": sys.executable}
        arguments = [f"-D{name}={value}" for name, value in defines.items()] + shlex.split(os.environ.get("CMAKE_ARGS", ""))
        subprocess.check_call(["cmake", "-B", self.build_temp, *arguments])
        subprocess.check_call(["cmake", "--build", self.build_temp])
        subprocess.check_call(["cmake", "--install", self.build_temp, "--prefix", self.build_lib])

setup(packages=["ops"], package_dir={"": "src"}, ext_modules=[Extension("ops._core", [])], cmdclass={"build_ext": CMakeBuild})
"#;

/// Builds `src/*.c` without CMake.
pub const PLAIN_SETUP_PY: &str = r#"from setuptools import Extension, setup
setup(packages=["ops"], package_dir={"": "src"}, ext_modules=[Extension("ops._core", ["src/core.c", "src/answer.c"])])
"#;

pub const CMAKE: &str = "cmake_minimum_required(VERSION 3.20)
project(ops C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
python_add_library(_core MODULE src/core.c src/answer.c WITH_SOABI)
install(TARGETS _core DESTINATION ops)
";
const CORE: &str = r#"#include <Python.h>
int answer(void);
static PyObject *get(PyObject *self, PyObject *none) { return PyLong_FromLong(answer()); }
static PyMethodDef methods[] = {{"answer", get, METH_NOARGS, __FILE__}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", 0, -1, methods};
PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&module); }
"#;
pub const MANIFEST: &str = "sdk.py.pip = ['pip']\n[backend.ops]\nsource = '.'\ninstall_into = 'py'\n";
pub const SUITE: &str = "[[test]]\nname = 'answer'\nuses = ['ops']\nrun = 'python -c \"import ops; print(ops.answer(), ops.__file__)\"'\nexpect.matches = '^42 '\n";

/// The package `ops`, whose `answer()` is 42, without our own files.
pub fn sources(system: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox
        .write("pyproject.toml", format!("{system}{PROJECT}"))
        .write("src/core.c", CORE)
        .write("src/answer.c", "int answer(void) { return 42; }\n")
        .write("src/ops/__init__.py", "from ._core import answer\n");
    if system == SETUPTOOLS {
        sandbox.write("setup.py", PLAIN_SETUP_PY);
    } else {
        sandbox.write("CMakeLists.txt", CMAKE);
    }
    sandbox
}

/// `keys` continue the backend's table.
pub fn project(system: &str, keys: &str) -> Sandbox {
    let sandbox = sources(system);
    sandbox.write("xtask.toml", format!("{MANIFEST}{keys}")).write("tests/s.test.toml", SUITE);
    sandbox
}

pub fn run_with(sandbox: &Sandbox, line: &str, variables: &[(&str, &str)]) -> Outcome {
    let usual = [("PATH", &*path_with_cmake()), ("XTASK_PYTHON_PY", python_with_build_backends())];
    sandbox.run_with(line, &[&usual, variables].concat())
}

pub fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    run_with(sandbox, line, &[])
}

fn sources_of(sandbox: &Sandbox) -> String {
    shell(sandbox, "find . -path ./target -prune -o -print | sort").stdout
}

#[test]
fn scikit_build_core_recompiles_only_what_an_edit_reaches_and_without_one_no_python_starts() {
    let sandbox = project(SCIKIT_BUILD, "");
    sandbox.write(
        "pyproject.toml",
        format!("{SCIKIT_BUILD}{PROJECT}dependencies = ['absent>=2', 'pytest<1', 'other; os_name == \"nt\"']"),
    );
    sandbox.write("tests/test_a.py", "def test_a(): import ops");
    count_starts(&sandbox, "python", python_with_build_backends());
    let counted = sandbox.path(".bin/python");
    // CMake 3.20 does not say what it installs, so there an edit of any source counts.
    let path = path_with_pinned_cmake();
    let build =
        || run_with(&sandbox, "build --json", &[("XTASK_PYTHON_PY", counted.to_str().unwrap()), ("PATH", &path)]);
    let compiled = || {
        let log = sandbox.read("target/xtask/backends/debug/ops/build.log");
        Vec::from_iter(["answer.c", "core.c"].into_iter().filter(|name| log.contains(&format!("src/{name}.o"))))
    };
    let before = sources_of(&sandbox);
    let built = build().exits(0).json();
    let module = &built["backends"][0]["artifacts"][0];
    assert!(
        module["name"] == "_core" && module["path"].as_str().unwrap().contains("/site-packages/ops/_core."),
        "{built}"
    );
    assert_eq!(sources_of(&sandbox), before);

    let started = starts(&sandbox, "python");
    sandbox.write("tests/test_a.py", "def test_b(): import ops");
    build()
        .exits(0)
        .never_says("Building")
        .says("`ops` requires `absent>=2`, `pytest<1` (it has 9.2.0), which the SDK `py` lacks");
    assert_eq!(starts(&sandbox, "python"), started);

    sandbox.write("src/ops/__init__.py", "from ._core import answer # edited\n");
    build().exits(0).says("Building");
    assert!(compiled().is_empty());
    sandbox.write("src/answer.c", "int answer(void) { return missing; }\n");
    build().exits(3).says("src/answer.c:1:").says("undeclared");
    assert_eq!(compiled(), ["answer.c"]);
}

#[test]
fn another_backend_builds_in_a_copy_and_is_not_misled_by_what_lies_among_the_sources() {
    let sandbox = project(SETUPTOOLS, "exclude = ['tests']");
    shell(&sandbox, &format!("'{}' setup.py -q build_ext --inplace build", python_with_build_backends()));
    shell(&sandbox, "touch -d '1 hour ago' src/*.c; for folder in build/lib.*; do touch $folder/ops/gone.py; done");
    shell(&sandbox, "sed -i s/42/41/ src/answer.c; touch -d '1 hour ago' src/answer.c");
    let before = sources_of(&sandbox);
    assert!(run(&sandbox, "test --json").exits(1).log("answer").starts_with("41 "));
    assert_eq!(sources_of(&sandbox), before);
    assert!(!sandbox.path("target/xtask/backends/debug/ops/site-packages/ops/gone.py").exists());

    sandbox.write("tests/test_new.py", "");
    shell(&sandbox, "touch src/core.c");
    run(&sandbox, "build").exits(0).never_says("Building");
    sandbox.write("src/answer.c", "#error no\n");
    run(&sandbox, "build").exits(3).says("error: #error no");
}

#[test]
fn each_variant_has_its_own_folder_and_a_sanitizer_reaches_the_module() {
    let sandbox = project(SETUPTOOLS, "");
    sandbox.write("src/answer.c", "#include <stdlib.h>\nint answer(void) { volatile char *p = malloc(1); volatile int at = 1; return p[at] * 0 + 42; }\n");
    assert!(run(&sandbox, "test --json").exits(0).log("answer").contains("/debug/ops/"));
    let sanitized = run(&sandbox, "test --json --sanitize address");
    assert!(sanitized.exits(1).log("answer").contains("heap-buffer-overflow"));
    run(&sandbox, "test").exits(0).never_says("Building");
}

#[test]
fn a_test_that_imports_another_copy_fails_and_names_both() {
    let sandbox = project(SETUPTOOLS, "");
    run(&sandbox, "build").exits(0);
    // One with the same bytes, one for another ABI, and a module of the same name in another package.
    let copies = "cd target; for copy in same abi3 other; do cp -r xtask/backends/debug/ops/site-packages $copy; done
        mv abi3/ops/_core.*.so abi3/ops/_core.abi3.so; mv other/ops other/torch; echo >> other/torch/_core.*.so";
    shell(&sandbox, copies);
    let script = "import sys; sys.path.insert(0, '%{root}/target/%{param.copy}'); import ops";
    let suite = format!(
        "[[test]]\nname = 'imports'\nparams.copy = ['same', 'abi3', 'other']\nrun = ['%{{python.py}}', '-c', \"{script}; '%{{param.copy}}' != 'other' or __import__('torch')\"]
         [[test]]\nname = 'py'\npytest = '.'\nuses = ['ops']"
    );
    sandbox.write("tests/s.test.toml", suite);
    sandbox.write(
        "tests/test_a.py",
        "import sys\nsys.path.insert(0, '../target/abi3')\nimport ops\ndef test_a(): assert ops.answer() == 42",
    );
    let outcome = run(&sandbox, "test --json");
    outcome.has(&[
        "imports[copy:same] failed",
        "imports[copy:abi3] failed",
        "imports[copy:other] passed",
        "py::tests/test_a.py::test_a failed",
    ]);
    let reason = outcome.reason("imports[copy:abi3]");
    assert!(
        reason.contains("target/abi3/ops/_core.abi3.so in place of")
            && reason.contains("debug/ops/site-packages/ops/_core."),
        "{reason}"
    );
}

#[test]
fn a_copy_that_pip_has_installed_from_the_project_is_out_of_date_after_an_edit() {
    let sandbox = sources(SETUPTOOLS);
    let sdk = "sdk.py.pip = ['.', 'setuptools', 'wheel']\n";
    sandbox.write("xtask.toml", sdk).write("tests/s.test.toml", SUITE.replace("['ops']", "['py']"));
    sandbox.run(&format!("setup py --base '{}'", python_with_build_backends())).exits(0);
    sandbox.write("tests/test_new.py", "").run("test").exits(0);
    sandbox.write("src/answer.c", "int answer(void) { return 41; }\n");
    sandbox.run("test").exits(4).says("src/answer.c has changed since pip installed it").says("install_into = \"py\"");
    sandbox.write("xtask.toml", format!("{sdk}[backend.ops]\nsource = '.'\ninstall_into = 'py'"));
    assert!(sandbox.run("test --json").exits(1).log("answer").starts_with("41 "));
}

#[test]
fn mistakes_are_named() {
    let refused = |keys: &str, line: &str, code: i32, text: &str| {
        _ = run(&project(SETUPTOOLS, keys), line).exits(code).says(text)
    };
    refused("version = '2'", "build", 2, "a Python package has no `version` here");
    refused("cmake_targets = ['x']", "build", 2, "only scikit-build-core takes them");
    refused("[backend.b]\nsource = '.'\ninstall_into = 'px'", "build", 2, "unknown SDK `px`");
    refused("[backend.b]\nsource = '.'\nexclude = ['tests']", "build", 2, "`exclude` is for a Python package");
    refused(
        "[backend.b]\nsource = 'src'\ninstall_into = 'py'",
        "build b",
        2,
        "there is no pyproject.toml or setup.py in",
    );
    refused("[platform.far]\narch = 's390x'", "build ops --platform far", 4, "is built for its SDK's interpreter");
    refused("", "dist ops:_core", 2, "whose wheel cannot be split");

    let twice = project(SETUPTOOLS, "[backend.fast]\nextends = 'ops'");
    twice.write("tests/s.test.toml", SUITE.replace("['ops']", "['py']"));
    run(&twice, "test").exits(2).says("has this package twice: as `ops` and as `fast`");
    let sandbox = project(SETUPTOOLS, "");
    sandbox
        .write("pyproject.toml", "[build-system]\nrequires = ['no-such-backend']\nbuild-backend = 'no_such_backend'");
    run(&sandbox, "build").exits(3).says("No module named 'no_such_backend'").says("add that to `pip` in [sdk.py]");
    // A build backend may name a requirement only when it is asked.
    let backend = "def get_requires_for_build_wheel(settings): return ['codegen']\ndef build_wheel(*_): import codegen";
    sandbox.write("own.py", backend);
    sandbox.write("pyproject.toml", "[build-system]\nrequires = []\nbuild-backend = 'own'\nbackend-path = ['.']");
    run(&sandbox, "build").exits(3).says("`ops` requires `codegen`, which the SDK `py` lacks");
    sandbox.run("build ops").exits(4).says("setup py");
}

#[test]
fn init_takes_requirements_from_pyproject_and_keeps_unbuilt_sources_off_the_path() {
    let sandbox = sources(SETUPTOOLS);
    let lists = "dependencies = ['packaging>=20']
        [project.optional-dependencies]\ntest = ['Ops[more]', 'pytest>=7']\nmore = ['iniconfig', 'ops[test]']\ndocs = ['sphinx']
        [dependency-groups]\ntests = [{ include-group = 'base' }]\nbase = ['pluggy']\ndev = ['ruff']
        [tool.pytest.ini_options]\npythonpath = ['src', 'tests/helpers']\n";
    sandbox.write("pyproject.toml", format!("{SETUPTOOLS}{PROJECT}{lists}")).write("tests/helpers/helper.py", "");
    sandbox.write("tests/test_a.py", "import helper, ops\ndef test_a(): assert ops.answer() == 42");
    sandbox.write("examples/user/pyproject.toml", SCIKIT_BUILD);
    sandbox
        .run("init")
        .exits(0)
        .says("the package ops, built by setuptools")
        .says("xtask setup py")
        .never_says("examples");
    let manifest = sandbox.read("xtask.toml");
    assert!(
        manifest.contains(r#"pip = ["setuptools", "wheel", "packaging>=20", "iniconfig", "pytest>=7", "pluggy"]"#),
        "{manifest}"
    );
    run(&sandbox, "test").exits(0).says("1 passed");
}

#[test]
fn init_takes_nothing_from_the_index_that_uv_takes_from_elsewhere_and_runs_lit_beside_the_package() {
    let sandbox = sources(SETUPTOOLS);
    let lists = "dependencies = ['My-Plugin', 'forked', 'member', 'torch>=2']
        [tool.uv.sources]\nmy_plugin = { path = 'plugins/mine' }\nforked = { git = 'https://example.invalid/forked' }
        member = { workspace = true }\ntorch = [{ index = 'cpu' }]\n";
    sandbox.write("pyproject.toml", format!("{SETUPTOOLS}{PROJECT}{lists}")).write("check/lit.cfg", "");
    sandbox.run("init").exits(0).says("xtask setup py\n");
    let manifest = sandbox.read("xtask.toml");
    assert!(manifest.contains(r#""wheel", "./plugins/mine", "torch>=2", "#), "{manifest}");
    assert!(manifest.contains(r#""lit", "psutil"]"#) && !manifest.contains("sdk.lit"), "{manifest}");
    assert!(sandbox.read("tests/main.test.toml").contains("lit = \"../check\"\npython = \"%{python.py}\""));
}

#[test]
fn init_runs_the_tests_of_a_flat_layout_and_those_inside_the_package_on_what_was_built() {
    let sandbox = sources(SETUPTOOLS);
    shell(
        &sandbox,
        "mv src/ops .; sed -i 's/, package_dir={[^}]*}//; s/\\[\"ops\"\\]/[\"ops\", \"ops.tests\"]/' setup.py",
    );
    for folder in ["tests", "ops/tests"] {
        sandbox.write(&format!("{folder}/__init__.py"), "");
        sandbox.write(&format!("{folder}/test_a.py"), "import ops\ndef test_a(): assert ops.answer() == 42");
    }
    // A new venv may come with a setuptools that is too old to make a wheel by itself.
    sandbox.run("init").exits(0).says("xtask setup py");
    sandbox.run("setup py").exits(0);
    sandbox.run("test").exits(0).says("2 passed");
}

#[test]
fn a_new_tag_counts_for_a_package_that_takes_its_version_from_git() {
    let sandbox = project(SETUPTOOLS, "");
    sandbox.write("pyproject.toml", format!("{SETUPTOOLS}{PROJECT}[tool.versioneer]"));
    shell(&sandbox, "git init -q; git -c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m first");
    run(&sandbox, "build").exits(0);
    run(&sandbox, "build").exits(0).never_says("Building");
    shell(&sandbox, "git tag v2");
    run(&sandbox, "build").exits(0).says("Building");
}
