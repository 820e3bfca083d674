//! What a folder's `pyproject.toml` and `setup.py` say about a Python package and its tests, read without running them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use xtask_base::{Result, Span, files};
use xtask_model::Node;
use xtask_prepare::BuildSystem;

/// Extras and dependency groups, in the order in which they are tried. The last is often much more than tests need.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
const TEST_REQUIREMENTS: [&str; 5] = [
    "requirements-test.txt",
    "requirements-tests.txt",
    "test-requirements.txt",
    "tests/requirements.txt",
    "test/requirements.txt",
];
/// What build backends ask for only as they run. Before Python 3.12, a new venv has a setuptools that needs `wheel`.
const FURTHER_REQUIREMENTS: [(&str, &str); 3] =
    [("setuptools", "wheel"), ("meson-python", "ninja"), ("meson-python", "patchelf")];
/// Build backends that drive a compiler by themselves.
const NATIVE_BACKENDS: [&str; 4] = ["scikit_build_core", "py_build_cmake", "mesonpy", "cmeel"];

/// Paths are seen from the root.
pub struct PythonProject {
    pub name: String,
    pub folder: PathBuf,
    /// None for a file that only lists dependencies or settings.
    pub system: Option<BuildSystem>,
    /// The folder of the CMake project that its build backend runs, if it runs one.
    pub cmake_folder: Option<PathBuf>,
    /// Arguments of `pip install` for all that builds, imports and tests it.
    pub pip: Vec<String>,
}

impl PythonProject {
    pub fn read(root: &Path, folder: &Path) -> Result<PythonProject> {
        let whole = root.join(folder);
        let path = whole.join("pyproject.toml");
        let document = Node::from_toml(&if path.exists() { Span::read(&path)? } else { Span::of(path, "") })?;
        let setup = String::from_utf8_lossy(&std::fs::read(whole.join("setup.py")).unwrap_or_default()).to_lowercase();
        let is_package = document.get("build-system").is_some() || setup.contains("setup(");
        let system = is_package.then(|| BuildSystem::read(&whole)).transpose()?;

        let own_name = whole.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let name = strings(&document, "project.name").pop().unwrap_or(own_name);
        let mut list =
            Requirements { document: &document, own: normal_name(&name), seen: HashSet::new(), found: Vec::new() };
        list.found.extend(system.iter().flat_map(|system| system.requires.clone()));
        for (tool, further) in FURTHER_REQUIREMENTS {
            if list.found.iter().any(|requirement| normal_name(requirement) == tool) {
                list.found.push(further.to_owned());
            }
        }
        list.add_all(strings(&document, "project.dependencies"));
        let mut lists = strings(&document, "tool.setuptools.dynamic.dependencies.file");
        if !list.add_those_of_tests() {
            lists.extend(TEST_REQUIREMENTS.into_iter().find(|name| whole.join(name).is_file()).map(str::to_owned));
        }
        let mut pip = Vec::from_iter(list.found.into_iter().filter_map(|it| at_its_source(it, &document, folder)));
        pip.extend(lists.iter().map(|file| format!("--requirement={}", folder.join(file).display())));

        let drives_cmake = |system: &BuildSystem| {
            NATIVE_BACKENDS.iter().any(|start| system.backend.starts_with(start))
                || setup.contains("cmake")
                || setup.contains("skbuild")
        };
        let source = strings(&document, "tool.scikit-build.cmake.source-dir").pop().unwrap_or_default();
        let cmake_folder = files::resolve(&whole, source).strip_prefix(root).ok().map(Path::to_owned);
        let cmake_folder = cmake_folder.filter(|_| system.as_ref().is_some_and(drives_cmake));
        Ok(PythonProject { name, folder: folder.to_owned(), system, cmake_folder, pip })
    }
}

