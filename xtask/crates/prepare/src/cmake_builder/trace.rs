//! What configuring read and wrote, from CMake's JSON trace. CMake itself follows only a few of these files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::files::{self, Walk};
use xtask_base::{IoContext, Result};

use super::file_api::Model;
use super::git_queries::GitQuery;
use super::globs::Glob;
use super::python_imports;

#[derive(Deserialize)]
pub struct Command {
    pub cmd: String,
    pub args: Vec<String>,
    file: PathBuf,
    /// The depth of calls, which starts again at 1 in each `CMakeLists.txt`.
    frame: usize,
    /// The same without starting again. Since CMake 3.24.
    global_frame: Option<usize>,
}

/// Visits the commands whose line `is_wanted`. A trace can be hundreds of megabytes, most of it from CMake's modules.
pub fn read_commands(path: &Path, is_wanted: impl Fn(&str) -> bool, mut visit: impl FnMut(Command)) -> Result<()> {
    for line in BufReader::new(File::open(path).cannot("read", path)?).split(b'\n') {
        let line = line.cannot("read", path)?;
        let line = String::from_utf8_lossy(&line);
        if is_wanted(&line)
            && let Ok(command) = serde_json::from_str(&line)
        {
            visit(command);
        }
    }
    Ok(())
}

/// Of CMake's own modules, only the variables that they search by are here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trace {
    pub read: BTreeSet<PathBuf>,
    pub written: BTreeSet<PathBuf>,
    /// What `file(COPY)` wrote, and from which file.
    pub copies: BTreeMap<PathBuf, PathBuf>,
    /// The paths of which it asked whether they exist.
    pub probed: BTreeSet<PathBuf>,
    pub globs: BTreeSet<Glob>,
    pub variables: BTreeSet<String>,
    /// Those that it started by a bare name.
    pub programs: BTreeSet<String>,
    pub git_queries: BTreeSet<GitQuery>,
    /// The folders that its `find_*` commands name.
    pub searched: BTreeSet<PathBuf>,
    /// Those that `all` builds.
    pub default_custom_targets: BTreeSet<String>,
    /// The source folder of each `ExternalProject` that is not built every time.
    pub external_projects: BTreeMap<String, PathBuf>,
    /// Those of the others.
    #[serde(default)]
    pub always_built: BTreeSet<PathBuf>,
}

/// Where a command's relative paths start.
struct Folders<'f> {
    source: &'f Path,
    build: &'f Path,
    tree: &'f Path,
}

impl Trace {
    /// Adds the trace at `path`, of the run that `model` describes.
    pub fn add(&mut self, path: &Path, model: &Model, source: &Path, tree: &Path) -> Result<()> {
        let modules = model.cache.get("CMAKE_ROOT").map(|root| format!("\"file\":\"{root}/"));
        let is_wanted = |line: &str| {
            modules.as_ref().is_none_or(|it| !line.contains(it))
                || ["\"cmd\":\"find_", "\"cmd\":\"add_custom_target"].iter().any(|command| line.contains(command))
        };
        let mut sources: HashMap<usize, PathBuf> = HashMap::new();
        read_commands(path, is_wanted, |command| {
            let depth = command.global_frame.map_or(0, |global| global.saturating_sub(command.frame));
            if command.frame == 1
                && let Some(folder) = command.file.parent()
                && model.build_folders.contains_key(folder)
            {
                sources.insert(depth, folder.to_owned());
            }
            let source = sources.get(&depth).map_or(source, PathBuf::as_path);
            let build = model.build_folders.get(source).map_or(tree, PathBuf::as_path);
            let words = command.args.iter().flat_map(|list| list.split(';')).filter(|word| !word.is_empty());
            self.add_command(&command.cmd.to_lowercase(), &Vec::from_iter(words), &Folders { source, build, tree });
        })
    }

    fn add_command(&mut self, name: &str, words: &[&str], at: &Folders<'_>) {
        if name.starts_with("find_") {
            self.searched.extend(words.iter().filter(|word| word.starts_with('/')).map(PathBuf::from));
        }
        match (name, words) {
            ("add_custom_target", [target, "ALL", ..]) => {
                self.default_custom_targets.insert((*target).to_owned());
            }
            ("externalproject_add", [project, rest @ ..]) => {
                let is_on = |value: &str| ["1", "ON", "TRUE", "YES", "Y"].contains(&value.to_uppercase().as_str());
                if let Some(source) = after(rest, "SOURCE_DIR").next().map(|source| files::resolve(at.build, source)) {
                    if after(rest, "BUILD_ALWAYS").any(is_on) {
                        self.always_built.insert(source);
                    } else {
                        self.external_projects.insert((*project).to_owned(), source);
                    }
                }
            }
            ("file", [operation, rest @ ..]) => self.add_file_command(operation, rest, at),
            ("configure_file", [input, output, ..]) => {
                let mut output = files::resolve(at.build, output);
                if output.is_dir() {
                    output.push(Path::new(input).file_name().unwrap_or_default());
                }
                self.written.insert(output);
            }
            ("aux_source_directory", [folder, ..]) => {
                let pattern = files::resolve(at.source, folder).join("*");
                self.globs.insert(Glob { pattern, is_recursive: false, follows_links: true });
            }
            ("include", [file, rest @ ..]) if rest.contains(&"OPTIONAL") => {
                self.probed.insert(files::resolve(at.source, file));
            }
            ("if" | "elseif", _) => {
                for path in after(words, "EXISTS").chain(after(words, "IS_DIRECTORY")) {
                    self.probed.insert(files::resolve(at.source, path));
                }
            }
            ("execute_process", _) => self.add_process(words, at),
            ("find_package", [package, ..]) => {
                let upper = package.to_uppercase();
                self.variables.extend([format!("{package}_ROOT"), format!("{upper}_ROOT"), format!("{package}_DIR")]);
            }
            ("find_file" | "find_library" | "find_path" | "find_program", _) => {
                self.variables.extend(after(words, "ENV").filter(|name| *name != "PATH").map(str::to_owned));
            }
            _ => {}
        }
    }

