//! What coverage and `--affected` are told of a CMake tree.

use std::collections::BTreeMap;
use std::path::Path;

use xtask_base::WorkDir;
use xtask_base::files::{self, Walk};
use xtask_coverage::{Build, BuildTarget};
use xtask_model::Backend;

use super::file_api::{Model, TargetCommands};
use super::state::BuildState;
use super::variant::is_counting_option;

/// These may have one of the coverage build's own options too, which cannot be told from it in a command.
const FLAG_ENTRIES: [&str; 2] = ["CMAKE_C_FLAGS", "CMAKE_CXX_FLAGS"];
/// Another machine may have these elsewhere. What they make of the project shows in its commands.
const TOOL_ENTRIES: [&str; 5] =
    ["CMAKE_COMMAND", "CMAKE_CTEST_COMMAND", "CMAKE_CPACK_COMMAND", "CMAKE_EDIT_COMMAND", "CMAKE_MAKE_PROGRAM"];

/// Adds the tree in `build.folder`, of which CMake has said `model`.
pub fn add_tree(build: &mut Build, backend: &Backend, model: &Model, work: &WorkDir) {
    let state = BuildState::load(&build.folder);
    build.is_stale |= !state.inputs.are_current();
    let read = state.inputs.paths().chain(state.named.paths()).chain(state.configuration.files.paths());
    build.inputs.extend(read.chain(state.products.paths()).map(Path::to_owned));
    build.inputs.extend(model.compilers.iter().chain(state.objects.keys()).cloned());
    for source in state.configuration.trace.always_built.iter().filter(|source| !work.contains(source)) {
        let walk = Walk::new(source).without_hidden().without_generated().without_folders(|it| work.contains(it));
        build.inputs.extend(walk.files().map(|entry| entry.into_path()));
    }
    for artifact in &model.artifacts {
        build.inputs.remove(&artifact.path);
    }
    for program in TOOL_ENTRIES.iter().filter_map(|name| model.cache.get(*name)) {
        build.inputs.remove(Path::new(program));
    }
    for (source, objects) in state.objects {
        build.sources.insert(source, objects.iter().map(|object| object.with_extension("gcno")).collect());
    }
    build.compilers.clone_from(&model.compilers);
    build.settings.extend(model.compiler_versions.values().cloned());
    let defined = backend.defines.all().filter_map(|define| define.key.split(':').next());
    for name in defined.chain(FLAG_ENTRIES) {
        build.settings.extend(model.cache.get(name).map(|value| format!("{name}={value}")));
    }

    let mut targets = Vec::from_iter(&model.commands);
    targets.sort_by_key(|target| &target.name);
    let places = BTreeMap::from_iter(targets.iter().map(|target| &target.id).zip(0..));
    for target in targets {
        add_settings(build, target);
        let file_name = target.artifact.as_ref().and_then(|path| path.file_stem()).map(|stem| stem.to_string_lossy());
        let is_loaded = ["EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY"].contains(&target.kind.as_str());
        build.targets.push(BuildTarget {
            objects: target.folder.join(format!("CMakeFiles/{}.dir", target.name)),
            is_loaded,
            is_program: target.kind == "EXECUTABLE",
            is_compiled: !target.compilations.is_empty(),
            dependencies: target.dependencies.iter().filter_map(|id| places.get(id).copied()).collect(),
            link: target.link.join(" "),
            link_name: file_name.filter(|_| !is_loaded).map(|name| name.trim_start_matches("lib").to_owned()),
        });
    }
}

fn add_settings(build: &mut Build, target: &TargetCommands) {
    let own_words = |words: &[String]| Vec::from_iter(words.iter().filter(|it| !is_counting_option(it)).cloned());
    build.settings.push(format!("{} {}", target.kind, target.name));
    build.settings.extend(own_words(&target.link));
    for compilation in &target.compilations {
        build.settings.extend(compilation.sources.iter().chain(&compilation.includes).map(|it| files::path_text(it)));
        build.settings.extend(own_words(&compilation.flags));
        build.settings.extend_from_slice(&compilation.defines);
    }
}
