//! Walks a repository for its own CMake projects, Python packages, pytest folders and lit suites.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use xtask_base::files::{self, Walk};
use xtask_base::{Diagnostic, env_name};
use xtask_drivers::lit;
use xtask_drivers::pytest::{self, PytestConfig, TestFile};

use super::cmake::CmakeFile;
use super::package::PythonProject;
use super::python::{self, Imports};
use super::{LIT_SDK, PACKAGE_SDK, PYTEST_SDK};

const FOREIGN_FOLDERS: [&str; 9] =
    ["third_party", "third-party", "thirdparty", "3rdparty", "vendor", "vendored", "extern", "external", "_deps"];
const GENERATED_FOLDERS: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];
const LISTS: &str = "CMakeLists.txt";

/// Paths are seen from the root, and are UTF-8.
#[derive(Default)]
pub struct Survey {
    pub projects: Vec<CmakeProject>,
    /// Those that a package builds and that have CTest tests. They may not configure without its build backend.
    pub packaged_projects: Vec<CmakeProject>,
    pub packages: Vec<PythonProject>,
    /// The arguments of `pip install` for the packages and for pytest.
    pub pip: Vec<String>,
    /// Whether some of them come from the repository's own lists.
    pub has_requirements: bool,
    /// Folders of tests that no package's build needs.
    pub excluded: Vec<PathBuf>,
    pub pytest: Vec<PytestGroup>,
    pub lit: Vec<LitSuite>,
    /// What could not be looked at.
    pub warnings: Vec<Diagnostic>,
}

pub struct CmakeProject {
    pub name: String,
    pub folder: PathBuf,
    /// Options that have to be on for its tests to exist.
    pub test_switches: BTreeSet<String>,
    /// Those of the projects inside it, which are often copies of others' libraries without their tests.
    pub inner_switches: BTreeSet<String>,
    inner_folders: Vec<PathBuf>,
    enables_testing: bool,
    adds_tests: bool,
}

pub struct PytestGroup {
    pub name: String,
    pub paths: Vec<PathBuf>,
    pub uses_xdist: bool,
    pub imports: Imports,
}

pub struct LitSuite {
    pub name: String,
    pub folder: PathBuf,
}

impl CmakeProject {
    pub fn uses_ctest(&self) -> bool {
        self.enables_testing && self.adds_tests
    }

    fn read_switches(&mut self, path: &Path, file: &CmakeFile) {
        let is_inner = self.inner_folders.iter().any(|folder| path.starts_with(folder));
        let own_prefix = format!("{}_", env_name(&self.name));
        for switch in file.test_switches() {
            if is_inner && !env_name(switch).starts_with(&own_prefix) {
                self.inner_switches.insert(switch.to_owned());
            } else {
                self.test_switches.insert(switch.to_owned());
            }
        }
    }
}

