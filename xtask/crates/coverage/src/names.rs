//! Names for files that are the same in every checkout, and in a coverage build as in the ordinary one.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use xtask_base::files;

/// git abbreviates a commit to no fewer digits, unless it is told to.
const SHORTEST_COMMIT: usize = 7;

#[derive(Clone)]
pub struct Names {
    root: PathBuf,
    /// Each folder and what stands for it, the longest path first.
    folders: Vec<(String, String)>,
    /// Many builds compile the commit that is checked out into their version, which is no edit.
    commits: Vec<String>,
}

impl Names {
    pub fn new(root: &Path, commits: Vec<String>) -> Names {
        Names { root: root.to_owned(), folders: Vec::new(), commits }.with([(root.to_owned(), "root".to_owned())])
    }

    /// The same, with a name for each of these folders too.
    pub fn with(&self, others: impl IntoIterator<Item = (PathBuf, String)>) -> Names {
        let mut names = self.clone();
        names
            .folders
            .extend(others.into_iter().map(|(folder, name)| (files::path_text(&folder), format!("%{{{name}}}"))));
        names.folders.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        names
    }

    /// A file of the project is named by its path from the root.
    pub fn of(&self, path: &Path) -> String {
        for (folder, name) in &self.folders {
            if let Ok(below) = path.strip_prefix(folder) {
                let start = if self.root == Path::new(folder) { "" } else { name };
                return files::path_text(&Path::new(start).join(below));
            }
        }
        files::path_text(path)
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        for (folder, start) in &self.folders {
            if let Ok(below) = Path::new(name).strip_prefix(start) {
                return Path::new(folder).join(below);
            }
        }
        self.root.join(name)
    }

    /// `text` with each folder's name in the place of its path, and one name for any commit that is checked out.
    pub fn in_text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut text = Cow::Borrowed(text);
        for (folder, name) in &self.folders {
            if text.contains(folder) {
                text = Cow::Owned(text.replace(folder, name));
            }
        }
        for commit in &self.commits {
            if commit.get(..SHORTEST_COMMIT).is_some_and(|start| text.contains(start)) {
                text = Cow::Owned(without_commit(&text, commit));
            }
        }
        text
    }
}

/// Also takes out what `git describe --dirty` puts around a commit, as in `v1.2-5-g0123abc-dirty`.
fn without_commit(mut text: &str, commit: &str) -> String {
    let mut kept = String::new();
    while let Some(start) = text.find(&commit[..SHORTEST_COMMIT]) {
        let (before, rest) = text.split_at(start);
        let distance = before.strip_suffix("-g").map(|before| before.trim_end_matches(|it: char| it.is_ascii_digit()));
        kept.extend([distance.unwrap_or(before), "%{commit}"]);
        let after = &rest[rest.bytes().zip(commit.bytes()).take_while(|(one, other)| one == other).count()..];
        text = after.strip_prefix("-dirty").unwrap_or(after);
    }
    kept + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_the_same_in_another_checkout_of_another_commit() {
        let names = |root: &str, commit: &str| Names::new(root.as_ref(), vec![commit.to_owned()]);
        let one = names("/a", "0123abcdef").in_text("-I/a/src -DV=\"v1-5-g0123abc\" 0123abcdef");
        let other = names("/b/c", "fedcba9876").in_text("-I/b/c/src -DV=\"v1-12-gfedcba98-dirty\" fedcba9");
        assert_eq!(one, other);
        assert_eq!(one, "-I%{root}/src -DV=\"v1-%{commit}\" %{commit}");
    }
}
