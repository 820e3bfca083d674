//! Asks CMake's File API what a configured tree builds and what it was configured from.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use xtask_base::{IoContext, Result, files, stamps};
use xtask_model::Artifact;

const QUERY: &str = ".cmake/api/v1/query/client-xtask";
const REPLY: &str = ".cmake/api/v1/reply";
const KINDS: [&str; 3] = ["codemodel-v2", "cmakeFiles-v1", "toolchains-v1"];

#[derive(Debug, Default)]
pub struct Model {
    pub artifacts: Vec<Artifact>,
    /// Of every target, also of those that make no file.
    pub commands: Vec<TargetCommands>,
    /// The files and folders that the install step copies.
    pub installed: Vec<PathBuf>,
    /// The names of the targets that it installs.
    pub installed_targets: Vec<String>,
    /// Whether it may read others too.
    pub has_install_script: bool,
    /// The sources that CMake compiles itself, and their languages.
    pub compiled: BTreeMap<PathBuf, String>,
    /// The build folder of each source folder.
    pub build_folders: BTreeMap<PathBuf, PathBuf>,
    /// What configuring read, less CMake's own modules.
    pub cmake_files: Vec<PathBuf>,
    /// Those of CMake's own modules that look for a package.
    pub find_modules: Vec<PathBuf>,
    pub compilers: Vec<PathBuf>,
    /// The flags that came with each language's compiler, as in `CC='gcc -m32'`.
    compiler_arguments: BTreeMap<String, Vec<String>>,
    /// Where the linker looks for libraries without being told.
    pub library_folders: Vec<PathBuf>,
    /// Such as `GNU 12.2.0`, by language.
    pub compiler_versions: BTreeMap<String, String>,
    /// The options and defines that anything is compiled with.
    pub flags: Vec<String>,
    /// Whether one of the project's `find_*` commands found nothing.
    pub has_failed_search: bool,
    /// The entries of CMake's cache that have a value.
    pub cache: BTreeMap<String, String>,
}

/// How one target is compiled and linked.
#[derive(Debug, Default)]
pub struct TargetCommands {
    pub name: String,
    pub id: String,
    /// Such as `STATIC_LIBRARY`, or `UTILITY` for a custom target.
    pub kind: String,
    pub artifact: Option<PathBuf>,
    /// Where Make runs its commands. Ninja runs them at the top of the tree.
    pub folder: PathBuf,
    /// The ids of the targets that are built before it.
    pub dependencies: Vec<String>,
    pub compilations: Vec<Compilation>,
    /// The linker's flags and libraries.
    pub link: Vec<String>,
    /// The words of `link` that are not plain paths of libraries, which Ninja and Make follow themselves.
    pub link_flags: Vec<String>,
}

