//! What a CMake preset is made from: the preset files, those that they include, and the variables that they read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use xtask_base::{Environment, files, fingerprint, stamps};

/// Text that differs once any of these has changed.
pub fn identity(source: &Path, environment: &Environment) -> String {
    let mut pending: Vec<PathBuf> = ["CMakePresets.json", "CMakeUserPresets.json"].map(|name| source.join(name)).into();
    let (mut seen, mut identity) = (BTreeSet::new(), String::new());
    while let Some(file) = pending.pop() {
        if !file.canonicalize().is_ok_and(|real| seen.insert(real)) {
            continue;
        }
        identity += &stamps::identity(&file);
        let folder = file.parent().unwrap_or(source);
        let text = files::read_text(&file).unwrap_or_default();
        let mut macros = vec![
            ("${sourceDir}".to_owned(), source.display().to_string()),
            ("${fileDir}".to_owned(), folder.display().to_string()),
        ];
        // Both `$env{NAME}` and `$penv{NAME}`.
        for name in text.split("env{").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)) {
            identity += &fingerprint(&[&name, &environment.raw(name)]);
            macros.push((format!("$penv{{{name}}}"), environment.get(name).unwrap_or_default().to_owned()));
        }
        let presets: Value = serde_json::from_str(&text).unwrap_or_default();
        for included in presets["include"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            let expanded = macros.iter().fold(included.to_owned(), |path, (name, value)| path.replace(name, value));
            pending.push(files::resolve(folder, expanded));
        }
    }
    identity
}
