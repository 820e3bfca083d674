//! Notes what files were like when a result was made from them, and says later which have changed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::diagnostics::{IoContext, Result};
use crate::files::{Stat, write_atomically};
use crate::fingerprint::fingerprint;

/// The file that is written to read the clock.
pub const CLOCK_NAME: &str = "clock";

/// A reading of the file system's clock, which is coarser than the system's and may be another machine's.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Moment(i64);

impl Moment {
    /// No later than any change to come.
    pub fn now(folder: &Path) -> Result<Moment> {
        let clock = folder.join(CLOCK_NAME);
        fs::write(&clock, "tick").cannot("write", &clock)?;
        Ok(Moment(Stat::of(&clock).map_or(0, |stat| stat.changed)))
    }

    /// Later than every change so far, and no later than any to come.
    pub fn next(folder: &Path) -> Result<Moment> {
        const COARSEST_TICK: Duration = Duration::from_secs(2);
        let read = || Moment::now(folder).map(|moment| moment.0);
        let (first, started) = (read()?, Instant::now());
        loop {
            let now = read()?;
            if now != first || started.elapsed() > COARSEST_TICK {
                return Ok(Moment(now));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Whether the file last changed before this moment.
    pub fn follows(self, stat: Stat) -> bool {
        stat.changed < self.0
    }

    pub fn precedes_change_of(self, path: &Path) -> bool {
        Stat::of(path).is_some_and(|stat| stat.changed >= self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Stamp {
    Absent,
    Present(Stat),
    /// It changed during the work, so nobody knows which version was read.
    Unsettled,
}

impl Stamp {
    fn of(path: &Path) -> Stamp {
        Stat::of(path).map_or(Stamp::Absent, Stamp::Present)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stamps(BTreeMap<String, Stamp>);

impl Stamps {
    /// Notes a file that work has read since `start`.
    pub fn note_read(&mut self, path: &Path, start: Moment) {
        let stamp = match Stamp::of(path) {
            Stamp::Present(stat) if stat.changed >= start.0 => Stamp::Unsettled,
            stamp => stamp,
        };
        self.0.insert(path.display().to_string(), stamp);
    }

    /// Notes a file that the work itself wrote.
    pub fn note_written(&mut self, path: &Path) {
        self.0.insert(path.display().to_string(), Stamp::of(path));
    }

    /// None for a file that was not noted.
    pub fn has_changed(&self, path: &Path) -> Option<bool> {
        self.0.get(path.to_str()?).map(|stamp| *stamp != Stamp::of(path))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(Path::new)
    }

    pub fn changed(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|(path, stamp)| **stamp != Stamp::of(path.as_ref())).map(|(path, _)| path.as_ref())
    }

    pub fn are_current(&self) -> bool {
        self.changed().next().is_none()
    }
}

/// Text that differs once `path` is another file or has changed.
pub fn identity(path: impl Into<PathBuf>) -> String {
    let path = path.into();
    fingerprint(&[&path, &Stat::of(&path)])
}

/// A note that is absent, damaged or of another release counts as never made.
pub fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

pub fn save(path: &Path, note: &impl Serialize) -> Result<()> {
    write_atomically(path, serde_json::to_vec(note).cannot("write", path)?)
}
