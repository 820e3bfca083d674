//! The text of the first manifest and suite.

use std::path::Path;

use super::package::PythonProject;
use super::project::CmakeProject;
use super::survey::{PytestGroup, Suite, Survey};
use super::{LIT_SDK, PACKAGE_SDK, PYTEST_SDK};

use xtask_base::toml_string;

const MANIFEST_HEAD: &str = "\
# What this repository builds, and where its tests can run. The tests are in tests/**/*.test.toml.
version = 1
";

const BACKEND_HEAD: &str = "
# A backend is one CMake build tree. `defines = { NAME = \"value\" }` passes cache values.";

const BACKEND_EXAMPLE: &str = "
# No CMake project was found. This is how to add one:
# [backend.my_backend]
# source = \"folder/of/CMakeLists\"
";

const SDK_HEAD: &str = "
# The Python that runs pytest: $XTASK_PYTHON_PYTEST, else the venv that `xtask setup` makes
# from `pip`, else python3. Add what the tests import to `pip`, such as \"-r\", \"requirements.txt\".
# A package of this repository is a backend with `install_into = \"pytest\"` instead.
";

const PACKAGE_HEAD: &str = "
# A Python package. Its own build backend builds it after each edit, and `xtask dist` gives its wheel.";

const PACKAGED_PROJECT_HEAD: &str = "
# The package's CMake project has tests. If it configures by itself, take the `#` off these lines,
# and off its tests in the suite:
";

const PACKAGE_SDK_HEAD: &str = "
# The Python that builds and tests it: $XTASK_PYTHON_PY, else the venv that `xtask setup` makes from `pip`.
";

const LIT_SDK_HEAD: &str = "
# The Python that runs lit: $XTASK_PYTHON_LIT, else the venv that `xtask setup` makes from `pip`,
# else python3. Its programs are on the tests' PATH. lit needs psutil for its own timeouts.
";

const SUITE_HEAD: &str = "\
# `xtask list` shows these tests' cases, and `xtask test` runs them. Paths start at this folder.
";

const COMMAND_HEAD: &str = "
# Any command can be a test. It must exit with 0, and its output must be as expected:
";

/// A suite needs a test, and a pass that proves nothing would mislead.
const EXAMPLE_IS_OFF: &str = "\
# No tests were found. Name a program of yours above, then delete this line:
skip_if = true
";

const CASE_EXAMPLE: &str = "
# To ask more of some of the tests above it, such as a line in their log:
# [[test.case]]
# match = \"*conv*\"
# expect.contains = [\"backend name: npu\"]
";

pub fn manifest(survey: &Survey) -> String {
    let mut text = MANIFEST_HEAD.to_owned();
    if !survey.projects.is_empty() {
        text += BACKEND_HEAD;
    } else if survey.packages.is_empty() {
        text += BACKEND_EXAMPLE;
    }
    text.extend(survey.projects.iter().map(|project| backend(project, survey)));
    let pip = list(survey.pip.iter().map(|argument| argument.replace("%{", "%%{")));
    if !survey.packages.is_empty() {
        text += PACKAGE_HEAD;
        text.extend(survey.packages.iter().map(|it| package(it, survey)));
        // Without `pip`, nothing would say where the SDK is.
        let pip = if survey.pip.is_empty() { "[\"pip\"]" } else { &pip };
        text += &format!("{PACKAGE_SDK_HEAD}[sdk.{PACKAGE_SDK}]\npip = {pip}\n");
    } else if !survey.pytest.is_empty() {
        text += &format!("{SDK_HEAD}[sdk.{PYTEST_SDK}]\npython = \"pytest\"\npip = {pip}\n");
    }
    if !survey.lit.is_empty() && survey.lit_sdk() == LIT_SDK {
        text += &format!("{LIT_SDK_HEAD}[sdk.{LIT_SDK}]\npython = \"lit\"\npip = [\"lit\", \"psutil\"]\n");
    }
    for project in &survey.packaged_projects {
        if project.needs_python {
            text += PACKAGED_PROJECT_HEAD;
            text += &commented(backend(project, survey).trim_start());
        } else {
            text +=
                &format!("\n# The package's CMake project by itself, for its own tests.{}", backend(project, survey));
        }
    }
    let backend = survey.backends().next().unwrap_or_else(|| "my_backend".to_owned());
    text + &format!(
        "\n# A test with `targets = [\"cpu\"]` runs once on each target of that name or kind.\n\
         # [target.cpu]\n# backend = \"{backend}\"\n# env = {{ DEVICE = \"cpu\" }}\n"
    )
}

fn backend_head(name: &str, folder: &Path) -> String {
    let source = folder.to_str().filter(|folder| !folder.is_empty()).unwrap_or(".");
    format!("\n[backend.{name}]\nsource = {}\n", toml_string(source))
}

fn package(package: &PythonProject, survey: &Survey) -> String {
    let mut text = backend_head(&package.name, &package.folder) + &format!("install_into = \"{PACKAGE_SDK}\"\n");
    if package.system.as_ref().is_some_and(|system| !system.is_scikit_build_core()) && !survey.excluded.is_empty() {
        let folders = list(survey.excluded.iter().map(|folder| folder.display().to_string()));
        text += &format!("exclude = {folders} # an edit to any other file builds it anew\n");
    }
    text
}

