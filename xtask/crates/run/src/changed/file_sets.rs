//! The files behind each path or glob that cases name, with the libraries that those load. Many cases share each set.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use xtask_audit::libraries_loaded_by;
use xtask_base::files;
use xtask_plan::Planner;

use super::ingredients::Ingredients;

#[derive(Default)]
pub struct FileSets {
    pub sets: Vec<BTreeSet<PathBuf>>,
    /// Outside the project, where a new file may come to match a glob.
    pub input_folders: BTreeSet<PathBuf>,
    /// Places among `sets`, by a file and the loader's path.
    of_files: HashMap<(PathBuf, String), usize>,
    /// The same for a glob, unless it matches nothing.
    of_globs: HashMap<((PathBuf, String), String), Option<usize>>,
}

impl FileSets {
    /// The places of a case's sets. None if one of its globs matches nothing.
    pub fn places_of(&mut self, ingredients: &Ingredients, planner: &Planner<'_>) -> Option<Vec<usize>> {
        let (library_path, mut places) = (&ingredients.library_path, Vec::new());
        for glob in &ingredients.globs {
            places.push(self.place_of_glob(glob, library_path, planner)?);
        }
        places.extend(ingredients.files.iter().map(|path| self.place_of_file(path, library_path)));
        Some(places)
    }

    fn place_of_file(&mut self, path: &Path, library_path: &str) -> usize {
        let key = (path.to_owned(), library_path.to_owned());
        if let Some(place) = self.of_files.get(&key) {
            return *place;
        }
        let place = self.add(vec![path.to_owned()], library_path);
        self.of_files.insert(key, place);
        place
    }

    fn place_of_glob(&mut self, glob: &(PathBuf, String), library_path: &str, planner: &Planner<'_>) -> Option<usize> {
        let key = (glob.clone(), library_path.to_owned());
        if let Some(place) = self.of_globs.get(&key) {
            return *place;
        }
        let is_ours = |folder: &Path| folder == planner.work.root() || folder.ends_with(".git");
        let found = files::files_of_input(&glob.0, &glob.1, is_ours);
        let folders = found.iter().filter_map(|file| file.parent()).filter(|folder| !folder.starts_with(planner.root));
        self.input_folders.extend(folders.map(Path::to_owned));
        let place = if found.is_empty() { None } else { Some(self.add(found, library_path)) };
        self.of_globs.insert(key, place);
        place
    }

    fn add(&mut self, paths: Vec<PathBuf>, library_path: &str) -> usize {
        let folders = Vec::from_iter(std::env::split_paths(library_path));
        let mut set = BTreeSet::from_iter(paths.iter().flat_map(|path| libraries_loaded_by(path, &folders)));
        set.extend(paths);
        self.sets.push(set);
        self.sets.len() - 1
    }
}
