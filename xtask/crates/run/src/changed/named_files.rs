//! For `--changed`: the files that a process's commands and variables name.

use std::borrow::Cow;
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
            for path in paths_in(word, process, planner) {
                note(&path, true);
            }
        }
        // Of our own variables, only those with a path can name a file that no command does.
        let variables = process.env.iter().filter(|(name, value)| !name.starts_with("XTASK_") || value.contains('/'));
        for text in variables.map(|(_, value)| value).chain(process.files.iter().map(|(_, contents)| contents)) {
            for path in paths_in(text, process, planner) {
                note(&path, false);
            }
        }
        named
    }
}

/// Of shell text, of lists, and of JSON and YAML.
fn is_separator(c: char) -> bool {
    c.is_ascii_whitespace() || matches!(c, '`' | ';' | '|' | '&' | '<' | '>' | '(' | ')' | '[' | ']' | '=' | ':' | ',')
}

/// Every part of `text` that some program might take for a path.
fn paths_in<'t>(text: &'t str, process: &Process, planner: &Planner<'_>) -> Vec<Cow<'t, str>> {
    let mut parts = vec![Cow::Borrowed(text)];
    if text.contains(|c| is_separator(c) || matches!(c, '"' | '\'' | '$')) {
        // A path may hold spaces, with or without quotes around it.
        let quoted = shlex::split(text).unwrap_or_default();
        let with_spaces =
            quoted.iter().map(String::as_str).chain(text.lines()).flat_map(|it| it.split(['=', ':', ',', ';']));
        for part in text.split(is_separator).chain(with_spaces).chain(text.split(['"', '\''])) {
            let expanded = expand(&part.trim().replace(['"', '\''], ""), process, planner);
            parts.push(expanded.trim_matches(['{', '}']).to_owned().into());
        }
    }
    // `@FILE`, and a flag with its value attached, such as `-fFILE` or `-include/FILE`.
    for index in 0..parts.len() {
        if parts[index].starts_with(['@', '-']) {
            let part = parts[index].to_string();
            for start in [Some(1), Some(2), part.find('/')].into_iter().flatten() {
                parts.extend(part.get(start..).map(|path| path.to_owned().into()));
            }
        }
    }
    parts.retain(|part| !part.is_empty());
    parts
}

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
