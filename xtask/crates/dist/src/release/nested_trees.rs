//! Reads the CMake trees that a build has made for itself, as `ExternalProject` does. They have no File API reply.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use xtask_base::files::{self, Walk};
use xtask_base::split_words;
use xtask_prepare::{compiler_arguments, expand_flags};

pub struct NestedTree {
    pub folder: PathBuf,
    /// The names of its files, some of which are its libraries.
    pub file_names: HashSet<String>,
    /// Each list of flags that its libraries are compiled with, and those of the trees inside it.
    pub flags: Vec<Vec<String>>,
}

/// Those below `top`, apart from `own_tree`.
pub fn below(top: &Path, own_tree: &Path) -> Vec<NestedTree> {
    let caches = Walk::new(top).without_folders(|folder| folder.ends_with("CMakeFiles")).files();
    let caches = caches.filter(|entry| entry.file_name() == "CMakeCache.txt");
    let folders = caches.filter_map(|entry| entry.path().parent().map(Path::to_owned));
    folders.filter(|folder| folder != own_tree).map(read).collect()
}

fn read(folder: PathBuf) -> NestedTree {
    let paths = Vec::from_iter(Walk::new(&folder).files().map(|entry| entry.into_path()));
    let name_of = |path: &PathBuf| files::name_of(path);
    let programs: HashSet<String> = paths.iter().filter(|path| files::is_executable(path)).map(name_of).collect();
    let of_compilers = compiler_arguments(&folder).into_values().flatten().collect::<Vec<_>>();
    let mut lines = HashSet::new();
    for path in paths.iter().filter(|path| path.ends_with("build.ninja") || path.ends_with("flags.make")) {
        let text = files::read_text(path).unwrap_or_default();
        let mut target = target_in(path.to_str().unwrap_or_default());
        for line in text.lines() {
            if line.starts_with("build ") {
                target = target_in(line.split(':').next().unwrap_or_default());
            } else if let Some((name, value)) = line.split_once(" = ")
                && (name.ends_with("FLAGS") || name.ends_with("_OPTIONS"))
                // A benchmark beside the library is no part of it.
                && target.is_some_and(|target| !programs.contains(target))
            {
                lines.insert(value.to_owned());
            }
        }
    }
    let flags_of = |line: &String| [of_compilers.clone(), split_words(line).unwrap_or_default()].concat();
    let flags = lines.iter().map(|line| expand_flags(&flags_of(line), &folder)).collect();
    NestedTree { file_names: paths.iter().map(name_of).collect(), flags, folder }
}

/// A target's objects and flags lie in `CMakeFiles/TARGET.dir`.
fn target_in(path: &str) -> Option<&str> {
    Some(path.rsplit_once("CMakeFiles/")?.1.split_once(".dir/")?.0)
}
