//! Where a case crashed or hung. It explains a verdict, and has no say in it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The program or library.
    #[serde(default)]
    pub module: PathBuf,
    /// Whether the code is the project's own.
    #[serde(default)]
    pub own: bool,
}

/// The threads that hang in one place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Threads {
    pub count: usize,
    pub stack: Vec<Frame>,
}

#[derive(Clone, Debug, Default)]
pub struct Stacks {
    /// Innermost first. For a hang, that of the first of `threads`.
    pub stack: Vec<Frame>,
    /// For a hang of several threads, the most telling first.
    pub threads: Vec<Threads>,
    /// Why there is no stack, or no line in it, and what would give one.
    pub remark: Option<String>,
}

impl Stacks {
    pub fn none(why: impl std::fmt::Display) -> Stacks {
        Stacks { remark: Some(format!("no stack: {why}")), ..Stacks::default() }
    }
}
