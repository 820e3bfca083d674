//! Seeded edits to a Python package's C++, Python and `pyproject.toml`. No test may pass on what was there before.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use crate::packages::{SCIKIT_BUILD, SETUP_PY, SETUPTOOLS, run_with};
use crate::sandbox::{Outcome, Sandbox};

/// The files from which the package takes a number, each by another way. The last ones may be absent, which means 0.
const ROUTES: [&str; 11] = [
    "src/core.cpp",
    "src/number.h",
    "src/ops/__init__.py",
    "CMakeLists.txt",
    "data/number.txt",
    "number.in",
    "the version",
    "xtask.toml",
    "src/parts/extra.cpp",
    "src/ops/extra.py",
    "the define",
];
const FIRST_OPTIONAL: usize = 7;

const CORE: &str = r#"#include <Python.h>
#include "number.h"
#include "configured.h"
int extra;
static PyObject *numbers(PyObject *, PyObject *) {
    return Py_BuildValue("iiiiiii", @, IN_HEADER, OPTION, CONFIGURED, FROM_MANIFEST, extra, FROM_PYPROJECT);
}
static PyMethodDef methods[] = {{"numbers", numbers, METH_NOARGS, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", nullptr, -1, methods};
PyMODINIT_FUNC PyInit__core() { return PyModule_Create(&module); }
"#;

const INIT: &str = r#"from importlib import import_module, metadata, util
from pathlib import Path
from ._core import numbers
core, header, option, configured, manifest, part, define = numbers()
data = int(Path(__file__).with_name("number.txt").read_text())
module = import_module("ops.extra").NUMBER if util.find_spec("ops.extra") else 0
version = int(metadata.version("ops").split(".")[1])
print("numbers", [core, header, @, option, data, configured, version, manifest, part, module, define])
"#;

const CMAKE: &str = r##"cmake_minimum_required(VERSION 3.20)
project(ops CXX)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
set(OPTION @ CACHE STRING "")
set(FROM_MANIFEST 0 CACHE STRING "")
set(FROM_PYPROJECT 0 CACHE STRING "")
file(READ number.in number)
file(CONFIGURE OUTPUT configured.h CONTENT "#define CONFIGURED ${number}\n")
file(GLOB parts src/parts/*.cpp)
python_add_library(_core MODULE src/core.cpp ${parts} WITH_SOABI)
target_include_directories(_core PRIVATE ${CMAKE_BINARY_DIR})
target_compile_definitions(_core PRIVATE OPTION=${OPTION} FROM_MANIFEST=${FROM_MANIFEST} FROM_PYPROJECT=${FROM_PYPROJECT})
install(TARGETS _core DESTINATION ops)
install(DIRECTORY data/ DESTINATION ops)
"##;

struct Project {
    sandbox: Sandbox,
    system: &'static str,
    generator: &'static str,
    numbers: [usize; ROUTES.len()],
    history: Vec<String>,
}

impl Project {
    /// Returns the file that it has written or removed.
    fn set(&mut self, route: usize, number: usize) -> &'static str {
        self.numbers[route] = number;
        let [.., version, from_manifest, _, _, define] = self.numbers;
        let entry =
            |name: &str, number: usize| if number == 0 { String::new() } else { format!("{name} = '{number}'") };
        let (file, template) = match ROUTES[route] {
            "src/core.cpp" => ("src/core.cpp", CORE.to_owned()),
            "src/number.h" => ("src/number.h", "#define IN_HEADER @\n".to_owned()),
            "src/ops/__init__.py" => ("src/ops/__init__.py", INIT.to_owned()),
            "CMakeLists.txt" => ("CMakeLists.txt", CMAKE.to_owned()),
            "src/parts/extra.cpp" => (ROUTES[route], "extern int extra;\nstatic int set = extra = @;\n".to_owned()),
            "src/ops/extra.py" => (ROUTES[route], "NUMBER = @\n".to_owned()),
            "xtask.toml" => {
                let backend = "[backend.ops]\nsource = '.'\ninstall_into = 'py'\n[backend.ops.defines]";
                ("xtask.toml", format!("sdk.py.pip = ['pip']\n{backend}\n{}\n", entry("FROM_MANIFEST", from_manifest)))
            }
            "the version" | "the define" => {
                let defines = format!("[tool.scikit-build.cmake.define]\n{}\n", entry("FROM_PYPROJECT", define));
                (
                    "pyproject.toml",
                    format!("{}[project]\nname = 'ops'\nversion = '1.{version}'\n{defines}", self.system),
                )
            }
            file => (file, "@".to_owned()),
        };
        if number == 0 && file.starts_with("src/") {
            let _never_there = fs::remove_file(self.sandbox.path(file));
        } else {
            self.sandbox.write(file, template.replace('@', &number.to_string()));
        }
        file
    }

    fn test(&self) -> Outcome {
        run_with(&self.sandbox, "test --changed --json", &[("CMAKE_GENERATOR", self.generator)])
    }

    /// Makes the suite expect the numbers as they are now.
    fn expect(&self) {
        let test = "[[test]]\nname = 'numbers'\nrun = '%{python.py} -c \"import ops\"'";
        self.sandbox.write("tests/s.test.toml", format!("{test}\nexpect.contains = ['numbers {:?}']", self.numbers));
    }

    fn edit(&mut self, random: &mut fastrand::Rng) {
        let (route, kind) = (random.usize(..ROUTES.len()), random.usize(..6));
        // All have three digits, so no edit changes a file's size.
        let number = if kind < 2 && route >= FIRST_OPTIONAL && self.numbers[route] != 0 {
            0
        } else {
            200 + self.history.len() % 800
        };
        self.history.push(format!("edit {kind} sets {} to {number}", ROUTES[route]));
        if kind == 5 {
            let victim = random.choice(["src/core.cpp", "src/number.h", "CMakeLists.txt", "pyproject.toml"]).unwrap();
            let before = self.sandbox.read(victim);
            self.sandbox.write(victim, "(\n");
            self.set(route, number);
            self.sandbox.write(victim, "(\n");
            assert!([2, 3].contains(&self.test().code), "broken {victim} after {:#?}", self.history);
            self.sandbox.write(victim, before);
        }
        let file = self.set(route, number);
        if kind % 2 == 1
            && let Ok(file) = File::open(self.sandbox.path(file))
        {
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)).unwrap();
        }
        let stale = self.test();
        assert_eq!(stale.code, 1, "{}{} after {:#?}", stale.stdout, stale.stderr, self.history);
        assert_eq!(stale.log("numbers").trim(), format!("numbers {:?}", self.numbers), "after {:#?}", self.history);
        self.expect();
        let again = self.test();
        assert!(again.code == 0 && !again.stderr.contains("Building"), "{} after {:#?}", again.stderr, self.history);
    }
}

fn follows_edits(system: &'static str, generator: &'static str, seeds: u64) {
    let mut project =
        Project { sandbox: Sandbox::empty(), system, generator, numbers: [0; ROUTES.len()], history: Vec::new() };
    for route in 0..ROUTES.len() {
        project.set(route, 100 + route);
    }
    if system == SETUPTOOLS {
        project.sandbox.write("setup.py", SETUP_PY);
    }
    project.expect();
    project.test().exits(0);
    for seed in 0..std::env::var("XTASK_TEST_SEEDS").map_or(seeds, |text| text.parse().unwrap()) {
        project.edit(&mut fastrand::Rng::with_seed(3 * seed + (system.len() + generator.len()) as u64));
    }
}

#[test]
#[ignore = "needs Ninja, which the tool installs only on a machine without CMake"]
fn no_edit_gets_a_stale_pass_under_scikit_build_core_and_ninja() {
    follows_edits(SCIKIT_BUILD, "Ninja", 6);
}

#[test]
fn no_edit_gets_a_stale_pass_under_scikit_build_core_and_make() {
    follows_edits(SCIKIT_BUILD, "Unix Makefiles", 2);
}

#[test]
fn no_edit_gets_a_stale_pass_under_setuptools_with_a_cmake_step() {
    follows_edits(SETUPTOOLS, "Unix Makefiles", 2);
}
