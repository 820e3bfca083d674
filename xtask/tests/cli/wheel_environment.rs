//! What a package can see under `test`, and what its wheel can under `dist`.

use crate::audit::shell;
use crate::packages::{MANIFEST, PLAIN_SETUP_PY, PROJECT, SETUPTOOLS, project, run_with};
use crate::sandbox::{Outcome, Sandbox};
use crate::tools::python_with_build_backends;

/// The package `ops`, and an SDK of its own that borrows the build backends and pytest.
fn with_sdk() -> Sandbox {
    let sandbox = project(SETUPTOOLS, "exclude = ['tests']");
    let script = format!(
        "base='{}'; \"$base\" -m venv --without-pip ../sdk; ln -s \"${{base%/*}}\"/{{auditwheel,patchelf}} ../sdk/bin
        ln -s \"$(cd ../sdk/lib/*/site-packages; pwd)\" ../site; echo \"${{base%/*/*}}\"/lib/*/site-packages > ../site/base.pth",
        python_with_build_backends()
    );
    shell(&sandbox, &script);
    sandbox
}

/// Puts a package into the SDK, as pip would.
fn install(sandbox: &Sandbox, name: &str, requires: &str, files: &[(&str, &str)]) {
    let info = format!("{name}-1.0.dist-info");
    let mut record = format!("{info}/METADATA,,\n{info}/RECORD,,\n");
    for (path, text) in files {
        sandbox.write(&format!("../site/{path}"), text);
        record += &format!("{path},,\n");
    }
    let requires = String::from_iter(requires.split_whitespace().map(|it| format!("Requires-Dist: {it}\n")));
    sandbox.write(
        &format!("../site/{info}/METADATA"),
        format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{requires}"),
    );
    sandbox.write(&format!("../site/{info}/RECORD"), record);
}

fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    run_with(sandbox, line, &[("XTASK_PYTHON_PY", sandbox.root.with_file_name("sdk/bin/python").to_str().unwrap())])
}

#[test]
fn a_wheel_gets_what_it_declares_and_its_tests_what_they_declare() {
    let sandbox = with_sdk();
    install(&sandbox, "direct", "indirect", &[("direct/__init__.py", "import indirect")]);
    for name in ["indirect", "optional", "oracle", "stray"] {
        install(&sandbox, name, "", &[(&format!("{name}.py"), "")]);
    }
    let lists =
        "dependencies = ['direct']\noptional-dependencies.more = ['optional']\n[dependency-groups]\ntest = ['oracle']";
    let modules = ["direct", "optional", "json", "stray", "oracle", "pluggy", "forgotten", "helper"];
    let functions = String::from_iter(modules.map(|name| format!("def use_{name}(): import {name}\n")));
    let tests = format!(
        "import helper, ops, oracle, pytest
@pytest.mark.parametrize('name', {modules:?})
def test_use(name): getattr(ops, 'use_' + name)()
def test_stray(): import stray
def test_forgotten(): import forgotten"
    );
    sandbox
        .write("pyproject.toml", format!("{SETUPTOOLS}{PROJECT}{lists}"))
        .write("src/ops/__init__.py", format!("from ._core import answer\n{functions}"))
        .write("forgotten.py", "")
        .write("tests/helper.py", "")
        .write("tests/test_a.py", tests)
        .write(
            "tests/s.test.toml",
            "[defaults]\nuses = ['ops']\ncwd = '%{root}'\n[[test]]\nname = 'py'\npytest = 'test_a.py'
            [[test]]\nname = 'script'\nrun = 'pytest -p no:cacheprovider tests/test_a.py -k stray'
            [[test]]\nname = 'plain'\nrun = 'python -B -c \"import ops; ops.use_forgotten()\"'",
        );
    let released = run(&sandbox, "dist --no-test");
    let wheel = released.exits(0).stdout.trim();
    // The checkout's own copy of the package is in the working folder, and must not be imported.
    sandbox.write("ops/__init__.py", "raise SystemExit('the sources')");
    let tested = run(&sandbox, &format!("test --json --bundle '{wheel}'"));
    for name in &modules[..3] {
        let case = tested.case(&format!("py::tests/test_a.py::test_use[{name}]"));
        assert_eq!(case["status"], "passed", "{}", tested.stderr);
    }
    for (id, said) in [
        ("py::tests/test_a.py::test_use[stray]", "does not declare the package `stray`"),
        ("py::tests/test_a.py::test_use[oracle]", "does not declare the package `oracle`"),
        ("py::tests/test_a.py::test_use[pluggy]", "does not declare the package `pluggy`"),
        ("py::tests/test_a.py::test_use[forgotten]", "'forgotten': the wheel of `ops` neither holds nor declares it"),
        ("py::tests/test_a.py::test_use[helper]", "'helper': the wheel of `ops` neither"),
        ("py::tests/test_a.py::test_stray", "does not declare the package `stray`"),
        ("py::tests/test_a.py::test_forgotten", "'forgotten': the wheel of `ops` neither"),
        ("script", "does not declare the package `stray`"),
        ("plain", "'forgotten': the wheel of `ops` neither"),
    ] {
        assert!(tested.case(id)["status"] == "failed" && tested.log(id).contains(said), "{id}: {}", tested.log(id));
    }
}

