//! For `--changed`: the files that a process's commands and variables name.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use xtask_base::{files, which};
use xtask_model::Process;
use xtask_plan::Planner;

#[derive(Default)]
pub struct Named {
    pub files: Vec<PathBuf>,
    /// Whether a command names a folder, of which it may read anything.
    pub has_folder: bool,
}

/// Remembers what words stand for, by the folder that they start from and PATH.
#[derive(Default)]
pub struct FileFinder(HashMap<(PathBuf, String), Place>);

struct Place {
    /// Most words are no file, and listing the folders once is cheaper than asking for each.
    present: HashSet<OsString>,
    words: HashMap<String, Named>,
}

impl Place {
    fn of(cwd: &Path, path: &str) -> Place {
        let folders = std::env::split_paths(path).map(|folder| cwd.join(folder)).chain([cwd.to_owned()]);
        let entries = folders.flat_map(|folder| folder.read_dir()).flatten().flatten();
        Place { present: entries.map(|entry| entry.file_name()).collect(), words: HashMap::new() }
    }

    fn meaning(&mut self, word: &str, cwd: &Path, path: &str, work_dir: &Path) -> Option<&Named> {
        let may_be_path = word.contains('/') || [".", ".."].contains(&word) || self.present.contains(OsStr::new(word));
        may_be_path.then(|| {
            &*self.words.entry(word.to_owned()).or_insert_with(|| {
                let here = files::resolve(cwd, word);
                // What is built counts anyway.
                let has_folder = here.is_dir() && !here.starts_with(work_dir);
                let files = [here].into_iter().chain(which(word, path.as_ref(), cwd)).filter(|file| file.is_file());
                Named { files: files.collect(), has_folder }
            })
        })
    }
}

impl FileFinder {
    pub fn named_by(&mut self, process: &Process, planner: &Planner<'_>) -> Named {
        let path = process.variable("PATH", planner.facts.environment()).unwrap_or_default();
        // A case's own folder does not exist yet, so one listing serves all that run in theirs.
        let cwd = if process.cwd.starts_with(&planner.run_dir) { &planner.run_dir } else { &process.cwd };
        let cwd = process.stage.as_ref().map_or(cwd.clone(), |stage| stage.original_of(&process.cwd));
        let place = self.0.entry((cwd.clone(), path.to_owned())).or_insert_with(|| Place::of(&cwd, path));
        let mut named = Named::default();
        let mut note = |word: &str, folders_count: bool| {
            if !Path::new(word).starts_with(&planner.run_dir)
                && let Some(meaning) = place.meaning(word, &cwd, path, planner.work.root())
            {
                named.files.extend_from_slice(&meaning.files);
                named.has_folder |= folders_count && meaning.has_folder;
            }
        };
        for word in process.steps.iter().flatten() {
            note(word, true);
            // It may be shell text, or `--flag=FILE`.
            if word.contains(|c: char| SEPARATORS.contains(c) || "\"'$".contains(c)) {
                let quoted = shlex::split(word).unwrap_or_default();
                let with_spaces = quoted.iter().chain([word]).flat_map(|word| word.split(['=', ':', ',']));
                for part in word.split(|c| SEPARATORS.contains(c)).chain(with_spaces) {
                    note(&expand(&part.replace(['"', '\''], ""), process, planner), true);
                }
            }
        }
        let values = process.env.iter().filter(|(name, value)| value.contains('/') && !name.ends_with("PATH"));
        for (_, value) in values {
            note(value, false);
        }
        named
    }
}

const SEPARATORS: &str = " \t\n`;|&<>()=:,";

/// Fills in `$NAME` and `${NAME}`, where the process has such a variable.
fn expand(word: &str, process: &Process, planner: &Planner<'_>) -> String {
    let mut pieces = word.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let bare =
            || piece.split_at(piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len()));
        let (name, rest) = piece.strip_prefix('{').and_then(|braced| braced.split_once('}')).unwrap_or_else(bare);
        expanded.extend([process.variable(name, planner.facts.environment()).unwrap_or("$"), rest]);
    }
    expanded
}
