//! For `--coverage`: gives each process a folder for its counts.

use std::path::{Path, PathBuf};

use xtask_base::{Result, files};
use xtask_coverage::{Counter, PREFIX_VARIABLE, STRIP_VARIABLE};
use xtask_model::Process;
use xtask_process::End;

use crate::reading::Reading;
use crate::site::{Remains, Site, Trip};

/// Wraps any site that has files, and gathers what its process has counted.
pub struct Counted<'c> {
    pub site: Box<dyn Site + 'c>,
    pub counter: &'c Counter,
    pub folder: PathBuf,
    /// The places of the cases that share the process.
    pub cases: Vec<usize>,
}

impl Site for Counted<'_> {
    fn run(&self, trip: &Trip<'_>, reading: Option<&mut Reading<'_>>) -> Result<(End, Remains)> {
        self.counter.open(&self.folder, self.cases.iter().copied())?;
        let mut process = trip.process.clone();
        count_into(&self.folder, &mut process);
        let returned = &[trip.returned, std::slice::from_ref(&self.folder)].concat();
        let ran = self.site.run(&Trip { process: &process, returned, ..*trip }, reading)?;
        // What is still running writes its counts later.
        if !trip.keeps_children {
            self.counter.close(&self.folder)?;
        }
        Ok(ran)
    }
}

pub fn count_into(folder: &Path, process: &mut Process) {
    process.env.insert(PREFIX_VARIABLE.to_owned(), files::path_text(folder));
    process.env.insert(STRIP_VARIABLE.to_owned(), "0".to_owned());
}
