//! Which files and folders a word of a command stands for, remembered since many commands share their words.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::environment::which;
use crate::files::resolve;

#[derive(Default)]
pub struct Named {
    pub files: Vec<PathBuf>,
    /// Whether a folder is named, of which anything may be read.
    pub has_folder: bool,
}

/// By the folder that words start from, and PATH.
#[derive(Default)]
pub struct Meanings(HashMap<(OsString, String), Place>);

pub struct Place {
    cwd: PathBuf,
    path: String,
    /// Most words are no file, and listing the folders once is cheaper than asking for each.
    present: HashSet<OsString>,
    words: HashMap<String, Named>,
}

impl Meanings {
    pub fn at(&mut self, cwd: &Path, path: &str) -> &mut Place {
        self.0.entry((cwd.into(), path.to_owned())).or_insert_with(|| Place::of(cwd, path))
    }
}

impl Place {
    fn of(cwd: &Path, path: &str) -> Place {
        let mut present = HashSet::new();
        for folder in std::env::split_paths(path).map(|folder| cwd.join(folder)).chain([cwd.to_owned()]) {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                present.insert(entry.file_name());
            }
        }
        Place { cwd: cwd.to_owned(), path: path.to_owned(), present, words: HashMap::new() }
    }

    /// A folder inside `work_dir` does not count as one.
    pub fn meaning(&mut self, word: &str, work_dir: &Path) -> Option<&Named> {
        if !word.contains('/') && ![".", ".."].contains(&word) && !self.present.contains(OsStr::new(word)) {
            return None;
        }
        Some(self.words.entry(word.to_owned()).or_insert_with(|| {
            let here = resolve(&self.cwd, word);
            let has_folder = here.is_dir() && !here.starts_with(work_dir);
            let files = [here].into_iter().chain(which(word, self.path.as_ref(), &self.cwd));
            Named { files: files.filter(|file| file.is_file()).collect(), has_folder }
        }))
    }
}
