//! The lines that have changed since the merge base, as git sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use xtask_base::{Error, Result};
use xtask_process::ask_git;

/// Tried in turn where the manifest names none.
const USUAL_BASES: [&str; 5] = ["origin/HEAD", "origin/main", "origin/master", "main", "master"];
/// Whatever the user's configuration says.
const DIFF: [&str; 8] =
    ["--literal-pathspecs", "diff", "--no-ext-diff", "--no-textconv", "--no-color", "--text", "--relative", "-M"];

pub struct Base {
    pub name: String,
    merge_base: String,
    root: PathBuf,
}

impl Base {
    pub fn find(root: &Path, given: Option<&str>) -> Result<Base> {
        let exists = |name: &&str| ask_git(root, &["rev-parse", "--verify", "--quiet", name]).is_ok();
        let Some(name) = given.or_else(|| USUAL_BASES.into_iter().find(exists)) else {
            let error = Error::missing("changed lines cannot be told, since git knows no main branch here");
            return Err(error.help("name the branch as `base` in [coverage], and fetch it"));
        };
        match ask_git(root, &["merge-base", "--end-of-options", name, "HEAD"]) {
            Ok(merge_base) => Ok(Base { name: name.to_owned(), merge_base, root: root.to_owned() }),
            Err(why) => Err(Error::missing(format!("git finds no merge base with `{name}`: {why}"))
                .help("fetch that branch with its history; in GitHub Actions, check out with `fetch-depth: 0`")),
        }
    }

    fn git(&self, words: &[&[&str]]) -> Result<String> {
        let failed = |why| Error::missing(format!("git cannot list the changes since `{}`: {why}", self.name));
        ask_git(&self.root, &words.concat()).map_err(failed)
    }

    /// The new and changed lines of each file for which `is_wanted` holds. Uncommitted changes count.
    pub(crate) fn changed_lines(&self, is_wanted: &dyn Fn(&Path) -> bool) -> Result<BTreeMap<PathBuf, BTreeSet<u32>>> {
        let (is_wanted_path, mut changed) = (is_wanted, BTreeMap::new());
        let is_wanted = |name: &str| is_wanted_path(&self.root.join(name));
        let options = ["--name-status", "-z", "--diff-filter=d", "--ignore-submodules=none"];
        let listing = self.git(&[&DIFF, &options, &[&self.merge_base, "--"]])?;
        let mut fields = listing.split_terminator('\0');
        while let (Some(status), Some(old)) = (fields.next(), fields.next()) {
            let new = if status.starts_with(['R', 'C']) { fields.next().unwrap_or(old) } else { old };
            if status == "M" && self.root.join(new).join(".git").exists() {
                let merge_base = self.git(&[&["rev-parse", &format!("{}:./{new}", self.merge_base)]])?;
                let submodule = Base { name: format!("{} in {new}", self.name), merge_base, root: self.root.join(new) };
                changed.extend(submodule.changed_lines(is_wanted_path)?);
            } else if is_wanted(new) {
                let options = ["-U0", "--inter-hunk-context=0", "--ignore-cr-at-eol", &self.merge_base, "--", old, new];
                let patch = self.git(&[&DIFF, &options])?;
                changed.insert(self.root.join(new), patch.lines().filter_map(added_lines).flatten().collect());
            }
        }
        let untracked = self.git(&[&["ls-files", "-z", "--others", "--exclude-standard"]])?;
        for path in untracked.split_terminator('\0').filter(|name| is_wanted(name)).map(|name| self.root.join(name)) {
            let count = std::fs::read(&path).unwrap_or_default().split(|byte| *byte == b'\n').count();
            changed.insert(path, (1..=count as u32).collect());
        }
        changed.retain(|_, lines: &mut BTreeSet<u32>| !lines.is_empty());
        Ok(changed)
    }
}

/// From a hunk's first line, `@@ -3,2 +4,5 @@`.
fn added_lines(line: &str) -> Option<std::ops::Range<u32>> {
    let range = line.strip_prefix("@@ -")?.split(' ').nth(1)?.strip_prefix('+')?;
    let (first, count) = range.split_once(',').unwrap_or((range, "1"));
    let first: u32 = first.parse().ok()?;
    Some(first..first + count.parse::<u32>().ok()?)
}
