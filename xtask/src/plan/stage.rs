//! Where a suite's staged mirror goes.

use std::path::{Path, PathBuf};

use super::scope::Scope;
use crate::error::Result;
use crate::files;
use crate::load::{Entry, Kind, Map, Placeholder, Template, Values};
use crate::select::Origin;

/// A copy of a suite's folder, at its own place below a mirror of the root, with links added.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub root: PathBuf,
    pub folder: PathBuf,
    pub mirror: PathBuf,
    /// Paths from `folder`, and what each points at.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Never part of the copy.
    pub work_dir: PathBuf,
}

impl Stage {
    pub(super) fn plan(links: &Map<Template>, scope: &Scope<'_, '_>) -> Result<Option<Stage>> {
        let (case, planner) = (scope.judge.case, scope.planner);
        let link = |entry: &Entry<Template>| {
            Ok((entry.key.as_str().into(), files::resolve(entry.value.span.folder(), entry.value.fill(scope)?)))
        };
        let links: Vec<(PathBuf, PathBuf)> =
            links.active(&scope.judge)?.into_iter().map(link).collect::<Result<_>>()?;
        if links.is_empty() {
            return Ok(None);
        }
        let root = PathBuf::from(scope.value(&Placeholder::new(Kind::Root, ""), &case.test.name.span)?);
        let owner = if let Origin::Native { suite, .. } = case.origin { suite } else { &case.id };
        Ok(Some(Stage {
            root: if case.suite.folder.starts_with(&root) { root } else { case.suite.folder.clone() },
            folder: case.suite.folder.clone(),
            mirror: planner.run_dir.join(files::escaped_name("stage", &format!("{owner} {links:?}"))),
            links,
            work_dir: planner.work_dir.clone(),
        }))
    }

    /// Where a path of the suite's folder, or of one above it, is in the mirror. Any other stays as it is.
    pub fn mirror_of(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).map_or(path.to_owned(), |below| files::resolve(&self.mirror, below))
    }

    pub fn original_of(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.mirror).map_or(path.to_owned(), |below| files::resolve(&self.root, below))
    }
}