/// Sources that are compiled alike.
#[derive(Debug)]
pub struct Compilation {
    pub sources: Vec<PathBuf>,
    /// They begin with those that came with the compiler's name.
    pub flags: Vec<String>,
    /// `NAME=value`
    pub defines: Vec<String>,
    pub includes: Vec<PathBuf>,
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

pub fn has_reply(tree: &Path) -> bool {
    tree.join(REPLY).is_dir()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The text under `key` in each item of a list.
fn texts<'v>(list: &'v Value, key: &'v str) -> impl Iterator<Item = &'v str> {
    items(list).iter().filter_map(move |item| item[key].as_str())
}

/// None when there is no whole reply.
pub fn read(source: &Path, tree: &Path) -> Option<Model> {
    let folder = tree.join(REPLY);
    let newest = files::entries(&folder).filter(|path| files::name_of(path).starts_with("index-")).max()?;
    let index: Value = stamps::load(&newest)?;
    let follow = |link: &Value| stamps::load::<Value>(&folder.join(link["jsonFile"].as_str()?));
    let [codemodel, cmake_files, toolchains] = KINDS.map(|kind| follow(&index["reply"]["client-xtask"][kind]));

    let mut model = Model { cache: read_cache(tree), compiler_arguments: compiler_arguments(tree), ..Model::default() };
    let cache = fs::read_to_string(tree.join("CMakeCache.txt")).unwrap_or_default();
    model.has_failed_search = cache.lines().any(|line| line.ends_with("-NOTFOUND") && !line.starts_with("CMAKE_"));
    let configuration = &codemodel?["configurations"][0];
    for link in items(&configuration["targets"]) {
        model.add_target(&follow(link)?, source, tree)?;
    }
    for folder in items(&configuration["directories"]) {
        model.build_folders.insert(path_in(source, &folder["source"])?, path_in(tree, &folder["build"])?);
        if folder["hasInstallRule"] == true {
            model.add_install_rules(follow(folder), source);
        }
    }
    for input in items(&cmake_files?["inputs"]) {
        let path = path_in(source, &input["path"])?;
        if input["isCMake"] != true {
            model.cmake_files.push(path);
        } else if path.to_string_lossy().contains("/Modules/Find") && !model.find_modules.contains(&path) {
            model.find_modules.push(path);
        }
    }
    // CMake names its compilers since 3.20.
    for toolchain in items(&toolchains.unwrap_or_default()["toolchains"]) {
        let compiler = &toolchain["compiler"];
        model.compilers.extend(path_in(tree, &compiler["path"]));
        let folders = items(&compiler["implicit"]["linkDirectories"]);
        model.library_folders.extend(folders.iter().filter_map(|folder| path_in(tree, folder)));
        let names = [&toolchain["language"], &compiler["id"], &compiler["version"]];
        if let [Some(language), Some(id), Some(version)] = names.map(Value::as_str) {
            model.compiler_versions.insert(language.to_owned(), format!("{id} {version}"));
        }
    }
    Some(model)
}

impl Model {
    /// CMake describes a folder's rules since 3.21.
    fn add_install_rules(&mut self, folder: Option<Value>, source: &Path) {
        self.has_install_script |= folder.is_none();
        for rule in items(&folder.unwrap_or_default()["installers"]) {
            self.has_install_script |= rule["type"] == "script" || rule["type"] == "code";
            if rule["type"] != "target" && rule["type"] != "export" {
                let paths = items(&rule["paths"]).iter().map(|path| path.get("from").unwrap_or(path));
                self.installed.extend(paths.filter_map(|path| path_in(source, path)));
            }
        }
    }

    fn add_target(&mut self, target: &Value, source: &Path, tree: &Path) -> Option<()> {
        let mut commands = TargetCommands {
            name: target["name"].as_str()?.to_owned(),
            id: target["id"].as_str()?.to_owned(),
            kind: target["type"].as_str()?.to_owned(),
            artifact: path_in(tree, &target["artifacts"][0]["path"]),
            folder: path_in(tree, &target["paths"]["build"])?,
            dependencies: texts(&target["dependencies"], "id").map(str::to_owned).collect(),
            ..TargetCommands::default()
        };
        if target["install"].is_object() {
            self.installed_targets.push(commands.name.clone());
        }
        if let (Ok(kind), Some(path)) =
            (serde_json::from_value(commands.kind.to_lowercase().into()), &commands.artifact)
        {
            self.artifacts.push(Artifact { name: commands.name.clone(), kind, path: path.clone() });
        }
        for fragment in items(&target["link"]["commandFragments"]) {
            let words = fragment["fragment"].as_str().and_then(shlex::split).unwrap_or_default();
            if fragment["role"] != "libraries" || words.first().is_some_and(|word| word.starts_with(['-', '@'])) {
                commands.link_flags.extend_from_slice(&words);
            }
            commands.link.extend(words);
        }
        for group in items(&target["compileGroups"]) {
            let language = group["language"].as_str()?;
            let mut flags = self.compiler_arguments.get(language).cloned().unwrap_or_default();
            for words in texts(&group["compileCommandFragments"], "fragment").filter_map(shlex::split) {
                // CMake quotes a flag that has a space, which would make it depend on the checkout's path.
                self.flags.push(words.join(" "));
                flags.extend(words);
            }
            let defines = Vec::from_iter(texts(&group["defines"], "define").map(str::to_owned));
            self.flags.extend(defines.iter().map(|define| format!("-D{define}")));
            let includes = texts(&group["includes"], "path").map(|path| files::resolve(source, path)).collect();
            let mut sources = Vec::new();
            for index in items(&group["sourceIndexes"]) {
                let path = path_in(source, &target["sources"][index.as_u64()? as usize]["path"])?;
                self.compiled.insert(path.clone(), language.to_owned());
                sources.push(path);
            }
            commands.compilations.push(Compilation { sources, flags, defines, includes });
        }
        self.commands.push(commands);
        Some(())
    }
}

fn path_in(base: &Path, path: &Value) -> Option<PathBuf> {
    Some(files::resolve(base, path.as_str()?))
}

/// The flags that came with each language's compiler. Those from a toolchain file are not in the cache.
pub fn compiler_arguments(tree: &Path) -> BTreeMap<String, Vec<String>> {
    let mut arguments = BTreeMap::new();
    for entry in files::Walk::new(&tree.join("CMakeFiles")).max_depth(2).files() {
        let name = entry.file_name().to_str().and_then(|name| name.strip_prefix("CMake"));
        let Some(language) = name.and_then(|name| name.strip_suffix("Compiler.cmake")) else { continue };
        let text = fs::read_to_string(entry.path()).unwrap_or_default();
        let start = format!("set(CMAKE_{language}_COMPILER_ARG1 \"");
        let value = text.lines().find_map(|line| line.strip_prefix(&start)?.strip_suffix("\")"));
        arguments.insert(language.to_owned(), value.and_then(shlex::split).unwrap_or_default());
    }
    arguments
}

pub fn read_cache(tree: &Path) -> BTreeMap<String, String> {
    let text = files::read_text(&tree.join("CMakeCache.txt")).unwrap_or_default();
    let mut cache = BTreeMap::new();
    for line in text.lines().filter(|line| !line.starts_with(['/', '#'])) {
        if let Some((key, value)) = line.split_once('=')
            && let Some((name, _type)) = key.split_once(':')
            && !value.is_empty()
            && !value.ends_with("NOTFOUND")
        {
            cache.insert(name.to_owned(), value.to_owned());
        }
    }
    cache
}
