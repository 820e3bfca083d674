//! Reads the manifest, the suites and the environment into checked, typed values. It starts no process.

mod collate;
mod command;
mod compare;
mod condition;
mod environment;
mod expect;
mod manifest;
mod names;
mod native;
mod node;
mod options;
mod params;
mod profile;
mod read;
mod recipe;
mod release;
mod source;
mod suite;
mod tables;
mod template;
mod test;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use collate::Profiles;
pub use command::{Action, Words, split_words};
pub use compare::{Compare, Margin};
pub use condition::{Atom, Condition, Predicate, Truth};
pub use environment::{Environment, which};
pub use expect::{CheckFile, Needle, Pattern, TextRules};
pub use manifest::{Backend, EXTENDED, FULL_ONLY, HARDWARE, Library, Manifest, Pool, Sdk, Target};
pub use names::NameSet;
pub use native::{Isolation, Native, Overlay};
pub use options::{OptionType, OptionValue, ProjectOption};
pub use params::Row;
pub use read::{Entry, Holds, List, Map, Mention, When};
pub use recipe::Recipe;
pub use release::Platform;
pub use source::{Span, Spanned};
pub use suite::{Fixture, Suite};
pub use template::{Kind, Part, Placeholder, Template, Values, shout};
pub use test::{Ending, Test};

use crate::error::{Error, Exit, Result};
use crate::files;

pub const MANIFEST_NAME: &str = "xtask.toml";
const DEFAULT_SUITES: &str = "tests/**/*.test.toml";

#[derive(Debug)]
pub struct Project {
    pub root: PathBuf,
    /// The work folder. Call [`Project::create_out_dir`] before writing there.
    pub out_dir: PathBuf,
    pub manifest: Manifest,
    pub warnings: Vec<Error>,
}

/// Every suite of a project.
#[derive(Debug)]
pub struct Suites {
    pub suites: Vec<Suite>,
    /// Every condition in them.
    pub conditions: Vec<Condition>,
    pub warnings: Vec<Error>,
}

impl Project {
    /// Loads the nearest manifest at or above the caller's folder, if there is one.
    pub fn find(environment: &Environment) -> Result<Option<Project>> {
        let Some(root) = environment.cwd.ancestors().find(|folder| folder.join(MANIFEST_NAME).exists()) else {
            return Ok(None);
        };
        let (manifest, warnings) = Manifest::parse(&Span::read(&root.join(MANIFEST_NAME))?)?;
        let out_dir = environment.get_path("XTASK_OUT_DIR").unwrap_or_else(|| root.join("target/xtask"));
        Ok(Some(Project { root: root.to_owned(), out_dir, manifest, warnings }))
    }

    /// Creates the work folder, hidden from git.
    pub fn create_out_dir(&self) -> Result<()> {
        files::create_ignored_dir(&self.out_dir)
    }

    pub fn load_suites(&self, judge: &dyn Holds) -> Result<Suites> {
        let default = Spanned { value: DEFAULT_SUITES.to_owned(), span: Span::of("", "") };
        let patterns = self.manifest.suites.as_ref().map_or(Ok(vec![&default]), |patterns| patterns.active(judge))?;
        let mut paths = BTreeSet::new();
        let mut context = read::Context::new(&self.manifest.names);
        for pattern in &patterns {
            let is_ours_or_git = |folder: &Path| folder == self.out_dir || folder.ends_with(".git");
            let found =
                files::glob(&self.root, pattern, false, is_ours_or_git).map_err(|error| error.at(&pattern.span))?;
            if found.is_empty() && !files::is_glob(pattern) && patterns.len() > 1 {
                return Err(pattern.span.error(format!("the suite {pattern} does not exist")));
            } else if found.is_empty() {
                context.warnings.push(pattern.span.error(format!("no suite matches {pattern}")));
            }
            paths.extend(found);
        }
        if paths.is_empty() {
            let patterns: Vec<&str> = patterns.iter().map(|pattern| pattern.as_str()).collect();
            let message =
                format!("there is no suite: nothing in {} matches {}", self.root.display(), patterns.join(" or "));
            return Err(Error::new(Exit::NoCases, message).help("write one, or set `suites` in xtask.toml"));
        }
        let suites = paths
            .iter()
            .map(|path| Suite::parse(&Span::read(path)?, &self.root, &mut context))
            .collect::<Result<_>>()?;
        Ok(Suites { suites, conditions: context.conditions, warnings: context.warnings })
    }
}
