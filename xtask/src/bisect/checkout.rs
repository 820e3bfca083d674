//! The user's repository, which is only ever read.

use std::path::{Path, PathBuf};

use xtask_base::{Error, Result};
use xtask_process::ask_git;

pub struct Checkout {
    /// The top of the working tree, which may be above the project's root.
    pub top: PathBuf,
    pub git_dir: PathBuf,
}

/// Whole hashes. `good` is an ancestor of `bad`.
pub struct Range {
    pub good: String,
    pub bad: String,
}

impl Checkout {
    pub fn around(root: &Path) -> Result<Checkout> {
        let find = |flag| {
            let failure = |why| Error::usage(format!("bisect needs a git checkout around {}\n{why}", root.display()));
            ask_git(root, &["rev-parse", flag]).map(PathBuf::from).map_err(failure)
        };
        Ok(Checkout { top: find("--show-toplevel")?, git_dir: find("--absolute-git-dir")? })
    }

    fn git(&self, words: &[&str]) -> Result<String> {
        // Without that flag, `status` would rewrite the index.
        ask_git(&self.top, &[&["--no-optional-locks"], words].concat())
            .map_err(|why| Error::usage(format!("git {} failed in {}\n{why}", words[0], self.top.display())))
    }

    /// Reads `GOOD` or `GOOD..BAD`.
    pub fn range(&self, text: &str) -> Result<Range> {
        let (good_name, bad_name) = text.split_once("..").unwrap_or((text, ""));
        let bad_name = if bad_name.is_empty() { "HEAD" } else { bad_name };
        let (good, bad) = (self.commit(good_name)?, self.commit(bad_name)?);
        if good == bad {
            let error = Error::usage(format!("`{good_name}` and `{bad_name}` are the same commit"));
            return Err(error.help("name an earlier commit that passes, such as HEAD~20"));
        }
        if !self.is_ancestor(&good, &bad) {
            let help = if self.is_ancestor(&bad, &good) {
                "write the older commit first".to_owned()
            } else {
                format!("start from the commit that `git merge-base {good_name} {bad_name}` prints")
            };
            return Err(Error::usage(format!("`{good_name}` is no ancestor of `{bad_name}`")).help(help));
        }
        Ok(Range { good, bad })
    }

    fn commit(&self, name: &str) -> Result<String> {
        let found = self.git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")]);
        // `^main` would be the negation of a commit.
        found.ok().filter(|hash| !hash.starts_with('^')).ok_or_else(|| {
            Error::usage(format!("`{name}` is no commit of {}", self.top.display()))
                .help("write GOOD or GOOD..BAD before any filter; a shallow clone needs `git fetch --unshallow`")
        })
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.git(&["merge-base", "--is-ancestor", older, newer]).is_ok()
    }

    /// The ancestors of `bad` that are no ancestors of a `good` commit, newest first, and the parents that those
    /// commits have outside the list.
    pub fn between(&self, good: &[String], bad: &str) -> Result<(Vec<String>, Vec<String>)> {
        let mut words = vec!["rev-list", "--topo-order", "--boundary", bad, "--not"];
        words.extend(good.iter().map(String::as_str));
        let (mut commits, mut parents) = (Vec::new(), Vec::new());
        for line in self.git(&words)?.lines() {
            match line.strip_prefix('-') {
                Some(parent) => parents.push(parent.to_owned()),
                None => commits.push(line.to_owned()),
            }
        }
        Ok((commits, parents))
    }

    /// Its short hash and its subject.
    pub fn describe(&self, commit: &str) -> Result<String> {
        self.show(commit, "--format=%h %s")
    }

    pub fn author(&self, commit: &str) -> Result<String> {
        self.show(commit, "--format=%an, %as")
    }

    fn show(&self, commit: &str, format: &str) -> Result<String> {
        self.git(&["log", "-1", "--no-show-signature", format, commit, "--"])
    }

    /// Against its first parent.
    pub fn changed_files(&self, commit: &str) -> Result<Vec<String>> {
        let mut words = vec!["diff-tree", "-r", "-z", "--name-only", "--no-commit-id", "--ignore-submodules=none"];
        let parent = self.commit(&format!("{commit}^")).ok();
        words.extend([parent.as_deref().unwrap_or("--root"), commit, "--"]);
        Ok(self.git(&words)?.split_terminator('\0').map(str::to_owned).collect())
    }

    pub fn has_changes(&self) -> Result<bool> {
        Ok(!self.git(&["status", "--porcelain"])?.is_empty())
    }
}
