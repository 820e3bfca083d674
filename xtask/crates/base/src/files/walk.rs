//! The one directory walker.

use std::path::{Path, PathBuf};

use crate::diagnostics::{IoContext, Result};

pub type DirEntry = walkdir::DirEntry;

type Filter<'w> = Box<dyn FnMut(&DirEntry) -> bool + 'w>;

/// A folder and all below it, in order of name. No filter applies to the folder itself.
pub struct Walk<'w> {
    top: PathBuf,
    walk: walkdir::WalkDir,
    goes_last: fn(&DirEntry) -> bool,
    left_out: Vec<Filter<'w>>,
}

impl<'w> Walk<'w> {
    #[expect(clippy::disallowed_methods, reason = "this is the one walker")]
    pub fn new(top: &Path) -> Walk<'w> {
        Walk { top: top.to_owned(), walk: walkdir::WalkDir::new(top), goes_last: |_| false, left_out: Vec::new() }
    }

    pub fn max_depth(self, max_depth: usize) -> Self {
        Walk { walk: self.walk.max_depth(max_depth), ..self }
    }

    pub fn follow_links(self) -> Self {
        Walk { walk: self.walk.follow_links(true), ..self }
    }

    pub fn on_one_file_system(self) -> Self {
        Walk { walk: self.walk.same_file_system(true), ..self }
    }

    /// Puts these entries after the others of their folder.
    pub fn last(self, goes_last: fn(&DirEntry) -> bool) -> Self {
        Walk { goes_last, ..self }
    }

    /// So that a file is met under its real name before any other.
    pub fn links_last(self) -> Self {
        self.last(DirEntry::path_is_symlink)
    }

    /// Leaves these entries out, with all below them.
    pub fn without(mut self, is_left_out: impl FnMut(&DirEntry) -> bool + 'w) -> Self {
        self.left_out.push(Box::new(is_left_out));
        self
    }

    pub fn without_folders(self, mut is_left_out: impl FnMut(&Path) -> bool + 'w) -> Self {
        self.without(move |entry| entry.file_type().is_dir() && is_left_out(entry.path()))
    }

    pub fn without_hidden(self) -> Self {
        self.without(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."))
    }

    /// Leaves out caches, build trees and Python environments.
    pub fn without_generated(self) -> Self {
        self.without_folders(is_generated_folder)
    }

    /// Every entry, starting with the top.
    pub fn entries(self) -> Box<dyn Iterator<Item = Result<DirEntry>> + 'w> {
        let Walk { top, walk, goes_last, mut left_out } = self;
        let walk = walk.sort_by(move |a, b| (goes_last(a), a.file_name()).cmp(&(goes_last(b), b.file_name())));
        let is_kept = move |entry: &DirEntry| entry.depth() == 0 || !left_out.iter_mut().any(|filter| filter(entry));
        Box::new(walk.into_iter().filter_entry(is_kept).map(move |entry| entry.cannot("read", &top)))
    }

    /// All but folders, and what cannot be read.
    pub fn files(self) -> impl Iterator<Item = DirEntry> + 'w {
        self.entries().flatten().filter(|entry| !entry.file_type().is_dir())
    }
}

/// Whether a folder is a cache, a build tree or a Python environment. A project that was built in place is none.
pub fn is_generated_folder(folder: &Path) -> bool {
    ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg", "conda-meta"].iter().any(|sign| folder.join(sign).exists())
        && !folder.join("CMakeLists.txt").exists()
}
