//! Asks git about a checkout.

use std::path::Path;

use crate::helper::read_output;

/// What git prints for the repository around `folder`. The error is the reason, in git's words where it gave any.
pub fn ask_git(folder: &Path, words: &[&str]) -> Result<String, String> {
    // A hook of another repository passes these on, and they win over the folder.
    let unset = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"].map(|name| ["-u", name]).concat();
    read_output("env".as_ref(), &[&unset[..], &["git", "-C", &folder.to_string_lossy()], words].concat())
}
