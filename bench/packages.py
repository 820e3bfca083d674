"""From a one-line edit to the first verdict, in a meson-python package of 50 C files and a maturin package on PyO3.

The peer is the build tool alone, on the same edit in a copy of the package.
"""

import shutil

from measure import VENV, Bench, Command, Row, measure, prepare

MANIFEST = 'sdk.py.pip = ["pip"]\n[backend.ops]\nsource = "."\ninstall_into = "py"\n'
SUITE = '[[test]]\nname = "t"\nuses = ["ops"]\nrun = "python -c \'import ops\'"\n'
PYPROJECT = """[build-system]
requires = []
build-backend = "{}"
[project]
name = "ops"
version = "1.0"
"""

C_FILES = [f"kernel{number}.c" for number in range(50)]
MESON = f"""project('ops', 'c')
import('python').find_installation(pure: false).extension_module('ops', 'ops.c', {C_FILES}, install: true)
"""
C_MODULE = """#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "ops"};
PyMODINIT_FUNC PyInit_ops(void) { return PyModule_Create(&module); }
"""
CARGO = """[package]
name = "ops"
version = "1.0.0"
edition = "2021"
[lib]
crate-type = ["cdylib"]
[dependencies]
pyo3 = { version = "0.26", features = ["extension-module"] }
[workspace]
"""
RUST_MODULE = "#[pyo3::pymodule]\nmod ops {}\n"


def write_package(bench: Bench, backend: str, files: dict[str, str]) -> None:
    own = {"xtask.toml": MANIFEST, "tests/s.test.toml": SUITE}
    for name, text in (files | own | {"pyproject.toml": PYPROJECT.format(backend)}).items():
        bench.write(f"{backend}/{name}", text)
    shutil.copytree(bench.folder / backend, bench.folder / f"{backend}-alone")


def compare(bench: Bench, backend: str, edit: str, peer: str, proof: str) -> list[Row]:
    test = f"{edit} && XTASK_PYTHON_PY='{VENV}/bin/python' '{bench.xtask}' test"
    commands = [
        Command(peer, ["sh", "-c", f"{edit} && {peer}"], bench.folder / f"{backend}-alone", proof),
        Command(f"xtask test, {backend}", ["sh", "-c", test], bench.folder / backend, "PASS"),
    ]
    theirs, ours = measure(bench, commands)
    return [Row(theirs), Row(ours, against=theirs, at_most_ms_more=2000)]


def run(bench: Bench) -> list[Row]:
    kernels = {name: "#include <Python.h>\n" for name in C_FILES}
    write_package(bench, "mesonpy", kernels | {"meson.build": MESON, "ops.c": C_MODULE})
    write_package(bench, "maturin", {"Cargo.toml": CARGO, "src/lib.rs": RUST_MODULE})
    prepare(["meson", "setup", "build"], bench.folder / "mesonpy-alone")
    c_edit = 'echo "int added$(date +%s%N);" >> ops.c'
    rust_edit = 'echo "pub fn added$(date +%s%N)() {}" >> src/lib.rs'
    return [
        *compare(bench, "mesonpy", c_edit, "ninja -C build", "Linking"),
        *compare(bench, "maturin", rust_edit, "cargo build", "Finished"),
    ]