/// What uv takes from a folder or from git may be a stranger's package of the same name on the index.
fn at_its_source(requirement: String, document: &Node, folder: &Path) -> Option<String> {
    let sources = find(document, "tool.uv.sources").and_then(|it| it.entries().ok()).unwrap_or_default();
    let Some((_, source)) = sources.iter().find(|(name, _)| normal_name(name) == normal_name(&requirement)) else {
        return Some(requirement);
    };
    // A list has one source for each platform.
    let source = source.items().first()?;
    if source.get("index").is_some() {
        return Some(requirement);
    }
    let path = folder.join(strings(source, "path").pop()?);
    Some(Path::new(".").join(path).display().to_string())
}

/// The requirement's project, as PyPI compares names.
pub fn normal_name(requirement: &str) -> String {
    let name = requirement.trim().split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).next();
    name.unwrap_or_default().to_lowercase().replace(['_', '.'], "-")
}

fn find<'n>(document: &'n Node, path: &str) -> Option<&'n Node> {
    path.split('.').try_fold(document, Node::get)
}

fn strings(document: &Node, path: &str) -> Vec<String> {
    find(document, path)
        .map_or(&[][..], Node::items)
        .iter()
        .filter_map(|item| item.string("").ok())
        .map(str::to_owned)
        .collect()
}

struct Requirements<'d> {
    document: &'d Node,
    own: String,
    /// The extras and groups that have been added. They may include each other.
    seen: HashSet<(&'static str, String)>,
    found: Vec<String>,
}

impl Requirements<'_> {
    const EXTRAS: &'static str = "project.optional-dependencies";
    const GROUPS: &'static str = "dependency-groups";

    /// Says whether the file names any.
    fn add_those_of_tests(&mut self) -> bool {
        let of_cibuildwheel = |key: &str| {
            let path = format!("tool.cibuildwheel.{key}");
            // One string stands for its words.
            let words = find(self.document, &path)
                .and_then(|node| node.string("").ok())
                .and_then(|text| xtask_base::split_words(text).ok());
            words.unwrap_or_else(|| strings(self.document, &path))
        };
        let (required, extras, groups) =
            (of_cibuildwheel("test-requires"), of_cibuildwheel("test-extras"), of_cibuildwheel("test-groups"));
        // Its flags and paths are for a container.
        let required = Vec::from_iter(
            required.into_iter().filter(|it| !it.starts_with('-') && !it.contains('/') && !it.ends_with(".txt")),
        );
        let mut has_any = !required.is_empty();
        self.add_all(required);
        for (table, names) in [(Self::EXTRAS, extras), (Self::GROUPS, groups)] {
            for name in names {
                has_any |= self.add_list(table, &name);
            }
        }
        for name in TEST_GROUPS {
            if name != "dev" || !has_any {
                has_any |= self.add_list(Self::EXTRAS, name) | self.add_list(Self::GROUPS, name);
            }
        }
        has_any
    }

    /// Says whether there is such a list.
    fn add_list(&mut self, table: &'static str, name: &str) -> bool {
        let (lists, name) =
            (find(self.document, table).and_then(|it| it.entries().ok()).unwrap_or_default(), normal_name(name));
        let Some((_, list)) = lists.iter().find(|(key, _)| normal_name(key) == name) else { return false };
        if self.seen.insert((table, name)) {
            for item in list.items() {
                for group in strings(item, "include-group") {
                    self.add_list(Self::GROUPS, &group);
                }
                self.add_all(Vec::from_iter(item.string("").map(str::to_owned)));
            }
        }
        true
    }

    /// A package may require its own extras, and pip would fetch it from the index for that.
    fn add_all(&mut self, requirements: Vec<String>) {
        for requirement in requirements {
            if normal_name(&requirement) != self.own {
                self.found.push(requirement);
            } else if let Some(extras) = requirement.split(['[', ']']).nth(1) {
                for extra in extras.split(',') {
                    self.add_list(Self::EXTRAS, extra);
                }
            }
        }
    }
}
