//! Something to tell the user that does not end the command, and the way to tell it.

use std::fmt;

use super::error::Error;
use super::span::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub span: Option<Span>,
    pub help: Vec<String>,
}

impl Diagnostic {
    pub fn warning(message: impl Into<String>) -> Diagnostic {
        Error::usage(message).into_warning()
    }

    pub fn error(message: impl Into<String>) -> Diagnostic {
        Error::usage(message).into()
    }

    pub fn help(mut self, help: impl Into<String>) -> Diagnostic {
        self.help.push(help.into());
        self
    }
}

impl From<Error> for Diagnostic {
    fn from(Error { exit: _, message, span, help }: Error) -> Diagnostic {
        Diagnostic { severity: Severity::Error, message, span, help }
    }
}

/// The form without a source excerpt, for stored results.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        for help in &self.help {
            write!(f, "; {help}")?;
        }
        Ok(())
    }
}

/// Hears of work as it happens, for the crates that print nothing themselves.
pub trait Progress: Sync {
    /// A step that begins or ends, such as `Building simd`.
    fn status(&self, verb: &str, subject: &str);

    fn report(&self, diagnostic: &Diagnostic);
}
