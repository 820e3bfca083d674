//! Imports a new wheel as its user would: in an empty folder, with only the packages that it requires.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use xtask_audit::is_driver;
use xtask_base::{Error, Exit, IoContext, Result, files, wildcard_matches};
use xtask_model::Backend;
use xtask_plan::ManifestScope;
use xtask_process::Helper;

use super::PackageBuilder;
use super::wheel_venv::{Surroundings, WheelVenv, texts};
use crate::locate::answer_in;

const SCRIPT: &str = include_str!("first_import.py");
const TIMEOUT: Duration = Duration::from_secs(300);

impl PackageBuilder<'_, '_> {
    /// `scratch` is the temporary folder that holds the venv.
    pub fn import_as_a_user(
        &self,
        backend: &Backend,
        venv: &WheelVenv,
        around: &Surroundings<'_>,
        scratch: &Path,
    ) -> Result<()> {
        let dependencies = self.locator.with_dependencies(&[&backend.name])?;
        let scope = ManifestScope::new(self.locator, &dependencies);
        let listed = backend.packaging.as_ref().and_then(|packaging| packaging.imports.as_ref());
        let listed = listed.map(|list| list.active(&scope)).transpose()?;
        let project = self.host.project;
        let request = json!({
            "modules": listed.map(|names| Vec::from_iter(names.iter().map(|name| name.as_str()))),
            "site": files::path_text(&venv.site),
            "files": venv.lent.entry_files,
            "builders_folders": texts(&[project.root.clone(), project.work.root().into(), backend.source.to_path_buf()]),
            "users_folders": texts(&self.users_folders(backend, around, scratch)),
        });
        let (empty, aside) = (scratch.join("empty"), scratch.join("not required"));
        for folder in [&empty, &aside] {
            files::remove(folder)?;
            files::create_dir(folder)?;
        }
        let python = Helper::new(&venv.python, &around.environment, &empty).without_env("PYTHONPATH");
        for (index, link) in venv.lent.not_required.iter().enumerate() {
            std::fs::rename(link, aside.join(index.to_string())).cannot("move", link)?;
        }
        let output = python.args(["-B", "-c", SCRIPT, &request.to_string()]).capture(TIMEOUT)?;
        for (index, link) in venv.lent.not_required.iter().enumerate() {
            std::fs::rename(aside.join(index.to_string()), link).cannot("restore", link)?;
        }

        // The checkout may have a stand-in for a library of which users have their own.
        let allowed = self.locator.allowed_dependencies(backend)?;
        let users_have = |path: &String| {
            let name = path.rsplit('/').next().unwrap_or(path);
            is_driver(name) || allowed.iter().flatten().any(|glob| wildcard_matches(glob, name))
        };
        let used = answer_in::<Vec<String>>(&output.text);
        let used = used.map(|paths| Vec::from_iter(paths.into_iter().filter(|path| !users_have(path))));
        let problem = match used {
            Some(used) if !used.is_empty() => format!("uses {}, which its users do not have", used.join(", ")),
            Some(_) if output.succeeded() => return Ok(()),
            _ => format!("fails in an empty folder, with only the packages that it requires\n{}", output.last_words()),
        };
        let name = &backend.name;
        Err(Error::new(Exit::Failed, format!("importing the wheel of `{name}` {problem}")).help(format!(
            "ship or require what it needs; if that is a driver or an extra, list the modules that work without it \
             as `imports = […]` in [backend.{name}]"
        )))
    }

    /// Users have what is in these too, even where one lies in the checkout or the work folder.
    fn users_folders(&self, backend: &Backend, around: &Surroundings<'_>, scratch: &Path) -> Vec<PathBuf> {
        let mut folders = [&around.folders[..], &[scratch.to_owned()]].concat();
        folders.extend(around.python.ancestors().nth(2).map(Path::to_owned));
        folders.extend(self.locator.sdk_folders_of(backend));
        folders.extend(["HOME", "TMPDIR", "XDG_CACHE_HOME"].iter().filter_map(|it| around.environment.get_path(it)));
        folders
    }
}
