//! For `--changed`: the files that a process's commands and variables name.

use xtask_base::{Meanings, Named};
use xtask_model::Process;
use xtask_plan::Planner;

#[derive(Default)]
pub struct FileFinder(Meanings);

impl FileFinder {
    /// Only a command's folders count, and not those that are built, which count anyway.
    pub fn named_by(&mut self, process: &Process, planner: &Planner<'_>) -> Named {
        let path = process.variable("PATH", planner.facts.environment()).unwrap_or_default();
        let place = match &process.stage {
            Some(stage) => self.0.at(&stage.original_of(&process.cwd), path),
            // A case's own folder does not exist yet, so one listing serves all that run in theirs.
            None if process.cwd.starts_with(&planner.run_dir) => self.0.at(&planner.run_dir, path),
            None => self.0.at(&process.cwd, path),
        };
        let mut named = Named::default();
        for candidate in planner.possible_paths(process) {
            if let Some(meaning) = place.meaning(&candidate.path, planner.work.root()) {
                named.files.extend_from_slice(&meaning.files);
                named.has_folder |= candidate.is_in_command && meaning.has_folder;
            }
        }
        named
    }
}
