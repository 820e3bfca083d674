//! The modules beside a Python script that it imports, found without running it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Empty for a file that is no Python script.
pub fn modules_of(script: &Path) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    let top = script.parent().unwrap_or(script);
    let mut pending = vec![script.to_owned()];
    while let Some(file) = pending.pop() {
        if file.extension().is_none_or(|extension| extension != "py") || !file.is_file() {
            continue;
        }
        for name in imported_names(&std::fs::read_to_string(&file).unwrap_or_default()) {
            let absolute = name.trim_start_matches('.');
            let levels = name.len() - absolute.len();
            let mut path = if levels == 0 { top } else { file.ancestors().nth(levels).unwrap_or(top) }.to_owned();
            for part in absolute.split('.').filter(|part| !part.is_empty()) {
                path.push(part);
                for module in [path.with_extension("py"), path.join("__init__.py")] {
                    if module.is_file() && found.insert(module.clone()) {
                        pending.push(module);
                    }
                }
            }
        }
    }
    found
}

/// `from a import b` gives `a.b`, since `b` may be a module.
fn imported_names(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    let mut lines = text.lines().map(str::trim_start);
    while let Some(line) = lines.next() {
        let (package, list) = match line.strip_prefix("from ").and_then(|rest| rest.split_once(" import")) {
            Some((package, list)) if package.ends_with('.') => (package.to_owned(), list),
            Some((package, list)) => (format!("{package}."), list),
            None => (String::new(), line.strip_prefix("import ").unwrap_or_default()),
        };
        let mut list = list.to_owned();
        while list.contains('(')
            && !list.contains(')')
            && let Some(more) = lines.next()
        {
            list = format!("{list},{more}");
        }
        let first_words = list.split([',', '(', ')', ';']).filter_map(|item| item.split_whitespace().next());
        names.extend(first_words.map(|name| format!("{package}{name}")));
    }
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_form_of_import_is_read() {
        let text = "import a.b as c, d\n  from e import (f,\n g)\nfrom . import h\nfrom ..i import *\nx = 1";
        assert_eq!(super::imported_names(text), ["a.b", "d", "e.f", "e.g", ".h", "..i.*"]);
    }
}
