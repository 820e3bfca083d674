//! `init`: writes a first manifest and suite for what the repository has.

use xtask_base::{Diagnostic, Exit, Result, shell_line};
use xtask_model::{Facts, Project};
use xtask_report::console;

use crate::flags::BuildArgs;
use crate::init::{self, LIT_SDK, Survey};
use crate::invocation::Invocation;

/// Write a manifest and a suite for the CMake projects, Python packages and tests in this folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask init")]
pub struct Args {}

pub fn run(_: &Args, invocation: &Invocation) -> Result<Exit> {
    let root = &invocation.environment.cwd;
    init::refuse_existing_project(root)?;
    if let Ok(Some(outer)) = &invocation.project {
        let message = format!("this folder is inside the project {}, and becomes one of its own", outer.root.display());
        console::report(&Diagnostic::warning(message));
    }
    let survey = Survey::of(root);
    for diagnostic in &survey.warnings {
        console::report(diagnostic);
    }
    describe(&survey);
    let written = init::write(root, &survey)?;
    for path in &written {
        console::status("Wrote", path.display().to_string());
    }
    for omission in init::omissions(root, &survey) {
        console::report(&omission);
    }
    if !survey.has_tests() && survey.packaged_projects.is_empty() {
        let warning = Diagnostic::warning(
            "no tests were found that can run as they are, so the suite has only a skipped example",
        );
        console::report(&warning.help(format!("make it a real test in {}", written[1].display())));
    }
    let program = shell_line(&invocation.program_words());
    let next =
        Vec::from_iter(next_commands(&survey, invocation).iter().map(|it| format!("{program} {}", it.join(" "))));
    for command in &next {
        console::status("Next", command);
    }
    if invocation.json {
        let written = written.map(|path| root.join(path).display().to_string());
        console::out_json(&serde_json::json!({ "format": 1, "written": written, "next": next }))?;
    }
    Ok(Exit::Success)
}

fn describe(survey: &Survey) {
    for project in survey.projects.iter().chain(survey.packaged_projects.iter().filter(|it| !it.needs_python)) {
        let tests = if project.uses_ctest() { "with" } else { "without" };
        let file = project.folder.join("CMakeLists.txt");
        console::status("Found", format!("{}: the project {}, {tests} CTest tests", file.display(), project.name));
        for (program, framework) in project.programs() {
            console::status("Found", format!("the program {program}: {} tests", framework.name()));
        }
    }
    for package in &survey.packages {
        let Some(system) = &package.system else { continue };
        let file = package.folder.join(if system.text.is_empty() { "setup.py" } else { "pyproject.toml" });
        let backend = system.backend.split(['.', ':']).next().unwrap_or_default().replace('_', "-");
        console::status("Found", format!("{}: the package {}, built by {backend}", file.display(), package.name));
    }
    for path in survey.pytest.iter().flat_map(|group| &group.paths) {
        console::status("Found", format!("{}: pytest tests", path.display()));
    }
    for (suites, runner) in [(&survey.lit, "lit"), (&survey.crates, "Rust")] {
        for suite in suites {
            console::status("Found", format!("{}: {runner} tests", init::shown(&suite.folder)));
        }
    }
}

fn next_commands(survey: &Survey, invocation: &Invocation) -> Vec<Vec<&'static str>> {
    let mut setup = vec!["setup"];
    let (python, uses_python) = (survey.python_sdk(), !survey.pytest.is_empty() || !survey.packages.is_empty());
    // That python3 has pytest says nothing of the project's other requirements.
    let may_lack_more = survey.packages.is_empty() && survey.has_requirements;
    if uses_python && (may_lack_more || !has_sdk(python, invocation)) {
        setup.push(python);
    }
    if !survey.lit.is_empty() && survey.lit_sdk() == LIT_SDK && !has_sdk(LIT_SDK, invocation) {
        setup.push(LIT_SDK);
    }
    let last = if survey.has_tests() {
        "test"
    } else if survey.backends().next().is_some() {
        "build"
    } else {
        "doctor"
    };
    if setup.len() > 1 { vec![setup, vec![last]] } else { vec![vec![last]] }
}

/// Asks as a run of the new project would.
fn has_sdk(sdk: &str, invocation: &Invocation) -> bool {
    let Ok(Some(project)) = Project::find(&invocation.environment) else { return false };
    let locator = BuildArgs::default().locator(&project, invocation);
    matches!(locator.and_then(|locator| locator.sdk_absence(sdk)), Ok(None))
}
