//! A launcher that says where the program and its arguments go, as a simulator's command line has to.

use xtask_base::{Error, Result, Span, files, shell_line};

use crate::syntax::{Kind, Placeholder, Values};

/// These stand for the two placeholders until there is a command. No real word can hold a NUL.
const PROGRAM: &str = "\0program\0";
const ARGUMENTS: &str = "\0arguments\0";

const SPLITS_AGAIN: &str = "joins the arguments, and the program would split them differently";
const TAKES_NONE: &str = "has no %{arguments}, so the program would not get them";

/// The values of a launcher's placeholders.
pub struct InLauncher<'v>(pub &'v dyn Values);

impl Values for InLauncher<'_> {
    fn value(&self, placeholder: &Placeholder, span: &Span) -> Result<String> {
        match placeholder.kind {
            Kind::Program => Ok(PROGRAM.to_owned()),
            Kind::Arguments => Ok(ARGUMENTS.to_owned()),
            _ => self.0.value(placeholder, span),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct LauncherLine {
    pub words: Vec<String>,
}

impl LauncherLine {
    /// `words` have been filled in by [`InLauncher`], and `span` is where they were written.
    pub fn new(mut words: Vec<String>, span: &Span) -> Result<LauncherLine> {
        if let Some(first) = words.first_mut().filter(|first| first.contains('/') && !first.starts_with(PROGRAM)) {
            *first = files::resolve(span.folder(), &first).display().to_string();
        }
        let line = LauncherLine { words };
        if line.has(ARGUMENTS) && !line.has(PROGRAM) {
            let error = span.error("this launcher has `%{arguments}`, but no `%{program}`");
            return Err(error.help("say where the program goes, as in `-kernel %{program}`"));
        }
        Ok(line)
    }

    fn has(&self, marker: &str) -> bool {
        self.words.iter().any(|word| word.contains(marker))
    }

    /// Otherwise its words simply go before the command.
    pub fn places_program(&self) -> bool {
        self.has(PROGRAM)
    }

    pub fn takes_arguments(&self) -> bool {
        self.has(ARGUMENTS)
    }

    pub fn command(&self, program: &str, arguments: &[String]) -> Result<Vec<String>> {
        if self.takes_arguments() {
            // A simulator puts the program's path before the arguments, in the same string.
            check_arguments("the launcher", true, &[program.to_owned()])?;
        }
        check_arguments("the launcher", self.takes_arguments(), arguments)?;
        Ok(self.fill(program, arguments))
    }

    pub(crate) fn fill(&self, program: &str, arguments: &[String]) -> Vec<String> {
        let joined = arguments.join(" ");
        self.words.iter().map(|word| word.replace(PROGRAM, program).replace(ARGUMENTS, &joined)).collect()
    }

    /// Shell text that does what [`LauncherLine::command`] does, for the program `$1` and the arguments after it.
    pub fn script(&self) -> String {
        let refuse = |why| {
            format!("printf 'launcher: cannot execute with `%s`: the launcher %s\\n' \"$word\" '{why}' >&2; exit 126")
        };
        let check = if self.has(ARGUMENTS) {
            let unsafe_word = r#"'' | *[[:space:]\"\'\\]*"#;
            format!(
                "for word in \"$program\" \"$@\"; do case $word in {unsafe_word}) {};; esac; done",
                refuse(SPLITS_AGAIN)
            )
        } else {
            format!("for word; do {}; done", refuse(TAKES_NONE))
        };
        let mut command = String::new();
        for word in &self.words {
            let quoted = format!("'{}'", word.replace('\'', r"'\''"));
            command += " ";
            command += &quoted.replace(PROGRAM, "'\"$program\"'").replace(ARGUMENTS, "'\"$*\"'");
        }
        format!("program=$1\nshift\n{check}\nexec{command}")
    }
}

/// Refuses arguments that would not reach the program as they are, through the command that `carrier` names.
pub(crate) fn check_arguments(carrier: &str, takes_arguments: bool, arguments: &[String]) -> Result<()> {
    if !takes_arguments && !arguments.is_empty() {
        return Err(Error::usage(format!("cannot pass `{}`: {carrier} {TAKES_NONE}", shell_line(arguments))));
    }
    if let Some(word) = arguments.iter().find(|word| !survives_joining(word)) {
        let error = Error::usage(format!("cannot pass `{word}`: {carrier} {SPLITS_AGAIN}"));
        return Err(error.help("no word may be empty, or have a space, a quote or a backslash"));
    }
    Ok(())
}

/// C libraries for semihosting split at white space, and give quotes and backslashes a meaning.
fn survives_joining(word: &str) -> bool {
    !word.is_empty() && !word.contains([' ', '\t', '\n', '\x0b', '\x0c', '\r', '"', '\'', '\\'])
}
