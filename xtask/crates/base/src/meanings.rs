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
    /// The same for words that start with `/`.
    in_root: HashSet<OsString>,
    words: HashMap<String, Named>,
}

impl Meanings {
    pub fn at(&mut self, cwd: &Path, path: &str) -> &mut Place {
        self.0.entry((cwd.into(), path.to_owned())).or_insert_with(|| Place::of(cwd, path))
    }
}

impl Place {
    fn of(cwd: &Path, path: &str) -> Place {
        let present = names_in(std::env::split_paths(path).map(|folder| cwd.join(folder)).chain([cwd.to_owned()]));
        let in_root = names_in([PathBuf::from("/")]);
        Place { cwd: cwd.to_owned(), path: path.to_owned(), present, in_root, words: HashMap::new() }
    }

    /// A folder inside `work_dir` does not count as one.
    pub fn meaning(&mut self, word: &str, work_dir: &Path) -> Option<&Named> {
        let names = if word.starts_with('/') { &self.in_root } else { &self.present };
        let first = word.split('/').find(|name| !name.is_empty()).unwrap_or(".");
        if first != "." && !word.contains("..") && !names.contains(OsStr::new(first)) {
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

fn names_in(folders: impl IntoIterator<Item = PathBuf>) -> HashSet<OsString> {
    let mut names = HashSet::new();
    for folder in folders {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            names.insert(entry.file_name());
        }
    }
    names
}
