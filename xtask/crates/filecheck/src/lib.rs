//! LLVM FileCheck's language. Where its documentation is silent, FileCheck 19's verdict is the rule.

mod definitions;
mod directive;
mod explain;
mod format;
mod numeric;
mod pattern;
mod posix;
mod spelling;
mod variables;
mod verify;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use xtask_base::{Diagnostic, Error, Exit, Result, Span, files, fingerprint_fields, printable};

use self::directive::{Kind, Scanner, is_word};
pub use self::explain::Annotation;
use self::pattern::{Flaw, Pattern};
use self::posix::View;
use self::variables::{Declarations, Values};

pub const DEFAULT_PREFIX: &str = "CHECK";
const DEFAULT_COMMENT_PREFIXES: [&str; 2] = ["COM", "RUN"];

/// FileCheck's flags, under its names.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub prefixes: Vec<String>,
    pub comment_prefixes: Vec<String>,
    pub defines: Vec<Vec<u8>>,
    pub implicit_check_not: Vec<Vec<u8>>,
    pub match_full_lines: bool,
    pub strict_whitespace: bool,
    pub ignore_case: bool,
    pub enable_var_scope: bool,
    pub allow_unused_prefixes: bool,
    pub allow_dag_overlap: bool,
    /// In a suite, a misspelt directive is an error. These are the prefixes of the other targets, which are none.
    pub suite_prefixes: Option<Vec<String>>,
}

impl Options {
    /// Whether blanks around a pattern are part of it.
    fn keeps_margins(&self) -> bool {
        self.strict_whitespace && self.match_full_lines
    }
}

#[derive(Clone, Debug)]
struct Directive {
    kind: Kind,
    pattern: Pattern,
    /// Such as `CHECK-NEXT:`.
    head: String,
    /// The pattern as written.
    text: Vec<u8>,
    /// None for `--implicit-check-not`.
    line: Option<usize>,
}

/// A directive that matches in order, and the `-DAG`s and `-NOT`s before it. The last step may have only those.
#[derive(Clone, Debug, Default)]
struct Step {
    before: Vec<Directive>,
    directive: Option<Directive>,
}

#[derive(Clone)]
pub struct CheckFile {
    path: PathBuf,
    hash: String,
    steps: Vec<Step>,
    implicit: Vec<Directive>,
    defined: Values,
    options: Options,
    pub warnings: Vec<Diagnostic>,
}

// The rest follows from the text and the options.
fingerprint_fields!(CheckFile { hash, options } without { path, steps, implicit, defined, warnings });
fingerprint_fields! {
    Options {
        prefixes, comment_prefixes, defines, implicit_check_not, suite_prefixes, match_full_lines, strict_whitespace,
        ignore_case, enable_var_scope, allow_unused_prefixes, allow_dag_overlap
    }
}

/// Points at `part` of a line of a check file. Only that line is copied, since there may be many warnings.
fn point_at(path: &Path, number: usize, line: &[u8], part: &[u8]) -> Span {
    let line = printable(line.trim_ascii_end());
    let whole = Span::of_line(path, number, line);
    if part.is_empty() { whole } else { whole.find(&printable(part)) }
}

impl CheckFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn parse(path: &Path, raw: &[u8], options: Options) -> Result<CheckFile> {
        const MOST_WARNINGS: usize = 20;
        if matches!(raw, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Err(Error::usage(format!("{} is UTF-16 text", path.display())).help("save it as UTF-8"));
        }
        let (prefixes, comments) = settle_prefixes(&options)?;
        let mut declarations = Declarations::default();
        let mut file = CheckFile {
            path: path.to_owned(),
            hash: files::short_hash(raw),
            steps: Vec::new(),
            implicit: Vec::new(),
            defined: Values::default(),
            options,
            warnings: Vec::new(),
        };
        file.read_flags(&mut declarations)?;

