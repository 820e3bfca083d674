//! A venv with one wheel in it, and links to those of the SDK's packages that the wheel and its tests declare.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use xtask_base::{Environment, Error, Result, Span, files};
use xtask_model::Node;
use xtask_process::Helper;

use super::install;
use super::requirements::{Requirements, strings_at};
use crate::host::Host;
use crate::installer::{LENT_NAME, lend};
use crate::locate::{answer_in, ask_python, with_script};
use crate::work_log::WorkLog;

const LEND: &str = include_str!("lend.py");
const GUARD: &str = include_str!("wheel_guard.py");
const START_GUARD: &str = include_str!("start_guard.py");

/// What a wheel is installed beside.
pub struct Surroundings<'s> {
    pub host: &'s Host<'s>,
    pub sdk: &'s str,
    pub python: PathBuf,
    /// The folders of the project's packages that it depends on, then the SDK's.
    pub folders: Vec<PathBuf>,
    pub environment: Environment,
}

pub struct WheelVenv {
    pub python: PathBuf,
    pub site: PathBuf,
    /// The requirements that the SDK does not meet.
    pub unmet: Vec<String>,
    pub lent: Lent,
}

/// What `lend.py` says.
#[derive(Deserialize)]
pub struct Lent {
    /// The files and folders of a host package of which the venv has copies.
    pub copied: Vec<PathBuf>,
    /// The links to the packages that only its extras and its tests need.
    pub not_required: Vec<PathBuf>,
    /// The wheel's files at the top of `site`, and its `__init__.py` files.
    pub entry_files: Vec<String>,
    /// For the guard.
    rules: Value,
}

/// Whether the package that `pip install --target` has put into `folder` would work differently in an environment.
pub fn is_needed(folder: &Path, other_folders: &[PathBuf]) -> Result<bool> {
    let record = files::read_text(&install::only_entry(folder, "dist-info")?.join("RECORD")).unwrap_or_default();
    let has_data = record.lines().any(|line| line.starts_with("../") && !line.starts_with("../../bin/"));
    let is_special = |path: PathBuf| {
        let has_host = other_folders.iter().any(|other| other.join(path.file_name().unwrap_or_default()).is_dir());
        path.extension().is_some_and(|extension| extension == "pth") || has_host && !path.join("__init__.py").exists()
    };
    Ok(has_data || files::entries(folder).any(is_special))
}

impl WheelVenv {
    /// Makes it anew in `folder`. It still sees all of the SDK.
    pub fn create(folder: &Path, wheel: &Path, around: &Surroundings<'_>, log: &WorkLog) -> Result<WheelVenv> {
        let (host, environment) = (around.host, &around.environment);
        files::remove(folder)?;
        let venv = host.helper(&around.python).args(["-m", "venv", "--without-pip"]).args([folder]);
        log.install(&venv, &format!("{} could not make a venv", around.python.display()))?;
        let python = folder.join("bin/python");
        let site = lend(&around.folders, &ask_python(&python, "", host.environment, folder)?.sites)?;
        let pip = install::pip_for_wheel(Helper::new(&python, environment, folder));
        let file_name = files::name_of(wheel);
        log.install(&pip.args([wheel]), &format!("pip could not install {file_name}"))?;
        let unmet = install::unmet(&python, environment, &site, &[])?;

        let (of_tests, requirement_files) = requirements_of_tests(host, around.sdk)?;
        let request = json!({
            "site": files::path_text(&site),
            "folders": texts(&around.folders),
            "of_tests": of_tests,
            "requirement_files": texts(&requirement_files),
        });
        let helper = with_script(Helper::new(&python, environment, folder), LEND).args([request.to_string()]);
        let output = helper.capture(install::TIMEOUT)?;
        let lent = answer_in(&output.text).ok_or_else(|| {
            Error::missing(format!("cannot give {file_name} the SDK's packages\n{}", output.last_words()))
        })?;
        Ok(WheelVenv { python, site, unmet, lent })
    }

    /// The package that has this file, if it is in one of `folders` and the wheel does not declare it.
    pub fn undeclared_owner(&self, file: &Path, folders: &[PathBuf]) -> Option<&str> {
        let real = file.canonicalize().ok()?;
        let inside = folders.iter().find_map(|folder| real.strip_prefix(folder.canonicalize().ok()?).ok())?;
        self.lent.rules["owners"][inside.iter().next()?.to_str()?.split('.').next()?].as_str()
    }

    /// Takes away the rest of the SDK, and the sources of the package in `source`.
    pub fn isolate(&self, source: &Path, root: &Path) -> Result<()> {
        files::remove(&self.site.join(LENT_NAME))?;
        let mut rules = self.lent.rules.clone();
        rules["source_folders"] =
            texts(&[source.join("src"), source.join("python"), source.into(), root.into()]).into();
        files::write_atomically(&self.site.join("xtask-wheel.json"), rules.to_string())?;
        files::write_atomically(&self.site.join("xtask_wheel_guard.py"), GUARD)?;
        files::write_atomically(&self.site.join("xtask_wheel_guard.pth"), "import xtask_wheel_guard\n")?;
        let starter = self.site.join("sitecustomize.py");
        if starter.exists() { Ok(()) } else { files::write_atomically(&starter, START_GUARD) }
    }
}

pub fn texts(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| files::path_text(path)).collect()
}

/// Those of all the SDK's packages, since one case may have several. Also returns the files that list more.
fn requirements_of_tests(host: &Host<'_>, sdk: &str) -> Result<(Vec<String>, Vec<PathBuf>)> {
    let (mut named, mut lists) = (Vec::new(), Vec::new());
    for backend in host.manifest().backends.iter().filter(|backend| backend.install_into() == Some(sdk)) {
        let path = backend.source.join("pyproject.toml");
        let document = Node::from_toml(&Span::read_or_empty(&path)?)?;
        let name = strings_at(&document, "project.name").pop().unwrap_or_default();
        let requirements = Requirements::read(&document, &backend.source, &name);
        named.extend(requirements.named);
        lists.extend(requirements.files.iter().map(|file| backend.source.join(file)));
    }
    Ok((named, lists))
}
