//! Reads what pytest's listing leaves, also when Python has died in the middle of it.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use xtask_base::{IoContext, Result, files};
use xtask_check::last_lines;
use xtask_model::{Listing, Traces};
use xtask_process::End;

/// Each costs a new start, and where the framework itself crashes, every file does.
const MOST_CRASHED_FILES: usize = 10;

/// What the report holds until the listing replaces it. `collection.py` reads and writes it too.
#[derive(Deserialize, Serialize)]
struct PartialListing {
    /// The file that is being collected.
    current: Option<CollectedFile>,
    /// The files that ended earlier attempts, as tests of the listing.
    crashed: Vec<serde_json::Value>,
}

#[derive(Deserialize, Serialize)]
struct CollectedFile {
    id: String,
    file: String,
}

pub fn read_listing(traces: &Traces<'_>) -> Result<Listing, String> {
    let listing = files::read_text(traces.report).ok().and_then(|text| serde_json::from_str::<Listing>(&text).ok());
    let mut listing = listing.ok_or_else(|| explain_early_exit(traces))?;
    if !listing.errors.is_empty() {
        return Err(format!("pytest could not collect the tests\n{}", listing.errors.join("\n")));
    }
    for breakage in listing.tests.iter_mut().filter_map(|test| test.breakage.as_mut()) {
        breakage.log.get_or_insert_with(|| traces.log.to_owned());
    }
    Ok(listing)
}

pub fn prepare_to_list_again(end: &End, log: &Path, report: &Path) -> Result<bool> {
    let progress = files::read_text(report).ok().and_then(|text| serde_json::from_str(&text).ok());
    let Some(PartialListing { current: Some(CollectedFile { id, file }), mut crashed }) = progress else {
        return Ok(false);
    };
    // A timeout may have met any file of a slow suite.
    let is_files_fault = matches!(end, End::Crashed(_) | End::Exited(_));
    if !is_files_fault || crashed.len() == MOST_CRASHED_FILES || crashed.iter().any(|test| test["file"] == file) {
        return Ok(false);
    }
    let kept = log.with_extension(format!("{}.log", crashed.len() + 1));
    std::fs::copy(log, &kept).cannot("write", &kept)?;
    let reason = format!("Python ended while it collected {id}: {}", end.describe());
    crashed.push(json!({ "id": id, "file": file, "breakage": { "reason": reason, "log": kept.to_string_lossy() } }));
    files::write_atomically(report, json!(PartialListing { current: None, crashed }).to_string())?;
    Ok(true)
}

fn explain_early_exit(traces: &Traces<'_>) -> String {
    const LINES_READ: usize = 10;
    let mut reason = format!("pytest exited with {} before it had collected the tests", traces.code);
    let tail = last_lines(traces.log, LINES_READ);
    if let Some(complaint) = tail.iter().rfind(|line| line.starts_with("ERROR: ") || line.contains(": error: ")) {
        reason += &format!("\n{complaint}");
    }
    reason
}
