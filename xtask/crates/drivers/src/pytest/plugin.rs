//! The Python that runs inside pytest, and its place in the work folder.

use std::path::PathBuf;
use std::sync::LazyLock;

use xtask_base::{Area, Result, WorkDir, files};

pub const SCRIPT_NAME: &str = "run_pytest.py";
const SCRIPT: &str = include_str!("pytest_plugin.py");

/// The package that the script imports.
const MODULES: &[(&str, &str)] = &[
    ("__init__.py", include_str!("xtask_pytest/__init__.py")),
    ("bytecode.py", include_str!("xtask_pytest/bytecode.py")),
    ("channel.py", include_str!("xtask_pytest/channel.py")),
    ("collection.py", include_str!("xtask_pytest/collection.py")),
    ("cover.py", include_str!("xtask_pytest/cover.py")),
    ("first_import.py", include_str!("xtask_pytest/first_import.py")),
    ("forker.py", include_str!("xtask_pytest/forker.py")),
    ("forking.py", include_str!("xtask_pytest/forking.py")),
    ("garbage.py", include_str!("xtask_pytest/garbage.py")),
    ("grouping.py", include_str!("xtask_pytest/grouping.py")),
    ("import_path.py", include_str!("xtask_pytest/import_path.py")),
    ("inputs.py", include_str!("xtask_pytest/inputs.py")),
    ("keys.py", include_str!("xtask_pytest/keys.py")),
    ("main.py", include_str!("xtask_pytest/main.py")),
    ("options.py", include_str!("xtask_pytest/options.py")),
    ("output.py", include_str!("xtask_pytest/output.py")),
    ("preload.py", include_str!("xtask_pytest/preload.py")),
    ("pyargs.py", include_str!("xtask_pytest/pyargs.py")),
    ("scratch.py", include_str!("xtask_pytest/scratch.py")),
    ("seeding.py", include_str!("xtask_pytest/seeding.py")),
    ("server.py", include_str!("xtask_pytest/server.py")),
    ("stacks.py", include_str!("xtask_pytest/stacks.py")),
    ("teardown.py", include_str!("xtask_pytest/teardown.py")),
    ("temporary.py", include_str!("xtask_pytest/temporary.py")),
    ("terminal.py", include_str!("xtask_pytest/terminal.py")),
    ("variables.py", include_str!("xtask_pytest/variables.py")),
    ("verdict.py", include_str!("xtask_pytest/verdict.py")),
    ("worker.py", include_str!("xtask_pytest/worker.py")),
];

/// Named by its contents, so that two releases can share a work folder.
pub fn script_path(work: &WorkDir) -> PathBuf {
    static HASH: LazyLock<String> = LazyLock::new(|| {
        let texts: String = MODULES.iter().map(|(_, text)| *text).collect();
        files::short_hash(texts + SCRIPT)
    });
    work.path(Area::Pytest).join(&*HASH).join(SCRIPT_NAME)
}

pub fn install_plugin(work: &WorkDir) -> Result<()> {
    let script = script_path(work);
    if script.is_file() {
        return Ok(());
    }
    let package = script.with_file_name("xtask_pytest");
    files::create_dir(&package)?;
    for (name, text) in MODULES {
        files::write_atomically(&package.join(name), text)?;
    }
    // Last, so that a killed run leaves no script without its package.
    files::write_atomically(&script, SCRIPT)
}
