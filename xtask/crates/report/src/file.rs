//! Writes a whole run's results as one file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use xtask_base::{Error, IoContext, Result, files, secrets};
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

    /// Call it first: a command that is killed, or finds the disk full, must not leave an earlier green report.
    pub fn discard(&self) -> Result<()> {
        for (path, _) in self.0.iter().filter(|(path, _)| path.is_file()) {
            // /dev/stdout is a link, and may lead to the file that our output is being added to.
            if !path.is_symlink() {
                files::remove(path)?;
            } else if !path.starts_with("/dev") && !path.starts_with("/proc") {
                File::create(path).cannot("write", path)?;
            }
        }
        Ok(())
    }

    /// For a command that ends with `error`.
    pub fn write_failure(&self, error: &Error, mut results: Results) {
        results.problems.push(secrets::mask(&error.to_string()).into_owned());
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
