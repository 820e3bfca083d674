//! Wraps any site, for the files that a process prints.

use std::path::PathBuf;

use xtask_base::{IoContext, Result};
use xtask_process::End;

use super::{Remains, Site, Trip};
use crate::printed_files::unpack;
use crate::reading::Reading;

/// Moves the files in a process's log into its `%{tmp}`. So no assertion on the log meets their data.
pub struct Unpacking<'s> {
    pub site: Box<dyn Site + 's>,
    pub tmp: PathBuf,
}

impl Site for Unpacking<'_> {
    fn run(&self, trip: &Trip<'_>, reading: Option<&mut Reading<'_>>) -> Result<(End, Remains)> {
        let (end, mut remains) = self.site.run(trip, reading)?;
        remains.broken_files = unpack(trip.log, &self.tmp).cannot("unpack the files in", trip.log)?;
        Ok((end, remains))
    }
}
