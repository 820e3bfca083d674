//! Adds to a [`Graph`] what its steps read though no rule says so.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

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
            let outputs = self.named.outputs_of(&script).to_vec();
            for module in python_imports::modules_of(&script) {
                self.named.add(module, &outputs);
            }
        }
        for (name, source) in trace.external_projects.iter().filter(|(_, it)| !build.project.work.contains(it)) {
            let stamps =
                Vec::from_iter(self.outputs.iter().filter(|it| it.ends_with(format!("{name}-build"))).cloned());
            let is_busy = |folder: &Path| folder == build.project.work.root() || folder.ends_with("__pycache__");
            for entry in
                Walk::new(source).without_hidden().without_generated().without_folders(is_busy).entries().flatten()
            {
                self.external.add(entry.into_path(), &stamps);
            }
        }
    }

    fn add_flag_files(&mut self, build: &CmakeBuild<'_>, model: &Model) {
        let tree = build.tree();
        for target in &model.commands {
            let folder = if build.tools.generator == Generator::Ninja { &tree } else { &target.folder };
            let mut objects = Vec::new();
            for compilation in &target.compilations {
                objects =
                    compilation.sources.iter().flat_map(|source| self.inputs.outputs_of(source)).cloned().collect();
                for file in flag_files::files_in(&compilation.flags, folder, &[]) {
                    self.add_flag_file(file, &objects);
                }
                for source in &compilation.sources {
                    let embedded = incbin::embedded_by(source, compilation, folder).into_iter();
                    let own_objects = self.inputs.outputs_of(source).to_vec();
                    // A define may name something that is built from this source, which would never be up to date.
                    for file in embedded.filter(|file| !is_built_after(file, target, model)) {
                        self.add_flag_file(file, &own_objects);
                    }
                }
            }
            let linked = match &target.artifact {
                Some(artifact) if artifact.starts_with(&tree) => self.add_outputs([artifact]),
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

    fn add_flag_file(&mut self, file: PathBuf, outputs: &[Rc<Path>]) {
        self.inputs.add(file.clone(), outputs);
        self.flagged.add(file, outputs);
    }

    /// The outputs that are older than a file in their flags, which the build itself may have just written.
    pub fn older_than_their_flag_files(&self) -> HashSet<&Path> {
        let mut outdated = HashSet::new();
        for file in self.flagged.paths() {
            let Some(input) = Stat::of(file) else { continue };
            let is_older = |output: &&Path| Stat::of(output).is_some_and(|it| it.changed < input.changed);
            outdated.extend(self.flagged.outputs_of(file).iter().map(Rc::as_ref).filter(is_older));
        }
        outdated
    }
}

/// Whether `file` is a CMake target's artifact that `target` does not wait for.
fn is_built_after(file: &Path, target: &TargetCommands, model: &Model) -> bool {
    let mut makers = model.commands.iter().filter(|other| other.artifact.as_deref() == Some(file));
    makers.any(|other| !target.dependencies.contains(&other.id))
}