fn backend(project: &CmakeProject, survey: &Survey) -> String {
    let mut text = backend_head(&project.name, &project.folder);
    if survey.needs_switches(project) && !project.test_switches.is_empty() {
        let switches: Vec<String> =
            project.test_switches.iter().map(|it| format!("{} = true", toml_string(it))).collect();
        text += &format!("defines = {{ {} }} # so that its tests are built\n", switches.join(", "));
    }
    text
}

fn commented(text: &str) -> String {
    text.lines().map(|line| format!("# {line}\n")).collect()
}

fn tests_of(project: &CmakeProject) -> String {
    let (name, mut text) = (&project.name, String::new());
    for (index, folder) in project.ctest_folders().into_iter().enumerate() {
        let number = if index == 0 { String::new() } else { format!("_{}", index + 1) };
        text +=
            &format!("\n# Each CTest test is a case.\n[[test]]\nname = \"ctest_{name}{number}\"\nctest = \"{name}\"\n");
        if folder != Path::new("") {
            let words = ["--test-dir".to_owned(), folder.to_string_lossy().replace("%{", "%%{"), "%{args}".to_owned()];
            text += &format!("args = {} # testing is enabled only there\n", list(words.into_iter()));
        }
    }
    for (program, framework) in project.programs() {
        let (framework_name, keys) = (framework.name(), framework.keys(&format!("{name}:{program}")).join("\n"));
        text += &format!("\n# Each {framework_name} test is a case.\n[[test]]\nname = \"{name}_{program}\"\n{keys}\n");
    }
    text
}

fn cargo(Suite { name, folder }: &Suite, survey: &Survey) -> String {
    let args = if survey.workspaces.contains(folder) { "args = [\"--workspace\", \"%{args}\"]\n" } else { "" };
    let folder = toml_string(&from_suite(folder));
    format!("\n# Each Rust test is a case.\n[[test]]\nname = \"{name}\"\ncargo = {folder}\n{args}")
        + &uses(survey, "see $XTASK_LIB_<NAME> and $XTASK_EXE_<NAME>")
}

pub fn suite(survey: &Survey) -> String {
    let mut text = SUITE_HEAD.to_owned();
    for project in &survey.packaged_projects {
        if project.needs_python {
            text +=
                &format!("\n# The package's own tests; see xtask.toml.\n{}", commented(tests_of(project).trim_start()));
        } else {
            text += &tests_of(project);
        }
    }
    text.extend(survey.projects.iter().map(tests_of));
    text.extend(survey.crates.iter().map(|suite| cargo(suite, survey)));
    text.extend(survey.pytest.iter().map(|group| pytest(group, survey)));
    text.extend(survey.lit.iter().map(|suite| lit(suite, survey)));
    let program = if survey.projects.is_empty() { "./my_program" } else { "%{exe.MY_CMAKE_TARGET}" };
    let example = format!("[[test]]\nname = \"example\"\nrun = \"{program} --version\"\nexpect.contains = [\"1.0\"]\n");
    if survey.has_tests() {
        format!("{text}{CASE_EXAMPLE}{COMMAND_HEAD}{}", commented(&example))
    } else {
        format!("{text}{COMMAND_HEAD}{example}{EXAMPLE_IS_OFF}")
    }
}

fn pytest(group: &PytestGroup, survey: &Survey) -> String {
    let (imports, sdk) = (&group.imports, survey.python_sdk());
    let mut paths = list(group.paths.iter().map(|path| from_suite(path)));
    if !imports.modules.is_empty() {
        paths = list(imports.modules.iter().cloned());
    }
    let mut text = format!(
        "\n# Each pytest test is a case.\n[[test]]\nname = \"{}\"\npytest = {paths}\n\
         python = \"%{{python.{sdk}}}\"\ncwd = \"%{{root}}\"\n",
        group.name
    );
    if group.uses_xdist {
        text += "spread = \"test\" # as under pytest-xdist, a file's tests may go to several workers\n";
    }
    if !imports.args.is_empty() {
        let args = list(imports.args.iter().map(|arg| arg.replace("%{", "%%{")).chain(["%{args}".to_owned()]));
        text += &format!("args = {args} # so that the built package is imported, and not its sources\n");
    }
    text + &uses(survey, "see $XTASK_LIB_<NAME> and $XTASK_EXE_<NAME>")
}

fn lit(suite: &Suite, survey: &Survey) -> String {
    let (name, folder, sdk) = (&suite.name, toml_string(&from_suite(&suite.folder)), survey.lit_sdk());
    format!(
        "\n# Each lit test is a case.\n[[test]]\nname = \"{name}\"\nlit = {folder}\npython = \"%{{python.{sdk}}}\"\n"
    ) + &uses(survey, "their programs are on PATH")
}

fn uses(survey: &Survey, remark: &str) -> String {
    if survey.backends().next().is_none() {
        return String::new();
    }
    format!("uses = {} # built first; {remark}\n", list(survey.backends()))
}

/// A path from the root as the suite in `tests` writes it.
fn from_suite(path: &Path) -> String {
    let path = match path.strip_prefix("tests") {
        Ok(below) if below == Path::new("") => ".".into(),
        Ok(below) => below.to_owned(),
        Err(_) => Path::new("..").join(path),
    };
    path.to_string_lossy().replace("%{", "%%{")
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.map(|item| toml_string(&item)).collect::<Vec<_>>().join(", "))
}
