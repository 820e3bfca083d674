//! The C and C++ test frameworks whose programs can be tests without CTest.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Framework {
    GoogleTest,
    Catch2,
    Doctest,
    Unity,
}

/// Each with the file names of its headers, and the last words of its CMake targets in lower case.
const KNOWN: [(Framework, &[&str], &[&str]); 4] = [
    (Framework::GoogleTest, &["gtest.h", "gmock.h"], &["gtest", "gtest_main", "gmock", "gmock_main"]),
    (Framework::Catch2, &["catch.hpp", "catch_test_macros.hpp", "catch_all.hpp"], &["catch2", "catch2withmain"]),
    (Framework::Doctest, &["doctest.h"], &["doctest", "doctest_with_main"]),
    (Framework::Unity, &["unity.h", "unity_fixture.h"], &["unity"]),
];

impl Framework {
    pub fn included_by(source: &str) -> Option<Framework> {
        let includes = source.lines().filter_map(|line| line.trim_start().strip_prefix("#include"));
        let mut headers = includes.filter_map(|rest| rest.split(['"', '<', '>']).nth(1)?.rsplit('/').next());
        headers.find_map(|header| KNOWN.iter().find(|(_, names, _)| names.contains(&header))).map(|known| known.0)
    }

    /// `library` is a word of `target_link_libraries`, such as `GTest::gtest_main`.
    pub fn of_library(library: &str) -> Option<Framework> {
        let library = library.to_lowercase();
        if library.starts_with("gtest::") || library.starts_with("${gtest_") {
            return Some(Framework::GoogleTest);
        }
        let last = library.rsplit("::").next()?;
        KNOWN.iter().find(|(_, _, targets)| targets.contains(&last)).map(|known| known.0)
    }

    pub fn name(self) -> &'static str {
        match self {
            Framework::GoogleTest => "GoogleTest",
            Framework::Catch2 => "Catch2",
            Framework::Doctest => "doctest",
            Framework::Unity => "Unity",
        }
    }

    /// The keys that make a case of each test of the CMake target `program`.
    pub fn keys(self, program: &str) -> Vec<String> {
        let run = |flags: &str| format!("run = \"%{{exe.{program}}}{flags}\"");
        let junit = "cases_from.junit = \"out.xml\"".to_owned();
        match self {
            Framework::GoogleTest => vec![format!("gtest = \"%{{exe.{program}}}\"")],
            Framework::Catch2 => {
                vec![run(" --reporter junit --out %{tmp}/out.xml"), junit, "expect.exit = 42".to_owned()]
            }
            Framework::Doctest => vec![run(" --reporters=junit --out=%{tmp}/out.xml"), junit],
            Framework::Unity => vec![run(""), "cases_from = \"unity\"".to_owned()],
        }
    }
}
