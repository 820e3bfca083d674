//! What git says about the checkout.

use std::path::Path;

use xtask_base::{Environment, Error, Progress, Result};
use xtask_process::read_output;

pub struct Revision {
    pub commit: Option<String>,
    pub is_dirty: bool,
    /// The date of everything in a bundle.
    pub seconds: u64,
}

impl Revision {
    pub const DATE_VARIABLE: &str = "SOURCE_DATE_EPOCH";

    pub fn of(root: &Path, environment: &Environment, _progress: &dyn Progress) -> Result<Revision> {
        let git =
            |words: &[&str]| read_output("git".as_ref(), &[&["-C", &root.to_string_lossy()], words].concat()).ok();
        let head = git(&["log", "-1", "--no-show-signature", "--format=%H %ct"]);
        let (commit, committed) = head.as_ref().and_then(|head| head.split_once(' ')).unzip();
        let date = environment.get(Revision::DATE_VARIABLE).or(committed).unwrap_or("0");
        Ok(Revision {
            is_dirty: git(&["status", "--porcelain", "--untracked-files=no"])
                .is_some_and(|changes| !changes.is_empty()),
            commit: commit.map(str::to_owned),
            seconds: date.trim().parse().map_err(|_| {
                Error::usage(format!("{} must be a number of seconds, not `{date}`", Revision::DATE_VARIABLE))
            })?,
        })
    }
}
