//! What docs/architecture.md and the README say about the sources, where no compiler checks it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

/// Each crate's row in the code map, from the top.
fn rows() -> BTreeMap<String, usize> {
    let map = read("docs/architecture.md");
    let mut rows = BTreeMap::new();
    for line in map.lines() {
        if let ["", row, name, ..] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
            && let Ok(row) = row.parse()
        {
            rows.insert(name.trim_matches('`').to_owned(), row);
        }
    }
    rows
}

#[test]
fn a_crate_uses_only_those_in_the_rows_above_it() {
    let rows = rows();
    for entry in repository().join("xtask/crates").read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let manifest = read(&format!("xtask/crates/{name}/Cargo.toml"));
        for used in manifest.lines().filter_map(|line| line.strip_prefix("backend-xtask-")?.split('.').next()) {
            assert!(rows[used] < rows[&name], "{name} uses {used}");
        }
    }
}

/// For each file or folder at the top of `src`, the others that it imports.
fn imports(src: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for entry in walkdir::WalkDir::new(src).into_iter().flatten() {
        if entry.path().extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let top = entry.path().strip_prefix(src).unwrap().iter().next().unwrap();
        let own = top.to_str().unwrap().trim_end_matches(".rs");
        let text = fs::read_to_string(entry.path()).unwrap();
        let named =
            text.split("crate::").skip(1).map(|rest| rest.split(|c: char| c != '_' && !c.is_alphanumeric()).next());
        imports
            .entry(own.to_owned())
            .or_default()
            .extend(named.flatten().filter(|name| *name != own).map(str::to_owned));
    }
    imports
}

#[test]
fn no_crate_has_an_import_cycle_between_its_parts() {
    let crates = repository().join("xtask/crates").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for folder in crates.chain([repository().join("xtask")]) {
        let mut left = imports(&folder.join("src"));
        assert!(left.len() > 1);
        while let Some(leaf) = left.iter().find(|(_, used)| used.iter().all(|name| !left.contains_key(name))) {
            let leaf = leaf.0.clone();
            left.remove(&leaf);
        }
        assert!(left.is_empty(), "a cycle in {}: {left:#?}", folder.display());
    }
}

#[test]
fn the_recipe_for_a_git_dependency_has_our_own_profile() {
    let manifest = read("Cargo.toml");
    let profile = &manifest[manifest.find("[profile.quick]").unwrap()..manifest.find("[profile.dev]").unwrap()];
    assert!(read("docs/installing.md").contains(profile.trim_end()));
}

#[test]
fn every_source_file_is_a_module_of_its_crate() {
    let crates = repository().join("xtask/crates").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for folder in crates.chain([repository().join("xtask")]) {
        for entry in walkdir::WalkDir::new(folder.join("src")).into_iter().flatten() {
            let file = entry.path();
            if file.extension().is_none_or(|it| it != "rs") || file.ends_with("lib.rs") || file.ends_with("main.rs") {
                continue;
            }
            let module = if file.ends_with("mod.rs") { file.parent().unwrap().into() } else { file.with_extension("") };
            let (parent, name) = (module.parent().unwrap(), module.file_name().unwrap().display());
            let declares = |path| fs::read_to_string(path).is_ok_and(|text| text.contains(&format!("mod {name};")));
            let owners = [parent.join("mod.rs"), parent.join("lib.rs"), parent.with_extension("rs")];
            assert!(owners.into_iter().any(declares), "nothing compiles {}", file.display());
        }
    }
}
