//! Reads the settings by which pytest finds its tests, from whichever file a folder keeps them in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use glob::Pattern;
use xtask_base::{Result, Span, files};
use xtask_model::Node;

/// In pytest's order, each with its section. The first four count even without it.
const FILES: [(&str, &str); 7] = [
    ("pytest.toml", "pytest"),
    (".pytest.toml", "pytest"),
    ("pytest.ini", "pytest"),
    (".pytest.ini", "pytest"),
    ("pyproject.toml", "tool.pytest"),
    ("tox.ini", "pytest"),
    ("setup.cfg", "tool:pytest"),
];
const NOT_ENTERED: &str = "*.egg .* _darcs build CVS dist node_modules venv {arch}";

/// Each key's words.
type Settings = HashMap<String, Vec<String>>;

/// Its paths are absolute.
pub struct PytestConfig {
    pub folder: PathBuf,
    /// What `testpaths` names. If nothing, all of the folder.
    test_paths: Vec<PathBuf>,
    files: Vec<String>,
    classes: Vec<String>,
    functions: Vec<String>,
    not_entered: Vec<String>,
    /// Globs on whole paths.
    ignored: Vec<String>,
    /// Whether `addopts` turns pytest-xdist on.
    pub uses_xdist: bool,
    /// Whether `addopts` has pytest run doctests too.
    pub runs_doctests: bool,
    /// What `pythonpath` puts first on `sys.path`.
    pub python_path: Vec<PathBuf>,
    /// Whether `addopts` chooses how tests are imported.
    pub has_own_import_mode: bool,
    /// The plugins without which pytest refuses these settings, as pip names them.
    pub plugins: Vec<String>,
}

impl PytestConfig {
    /// None if the folder has no file that configures pytest.
    pub fn read(folder: &Path) -> Result<Option<PytestConfig>, String> {
        for (name, section) in FILES {
            let path = folder.join(name);
            if !path.is_file() {
                continue;
            }
            let text = files::read_text(&path).map_err(|error| format!("{}: {error}", path.display()))?;
            let settings = if name.ends_with(".toml") {
                toml_section(&text, section).map_err(|error| format!("{}: {error}", path.display()))?
            } else {
                ini_section(&text, section)
            };
            if settings.is_some() || name.contains("pytest.") {
                return Ok(Some(PytestConfig::new(folder, &settings.unwrap_or_default())));
            }
        }
        Ok(None)
    }

    pub fn with_defaults(folder: &Path) -> PytestConfig {
        PytestConfig::new(folder, &Settings::new())
    }

    fn new(folder: &Path, settings: &Settings) -> PytestConfig {
        let words = |key: &str, default: &str| settings.get(key).cloned().unwrap_or_else(|| split(default));
        let mut test_paths = Vec::new();
        for path in words("testpaths", "") {
            let pattern = files::resolve(Pattern::escape(&folder.to_string_lossy()).as_ref(), path);
            test_paths.extend(glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten());
        }
        PytestConfig {
            folder: folder.to_owned(),
            test_paths,
            files: words("python_files", "test_*.py *_test.py"),
            classes: words("python_classes", "Test"),
            functions: words("python_functions", "test"),
            not_entered: words("norecursedirs", NOT_ENTERED),
            ignored: ignored_by(&words("addopts", ""), folder),
            uses_xdist: asks_for_workers(&words("addopts", "")),
            runs_doctests: words("addopts", "")
                .iter()
                .any(|it| it == "--doctest-modules" || it.starts_with("--doctest-glob")),
            python_path: words("pythonpath", "").iter().map(|path| files::resolve(folder, path)).collect(),
            has_own_import_mode: words("addopts", "").iter().any(|word| word.starts_with("--import-mode")),
            plugins: [words("required_plugins", ""), plugins_for(&words("addopts", ""))].concat(),
        }
    }

    pub fn names_tests(&self, file: &Path) -> bool {
        self.test_paths.iter().any(|path| path == file) || self.files.iter().any(|glob| path_matches(glob, file))
    }

    /// Where a bare `pytest` in the folder would start its way to `file`, if it gets there.
    pub fn start_for(&self, file: &Path) -> Option<&Path> {
        let starts = if self.test_paths.is_empty() { std::slice::from_ref(&self.folder) } else { &self.test_paths };
        let is_passed_over = |path: &Path| {
            self.ignored.iter().any(|glob| matches(glob, &path.to_string_lossy()))
                || path != file && self.not_entered.iter().any(|glob| path_matches(glob, path))
        };
        let leads_there = |start: &&Path| {
            file.starts_with(start) && !file.ancestors().take_while(|path| path != start).any(is_passed_over)
        };
        starts.iter().map(PathBuf::as_path).find(leads_there)
    }

