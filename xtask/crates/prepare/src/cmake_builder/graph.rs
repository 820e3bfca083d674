//! Which outputs are made straight from each file, so that those of a back-dated one can be removed.
//!
//! It never decides that a tree is up to date. What it misses is left to Ninja or Make.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use xtask_base::files::{self, Walk};
use xtask_base::{Error, Exit, IoContext, Result};
use xtask_process::Helper;

use super::inputs::CmakeBuild;
use crate::locate::Generator;

#[derive(Default)]
pub struct Graph {
    tree: PathBuf,
    pub outputs: Vec<Rc<Path>>,
    /// What rules and compilers declare.
    pub inputs: Uses,
    /// The words of custom commands, as paths. Some are scripts that `DEPENDS` leaves out.
    pub named: Uses,
    /// Those of `inputs` that only a flag names.
    pub flagged: Uses,
    /// The files and folders of external projects.
    pub external: Uses,
}

/// For each file, the outputs that are made straight from it.
#[derive(Default)]
pub struct Uses(HashMap<PathBuf, Vec<Rc<Path>>>);

impl Uses {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    pub fn outputs_of(&self, path: &Path) -> &[Rc<Path>] {
        self.0.get(path).map_or(&[], Vec::as_slice)
    }

    /// The outputs of all the files for which `is_chosen` holds.
    pub fn made_from(&self, is_chosen: impl Fn(&Path) -> bool) -> HashSet<&Path> {
        self.0.iter().filter(|(path, _)| is_chosen(path)).flat_map(|(_, outputs)| outputs).map(Rc::as_ref).collect()
    }

    pub fn add(&mut self, path: PathBuf, outputs: &[Rc<Path>]) {
        self.0.entry(path).or_default().extend_from_slice(outputs);
    }
}

impl Graph {
    pub fn read(build: &CmakeBuild<'_>) -> Result<Graph> {
        let mut graph = Graph { tree: build.tree(), ..Graph::default() };
        let text_of = |path: &Path| files::read_text(path).cannot("read", path);
        if build.tools.generator == Generator::Ninja {
            graph.add_ninja_rules(&text_of(&graph.tree.join("build.ninja"))?);
            graph.add_ninja_log(build)?;
            return Ok(graph);
        }
        // Another project's tree inside ours has its own rules, with paths that start elsewhere.
        for entry in Walk::new(&build.tree()).without_folders(|folder| folder.join("CMakeCache.txt").exists()).files() {
            let name = entry.file_name().to_string_lossy();
            let has_rules = name.ends_with(".d") || name == "build.make" || name.ends_with("depend.make");
            if has_rules && entry.file_type().is_file() && entry.path().iter().any(|part| part == "CMakeFiles") {
                graph.add_make_rules(&text_of(entry.path())?);
            }
        }
        Ok(graph)
    }

    pub fn outputs(&self) -> HashSet<&Path> {
        self.outputs.iter().map(Rc::as_ref).collect()
    }

    /// The sources and headers from which only object files are made, each with those.
    pub fn compiled_only(&self) -> impl Iterator<Item = (&Path, &[Rc<Path>])> {
        let is_object = |output: &Rc<Path>| {
            output.extension().is_some_and(|it| ["o", "obj", "gch", "pch"].iter().any(|end| it == *end))
                && output.iter().any(|part| part == "CMakeFiles")
        };
        let all = self.inputs.0.iter().map(|(path, outputs)| (path.as_path(), outputs.as_slice()));
        // The command that generates a file names it too.
        let is_named = |path: &Path| self.named.0.contains_key(path) && !path.starts_with(&self.tree);
        all.filter(move |(path, outputs)| outputs.iter().all(is_object) && !is_named(path))
    }

    pub fn add_outputs(&mut self, names: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<Rc<Path>> {
        let outputs = Vec::from_iter(names.into_iter().map(|name| Rc::from(files::resolve(&self.tree, name))));
        self.outputs.extend_from_slice(&outputs);
        outputs
    }

    fn add_command(&mut self, line: &str, outputs: &[Rc<Path>]) {
        let words = shlex::split(line).unwrap_or_default();
        let folder = match &words[..] {
            [cd, folder, ..] if cd == "cd" => files::resolve(&self.tree, folder),
            _ => self.tree.clone(),
        };
        for part in words.iter().flat_map(|word| word.split(['=', ';'])) {
            self.named.add(files::resolve(&folder, part), outputs);
        }
    }

    fn add_ninja_rules(&mut self, text: &str) {
        let mut outputs = Vec::new();
        for line in text.lines() {
            if let Some(command) = line.strip_prefix("  COMMAND = ") {
                self.add_command(&command.replace("$$", "$"), &outputs);
            }
            let Some(line) = line.strip_prefix("build ") else { continue };
            let (names, rest) = split_rule(&line.replace("${cmake_ninja_workdir}", ""), '$');
            let Some((rule, inputs)) = rest.split_first() else { continue };
            if rule == "RERUN_CMAKE" || rule == "phony" {
                continue;
            }
            outputs = self.add_outputs(names.iter().filter(|word| *word != "|"));
            // What follows `||` only has to exist first.
            for input in inputs.iter().take_while(|word| *word != "||").filter(|word| *word != "|") {
                self.inputs.add(files::resolve(&self.tree, input), &outputs);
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
        let mut outputs = Vec::new();
        for line in BufReader::new(File::open(&path).cannot("read", &path)?).split(b'\n') {
            let line = line.cannot("read", &path)?;
            let line = String::from_utf8_lossy(&line);
            if let Some(input) = line.strip_prefix("    ") {
                self.inputs.add(files::resolve(&self.tree, input), &outputs);
            } else if let Some((output, _)) = line.rsplit_once(": #deps") {
                outputs = self.add_outputs([output]);
            }
        }
        files::remove(&path)
    }

    fn add_make_rules(&mut self, text: &str) {
        let text = text.replace("\\\n", " ").replace("$(EQUALS)", "=").replace("$$", "$");
        let (mut outputs, mut is_custom) = (Vec::new(), false);
        for (line, next) in text.lines().zip(text.lines().skip(1).chain([""])) {
            if let Some(command) = line.strip_prefix('\t') {
                // CMake announces its own compile and link steps in green.
                is_custom &= !command.contains(" --green ") && !command.contains("_FLAGS)");
                if is_custom {
                    self.add_command(command, &outputs);
                }
                continue;
            }
            let (names, inputs) = split_rule(line, '\\');
            if !line.starts_with('#') && (!inputs.is_empty() || next.starts_with('\t')) {
                (outputs, is_custom) = (self.add_outputs(names), true);
                for input in &inputs {
                    self.inputs.add(files::resolve(&self.tree, input), &outputs);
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
        graph.inputs.made_from(|path| path == Path::new(input)).iter().map(|path| path.display().to_string()).collect()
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
        assert_eq!((graph.inputs.paths().count(), graph.outputs().len()), (2, 1));
    }
}
