//! Names for files that are the same in every checkout, and in a coverage build as in the ordinary one.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use xtask_base::files;

#[derive(Clone)]
pub struct Names {
    root: PathBuf,
    /// Each folder and what stands for it, the longest path first.
    folders: Vec<(String, String)>,
}

impl Names {
    pub fn new(root: &Path) -> Names {
        Names { root: root.to_owned(), folders: Vec::new() }.with([(root.to_owned(), "root".to_owned())])
    }

    /// The same, with a name for each of these folders too.
    pub fn with(&self, others: impl IntoIterator<Item = (PathBuf, String)>) -> Names {
        let mut names = self.clone();
        names
            .folders
            .extend(others.into_iter().map(|(folder, name)| (files::path_text(&folder), format!("%{{{name}}}"))));
        names.folders.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        names
    }

    /// A file of the project is named by its path from the root.
    pub fn of(&self, path: &Path) -> String {
        for (folder, name) in &self.folders {
            if let Ok(below) = path.strip_prefix(folder) {
                let start = if self.root == Path::new(folder) { "" } else { name };
                return files::path_text(&Path::new(start).join(below));
            }
        }
        files::path_text(path)
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        for (folder, start) in &self.folders {
            if let Ok(below) = Path::new(name).strip_prefix(start) {
                return Path::new(folder).join(below);
            }
        }
        self.root.join(name)
    }

    /// `text` with each folder's name in the place of its path.
    pub fn in_text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut text = Cow::Borrowed(text);
        for (folder, name) in &self.folders {
            if text.contains(folder) {
                text = Cow::Owned(text.replace(folder, name));
            }
        }
        text
    }
}
