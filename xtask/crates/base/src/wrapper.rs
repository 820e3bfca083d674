//! Scripts that start a program with some words before the script's own arguments.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::diagnostics::{IoContext, Result};
use crate::files::{self, Stat};
use crate::words::shell_line;
use crate::work_dir::{Area, WorkDir};

pub struct Wrapper {
    /// Named by the script's text, so that runs which need different scripts can share a work folder.
    pub folder: PathBuf,
    pub path: PathBuf,
    text: String,
}

impl Wrapper {
    /// Names the file into which a wrapper writes as it starts, to show that it was not taken for data.
    pub const MARK: &str = "XTASK_WRAPPER_MARK";

    /// One that stands for a built program, which is the last of `words`.
    /// No loader sees a simulator's image, so it adds the program to the case's proof of load as the loader would.
    pub fn of_program(work: &WorkDir, name: impl AsRef<Path>, words: &[String]) -> Wrapper {
        let (mark, command) = (Wrapper::MARK, shell_line(words));
        let program = shell_line(&words[words.len().saturating_sub(1)..]);
        let trace = format!(r#"printf '%s:\tobject=%s [0]\n' $$ {program} >>"$LD_DEBUG_OUTPUT.launched.$$""#);
        let script = format!(
            "{{ [ -z \"${mark}\" ] || echo >\"${mark}\"; [ -n \"$XTASK_ROOT\" ] || echo >\"$0.ran\"; }} 2>/dev/null\n\
             {{ [ -z \"$LD_DEBUG_OUTPUT\" ] || {trace}; }} 2>/dev/null\n\
             exec {command} \"$@\""
        );
        Wrapper::of_script(work, name, &script)
    }

    /// Whether one of `wrappers` has started since the empty file `mark` was made.
    pub fn has_run<'w>(mut wrappers: impl Iterator<Item = &'w PathBuf>, mark: &Path) -> bool {
        let Some(mark) = Stat::of(mark) else { return false };
        // A wrapper whose environment has been cleared knows no mark, and writes beside itself.
        mark.size > 0
            || wrappers.any(|it| Stat::of(&it.with_added_extension("ran")).is_some_and(|it| it.changed >= mark.changed))
    }

    pub fn is_one(work: &WorkDir, path: &Path) -> bool {
        path.starts_with(work.path(Area::Launchers))
    }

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
