//! The ledger: a small entry for each run, which outlives the run's folder. `report --history` is made of it.
//!
//! Each entry is a compressed file of its own, written in one step. So runs need no lock, and damage costs one run.

mod case_trend;
mod entry;
mod series;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use xtask_base::{Area, Error, IoContext, Result, WorkDir, files};

pub use self::case_trend::{CaseTrend, Mark, MetricTrend, MetricValue, Standing};
use self::entry::FORMAT;
pub use self::entry::RunEntry;
pub use self::series::{Ancestry, Collector, Point, Series, Trends};

const EXTENSION: &str = ".json.gz";
const CLEAN: &str = "-clean";
const DIRTY: &str = "-dirty";
const MOST_ENTRIES: usize = 1000;
const MOST_BYTES: u64 = 32 << 20;
/// Fewer, so that an afternoon of `--watch` does not push the commits out.
const MOST_DIRTY_ENTRIES: usize = 20;
const MOST_DIRTY_BYTES: u64 = 4 << 20;
/// Of one entry, unpacked.
const LARGEST_ENTRY: u64 = 1 << 30;
/// A draft of this age is a killed run's.
const DRAFT_SECONDS: u64 = 3600;

pub struct Ledger {
    folder: PathBuf,
}

impl Ledger {
    pub fn of(work: &WorkDir) -> Ledger {
        Ledger { folder: work.path(Area::Ledger) }
    }

    pub fn add(&self, entry: &RunEntry<'_>) -> Result<()> {
        files::create_dir(&self.folder)?;
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.6f");
        let kind = if entry.run.dirty { DIRTY } else { CLEAN };
        let path = self.folder.join(format!("{time}-{}{kind}{EXTENSION}", std::process::id()));
        let text = serde_json::to_vec(entry).cannot("write", &path)?;
        let write = |file: &mut std::fs::File| {
            let mut packer = GzEncoder::new(file, Compression::fast());
            packer.write_all(&text).and_then(|()| packer.try_finish())
        };
        files::replace(&path, write).cannot("write", &path)?;
        self.prune(&path)
    }

    /// Hands each entry to `take`, oldest first. Returns why each of the others cannot be read.
    pub fn read(&self, mut take: impl FnMut(RunEntry<'_>)) -> Vec<Error> {
        let mut errors = Vec::new();
        for path in self.files() {
            match unpack(&path).and_then(|text| parse(&text).map(&mut take)) {
                Ok(()) => {}
                // Another run has just pruned it.
                Err(_) if !path.exists() => {}
                Err(why) => {
                    errors.push(Error::usage(format!("the history lacks the run of {}: {why}", path.display())))
                }
            }
        }
        errors
    }

    /// Oldest first.
    fn files(&self) -> Vec<PathBuf> {
        let is_entry = |path: &PathBuf| is_of_kind(path, CLEAN) || is_of_kind(path, DIRTY);
        let mut paths: Vec<PathBuf> = files::entries(&self.folder).filter(is_entry).collect();
        paths.sort_unstable_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        paths
    }

    fn prune(&self, newest: &Path) -> Result<()> {
        let (kind, most, most_bytes) = if is_of_kind(newest, DIRTY) {
            (DIRTY, MOST_DIRTY_ENTRIES, MOST_DIRTY_BYTES)
        } else {
            (CLEAN, MOST_ENTRIES, MOST_BYTES)
        };
        let mut bytes = 0;
        for (newer, path) in self.files().iter().rev().filter(|path| is_of_kind(path, kind)).enumerate() {
            bytes += path.metadata().map_or(0, |it| it.len());
            if (newer >= most || bytes > most_bytes) && path != newest {
                files::remove(path)?;
            }
        }
        for draft in files::entries(&self.folder).filter(|path| path.extension().is_some_and(|it| it == "tmp")) {
            let age = draft.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            if files::name_of(&draft).starts_with('.') && age.is_some_and(|age| age.as_secs() > DRAFT_SECONDS) {
                files::remove(&draft)?;
            }
        }
        Ok(())
    }
}

fn is_of_kind(path: &Path, kind: &str) -> bool {
    let name = files::name_of(path);
    let time = name.strip_suffix(EXTENSION).and_then(|stem| stem.strip_suffix(kind));
    time.is_some_and(|time| time.chars().all(|c| c.is_ascii_digit() || "-.".contains(c)))
}

/// gzip's checksum finds any damage.
fn unpack(path: &Path) -> Result<String, String> {
    if !path.is_file() {
        return Err("it is no file".to_owned());
    }
    let (packed, mut text) = (std::fs::read(path).map_err(|error| error.to_string())?, String::new());
    GzDecoder::new(&packed[..]).take(LARGEST_ENTRY).read_to_string(&mut text).map_err(damaged)?;
    Ok(text)
}

fn parse(text: &str) -> Result<RunEntry<'_>, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let entry = serde_json::from_str::<RunEntry<'_>>(text);
    let format = match &entry {
        Ok(entry) => entry.format,
        Err(_) => serde_json::from_str::<Version>(text).map_err(damaged)?.format,
    };
    if format != FORMAT {
        return Err(format!("its format is {format}; use a later backend-xtask"));
    }
    entry.map_err(damaged)
}

fn damaged(error: impl std::fmt::Display) -> String {
    format!("it is damaged ({error}); delete it")
}
