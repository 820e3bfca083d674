//! For `--changed`: the files that a process's commands and variables name.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use xtask_base::{files, which};
use xtask_model::Process;
use xtask_plan::Planner;

#[derive(Default)]
pub struct Named {
    pub files: Vec<PathBuf>,
    /// Whether a command names a folder, of which it may read anything.
    pub has_folder: bool,
}

/// Remembers what words stand for, by the folder that they start from and PATH.
#[derive(Default)]
pub struct FileFinder(HashMap<(PathBuf, String), Place>);

struct Place {
    /// Most words are no file, and listing the folders once is cheaper than asking for each.
    present: HashSet<OsString>,
    words: HashMap<String, Named>,
}

impl Place {
    fn of(cwd: &Path, path: &str) -> Place {
        let folders = std::env::split_paths(path).map(|folder| cwd.join(folder)).chain([cwd.to_owned()]);
        let entries = folders.flat_map(|folder| folder.read_dir()).flatten().flatten();
        Place { present: entries.map(|entry| entry.file_name()).collect(), words: HashMap::new() }
    }

    fn meaning(&mut self, word: &str, cwd: &Path, path: &str, work_dir: &Path) -> Option<&Named> {
        let may_be_path = word.contains('/') || [".", ".."].contains(&word) || self.present.contains(OsStr::new(word));
        may_be_path.then(|| {
            &*self.words.entry(word.to_owned()).or_insert_with(|| {
                let here = files::resolve(cwd, word);
                // What is built counts anyway.
                let has_folder = here.is_dir() && !here.starts_with(work_dir);
                let files = [here].into_iter().chain(which(word, path.as_ref(), cwd)).filter(|file| file.is_file());
                Named { files: files.collect(), has_folder }
            })
        })
    }
}

impl FileFinder {
    pub fn named_by(&mut self, process: &Process, planner: &Planner<'_>) -> Named {
        let path = process.variable("PATH", planner.facts.environment()).unwrap_or_default();
        // A case's own folder does not exist yet, so one listing serves all that run in theirs.
        let cwd = if process.cwd.starts_with(&planner.run_dir) { &planner.run_dir } else { &process.cwd };
        let cwd = process.stage.as_ref().map_or(cwd.clone(), |stage| stage.original_of(&process.cwd));
        let place = self.0.entry((cwd.clone(), path.to_owned())).or_insert_with(|| Place::of(&cwd, path));
        let mut named = Named::default();
        for candidate in planner.possible_paths(process) {
            if let Some(meaning) = place.meaning(&candidate.path, &cwd, path, planner.work.root()) {
                named.files.extend_from_slice(&meaning.files);
                named.has_folder |= candidate.is_in_command && meaning.has_folder;
            }
        }
        named
    }
}
