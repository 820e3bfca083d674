//! Reads a shard's results while a node writes them. A shared file system may show its files late, and in any order.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use xtask_base::Result;
use xtask_model::{DONE_NAME, RESULTS_NAME, Record, Results};

/// The last line of complete results starts so.
const FOOTER: &[u8] = b"{\"problems\":";

pub struct ShardResults {
    folder: PathBuf,
    read_up_to: u64,
    has_footer: bool,
    /// The ids of the programs in whose output cases have been found.
    programs: HashSet<String>,
}

impl ShardResults {
    pub fn new(folder: PathBuf) -> Self {
        ShardResults { folder, read_up_to: 0, has_footer: false, programs: HashSet::new() }
    }

    /// All of them, once the shard is done and [`ShardResults::new_passes`] has read to their end.
    pub fn whole(&self) -> Result<Option<Results>> {
        if self.has_footer && self.folder.join(DONE_NAME).exists() {
            Results::load(&self.folder).map(Some)
        } else {
            Ok(None)
        }
    }

    /// Whether the shard's script has said that it ended unfinished.
    pub fn has_died(&self) -> bool {
        self.folder.with_added_extension("dead").exists()
    }

    /// Only passes can be trusted early: a shard that is cancelled calls its remaining cases skipped.
    pub fn new_passes(&mut self) -> Vec<Record> {
        // Opening a folder makes NFS ask the server again about the names in it.
        for folder in self.folder.ancestors().take(2) {
            let _ = folder.read_dir();
        }
        let Ok(mut reader) = File::open(self.folder.join(RESULTS_NAME)).map(BufReader::new) else { return Vec::new() };
        let (mut passes, mut line) = (Vec::new(), Vec::new());
        let _ = reader.seek(SeekFrom::Start(self.read_up_to));
        // NFS reads what is still on its way as zeros.
        while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") && !line.contains(&0) {
            self.read_up_to += line.len() as u64;
            self.has_footer |= line.starts_with(FOOTER);
            // A program and its found cases count only together, or a pass could stand for a failure that is lost.
            match serde_json::from_slice(&line) {
                Ok(Record { found_in: Some(program), .. }) => drop(self.programs.insert(program)),
                Ok(record) if record.status.is_pass() && !self.programs.contains(&record.id) => passes.push(record),
                _ => {}
            }
            line.clear();
        }
        passes
    }
}
