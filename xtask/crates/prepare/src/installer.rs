//! Installs what pip can: a venv for each SDK, and CMake on a machine that has none.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use xtask_base::stamps::Moment;
use xtask_base::{Area, Diagnostic, Error, IoContext, Result, files, stamps};
use xtask_model::Sdk;
use xtask_process::Helper;

use crate::contents::Contents;
use crate::host::Host;
use crate::locate::{
    COMPLETE, INSTALL_BY_HAND, LOCAL_SOURCES, LocalSources, Locator, PINNED_CMAKE, RECEIPT, Receipt, Tools, WHEELS,
    ask_python, interpreter_variable, is_complete, named_python, python_on_path, remedy, wheels_folder, with_script,
};
use crate::work_log::WorkLog;

const AUDITWHEEL: [&str; 2] = ["auditwheel==6.8.2", "patchelf==0.19.3.0"];
/// The file by which a venv sees another environment's packages.
pub const LENT_NAME: &str = "xtask-base.pth";
const LIST_LOCAL_SOURCES: &str = include_str!("local_sources.py");

#[derive(Debug, Serialize)]
pub struct Installed {
    pub name: String,
    /// `installed`, or `fresh` when there was nothing to do.
    pub status: &'static str,
    pub python: PathBuf,
}

pub fn pip_install(python: Helper) -> Helper {
    let pip = python.args(["-m", "pip", "install", "--no-input", "--disable-pip-version-check"]);
    // The user's pip settings must not send the files elsewhere.
    pip.env("PIP_USER", "0").env("PIP_REQUIRE_VIRTUALENV", "0").without_env("PIP_TARGET").without_env("PIP_PREFIX")
}

pub struct Installer<'a, 'p> {
    host: &'a Host<'p>,
    locator: &'a Locator<'p>,
}

impl<'a, 'p> Installer<'a, 'p> {
    pub fn new(locator: &'a Locator<'p>) -> Self {
        Installer { host: &locator.host, locator }
    }

