//! Mirrors a suite's folder, so that old tests find built files beside them and leave the sources clean.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use xtask_base::files::{self, Walk};
use xtask_base::{IoContext, Result, locked};
use xtask_model::Stage;

/// The mirrors that have been made. Cases of one suite share theirs.
#[derive(Default)]
pub struct Stages(Mutex<HashSet<PathBuf>>);

impl Stages {
    pub fn provide(&self, stage: &Stage) -> Result<()> {
        let mut made = locked(&self.0);
        if !made.contains(&stage.mirror) {
            mirror(stage)?;
            made.insert(stage.mirror.clone());
        }
        Ok(())
    }
}

fn mirror(stage: &Stage) -> Result<()> {
    let copy = |source: &Path| std::fs::copy(source, stage.mirror_of(source)).map(drop).cannot("stage", source);
    files::remove(&stage.mirror)?;
    let is_other =
        |folder: &Path| folder.ends_with("__pycache__") || folder.ends_with(".git") || folder == stage.work_dir;
    for entry in Walk::new(&stage.folder).without_folders(is_other).without_generated().entries() {
        let entry = entry?;
        let source = entry.path();
        if entry.file_type().is_dir() {
            files::create_dir(&stage.mirror_of(source))?;
        } else if source.is_file() {
            copy(source)?;
        } else if let Some(real) = source.canonicalize().ok().filter(|real| real.is_dir()) {
            files::symlink(&real, &stage.mirror_of(source)).cannot("stage", source)?;
        }
    }
    for folder in stage.folder.ancestors().skip(1).take_while(|folder| folder.starts_with(&stage.root)) {
        // A runner takes these for part of the suite, so they must not lead out of the mirror.
        for file in stage.config_files.iter().map(|name| folder.join(name)).filter(|file| file.is_file()) {
            copy(&file)?;
        }
        // `pythonpath` may lead here. A link to anything else would let a test write into the sources.
        link_entries(folder, &stage.mirror_of(folder), stage, holds_python)?;
    }
    add_links(stage)
}

fn add_links(stage: &Stage) -> Result<()> {
    for (name, original) in &stage.links {
        let link = stage.mirror_of(&stage.folder.join(name));
        // A linked folder on the way leads back into the sources, where nothing may be added.
        let above = Vec::from_iter(link.ancestors().skip(1).take_while(|folder| *folder != stage.mirror));
        for folder in above.into_iter().rev() {
            if let Ok(real) = folder.read_link() {
                files::remove(folder)?;
                files::create_dir(folder).and_then(|()| link_entries(&real, folder, stage, |_| true))?;
            }
        }
        files::create_parent(&link)?;
        files::remove(&link)?;
        files::symlink(original, &link).cannot("stage", &link)?;
    }
    Ok(())
}

/// Whether `path` is a module, a package, or a folder of packages such as `src`.
fn holds_python(path: &Path) -> bool {
    Walk::new(path).max_depth(2).files().any(|entry| entry.path().extension().is_some_and(|it| it == "py"))
}

/// Gives `mirror` a link to each wanted entry of `original` that it lacks.
fn link_entries(original: &Path, mirror: &Path, stage: &Stage, is_wanted: fn(&Path) -> bool) -> Result<()> {
    // A way into the work folder would be a loop.
    for entry in files::entries(original).filter(|it| !it.ends_with(".git") && !stage.work_dir.starts_with(it)) {
        let link = mirror.join(entry.file_name().unwrap_or_default());
        if link.symlink_metadata().is_err() && is_wanted(&entry) {
            files::symlink(&entry, &link).cannot("stage", &link)?;
        }
    }
    Ok(())
}
