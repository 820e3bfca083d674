//! The file in which pytest notes the passes of a streak. `streak.py` is the other side.
//!
//! Appends to one file have an order that both sides see alike, so they always agree on which test is running.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;
use xtask_base::{IoContext, Result, files, json_string};
use xtask_model::TestRequest;

pub struct StreakNotes(NamedTempFile);

impl StreakNotes {
    pub fn new_in(folder: &Path) -> Result<StreakNotes> {
        let created = tempfile::Builder::new().prefix("streak-").append(true).tempfile_in(folder);
        Ok(StreakNotes(created.cannot("create a file in", folder)?))
    }

    /// The line of JSON that starts the streak.
    pub fn request(&self, tests: &[TestRequest<'_>]) -> String {
        let mut line = format!("{{\"notes\":{},\"streak\":[", json_string(&files::path_text(self.0.path())));
        for (index, test) in tests.iter().enumerate() {
            line += if index > 0 { "," } else { "" };
            test.write_json(&mut line);
        }
        line + "]}\n"
    }

    /// Ends the streak, and returns how long each of its passes took.
    pub fn close(mut self, tests: usize) -> Result<Vec<Duration>> {
        self.0.write_all(b"end\n").cannot("write", self.0.path())?;
        let notes = std::fs::read_to_string(self.0.path()).cannot("read", self.0.path())?;
        // The last one's verdict is always sent.
        Ok(notes.lines().take(tests - 1).map_while(|line| line.parse().ok()).map(Duration::from_nanos).collect())
    }
}
