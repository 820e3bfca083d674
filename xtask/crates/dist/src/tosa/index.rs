//! `index.json`: every case of a collated tree, with its files' sizes and hashes. Fields are never renamed or dropped.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::files::{self, Lock, Stat, Walk};
use xtask_base::{Error, IoContext, Progress, Result, program};

pub const INDEX_NAME: &str = "index.json";
const DESCRIPTION_NAME: &str = "desc.json";
const FORMAT: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub format: u32,
    pub cases: Vec<IndexedCase>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexedCase {
    /// The case's folder, from the base.
    pub case: PathBuf,
    pub profile: String,
    pub files: Vec<IndexedFile>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexedFile {
    /// From the case's folder.
    pub path: PathBuf,
    pub size: u64,
    pub sha256: String,
}

/// The files of a tree, from their cases' folders, by those folders from the base.
pub type Tree = BTreeMap<PathBuf, Vec<PathBuf>>;

pub fn is_graph(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tosa"))
}

/// `desc.json`, or with a suffix: ExecuTorch wrote a `desc_tag0.json` for each delegated part of a model.
pub fn is_description(path: &Path) -> bool {
    let name = files::name_of(path);
    name == DESCRIPTION_NAME || name.starts_with("desc_") && name.ends_with(".json")
}

/// A case is the outermost folder, below a profile's, that holds a graph or a `desc.json`; failing that, a file.
/// Hidden files, and those in the base itself, are no part of the tree.
pub fn read_tree(base: &Path) -> Result<Tree> {
    let mut paths = Vec::new();
    for entry in Walk::new(base).follow_links().without_hidden().entries() {
        let entry = entry?;
        if entry.depth() > 1 && entry.path().is_file() {
            paths.extend(entry.path().strip_prefix(base).map(Path::to_owned));
        }
    }
    let is_marker = |path: &&PathBuf| is_graph(path) || path.ends_with(DESCRIPTION_NAME);
    let marked: HashSet<&Path> = paths.iter().filter(is_marker).filter_map(|path| path.parent()).collect();
    let mut tree = Tree::new();
    for path in &paths {
        let is_case = |folder: &&Path| marked.contains(folder) && folder.components().count() > 1;
        let case = path.ancestors().filter(is_case).last().or(path.parent()).unwrap_or(path);
        tree.entry(case.to_owned()).or_default().extend(path.strip_prefix(case).map(Path::to_owned));
    }
    Ok(tree)
}

impl IndexedCase {
    fn of(base: &Path, case: PathBuf, paths: Vec<PathBuf>) -> Result<IndexedCase> {
        let file = |path: PathBuf| {
            files::sha256(&base.join(&case).join(&path)).map(|(size, sha256)| IndexedFile { path, size, sha256 })
        };
        let files = paths.into_iter().map(file).collect::<Result<_>>()?;
        Ok(IndexedCase { profile: case.iter().next().unwrap_or_default().to_string_lossy().into_owned(), case, files })
    }
}

impl Index {
    pub fn of(base: &Path) -> Result<Index> {
        let cases = read_tree(base)?.into_iter().map(|(case, paths)| IndexedCase::of(base, case, paths));
        Ok(Index { format: FORMAT, cases: cases.collect::<Result<_>>()? })
    }

    pub fn load(base: &Path) -> Result<Option<Index>> {
        let path = base.join(INDEX_NAME);
        if !path.exists() {
            return Ok(None);
        }
        let bytes = std::fs::read(&path).cannot("read", &path)?;
        let unreadable =
            |why: String| Error::usage(format!("{} is not an index that this release can read: {why}", path.display()));
        match serde_json::from_slice::<Index>(files::without_bom(&bytes)) {
            Ok(index) if index.format == FORMAT => Ok(Some(index)),
            Ok(index) => Err(unreadable(format!("its format is {}", index.format)).help("use a later backend-xtask")),
            Err(error) => {
                Err(unreadable(error.to_string()).help(format!("move it away, and run `{} collate index`", program())))
            }
        }
    }

    pub fn to_json(&self, base: &Path) -> Result<Vec<u8>> {
        serde_json::to_vec_pretty(self).cannot("index", base).map(|json| [json, b"\n".into()].concat())
    }

    pub fn save(&self, base: &Path) -> Result<()> {
        files::write_atomically(&base.join(INDEX_NAME), self.to_json(base)?)
    }

    /// Indexes anew the cases whose folders or files differ from `before`. Damage to the others stays detectable.
    pub fn update(base: &Path, before: &TreeStamps, progress: &dyn Progress) -> Result<()> {
        let after = TreeStamps::of(base);
        if after.0 == before.0 {
            return Ok(());
        }
        // Shards may collate into one base at once.
        let _lock = Lock::wait_or_warn(base, progress);
        let Some(index) = Index::load(base)? else { return Index::of(base)?.save(base) };
        let mut cases = BTreeMap::from_iter(index.cases.into_iter().map(|case| (case.case.clone(), case)));
        cases.retain(|case, _| before.0.get(case) == after.0.get(case));
        for (case, files) in after.0.iter().filter(|(case, files)| before.0.get(*case) != Some(files)) {
            let paths = files.iter().map(|(path, _)| path.clone()).collect();
            cases.insert(case.clone(), IndexedCase::of(base, case.clone(), paths)?);
        }
        Index { format: FORMAT, cases: cases.into_values().collect() }.save(base)
    }
}

/// What a tree's files were like at some moment.
pub struct TreeStamps(BTreeMap<PathBuf, Vec<(PathBuf, Option<Stat>)>>);

impl TreeStamps {
    pub fn of(base: &Path) -> TreeStamps {
        let stamped = |(case, paths): (PathBuf, Vec<PathBuf>)| {
            let files = paths.into_iter().map(|path| (path.clone(), Stat::of(&base.join(&case).join(path)))).collect();
            (case, files)
        };
        TreeStamps(read_tree(base).unwrap_or_default().into_iter().map(stamped).collect())
    }
}
