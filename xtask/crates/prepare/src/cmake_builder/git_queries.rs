//! What configuring has asked git, as for a version. No one file holds the answer, so the question is asked again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use xtask_base::{Environment, fingerprint};
use xtask_process::Helper;

/// The commands that change nothing.
const QUESTIONS: [&str; 9] =
    ["describe", "rev-parse", "rev-list", "log", "show", "status", "diff", "diff-index", "name-rev"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GitQuery {
    folder: PathBuf,
    program: PathBuf,
    arguments: Vec<String>,
}

impl GitQuery {
    /// None for any other command.
    pub fn of(command: &[&str], folder: &Path) -> Option<GitQuery> {
        let (program, arguments) = command.split_first()?;
        let mut rest = arguments;
        loop {
            rest = match rest {
                ["-C" | "-c" | "--git-dir" | "--work-tree", _, rest @ ..] => rest,
                [option, rest @ ..] if option.starts_with('-') => rest,
                _ => break,
            };
        }
        let is_question = match rest {
            ["branch", "--show-current"] | ["symbolic-ref", .., "HEAD"] => true,
            [name, ..] => QUESTIONS.contains(name),
            [] => false,
        };
        let arguments = arguments.iter().map(|word| (*word).to_owned()).collect();
        let query = GitQuery { folder: folder.to_owned(), program: program.into(), arguments };
        (is_question && query.program.ends_with("git")).then_some(query)
    }

    /// A hash of what git says now.
    pub fn answer(&self, environment: &Environment) -> String {
        let git = Helper::new(&self.program, environment, &self.folder).args(&self.arguments);
        let said = git.env("GIT_OPTIONAL_LOCKS", "0").capture(Duration::from_secs(60)).ok();
        fingerprint(&[&said.map(|said| format!("{} {}", said.succeeded(), said.text))])
    }
}
