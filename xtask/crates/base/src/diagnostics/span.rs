//! Users' text files, and places in them for errors to point at.

use std::fmt;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::diagnostic::Diagnostic;
use super::error::{Error, IoContext, Result};
use crate::text::{count_lines, line_around};

const LARGEST_FILE_MIB: u64 = 64;

pub struct Source {
    /// Absolute for a file; a label such as `-E` for text from the command line.
    pub path: PathBuf,
    pub text: String,
    /// The number of the first line of `text` in its file.
    pub first_line: usize,
}

/// A stretch of a [`Source`].
#[derive(Clone)]
pub struct Span {
    pub source: Arc<Source>,
    start: u32,
    end: u32,
}

impl Span {
    /// Reads a whole UTF-8 file, less its BOM and with LF line ends.
    pub fn read(path: &Path) -> Result<Span> {
        let limit = LARGEST_FILE_MIB << 20;
        let metadata = path.metadata().cannot("read", path)?;
        if !metadata.is_file() {
            return Err(Error::usage(format!("cannot read {}: it is not a regular file", path.display())));
        }
        if metadata.len() > limit {
            let error = Error::usage(format!("{} is over the limit of {LARGEST_FILE_MIB} MiB", path.display()));
            return Err(error.help("split it"));
        }
        let bytes = std::fs::read(path).cannot("read", path)?;
        let not_text = |offset: usize| {
            let place = format!("{}:{}", path.display(), 1 + count_lines(&bytes[..offset]));
            let error = Error::usage(format!("{place}: the file is not UTF-8 text (UTF-16 or a legacy encoding?)"));
            error.help("save it as UTF-8")
        };
        let text = std::str::from_utf8(&bytes).map_err(|error| not_text(error.valid_up_to()))?;
        if let Some(offset) = text.find('\0') {
            return Err(not_text(offset));
        }
        Ok(Span::of(path, text.trim_start_matches('\u{feff}').replace("\r\n", "\n")))
    }

    /// Like [`Span::read`], where an absent file is an empty one.
    pub fn read_or_empty(path: &Path) -> Result<Span> {
        if path.symlink_metadata().is_ok() { Span::read(path) } else { Ok(Span::of(path, "")) }
    }

    /// The whole of `text`.
    pub fn of(path: impl Into<PathBuf>, text: impl Into<String>) -> Span {
        Span::of_line(path, 1, text.into())
    }

    /// The whole of `text`, which starts on the line `first_line` of its file.
    pub fn of_line(path: impl Into<PathBuf>, first_line: usize, text: String) -> Span {
        Span { start: 0, end: text.len() as u32, source: Arc::new(Source { path: path.into(), text, first_line }) }
    }

    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.range()]
    }

    /// The folder that relative paths written here start from.
    pub fn folder(&self) -> &Path {
        self.source.path.parent().unwrap_or(Path::new(""))
    }

    /// A part of this span, by offsets from its start.
    pub fn slice(&self, part: Range<usize>) -> Span {
        let place = |offset: usize| self.start + self.text().floor_char_boundary(offset) as u32;
        Span { source: self.source.clone(), start: place(part.start), end: place(part.end) }
    }

    /// Where `text` stands in this span, or the whole span when escapes hide it.
    pub fn find(&self, text: &str) -> Span {
        match self.text().find(text) {
            Some(start) => self.slice(start..start + text.len()),
            None => self.clone(),
        }
    }

    pub fn line(&self) -> usize {
        self.source.first_line + count_lines(&self.source.text.as_bytes()[..self.start as usize]) as usize
    }

    /// The same place in a source of only its first line, which is quick to show however long the file is.
    pub fn on_its_own_line(&self) -> Span {
        let line = line_around(self.source.text.as_bytes(), self.start as usize);
        let text = self.source.text[line.clone()].to_owned();
        Span::of_line(&self.source.path, self.line(), text)
            .slice(self.range().start - line.start..self.range().end - line.start)
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::usage(message).at(self)
    }

    pub fn warning(&self, message: impl Into<String>) -> Diagnostic {
        self.error(message).into_warning()
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.source.path.display(), self.line())
    }
}

/// A value and the place where it was written.
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: fmt::Display> fmt::Display for Spanned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
