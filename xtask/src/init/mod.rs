//! Looks at a repository, and writes its first manifest and suite.

mod cmake;
mod crates;
mod frameworks;
mod omissions;
mod package;
mod project;
mod python;
mod setup_script;
mod survey;
mod text;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use xtask_base::{Error, IoContext, Result, files};
use xtask_model::MANIFEST_NAME;

pub use self::omissions::{omissions, shown};
pub use self::survey::Survey;

/// The SDK whose interpreter runs the pytest folders.
pub const PYTEST_SDK: &str = "pytest";

/// The one in its place where there are Python packages, which are installed into it.
pub const PACKAGE_SDK: &str = "py";

/// The same for lit's suites.
pub const LIT_SDK: &str = "lit";

fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// A new suite would name backends that somebody else's manifest does not have.
pub fn refuse_existing_project(root: &Path) -> Result<()> {
    let manifest = root.join(MANIFEST_NAME);
    if is_taken(&manifest) {
        let error = Error::usage(format!("{} exists already, so nothing was written", manifest.display()));
        return Err(error.help("edit it, or move it away to start again"));
    }
    Ok(())
}

/// Writes both files or neither. Returns their paths from the root: the manifest's, then the suite's.
pub fn write(root: &Path, survey: &Survey) -> Result<[PathBuf; 2]> {
    let (manifest, mut suite) = (PathBuf::from(MANIFEST_NAME), PathBuf::from("tests/main.test.toml"));
    let mut number = 1;
    while is_taken(&root.join(&suite)) {
        number += 1;
        suite.set_file_name(format!("main{number}.test.toml"));
    }
    files::create_dir(&root.join("tests"))?;
    create(&root.join(&suite), &text::suite(survey))?;
    create(&root.join(&manifest), &text::manifest(survey)).inspect_err(|_| drop(files::remove(&root.join(&suite))))?;
    Ok([manifest, suite])
}

fn create(path: &Path, contents: &str) -> Result<()> {
    let mut file = File::create_new(path).cannot("create", path)?;
    file.write_all(contents.as_bytes()).inspect_err(|_| drop(files::remove(path))).cannot("write", path)
}
