//! Finds code that was built for the builder's own processor or GPU. It passes every test here, and crashes elsewhere.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use xtask_base::{Finding, IoContext, Result, files};
use xtask_prepare::{TargetCommands, describe_build, expand_flags};

use super::Packer;
use super::nested_trees;
use super::staging::Staging;

/// Each picks an instruction set. Of several with one name, the last counts.
const OVERRIDABLE: [&str; 5] = ["-march", "-mcpu", "-arch", "--gpu-architecture", "target-cpu"];
/// These add to each other, or have no other value.
const ALWAYS_NATIVE: [&str; 6] =
    ["--offload-arch=native", "--amdgpu-target=native", "--cuda-gpu-arch=native", "-xHost", "-xhost", "-tp=native"];
/// Those that reach a build backend whose commands we cannot see.
const FLAG_VARIABLES: [&str; 8] = ["CC", "CXX", "CUDACXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "CUDAFLAGS", "RUSTFLAGS"];

/// The libraries of nested CMake trees that have such code, by file name, each with the flag and the tree.
type NestedFlags = HashMap<String, String>;

/// One finding for each staged file with such code. It reads their debug information, so call it before stripping.
pub fn check(packer: &Packer<'_>, staging: &Staging) -> Result<Vec<Finding>> {
    let (host, backend) = (&packer.locator.host, packer.backend);
    if backend.release.allow_native {
        return Ok(Vec::new());
    }
    let (mut targets, mut nested) = (Vec::new(), NestedFlags::new());
    for name in packer.locator.with_dependencies(&[&backend.name])? {
        let tree = host.build_dir(name);
        let is_ninja = tree.join("build.ninja").exists();
        for mut target in describe_build(host, host.backend(name)?).unwrap_or_default().commands {
            for compilation in &mut target.compilations {
                compilation.flags = expand_flags(&compilation.flags, if is_ninja { &tree } else { &target.folder });
            }
            targets.push(target);
        }
        nested.extend(nested_flags(&host.backend_folder(name), &tree));
    }
    let has_tree = describe_build(host, backend).is_some();
    let of_package = if has_tree { None } else { flag_of_package(packer) };
    let mut findings = Vec::new();
    for file in staging.binaries().into_iter().map(|binary| binary.path).chain(staging.archives()) {
        let flag = flag_of_targets(&file, &targets, &nested).or(of_package.clone());
        if let Some(flag) = flag.or(recorded_flag(&file)?) {
            let summary = format!("it is compiled with {flag}, so it may crash on any other machine");
            let note = "name the oldest processor that must run it, or set `allow_native = true`";
            findings.push(staging.about(&file, summary).note(format!("{note} in [backend.{}]", backend.name)));
        }
    }
    Ok(findings)
}

fn native_flag<'w>(words: impl IntoIterator<Item = &'w str>) -> Option<String> {
    // `-Xcompiler=-O3,-march=native` and `-Ctarget-cpu=native` hold flags too.
    let parts = words.into_iter().flat_map(|word| word.trim_start_matches("-Xcompiler=").split([',', ' ']));
    let flags = Vec::from_iter(parts.map(|flag| flag.trim_start_matches("-C")));
    for name in OVERRIDABLE {
        let mut last = None;
        for (index, flag) in flags.iter().enumerate() {
            if *flag == name {
                last = flags.get(index + 1).copied();
            } else if let Some(value) = flag.strip_prefix(name).and_then(|rest| rest.strip_prefix('=')) {
                last = Some(value);
            }
        }
        // Arm's may go on with `+feature`.
        if last.is_some_and(|value| value.split('+').next() == Some("native")) {
            return Some(format!("{name}=native"));
        }
    }
    flags.into_iter().find(|flag| ALWAYS_NATIVE.contains(flag)).map(str::to_owned)
}

fn nested_flags(top: &Path, own_tree: &Path) -> NestedFlags {
    let mut found = NestedFlags::new();
    for tree in nested_trees::below(top, own_tree) {
        if let Some(flag) = tree.flags.iter().find_map(|flags| native_flag(flags.iter().map(String::as_str))) {
            let flag = format!("{flag} (in the CMake tree {})", tree.folder.display());
            let is_library = |name: &String| name.ends_with(".a") || name.ends_with(".so") || name.contains(".so.");
            found.extend(tree.file_names.into_iter().filter(is_library).map(|name| (name, flag.clone())));
        }
    }
    found
}