impl Survey {
    pub fn of(root: &Path) -> Survey {
        let mut survey = Survey::default();
        let (mut test_files, mut foreign) = (Vec::new(), Vec::new());
        // Outer ones come before those inside them.
        let mut configs = vec![PytestConfig::with_defaults(root)];
        // A folder's CMakeLists.txt comes first, so that all else in it is known to be part of that project.
        let walk =
            Walk::new(root).last(|entry| entry.file_name() != LISTS).without_hidden().without_folders(|folder| {
                let name = files::name_of(folder).to_lowercase();
                if FOREIGN_FOLDERS.contains(&name.as_str()) {
                    foreign.extend(folder.strip_prefix(root).map(Path::to_owned));
                    return true;
                }
                is_generated(folder, &name, root)
            });
        for entry in walk.entries() {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => configs.extend(survey.read_config(entry.path())),
                Ok(entry) if entry.path().is_file() => survey.read_file(root, entry.path(), &configs, &mut test_files),
                Ok(_) => {}
                Err(error) => survey.warnings.push(Diagnostic::warning(format!("left out: {error}"))),
            }
        }
        // `uses` takes the names of backends and of SDKs alike.
        let others = survey.sort_out_packages();
        let mut taken = HashSet::from([env_name(survey.python_sdk())]);
        taken.extend((!survey.lit.is_empty()).then(|| env_name(LIT_SDK)));
        for project in &mut survey.projects {
            project.name = free_name(&project.name, &mut taken);
        }
        let mut of_pytest = Vec::new();
        for (folder, paths) in pytest::groups(&test_files, &foreign) {
            let name = test_name("pytest", &folder, &mut taken);
            let config = configs.iter().rfind(|config| root.join(&paths[0]).starts_with(&config.folder));
            let config = config.unwrap_or(&configs[0]);
            of_pytest.extend(["pytest".to_owned()].into_iter().chain(config.plugins.clone()));
            let imports = python::imports(root, &paths, config, &survey.packages);
            survey.pytest.push(PytestGroup { name, paths, uses_xdist: config.uses_xdist, imports });
        }
        survey.finish_python(root, &others, of_pytest);
        for package in &mut survey.packages {
            package.name = free_name(&package.name, &mut taken);
        }
        survey.name_lit_suites(&mut taken);
        for project in &mut survey.packaged_projects {
            project.name = free_name(&format!("{}_native", project.name), &mut taken);
        }
        survey
    }

    pub fn backends(&self) -> impl Iterator<Item = String> {
        self.packages.iter().map(|package| package.name.clone()).chain(self.projects.iter().map(|it| it.name.clone()))
    }

    pub fn python_sdk(&self) -> &'static str {
        if self.packages.is_empty() { PYTEST_SDK } else { PACKAGE_SDK }
    }

    /// A package's lit tests start its programs, and those that it requires.
    pub fn lit_sdk(&self) -> &'static str {
        if self.packages.is_empty() { LIT_SDK } else { PACKAGE_SDK }
    }

    /// Keeps the outermost packages, in place of the CMake projects that they build. Returns what is no package.
    fn sort_out_packages(&mut self) -> Vec<PythonProject> {
        let mut all = std::mem::take(&mut self.packages);
        all.sort_by(|one, other| one.folder.cmp(&other.folder));
        all.dedup_by(|inner, outer| {
            outer.system.is_some() && inner.folder.starts_with(&outer.folder) || inner.folder == outer.folder
        });
        let others;
        (self.packages, others) = all.into_iter().partition(|project| project.system.is_some());
        let built = Vec::from_iter(self.packages.iter().filter_map(|package| package.cmake_folder.as_ref()));
        for project in std::mem::take(&mut self.projects) {
            if !built.iter().any(|folder| project.folder.starts_with(folder)) {
                self.projects.push(project);
            } else if project.uses_ctest() {
                self.packaged_projects.push(project);
            }
        }
        others
    }

    fn finish_python(&mut self, root: &Path, others: &[PythonProject], mut of_runners: Vec<String>) {
        let paths = Vec::from_iter(self.pytest.iter().flat_map(|group| &group.paths));
        let tested = others.iter().filter(|project| paths.iter().any(|path| path.starts_with(&project.folder)));
        let projects = Vec::from_iter(self.packages.iter().chain(tested));
        self.has_requirements = projects.iter().any(|project| !project.pip.is_empty());
        if !self.lit.is_empty() && self.lit_sdk() == PACKAGE_SDK {
            of_runners.extend(["lit", "psutil"].map(str::to_owned));
        }
        self.pip = python::pip_arguments(&projects, &of_runners);
        for path in paths.into_iter().filter(|path| python::is_test_folder(path)) {
            let folder = root.join(path);
            let has_cmake_files = Walk::new(&folder).files().any(|entry| entry.file_name() == LISTS);
            if !has_cmake_files && !folder.with_file_name("__init__.py").exists() {
                self.excluded.push(path.clone());
            }
        }
    }

    /// lit finds the suites inside another by itself.
    fn name_lit_suites(&mut self, taken: &mut HashSet<String>) {
        self.lit.sort_by(|one, other| one.folder.cmp(&other.folder));
        self.lit.dedup_by(|inner, outer| inner.folder.starts_with(&outer.folder));
        for LitSuite { name, folder } in &mut self.lit {
            *name = test_name("lit", folder, taken);
        }
    }

    /// Whether the project has tests that its test switches may be needed for. lit's site configuration is often behind one.
    pub fn needs_switches(&self, project: &CmakeProject) -> bool {
        project.uses_ctest() || self.lit.iter().any(|suite| suite.folder.starts_with(&project.folder))
    }

    pub fn has_tests(&self) -> bool {
        !self.pytest.is_empty() || !self.lit.is_empty() || self.projects.iter().any(CmakeProject::uses_ctest)
    }

    fn read_config(&mut self, folder: &Path) -> Option<PytestConfig> {
        PytestConfig::read(folder).unwrap_or_else(|why| {
            self.warnings.push(Diagnostic::warning(format!("left out {why}")));
            None
        })
    }

    fn read_file(&mut self, root: &Path, file: &Path, configs: &[PytestConfig], test_files: &mut Vec<TestFile>) {
        let path = file.strip_prefix(root).unwrap_or(file);
        let extension = file.extension().unwrap_or_default();
        if path.ends_with(LISTS) || extension == "cmake" {
            if let Some(text) = self.read_text(file, path) {
                self.read_cmake(root, path, &CmakeFile::parse(&text));
            }
        } else if path.ends_with("pyproject.toml")
            || path.ends_with("setup.py") && !file.with_file_name("pyproject.toml").exists()
        {
            if self.read_text(file, path).is_some() && !file.with_file_name("__init__.py").exists() {
                match PythonProject::read(root, path.parent().unwrap_or(path)) {
                    Ok(project) => self.packages.push(project),
                    Err(error) => self.warnings.push(error.help("so it is not taken for a package").into_warning()),
                }
            }
        } else if lit::SUITE_FILES.iter().any(|name| path.ends_with(name)) {
            if self.read_text(file, path).is_some() {
                self.lit.push(LitSuite { name: String::new(), folder: path.parent().unwrap_or(path).to_owned() });
            }
        } else if extension == "py"
            && let Some(config) = configs.iter().rfind(|config| file.starts_with(&config.folder))
            && config.names_tests(file)
            && let Some(start) = config.start_for(file)
            && self.read_text(file, path).is_some_and(|text| pytest::defines_tests(&text, config))
        {
            test_files.push(TestFile::new(path, start.strip_prefix(root).unwrap_or(Path::new(""))));
        }
    }

    fn read_text(&mut self, file: &Path, path: &Path) -> Option<String> {
        let why = match (path.to_str(), files::read_text(file)) {
            (Some(_), Ok(text)) => return Some(text),
            (None, _) => "TOML cannot hold a path that is not UTF-8".to_owned(),
            (_, Err(error)) => error.to_string(),
        };
        self.warnings.push(Diagnostic::warning(format!("left out {}: {why}", path.display())));
        None
    }

    fn read_cmake(&mut self, root: &Path, path: &Path, file: &CmakeFile) {
        let (folder, is_lists) = (path.parent().unwrap_or(path), path.ends_with(LISTS));
        if is_lists && file.starts_project() && !self.projects.iter().any(|outer| path.starts_with(&outer.folder)) {
            let folder_name = folder.file_name().or(root.file_name()).unwrap_or_default().to_string_lossy();
            self.projects.push(CmakeProject {
                name: file.project_name().unwrap_or(&folder_name).to_owned(),
                folder: folder.to_owned(),
                test_switches: BTreeSet::new(),
                inner_switches: BTreeSet::new(),
                inner_folders: Vec::new(),
                enables_testing: false,
                adds_tests: false,
            });
        }
        let Some(project) = self.projects.last_mut().filter(|project| path.starts_with(&project.folder)) else {
            return;
        };
        project.adds_tests |= file.adds_tests();
        if is_lists && folder != project.folder && file.project_name().is_some() {
            project.inner_folders.push(folder.to_owned());
        }
        project.read_switches(path, file);
        // CTest finds nothing in a tree whose testing is enabled only in a subdirectory.
        if folder == project.folder || !is_lists {
            project.enables_testing |= file.enables_testing();
        }
    }
}

fn is_generated(folder: &Path, name: &str, root: &Path) -> bool {
    GENERATED_FOLDERS.contains(&name) || folder == root.join("target/xtask") || files::is_generated_folder(folder)
}

fn test_name(runner: &str, folder: &Path, taken: &mut HashSet<String>) -> String {
    let label = if folder == Path::new("") { "root".into() } else { folder.to_string_lossy() };
    free_name(&format!("{runner}_{label}"), taken)
}

/// A bare TOML key like `wanted` that differs from those `taken`, also as an environment variable.
fn free_name(wanted: &str, taken: &mut HashSet<String>) -> String {
    const LONGEST: usize = 60;
    let words: Vec<&str> = wanted.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut stem = if words.is_empty() { "project".to_owned() } else { words.join("_") };
    stem.truncate(LONGEST);
    let (mut name, mut number) = (stem.clone(), 1);
    while !taken.insert(env_name(&name)) {
        number += 1;
        name = format!("{stem}_{number}");
    }
    name
}
