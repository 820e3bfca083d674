//! Starts a planned command with its exact environment, and says why when it cannot.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::check::{Finding, last_lines_in_full};
use crate::error::{IoContext, Result};
use crate::files;
use crate::load::{Environment, which};
use crate::plan::{Process, is_case_variable};
use crate::sys::{Child, Launch};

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
    pub fn new(environment: &'e Environment) -> Self {
        let kept = environment
            .variables
            .iter()
            .filter(|(name, _)| *name != "PWD" && !name.to_str().is_some_and(is_case_variable));
        let inherited =
            kept.map(|(name, value)| (name.as_os_str(), entry(name.as_encoded_bytes(), value.as_encoded_bytes())));
        let is_fixed = std::env::split_paths(environment.raw("PATH").unwrap_or_default()).all(|it| it.is_absolute());
        Launcher { environment, inherited: inherited.collect(), programs: is_fixed.then(Mutex::default) }
    }

    /// `mark` is one more `NAME=value`. The error is the reason why the command could not start.
    pub fn spawn(
        &self,
        words: &[String],
        process: &Process,
        mark: &str,
        output: BorrowedFd<'_>,
        channel: Option<BorrowedFd<'_>>,
    ) -> Result<Child, String> {
        let program = self.find_program(words, process)?;
        let mut own: Vec<CString> =
            process.env.iter().map(|(name, value)| entry(name.as_bytes(), value.as_bytes())).collect();
        own.extend([CString::new(mark).unwrap_or_default(), entry(b"PWD", process.cwd.as_os_str().as_encoded_bytes())]);
        let inherited = self.inherited.iter().filter(|(name, _)| {
            !name
                .to_str()
                .is_some_and(|name| process.env.contains_key(name) || process.unset.iter().any(|unset| unset == name))
        });
        let environment: Vec<&CStr> = inherited.map(|(_, entry)| entry).chain(&own).map(CString::as_c_str).collect();
        let launch = Launch {
            program: &program,
            arguments: words,
            environment: &environment,
            cwd: &process.cwd,
            output,
            channel,
        };
        launch.spawn().map_err(|error| explain(&error, &program, &process.cwd))
    }

    /// The same command for a person at the terminal, whose streams it shares.
    pub fn interactive(&self, words: &[String], process: &Process) -> Result<std::process::Command, String> {
        let mut command = std::process::Command::new(self.find_program(words, process)?);
        let inherited =
            self.environment.variables.iter().filter(|(name, _)| self.inherited.contains_key(name.as_os_str()));
        command.args(&words[1..]).current_dir(&process.cwd).env_clear().envs(inherited);
        process.unset.iter().for_each(|name| _ = command.env_remove(name));
        command.envs(&process.env).env("PWD", &process.cwd);
        Ok(command)
    }

    /// If a log ends with a complaint of the dynamic loader, what an audit of the case's libraries makes of it.
    pub fn explain_load_failure(&self, process: &Process, log: &Path) -> Vec<Finding> {
        const LINES_READ: usize = 200;
        let given = process.env.iter().filter(|(name, _)| *name == "XTASK_PLUGIN" || name.starts_with("XTASK_LIB_"));
        let libraries: Vec<PathBuf> = given.map(|(_, path)| path.into()).collect();
        let library_path =
            process.env.get("LD_LIBRARY_PATH").map(OsStr::new).or_else(|| self.environment.raw("LD_LIBRARY_PATH"));
        let library_path = Vec::from_iter(library_path.into_iter().flat_map(std::env::split_paths));
        let built = process.env.iter().find(|(name, _)| name.starts_with("XTASK_EXE_")).map(|(_, path)| path.into());
        let program = built.or_else(|| self.find_program(process.steps.last()?, process).ok()).unwrap_or_default();
        crate::audit::explain_load_failure(&last_lines_in_full(log, LINES_READ), &program, &libraries, &library_path)
    }

    fn find_program(&self, words: &[String], process: &Process) -> Result<PathBuf, String> {
        let missing = process.required_files.iter().find(|file| !file.exists());
        if let Some(obstacle) =
            process.obstacle.clone().or_else(|| missing.map(|file| format!("it requires the file {}", file.display())))
        {
            return Err(obstacle);
        }
        let name = words.first().map_or("", String::as_str);
        if name.contains('/') {
            return Ok(files::resolve(&process.cwd, name));
        }
        self.search_path(name, process).ok_or_else(|| {
            let hint = match () {
                () if process.cwd.join(name).is_file() => {
                    format!("; write `./{name}` for the file in the case's folder")
                }
                () if name.contains('=') => "; set variables with `env`".to_owned(),
                () => String::new(),
            };
            format!("cannot start `{name}`: it is not found on PATH{hint}")
        })
    }

    /// Like a shell, this searches the caller's PATH once for each program.
    fn search_path(&self, name: &str, process: &Process) -> Option<PathBuf> {
        if let Some(path) = process.env.get("PATH") {
            return which(name, path.as_ref(), &process.cwd);
        }
        let search = || which(name, self.environment.raw("PATH").unwrap_or_default(), &process.cwd);
        let Some(programs) = &self.programs else { return search() };
        let mut programs = programs.lock().unwrap_or_else(PoisonError::into_inner);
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
        _ if error.raw_os_error() == Some(libc::ENOEXEC) => {
            format!("{error}; a script needs a `#!` line, and a foreign binary a `launcher`")
        }
        _ => error.to_string(),
    };
    format!("cannot start {}: {cause}", program.display())
}

/// Makes the folders and files that a process expects to find.
pub fn lay_out(process: &Process) -> Result<()> {
    process.tmp.iter().try_for_each(|tmp| files::create_dir(tmp))?;
    process
        .folders
        .iter()
        .filter(|folder| !folder.is_dir())
        .try_for_each(|folder| files::create_ignored_dir(folder))?;
    if process.tmp.as_ref().is_some_and(|tmp| process.cwd != *tmp && process.cwd.starts_with(tmp)) {
        files::create_dir(&process.cwd)?;
    }
    for (path, contents) in &process.files {
        path.parent().into_iter().try_for_each(files::create_dir)?;
        std::fs::write(path, contents).cannot("write", path)?;
    }
    Ok(())
}