    /// CMake and its build program, which are installed if need be.
    pub fn tools(&self) -> Result<&'a Tools> {
        let work = &self.host.project.work;
        if self.locator.tools()?.is_none() {
            let installed = self.install_wheels("cmake, or both ninja and make, are not on PATH");
            installed.map_err(|error| error.help(INSTALL_BY_HAND))?;
        }
        let lack = || Error::missing(format!("the wheels in {} lack CMake or Ninja", wheels_folder(work).display()));
        self.locator.tools()?.ok_or_else(|| lack().help(INSTALL_BY_HAND))
    }

    /// The same for one backend, which may need a newer CMake than the user's.
    pub fn tools_for(&self, backend: &str) -> Result<Tools> {
        Ok(self.tools()?.for_backend(&self.host.backend_folder(backend), &self.host.project.work))
    }

    /// `why` says what the user's CMake is too old for.
    pub(crate) fn install_newer_cmake(&self, why: &str) -> Result<()> {
        self.install_wheels(why).map_err(|error| error.help("install a newer CMake"))?;
        self.host.progress.status("Using", &format!("CMake {PINNED_CMAKE}: {why}"));
        Ok(())
    }

    /// `lack` says why they are needed.
    fn install_wheels(&self, lack: &str) -> Result<()> {
        let (folder, wheels) = (wheels_folder(&self.host.project.work), WHEELS.join(" "));
        if is_complete(&folder) {
            return Ok(());
        }
        if self.host.settings.offline {
            return Err(Error::missing(format!("{lack}, and --offline forbids installing {wheels}")));
        }
        let python = python_on_path(self.host.environment)
            .ok_or_else(|| Error::missing(format!("{lack}, and there is no python3 to install them with")))?;
        self.host.project.work.create()?;
        let log = WorkLog::lock(&folder.with_file_name("install.log"), "cmake and ninja", self.host.progress)?;
        if is_complete(&folder) {
            return Ok(());
        }
        self.host.progress.status("Setup", &format!("installing cmake and ninja ({wheels}) into {}", folder.display()));
        log.clear()?;
        files::remove(&folder)?;
        let helper = |python: &Path| self.host.helper(python);
        let has_pip = helper(&python).args(["-c", "import pip"]).capture(Duration::from_secs(60))?.succeeded();
        // Some distributions' Python has no pip until it is in a venv.
        let installer = if has_pip { python } else { self.create_venv(&python, &folder.join("venv"), &log)? };
        let pip = pip_install(helper(&installer)).args(["--only-binary", ":all:", "--target"]).args([&folder]);
        log.install(&pip.args(WHEELS), "cannot install cmake and ninja")?;
        files::write_atomically(&folder.join(COMPLETE), wheels)
    }

    /// The SDK's own, else a pinned one that is installed if need be. patchelf is beside either.
    pub fn auditwheel(&self, sdk: &str) -> Result<Helper> {
        let mut program = self.locator.python_of(sdk)?.with_file_name("auditwheel");
        if !files::is_executable(&program) {
            program = self.install_auditwheel(sdk)?.join("bin/auditwheel");
        }
        let path = std::env::split_paths(self.host.environment.raw("PATH").unwrap_or_default());
        let path = std::env::join_paths(program.parent().map(Path::to_owned).into_iter().chain(path));
        Ok(self.host.helper(&program).env("PATH", path.unwrap_or_default()).without_env("PYTHONPATH"))
    }

    /// Returns its venv. The caller holds the lock of releases.
    fn install_auditwheel(&self, sdk: &str) -> Result<PathBuf> {
        let (folder, wheels) = (self.host.project.work.path(Area::Tools).join("auditwheel"), AUDITWHEEL.join(" "));
        // Its scripts have its path written into them.
        let receipt = format!("{wheels} {}", folder.display());
        if std::fs::read_to_string(folder.join(COMPLETE)).is_ok_and(|text| text == receipt)
            && files::is_executable(&folder.join("bin/python"))
        {
            return Ok(folder);
        }
        let by_hand = format!("or add \"auditwheel\" and \"patchelf\" to `pip` in [sdk.{sdk}]");
        if self.host.settings.offline {
            let message = format!("a wheel is tagged by auditwheel, and --offline forbids installing {wheels}");
            return Err(Error::missing(message).help(format!("leave it out, {by_hand}")));
        }
        let log = WorkLog::lock(&folder.with_extension("log"), "auditwheel", self.host.progress)?;
        self.host.progress.status("Setup", &format!("installing {wheels} into {}", folder.display()));
        log.clear()?;
        files::remove(&folder)?;
        let python = self.create_venv(&self.locator.python_of(sdk)?, &folder, &log)?;
        let pip = pip_install(self.host.helper(&python)).without_env("PYTHONPATH").args(AUDITWHEEL);
        log.install(&pip, "cannot install auditwheel")
            .map_err(|error| error.help(format!("repair that, {by_hand}")))?;
        files::write_atomically(&folder.join(COMPLETE), receipt)?;
        Ok(folder)
    }

    /// Makes an SDK's venv, unless it is current. Without a `base`, a venv that had one keeps it.
    pub fn set_up(&self, name: &str, base: Option<&str>) -> Result<Installed> {
        let sdk = self.host.sdk(name)?;
        let base = base.map(|given| named_python(given, "--base", self.host.environment)).transpose()?;
        let earlier_base = || self.locator.receipt(sdk)?.base.filter(|python| files::is_executable(python));
        let wanted = self.locator.wanted_receipt(sdk, base.or_else(earlier_base))?;
        if wanted.pip.is_empty() {
            let error = sdk.name.span.error(format!("the SDK `{name}` has no `pip` arguments to install it with"));
            return Err(if sdk.pip.is_empty() { error.help(remedy(sdk)) } else { error });
        }
        let variable = interpreter_variable(sdk);
        if self.host.environment.get(&variable).is_some() {
            let warning = Diagnostic::warning(format!("{variable} is set, and wins over the venv of `{name}`"));
            self.host.progress.report(&warning);
        }
        let done = |verb, status| {
            self.host.progress.status(verb, &format!("{name} in {}", wanted.folder.display()));
            Ok(Installed { name: name.to_owned(), status, python: wanted.python() })
        };
        if self.locator.is_venv_current(sdk, &wanted) {
            return done("Fresh", "fresh");
        }
        if self.host.settings.offline {
            return Err(Error::missing(format!("--offline forbids installing {}", wanted.pip.join(" ")))
                .help(format!("leave it out, or set {variable} to an interpreter that has the SDK")));
        }
        self.host.project.work.create()?;
        let log_path = self.host.project.work.path(Area::VenvLogs).join(format!("{name}.log"));
        let log = WorkLog::lock(&log_path, name, self.host.progress)?;
        if self.locator.is_venv_current(sdk, &wanted) {
            return done("Fresh", "fresh");
        }
        self.install(sdk, &wanted, &log)?;
        done("Installed", "installed")
    }

    fn install(&self, sdk: &Sdk, wanted: &Receipt, log: &WorkLog) -> Result<()> {
        let (name, folder) = (&sdk.name, &wanted.folder);
        let parent = wanted.base.clone().or_else(|| python_on_path(self.host.environment));
        let parent = parent
            .ok_or_else(|| Error::missing("python3 is not on PATH").help("install it, or pass `--base PYTHON`"))?;
        if parent.starts_with(folder) {
            return Err(Error::usage(format!("{} is inside the venv that is to be replaced", parent.display()))
                .help("deactivate that venv, or pass `--base` another interpreter"));
        }
        let ask = |python: &Path, package| ask_python(python, package, self.host.environment, &self.host.project.root);
        let base_sites = wanted.base.as_ref().map(|base| ask(base, "")).transpose()?.map(|base| base.sites);
        log.clear()?;
        // The receipt goes first: removing gigabytes can be interrupted too.
        files::remove(&folder.join(RECEIPT))?;
        files::remove(folder)?;
        self.host.progress.status("Creating", &format!("a venv for {name} from {}", parent.display()));
        let python = self.create_venv(&parent, folder, log)?;
        if let Some(base_sites) = base_sites {
            lend(&base_sites, &ask(&python, "")?.sites)?;
        }
        self.host.progress.status("Installing", &format!("{} (log: {})", wanted.pip.join(" "), log.path.display()));
        // Without bytecode, a large framework takes several times as long to import. And pip must not take
        // what the caller's PYTHONPATH happens to offer for installed.
        let pip = pip_install(self.host.helper(&python)).without_env("PYTHONPATH");
        log.install(&pip.args(["--compile"]).args(&wanted.pip), &format!("pip could not install the SDK `{name}`"))?;
        let found = sdk.python.as_ref().map_or(Ok(vec![folder.clone()]), |it| ask(&python, it).map(|it| it.folders))?;
        let flaws: Vec<_> = found.iter().map(|folder| self.locator.sdk_flaw(sdk, folder)).collect::<Result<_>>()?;
        if flaws.iter().all(Option::is_some) {
            let why = match (found.first(), flaws.first()) {
                (Some(folder), Some(Some(flaw))) => format!("{} {flaw}", folder.display()),
                _ => format!("there is no package {}", sdk.python.as_deref().unwrap_or_default()),
            };
            let error = Error::missing(format!("pip succeeded, but {why}")).at(&name.span);
            return Err(error.help("correct `pip`, `python` or `contains`"));
        }
        self.note_local_sources(&python, folder, log)?;
        stamps::save(&folder.join(RECEIPT), wanted)
    }

    /// Tests of what `pip = ["."]` has installed would otherwise go on passing, whatever became of its sources.
    fn note_local_sources(&self, python: &Path, venv: &Path, log: &WorkLog) -> Result<()> {
        let (path, start) = (venv.join(LOCAL_SOURCES), Moment::next(venv)?);
        let list = with_script(self.host.helper(python), LIST_LOCAL_SOURCES).args([&path]);
        log.install(&list, "cannot list the sources of what pip has installed")?;
        let mut sources = LocalSources::new();
        for (folder, paths) in stamps::load::<BTreeMap<PathBuf, Vec<PathBuf>>>(&path).unwrap_or_default() {
            sources.insert(folder, Contents::default().retake(&paths, start));
        }
        stamps::save(&path, &sources)
    }

    /// Returns the new venv's interpreter.
    pub fn create_venv(&self, python: &Path, folder: &Path, log: &WorkLog) -> Result<PathBuf> {
        let venv = self.host.helper(python).args(["-m", "venv"]);
        log.install(&venv.args([folder]), &format!("{} could not make a venv", python.display()))?;
        Ok(folder.join("bin/python"))
    }
}

/// Lets a venv see another environment's packages. `--system-site-packages` cannot, when that one is a venv too.
///
/// Returns the venv's own folder of packages.
pub fn lend(base_sites: &[PathBuf], own_sites: &[PathBuf]) -> Result<PathBuf> {
    let own = own_sites.iter().find(|site| site.is_dir());
    let own = own.ok_or_else(|| Error::missing("the new venv has no site-packages folder"))?;
    let path = own.join(LENT_NAME);
    let list = serde_json::to_string(base_sites).cannot("write", &path)?;
    files::write_atomically(&path, format!("import site; list(map(site.addsitedir, {list}))\n"))?;
    Ok(own.clone())
}
