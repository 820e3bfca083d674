//! `filecheck`: a drop-in for LLVM's FileCheck. It needs no manifest, and reads none.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::{ArgAction, CommandFactory, Parser};
use xtask_base::{Environment, Error, Exit, IoContext, Result, files, split_words};
use xtask_filecheck::{CheckFile, Options};
use xtask_process::{enlarge_pipe, stdin_as_file};
use xtask_report::{DumpFilter, console, print_input_dump, render_finding};

use crate::flags::explain_usage;

const LARGEST_CHECK_FILE_MIB: u64 = 256;

/// In FileCheck's order of precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum DumpInput {
    /// Explain the dump, and do nothing else
    Help,
    Always,
    Fail,
    Never,
}

/// Match LLVM FileCheck directives against a log
///
/// Flags take one dash or two, and are also read from FILECHECK_OPTS. Called through a link named FileCheck, the binary
/// runs this command.
#[derive(Parser)]
#[command(name = "filecheck", bin_name = "cargo xtask filecheck", version, args_override_self = true)]
#[command(
    after_help = "Example:\n  ./compile model.onnx | cargo xtask filecheck model.check --check-prefixes=CHECK,SIMD"
)]
pub struct Args {
    /// The file with the directives
    check_file: Option<PathBuf>,
    /// The file to check [default: standard input]
    #[arg(long, value_name = "FILE")]
    input_file: Option<PathBuf>,
    /// The prefix of directives; repeatable [default: CHECK]
    #[arg(long, value_name = "PREFIX")]
    check_prefix: Vec<String>,
    /// Several prefixes of directives
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    check_prefixes: Vec<String>,
    /// The prefixes of comments [default: COM,RUN]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    comment_prefixes: Vec<String>,
    /// Define a variable: -DNAME=TEXT, or -D#NAME=EXPRESSION
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    defines: Vec<OsString>,
    /// Act as if a CHECK-NOT of this stood between all other directives
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    implicit_check_not: Vec<OsString>,
    /// A positive directive must match a whole line
    #[arg(long)]
    match_full_lines: bool,
    /// Do not treat all runs of spaces and tabs as equal
    #[arg(long)]
    strict_whitespace: bool,
    /// Match letters in either case
    #[arg(long)]
    ignore_case: bool,
    /// Forget variables at each label, but for those that start with $
    #[arg(long)]
    enable_var_scope: bool,
    /// Accept an empty input
    #[arg(long)]
    allow_empty: bool,
    /// Accept a prefix that no directive has
    #[arg(long)]
    allow_unused_prefixes: bool,
    /// Let CHECK-DAG matches overlap
    #[arg(long)]
    allow_deprecated_dag_overlap: bool,
    /// When to show the annotated input [default: fail]
    #[arg(long, value_name = "WHEN")]
    dump_input: Vec<DumpInput>,
    /// Which lines to show [default: error, or all with --dump-input=always]
    #[arg(long, value_name = "LINES")]
    dump_input_filter: Vec<DumpFilter>,
    /// How many lines to show around those [default: 5]
    #[arg(long, value_name = "N")]
    dump_input_context: Vec<usize>,
    /// Also show what matched
    #[arg(short, long = "vv")]
    verbose: bool,
    /// Accepted for FileCheck's sake; colour follows the terminal and NO_COLOR
    #[arg(long, hide = true)]
    color: bool,
}

/// Whether the binary was called by a name such as `FileCheck` or `FileCheck-19`.
pub fn is_program_name(program: &Path) -> bool {
    program.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().starts_with("filecheck"))
}

/// Rewrites LLVM's spellings, `-flag` and `--flag=false`, as clap's.
fn respell(words: Vec<OsString>) -> Vec<OsString> {
    let mut command = Args::command();
    command.build();
    let mut respelt: Vec<OsString> = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let bare = text.strip_prefix("--").or_else(|| text.strip_prefix('-')).unwrap_or_default();
        let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
        let name = if name == "v" { "vv" } else { name };
        let flag = OsString::from(format!("--{name}"));
        match command.get_arguments().find(|arg| arg.get_long() == Some(name)).map(clap::Arg::get_action) {
            Some(ArgAction::SetTrue) if matches!(value, Some("0" | "false" | "False" | "FALSE")) => {
                respelt.retain(|earlier| *earlier != flag)
            }
            Some(ArgAction::SetTrue) if matches!(value, None | Some("" | "1" | "true" | "True" | "TRUE")) => {
                respelt.push(flag)
            }
            Some(action) => {
                let takes_next = action.takes_values() && value.is_none();
                let mut doubled = OsString::from(if text.starts_with("--") { "" } else { "-" });
                doubled.push(&word);
                respelt.push(doubled);
                respelt.extend(takes_next.then(|| words.next()).flatten());
            }
            // clap would read `-D=x` as `-Dx`, and does not know `--D`.
            None if bare.len() > 1 && bare.starts_with('D') && word.to_str().is_some() => {
                respelt.extend(["-D".into(), bare[1..].into()])
            }
            None => respelt.push(word),
        }
    }
    respelt
}

