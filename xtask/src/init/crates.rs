//! Which `cargo test` runs the tests of a Rust file.

use std::path::{Path, PathBuf};

use xtask_base::Span;
use xtask_model::Node;
use xtask_prepare::requirements::strings_at;

/// The folder of the file's workspace, or of its crate if that belongs to none. Both paths are seen from the root.
pub fn workspace_of(root: &Path, path: &Path) -> Option<PathBuf> {
    let folders = Vec::from_iter(path.ancestors().filter(|folder| root.join(folder).join("Cargo.toml").is_file()));
    let own = *folders.first()?;
    for folder in folders {
        let Some(manifest) = read_manifest(&root.join(folder)) else { continue };
        let is_excluded = strings_at(&manifest, "workspace.exclude").iter().any(|it| own.starts_with(folder.join(it)));
        if manifest.get("workspace").is_some() && !is_excluded {
            return Some(folder.to_owned());
        }
    }
    Some(own.to_owned())
}

/// In such a folder, a plain `cargo test` may leave some members out.
pub fn is_workspace(folder: &Path) -> bool {
    read_manifest(folder).is_some_and(|manifest| manifest.get("workspace").is_some())
}

/// Cargo will say what is wrong with one that cannot be read.
fn read_manifest(folder: &Path) -> Option<Node> {
    Node::from_toml(&Span::read_or_empty(&folder.join("Cargo.toml")).ok()?).ok()
}
