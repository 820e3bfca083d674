//! The tests that a repository seems to have and that the new suite does not run, each with what to write for them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use xtask_base::{Diagnostic, files};

use super::project::{CmakeProject, LISTS};
use super::survey::Survey;

/// A file that marks a project, its tests' names with a `*` in each, and the command that runs them.
const OTHER_RUNNERS: [(&str, &[&str], &str); 7] = [
    ("go.mod", &["*_test.go"], "go test ./..."),
    ("build.gradle", &["*Test.java", "*Test.kt"], "gradle test"),
    ("build.gradle.kts", &["*Test.java", "*Test.kt"], "gradle test"),
    ("pom.xml", &["*Test.java"], "mvn test"),
    ("package.json", &["*.test.js", "*.test.ts", "*.spec.js", "*.spec.ts"], "npm test"),
    ("Package.swift", &["*Tests.swift"], "swift test"),
    ("Rakefile", &["test_*.rb", "*_test.rb"], "rake test"),
];
const PROGRAMS_NAMED: usize = 3;

/// For a test of another language, `path` from the root: its project's folder, and the command.
pub fn other_runner_of(root: &Path, path: &Path) -> Option<(PathBuf, &'static str)> {
    let name = files::name_of(path);
    let fits = |pattern: &&str| {
        pattern.split_once('*').is_some_and(|(start, end)| name.starts_with(start) && name.ends_with(end))
    };
    let mut fitting = OTHER_RUNNERS.iter().filter(|(_, patterns, _)| patterns.iter().any(fits));
    fitting.find_map(|(marker, _, command)| {
        Some((path.ancestors().find(|folder| root.join(folder).join(marker).is_file())?.to_owned(), *command))
    })
}

pub fn shown(folder: &Path) -> String {
    if folder == Path::new("") { ".".to_owned() } else { folder.display().to_string() }
}

pub fn omissions(root: &Path, survey: &Survey) -> Vec<Diagnostic> {
    let mut all = Vec::from_iter(survey.projects.iter().flat_map(|project| of_cmake_project(project, survey)));
    let mut add = |message: String, help: String| all.push(Diagnostic::warning(message).help(help));
    for project in survey.packaged_projects.iter().filter(|project| project.needs_python) {
        let file = project.folder.join(LISTS);
        let help = format!("both files have the lines for `{}` as comments; take their `#` off", project.name);
        add(format!("left out the C and C++ tests of {}, which may need the package's build", file.display()), help);
    }
    let mut unrun = BTreeMap::new();
    for (path, framework) in &survey.framework_sources {
        let mut projects =
            survey.projects.iter().chain(&survey.packaged_projects).filter(|it| path.starts_with(&it.folder));
        if !projects.any(|it| it.uses_ctest() || it.programs().iter().any(|(_, own)| own == framework)) {
            let folder: &mut PathBuf = unrun.entry(*framework).or_insert_with(|| path.with_file_name(""));
            while !path.starts_with(&folder) && folder.pop() {}
        }
    }
    for (framework, folder) in unrun {
        let (name, keys) = (framework.name(), framework.keys("PROGRAM").join("`, `"));
        let message = format!(
            "left out the {name} tests in {}, since no CMake file plainly names their programs",
            shown(&folder)
        );
        add(message, format!("have a [backend] build them, and give each program a [[test]] with `{keys}`"));
    }
    for folder in &survey.inner_packages {
        let help = "give it a [backend] with `install_into`, and a [[test]] with `pytest` and `uses`".to_owned();
        add(format!("left out the package in {} and its tests, since it is inside another", shown(folder)), help);
    }
    let declares_tests = |text: &str| text.lines().any(|line| line.trim_start().starts_with("test("));
    if let Some((file, _)) = survey.meson_files.iter().find(|(_, text)| declares_tests(text)) {
        let script = r#"meson setup "$XTASK_TMP" && meson test -C "$XTASK_TMP""#;
        let help = format!("add a [[test]] with `script = '{script}'` and the project's folder as `cwd`");
        add(format!("left out Meson's tests, such as those of {}", file.display()), help);
    }
    for group in survey.pytest.iter().filter(|group| group.runs_doctests) {
        let help = "add the package's name to its `pytest`, and `--pyargs` to its `args`".to_owned();
        add(format!("left out any doctests outside the paths of the test `{}`", group.name), help);
    }
    for (folder, command) in &survey.other_runners {
        let help = format!("add a [[test]] with `run = \"{command}\"` and that folder as `cwd`");
        add(format!("left out the tests that `{command}` runs in {}", shown(folder)), help);
    }
    let modules = files::read_text(&root.join(".gitmodules")).unwrap_or_default();
    let mut paths = modules.lines().filter_map(|line| line.trim().strip_prefix("path")?.trim_start().strip_prefix('='));
    if let Some(path) = paths.find(|path| files::entries(&root.join(path.trim())).next().is_none()) {
        let help = "the build may need `git submodule update --init --recursive`".to_owned();
        add(format!("the submodule {} is not checked out", path.trim()), help);
    }
    all
}

fn of_cmake_project(project: &CmakeProject, survey: &Survey) -> Vec<Diagnostic> {
    let mut all = Vec::new();
    let mut add = |message: String, help: String| all.push(Diagnostic::warning(message).help(help));
    for switch in project.inner_switches.difference(&project.test_switches) {
        let help = format!("if those tests are yours, add `{switch} = true` to that backend's `defines`");
        add(format!("left {switch} as it is, since a project inside `{}` declares it", project.name), help);
    }
    for folder in project.separate_test_projects() {
        let help = "give it a [backend] with that folder as `source`, and a [[test]] with `ctest`".to_owned();
        add(format!("left out the CTest tests in {}, which seems to be a project of its own", shown(folder)), help);
    }
    let programs = project.plain_test_programs();
    if let Some(first) = programs.first()
        && !survey.needs_switches(project)
    {
        let mut names = programs[..programs.len().min(PROGRAMS_NAMED)].join(", ");
        if programs.len() > PROGRAMS_NAMED {
            names += &format!(" and {} more", programs.len() - PROGRAMS_NAMED);
        }
        let mut help = format!("give each a [[test]] with `run = \"%{{exe.{first}}}\"` and what to `expect`");
        for switch in &project.test_switches {
            help += &format!(", and add `{switch} = true` to the backend's `defines`");
        }
        add(format!("left out the test programs {names}, since nothing says how to run and judge them"), help);
    }
    all
}
