//! Finds and starts a test's program as CTest does.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use xtask_base::{Environment, files, which};
use xtask_model::Process;

use super::Detail;

/// CTest starts tests with `execvp`, which gives a script without a `#!` line to `sh`.
pub fn add_shell(words: &mut Vec<String>) {
    if words.first().is_some_and(|program| is_bare_script(Path::new(program))) {
        words.insert(0, "/bin/sh".to_owned());
    }
}

/// `execvp` gives a foreign binary to `sh` too. We do not, since the shell's failure could pass for the test's.
fn is_bare_script(program: &Path) -> bool {
    let mut start = Vec::new();
    if !files::is_executable(program) {
        return false;
    }
    if File::open(program).and_then(|file| file.take(128).read_to_end(&mut start)).is_err() {
        return false;
    }
    let first_line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
    !first_line.starts_with(b"#!") && !first_line.starts_with(b"\x7fELF") && !first_line.contains(&0)
}

/// Looks again for a program that was missing from the listing, and has that done anew before each attempt.
pub fn find_late(detail: &Detail, inherited: &Environment, process: &mut Process) {
    process.is_tentative = true;
    let name = detail.words.first().map_or("", String::as_str);
    // The test's own ENVIRONMENT has no say in this.
    let search_path = process.env.get("PATH").map(AsRef::as_ref).or(inherited.raw("PATH")).unwrap_or_default();
    let mut program = places(name, &detail.cwd, &detail.configuration).into_iter().find(|path| path.is_file());
    if program.is_none() && !name.contains('/') {
        program = which(name, search_path, &detail.cwd);
    }
    let Some(program) = program else {
        let advice = "if `cmake_targets` is set, add the one that builds it";
        let reason = format!("CTest cannot find its executable {name}");
        process.obstacle = Some(format!("{}; {advice}", reason.trim_end()));
        return;
    };
    let mut words = vec![program.display().to_string()];
    words.extend(detail.words.iter().skip(1).cloned());
    add_shell(&mut words);
    process.steps = vec![words];
}

/// Where CTest looks before it tries PATH.
fn places(name: &str, cwd: &Path, configuration: &str) -> [PathBuf; 3] {
    let (folder, file) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
    [name.to_owned(), format!("{folder}{configuration}/{file}"), format!("{configuration}/{name}")]
        .map(|path| cwd.join(path))
}
