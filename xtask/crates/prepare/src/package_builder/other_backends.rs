//! Any other build backend. It builds in a copy of the sources, and from nothing unless Meson or Cargo follows the files.

use std::path::{Path, PathBuf};

use xtask_base::{Environment, Result, files, shell_line};
use xtask_model::BuildJob;

use crate::cmake_builder::{
    COUNTING_CLANG_OPTION, compile_options, counting_link_options, counting_options, link_options, toolchain_defines,
};
use crate::host::Host;

/// How the names of variables begin that are for tests or a terminal, and not for a build.
const IDLE_VARIABLES: &str = "XTASK_ PYTEST_ TERM COLORTERM NO_COLOR CLICOLOR SSH_ TMUX WINDOWID COLUMNS LINES VSCODE_";
const MATURIN_ARGUMENTS: &str = "MATURIN_PEP517_ARGS";

/// Its `setup.py` may read any other.
pub fn reads_variable(name: &str) -> bool {
    !IDLE_VARIABLES.split(' ').any(|start| name.starts_with(start))
}

/// Adds what carries the defines and the variant into the build, after the caller's own values.
pub fn set_variables(
    environment: &mut Environment,
    job: &BuildJob<'_>,
    host: &Host<'_>,
    uses_cmake: bool,
) -> Result<()> {
    let mut defines = vec![format!("CMAKE_BUILD_TYPE={}", job.variant.build_type())];
    defines.extend(toolchain_defines(job)?);
    defines.extend(job.defines.iter().map(|(name, value)| format!("{name}={value}")));
    append(environment, "CMAKE_ARGS", &Vec::from_iter(defines.iter().map(|define| format!("-D{define}"))));
    append(environment, "LDFLAGS", &[link_options(job), counting_link_options(job)].concat());
    let mut options = [compile_options(job, host.project), counting_options(job, host.project)?].concat();
    let is_clang = |compiler: &PathBuf| compiler.canonicalize().is_ok_and(|it| files::name_of(&it).contains("clang"));
    if job.variant.counts_coverage && compilers(host).iter().all(is_clang) {
        options.push(COUNTING_CLANG_OPTION.to_owned());
    }
    append(environment, "CPPFLAGS", &options);
    // Not every `setup.py` passes CMAKE_ARGS on. CMake ignores CPPFLAGS, and setuptools takes CFLAGS in place of its own.
    if uses_cmake {
        append(environment, "CFLAGS", &options);
        append(environment, "CXXFLAGS", &options);
    }
    Ok(())
}

/// Those for C and C++ that a build backend takes unless it is told otherwise.
pub fn compilers(host: &Host<'_>) -> Vec<PathBuf> {
    let mut compilers = Vec::new();
    for (variable, usual) in [("CC", "cc"), ("CXX", "c++")] {
        // A compiler cache may come first.
        let words = host.environment.get(variable).unwrap_or(usual).split_whitespace();
        compilers.extend(words.filter_map(|word| host.which(word)).next_back());
    }
    compilers
}

/// For `meson setup`, which refuses an option that the project does not have.
pub fn meson_arguments(job: &BuildJob<'_>) -> Vec<String> {
    let mut arguments = vec![format!("-Dbuildtype={}", job.variant.build_type().to_lowercase())];
    for (name, value) in &job.defines {
        arguments.push(format!("-D{name}={value}"));
    }
    arguments
}

/// Meson takes the default options in such a file only when it first sets a folder up.
pub fn is_meson_file(path: &Path) -> bool {
    ["meson.build", "meson.options", "meson_options.txt"].iter().any(|name| path.ends_with(name))
}

/// maturin builds for release unless it is told otherwise. The caller's own profile wins.
pub fn set_up_maturin(environment: &mut Environment, job: &BuildJob<'_>, uses_cmake: bool) -> Result<()> {
    // A `build.rs` that runs CMake may pass CMAKE_ARGS on.
    if !uses_cmake && let Some((name, _)) = job.defines.first() {
        let error = job.backend.source.span.error(format!("`defines` has `{name}`, but maturin takes no defines"));
        return Err(error.help("remove it; Cargo's features go under [tool.maturin] in pyproject.toml"));
    }
    let given = environment.get(MATURIN_ARGUMENTS).unwrap_or_default();
    if job.variant.build_type() == "Debug" && !given.contains("--profile") && !given.contains("--release") {
        append(environment, MATURIN_ARGUMENTS, &["--profile=dev".to_owned()]);
        environment.variables.insert("MATURIN_STRIP".into(), "false".into());
    }
    Ok(())
}

/// Many a `setup.py` splits at spaces and knows no quotes, so only a word that cannot do without them gets any.
fn append(environment: &mut Environment, variable: &str, words: &[String]) {
    if words.is_empty() {
        return;
    }
    let mut all = Vec::from_iter(environment.get(variable).map(str::to_owned));
    for word in words {
        let needs_quotes = word.contains(|c: char| c.is_whitespace() || "'\"\\".contains(c));
        all.push(if needs_quotes { shell_line(&[word]) } else { word.clone() });
    }
    environment.variables.insert(variable.into(), all.join(" ").into());
}
