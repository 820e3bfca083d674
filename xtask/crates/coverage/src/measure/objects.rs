//! The objects that have counters.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use xtask_base::{Error, Result, locked, workers};

use super::Measurement;
use crate::build::Build;
use crate::counter::Gathered;
use crate::gcov::Notes;

pub struct Object {
    /// A place among the builds.
    pub build: usize,
    /// Of its notes.
    pub path: PathBuf,
    /// Its `files` are the ones that the user edits.
    pub notes: Notes,
}

pub fn of_builds(builds: &[Build], jobs: usize) -> Result<Vec<Object>> {
    let mut paths = BTreeSet::new();
    for (place, build) in builds.iter().enumerate() {
        paths.extend(build.sources.values().flatten().map(|path| (place, path)));
    }
    paths.retain(|(_, path)| path.exists());
    workers::map(Vec::from_iter(paths), jobs, |(build, path)| {
        let damaged =
            || Error::usage(format!("{} is damaged", path.display())).help("run `clean`, and then this again");
        let mut notes = Notes::read(path, &builds[build].source).ok_or_else(damaged)?;
        if let Some(first) = notes.files.first()
            && !notes.files.iter().any(|file| file.is_file())
        {
            let message = format!("{} has its lines in {}, which does not exist", path.display(), first.display());
            return Err(
                Error::usage(message).help("for --coverage, let `-ffile-prefix-map` map to `.`, or leave it out")
            );
        }
        for file in &mut notes.files {
            *file = builds[build].original_of(file);
        }
        Ok(Object { build, path: path.clone(), notes })
    })
}

/// Counts of another compilation, as from a stale copy of a library, fit no function here.
pub fn drop_foreign_counts(objects: &[Object], gathered: &mut Gathered) {
    for object in objects {
        if gathered.objects.get(&object.path).is_some_and(|counted| counted.sum.stamp != object.notes.stamp)
            && let Some(foreign) = gathered.objects.remove(&object.path)
        {
            gathered.incomplete.add(&foreign.loaded_by);
        }
    }
}

/// By file and line, summed over all objects.
pub fn count_lines(
    measurement: &Measurement<'_>,
    gathered: &Gathered,
    is_reported: &(dyn Fn(&Path) -> bool + Sync),
    scratch: &Path,
) -> Result<BTreeMap<PathBuf, BTreeMap<u32, u64>>> {
    let (builds, gcovs) = (&measurement.checkout.builds, &measurement.gcovs);
    let mut objects = Vec::from_iter(&measurement.objects);
    objects.retain(|object| object.notes.files.iter().any(|path| is_reported(path)));
    objects.sort_by_key(|object| std::cmp::Reverse(object.notes.functions.len()));
    let totals: Mutex<BTreeMap<PathBuf, BTreeMap<u32, u64>>> = Mutex::default();
    workers::map(objects, measurement.jobs, |object| {
        let Some(gcov) = &gcovs[object.build] else { return Ok(()) };
        let counts = gathered.objects.get(&object.path).map(|counted| &counted.sum);
        let of_functions = lines_of_functions(&object.notes);
        for (path, lines) in gcov.lines(&object.path, &object.notes, counts, scratch)? {
            let path = builds[object.build].original_of(&path);
            if !is_reported(&path) {
                continue;
            }
            let mut totals = locked(&totals);
            let of_file = totals.entry(path.clone()).or_default();
            for (line, count) in lines.into_iter().filter(|(line, _)| of_functions.contains(&(&path, *line))) {
                let sum = of_file.entry(line).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        Ok(())
    })?;
    Ok(std::mem::take(&mut *locked(&totals)))
}

/// Like gcovr, this leaves out the lines that only a static initialiser has.
fn lines_of_functions(notes: &Notes) -> HashSet<(&PathBuf, u32)> {
    let functions = notes.functions.iter().filter(|function| !function.is_initialiser && !function.is_reserved);
    let lines = functions.flat_map(|function| function.lines.iter().chain([&function.start]));
    HashSet::<&(usize, u32)>::from_iter(lines).into_iter().map(|(file, line)| (&notes.files[*file], *line)).collect()
}
