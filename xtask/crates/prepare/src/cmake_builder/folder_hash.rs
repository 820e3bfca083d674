//! Notices files that appear in or vanish from source folders, which a `file(GLOB)` may pick up.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use xtask_base::files::{self, DirEntry, Walk};
use xtask_base::stamps;

use super::file_api::Model;
use super::graph::Graph;
use super::inputs::CmakeBuild;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FolderHash {
    folder: PathBuf,
    /// A hash of the paths below the folder.
    pub names: String,
    /// A hash of the files' attributes, where those were asked for.
    pub contents: String,
}

impl FolderHash {
    pub fn of(folder: &Path, build: &CmakeBuild<'_>, with_contents: bool) -> FolderHash {
        let project = build.project;
        let is_ours =
            folder.starts_with(build.source) || folder.starts_with(&project.root) || files::is_cmake_project(folder);
        let cargo_target = project.root.join("target");
        let is_other =
            |folder: &Path| folder.ends_with("__pycache__") || folder == project.work.root() || folder == cargo_target;
        let is_backup = |entry: &DirEntry| entry.file_name().as_encoded_bytes().ends_with(b"~");
        let (mut names, mut contents) = (Sha256::new(), Sha256::new());
        // Links are not followed: a linked folder that holds sources gets a listing of its own.
        let walk = Walk::new(folder).max_depth(if is_ours { usize::MAX } else { 1 });
        for entry in walk.without_hidden().without(is_backup).without_folders(is_other).without_generated().files() {
            names.update([entry.path().as_os_str().as_encoded_bytes(), b"\0"].concat());
            if with_contents && !entry.path().is_dir() {
                contents.update(stamps::identity(entry.path()));
            }
        }
        let (names, contents) = (files::hex(&names.finalize()), files::hex(&contents.finalize()));
        FolderHash { folder: folder.to_owned(), names, contents }
    }

    pub fn again(&self, build: &CmakeBuild<'_>, with_contents: bool) -> FolderHash {
        FolderHash::of(&self.folder, build, with_contents)
    }

    /// The listings to take before a build: of its source, and of the other folders that mattered last time.
    pub fn before_build(build: &CmakeBuild<'_>, earlier: &[FolderHash]) -> Vec<FolderHash> {
        let folders: BTreeSet<&Path> = earlier.iter().map(|it| it.folder.as_path()).chain([build.source]).collect();
        folders.into_iter().map(|folder| FolderHash::of(folder, build, true)).collect()
    }

    /// Listings of the backend's source and of the other folders that the build compiles in, globs or names.
    ///
    /// Those from `before` the build are preferred, so that a file that came during it counts as new.
    pub fn covering(build: &CmakeBuild<'_>, model: &Model, graph: &Graph, before: &[FolderHash]) -> Vec<FolderHash> {
        let is_reached = |folder: &Path| {
            let mut below = folder.ancestors().take_while(|ancestor| *ancestor != build.source);
            folder.starts_with(build.source) && !below.any(Path::is_symlink)
        };
        let is_unlisted = |folder: &&Path| !folder.starts_with(build.project.work.root()) && !is_reached(folder);
        let mut folders: BTreeSet<&Path> = model.sources.iter().filter_map(|source| source.parent()).collect();
        folders.extend(model.globbed.iter().map(PathBuf::as_path));
        folders.retain(is_unlisted);
        folders.insert(build.source);
        let earlier = |folder: &Path| before.iter().find(|listing| listing.folder == folder).cloned();
        let now = |folder: &Path| FolderHash::of(folder, build, true);
        let mut listings: Vec<_> =
            folders.iter().map(|folder| earlier(folder).unwrap_or_else(|| now(folder))).collect();
        // Any other may be as large and as busy as /tmp, and so may the root.
        let is_source = |folder: &&Path| {
            !build.source.starts_with(folder)
                && (folder.starts_with(&build.project.root) && folder.is_dir() || files::is_cmake_project(folder))
        };
        // A command may as well write into a folder that it names, so these are listed after it.
        let named = graph.named_in_commands.iter().map(PathBuf::as_path).filter(is_source).filter(is_unlisted);
        listings.extend(named.filter(|folder| !folders.contains(folder)).map(now));
        listings
    }
}
