//! Adds to a [`Graph`] what its steps read though no rule says so.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use xtask_base::files::{Stat, Walk};

use super::file_api::Model;
use super::graph::Graph;
use super::inputs::CmakeBuild;
use super::trace::Trace;
use super::{flag_files, python_imports};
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
            }
            let linked = match &target.artifact {
                Some(artifact) if artifact.starts_with(&tree) => vec![self.add_output(artifact)],
                // We remove nothing outside the tree. A new object gets it linked again too.
                _ => objects,
            };
            for file in flag_files::files_in(&target.link_flags, folder, &model.library_folders) {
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
