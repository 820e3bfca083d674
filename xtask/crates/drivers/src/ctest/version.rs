//! Where the releases of CTest differ in what a test gets, or in its verdict.

use std::path::Path;

use serde::{Deserialize, Serialize};
use xtask_process::read_output;

/// Major and minor.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Version(pub u32, pub u32);

impl Version {
    pub fn of(ctest: &Path) -> Result<Version, String> {
        let said = read_output(ctest, &["--version"])?;
        let version = said.split_whitespace().skip_while(|word| *word != "version").nth(1).unwrap_or_default();
        match Vec::from_iter(version.split('.').map_while(|part| part.parse().ok()))[..] {
            [major, minor, ..] => Ok(Version(major, minor)),
            _ => Err(format!("{} does not say its version", ctest.display())),
        }
    }

    /// Whether it forgets an `unset` as soon as another operation on that variable follows.
    pub fn forgets_unset(self) -> bool {
        self < Version(4, 4)
    }

    /// The elements by which a test can tell this CTest something. Any other is ordinary output.
    pub fn elements(self) -> impl Iterator<Item = &'static str> {
        let since = [("CTestDetails", Version(3, 21)), ("CTestLabel", Version(3, 22))];
        since.into_iter().filter(move |(_, first)| self >= *first).map(|(name, _)| name)
    }
}
