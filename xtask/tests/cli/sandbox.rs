//! A throw-away project, and the tool's binary run inside it with a cleaned environment.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

pub const XTASK: &str = env!("CARGO_BIN_EXE_xtask");

pub struct Sandbox {
    pub root: PathBuf,
    folder: Arc<tempfile::TempDir>,
}

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// Keeps the logs that the output names.
    _folder: Option<Arc<tempfile::TempDir>>,
}

impl Sandbox {
    /// A folder without a manifest. Its name has a space, as users' folders do.
    pub fn empty() -> Sandbox {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("my project");
        fs::create_dir(&root).unwrap();
        Sandbox { root, folder: Arc::new(folder) }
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
        self.command_behind(&[], line)
    }

    /// The same, started by a program such as `env`.
    pub fn command_behind(&self, wrapper: &[&str], line: &str) -> Command {
        self.command_of(&[wrapper, &[XTASK]].concat(), line)
    }

    /// The same, with `words` in the place of the tool.
    pub fn command_of(&self, words: &[&str], line: &str) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).args(shlex::split(line).unwrap()).current_dir(&self.root).stdin(Stdio::null());
        for (name, _) in std::env::vars_os() {
            let ours =
                ["XTASK_", "TOSA_", "PYTEST_", "LIT_", "PYTHONDONTWRITEBYTECODE", "GITHUB_", "CLICOLOR", "NO_COLOR"];
            if ours.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        // As under the alias, also when something other than cargo has started these tests.
        command.env("CARGO", env!("CARGO"));
        command.env("XTASK_LOCK_DIR", self.root.with_file_name("locks"));
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        self.run_with(line, &[])
    }

    /// Starts the tool and returns at once. [`Outcome::of_child`] collects it.
    pub fn start(&self, line: &str) -> std::process::Child {
        self.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Waits until a case has written a whole line to this file.
    pub fn wait_for(&self, relative: &str) -> String {
        wait_until(relative, || fs::read_to_string(self.path(relative)).is_ok_and(|text| text.ends_with('\n')));
        self.read(relative)
    }

    pub fn run_with(&self, line: &str, variables: &[(&str, &str)]) -> Outcome {
        Outcome {
            _folder: Some(self.folder.clone()),
            ..Outcome::of(self.command(line).envs(variables.iter().copied()))
        }
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Outcome {
        Outcome::from(command.output().unwrap())
    }

    pub fn of_child(child: std::process::Child) -> Outcome {
        Outcome::from(child.wait_with_output().unwrap())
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

/// Reading the document of `test --json` and `list --json`. Ids are shown less the `tests/s::` that they all have.
impl Outcome {
    #[track_caller]
    pub fn cases(&self) -> Vec<Value> {
        self.json()["cases"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn ids(&self) -> Vec<String> {
        self.cases().iter().map(short_id).collect()
    }

    #[track_caller]
    pub fn case(&self, id: &str) -> Value {
        let found = self.cases().into_iter().find(|case| short_id(case) == id);
        found.unwrap_or_else(|| panic!("no case `{id}` among {:?}", self.ids()))
    }

    #[track_caller]
    pub fn reason(&self, id: &str) -> String {
        self.case(id)["reason"].as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn log(&self, id: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.case(id)["log"].as_str().unwrap()).unwrap()).into_owned()
    }

    /// Asserts every case's status, in order, as `id status`.
    #[track_caller]
    pub fn has(&self, expected: &[&str]) -> &Outcome {
        let actual: Vec<_> = self
            .cases()
            .iter()
            .map(|case| format!("{} {}", short_id(case), case["status"].as_str().unwrap()))
            .collect();
        assert_eq!(actual, expected, "\n{}", self.stderr);
        self
    }
}

fn short_id(case: &Value) -> String {
    case["id"].as_str().unwrap().trim_start_matches("tests/s::").to_owned()
}

/// Whether the process whose pid a test wrote down is still running.
pub fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn send_signal(child: &std::process::Child, signal: &str) {
    assert!(Command::new("bash").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap().success());
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Outcome {
        let text = |bytes| String::from_utf8(bytes).expect("the tool prints only UTF-8");
        Outcome {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
            _folder: None,
        }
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

/// Shell code that waits until a file exists. The limit only keeps a broken test from hanging.
pub fn await_file(name: &str) -> String {
    format!("until [ -e {name} ]; do [ $SECONDS -lt 120 ] || exit 1; sleep 0.01; done")
}

/// Shell code that fails if another copy starts in its folder within a second. For where no rendezvous is possible:
/// it never fails by chance, but misses an overlap if the other copy takes longer than that to start.
pub const WATCH_FOR_COMPANY: &str = "mkdir alone && sleep 1 && rmdir alone";
