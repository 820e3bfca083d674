//! A throw-away project, and the tool's binary run inside it with a cleaned environment.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const XTASK: &str = env!("CARGO_BIN_EXE_xtask");

pub struct Sandbox {
    pub root: PathBuf,
    _folder: tempfile::TempDir,
}

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// A folder without a manifest. Its name has a space, as users' folders do.
    pub fn empty() -> Sandbox {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("my project");
        fs::create_dir(&root).unwrap();
        Sandbox { root, _folder: folder }
    }

    /// A project with this manifest, and with `suite` as `tests/s.test.toml`.
    pub fn project(manifest: &str, suite: &str) -> Sandbox {
        let sandbox = Sandbox::empty();
        sandbox.write("xtask.toml", manifest).write("tests/s.test.toml", suite);
        sandbox
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) -> &Sandbox {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn write_script(&self, relative: &str, body: &str) -> &Sandbox {
        // A child writes it: a descriptor open here could leak into another test's fork and make the file "busy".
        self.write(&format!("{relative}.text"), format!("#!/bin/bash\n{body}\n"));
        let (draft, path) = (self.path(format!("{relative}.text")), self.path(relative));
        assert!(Command::new("cp").arg(&draft).arg(&path).status().unwrap().success());
        fs::remove_file(draft).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap()).into_owned()
    }

    /// The tool with `line` split like a shell's words.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(XTASK);
        command.args(shlex::split(line).unwrap()).current_dir(&self.root).stdin(Stdio::null());
        for (name, _) in std::env::vars_os() {
            let ours = ["XTASK_", "TOSA_", "PYTEST_", "GITHUB_", "CLICOLOR", "NO_COLOR"];
            if ours.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env("XTASK_LOCK_DIR", self.root.with_file_name("locks"));
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    pub fn run_with(&self, line: &str, variables: &[(&str, &str)]) -> Outcome {
        Outcome::of(self.command(line).envs(variables.iter().copied()))
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Outcome {
        Outcome::from(command.output().unwrap())
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Outcome {
        assert_eq!(self.code, code, "\n{}{}", self.stderr, self.stdout);
        self
    }

    /// Asserts that stdout or stderr has `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Outcome {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in:\n{}{}",
            self.stderr,
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Outcome {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "`{text}` in:\n{}{}",
            self.stderr,
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}{}", self.stderr, self.stdout))
    }
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Outcome {
        let text = |bytes| String::from_utf8(bytes).expect("the tool prints only UTF-8");
        Outcome { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

/// Waits for something that another process does. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
