//! The one launcher: it starts a command with its exact environment, and says why when it cannot.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Mutex;

use xtask_base::{Environment, Result, files, locked, which};

use crate::foreground::run_in_foreground;
use crate::spawn::{Child, Spawn, Streams};

/// Where a command starts, and how its environment differs from the launcher's.
#[derive(Clone, Copy)]
pub struct Launch<'l> {
    pub env: &'l BTreeMap<String, String>,
    pub unset: &'l [String],
    pub cwd: &'l Path,
}

impl<'l> Launch<'l> {
    /// With the launcher's environment as it is.
    pub fn in_folder(cwd: &'l Path) -> Self {
        static UNCHANGED: BTreeMap<String, String> = BTreeMap::new();
        Launch { env: &UNCHANGED, unset: &[], cwd }
    }
}

/// The caller's environment, made ready once for thousands of starts.
pub struct Launcher<'e> {
    environment: &'e Environment,
    inherited: BTreeMap<&'e OsStr, CString>,
    /// The programs that were found on the caller's PATH, unless that depends on the working folder.
    programs: Option<Mutex<HashMap<String, PathBuf>>>,
}

fn entry(name: &[u8], value: &[u8]) -> CString {
    CString::new([name, b"=", value].concat()).unwrap_or_default()
}

impl<'e> Launcher<'e> {
    /// The variables for which `is_withheld` holds are not passed on.
    pub fn new(environment: &'e Environment, is_withheld: fn(&str) -> bool) -> Self {
        let kept =
            environment.variables.iter().filter(|(name, _)| *name != "PWD" && !name.to_str().is_some_and(is_withheld));
        let inherited =
            kept.map(|(name, value)| (name.as_os_str(), entry(name.as_encoded_bytes(), value.as_encoded_bytes())));
        let is_fixed = std::env::split_paths(environment.raw("PATH").unwrap_or_default()).all(|it| it.is_absolute());
        Launcher { environment, inherited: inherited.collect(), programs: is_fixed.then(Mutex::default) }
    }

    /// `mark` is one more `NAME=value`. The error is the reason why the command could not start.
    pub fn spawn(
        &self,
        words: &[String],
        launch: Launch<'_>,
        mark: Option<&str>,
        output: BorrowedFd<'_>,
        channel: Option<BorrowedFd<'_>>,
    ) -> Result<Child, String> {
        self.spawn_with(words, launch, mark, Streams { input: None, output, errors: output }, channel)
    }

    pub(crate) fn spawn_with(
        &self,
        words: &[String],
        launch: Launch<'_>,
        mark: Option<&str>,
        streams: Streams<'_>,
        channel: Option<BorrowedFd<'_>>,
    ) -> Result<Child, String> {
        let program = self.find_program(words.first().map_or("", String::as_str), launch)?;
        let mut own: Vec<CString> =
            launch.env.iter().map(|(name, value)| entry(name.as_bytes(), value.as_bytes())).collect();
        own.push(entry(b"PWD", launch.cwd.as_os_str().as_encoded_bytes()));
        own.extend(mark.and_then(|mark| CString::new(mark).ok()));
        let is_changed = |name: &str| launch.env.contains_key(name) || launch.unset.iter().any(|unset| unset == name);
        let inherited = self.inherited.iter().filter(|(name, _)| !name.to_str().is_some_and(is_changed));
        let environment: Vec<&CStr> = inherited.map(|(_, entry)| entry).chain(&own).map(CString::as_c_str).collect();
        let spawn =
            Spawn { program: &program, arguments: words, environment: &environment, cwd: launch.cwd, streams, channel };
        spawn.start().map_err(|error| explain(&error, &program, launch.cwd))
    }

    /// Runs a command at the terminal, whose streams it shares. The error is the reason why it could not start.
    #[expect(clippy::disallowed_methods, reason = "this is the one launcher")]
    pub fn run_at_terminal(&self, words: &[impl AsRef<OsStr>], launch: Launch<'_>) -> Result<ExitStatus, String> {
        let name = words[0].as_ref().to_string_lossy();
        let mut command = std::process::Command::new(self.find_program(&name, launch)?);
        command.args(&words[1..]).current_dir(launch.cwd).env_clear();
        let inherited =
            self.environment.variables.iter().filter(|(name, _)| self.inherited.contains_key(name.as_os_str()));
        command.envs(inherited);
        for name in launch.unset {
            command.env_remove(name);
        }
        command.envs(launch.env).env("PWD", launch.cwd);
        run_in_foreground(&mut command).map_err(|error| format!("cannot start `{name}`: {error}"))
    }

    pub fn find_program(&self, name: &str, launch: Launch<'_>) -> Result<PathBuf, String> {
        if name.contains('/') {
            return Ok(files::resolve(launch.cwd, name));
        }
        self.search_path(name, launch).ok_or_else(|| {
            let hint = if launch.cwd.join(name).is_file() {
                format!("; write `./{name}` for the file in the case's folder")
            } else if name.contains('=') {
                "; set variables with `env`".to_owned()
            } else {
                String::new()
            };
            format!("cannot start `{name}`: it is not found on PATH{hint}")
        })
    }

    /// Like a shell, this searches the caller's PATH once for each program.
    fn search_path(&self, name: &str, launch: Launch<'_>) -> Option<PathBuf> {
        if let Some(path) = launch.env.get("PATH") {
            return which(name, path.as_ref(), launch.cwd);
        }
        let search = || which(name, self.environment.raw("PATH").unwrap_or_default(), launch.cwd);
        let Some(programs) = &self.programs else { return search() };
        let mut programs = locked(programs);
        if !programs.contains_key(name) {
            programs.insert(name.to_owned(), search()?);
        }
        programs.get(name).cloned()
    }
}

fn explain(error: &io::Error, program: &Path, cwd: &Path) -> String {
    let cause = match error.kind() {
        _ if !cwd.is_dir() => format!("its working folder {} does not exist", cwd.display()),
        io::ErrorKind::NotFound if program.exists() => {
            "its interpreter was not found (check its `#!` line, and that it has no CRLF line ends)".to_owned()
        }
        io::ErrorKind::PermissionDenied if program.is_file() => format!("{error}; make it executable with `chmod +x`"),
        io::ErrorKind::WouldBlock => format!("{error}; raise the limit on processes (`ulimit -u`), or lower -j"),
        _ if error.raw_os_error() == Some(libc::ENOEXEC) => {
            format!("{error}; a script needs a `#!` line, and a foreign binary a `launcher`")
        }
        _ => error.to_string(),
    };
    format!("cannot start {}: {cause}", program.display())
}
