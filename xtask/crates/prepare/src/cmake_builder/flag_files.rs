//! The files that a compiler's or linker's flags lead to, such as a version script or the archive behind `-l`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use xtask_base::files;

use super::linker_inputs::{self, Named, THIN_ARCHIVE};

/// The value of each of these is written, or is no file.
const NO_INPUTS: [&str; 14] = [
    "-o",
    "-MF",
    "-MT",
    "-Map",
    "--Map",
    "--dependency-file",
    "--out-implib",
    "--output-def",
    "-soname",
    "--soname",
    "-h",
    "-rpath",
    "-D",
    "-U",
];
/// The same for flags that begin so.
const NO_INPUT_STARTS: [&str; 8] = [
    "-D",
    "-I",
    "-std=",
    "-fopt-info",
    "-fdump-",
    "-foptimization-record",
    "-fprofile-generate",
    "-fprofile-instr-generate",
];
/// No response file or linker script is larger.
const LARGEST_TEXT: u64 = 1 << 20;

/// `folder` is where the command runs. Files that are absent count too, where their coming would change the result.
pub fn files_in(flags: &[String], folder: &Path, library_folders: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut search = Search::new(folder, library_folders);
    let mut words = Vec::new();
    search.expand(flags, &mut words);
    search.add_prefixes_and_specs(&mut words);
    let (mut libraries, mut names) = (Vec::new(), Vec::new());
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (flag, value) = word.split_once('=').unwrap_or((word, ""));
        let mut value_of = |rest| if str::is_empty(rest) { words.next() } else { Some(rest) };
        if NO_INPUTS.contains(&word) {
            words.next();
        } else if let Some(rest) = word.strip_prefix("-L").or(word.strip_prefix("--library-path=")) {
            search.folders.extend(value_of(rest).map(|path| files::resolve(folder, path)));
        } else if let Some(rest) = word.strip_prefix("-l").or(word.strip_prefix("--library=")) {
            libraries.extend(value_of(rest));
        } else if !word.starts_with('-') {
            names.push(word);
        } else if word.starts_with("-T") && value.is_empty() {
            names.push(&word[2..]);
        } else if !NO_INPUTS.contains(&flag) && !NO_INPUT_STARTS.iter().any(|start| word.starts_with(start)) {
            names.push(value);
        }
    }
    for name in names {
        search.add_named(name);
    }
    for name in libraries {
        search.add_library(name);
    }
    search.found
}

/// `flags` with those of response files in their places, and those that `-Wl,` and the like carry.
pub fn expand_flags(flags: &[String], folder: &Path) -> Vec<String> {
    let mut words = Vec::new();
    Search::new(folder, &[]).expand(flags, &mut words);
    words
}

struct Search<'s> {
    folder: &'s Path,
    /// The working folder, then those of `-L`.
    folders: Vec<PathBuf>,
    /// Searched after `folders`: those of `-B`, the compiler's own, and those of a script's `SEARCH_DIR`.
    later_folders: Vec<PathBuf>,
    found: BTreeSet<PathBuf>,
}

fn text_of(path: &Path) -> String {
    let is_small = path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= LARGEST_TEXT);
    if is_small { std::fs::read_to_string(path).unwrap_or_default() } else { String::new() }
}

impl<'s> Search<'s> {
    fn new(folder: &'s Path, library_folders: &[PathBuf]) -> Self {
        let (folders, later_folders) = (vec![folder.to_owned()], library_folders.to_vec());
        Search { folder, folders, later_folders, found: BTreeSet::new() }
    }

