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
    /// Whether a folder is named, of which anything may be read.
    pub has_folder: bool,
}

/// Remembers what each word stands for, since many commands share their words. The keys are a working folder and a PATH.
#[derive(Default)]
pub struct FileFinder(HashMap<(OsString, String), Place>);

struct Place {
    cwd: PathBuf,
    path: String,
    /// Most words are no file, and listing the folders once is cheaper than asking for each.
    present: HashSet<OsString>,
    /// The same for words that start with `/`.
    in_root: HashSet<OsString>,
    words: HashMap<String, Named>,
}

impl FileFinder {
    /// Only a command's folders count, and not those that are built, which count anyway.
    pub fn named_by(&mut self, process: &Process, planner: &Planner<'_>) -> Named {
        let path = process.variable("PATH", planner.facts.environment()).unwrap_or_default();
        let cwd = match &process.stage {
            Some(stage) => &stage.original_of(&process.cwd),
            // A case's own folder does not exist yet, so one listing serves all that run in theirs.
            None if process.cwd.starts_with(&planner.run_dir) => &planner.run_dir,
            None => &process.cwd,
        };
        let place = self.0.entry((cwd.into(), path.to_owned())).or_insert_with(|| Place::of(cwd, path));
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

impl Place {
    fn of(cwd: &Path, path: &str) -> Place {
        let names_in = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|it| it.file_name());
        let folders = std::env::split_paths(path).map(|folder| cwd.join(folder)).chain([cwd.to_owned()]);
        let (present, in_root) = (folders.flat_map(names_in).collect(), names_in("/".into()).collect());
        Place { cwd: cwd.to_owned(), path: path.to_owned(), present, in_root, words: HashMap::new() }
    }

    /// A folder inside `work_dir` does not count as one.
    fn meaning(&mut self, word: &str, work_dir: &Path) -> Option<&Named> {
        let names = if word.starts_with('/') { &self.in_root } else { &self.present };
        let first = word.split('/').find(|name| !name.is_empty()).unwrap_or(".");
        if first != "." && !word.contains("..") && !names.contains(OsStr::new(first)) {
            return None;
        }
        Some(self.words.entry(word.to_owned()).or_insert_with(|| {
            let here = files::resolve(&self.cwd, word);
            let has_folder = here.is_dir() && !here.starts_with(work_dir);
            let files = [here].into_iter().chain(which(word, self.path.as_ref(), &self.cwd));
            Named { files: files.filter(|file| file.is_file()).collect(), has_folder }
        }))
    }
}