/// The file name of the archive that a linker's word may stand for.
fn archive_name(word: &str) -> Option<String> {
    let word = word.strip_prefix("-l:").unwrap_or(word);
    match word.strip_prefix("-l") {
        Some(name) => Some(format!("lib{name}.a")),
        None if word.ends_with(".a") => word.rsplit('/').next().map(str::to_owned),
        None => None,
    }
}

/// Looks at the CMake target that made `file`, and at the static and object libraries that went into it.
fn flag_of_targets(file: &Path, targets: &[TargetCommands], nested: &NestedFlags) -> Option<String> {
    let real_name = |path: &Path| path.canonicalize().ok()?.file_name().map(PathBuf::from);
    let made_it = |target: &&TargetCommands| {
        target.artifact.as_ref().is_some_and(|built| {
            built.file_name() == file.file_name() || real_name(built).is_some_and(|name| file.ends_with(name))
        })
    };
    if !targets.iter().any(|target| made_it(&target)) {
        return nested.get(file.file_name()?.to_str()?).cloned();
    }
    let mut pending = Vec::from_iter(targets.iter().filter(made_it));
    let mut seen = HashSet::new();
    while let Some(target) = pending.pop() {
        for flags in target.compilations.iter().map(|compilation| &compilation.flags) {
            if let Some(flag) = native_flag(flags.iter().map(String::as_str)) {
                return Some(format!("{flag} (in the CMake target `{}`)", target.name));
            }
        }
        let linked = expand_flags(&target.link, &target.folder);
        if let Some(flag) = linked.iter().find_map(|word| nested.get(&archive_name(word)?)) {
            return Some(flag.clone());
        }
        for (place, other) in targets.iter().enumerate() {
            if is_part_of(other, target, &linked) && seen.insert(place) {
                pending.push(other);
            }
        }
    }
    None
}

fn is_part_of(part: &TargetCommands, whole: &TargetCommands, linked: &[String]) -> bool {
    match (part.kind.as_str(), part.artifact.as_deref().and_then(Path::file_name)) {
        ("OBJECT_LIBRARY", _) => whole.dependencies.contains(&part.id),
        ("STATIC_LIBRARY", Some(archive)) => linked
            .iter()
            .any(|it| Path::new(it).ends_with(archive) || archive_name(it).is_some_and(|it| *archive == *it)),
        _ => false,
    }
}

/// For a package without a CMake tree of ours: its variables, and the compile commands that its build has printed.
fn flag_of_package(packer: &Packer<'_>) -> Option<String> {
    let folder = packer.locator.host.backend_folder(&packer.backend.name);
    let log = files::read_text(&folder.join("build.log")).unwrap_or_default();
    let commands = log.lines().filter(|line| line.contains(" -c "));
    let variables = FLAG_VARIABLES.into_iter().filter_map(|name| packer.environment.get(name));
    commands.chain(variables).find_map(|line| {
        let words = expand_flags(&Vec::from_iter(line.split_whitespace().map(str::to_owned)), &packer.backend.source);
        native_flag(words.iter().map(String::as_str))
    })
}

/// GCC records its flags in the debug information, however it was started. On x86 it has by then replaced
/// `-march=native` by a list of the processor's features and the sizes of its caches.
fn recorded_flag(file: &Path) -> Result<Option<String>> {
    const FEWEST_FEATURES: usize = 30;
    let contents = files::map_file(&File::open(file).cannot("read", file)?);
    let contents = contents.as_deref().unwrap_or_default();
    for start in memchr::memmem::find_iter(contents, "GNU C") {
        let rest = &contents[start..];
        let producer = String::from_utf8_lossy(&rest[..memchr::memchr(0, rest).unwrap_or(0)]);
        if producer.contains("l1-cache-size=") && producer.matches(" -m").count() >= FEWEST_FEATURES {
            return Ok(Some("-march=native".to_owned()));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_last_flag_that_picks_an_instruction_set_counts() {
        for (line, expected) in [
            ("-O2 -march=native", Some("-march=native")),
            ("-march=native -march=x86-64-v2", None),
            ("-mcpu=native+dotprod", Some("-mcpu=native")),
            ("-mtune=native -DARCH=native", None),
            ("-arch native", Some("-arch=native")),
            ("-Xcompiler=-O3,-march=native", Some("-march=native")),
            ("--offload-arch=native --offload-arch=gfx90a", Some("--offload-arch=native")),
            ("-Ctarget-cpu=native", Some("target-cpu=native")),
        ] {
            assert_eq!(super::native_flag(line.split(' ')).as_deref(), expected, "{line}");
        }
    }
}