#[test]
fn data_files_a_pth_file_and_a_module_inside_the_host_work_as_after_pip_install() {
    let sandbox = with_sdk();
    let finds =
        "import base, os, pathlib\nFOUND = sorted(os.listdir(pathlib.Path(__file__).resolve().parent / 'backends'))";
    let host = [("host/__init__.py", finds), ("host/backends/__init__.py", ""), ("host/backends/cpu/__init__.py", "")];
    install(&sandbox, "host", "base", &host);
    install(&sandbox, "base", "", &[("base.py", "")]);
    // An older release, whose files must fill no gap.
    install(&sandbox, "ops", "", &[("host/backends/old/__init__.py", ""), ("host/backends/npu/gone.py", "")]);
    let more = "['ops', 'host.backends.npu', 'more'], data_files=[('share/ops', ['kernel.bin'])], package_data={'': ['../*.pth']}";
    let checks = "import host, host.backends.npu, importlib.metadata, importlib.util, ops, pathlib, sys, tucked_away
assert [name for name in host.FOUND if name[0] != '_'] == ['cpu', 'npu'], host.FOUND
assert not importlib.util.find_spec('host.backends.npu.gone')
[listed] = [file.locate() for file in importlib.metadata.files('ops') if file.name == 'kernel.bin']
for folder in [listed.parent, pathlib.Path(sys.prefix, 'share/ops'), pathlib.Path(ops.__file__).parents[4] / 'share/ops']:
    assert (folder / 'kernel.bin').read_text() == 'kernel'";
    sandbox
        .write("xtask.toml", MANIFEST)
        .write("setup.py", PLAIN_SETUP_PY.replace("[\"ops\"]", more))
        .write("src/host/backends/npu/__init__.py", "import host")
        .write("src/more/tucked_away.py", "")
        .write("src/ops.pth", "more\n")
        .write("kernel.bin", "kernel")
        .write("tests/check.py", checks)
        .write("tests/s.test.toml", "[[test]]\nname = 'finds'\nuses = ['ops']\nrun = 'python check.py'");
    run(&sandbox, "test").exits(0).says("1 passed");
    run(&sandbox, "build").exits(0).never_says("Building");
    run(&sandbox, "dist").exits(0).says("1 passed");
    sandbox.write("../site/host/__init__.py", "raise SystemExit('an edited host')");
    run(&sandbox, "test").exits(1).says("an edited host");
    assert!(!sandbox.path("../site/host/backends/npu/__init__.py").exists());
}

#[test]
fn a_library_that_an_rpath_finds_in_the_sdk_must_be_declared_too() {
    let sandbox = with_sdk();
    install(&sandbox, "runtime", "", &[("runtime/__init__.py", "")]);
    let folder = sandbox.path("../site/runtime").canonicalize().unwrap().display().to_string();
    shell(&sandbox, &format!("echo 'int start(void) {{ return 42; }}' | cc -xc - -shared -o '{folder}/libstart.so'"));
    let link = format!(", libraries=['start'], library_dirs=['{folder}'], runtime_library_dirs=['{folder}'])])");
    sandbox.write("setup.py", PLAIN_SETUP_PY.replace(")])", &link));
    sandbox.write("src/answer.c", "int start(void);\nint answer(void) { return start(); }");
    run(&sandbox, "dist").exits(1).says("needs libstart.so of the package `runtime`, which it does not declare");
    sandbox.write("pyproject.toml", format!("{SETUPTOOLS}{PROJECT}dependencies = ['runtime']"));
    run(&sandbox, "dist").exits(0).says("1 passed");
}

#[test]
fn a_wheel_must_import_without_its_extras_the_checkout_or_the_build() {
    let sandbox = with_sdk();
    install(&sandbox, "optional", "", &[("optional.py", "")]);
    sandbox.write("pyproject.toml", format!("{SETUPTOOLS}{PROJECT}optional-dependencies.more = ['optional']"));
    let release =
        |code: &str| run(sandbox.write("src/ops/__init__.py", format!("from ._core import answer\n{code}")), "dist");
    release("import optional").exits(1).says("fails in an empty folder").says("No module named 'optional'");
    let suite = sandbox.path("tests/s.test.toml");
    release(&format!("open({suite:?})")).exits(1).says("s.test.toml, which its users do not have");
    let builds = sandbox.path("target/xtask/backends/dist");
    release(&format!("LIBRARIES = {builds:?}")).exits(1).says("ops/__init__.py: it names");
    sandbox.write("xtask.toml", format!("{MANIFEST}imports = []"));
    release("import optional").exits(0).says("1 passed");
}
