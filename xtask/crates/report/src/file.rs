//! Writes a whole run's results as one file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use xtask_base::{Error, IoContext, Result, files};
use xtask_model::Results;

pub type Format = fn(&Results, &mut dyn Write) -> io::Result<()>;

/// The reports that a command was asked for.
#[derive(Clone, Default)]
pub struct ReportFiles(pub Vec<(PathBuf, Format)>);

impl ReportFiles {
    pub fn write(&self, results: &Results) -> Result<()> {
        let results = results.with_problems_as_cases();
        for (path, format) in &self.0 {
            write_file(path, *format, &results)?;
        }
        Ok(())
    }

    /// For a command that ends with `error`, so that no earlier run's green report stays in place.
    pub fn write_failure(&self, error: &Error, mut results: Results) {
        results.problems.push(error.to_string());
        // The error itself is about to be shown, and may well be this one.
        let _ = self.write(&results);
    }
}

fn write_file(path: &Path, format: Format, results: &Results) -> Result<()> {
    files::create_parent(path)?;
    let write = |file: &mut File| {
        let mut buffered = BufWriter::new(file);
        format(results, &mut buffered).and_then(|()| Write::flush(&mut buffered))
    };
    files::replace(path, write).cannot("write", path)
}
