//! A test's time limit: its `TIMEOUT`, else `--timeout`, else that of the build tree.

use std::path::Path;

use xtask_base::files;

use super::args::Args;

/// The limit for tests that have none of their own, in seconds.
pub fn run_wide(args: &Args, folder: &Path) -> Option<f64> {
    let is_limit = |seconds: &f64| *seconds > 0.0;
    args.timeout.filter(is_limit).or_else(|| configured(folder).filter(is_limit))
}

/// `include(CTest)` writes `DART_TESTING_TIMEOUT` or `CTEST_TEST_TIMEOUT` here. CTest reads it as whole seconds.
fn configured(folder: &Path) -> Option<f64> {
    let names = ["CTestConfiguration.ini", "DartConfiguration.tcl"];
    let text = names.iter().find_map(|name| files::read_text(&folder.join(name)).ok())?;
    let value = text.lines().rev().find_map(|line| line.trim().strip_prefix("TimeOut:"))?;
    Some(leading_number(value.split(['.', 'e', 'E']).next()?))
}

/// Like C's `atof`: `5s` is 5, and a word is 0.
pub fn leading_number(text: &str) -> f64 {
    let text = text.trim_start();
    let end = text.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)).unwrap_or(text.len());
    (1..=end).rev().find_map(|end| text[..end].parse().ok()).unwrap_or(0.0)
}
