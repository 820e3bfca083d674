//! A top-level CMake project, as its files show it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use xtask_base::{env_name, files};

use super::cmake::CmakeFile;
use super::frameworks::Framework;

pub const LISTS: &str = "CMakeLists.txt";

#[derive(Default)]
pub struct CmakeProject {
    pub name: String,
    pub folder: PathBuf,
    /// Options that have to be on for its tests to exist.
    pub test_switches: BTreeSet<String>,
    /// Those of the projects inside it, which are often copies of others' libraries without their tests.
    pub inner_switches: BTreeSet<String>,
    pub inner_folders: Vec<PathBuf>,
    /// Whether it may not configure without a package's build backend.
    pub needs_python: bool,
    /// The folders, from its own, in which testing is enabled.
    testing_folders: BTreeSet<PathBuf>,
    /// The arguments of the top file's `include`s.
    included: Vec<String>,
    /// The last part of each `add_subdirectory`'s folder.
    added_folders: BTreeSet<String>,
    /// Those of the inner projects that add tests.
    tested_inner_folders: BTreeSet<PathBuf>,
    adds_tests: bool,
    /// By target: whether it or its folder is named like a test.
    executables: BTreeMap<String, bool>,
    /// By target: the framework that it links.
    frameworks: BTreeMap<String, Framework>,
}

impl CmakeProject {
    pub fn uses_ctest(&self) -> bool {
        self.adds_tests && !self.testing_folders.is_empty()
    }

    /// Where CTest has to look. It finds nothing at the top of a tree whose testing is enabled only further down.
    pub fn ctest_folders(&self) -> Vec<&Path> {
        let mut outermost = Vec::from_iter(self.testing_folders.iter().map(PathBuf::as_path));
        outermost.dedup_by(|inner, outer| inner.starts_with(outer));
        if self.adds_tests { outermost } else { Vec::new() }
    }

    /// The test programs that no CTest test can be running.
    pub fn programs(&self) -> Vec<(&str, Framework)> {
        let programs =
            self.frameworks.iter().filter(|(name, _)| !self.uses_ctest() && self.executables.contains_key(*name));
        programs.map(|(name, framework)| (name.as_str(), *framework)).collect()
    }

    /// Those that are named like tests, and link no framework.
    pub fn plain_test_programs(&self) -> Vec<&str> {
        let plain = self.executables.iter().filter(|(name, is_test)| **is_test && !self.frameworks.contains_key(*name));
        plain.map(|(name, _)| name.as_str()).collect()
    }

    /// The projects inside it that have tests, and that no `add_subdirectory` plainly makes a part of it.
    pub fn separate_test_projects(&self) -> impl Iterator<Item = &PathBuf> {
        self.tested_inner_folders.iter().filter(|folder| !self.added_folders.contains(&files::name_of(folder)))
    }

    pub fn has_tests(&self) -> bool {
        self.uses_ctest() || !self.programs().is_empty()
    }

    /// `path` is from the root. A folder's CMakeLists.txt must come before all else in it.
    pub fn read(&mut self, path: &Path, file: &CmakeFile) {
        let (folder, is_lists) = (path.parent().unwrap_or(path), path.ends_with(LISTS));
        if is_lists && folder == self.folder {
            self.needs_python = file.needs_python();
            self.included = file.first_arguments("include").map(str::to_owned).collect();
        } else if is_lists && file.project_name().is_some() {
            self.inner_folders.push(folder.to_owned());
        }
        let is_inner = self.inner_folders.iter().any(|folder| path.starts_with(folder));
        let own_prefix = format!("{}_", env_name(&self.name));
        for switch in file.test_switches(&env_name(&self.name)) {
            let is_foreign = is_inner && !env_name(switch).starts_with(&own_prefix);
            let switches = if is_foreign { &mut self.inner_switches } else { &mut self.test_switches };
            switches.insert(switch.to_owned());
        }
        self.adds_tests |= file.adds_tests();
        self.added_folders.extend(file.first_arguments("add_subdirectory").map(|it| files::name_of(Path::new(it))));
        if file.adds_tests() {
            self.tested_inner_folders.extend(self.inner_folders.iter().find(|it| path.starts_with(it)).cloned());
        }
        let below = folder.strip_prefix(&self.folder).unwrap_or(folder);
        let is_included = !is_lists || self.included.iter().any(|it| Path::new(it).ends_with(below.join(LISTS)));
        if file.enables_testing() && (is_included || !is_inner) {
            self.testing_folders.insert(if is_included { PathBuf::new() } else { below.to_owned() });
        }
        if !is_inner {
            let is_plain =
                |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
            for name in file.first_arguments("add_executable").filter(is_plain) {
                let is_test = has_test_word(name) || has_test_word(&below.to_string_lossy());
                self.executables.insert(name.to_owned(), is_test);
            }
            for (target, library) in file.links() {
                self.frameworks.extend(Framework::of_library(library).map(|framework| (target.to_owned(), framework)));
            }
        }
    }
}

fn has_test_word(name: &str) -> bool {
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| ["test", "tests", "unittest", "unittests"].contains(&word.to_lowercase().as_str()))
}
