//! Scripts that start a program with some words before the script's own arguments.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::diagnostics::{IoContext, Result};
use crate::files;
use crate::words::shell_line;
use crate::work_dir::{Area, WorkDir};

pub struct Wrapper {
    /// Named by the script's text, so that runs which need different scripts can share a work folder.
    pub folder: PathBuf,
    pub path: PathBuf,
    text: String,
}

impl Wrapper {
    pub fn new(work: &WorkDir, name: impl AsRef<Path>, words: &[String]) -> Wrapper {
        Wrapper::of_script(work, name, &format!("exec {} \"$@\"", shell_line(words)))
    }

    pub fn of_script(work: &WorkDir, name: impl AsRef<Path>, script: &str) -> Wrapper {
        let text = format!("#!/bin/sh\n{script}\n");
        let folder = work.path(Area::Launchers).join(files::short_hash(&text));
        Wrapper { path: folder.join(name), folder, text }
    }

    pub fn write(&self) -> Result<()> {
        if files::is_executable(&self.path) {
            return Ok(());
        }
        files::create_dir(&self.folder)?;
        let written = files::replace(&self.path, |file| {
            file.set_permissions(std::fs::Permissions::from_mode(0o755))?;
            file.write_all(self.text.as_bytes())
        });
        written.cannot("write", &self.path)
    }
}
