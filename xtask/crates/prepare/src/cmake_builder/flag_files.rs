//! The files that a compiler's or linker's flags lead to, such as a version script or the archive behind `-l`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xtask_base::files;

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
    let mut search = Search { folder, folders: vec![folder.to_owned()], found: BTreeSet::new() };
    let mut words = Vec::new();
    search.expand(flags, &mut words);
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
        search.add_library(name, library_folders);
    }
    search.found
}

struct Search<'s> {
    folder: &'s Path,
    /// The working folder, then those of `-L`.
    folders: Vec<PathBuf>,
    found: BTreeSet<PathBuf>,
}

fn text_of(path: &Path) -> String {
    let is_small = path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= LARGEST_TEXT);
    if is_small { std::fs::read_to_string(path).unwrap_or_default() } else { String::new() }
}

impl Search<'_> {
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

    /// A linker script is looked for in the folders of `-L` too, and may `INCLUDE` others.
    fn add_named(&mut self, name: &str) {
        let Some(path) = self.folders.iter().map(|folder| files::resolve(folder, name)).find(|it| it.is_file()) else {
            if name.starts_with('/') && !Path::new(name).exists() {
                self.found.insert(name.into());
            }
            return;
        };
        if self.found.insert(path.clone()) {
            let text = text_of(&path);
            for pair in Vec::from_iter(text.split_whitespace()).windows(2).filter(|pair| pair[0] == "INCLUDE") {
                self.add_named(pair[1].trim_matches(['"', ';']));
            }
        }
    }

    /// Adds each place that the linker tries, up to its first archive: under `-static` it passes over a shared library.
    fn add_library(&mut self, name: &str, library_folders: &[PathBuf]) {
        let archive = name.strip_prefix(':').map_or(format!("lib{name}.a"), str::to_owned);
        for folder in self.folders[1..].iter().chain(library_folders) {
            if !name.starts_with(':') {
                self.found.insert(folder.join(format!("lib{name}.so")));
            }
            self.found.insert(folder.join(&archive));
            if folder.join(&archive).is_file() {
                return;
            }
        }
    }
}
