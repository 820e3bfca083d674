//! The two output streams. Secrets are masked in all but raw bytes.
//! Colour follows the terminal and `NO_COLOR`, and a closed pipe is a normal end.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Mutex;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anstyle::{AnsiColor, Style};
use xtask_base::{Diagnostic, Error, IoContext, Progress, Result, Severity, locked, printable, secrets};

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NOTICE: Style = AnsiColor::Yellow.on_default().bold();
pub const DIM: Style = Style::new().dimmed();

/// The file that takes the place of stderr during [`logging_to`].
static LOG: Mutex<Option<File>> = Mutex::new(None);

/// Writes a result to stdout. Styles in it are dropped where they are not wanted.
pub fn out(text: impl AsRef<str>) -> Result<()> {
    out_raw(styled_for(&io::stdout(), text.as_ref()))
}

/// Writes bytes to stdout exactly as they are.
pub fn out_raw(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    finish_write(stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()))
}

pub fn out_path(path: &std::path::Path) -> Result<()> {
    out_raw([path.as_os_str().as_encoded_bytes(), b"\n"].concat())
}

/// Writes the one document of `--json`.
pub fn out_json(document: &impl serde::Serialize) -> Result<()> {
    match secrets::masked_json(document) {
        Some(masked) => out_masked_json(&masked),
        None => out_masked_json(document),
    }
}

/// The same for a document whose secrets are masked already.
pub fn out_masked_json(document: &impl serde::Serialize) -> Result<()> {
    let mut stdout = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let written = serde_json::to_writer(&mut stdout, document).map_err(io::Error::from);
    finish_write(written.and_then(|()| stdout.write_all(b"\n")).and_then(|()| stdout.flush()))
}

fn finish_write(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.cannot("write to", "standard output".as_ref()),
    }
}

/// Writes to stderr. If that fails there is nowhere left to say so.
pub fn err(text: impl AsRef<str>) {
    err_raw(styled_for(&io::stderr(), text.as_ref()).as_bytes());
}

/// Styles are stripped up front, so that the text goes out in one write and not in one for each styled piece.
fn styled_for<S: anstream::stream::RawStream>(stream: &S, text: &str) -> String {
    let text = &*secrets::mask(text);
    match anstream::AutoStream::choice(stream) {
        anstream::ColorChoice::Never => without_styles(text),
        _ => text.to_owned(),
    }
}

pub(crate) fn without_styles(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

pub fn err_raw(bytes: &[u8]) {
    if let Some(log) = &mut *locked(&LOG) {
        let _ = log.write_all(without_styles(&String::from_utf8_lossy(bytes)).as_bytes());
        return;
    }
    let _ = io::stderr().write_all(bytes);
}

/// Calls `work`, and sends to `log` what it would write to stderr.
pub fn logging_to<T>(log: File, work: impl FnOnce() -> T) -> T {
    *locked(&LOG) = Some(log);
    let result = work();
    *locked(&LOG) = None;
    result
}

/// A line of progress, such as `   Building simd`.
pub fn status(verb: &str, subject: impl AsRef<str>) {
    err(labelled(GOOD, verb, subject.as_ref()));
}

/// One line with a right-aligned label.
pub fn labelled(style: Style, label: &str, subject: &str) -> String {
    format!("{style}{label:>11}{style:#} {}\n", printable(subject))
}

/// The [`Progress`] that people see.
pub struct Console;

impl Progress for Console {
    fn status(&self, verb: &str, subject: &str) {
        status(verb, subject);
    }

    fn report(&self, diagnostic: &Diagnostic) {
        report(diagnostic);
    }
}

pub fn error(error: &Error) {
    report(&error.clone().into());
}

pub fn report(diagnostic: &Diagnostic) {
    err(render(diagnostic));
}

fn render(diagnostic: &Diagnostic) -> String {
    /// More than this of a span's text, or of its line, is not worth showing.
    const LONGEST_SHOWN: usize = 2000;
    let level = match diagnostic.severity {
        Severity::Warning => Level::WARNING,
        Severity::Error => Level::ERROR,
    };
    let clean = |text: &str| text.lines().map(printable).collect::<Vec<_>>().join("\n");
    let (title, details) = diagnostic.message.split_once('\n').unwrap_or((&diagnostic.message, ""));
    let mut group = Group::with_title(level.primary_title(printable(title)));
    if let Some(span) = diagnostic.span.as_ref().filter(|span| !span.source.text.is_empty()) {
        let span = span.on_its_own_line();
        let first_line = span.text().lines().next().unwrap_or("");
        let shown = span.slice(0..first_line.len().min(LONGEST_SHOWN));
        let snippet = Snippet::source(span.source.text.clone())
            .line_start(span.source.first_line)
            .path(span.source.path.display().to_string());
        group = group.element(snippet.annotation(AnnotationKind::Primary.span(shown.range())));
    }
    let mut text = Renderer::styled().render(&[group]) + "\n";
    if !details.is_empty() {
        text += &(clean(details) + "\n");
    }
    let help = AnsiColor::Cyan.on_default().bold();
    diagnostic.help.iter().fold(text, |text, line| format!("{text}{help}help{help:#}: {}\n", clean(line)))
}
