//! What a backend builds.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::syntax::Kind;

/// The file that one CMake target makes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Artifact {
    pub name: String,
    pub kind: ArtifactKind,
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArtifactKind {
    Executable,
    SharedLibrary,
    ModuleLibrary,
    StaticLibrary,
}

impl ArtifactKind {
    /// Whether it is a `%{exe.N}` or a `%{lib.N}`.
    pub fn placeholder(self) -> Kind {
        if self == ArtifactKind::Executable { Kind::Exe } else { Kind::Lib }
    }

    pub fn is_loadable(self) -> bool {
        matches!(self, ArtifactKind::SharedLibrary | ArtifactKind::ModuleLibrary)
    }
}
