//! What a package's sources say that it and its tests require, read without running anything.

use std::collections::HashSet;
use std::path::Path;

use xtask_model::Node;

/// Extras and dependency groups, in the order in which they are tried. The last is often much more than tests need.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
const TEST_REQUIREMENTS: [&str; 5] = [
    "requirements-test.txt",
    "requirements-tests.txt",
    "test-requirements.txt",
    "tests/requirements.txt",
    "test/requirements.txt",
];

pub struct Requirements {
    pub named: Vec<String>,
    /// Files of further requirements, seen from the package's folder.
    pub files: Vec<String>,
}

impl Requirements {
    /// `document` is the `pyproject.toml` in `folder`, of the package `name`.
    pub fn read(document: &Node, folder: &Path, name: &str) -> Requirements {
        let mut reader = Reader { document, own: normal_name(name), seen: HashSet::new(), found: Vec::new() };
        reader.add_all(strings_at(document, "project.dependencies"));
        let mut files = strings_at(document, "tool.setuptools.dynamic.dependencies.file");
        if !reader.add_those_of_tests() {
            files.extend(TEST_REQUIREMENTS.into_iter().find(|name| folder.join(name).is_file()).map(str::to_owned));
        }
        Requirements { named: reader.found, files }
    }
}

/// The requirement's project, as PyPI compares names.
pub fn normal_name(requirement: &str) -> String {
    let name = requirement.trim().split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).next();
    name.unwrap_or_default().to_lowercase().replace(['_', '.'], "-")
}

pub fn strings_at(document: &Node, path: &str) -> Vec<String> {
    document.at(path).map(Node::strings).unwrap_or_default()
}

struct Reader<'d> {
    document: &'d Node,
    own: String,
    /// The extras and groups that have been added. They may include each other.
    seen: HashSet<(&'static str, String)>,
    found: Vec<String>,
}

impl Reader<'_> {
    const EXTRAS: &'static str = "project.optional-dependencies";
    const GROUPS: &'static str = "dependency-groups";

    /// Says whether the file names any.
    fn add_those_of_tests(&mut self) -> bool {
        let of_cibuildwheel = |key: &str| {
            let path = format!("tool.cibuildwheel.{key}");
            // One string stands for its words.
            let text = self.document.at(&path).and_then(|node| node.string("").ok());
            let words = text.and_then(|text| xtask_base::split_words(text).ok());
            words.unwrap_or_else(|| strings_at(self.document, &path))
        };
        let [mut required, extras, groups] = ["test-requires", "test-extras", "test-groups"].map(of_cibuildwheel);
        // Its flags and paths are for a container.
        required.retain(|word| !word.starts_with('-') && !word.contains('/') && !word.ends_with(".txt"));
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
        let lists = self.document.at(table).and_then(|it| it.entries().ok()).unwrap_or_default();
        let name = normal_name(name);
        let Some((_, list)) = lists.iter().find(|(key, _)| normal_name(key) == name) else { return false };
        if self.seen.insert((table, name)) {
            for item in list.items() {
                for group in strings_at(item, "include-group") {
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
