//! Which files a build reads, and which of its outputs are made straight from each.
//!
//! It comes from the generated rules and the compilers' own dependency lists, so it has headers from anywhere.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use xtask_base::files::{self, Walk};
use xtask_base::{Error, Exit, IoContext, Result};
use xtask_process::Helper;

use super::inputs::CmakeBuild;
use crate::locate::Generator;

#[derive(Default)]
pub struct Graph {
    outputs: Vec<PathBuf>,
    /// By the input's name as written: its path, and the places in `outputs` of what is made from it.
    inputs: HashMap<String, (PathBuf, Vec<u32>)>,
    tree: PathBuf,
    /// The absolute paths in the words of custom commands.
    pub named_in_commands: BTreeSet<PathBuf>,
    /// Ninja folds `link/..` away, and then knows a header by a path where there is none.
    pub has_lost_headers: bool,
}

impl Graph {
    pub fn read(build: &CmakeBuild<'_>) -> Result<Graph> {
        let mut graph = Graph { tree: build.tree(), ..Graph::default() };
        if build.tools.generator == Generator::Ninja {
            let rules = graph.tree.join("build.ninja");
            graph.add_ninja_rules(&String::from_utf8_lossy(&fs::read(&rules).cannot("read", &rules)?));
            graph.add_ninja_log(build)?;
        }
        // Another project's tree inside ours has its own rules, with paths that start elsewhere.
        for entry in Walk::new(&build.tree()).without_folders(|folder| folder.join("CMakeCache.txt").exists()).files() {
            let name = entry.file_name().to_string_lossy();
            let has_rules = name.ends_with(".d") || name == "build.make" || name.ends_with("depend.make");
            if has_rules && entry.file_type().is_file() && entry.path().iter().any(|part| part == "CMakeFiles") {
                let text = String::from_utf8_lossy(&fs::read(entry.path()).cannot("read", entry.path())?).into_owned();
                graph.add_make_rules(&text);
                // Only a target that compiles has flags.
                if name == "build.make" && !entry.path().with_file_name("flags.make").exists() {
                    for line in text.lines().filter_map(|line| line.strip_prefix('\t')) {
                        graph.add_command(line);
                    }
                }
            }
        }
        Ok(graph)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.inputs.values().map(|(path, _)| path.as_path())
    }

    pub fn outputs(&self) -> HashSet<&Path> {
        self.outputs.iter().map(PathBuf::as_path).collect()
    }

    /// The outputs that are made straight from an input for which `is_chosen` holds.
    pub fn made_from(&self, is_chosen: impl Fn(&Path) -> bool) -> HashSet<&Path> {
        let places = self.inputs.values().filter(|(path, _)| is_chosen(path)).flat_map(|(_, places)| places);
        places.map(|place| self.outputs[*place as usize].as_path()).collect()
    }

    fn add_outputs(&mut self, names: &[String]) -> std::ops::Range<u32> {
        let first = self.outputs.len() as u32;
        self.outputs.extend(names.iter().map(|name| files::resolve(&self.tree, name)));
        first..self.outputs.len() as u32
    }

    fn add_input(&mut self, name: &str, outputs: std::ops::Range<u32>) {
        match self.inputs.get_mut(name) {
            Some((_, places)) => places.extend(outputs),
            None => drop(self.inputs.insert(name.to_owned(), (files::resolve(&self.tree, name), outputs.collect()))),
        }
    }

    fn add_command(&mut self, line: &str) {
        let words = shlex::split(line).unwrap_or_default();
        // The folder that a command starts in says nothing of what it reads.
        let own = words.iter().skip(if words.first().is_some_and(|word| word == "cd") { 2 } else { 0 });
        let paths = own.flat_map(|word| word.split(['=', ';'])).map(|part| part.trim_start_matches("-S"));
        self.named_in_commands
            .extend(paths.filter(|path| path.starts_with('/')).map(|path| files::resolve(&self.tree, path)));
    }

    fn add_ninja_rules(&mut self, text: &str) {
        let mut is_cmakes_helper = false;
        for line in text.lines() {
            if line.starts_with("build ") {
                // CMake's own helpers, such as `rebuild_cache`, end like this.
                is_cmakes_helper = line.contains(".util: CUSTOM_COMMAND");
            } else if let Some(command) = line.strip_prefix("  COMMAND = ").filter(|_| !is_cmakes_helper) {
                self.add_command(&command.replace("$$", "$"));
            }
        }
        for line in text.lines().filter_map(|line| line.strip_prefix("build ")) {
            let (outputs, rest) = split_rule(&line.replace("${cmake_ninja_workdir}", ""), '$');
            let Some((rule, inputs)) = rest.split_first().filter(|(rule, _)| *rule != "RERUN_CMAKE") else { continue };
            let outputs: Vec<String> = outputs.into_iter().filter(|word| word != "|" && rule != "phony").collect();
            let mut outputs = self.add_outputs(&outputs);
            for input in inputs {
                match input.as_str() {
                    "|" => {}
                    // What follows only has to exist first.
                    "||" => outputs = 0..0,
                    name => self.add_input(name, outputs.clone()),
                }
            }
        }
    }

