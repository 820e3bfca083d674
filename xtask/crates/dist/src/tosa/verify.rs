//! What can be wrong with a collated tree, short of running it.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use xtask_base::{Finding, Result, files};
use xtask_compare::is_truncated;

use super::index::{Index, IndexedFile, is_description, is_graph};

/// The reference model's `desc.json`.
#[derive(Deserialize)]
pub struct Description {
    pub tosa_file: PathBuf,
    pub ifm_name: Vec<String>,
    pub ifm_file: Vec<PathBuf>,
    pub ofm_name: Vec<String>,
    pub ofm_file: Vec<PathBuf>,
    #[serde(default)]
    pub expected_failure: bool,
    /// The model's exit code, which says which kind of failure is expected.
    pub expected_return_code: Option<i32>,
}

impl Description {
    pub fn read(path: &Path) -> Result<Description, String> {
        let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
        serde_json::from_slice(&bytes).map_err(|error| format!("it is no valid description: {error}"))
    }
}

fn files_of(index: &Index) -> BTreeMap<PathBuf, &IndexedFile> {
    index.cases.iter().flat_map(|case| case.files.iter().map(|file| (case.case.join(&file.path), file))).collect()
}

/// The descriptions of a tree, from its base.
pub fn descriptions(index: &Index) -> Vec<PathBuf> {
    files_of(index).into_keys().filter(|path| is_description(path)).collect()
}

/// How many of these descriptions name an output that is not stored.
pub fn count_without_outputs(base: &Path, descriptions: &[PathBuf]) -> usize {
    let lacks_output = |path: &PathBuf| {
        let outputs = Description::read(path).ok().filter(|it| !it.expected_failure).map(|it| it.ofm_file);
        outputs.into_iter().flatten().any(|output| !path.with_file_name(output).is_file())
    };
    descriptions.iter().map(|path| base.join(path)).filter(lacks_output).count()
}

/// `present` is the tree as it is, and `stored` as it was indexed.
pub fn verify(base: &Path, present: &Index, stored: Option<&Index>) -> Vec<Finding> {
    let (present, stored) = (files_of(present), stored.map(files_of));
    let mut findings = Vec::new();
    let mut add = |path: &Path, problem: &str| findings.push(Finding::new(format!("{}: {problem}", path.display())));
    for path in stored.iter().flat_map(BTreeMap::keys).filter(|path| !present.contains_key(*path)) {
        add(path, "it is missing");
    }
    for (path, file) in &present {
        match stored.as_ref().map(|stored| stored.get(path)) {
            Some(None) => add(path, "it is not in the index"),
            Some(Some(indexed)) if (indexed.size, &indexed.sha256) != (file.size, &file.sha256) => {
                add(path, "it has changed since it was indexed");
            }
            _ => {}
        }
        let whole = base.join(path);
        if file.size == 0 {
            add(path, "it is empty");
        } else if is_graph(path) && flatbuffer(&whole).is_none() {
            add(path, "it is no TOSA flatbuffer");
        } else if path.extension().is_some_and(|it| it == "npy") && is_truncated(&whole) {
            add(path, "it is truncated");
        } else if is_description(path) {
            for flaw in Description::read(&whole).map_or_else(|why| vec![why], |it| check_description(&it, &whole)) {
                add(path, &flaw);
            }
        }
    }
    if present.is_empty() {
        findings.push(Finding::new("there is no test case, so nothing was verified"));
    }
    findings
}

fn flatbuffer(path: &Path) -> Option<memmap2::Mmap> {
    files::map_file(&path.is_file().then(|| File::open(path))?.ok()?).filter(|graph| is_flatbuffer(graph))
}

/// Outputs need not be there: the reference model makes them.
fn check_description(description: &Description, path: &Path) -> Vec<String> {
    let folder = path.parent().unwrap_or(path);
    let mut flaws = Vec::new();
    if description.ifm_name.len() != description.ifm_file.len()
        || description.ofm_name.len() != description.ofm_file.len()
    {
        flaws.push("its lists of tensors and of files differ in length".to_owned());
    }
    for (name, file) in description.ifm_name.iter().zip(&description.ifm_file) {
        if file.as_os_str().is_empty() {
            flaws.push(format!("it names no file for the input `{name}`"));
        }
    }
    let inputs =
        || description.ifm_file.iter().filter(|file| !file.as_os_str().is_empty()).chain([&description.tosa_file]);
    let outside = inputs().chain(&description.ofm_file).filter(|file| !files::stays_inside(file));
    flaws.extend(outside.map(|file| format!("it names {}, which is outside its folder", file.display())));
    let absent = inputs().filter(|file| !folder.join(file).is_file());
    flaws.extend(absent.map(|file| format!("it names {}, which is absent", file.display())));
    if let Some(graph) = flatbuffer(&folder.join(&description.tosa_file)) {
        // A flatbuffer's string is its length, its bytes and a NUL.
        let stored = |name: &str| [&(name.len() as u32).to_le_bytes(), name.as_bytes(), b"\0"].concat();
        let has = |name: &str| memchr::memmem::find(&graph, &stored(name)).is_some();
        let absent = description.ifm_name.iter().chain(&description.ofm_name).filter(|name| !has(name));
        flaws.extend(absent.map(|name| format!("it names the tensor `{name}`, which the graph does not have")));
    }
    flaws
}

/// Checks TOSA's identifier, and that the root table and what it points at lie inside the file.
fn is_flatbuffer(graph: &[u8]) -> bool {
    let word = |at: usize| Some(u32::from_le_bytes(*graph.get(at..)?.first_chunk()?));
    let half = |at: usize| Some(usize::from(u16::from_le_bytes(*graph.get(at..)?.first_chunk()?)));
    let check = || {
        let root = word(0)? as usize;
        let layout = root.checked_add_signed(-(word(root)?.cast_signed() as isize))?;
        let fields = (layout + 4..layout + half(layout)?).step_by(2).map(half).collect::<Option<Vec<usize>>>()?;
        let mut present = fields.into_iter().filter(|offset| *offset != 0).peekable();
        present.peek()?;
        present.try_for_each(|offset| word(root + offset + word(root + offset)? as usize).map(drop))
    };
    graph.get(4..8) == Some(b"TOSA") && check().is_some()
}
