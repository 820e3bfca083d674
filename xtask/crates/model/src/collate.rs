//! Where a test's files go: `<base>/<profile>/<class>/<test>`.

use std::path::{Path, PathBuf};

use xtask_base::{Error, Result, files};

use crate::manifest::CollateProfiles;

pub const BASE_VARIABLE: &str = "TOSA_TESTCASES_BASE_PATH";
const NO_PROFILE: &str = "other";

#[derive(Debug, PartialEq)]
pub struct TestName<'n> {
    /// Outermost first. A plain pytest function has none.
    pub classes: Vec<&'n str>,
    /// With its parameters in brackets.
    pub name: &'n str,
}

impl<'n> TestName<'n> {
    /// Reads a pytest node id, also with the phase that `PYTEST_CURRENT_TEST` adds.
    pub fn from_node_id(node_id: &'n str) -> Result<TestName<'n>> {
        let bare =
            [" (call)", " (setup)", " (teardown)"].iter().find_map(|phase| node_id.trim_end().strip_suffix(phase));
        let not_an_id = || {
            Error::usage(format!("`{node_id}` is not a pytest node id"))
                .help("one looks like `ops/test_add.py::TestAdd::test_add_tosa_BI`")
        };
        let (_file, path) = bare.unwrap_or(node_id.trim_end()).split_once("::").ok_or_else(not_an_id)?;
        // Parameters may hold `::` themselves.
        let before_parameters = &path[..path.find('[').unwrap_or(path.len())];
        let (classes, name) = match before_parameters.rsplit_once("::") {
            Some((classes, _)) => (classes.split("::").collect(), &path[classes.len() + 2..]),
            None => (Vec::new(), path),
        };
        if name.is_empty() { Err(not_an_id()) } else { Ok(TestName { classes, name }) }
    }

    pub fn folder(&self, base: &Path, profiles: &CollateProfiles) -> PathBuf {
        let mut folder = base.join(self.profile(profiles));
        folder.extend(self.classes.iter().chain([&self.name]).map(|part| files::safe_name(part)));
        folder
    }

    /// A marker counts only as a whole run of capitals, so `ABI`, `BIAS` and `PRINT` are none.
    fn profile<'p>(&self, profiles: &'p CollateProfiles) -> &'p str {
        let name = self.name.split('[').next().unwrap_or_default();
        let has = |marker: &str| name.split(|c: char| !c.is_ascii_uppercase()).any(|run| run == marker);
        profiles.0.iter().find(|(marker, _)| has(marker)).map_or(NO_PROFILE, |(_, folder)| folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(node_id: &str) -> String {
        TestName::from_node_id(node_id)
            .unwrap()
            .folder(Path::new(""), &CollateProfiles::default())
            .display()
            .to_string()
    }

    #[test]
    fn both_generations_of_names_are_served() {
        assert_eq!(
            folder("ops/test_mean.py::TestMean::test_mean_tosa_BI_0_zeros (call)"),
            "tosa-bi/TestMean/test_mean_tosa_BI_0_zeros"
        );
        assert_eq!(folder("ops/test_add.py::test_add_tosa_INT[randn]"), "tosa-int/test_add_tosa_INT[randn]");
        assert_eq!(folder("a.py::Outer::Inner::test_MI (setup)"), "tosa-mi/Outer/Inner/test_MI");
        assert_eq!(folder("a.py::test_FP32"), "tosa-fp/test_FP32");
    }

    #[test]
    fn a_marker_is_a_whole_run_of_capitals_before_the_brackets() {
        for name in ["test_ABI", "test_BIAS", "test_MIN", "test_PRINT", "test_add[BI]", "test_bi"] {
            assert_eq!(folder(&format!("test_BI.py::TestMI::{name}")), format!("other/TestMI/{name}"));
        }
    }

    #[test]
    fn odd_parameters_neither_collide_nor_escape() {
        let ids = ["[a b]", "[a c]", "[a/b]", "[a_b]", "[a::b]", "[../../..]", "[x (call)]"];
        let folders: std::collections::HashSet<_> =
            ids.iter().map(|id| folder(&format!("a.py::T::t_BI{id} (call)"))).collect();
        assert_eq!(folders.len(), ids.len());
        for folder in folders {
            assert_eq!(Path::new(&folder).parent(), Some(Path::new("tosa-bi/T")));
        }
    }
}
