//! Tells whether a configure failed because the user's CMake is too old for the project.

use std::time::Duration;

use serde_json::Value;
use xtask_base::{Result, stamps};

use super::inputs::CmakeBuild;
use super::trace::read_commands;
use crate::locate::{PINNED_CMAKE, TooOld};

/// Major, minor and patch.
type Version = [u64; 3];

const OLDEST_SUPPORTED: Version = [3, 20, 0];
/// The first CMake 3.x that reads each `version` of a presets file.
const FIRST_FOR_PRESETS: [u64; 11] = [0, 19, 20, 21, 23, 24, 25, 27, 28, 30, 31];

/// Reads `3.28`, `3.28.1-rc1` and `3.28...4.0`.
fn parse(text: &str) -> Version {
    let mut numbers = text.split(['.', '-']).map_while(|part| part.parse().ok()).fuse();
    [(); 3].map(|()| numbers.next().unwrap_or(0))
}

impl CmakeBuild<'_> {
    /// None if CMake is new enough, was chosen by `$CMAKE`, or the pinned one would not do either.
    pub fn cmake_shortfall(&self) -> Result<Option<TooOld>> {
        if self.tools.cmake_is_ours || self.environment.get("CMAKE").is_some() {
            return Ok(None);
        }
        let answer = self.helper(&self.tools.cmake).args(["--version"]).capture(Duration::from_secs(60))?;
        let Some(present) = answer.text.split_whitespace().skip_while(|word| *word != "version").nth(1) else {
            return Ok(None);
        };
        let needed = self.needed_cmake()?;
        if parse(present) >= needed || needed > parse(PINNED_CMAKE) {
            return Ok(None);
        }
        let [major, minor, patch] = needed;
        let cmake = &self.tools.cmake;
        Ok(Some(TooOld {
            cmake: stamps::identity(cmake),
            why: format!("`{}` needs CMake {major}.{minor}.{patch}, but {} is {present}", self.name, cmake.display()),
        }))
    }

    fn needed_cmake(&self) -> Result<Version> {
        let mut needed = OLDEST_SUPPORTED;
        if self.trace_path().exists() {
            let is_wanted = |line: &str| line.contains("\"VERSION\"");
            read_commands(&self.trace_path(), is_wanted, |command| {
                if let ("cmake_minimum_required" | "cmake_policy", [_, version, ..]) =
                    (command.cmd.to_lowercase().as_str(), &command.args[..])
                {
                    needed = needed.max(parse(version));
                }
            })?;
        }
        if self.job.backend.preset.is_some() {
            for name in ["CMakePresets.json", "CMakeUserPresets.json"] {
                let presets: Value = stamps::load(&self.source.join(name)).unwrap_or_default();
                let format = presets["version"].as_u64().unwrap_or(0) as usize;
                let stated = ["major", "minor", "patch"].map(|part| presets["cmakeMinimumRequired"][part].as_u64());
                needed = needed.max(FIRST_FOR_PRESETS.get(format).map_or([4, 0, 0], |minor| [3, *minor, 0]));
                needed = needed.max(stated.map(|number| number.unwrap_or(0)));
            }
        }
        Ok(needed)
    }
}