    /// Ninja moves the compilers' lists into a log of its own. Its listing can be huge, so it goes through a file.
    fn add_ninja_log(&mut self, build: &CmakeBuild<'_>) -> Result<()> {
        let path = build.folder.join("headers.txt");
        let ninja = Helper::new(&build.tools.builder, build.environment, &self.tree).args(["-t", "deps"]);
        if !ninja.run_into(&File::create(&path).cannot("write", &path)?)? {
            let message = format!("`{}` failed in {}", ninja.line(), self.tree.display());
            return Err(Error::new(Exit::Build, message).help(format!("its output is in {}", path.display())));
        }
        let (mut outputs, mut is_current) = (0..0, false);
        for line in BufReader::new(File::open(&path).cannot("read", &path)?).split(b'\n') {
            let line = line.cannot("read", &path)?;
            let line = String::from_utf8_lossy(&line);
            if let Some(input) = line.strip_prefix("    ") {
                self.has_lost_headers |=
                    is_current && !self.inputs.contains_key(input) && !self.tree.join(input).exists();
                self.add_input(input, outputs.clone());
            } else if let Some((output, state)) = line.rsplit_once(": #deps") {
                is_current = state.ends_with("(VALID)");
                outputs = self.add_outputs(&[output.to_owned()]);
            }
        }
        files::remove(&path)
    }

    fn add_make_rules(&mut self, text: &str) {
        let text = text.replace("\\\n", " ").replace("$(EQUALS)", "=").replace("$$", "$");
        let followed = text.lines().zip(text.lines().skip(1).chain([""]));
        for (line, next) in followed.filter(|(line, _)| !line.starts_with(['\t', '#'])) {
            let (outputs, inputs) = split_rule(line, '\\');
            if !inputs.is_empty() || next.starts_with('\t') {
                let outputs = self.add_outputs(&outputs);
                for input in &inputs {
                    self.add_input(input, outputs.clone());
                }
            }
        }
    }
}

/// The words before and after a rule's colon. `escape` makes the next character an ordinary one.
fn split_rule(line: &str, escape: char) -> (Vec<String>, Vec<String>) {
    let (mut words, mut word, mut colon) = (Vec::new(), String::new(), None);
    let mut characters = line.chars().chain([' ']).peekable();
    while let Some(character) = characters.next() {
        let is_colon = character == ':' && colon.is_none() && characters.peek() == Some(&' ');
        if character == escape {
            word.extend(characters.next());
        } else if character == ' ' || is_colon {
            if !word.is_empty() {
                words.push(std::mem::take(&mut word));
            }
            colon = colon.or(is_colon.then_some(words.len()));
        } else {
            word.push(character);
        }
    }
    let after = words.split_off(colon.unwrap_or(words.len()));
    (words, after)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn made_from(graph: &Graph, input: &str) -> Vec<String> {
        graph.made_from(|path| path == Path::new(input)).iter().map(|path| path.display().to_string()).collect()
    }

    #[test]
    fn ninja_rules_link_inputs_to_what_is_made_from_them() {
        let mut graph = Graph { tree: "/t".into(), ..Graph::default() };
        graph.add_ninja_rules(
            "build a.o: CC /my$ src/a$:b.c || /late.h\n  FLAGS = -g\n\
             build gen.h | ${cmake_ninja_workdir}gen.h: CUSTOM_COMMAND | /gen$$.py\n\
             build build.ninja: RERUN_CMAKE | /CMakeLists.txt\nbuild all: phony /notes.txt\n",
        );
        assert_eq!(made_from(&graph, "/my src/a:b.c"), ["/t/a.o"]);
        assert_eq!(made_from(&graph, "/gen$.py"), ["/t/gen.h"]);
        for input in ["/late.h", "/CMakeLists.txt", "/notes.txt"] {
            assert!(made_from(&graph, input).is_empty(), "{input}");
        }
    }

    #[test]
    fn make_rules_do_too() {
        let mut graph = Graph { tree: "/t".into(), ..Graph::default() };
        graph.add_make_rules("# x: /no\nA = /b\na.o: /my\\ src/a.c \\\n /x$(EQUALS)y/../a.h\n\tcc z: /no\n/a.h:\n");
        assert_eq!(made_from(&graph, "/my src/a.c"), ["/t/a.o"]);
        assert_eq!(made_from(&graph, "/a.h"), ["/t/a.o"]);
        assert_eq!((graph.inputs().count(), graph.outputs().len()), (2, 1));
    }
}
