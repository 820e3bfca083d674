//! Mirrors a suite's folder, so that old tests find built files beside them and leave the sources clean.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use walkdir::WalkDir;

use crate::error::{IoContext, Result};
use crate::plan::Stage;
use crate::{files, sys};

/// What pytest looks for in the folders above its tests.
const INHERITED: [&str; 8] = [
    "conftest.py",
    "__init__.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
];

/// The mirrors that have been made. Cases of one suite share theirs.
#[derive(Default)]
pub struct Stages(Mutex<HashSet<PathBuf>>);

impl Stages {
    pub fn provide(&self, stage: &Stage) -> Result<()> {
        let mut made = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !made.contains(&stage.mirror) {
            mirror(stage)?;
            made.insert(stage.mirror.clone());
        }
        Ok(())
    }
}

fn mirror(stage: &Stage) -> Result<()> {
    let copy = |source: &Path| std::fs::copy(source, stage.mirror_of(source)).map(drop).cannot("stage", source);
    files::remove_dir(&stage.mirror)?;
    let is_source = |entry: &walkdir::DirEntry| {
        let path = entry.path();
        let is_other = || {
            ["__pycache__", ".git"].iter().any(|name| path.ends_with(name))
                || path == stage.work_dir
                || files::is_generated_folder(path)
        };
        entry.depth() == 0 || !entry.file_type().is_dir() || !is_other()
    };
    for entry in WalkDir::new(&stage.folder).into_iter().filter_entry(is_source) {
        let entry = entry.cannot("read", &stage.folder)?;
        let source = entry.path();
        if entry.file_type().is_dir() {
            files::create_dir(&stage.mirror_of(source))?;
        } else if source.is_file() {
            copy(source)?;
        } else if let Some(real) = source.canonicalize().ok().filter(|real| real.is_dir()) {
            sys::symlink(&real, &stage.mirror_of(source)).cannot("stage", source)?;
        }
    }
    let above = stage.folder.ancestors().skip(1).take_while(|folder| folder.starts_with(&stage.root));
    above
        .flat_map(|folder| INHERITED.map(|name| folder.join(name)))
        .filter(|file| file.is_file())
        .try_for_each(|file| copy(&file))?;

    for (name, original) in &stage.links {
        let link = stage.mirror_of(&stage.folder.join(name));
        // A linked folder on the way leads back into the sources, where nothing may be added.
        for folder in
            link.ancestors().skip(1).take_while(|folder| *folder != stage.mirror).collect::<Vec<_>>().into_iter().rev()
        {
            if folder.is_symlink() {
                std::fs::remove_file(folder).cannot("stage", folder)?;
            }
        }
        link.parent().into_iter().try_for_each(files::create_dir)?;
        if link.is_dir() && !link.is_symlink() {
            files::remove_dir(&link)?
        } else {
            drop(std::fs::remove_file(&link))
        }
        sys::symlink(original, &link).cannot("stage", &link)?;
    }
    Ok(())
}