pub fn run(words: Vec<OsString>, environment: &Environment) -> Result<Exit> {
    let from_environment = split_words(environment.get("FILECHECK_OPTS").unwrap_or_default())?;
    let words = respell(from_environment.into_iter().map(OsString::from).chain(words).collect());
    let args = match Args::try_parse_from([OsString::from("filecheck")].into_iter().chain(words)) {
        Ok(args) => args,
        Err(usage) => return explain_usage(&usage, None),
    };
    let dump = args.dump_input.iter().min().copied().unwrap_or(DumpInput::Fail);
    if dump == DumpInput::Help {
        return console::out(DUMP_HELP).map(|()| Exit::Success);
    }
    let check_path =
        args.check_file.as_deref().ok_or_else(|| Error::usage("no check file is named").help("see `--help`"))?;
    let mut raw = Vec::new();
    let largest = LARGEST_CHECK_FILE_MIB << 20;
    open(check_path, environment)?.take(largest + 1).read_to_end(&mut raw).cannot("read", check_path)?;
    if raw.len() as u64 > largest {
        let message = format!("{} is over the limit of {LARGEST_CHECK_FILE_MIB} MiB", check_path.display());
        return Err(Error::usage(message));
    }
    let file = CheckFile::parse(check_path, &raw, args.options())?;
    for diagnostic in &file.warnings {
        console::report(diagnostic);
    }

    let input_path = args.input_file.as_deref().unwrap_or(Path::new("-"));
    let mut source = open(input_path, environment)?;
    enlarge_pipe(&source);
    let (mapped, mut piped) = (files::map_file(&source), Vec::new());
    if mapped.is_none() {
        source.read_to_end(&mut piped).cannot("read", input_path)?;
    }
    let input = mapped.as_deref().unwrap_or(&piped);
    if input.is_empty() && !args.allow_empty {
        return Err(Error::usage("the input is empty").help("pass --allow-empty if that is expected"));
    }

    let report = file.verify(input, args.verbose);
    for finding in &report.findings {
        console::err(render_finding(finding, ""));
    }
    let is_dumped = dump == DumpInput::Always || dump == DumpInput::Fail && !report.findings.is_empty();
    if is_dumped {
        let default = if dump == DumpInput::Always { DumpFilter::All } else { DumpFilter::Error };
        let filter = args.dump_input_filter.iter().min().copied().unwrap_or(default);
        let context = args.dump_input_context.iter().max().copied().unwrap_or(5);
        print_input_dump(input, &report.annotations, filter, context);
    } else if args.verbose {
        print_input_dump(input, &report.annotations, DumpFilter::Annotation, 0);
    }
    Ok(Exit::success_if(report.findings.is_empty()))
}

const DUMP_HELP: &str = "\
--dump-input shows the input between `<<<<<<` and `>>>>>>`.
Each line starts with its number. Under it, `^~~` marks what a directive matched or where its search began,
followed by the directive and its line in the check file. Matches that went well are marked only with -v.
`...` stands for lines that --dump-input-filter and --dump-input-context leave out.
";

fn open(path: &Path, environment: &Environment) -> Result<File> {
    if path == Path::new("-") { stdin_as_file() } else { File::open(environment.cwd.join(path)) }.cannot("read", path)
}

impl Args {
    fn options(&self) -> Options {
        let bytes = |texts: &[OsString]| texts.iter().map(|text| text.as_encoded_bytes().to_owned()).collect();
        Options {
            prefixes: [&self.check_prefix[..], &self.check_prefixes].concat(),
            comment_prefixes: self.comment_prefixes.clone(),
            defines: bytes(&self.defines),
            implicit_check_not: bytes(&self.implicit_check_not),
            match_full_lines: self.match_full_lines,
            strict_whitespace: self.strict_whitespace,
            ignore_case: self.ignore_case,
            enable_var_scope: self.enable_var_scope,
            allow_unused_prefixes: self.allow_unused_prefixes,
            allow_dag_overlap: self.allow_deprecated_dag_overlap,
            suite_prefixes: None,
        }
    }
}