        let is_in_suite = file.options.suite_prefixes.is_some();
        let mut text = Vec::from_iter(View::new(raw, !file.options.strict_whitespace).characters());
        if is_in_suite {
            text.push(b'\n');
        }
        let raw_lines: Vec<&[u8]> = xtask_base::files::without_bom(raw).split(|byte| *byte == b'\n').collect();
        let mut unused: Vec<&str> = prefixes.iter().map(String::as_str).collect();
        let mut step = Step::default();
        for written in Scanner::new(&text, &prefixes, &comments, is_in_suite) {
            let line = raw_lines.get(written.line - 1).copied().unwrap_or_default();
            let blame = |flaw: Flaw| {
                let error = point_at(path, written.line, line, &flaw.text).error(flaw.message);
                error.exit(if flaw.is_stray_bracket && !is_in_suite { Exit::Failed } else { Exit::Usage })
            };
            let Some(kind) = written.kind.map_err(|problem| blame(Flaw::new(written.head, problem)))? else { continue };
            unused.retain(|prefix| *prefix != written.prefix);
            let text = if file.options.keeps_margins() { written.pattern } else { numeric::trim(written.pattern) };
            let mut pattern = Pattern::on_line(Some(written.line));
            pattern.parse(text, kind, written.is_literal, &file.options, &mut declarations).map_err(blame)?;
            if kind == Kind::Label && pattern.has_variables() {
                return Err(blame(Flaw::new(text, "a label can neither define nor use a variable")));
            }
            if matches!(kind, Kind::Next | Kind::Same | Kind::Empty) && file.steps.is_empty() {
                return Err(blame(Flaw::new(written.head, format!("this needs a `{}:` before it", written.prefix))));
            }
            let head = printable(written.head);
            let directive = Directive { kind, pattern, head, text: text.to_owned(), line: Some(written.line) };
            match kind {
                Kind::Dag | Kind::Not => step.before.push(directive),
                _ => file.steps.push(Step { directive: Some(directive), ..std::mem::take(&mut step) }),
            }
        }
        if !step.before.is_empty() || !file.implicit.is_empty() {
            file.steps.push(step);
        }

        let others = [file.options.suite_prefixes.as_deref().unwrap_or_default(), &comments].concat();
        let slips = raw_lines.iter().zip(1..).filter_map(|(line, number)| {
            let (word, advice) = spelling::slip(line, &prefixes, &others)
                .filter(|(word, _)| !comments.iter().any(|comment| comment.eq_ignore_ascii_case(word)))?;
            let error = point_at(path, number, line, word.as_bytes()).error(advice);
            Some(error.help("if this is a comment, start it with `COM:`"))
        });
        let mut slips = slips.take(MOST_WARNINGS);
        if is_in_suite && let Some(slip) = slips.next() {
            return Err(slip);
        }
        file.warnings.extend(slips.map(Error::into_warning));
        let lacks_prefixes =
            unused.len() == prefixes.len() || !unused.is_empty() && !file.options.allow_unused_prefixes;
        if lacks_prefixes && (file.implicit.is_empty() || !file.options.prefixes.is_empty()) {
            let wanted = unused.join(":` or `");
            let error = Error::usage(format!("{} has no directive that starts with `{wanted}:`", path.display()));
            return Err(file.warnings.iter().fold(error, |error, slip| error.help(&slip.message)));
        }
        Ok(file)
    }

    fn read_flags(&mut self, declarations: &mut Declarations) -> Result<()> {
        for definition in &self.options.defines {
            let defined = self.defined.define(definition, declarations);
            defined.map_err(|cause| Error::usage(format!("cannot define `{}`: {cause}", printable(definition))))?;
        }
        for text in &self.options.implicit_check_not {
            let mut pattern = Pattern::on_line(None);
            // FileCheck reports a flaw here, and goes on with what it had read.
            if let Err(flaw) = pattern.parse(text, Kind::Not, false, &self.options, declarations) {
                let problem =
                    Error::new(Exit::Failed, format!("--implicit-check-not `{}`: {}", printable(text), flaw.message));
                if flaw.is_stray_bracket {
                    return Err(problem);
                }
                self.warnings.push(problem.into_warning());
            }
            let head = "--implicit-check-not".to_owned();
            self.implicit.push(Directive { kind: Kind::Not, pattern, head, text: text.clone(), line: None });
        }
        Ok(())
    }
}

/// The check prefixes and the comment prefixes, with their defaults.
fn settle_prefixes(options: &Options) -> Result<(Vec<String>, Vec<String>)> {
    let or_default = |given: &[String], default: &[&str]| match given {
        [] => default.iter().map(|prefix| (*prefix).to_owned()).collect(),
        given => given.to_vec(),
    };
    let checks = or_default(&options.prefixes, &[DEFAULT_PREFIX]);
    let comments = or_default(&options.comment_prefixes, &DEFAULT_COMMENT_PREFIXES);
    let mut seen = HashSet::new();
    for prefix in checks.iter().chain(&comments) {
        if prefix.is_empty() || !prefix.bytes().all(is_word) {
            return Err(Error::usage(format!("`{prefix}` cannot be a prefix")).help("use letters, digits, `-` and `_`"));
        }
        if !seen.insert(prefix) {
            let message = format!("the prefix `{prefix}` is given twice, counting check and comment prefixes together");
            return Err(Error::usage(message));
        }
    }
    Ok((checks, comments))
}
