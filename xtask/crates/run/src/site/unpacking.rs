//! Wraps any site, for the files that a process prints.

use xtask_base::{IoContext, Result};
use xtask_process::End;

use super::{Remains, Site, Trip};
use crate::printed_files::unpack;
use crate::reading::Reading;

/// Moves the files in a process's log into its `%{tmp}`. So no assertion on the log meets their data.
pub struct Unpacking<'s>(pub Box<dyn Site + 's>);

impl Site for Unpacking<'_> {
    fn run(&self, trip: &Trip<'_>, reading: Option<&mut Reading<'_>>) -> Result<(End, Remains)> {
        let (end, mut remains) = self.0.run(trip, reading)?;
        if let Some(tmp) = &trip.process.tmp {
            remains.broken_files = unpack(trip.log, tmp).cannot("unpack the files in", trip.log)?;
        }
        Ok((end, remains))
    }
}
