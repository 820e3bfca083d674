//! `compare`: two files of tensors, or two folders of them.

use std::path::{Path, PathBuf};

use serde_json::json;
use xtask_base::{Diagnostic, Error, Exit, IoContext, Result, files};
use xtask_compare::{Comparison, Folders, Report, Settings, Tolerance, closest_call, compare_files, parse_dtypes};
use xtask_model::{Cosine, Fraction, Margin, Number, Versioned};
use xtask_report::{console, print_findings};

use crate::invocation::Invocation;

/// Each has buffers of its own.
const MOST_THREADS: usize = 8;

/// Compare tensors, and name the first that diverges
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cargo xtask compare out.npy expected.npy --rtol 1e-5 --atol 1e-8
  cargo xtask compare int8/layers.npz fp32/layers.npz --min-cosine 0.99 --min-snr-db 20")]
pub struct Args {
    /// A .npy, .npz, .safetensors or raw file, or a folder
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
    /// The fraction of a tensor's elements that may be out of tolerance [default: 0]
    #[arg(long, value_name = "FRACTION")]
    max_mismatch: Option<Fraction>,
    /// Each tensor's least cosine similarity. Elements are then judged only if a tolerance is given
    #[arg(long, value_name = "C", allow_negative_numbers = true)]
    min_cosine: Option<Cosine>,
    /// Each tensor's least signal-to-noise ratio. Elements are then judged only if a tolerance is given
    #[arg(long, value_name = "DB", allow_negative_numbers = true)]
    min_snr_db: Option<Number>,
    /// Accept two tensors of nothing but NaN or infinities
    #[arg(long)]
    allow_all_nan: bool,
    /// What raw or untyped data holds, such as bfloat16
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    dtype: Vec<String>,
    /// Which files of two folders to compare. May be repeated [default: every tensor file]
    #[arg(long, value_name = "GLOB")]
    files: Vec<String>,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let [actual, reference] = [&args.actual, &args.reference].map(|path| invocation.environment.path(path));
    let dtypes = parse_dtypes(&args.dtype)?;
    let mut settings = Settings {
        tolerance: Tolerance { rtol: args.rtol.map(|it| it.0), atol: args.atol.map(|it| it.0), ulp: args.ulp },
        min_cosine: args.min_cosine.map(|it| it.0),
        min_snr_db: args.min_snr_db.map(|it| it.0),
        max_mismatch: args.max_mismatch.map(|it| it.0),
        allow_all_nan: args.allow_all_nan,
        dtypes: [dtypes.clone(), dtypes],
        skips_measures: !invocation.json,
        threads: std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS),
    }
    .checked()?;
    let mut report = compare(&actual, &reference, &args.files, &settings)?;
    if !invocation.json && !settings.has_bounds() && !report.findings.is_empty() && report.tensors.len() > 1 {
        // The table needs them after all.
        settings.skips_measures = false;
        report = compare(&actual, &reference, &args.files, &settings)?;
    }
    if invocation.json {
        console::out_json(&Versioned::new(json!({
            "passed": report.findings.is_empty(),
            "findings": report.findings,
            "tensors": report.tensors,
            "bounds": report.bounds,
            "first_divergence": report.first_divergence(),
            "not_compared": report.not_compared,
        })))?;
    }
    for warning in &report.warnings {
        console::report(&Diagnostic::warning(warning));
    }
    if report.findings.is_empty() {
        let errors = closest_call(&report.tensors).map(|errors| format!(" ({errors})")).unwrap_or_default();
        console::status("Close", format!("{} tensor(s){errors}", report.tensors.len()));
    }
    print_findings(&args.actual.display().to_string(), &report.brief_findings(), false)
}

fn compare(actual: &Path, reference: &Path, globs: &[String], settings: &Settings) -> Result<Report> {
    let is_folder = |path: &Path| path.metadata().map(|metadata| metadata.is_dir()).cannot("read", path);
    match (is_folder(actual)?, is_folder(reference)?) {
        (true, true) => {
            if let Some(glob) = globs.iter().find(|glob| !files::stays_inside(Path::new(glob))) {
                return Err(Error::usage(format!("`{glob}` leaves the folders")).help("--files takes a glob from each"));
            }
            let patterns = globs.to_vec();
            let folders = vec![Folders { actual: actual.to_owned(), reference: reference.to_owned(), patterns }];
            Comparison { folders, settings: settings.clone(), golden: None }.judge(false)
        }
        (false, false) if globs.is_empty() => compare_files(actual, reference, settings),
        (false, false) => Err(Error::usage("--files chooses among the files of two folders, and these are files")),
        _ => Err(Error::usage("a file cannot be compared with a folder").help("name two files, or two folders")),
    }
}
