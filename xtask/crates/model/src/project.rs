//! Finds a project, and reads its manifest and suites.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xtask_base::{Diagnostic, Environment, Error, Exit, Result, Span, Spanned, WorkDir, files};

use crate::driver::Drivers;
use crate::manifest::Manifest;
use crate::suite::Suite;
use crate::syntax::{Condition, Context, Holds};

pub const MANIFEST_NAME: &str = "xtask.toml";
const DEFAULT_SUITES: &str = "tests/**/*.test.toml";

#[derive(Debug)]
pub struct Project {
    pub root: PathBuf,
    pub work: WorkDir,
    pub manifest: Manifest,
    pub warnings: Vec<Diagnostic>,
}

/// Every suite of a project.
#[derive(Debug)]
pub struct Suites {
    pub suites: Vec<Suite>,
    /// Every condition in them.
    pub conditions: Vec<Condition>,
    pub warnings: Vec<Diagnostic>,
}

impl Suites {
    pub fn parse(files: &[Span], root: &Path, manifest: &Manifest, drivers: Drivers) -> Result<Suites> {
        let mut context = Context::new(&manifest.names);
        let suites = files.iter().map(|file| Suite::parse(file, root, &mut context, drivers)).collect::<Result<_>>()?;
        Ok(Suites { suites, conditions: context.conditions, warnings: context.warnings })
    }
}

impl Project {
    /// The nearest folder with a manifest, at or above the caller's.
    pub fn find_root(environment: &Environment) -> Option<&Path> {
        environment.cwd.ancestors().find(|folder| folder.join(MANIFEST_NAME).exists())
    }

    pub fn find(environment: &Environment) -> Result<Option<Project>> {
        let Some(root) = Project::find_root(environment) else { return Ok(None) };
        let (manifest, warnings) = Manifest::parse(&Span::read(&root.join(MANIFEST_NAME))?)?;
        let work = WorkDir::of_project(root, environment);
        Ok(Some(Project { root: root.to_owned(), work, manifest, warnings }))
    }

    /// The files that `suites` names, whatever its conditions say.
    pub fn all_suite_files(&self) -> Result<BTreeSet<PathBuf>> {
        let patterns = match &self.manifest.suites {
            Some(patterns) => patterns.all().map(|pattern| pattern.as_str()).collect(),
            None => vec![DEFAULT_SUITES],
        };
        let mut paths = BTreeSet::new();
        for pattern in patterns {
            paths.extend(self.suite_files(pattern)?);
        }
        Ok(paths)
    }

    fn suite_files(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        files::glob(&self.root, pattern, false, |folder| folder == self.work.root() || folder.ends_with(".git"))
    }

    pub fn load_suites(&self, judge: &dyn Holds, drivers: Drivers) -> Result<Suites> {
        let default = Spanned { value: DEFAULT_SUITES.to_owned(), span: Span::of("", "") };
        let patterns = self.manifest.suites.as_ref().map_or(Ok(vec![&default]), |patterns| patterns.active(judge))?;
        let mut paths = BTreeSet::new();
        let mut warnings = Vec::new();
        for pattern in &patterns {
            let found = self.suite_files(pattern).map_err(|error| error.at(&pattern.span))?;
            if found.is_empty() && !files::is_glob(pattern) && patterns.len() > 1 {
                return Err(pattern.span.error(format!("the suite {pattern} does not exist")));
            } else if found.is_empty() {
                warnings.push(pattern.span.warning(format!("no suite matches {pattern}")));
            }
            paths.extend(found);
        }
        if paths.is_empty() {
            let patterns: Vec<&str> = patterns.iter().map(|pattern| pattern.as_str()).collect();
            let message =
                format!("there is no suite: nothing in {} matches {}", self.root.display(), patterns.join(" or "));
            return Err(Error::new(Exit::NoCases, message).help("write one, or set `suites` in xtask.toml"));
        }
        let texts = paths.iter().map(|path| Span::read(path)).collect::<Result<Vec<_>>>()?;
        let mut suites = Suites::parse(&texts, &self.root, &self.manifest, drivers)?;
        suites.warnings.splice(..0, warnings);
        Ok(suites)
    }
}
