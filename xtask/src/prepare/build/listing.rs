//! Notices files that appear in or vanish from source folders, which a `file(GLOB)` may pick up.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use super::file_api::Model;
use super::graph::Graph;
use super::recipe::Recipe;
use crate::files;
use crate::prepare::stamps;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    folder: PathBuf,
    /// A hash of the paths below the folder.
    pub names: String,
    /// A hash of the files' attributes, where those were asked for.
    pub contents: String,
}

impl Listing {
    pub fn of(folder: &Path, recipe: &Recipe<'_>, with_contents: bool) -> Listing {
        let project = recipe.project;
        let is_ours =
            folder.starts_with(recipe.source) || folder.starts_with(&project.root) || files::is_cmake_project(folder);
        let cargo_target = project.root.join("target");
        let is_source = |entry: &DirEntry| {
            let (path, name) = (entry.path(), entry.file_name().as_encoded_bytes());
            let is_other_folder = || {
                name == b"__pycache__"
                    || path == project.out_dir
                    || path == cargo_target
                    || files::is_generated_folder(path)
            };
            !(name.starts_with(b".") || name.ends_with(b"~") || entry.file_type().is_dir() && is_other_folder())
        };
        let (mut names, mut contents) = (Sha256::new(), Sha256::new());
        // Links are not followed: a linked folder that holds sources gets a listing of its own.
        let walk = WalkDir::new(folder).min_depth(1).max_depth(if is_ours { usize::MAX } else { 1 });
        for entry in walk.sort_by_file_name().into_iter().filter_entry(is_source).flatten() {
            if !entry.file_type().is_dir() {
                names.update([entry.path().as_os_str().as_encoded_bytes(), b"\0"].concat());
                if with_contents && !entry.path().is_dir() {
                    contents.update(stamps::identity(entry.path()));
                }
            }
        }
        let (names, contents) = (files::hex(&names.finalize()), files::hex(&contents.finalize()));
        Listing { folder: folder.to_owned(), names, contents }
    }

    pub fn again(&self, recipe: &Recipe<'_>, with_contents: bool) -> Listing {
        Listing::of(&self.folder, recipe, with_contents)
    }

    /// The listings to take before a build: of its source, and of the other folders that mattered last time.
    pub fn before_build(recipe: &Recipe<'_>, earlier: &[Listing]) -> Vec<Listing> {
        let folders: BTreeSet<&Path> = earlier.iter().map(|it| it.folder.as_path()).chain([recipe.source]).collect();
        folders.into_iter().map(|folder| Listing::of(folder, recipe, true)).collect()
    }

    /// Listings of the backend's source and of the other folders that the build compiles in, globs or names.
    ///
    /// Those from `before` the build are preferred, so that a file that came during it counts as new.
    pub fn covering(recipe: &Recipe<'_>, model: &Model, graph: &Graph, before: &[Listing]) -> Vec<Listing> {
        let is_reached = |folder: &Path| {
            let mut below = folder.ancestors().take_while(|ancestor| *ancestor != recipe.source);
            folder.starts_with(recipe.source) && !below.any(Path::is_symlink)
        };
        let is_unlisted = |folder: &&Path| !folder.starts_with(&recipe.project.out_dir) && !is_reached(folder);
        let mut folders: BTreeSet<&Path> = model.sources.iter().filter_map(|source| source.parent()).collect();
        folders.extend(model.globbed.iter().map(PathBuf::as_path));
        folders.retain(is_unlisted);
        folders.insert(recipe.source);
        let earlier = |folder: &Path| before.iter().find(|listing| listing.folder == folder).cloned();
        let now = |folder: &Path| Listing::of(folder, recipe, true);
        let mut listings: Vec<_> =
            folders.iter().map(|folder| earlier(folder).unwrap_or_else(|| now(folder))).collect();
        // Any other may be as large and as busy as /tmp, and so may the root.
        let is_source = |folder: &&Path| {
            !recipe.source.starts_with(folder)
                && (folder.starts_with(&recipe.project.root) && folder.is_dir() || files::is_cmake_project(folder))
        };
        // A command may as well write into a folder that it names, so these are listed after it.
        let named = graph.named_in_commands.iter().map(PathBuf::as_path).filter(is_source).filter(is_unlisted);
        listings.extend(named.filter(|folder| !folders.contains(folder)).map(now));
        listings
    }
}
