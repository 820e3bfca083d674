//! The marks of a case, or of a command that runs on a target.

use xtask_base::Result;
use xtask_model::{HARDWARE, List, Manifest, Target};

use super::evaluator::Evaluator;

/// Adds to `marks` those of `lists` and of the target, and the built-in marks that any of them stands for.
pub fn add_marks<'p>(
    marks: &mut Vec<&'p str>,
    lists: &[&'p List<String>],
    target: Option<&'p Target>,
    manifest: &'p Manifest,
    judge: Evaluator<'_>,
) -> Result<()> {
    for list in lists.iter().copied().chain(target.map(|target| &target.marks)) {
        for mark in list.active(&judge.with_marks(marks))? {
            add_once(marks, mark);
        }
    }
    if target.is_some_and(|target| target.hardware) {
        add_once(marks, HARDWARE);
    }
    for (mark, aliases) in &manifest.marks.aliases {
        if aliases.active(&judge.with_marks(marks))?.iter().any(|alias| marks.contains(&alias.as_str())) {
            add_once(marks, mark);
        }
    }
    Ok(())
}

pub fn add_once<'p>(names: &mut Vec<&'p str>, name: &'p str) {
    if !names.contains(&name) {
        names.push(name);
    }
}
