//! The Python that runs inside lit, and our `FileCheck`, in the work folder.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use xtask_base::{Area, IoContext, Result, WorkDir, files, shell_line};

const SCRIPT: &str = include_str!("run_lit.py");

/// The package that the script imports.
const MODULES: &[(&str, &str)] = &[
    ("__init__.py", include_str!("xtask_lit/__init__.py")),
    ("discovery.py", include_str!("xtask_lit/discovery.py")),
    ("environment.py", include_str!("xtask_lit/environment.py")),
    ("flags.py", include_str!("xtask_lit/flags.py")),
    ("main.py", include_str!("xtask_lit/main.py")),
    ("report.py", include_str!("xtask_lit/report.py")),
    ("scratch.py", include_str!("xtask_lit/scratch.py")),
    ("server.py", include_str!("xtask_lit/server.py")),
    ("transcript.py", include_str!("xtask_lit/transcript.py")),
    ("verdict.py", include_str!("xtask_lit/verdict.py")),
];

/// Named by its contents and by this program's place, so that two copies of it can share a work folder.
fn folder(work: &WorkDir) -> PathBuf {
    static HASH: LazyLock<String> = LazyLock::new(|| {
        let texts: String = MODULES.iter().map(|(_, text)| *text).collect();
        files::short_hash(texts + SCRIPT + &std::env::current_exe().unwrap_or_default().to_string_lossy())
    });
    work.path(Area::Lit).join(&*HASH)
}

pub fn script_path(work: &WorkDir) -> PathBuf {
    folder(work).join("run_lit.py")
}

pub fn filecheck_folder(work: &WorkDir) -> PathBuf {
    folder(work).join("bin")
}

pub fn install(work: &WorkDir) -> Result<()> {
    if script_path(work).is_file() {
        return Ok(());
    }
    let package = folder(work).join("xtask_lit");
    files::create_dir(&package)?;
    for (name, text) in MODULES {
        files::write_atomically(&package.join(name), text)?;
    }
    write_filecheck(&filecheck_folder(work).join("FileCheck"))?;
    // Last, so that a killed run leaves no script without the rest.
    files::write_atomically(&script_path(work), SCRIPT)
}

/// Not a link: an xtask that has commands of its own does not look at the name that it is called by.
fn write_filecheck(path: &Path) -> Result<()> {
    let program = std::env::current_exe().cannot("find", Path::new("this program"))?;
    let script = format!("#!/bin/sh\nexec {} filecheck \"$@\"\n", shell_line(&[program.display().to_string()]));
    files::create_parent(path)?;
    let written = files::replace(path, |file| {
        file.set_permissions(std::fs::Permissions::from_mode(0o755))?;
        file.write_all(script.as_bytes())
    });
    written.cannot("write", path)
}
