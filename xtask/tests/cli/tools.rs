//! The outside programs that tests need, found or installed once for all sandboxes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::sandbox::{Outcome, Sandbox};

fn find(program: &str, path: &str) -> Option<PathBuf> {
    std::env::split_paths(path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// A value for PATH that has `cmake` and `ctest`: the machine's, else the wheels that the tool installs.
pub fn path_with_cmake() -> String {
    let path = std::env::var("PATH").unwrap();
    if find("cmake", &path).is_some() { path } else { path_with_pinned_cmake() }
}

/// A value for PATH that has those wheels first, for a test that needs a new CMake, or Ninja.
pub fn path_with_pinned_cmake() -> String {
    let (bin, path) = (pinned_cmake().parent().unwrap(), std::env::var("PATH").unwrap());
    format!("{}:{}:{path}", bin.display(), bin.join("../../../bin").canonicalize().unwrap().display())
}

pub fn pinned_cmake() -> &'static Path {
    static CMAKE: OnceLock<PathBuf> = OnceLock::new();
    CMAKE.get_or_init(|| {
        let work = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cmake");
        let sandbox = Sandbox::project("[backend.any]\nsource = '.'", "");
        // `setup` installs it only where PATH has none.
        let bin = sandbox.write_script("bin/python3", &format!("exec '{}' \"$@\"", python())).path("bin");
        let setup =
            sandbox.run_with("setup", &[("XTASK_OUT_DIR", work.to_str().unwrap()), ("PATH", bin.to_str().unwrap())]);
        setup.exits(0).stderr.lines().find_map(|line| line.split_once("Using ")).unwrap().1.into()
    })
}

/// A program on [`path_with_cmake`].
pub fn program(name: &str) -> PathBuf {
    find(name, &path_with_cmake()).unwrap_or_else(|| panic!("the tests need {name} on PATH"))
}

/// The interpreter itself. `python3` may be a version manager's slow shim.
pub fn python() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    PYTHON.get_or_init(|| {
        let asked = Outcome::of(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]));
        asked.exits(0).stdout.trim().to_owned()
    })
}

/// Makes a program `name` that counts its starts, then becomes `real`.
/// Returns a value for PATH that has it first.
pub fn count_starts(sandbox: &Sandbox, name: &str, real: impl AsRef<Path>) -> String {
    let log = sandbox.path(format!(".{name}.starts"));
    fs::write(&log, "").unwrap();
    let body = format!("echo >> '{}'\nexec '{}' \"$@\"", log.display(), real.as_ref().display());
    sandbox.write_script(&format!(".bin/{name}"), &body);
    format!("{}:{}", sandbox.path(".bin").display(), path_with_cmake())
}

/// How often the program of [`count_starts`] has started.
pub fn starts(sandbox: &Sandbox, name: &str) -> usize {
    sandbox.read(format!(".{name}.starts")).lines().count()
}

/// Whether `XTASK_TEST_OLDEST` asks for the oldest pytest and lit that the manual claims, in place of the usual ones.
pub fn tests_oldest() -> bool {
    std::env::var_os("XTASK_TEST_OLDEST").is_some()
}

/// An interpreter that has pytest, two of its plugins and NumPy.
pub fn python_with_pytest() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    let (name, version) = if tests_oldest() { ("oldest-pytest", "7.0.0") } else { ("pytest", "9.2.0") };
    let packages = format!("'pytest=={version}', 'pytest-cov==7.1.0', 'pytest-xdist==3.9.0', 'numpy==2.4.6'");
    PYTHON.get_or_init(|| venv(name, &packages))
}

/// An interpreter that has pytest-forked, and the older pytest that it needs.
pub fn python_with_pytest_forked() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    PYTHON.get_or_init(|| venv("pytest-forked", "'pytest==8.4.2', 'pytest-forked==1.7.5'"))
}

/// An interpreter that has lit, and psutil for lit's own timeouts.
pub fn python_with_lit() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    let (name, version) = if tests_oldest() { ("oldest-lit", "15.0.0") } else { ("lit", "23.1.8") };
    PYTHON.get_or_init(|| venv(name, &format!("'lit=={version}', 'psutil==7.2.2'")))
}

/// The same with the lit that many projects pin, whose insides differ.
pub fn python_with_old_lit() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    if tests_oldest() {
        return python_with_lit();
    }
    PYTHON.get_or_init(|| venv("old-lit", "'lit==18.1.8', 'psutil==7.2.2'"))
}

/// An interpreter that has plugins which order tests or expect xdist's controller, and no xdist.
pub fn python_with_ordering_plugins() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    let packages = "'pytest==8.4.2', 'pytest-dependency==0.6.1', 'pytest-order==1.3.0', 'pytest-randomly==3.16.0'";
    PYTHON.get_or_init(|| venv("pytest-ordering", packages))
}

/// An interpreter that has the samples' nvcc.
pub fn python_with_nvcc() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    let pins =
        include_str!("../../../xtask.toml").lines().filter(|line| line.contains("\"nvidia-") && line.contains("=="));
    PYTHON.get_or_init(|| venv("nvcc", &pins.collect::<String>()))
}

/// An interpreter that has the libraries with which people write tensors.
pub fn python_with_tensors() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    PYTHON.get_or_init(|| venv("tensors", "'numpy==2.4.6', 'ml_dtypes==0.7.0', 'safetensors==0.8.0'"))
}

/// An interpreter that can build Python packages and release their wheels.
pub fn python_with_build_backends() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    let packages =
        "'scikit-build-core==1.2.1', 'setuptools==80.9.0', 'auditwheel==6.8.2', 'patchelf==0.19.3.0', 'pytest==9.2.0'";
    PYTHON.get_or_init(|| venv("build-backends", packages))
}

/// An interpreter that can build packages with Meson and with Cargo.
pub fn python_with_meson_and_maturin() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    let packages = "'meson-python==0.22.1', 'meson==1.13.1', 'ninja==1.13.2', 'patchelf==0.19.3.0', 'maturin==1.17.3'";
    PYTHON.get_or_init(|| venv("meson-and-maturin", packages))
}

/// An interpreter with the programs that make and read coverage files.
pub fn python_with_gcovr() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    PYTHON.get_or_init(|| venv("gcovr", "'gcovr==8.9', 'diff-cover==12.1.0'"))
}

/// The interpreter of a venv that `setup` makes once.
fn venv(name: &str, packages: &str) -> String {
    let work = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let sandbox = Sandbox::project(&format!("sdk.pytest.pip = [{packages}]"), "");
    let variables = [("XTASK_OUT_DIR", work.to_str().unwrap())];
    sandbox.run_with("setup pytest", &variables).exits(0);
    format!("{}/bin/python", sandbox.run_with("locate pytest", &variables).exits(0).stdout.trim())
}