    /// Splits the flags that carry others, and reads response files.
    fn expand(&mut self, flags: &[String], words: &mut Vec<String>) {
        for flag in flags.iter().filter(|flag| !["-Xlinker", "-Xcompiler", "-Xclang"].contains(&flag.as_str())) {
            let carried =
                ["-Wl,", "-Wa,", "-Wp,", "-Xlinker=", "-Xcompiler="].iter().find_map(|it| flag.strip_prefix(it));
            if let Some(carried) = carried {
                self.expand(&Vec::from_iter(carried.split(',').map(str::to_owned)), words);
            } else if let Some(name) = flag.strip_prefix('@') {
                let path = files::resolve(self.folder, name);
                if self.found.insert(path.clone()) {
                    self.expand(&shlex::split(&text_of(&path)).unwrap_or_default(), words);
                }
            } else {
                words.push(flag.clone());
            }
        }
    }

    /// Takes the folders of `-B`, and appends what specs files add to the command.
    fn add_prefixes_and_specs(&mut self, words: &mut Vec<String>) {
        let mut prefixes = Vec::new();
        for index in 0..words.len() {
            prefixes.extend(value_at(words, index, "-B").map(|path| files::resolve(self.folder, path)));
        }
        self.later_folders.splice(..0, prefixes);
        let mut index = 0;
        while index < words.len() {
            let name = value_at(words, index, "-specs").or(value_at(words, index, "--specs"));
            if let Some(path) = name.and_then(|name| self.find(name.trim_start_matches('=')))
                && self.found.insert(path.clone())
            {
                self.expand(&linker_inputs::flags_in_specs(&text_of(&path)), words);
            }
            index += 1;
        }
    }

    fn find(&self, name: &str) -> Option<PathBuf> {
        let folders = self.folders.iter().chain(&self.later_folders);
        folders.map(|folder| files::resolve(folder, name)).find(|path| path.is_file())
    }

    /// A linker script is looked for in the folders of libraries too.
    fn add_named(&mut self, name: &str) {
        match self.find(name) {
            Some(path) => self.add_file(path),
            None if name.starts_with('/') && !Path::new(name).exists() => drop(self.found.insert(name.into())),
            None => {}
        }
    }

    /// Adds each place that the linker tries, up to its first archive: under `-static` it passes over a shared library.
    fn add_library(&mut self, name: &str) {
        let archive = name.strip_prefix(':').map_or(format!("lib{name}.a"), str::to_owned);
        for folder in [&self.folders[1..], &self.later_folders].concat() {
            if !name.starts_with(':') {
                self.add_file(folder.join(format!("lib{name}.so")));
            }
            self.add_file(folder.join(&archive));
            if folder.join(&archive).is_file() {
                return;
            }
        }
    }

    /// Whatever its name, a file may be a thin archive or a linker script, and so lead to others.
    fn add_file(&mut self, path: PathBuf) {
        let mut start = [0; 8];
        if !self.found.insert(path.clone())
            || !path.is_file()
            || File::open(&path).and_then(|mut file| file.read_exact(&mut start)).is_err()
        {
            return;
        }
        let beside = |name: &str| files::resolve(path.parent().unwrap_or(&path), name);
        if start == *THIN_ARCHIVE {
            let members = linker_inputs::members_of_thin_archive(&std::fs::read(&path).unwrap_or_default());
            self.found.extend(members.iter().flatten().map(|name| beside(name)));
        } else if !start.starts_with(b"!<arch>") && !start.starts_with(b"\x7fELF") {
            for named in linker_inputs::named_by_script(&text_of(&path)) {
                match named {
                    Named::Folder(folder) => self.later_folders.push(files::resolve(self.folder, folder)),
                    Named::Input(name) => match name.strip_prefix("-l") {
                        Some(library) => self.add_library(library),
                        None if beside(&name).is_file() => self.add_file(beside(&name)),
                        None => self.add_named(&name),
                    },
                }
            }
        }
    }
}

/// The value of `flag` at `index`, which is the rest of that word or else the next one.
fn value_at<'w>(words: &'w [String], index: usize, flag: &str) -> Option<&'w str> {
    match words[index].strip_prefix(flag)? {
        "" => words.get(index + 1).map(String::as_str),
        rest => Some(rest),
    }
}
