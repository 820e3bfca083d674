//! Walks a repository for its own CMake projects, Python packages, crates and tests.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use xtask_base::files::{self, Walk};
use xtask_base::{Diagnostic, env_name};
use xtask_coverage::is_source;
use xtask_drivers::lit;
use xtask_drivers::pytest::{self, PytestConfig, TestFile};

use super::cmake::CmakeFile;
use super::crates;
use super::frameworks::Framework;
use super::omissions::other_runner_of;
use super::package::PythonProject;
use super::project::{CmakeProject, LISTS};
use super::python::{self, Imports};
use super::{LIT_SDK, PACKAGE_SDK, PYTEST_SDK};

const FOREIGN_FOLDERS: [&str; 9] =
    ["third_party", "third-party", "thirdparty", "3rdparty", "vendor", "vendored", "extern", "external", "_deps"];
const GENERATED_FOLDERS: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];

/// Paths are seen from the root, and are UTF-8.
#[derive(Default)]
pub struct Survey {
    pub projects: Vec<CmakeProject>,
    /// Those that a package builds, and that have tests of their own.
    pub packaged_projects: Vec<CmakeProject>,
    pub packages: Vec<PythonProject>,
    /// The arguments of `pip install` for the packages and for pytest.
    pub pip: Vec<String>,
    /// Whether some of them come from the repository's own lists.
    pub has_requirements: bool,
    /// Folders of tests that no package's build needs.
    pub excluded: Vec<PathBuf>,
    pub pytest: Vec<PytestGroup>,
    /// The packages that pytest's files import.
    imported: HashSet<String>,
    pub lit: Vec<Suite>,
    /// The workspaces that have tests, and the crates of none.
    pub crates: Vec<Suite>,
    /// Which of their folders are workspaces.
    pub workspaces: HashSet<PathBuf>,
    /// Each `meson.build` with its text.
    pub meson_files: Vec<(PathBuf, String)>,
    /// Each C or C++ file that includes a test framework.
    pub framework_sources: Vec<(PathBuf, Framework)>,
    /// Packages inside others, with a folder of tests that pytest is not given.
    pub inner_packages: Vec<PathBuf>,
    /// The folders of other languages' tests, each with its command.
    pub other_runners: BTreeSet<(PathBuf, &'static str)>,
    /// What could not be looked at.
    pub warnings: Vec<Diagnostic>,
}

pub struct PytestGroup {
    pub name: String,
    pub paths: Vec<PathBuf>,
    pub uses_xdist: bool,
    /// Whether a bare `pytest` would also run doctests.
    pub runs_doctests: bool,
    pub imports: Imports,
}

/// One of lit's or cargo's.
pub struct Suite {
    pub name: String,
    pub folder: PathBuf,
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
            let (uses_xdist, runs_doctests) = (config.uses_xdist, config.runs_doctests);
            survey.pytest.push(PytestGroup { name, paths, uses_xdist, runs_doctests, imports });
        }
        survey.finish_python(root, &others, of_pytest);
        for package in &mut survey.packages {
            let ending = if taken.contains(&env_name(&package.name)) { "_package" } else { "" };
            package.name = free_name(&format!("{}{ending}", package.name), &mut taken);
        }
        // lit finds the suites inside another by itself.
        survey.lit.sort_by(|one, other| one.folder.cmp(&other.folder));
        survey.lit.dedup_by(|inner, outer| inner.folder.starts_with(&outer.folder));
        name_suites(&mut survey.lit, "lit", &mut taken);
        name_suites(&mut survey.crates, "cargo", &mut taken);
        let pytest_paths = Vec::from_iter(survey.pytest.iter().flat_map(|group| &group.paths));
        survey.inner_packages.retain(|folder| {
            let has_tests = ["test", "tests"].iter().any(|name| root.join(folder).join(name).is_dir());
            has_tests && !pytest_paths.iter().any(|path| path.starts_with(folder) || folder.starts_with(path))
        });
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
            let is_inside = outer.system.is_some() && inner.folder.starts_with(&outer.folder);
            if is_inside && inner.system.is_some() {
                self.inner_packages.push(inner.folder.clone());
            }
            is_inside || inner.folder == outer.folder
        });
        let others;
        (self.packages, others) = all.into_iter().partition(|project| project.system.is_some());
        let built = Vec::from_iter(self.packages.iter().filter_map(|package| package.cmake_folder.as_ref()));
        for project in std::mem::take(&mut self.projects) {
            if !built.iter().any(|folder| project.folder.starts_with(folder)) {
                self.projects.push(project);
            } else if project.has_tests() {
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
        self.pip = python::pip_arguments(&projects, &self.imported, &of_runners);
        for path in paths.into_iter().filter(|path| python::is_test_folder(path)) {
            let folder = root.join(path);
            let is_of_build = |file: &Path| file.ends_with(LISTS) || file.extension().is_some_and(|it| it == "rs");
            let is_built = Walk::new(&folder).files().any(|entry| is_of_build(entry.path()))
                || self.meson_files.iter().any(|(_, text)| text.contains(&format!("'{}", files::name_of(path))));
            if !is_built && !folder.with_file_name("__init__.py").exists() {
                self.excluded.push(path.clone());
            }
        }
    }

    /// Whether the project has tests that its test switches may be needed for. lit's site configuration is often behind one.
    pub fn needs_switches(&self, project: &CmakeProject) -> bool {
        project.has_tests() || self.lit.iter().any(|suite| suite.folder.starts_with(&project.folder))
    }

    pub fn has_tests(&self) -> bool {
        let has_suites = !self.pytest.is_empty() || !self.lit.is_empty() || !self.crates.is_empty();
        has_suites
            || self.projects.iter().any(CmakeProject::has_tests)
            || self.packaged_projects.iter().any(|project| !project.needs_python)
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
                self.lit.push(Suite { name: String::new(), folder: path.parent().unwrap_or(path).to_owned() });
            }
        } else if extension == "py"
            && let Some(config) = configs.iter().rfind(|config| file.starts_with(&config.folder))
            && config.names_tests(file)
            && let Some(start) = config.start_for(file)
            && let Some(text) = self.read_text(file, path)
            && !is_for_lit(&text)
            && pytest::defines_tests(&text, config)
        {
            self.imported.extend(python::imported_by(&text));
            test_files.push(TestFile::new(path, start.strip_prefix(root).unwrap_or(Path::new(""))));
        } else if extension == "rs" {
            if self.read_text(file, path).is_some_and(|text| text.contains("#[test]"))
                && let Some(folder) = crates::workspace_of(root, path)
                && self.crates.iter().all(|known| known.folder != folder)
            {
                if crates::is_workspace(&root.join(&folder)) {
                    self.workspaces.insert(folder.clone());
                }
                self.crates.push(Suite { name: String::new(), folder });
            }
        } else if path.ends_with("meson.build") {
            let text = self.read_text(file, path).unwrap_or_default();
            self.meson_files.push((path.to_owned(), text));
        } else if is_source(path) && path.to_string_lossy().to_lowercase().contains("test") {
            let framework = Framework::included_by(&files::read_text(file).unwrap_or_default());
            self.framework_sources.extend(framework.map(|framework| (path.to_owned(), framework)));
        } else {
            self.other_runners.extend(other_runner_of(root, path));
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
            let mut project = CmakeProject::default();
            (project.name, project.folder) =
                (file.project_name().unwrap_or(&folder_name).to_owned(), folder.to_owned());
            self.projects.push(project);
        }
        if let Some(project) = self.projects.last_mut().filter(|project| path.starts_with(&project.folder)) {
            project.read(path, file);
        }
    }
}

fn is_for_lit(source: &str) -> bool {
    source.lines().any(|line| line.starts_with("# RUN:"))
}

fn name_suites(suites: &mut [Suite], runner: &str, taken: &mut HashSet<String>) {
    suites.sort_by(|one, other| one.folder.cmp(&other.folder));
    for Suite { name, folder } in suites {
        *name = test_name(runner, folder, taken);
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
