//! A shared clone that checks out any commit with its submodules. It fetches nothing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use xtask_base::{Error, Result, files};
use xtask_process::ask_git;

/// Hooks, file monitors and housekeeping are for the user's own repositories.
const SETTINGS: [&str; 5] =
    ["core.bare=false", "core.hooksPath=/dev/null", "core.fsmonitor=false", "submodule.recurse=false", "gc.auto=0"];
const SUBMODULE_MODE: &str = "160000";

pub struct SharedClone {
    pub top: PathBuf,
    /// The git folder and the working tree of the user's repository.
    source: PathBuf,
    source_top: PathBuf,
    /// By path.
    submodules: HashMap<String, SharedClone>,
    has_index: bool,
}

impl SharedClone {
    /// The `.git` is made anew, since a killed run may have left it locked. Files stay, so that builds stay fresh.
    pub fn create(top: &Path, source: &Path, source_top: &Path) -> Result<SharedClone> {
        if top.is_symlink() {
            files::remove(top)?;
        }
        files::create_dir(top)?;
        files::remove(&top.join(".git"))?;
        let words = ["clone", "--quiet", "--bare", "--shared", "--template=", &source.to_string_lossy(), ".git"];
        ask_git(top, &words).map_err(|why| Error::usage(format!("cannot clone {}\n{why}", source.display())))?;
        let (top, source, source_top) = (top.to_owned(), source.to_owned(), source_top.to_owned());
        let clone = SharedClone { top, source, source_top, submodules: HashMap::new(), has_index: false };
        // For the builds and tests that ask git themselves.
        clone.git(&["config", "core.bare", "false"])?;
        Ok(clone)
    }

    /// The git folder is named, since without it git would look upward and find the user's.
    pub fn git(&self, words: &[&str]) -> Result<String> {
        let settings = SETTINGS.map(|setting| ["-c", setting]).concat();
        ask_git(&self.top, &[&["--git-dir=.git", "--work-tree=."], &settings[..], words].concat())
            .map_err(|why| Error::usage(format!("git {} failed: {why}\nin {}", words[0], self.top.display())))
    }

    /// Leaves exactly the commit's files. Those that are right already keep their times.
    pub fn check_out(&mut self, commit: &str) -> Result<()> {
        if !self.has_index {
            self.git(&["read-tree", commit])?;
            self.git(&["update-index", "-q", "--ignore-submodules", "--refresh"])?;
            self.has_index = true;
        }
        self.git(&["checkout", "--quiet", "--force", "--detach", commit])?;
        self.git(&["clean", "-ffdxq"])?;
        if !self.top.join(".gitmodules").exists() {
            return Ok(());
        }
        for entry in self.git(&["ls-files", "--stage", "-z"])?.split_terminator('\0') {
            if let Some((fields, path)) = entry.split_once('\t')
                && let [SUBMODULE_MODE, commit, _] = fields.split(' ').collect::<Vec<_>>()[..]
            {
                self.check_out_submodule(path, commit)?;
            }
        }
        Ok(())
    }

    fn check_out_submodule(&mut self, path: &str, commit: &str) -> Result<()> {
        let (top, source_top) = (self.top.join(path), self.source_top.join(path));
        let Some(source) = self.source_of_submodule(path) else {
            // The user has not initialised it, so it is empty in the checkout too.
            files::remove(&top)?;
            return files::create_dir(&top);
        };
        let mut submodule = match self.submodules.remove(path) {
            Some(submodule) if submodule.source == source && top.join(".git").is_dir() => submodule,
            _ => SharedClone::create(&top, &source, &source_top)?,
        };
        if submodule.git(&["cat-file", "-e", commit]).is_err() {
            let error = Error::missing(format!("the submodule {path} lacks the commit {commit}"));
            return Err(error.help(format!("run `git fetch` in {}", source_top.display())));
        }
        submodule.check_out(commit)?;
        self.submodules.insert(path.to_owned(), submodule);
        Ok(())
    }

    /// git keeps a submodule's repository under its name, also after the submodule has been moved or removed.
    fn source_of_submodule(&self, path: &str) -> Option<PathBuf> {
        let paths = self.git(&["config", "--file", ".gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$"]);
        let suffix = format!(".path\n{path}");
        let mut places = Vec::new();
        for entry in paths.unwrap_or_default().split_terminator('\0') {
            if let Some(name) = entry.strip_prefix("submodule.").and_then(|rest| rest.strip_suffix(&suffix)) {
                places.push(self.source.join("modules").join(name));
            }
        }
        places.push(self.source_top.join(path).join(".git"));
        places.into_iter().find(|place| place.exists())
    }
}
