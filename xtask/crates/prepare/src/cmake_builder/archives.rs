//! Links a tree's programs against a bundle's static libraries, and finds the programs that have a library's code.

use std::path::{Path, PathBuf};

use xtask_audit::{Archive, has_code_of};
use xtask_base::files::{self, Walk};
use xtask_base::stamps::Moment;
use xtask_base::{Error, Exit, IoContext, Result};
use xtask_model::{Artifact, ArtifactKind, BuildOutcome, BuildStatus};

use super::file_api::{Model, TargetCommands};
use super::flag_files::expand_flags;
use super::inputs::CmakeBuild;
use super::state::BuildState;
use crate::work_log::WorkLog;

impl CmakeBuild<'_> {
    /// Puts the bundle's archives in the place of those that were just built, and has the tree linked again.
    ///
    /// The state is not saved, so the next build finds these files changed, and makes them anew.
    pub fn link_released(&self, built: BuildOutcome, jobs: usize) -> Result<BuildOutcome> {
        let mut pairs: Vec<(&Artifact, &Path)> = Vec::new();
        for own in built.artifacts.iter().filter(|artifact| artifact.kind == ArtifactKind::StaticLibrary) {
            let released = self.job.released_archives.iter().find(|released| released.name == own.name);
            pairs.extend(released.map(|released| (own, released.path.as_path())));
        }
        if pairs.is_empty() {
            return Ok(built);
        }
        self.progress.status("Linking", &format!("{} against its bundle", self.name));
        let log = WorkLog::lock(&self.folder.join("build.log"), self.name, self.progress)?;
        let (model, start) = (self.model()?, Moment::next(self.folder)?);
        for (own, released) in &pairs {
            // Ninja and Make do not follow an archive that is named by `-l`.
            for target in model.commands.iter().filter(|it| linked_archives(it, &self.tree()).contains(&own.path)) {
                if let Some(program) = target.artifact.as_ref().filter(|_| is_built(target, &built)) {
                    self.remove(program)?;
                }
            }
            let contents = std::fs::read(released).cannot("read", released)?;
            files::write_atomically(&own.path, contents)?;
        }
        if !self.run_builder(&BuildState::load(self.folder), jobs, start, &log)? {
            return Ok(self.failed("link against its bundle", &log));
        }
        for (own, released) in &pairs {
            if files::hash_of_regular(&own.path) != files::hash_of_regular(released) {
                let message = format!(
                    "every build of `{}` makes `{}` anew, so no program can link the bundle's",
                    self.name, own.name
                );
                let help = "write its generated sources only when they change, as `cmake -E copy_if_different` does";
                return Ok(BuildOutcome::failed(self.name, Error::new(Exit::Build, message).help(help)));
            }
        }
        // A program that the build does not make itself stays removed.
        let artifacts = built.artifacts.iter().filter(|artifact| artifact.path.exists()).cloned().collect();
        Ok(BuildOutcome::new(self.name, BuildStatus::Built, artifacts))
    }
}

fn is_built(target: &TargetCommands, outcome: &BuildOutcome) -> bool {
    outcome.artifacts.iter().any(|artifact| artifact.name == target.name)
}

/// The programs and shared libraries of a tree that were linked against the bytes of `archive`, and took code from it.
pub fn programs_linking(model: &Model, tree: &Path, archive: &Archive) -> Vec<Artifact> {
    let (hash, hashes) = (files::hash_of_regular(&archive.path), files::Hashes::default());
    let is_copy = |path: &PathBuf| files::Stat::of(path).is_some_and(|stat| hashes.of(path, stat).ok() == hash);
    let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let mut programs = Vec::new();
    for target in &model.commands {
        let Some(program) = model.artifacts.iter().find(|artifact| artifact.name == target.name) else { continue };
        let (copies, mut others): (Vec<_>, Vec<_>) = linked_archives(target, tree).into_iter().partition(is_copy);
        // A program that is older than its copy was linked against what lay there before.
        let is_current = |copy: &PathBuf| *copy == archive.path || modified(copy) <= modified(&program.path);
        if program.path.is_file() && copies.iter().any(is_current) {
            others.extend(objects_of(target, model));
            if has_code_of(&program.path, archive, &others) {
                programs.push(program.clone());
            }
        }
    }
    programs
}

/// The static libraries on a target's link line.
fn linked_archives(target: &TargetCommands, tree: &Path) -> Vec<PathBuf> {
    let base = if tree.join("build.ninja").exists() { tree } else { &target.folder };
    let mut words = Vec::new();
    for word in expand_flags(&target.link, base) {
        match word.strip_prefix("-Wl,") {
            Some(list) => words.extend(list.split(',').map(str::to_owned)),
            None => words.push(word),
        }
    }
    let mut folders = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let folder = if word == "-L" { words.get(index + 1).map(String::as_str) } else { word.strip_prefix("-L") };
        folders.extend(folder.map(|folder| files::resolve(base, folder)));
    }
    let mut archives = Vec::new();
    for word in &words {
        let names = match (word.strip_prefix("-l:"), word.strip_prefix("-l")) {
            (Some(name), _) => vec![name.to_owned()],
            (None, Some(name)) => vec![format!("lib{name}.so"), format!("lib{name}.a")],
            (None, None) => {
                archives.push(files::resolve(base, word));
                continue;
            }
        };
        let mut candidates = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        archives.extend(candidates.find(|path| path.is_file()));
    }
    archives.retain(|path| xtask_audit::is_archive(path));
    archives
}

/// Those that were compiled for a target, or for an object library that it depends on.
fn objects_of(target: &TargetCommands, model: &Model) -> Vec<PathBuf> {
    let is_part = |other: &&TargetCommands| other.kind == "OBJECT_LIBRARY" && target.dependencies.contains(&other.id);
    let mut objects = Vec::new();
    for part in model.commands.iter().filter(is_part).chain([target]) {
        let folder = part.folder.join("CMakeFiles").join(format!("{}.dir", part.name));
        objects.extend(Walk::new(&folder).files().map(|entry| entry.into_path()));
    }
    objects.retain(|path| path.extension().is_some_and(|extension| extension == "o" || extension == "obj"));
    objects
}
