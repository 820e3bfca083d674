//! Asks CMake's File API what a configured tree builds and what it was configured from.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use xtask_base::{IoContext, Result, files, stamps};
use xtask_model::{Artifact, ArtifactKind};

const QUERY: &str = ".cmake/api/v1/query/client-xtask";
const REPLY: &str = ".cmake/api/v1/reply";
const KINDS: [&str; 3] = ["codemodel-v2", "cmakeFiles-v1", "toolchains-v1"];

#[derive(Debug, Default)]
pub struct Model {
    /// The name of every target, also of those that make no file.
    pub targets: Vec<String>,
    pub artifacts: Vec<Artifact>,
    pub has_custom_targets: bool,
    pub sources: Vec<PathBuf>,
    /// Where the globs with `CONFIGURE_DEPENDS` start.
    pub globbed: Vec<PathBuf>,
    /// What configuring read, less CMake's own modules.
    pub cmake_files: Vec<PathBuf>,
    pub compilers: Vec<PathBuf>,
    /// Such as `GNU 12.2.0`, by language.
    pub compiler_versions: std::collections::BTreeMap<String, String>,
    /// The options and defines that anything is compiled with.
    pub flags: Vec<String>,
}

/// Makes the next configure write a reply, and removes the last one.
pub fn ask(tree: &Path) -> Result<()> {
    let query = tree.join(QUERY);
    files::create_dir(&query)?;
    for kind in &KINDS {
        fs::write(query.join(kind), "").cannot("write in", &query)?;
    }
    files::remove(&tree.join(REPLY))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// CMake quotes a flag that has a space, which would make it depend on the checkout's path.
fn unquoted(fragment: &str) -> Option<String> {
    Some(shlex::split(fragment)?.join(" "))
}

/// None when there is no whole reply.
pub fn read(source: &Path, tree: &Path) -> Option<Model> {
    let folder = tree.join(REPLY);
    let names = fs::read_dir(&folder).ok()?.flatten().map(|entry| entry.file_name());
    let newest = names.filter(|name| name.as_encoded_bytes().starts_with(b"index-")).max()?;
    let index: Value = stamps::load(&folder.join(newest))?;
    let follow = |link: &Value| stamps::load::<Value>(&folder.join(link["jsonFile"].as_str()?));
    let [codemodel, cmake_files, toolchains] = KINDS.map(|kind| follow(&index["reply"]["client-xtask"][kind]));
    let path = |base: &Path, item: &Value| item["path"].as_str().map(|path| files::resolve(base, path));

    let mut model = Model::default();
    for link in items(&codemodel?["configurations"][0]["targets"]) {
        let target = follow(link)?;
        let name = target["name"].as_str()?.to_owned();
        let kind = serde_json::from_value::<ArtifactKind>(target["type"].as_str()?.to_lowercase().into()).ok();
        if let Some((kind, path)) = kind.zip(path(tree, &target["artifacts"][0])) {
            model.artifacts.push(Artifact { name: name.clone(), kind, path });
        }
        model.has_custom_targets |= target["type"] == "UTILITY";
        model.sources.extend(items(&target["sources"]).iter().filter_map(|item| path(source, item)));
        for group in items(&target["compileGroups"]) {
            model.flags.extend(
                items(&group["compileCommandFragments"]).iter().filter_map(|it| unquoted(it["fragment"].as_str()?)),
            );
            model
                .flags
                .extend(items(&group["defines"]).iter().filter_map(|it| Some(format!("-D{}", it["define"].as_str()?))));
        }
        model.targets.push(name);
    }
    let cmake_files = cmake_files?;
    let own_files = items(&cmake_files["inputs"]).iter().filter(|input| input["isCMake"] != true);
    model.cmake_files = own_files.filter_map(|input| path(source, input)).collect();
    // The reply has these only since CMake 3.30.
    let globs = fs::read_to_string(tree.join("CMakeFiles/VerifyGlobs.cmake")).unwrap_or_default();
    let globs = globs.lines().filter(|line| line.starts_with("file(GLOB")).filter_map(|line| line.rsplit('"').nth(1));
    let start =
        |glob| Path::ancestors(Path::new(glob)).skip(1).find(|folder| !files::is_glob(&folder.to_string_lossy()));
    model.globbed = globs.filter_map(start).map(|folder| files::resolve(source, folder)).collect();
    // CMake names its compilers since 3.20.
    let toolchains = toolchains.unwrap_or_default();
    model.compilers = items(&toolchains["toolchains"]).iter().filter_map(|it| path(tree, &it["compiler"])).collect();
    let described = items(&toolchains["toolchains"]).iter().filter_map(|it| {
        let compiler = &it["compiler"];
        Some((
            it["language"].as_str()?.to_owned(),
            format!("{} {}", compiler["id"].as_str()?, compiler["version"].as_str()?),
        ))
    });
    model.compiler_versions = described.collect();
    Some(model)
}
