//! `check`: grep-style assertions on any file.

use std::path::{Path, PathBuf};

use xtask_base::{Error, Exit, IoContext, Result};
use xtask_check::{Log, Pattern, Rules, Unwanted, validate_needle};
use xtask_process::stdin_as_file;
use xtask_report::print_findings;

use crate::invocation::Invocation;

/// Assert on the lines of a log
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask check run.log --contains 'backend name: simd' --absent 'falling back'")]
pub struct Args {
    /// The file, or - for standard input
    log: PathBuf,
    /// Keep only the lines that match, for all but --absent
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    grep: Vec<String>,
    /// Some line must have this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    contains: Vec<String>,
    /// No line of the whole log may have this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    absent: Vec<String>,
    /// Some line must match
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    matches: Vec<String>,
    /// These texts must appear in the order given
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    ordered: Vec<String>,
    /// Exactly N lines must have this text
    #[arg(long, value_name = "TEXT=N", allow_hyphen_values = true, value_parser = parse_count)]
    count: Vec<(String, u64)>,
}

fn parse_count(argument: &str) -> Result<(String, u64), &'static str> {
    let parsed = argument.rsplit_once('=').and_then(|(text, lines)| Some((text.to_owned(), lines.parse().ok()?)));
    parsed.ok_or("write the text, `=` and a number of lines")
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let patterns = |written: &[String]| written.iter().map(|pattern| Pattern::new(pattern)).collect::<Result<_>>();
    let rules = Rules {
        absent: args.absent.iter().cloned().map(Unwanted::Text).collect(),
        forbidden: Vec::new(),
        grep: patterns(&args.grep)?,
        contains: args.contains.clone(),
        matches: patterns(&args.matches)?,
        ordered: args.ordered.clone(),
        count: args.count.clone(),
    };
    let counted = args.count.iter().map(|(text, _)| text);
    for text in args.absent.iter().chain(&args.contains).chain(&args.ordered).chain(counted) {
        validate_needle(text)?;
    }
    if rules.is_empty() {
        return Err(Error::usage("there is nothing to check")
            .help("pass --contains, --absent, --matches, --ordered, --count or --grep"));
    }
    let (name, mut log) = if args.log == Path::new("-") {
        let name = Path::new("standard input");
        (name, Log::from_file(stdin_as_file().cannot("read", name)?, name)?)
    } else {
        (args.log.as_path(), Log::open(&invocation.environment.path(&args.log))?)
    };
    print_findings(&name.display().to_string(), &rules.judge(&mut log)?, invocation.json)
}
