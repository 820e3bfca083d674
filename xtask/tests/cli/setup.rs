use std::process::Command;

use crate::sandbox::{Outcome, Sandbox};
use crate::tools;

const MAKE_WHEEL: &str = r#"
import sys, zipfile
name, version = sys.argv[1:]
info = f"{name}-{version}.dist-info"
with zipfile.ZipFile(f"{name}-{version}-py3-none-any.whl", "w") as wheel:
    wheel.writestr(f"{name}/__init__.py", f"VERSION = {version}")
    wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr(f"{info}/RECORD", "")
"#;
const VENV_PYTHON: &str = "target/xtask/venvs/kit/bin/python";

/// An SDK that is installed from wheels in the root, by way of `requirements.txt`.
fn project() -> Sandbox {
    let pip = "['--no-index', '--find-links', '%{root}', '-r', 'requirements.txt']";
    let sandbox = Sandbox::project(&format!("[sdk.kit]\npython = 'tinykit'\npip = {pip}\n[sdk.manual]\nenv = 'M'"), "");
    for version in ["1", "2"] {
        python(&sandbox, tools::python(), &["-c", MAKE_WHEEL, "tinykit", version]);
    }
    sandbox.write("requirements.txt", "tinykit==1");
    sandbox
}

fn python(sandbox: &Sandbox, program: &str, arguments: &[&str]) -> String {
    Outcome::of(Command::new(sandbox.path(program)).args(arguments).current_dir(&sandbox.root)).exits(0).stdout.clone()
}

#[test]
fn a_venv_is_made_once_and_again_when_its_requirements_change() {
    let sandbox = project();
    sandbox.run("locate kit").exits(1).says("cargo xtask setup kit");
    sandbox.run("setup").exits(0).says("Installing").says("Installed kit");
    let package = sandbox.run("locate kit").exits(0).stdout.trim().to_owned();
    assert!(package.contains("venvs/kit/") && sandbox.path(package).join("__pycache__").is_dir());
    assert_eq!(sandbox.run("setup kit --offline --json").exits(0).json()["sdks"][0]["status"], "fresh");

    sandbox.write("requirements.txt", "tinykit==2").run("locate kit").exits(1).says("out of date");
    sandbox.write("tests/s.test.toml", "[[test]]\nname = 't'\nuses = ['kit']\nrun = 'true'");
    sandbox.run("test").exits(4).says("the SDK `kit` is out of date").says("setup kit");
    sandbox.run("setup kit").exits(0);
    assert_eq!(python(&sandbox, VENV_PYTHON, &["-c", "import tinykit; print(tinykit.VERSION)"]), "2\n");
}

#[test]
fn an_unfinished_venv_does_not_count() {
    let sandbox = project();
    sandbox.write("xtask.toml", sandbox.read("xtask.toml").replace("python =", "contains = ['include']\npython ="));
    sandbox.run("setup kit").exits(4).says("has no `include`");
    // The package is there, as after an interrupt at the last moment.
    python(&sandbox, VENV_PYTHON, &["-c", "import tinykit"]);
    sandbox.write("xtask.toml", sandbox.read("xtask.toml").replace("contains = ['include']\n", ""));
    sandbox.run("locate kit").exits(1);
    sandbox.write("requirements.txt", "tinykit==3").run("setup kit").exits(4).says("tinykit==3").says("kit.log");
}

#[test]
fn a_base_lends_its_packages_even_when_it_is_a_venv() {
    let sandbox = project();
    python(&sandbox, tools::python(), &["-m", "venv", "--without-pip", "base"]);
    let site = python(&sandbox, "base/bin/python", &["-c", "import site; print(site.getsitepackages()[0])"]);
    sandbox.write(&format!("{}/lent.py", site.trim()), "");
    sandbox.run("setup kit --base base/bin/python").exits(0);
    python(&sandbox, VENV_PYTHON, &["-c", "import lent, tinykit"]);
    sandbox.run("setup kit").exits(0).says("Fresh");
}

#[test]
fn what_cannot_be_set_up_is_explained() {
    let sandbox = project();
    sandbox.run("setup kti").exits(2).says("did you mean `kit`?");
    sandbox.run("setup manual").exits(2).says("no `pip`").says("set M");
    sandbox.run("setup kit --base no/python").exits(4).says("not a program");
    sandbox.run("setup kit --offline").exits(4).says("requirements.txt");
    assert!(!sandbox.path("target").exists());
}
