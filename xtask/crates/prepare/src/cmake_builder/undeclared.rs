//! Adds to a [`Graph`] what its steps read though no rule says so.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use xtask_base::files::{self, Stat, Walk};

use super::file_api::{Model, TargetCommands};
use super::graph::Graph;
use super::inputs::CmakeBuild;
use super::trace::Trace;
use super::{flag_files, incbin, python_imports};
use crate::locate::Generator;

impl Graph {
    pub fn add_undeclared(&mut self, build: &CmakeBuild<'_>, model: &Model, trace: &Trace) {
        self.add_flag_files(build, model);
        for script in Vec::from_iter(self.named.paths().map(Path::to_owned)) {
            for module in python_imports::modules_of(&script) {
                self.named.add_places(module, &self.named.places_of(&script));
            }
        }
        for (name, source) in trace.external_projects.iter().filter(|(_, it)| !build.project.work.contains(it)) {
            let stamps = self.places_named(&format!("{name}-build"));
            let walk = Walk::new(source).without_hidden().without_generated();
            let walk =
                walk.without_folders(|folder| folder == build.project.work.root() || folder.ends_with("__pycache__"));
            for entry in walk.entries().flatten() {
                self.external.add_places(entry.into_path(), &stamps);
            }
        }
    }

    fn add_flag_files(&mut self, build: &CmakeBuild<'_>, model: &Model) {
        let tree = build.tree();
        for target in &model.commands {
            let folder = if build.tools.generator == Generator::Ninja { &tree } else { &target.folder };
            let mut objects = Vec::new();
            for compilation in &target.compilations {
                objects = Vec::from_iter(compilation.sources.iter().flat_map(|source| self.inputs.places_of(source)));
                for file in flag_files::files_in(&compilation.flags, folder, &[]) {
                    self.add_flag_file(file, &objects);
                }
                for source in &compilation.sources {
                    let mut embedded = incbin::embedded_by(source, compilation, folder);
                    // A define may name something that is built from this source, which would never be up to date.
                    embedded.retain(|file| !is_built_after(file, target, model));
                    for file in embedded {
                        self.add_flag_file(file, &Vec::from_iter(self.inputs.places_of(source)));
                    }
                }
            }
            let linked = match &target.artifact {
                Some(artifact) if artifact.starts_with(&tree) => vec![self.add_output(artifact)],
                // We remove nothing outside the tree. A new object gets it linked again too.
                _ => objects,
            };
            let mut read = flag_files::files_in(&target.link, folder, &model.library_folders);
            // Ninja and Make follow a library's plain path, but not the files that it leads to.
            for word in target.link.iter().filter(|word| !target.link_flags.contains(word)) {
                read.remove(&files::resolve(folder, word));
            }
            for file in read {
                self.add_flag_file(file, &linked);
            }
        }
    }

    fn add_flag_file(&mut self, file: PathBuf, places: &[u32]) {
        self.inputs.add_places(file.clone(), places);
        self.flagged.add_places(file, places);
    }

    /// The outputs that are older than a file in their flags, which the build itself may have just written.
    pub fn older_than_their_flag_files(&self) -> HashSet<&Path> {
        let mut outdated = HashSet::new();
        for file in self.flagged.paths() {
            let Some(input) = Stat::of(file) else { continue };
            let is_older = |output: &&Path| Stat::of(output).is_some_and(|it| it.changed < input.changed);
            outdated.extend(self.outputs_at(self.flagged.places_of(file)).filter(is_older));
        }
        outdated
    }
}

/// Whether `file` is a CMake target's artifact that `target` does not wait for.
fn is_built_after(file: &Path, target: &TargetCommands, model: &Model) -> bool {
    let mut makers = model.commands.iter().filter(|other| other.artifact.as_deref() == Some(file));
    makers.any(|other| !target.dependencies.contains(&other.id))
}
