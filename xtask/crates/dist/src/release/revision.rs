//! What git says about the checkout.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use xtask_base::{Diagnostic, Environment, Error, Progress, Result};
use xtask_process::ask_git;

#[derive(Default)]
pub struct Revision {
    pub commit: Option<String>,
    /// Also true for a checkout that git cannot describe.
    pub is_dirty: bool,
    /// The date of everything in a bundle.
    pub seconds: u64,
    /// The files below the root that a clone would have. Empty without a commit.
    pub tracked: HashSet<PathBuf>,
}

impl Revision {
    pub const DATE_VARIABLE: &str = "SOURCE_DATE_EPOCH";

    pub fn of(root: &Path, environment: &Environment, progress: &dyn Progress) -> Result<Revision> {
        let mut revision = Revision::default();
        if let Some(top) = root.ancestors().find(|folder| folder.join(".git").exists()) {
            revision = describe(root, top).unwrap_or_else(|reason| {
                let message = format!("the bundle's commit is unknown, so it is marked as dirty\n{reason}");
                progress.report(&Diagnostic::warning(message));
                Revision { is_dirty: true, ..Revision::default() }
            });
        }
        if let Some(date) = environment.get(Revision::DATE_VARIABLE) {
            revision.seconds = date.trim().parse().map_err(|_| {
                Error::usage(format!("{} must be a number of seconds, not `{date}`", Revision::DATE_VARIABLE))
            })?;
        }
        Ok(revision)
    }
}

/// `top` is the nearest folder with a `.git`. The error is the reason, in git's words where it gave any.
fn describe(root: &Path, top: &Path) -> Result<Revision, String> {
    let git = |words: &[&str]| ask_git(root, words);
    // Git passes over a damaged `.git`, and goes on to the folders above.
    let found = PathBuf::from(git(&["rev-parse", "--show-toplevel"])?);
    if found.canonicalize().ok() != top.canonicalize().ok() {
        return Err(format!("git does not take {} for a repository", top.join(".git").display()));
    }
    let head = git(&["log", "-1", "--no-show-signature", "--format=%H %ct"])?;
    let (commit, date) = head.split_once(' ').ok_or_else(|| format!("git described the commit as `{head}`"))?;
    let listing = git(&["ls-files", "-z", "--recurse-submodules"])?;
    let tracked: HashSet<PathBuf> = listing.split_terminator('\0').map(|path| root.join(path)).collect();
    if tracked.is_empty() {
        return Err(format!("the repository at {} tracks no file of this project", top.display()));
    }
    Ok(Revision {
        commit: Some(commit.to_owned()),
        is_dirty: !git(&["status", "--porcelain", "--untracked-files=no"])?.is_empty(),
        seconds: date.parse().map_err(|_| format!("git gave the commit's date as `{date}`"))?,
        tracked,
    })
}
