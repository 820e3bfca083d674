//! The one error type, and the exit codes that scripts depend on.

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use super::diagnostic::{Diagnostic, Severity};
use super::span::Span;

/// What people type to start this tool, for hints. An installed binary has no `cargo xtask` alias.
pub fn program() -> &'static str {
    static PROGRAM: LazyLock<String> = LazyLock::new(|| {
        let typed = std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
        // The alias starts it by its path, and so does whoever has it in a venv. Only cargo sets this variable.
        let is_alias = typed.contains('/') && std::env::var_os("CARGO").is_some();
        if is_alias || typed.is_empty() { "cargo xtask".to_owned() } else { typed }
    });
    &PROGRAM
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// A test, check, comparison or policy failed.
    Failed = 1,
    /// Bad usage, a bad manifest or suite, or a file that cannot be read or written.
    Usage = 2,
    Build = 3,
    /// Something required is not on this machine.
    Missing = 4,
    NoCases = 5,
    Interrupted = 130,
}

impl Exit {
    pub fn success_if(succeeded: bool) -> Exit {
        if succeeded { Exit::Success } else { Exit::Failed }
    }
}

impl From<Exit> for i32 {
    fn from(exit: Exit) -> i32 {
        exit as i32
    }
}

/// What went wrong, where, and how to fix it. It ends the command with `exit`.
#[derive(Clone, Debug)]
pub struct Error {
    pub exit: Exit,
    pub message: String,
    pub span: Option<Span>,
    pub help: Vec<String>,
}

impl Error {
    pub fn new(exit: Exit, message: impl Into<String>) -> Error {
        Error { exit, message: message.into(), span: None, help: Vec::new() }
    }

    pub fn usage(message: impl Into<String>) -> Error {
        Error::new(Exit::Usage, message)
    }

    pub fn missing(message: impl Into<String>) -> Error {
        Error::new(Exit::Missing, message)
    }

    /// An unknown name, with the nearest known spelling or else the known ones.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Error {
        const MOST_LISTED: usize = 40;
        let known: Vec<S> = known.into_iter().collect();
        let mut known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
        known.sort_unstable();
        known.dedup();
        let help = match nearest(name, known.iter().copied()) {
            Some(spelling) => format!("did you mean `{spelling}`?"),
            None if known.is_empty() => format!("no {what} is defined"),
            None if known.len() > MOST_LISTED => format!("known: {}, …", known[..MOST_LISTED].join(", ")),
            None => format!("known: {}", known.join(", ")),
        };
        Error::usage(format!("unknown {what} `{name}`")).help(help)
    }

    /// Points at a place, unless the error has a more exact one already.
    pub fn at(mut self, span: &Span) -> Error {
        self.span.get_or_insert_with(|| span.clone());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Error {
        self.help.push(help.into());
        self
    }

    pub fn exit(self, exit: Exit) -> Error {
        Error { exit, ..self }
    }

    pub fn into_warning(self) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..self.into() }
    }
}

/// The form without a source excerpt, for a case's `reason`.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Diagnostic::from(self.clone()).fmt(f)
    }
}

/// The known spelling that `name` is most likely a slip for.
pub fn nearest<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    const LONGEST_COMPARED: usize = 200;
    if name.len() > LONGEST_COMPARED {
        return None;
    }
    let name = name.to_lowercase();
    known
        .into_iter()
        .map(|spelling| (strsim::osa_distance(&name, &spelling.to_lowercase()), spelling))
        .filter(|(distance, spelling)| *distance <= name.len().max(spelling.len()).div_ceil(3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, spelling)| spelling)
}

pub trait IoContext<T> {
    /// Names the action and the path: "cannot `action` `path`: cause".
    fn cannot(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            let cause: io::Error = cause.into();
            let error = Error::usage(format!("cannot {action} {}: {cause}", path.display()));
            match cause.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    error.help("the disk is full: free some space, or point XTASK_OUT_DIR at another disk")
                }
                _ => error,
            }
        })
    }
}
