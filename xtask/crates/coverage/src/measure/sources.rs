//! The sources as they were compiled, and the cases that ran each of their functions.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use xtask_base::secrets;

use super::Scope;
use super::objects::Object;
use crate::case_set::CaseSet;
use crate::checkout::{Checkout, Hasher, read_source};
use crate::counter::Gathered;
use crate::lines::{CoveredFile, CoveredFunction};
use crate::map::{MappedFunction, MappedSource, Reach};
use crate::source::{Outline, excluded_lines};

pub struct Source {
    text: String,
    hash: String,
    outline: Outline,
    /// By function: the cases that ran it, unless it has no counters.
    run_by: Vec<Option<CaseSet>>,
    /// The notes of the objects that are made from it, each after its build's place.
    objects: Vec<(usize, PathBuf)>,
    /// Whether the coverage is taken of it.
    pub is_reported: bool,
}

pub fn read(
    checkout: &Checkout,
    objects: &[Object],
    scope: &Scope,
    hasher: &mut Hasher<'_>,
) -> BTreeMap<PathBuf, Source> {
    let mut made: BTreeMap<&Path, Vec<(usize, PathBuf)>> = BTreeMap::new();
    for (place, build) in checkout.builds.iter().enumerate() {
        for (path, notes) in &build.sources {
            made.entry(path).or_default().extend(notes.iter().map(|notes| (place, notes.clone())));
        }
    }
    // A file that a generator reads too is not mapped by function, but has lines to cover.
    for path in objects.iter().flat_map(|object| &object.notes.files).filter(|path| scope.includes(path)) {
        made.entry(path).or_default();
    }
    let mut sources = BTreeMap::new();
    for (path, objects) in made {
        let hash = hasher.of(path);
        let Some(text) = read_source(path) else { continue };
        let outline = Outline::of(&checkout.names.in_text(&text));
        let (run_by, is_reported) = (vec![None; outline.functions.len()], scope.includes(path));
        sources.insert(path.to_owned(), Source { text, hash, outline, run_by, objects, is_reported });
    }
    sources
}

pub fn add_counts(sources: &mut BTreeMap<PathBuf, Source>, objects: &[Object], gathered: &Gathered) {
    for Object { notes, .. } in objects {
        for function in notes.functions.iter().filter(|function| !function.is_initialiser) {
            let (file, line) = function.start;
            let Some(source) = sources.get_mut(&notes.files[file]) else { continue };
            for place in source.outline.functions_at(line) {
                if line <= source.outline.functions[place].body_line {
                    source.run_by[place].get_or_insert_default();
                }
            }
        }
    }
    for Object { notes, path, .. } in objects {
        let Some(counted) = gathered.objects.get(path) else { continue };
        for function in notes.functions.iter().filter(|function| !function.is_initialiser) {
            let Some(cases) = counted.run_by.get(&function.ident) else { continue };
            let mut lines = Vec::from_iter(function.lines.iter().chain([&function.start]));
            lines.sort_unstable();
            for of_file in lines.chunk_by(|one, other| one.0 == other.0) {
                let Some(source) = sources.get_mut(&notes.files[of_file[0].0]) else { continue };
                let places =
                    BTreeSet::from_iter(of_file.iter().flat_map(|(_, line)| source.outline.functions_at(*line)));
                for place in places {
                    if let Some(run_by) = &mut source.run_by[place] {
                        run_by.add(cases);
                    }
                }
            }
        }
    }
}

impl Source {
    /// Whether the map follows it function by function.
    pub fn is_mapped(&self) -> bool {
        !self.objects.is_empty()
    }

    pub fn is_compiled_by(&self, build: usize) -> bool {
        self.objects.iter().any(|(own, _)| *own == build)
    }

    /// Whether it has functions, of which none has counters.
    pub fn lacks_counters(&self) -> bool {
        !self.run_by.is_empty() && self.run_by.iter().all(Option::is_none)
    }

    pub fn covered(&self, mut lines: BTreeMap<u32, u64>, changed: BTreeSet<u32>) -> CoveredFile {
        for line in excluded_lines(&self.text) {
            lines.remove(&line);
        }
        let mut functions = Vec::new();
        for (function, run_by) in self.outline.functions.iter().zip(&self.run_by) {
            let (first_line, last_line) = (function.first_line, function.last_line);
            if let Some(cases) = run_by
                && lines.range(first_line..=last_line).next().is_some()
            {
                functions.push(CoveredFunction {
                    name: function.name.clone(),
                    first_line,
                    last_line,
                    cases: cases.to_text(),
                });
            }
        }
        CoveredFile { text: secrets::mask(&self.text).into_owned(), lines, changed, functions }
    }

    /// `has_notes` are the objects that were compiled with counters.
    pub fn mapped(&self, reach: &Reach, has_notes: &HashSet<&Path>, is_header: bool) -> MappedSource {
        // `unseen` may have run any of its functions.
        let mut unseen = if is_header { reach.header_readers.clone() } else { reach.source_readers.clone() };
        let mut users = CaseSet::default();
        for (build, notes) in &self.objects {
            users.add(reach.of_object(*build, notes));
            unseen.add(&reach.blind_users[*build]);
            if !has_notes.contains(notes.as_path()) || reach.is_in_generator(notes) {
                unseen.add(reach.of_object(*build, notes));
            }
        }
        users.add(&unseen);
        let mut functions = Vec::new();
        for (function, run_by) in self.outline.functions.iter().zip(&self.run_by) {
            let mut cases = None;
            if let Some(run_by) = run_by {
                users.add(run_by);
                let mut all = run_by.clone();
                all.add(&unseen);
                cases = function.is_contained.then(|| all.to_text());
            }
            functions.push(MappedFunction { hash: function.hash.clone(), cases });
        }
        MappedSource { hash: self.hash.clone(), rest: self.outline.rest.clone(), cases: users.to_text(), functions }
    }
}
