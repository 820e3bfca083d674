//! For `--changed`: the parts of a process's commands and variables that might be paths.

use std::borrow::Cow;

use xtask_model::Process;

use super::Planner;

pub struct PossiblePath<'a> {
    pub path: Cow<'a, str>,
    /// As opposed to a variable, or a file that is written for the process.
    pub is_in_command: bool,
}

impl Planner<'_> {
    /// Those in the run's own folder are left out.
    pub fn possible_paths<'a>(&self, process: &'a Process) -> Vec<PossiblePath<'a>> {
        let mut found = Vec::new();
        let run_dir = self.run_dir.as_os_str().as_encoded_bytes();
        let is_in_run_dir = |path: &str| matches!(path.as_bytes().strip_prefix(run_dir), Some([] | [b'/', ..]));
        let mut search = |text: &'a str, is_in_command: bool| {
            for path in paths_in(text, process, self) {
                if !is_in_run_dir(&path) {
                    found.push(PossiblePath { path, is_in_command });
                }
            }
        };
        for word in process.steps.iter().flatten() {
            search(word, true);
        }
        for (name, value) in &process.env {
            // Of our own variables, only those with a path can name a file that no command does.
            if !name.starts_with("XTASK_") || value.contains('/') {
                search(value, false);
            }
        }
        for (_, contents) in &process.files {
            search(contents, false);
        }
        found
    }
}

/// Of shell text, of lists, and of JSON and YAML.
fn is_separator(c: char) -> bool {
    c.is_ascii_whitespace() || matches!(c, '`' | ';' | '|' | '&' | '<' | '>' | '(' | ')' | '[' | ']' | '=' | ':' | ',')
}

fn is_in_list(c: char) -> bool {
    matches!(c, '=' | ':' | ',' | ';')
}

/// Every part of `text` that some program might take for a path.
fn paths_in<'t>(text: &'t str, process: &Process, planner: &Planner<'_>) -> Vec<Cow<'t, str>> {
    let mut parts = vec![Cow::Borrowed(text)];
    let (mut is_shell_text, mut is_list, mut has_other_separator) = (false, false, false);
    for byte in text.as_bytes().iter().filter(|byte| !byte.is_ascii_alphanumeric()) {
        is_shell_text |= byte.is_ascii_whitespace() || matches!(byte, b'"' | b'\'' | b'$' | b'\\' | 0x80..);
        is_list |= is_in_list(*byte as char);
        has_other_separator |= is_separator(*byte as char) && !is_in_list(*byte as char);
    }
    if is_shell_text {
        // A path may hold spaces, with or without quotes around it.
        let quoted = shlex::split(text).unwrap_or_default();
        let with_spaces = quoted.iter().map(String::as_str).chain(text.lines()).flat_map(|it| it.split(is_in_list));
        for part in text.split(is_separator).chain(with_spaces).chain(text.split(['"', '\''])) {
            let expanded = expand(&part.trim().replace(['"', '\''], ""), process, planner);
            parts.push(expanded.trim_matches(['{', '}']).to_owned().into());
        }
    } else if is_list || has_other_separator {
        // The same without copies, for words such as `--flag=value`, of which every case may have its own.
        let trimmed = |part: &'t str| Cow::Borrowed(part.trim_matches(['{', '}']));
        parts.extend(text.split(is_in_list).chain([text]).map(trimmed));
        if has_other_separator {
            parts.extend(text.split(is_separator).map(trimmed));
        }
    }
    parts.sort_unstable();
    parts.dedup();
    // A simulator's `FILE@ADDRESS`.
    for index in 0..parts.len() {
        if let Some((file, _)) = parts[index].rsplit_once('@') {
            parts.push(file.to_owned().into());
        }
    }
    // `@FILE`, and a flag with its value attached, such as `-fFILE` or `-include/FILE`.
    for index in 0..parts.len() {
        if parts[index].starts_with(['@', '-']) {
            let part = parts[index].to_string();
            for start in [Some(1), Some(2), part.find('/')].into_iter().flatten() {
                parts.extend(part.get(start..).map(|path| path.to_owned().into()));
            }
        }
    }
    parts.retain(|part| !part.is_empty());
    parts
}

/// Fills in `$NAME` and `${NAME}`, where the process has such a variable.
fn expand(word: &str, process: &Process, planner: &Planner<'_>) -> String {
    let mut pieces = word.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let bare =
            || piece.split_at(piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len()));
        let (name, rest) = piece.strip_prefix('{').and_then(|braced| braced.split_once('}')).unwrap_or_else(bare);
        expanded.extend([process.variable(name, planner.facts.environment()).unwrap_or("$"), rest]);
    }
    expanded
}
