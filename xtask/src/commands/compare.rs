//! `compare`: two tensors, or two folders of them.

use std::path::PathBuf;

use xtask_base::{Error, Exit, IoContext, Result};
use xtask_model::Margin;
use xtask_report::{console, print_findings};
use xtask_tensor::{Comparison, Tolerance, compare};

use crate::invocation::Invocation;

/// Compare .npy tensors as numpy.testing.assert_allclose does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask compare out.npy expected.npy --rtol 1e-5 --atol 1e-8")]
pub struct Args {
    /// A .npy file, or a folder of them
    actual: PathBuf,
    /// What it should be
    reference: PathBuf,
    /// Relative tolerance [default: 1e-7 for floats, 0 for integers]
    #[arg(long, value_name = "R")]
    rtol: Option<Margin>,
    /// Absolute tolerance [default: 0]
    #[arg(long, value_name = "A")]
    atol: Option<Margin>,
    /// Accept floats that are at most N representable values apart
    #[arg(long, value_name = "N")]
    ulp: Option<u64>,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let [actual, reference] = [&args.actual, &args.reference].map(|path| invocation.environment.path(path));
    let tolerance =
        Tolerance { rtol: args.rtol.map(|margin| margin.0), atol: args.atol.map(|margin| margin.0), ulp: args.ulp };
    let is_folder = |path: &PathBuf| path.metadata().map(|metadata| metadata.is_dir()).cannot("read", path);
    let (count, findings) = match (is_folder(&actual)?, is_folder(&reference)?) {
        (true, true) => Comparison { actual, reference, patterns: vec!["**/*.npy".to_owned()], tolerance }.judge()?,
        (false, false) => (1, compare(&actual, &reference, tolerance)?.into_iter().collect()),
        _ => return Err(Error::usage("a file cannot be compared with a folder").help("name two files, or two folders")),
    };
    if findings.is_empty() {
        console::status("Close", format!("{count} tensor(s)"));
    }
    print_findings(&args.actual.display().to_string(), &findings, invocation.json)
}