    pub fn is_test_class(&self, name: &str) -> bool {
        self.classes.iter().any(|pattern| name_matches(pattern, name))
    }

    pub fn is_test_function(&self, name: &str) -> bool {
        self.functions.iter().any(|pattern| name_matches(pattern, name))
    }
}

/// As Python's `fnmatch`, in which a star crosses slashes and two are no different.
fn matches(glob: &str, text: &str) -> bool {
    let mut glob = glob.to_owned();
    while glob.contains("**") {
        glob = glob.replace("**", "*");
    }
    Pattern::new(&glob).is_ok_and(|pattern| pattern.matches(text))
}

fn path_matches(glob: &str, path: &Path) -> bool {
    if !glob.contains('/') {
        return matches(glob, &files::name_of(path));
    }
    let whole = if glob.starts_with('/') { glob.to_owned() } else { format!("*/{glob}") };
    matches(&whole, &path.to_string_lossy())
}

fn name_matches(pattern: &str, name: &str) -> bool {
    name.starts_with(pattern) || matches(pattern, name)
}

fn ignored_by(flags: &[String], folder: &Path) -> Vec<String> {
    let base = PathBuf::from(Pattern::escape(&folder.to_string_lossy()));
    let mut globs = Vec::new();
    for (index, word) in flags.iter().enumerate() {
        let next = flags.get(index + 1).map_or("", String::as_str);
        let glob = match word.split_once('=').unwrap_or((word, next)) {
            ("--ignore", path) => Pattern::escape(path),
            ("--ignore-glob", glob) => glob.to_owned(),
            _ => continue,
        };
        globs.push(files::resolve(&base, glob).to_string_lossy().into_owned());
    }
    globs
}

fn plugins_for(flags: &[String]) -> Vec<String> {
    let known = [("--cov", "pytest-cov"), ("--timeout", "pytest-timeout"), ("--forked", "pytest-forked")];
    let used = known.into_iter().filter(|(start, _)| flags.iter().any(|flag| flag.starts_with(start)));
    let xdist = asks_for_workers(flags).then_some("pytest-xdist");
    xdist.into_iter().chain(used.map(|(_, plugin)| plugin)).map(str::to_owned).collect()
}

fn asks_for_workers(flags: &[String]) -> bool {
    let mut asks = false;
    for (index, word) in flags.iter().enumerate() {
        if let Some(rest) = word.strip_prefix("--numprocesses").or(word.strip_prefix("-n")) {
            let count = if rest.is_empty() { flags.get(index + 1).map_or("", String::as_str) } else { rest };
            asks = count.trim_start_matches('=') != "0";
        } else if word == "-d" || word == "--dist" || word.starts_with("--dist=") {
            asks = true;
        }
    }
    asks
}

fn split(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_default()
}

fn ini_section(text: &str, wanted: &str) -> Option<Settings> {
    let heading = format!("[{wanted}]");
    let mut lines = text.lines().skip_while(|line| !line.starts_with(&heading));
    lines.next()?;
    let (mut settings, mut key) = (Settings::new(), "");
    for line in lines.take_while(|line| !line.starts_with('[')) {
        if line.trim_start().starts_with(['#', ';']) {
            continue;
        }
        // An indented line continues the value.
        let mut value = line;
        if !line.starts_with([' ', '\t'])
            && let Some((name, rest)) = line.split_once(['=', ':'])
        {
            (key, value) = (name.trim(), rest);
        }
        settings.entry(key.to_owned()).or_default().extend(split(value.trim()));
    }
    Some(settings)
}

fn toml_section(text: &str, section: &str) -> Result<Option<Settings>, String> {
    let document = Node::from_toml(&Span::of("", text)).map_err(|error| error.message)?;
    let Some(table) = document.at(section) else { return Ok(None) };
    let mut settings = Settings::new();
    for (key, node) in table.get("ini_options").unwrap_or(table).entries().unwrap_or_default() {
        settings.insert(key.value.clone(), node.string("").map_or_else(|_| node.strings(), split));
    }
    Ok(Some(settings))
}