    fn add_file_command(&mut self, operation: &str, words: &[&str], at: &Folders<'_>) {
        let is_hash = operation == "MD5" || operation.starts_with("SHA");
        match (operation, words) {
            (_, [file, ..]) if is_hash || matches!(operation, "READ" | "STRINGS" | "SIZE") => {
                self.read.insert(files::resolve(at.source, file));
            }
            ("WRITE" | "APPEND" | "TOUCH", [file, ..]) => {
                self.written.insert(files::resolve(at.source, file));
            }
            ("COPY_FILE", [from, to, ..]) => {
                self.read.insert(files::resolve(at.source, from));
                self.written.insert(files::resolve(at.build, to));
            }
            ("GENERATE" | "CONFIGURE", ["OUTPUT", file, ..]) => {
                self.written.insert(files::resolve(at.build, file));
            }
            ("ARCHIVE_EXTRACT", _) => self.read.extend(after(words, "INPUT").map(|it| files::resolve(at.source, it))),
            ("COPY" | "INSTALL", _) => self.add_copies(words, at),
            ("GLOB" | "GLOB_RECURSE", [_variable, rest @ ..]) => self.add_globs(operation == "GLOB_RECURSE", rest, at),
            _ => {}
        }
    }

    fn add_globs(&mut self, is_recursive: bool, words: &[&str], at: &Folders<'_>) {
        let follows_links = !is_recursive || words.contains(&"FOLLOW_SYMLINKS");
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match *word {
                "LIST_DIRECTORIES" | "RELATIVE" => {
                    let _its_value = words.next();
                }
                "CONFIGURE_DEPENDS" | "FOLLOW_SYMLINKS" => {}
                pattern => {
                    let pattern = files::resolve(at.source, pattern);
                    self.globs.insert(Glob { pattern, is_recursive, follows_links });
                }
            }
        }
    }

    fn add_copies(&mut self, words: &[&str], at: &Folders<'_>) {
        let Some(end) = words.iter().position(|word| *word == "DESTINATION") else { return };
        let destination = files::resolve(at.build, words.get(end + 1).unwrap_or(&"."));
        for word in &words[..end] {
            let from = files::resolve(at.source, word);
            // With a slash at its end, a folder stands for what is in it.
            let base = if word.ends_with('/') { &from } else { from.parent().unwrap_or(&from) };
            if from.is_dir() {
                self.globs.insert(Glob { pattern: from.join("*"), is_recursive: true, follows_links: false });
            }
            for entry in Walk::new(&from).without_folders(|folder| folder == at.tree).files() {
                let copy = destination.join(entry.path().strip_prefix(base).unwrap_or(entry.path()));
                // Patterns may have left it out, and the record cannot hold a name that is not UTF-8.
                if copy.exists() && copy.to_str().is_some() {
                    self.read.insert(entry.path().to_owned());
                    self.written.insert(copy.clone());
                    self.copies.insert(copy, entry.into_path());
                }
            }
        }
    }

    /// A program is taken to read the files that its command names.
    fn add_process(&mut self, words: &[&str], at: &Folders<'_>) {
        let folder = files::resolve(at.build, after(words, "WORKING_DIRECTORY").next().unwrap_or("."));
        self.programs.extend(after(words, "COMMAND").filter(|name| !name.contains('/')).map(str::to_owned));
        let named = words.iter().map(|word| files::resolve(&folder, word));
        for file in named.filter(|path| path.is_file()) {
            self.read.extend(python_imports::modules_of(&file));
            self.read.insert(file);
        }
        for command in words.split(|word| is_keyword_of_process(word)) {
            self.git_queries.extend(GitQuery::of(command, &folder));
        }
        let outputs = after(words, "OUTPUT_FILE").chain(after(words, "ERROR_FILE"));
        self.written.extend(outputs.map(|file| files::resolve(&folder, file)));
    }
}

fn is_keyword_of_process(word: &str) -> bool {
    const STARTS: [&str; 9] =
        ["COMMAND", "WORKING_DIRECTORY", "TIMEOUT", "RESULT", "OUTPUT_", "ERROR_", "INPUT_FILE", "ECHO_", "ENCODING"];
    STARTS.iter().any(|start| word.starts_with(start))
}

/// The word after each `keyword`.
fn after<'w>(words: &'w [&'w str], keyword: &'w str) -> impl Iterator<Item = &'w str> {
    words.windows(2).filter(move |pair| pair[0] == keyword).map(|pair| pair[1])
}
