//! The venvs that `setup` makes, one for each SDK.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::process::Helper;
use super::work_log::WorkLog;
use super::{Machine, python, sdk, stamps};
use crate::error::{Error, IoContext, Result};
use crate::files;
use crate::load::Sdk;
use crate::plan::Among;
use crate::report::console;
use crate::sys;

/// Written last, so that an interrupted installation is never taken for a whole one.
const RECEIPT: &str = "xtask-receipt.json";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VenvState {
    /// Never made, or never finished.
    Absent,
    /// Made from other `pip` arguments, or in another place, or its interpreter has gone.
    Outdated,
    Current,
}

/// What a venv was made from.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Receipt {
    /// Its scripts have this path written into them.
    folder: PathBuf,
    pip: Vec<String>,
    /// The hashes of the requirements files that `pip` names.
    requirements: Vec<String>,
    base: Option<PathBuf>,
}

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

/// The files that `-r` and `-c` name, in any of their spellings.
fn requirements_files(arguments: &[String]) -> impl Iterator<Item = &str> {
    arguments.iter().enumerate().filter_map(|(place, argument)| {
        let flags = ["--requirement", "--constraint", "-r", "-c"];
        match flags.iter().find_map(|flag| argument.strip_prefix(flag))? {
            "" => arguments.get(place + 1).map(String::as_str),
            attached => Some(attached.trim_start_matches(['=', ' '])),
        }
    })
}

impl Machine<'_> {
    pub(super) fn venv(&self, sdk: &Sdk) -> PathBuf {
        self.project.out_dir.join("venvs").join(sdk.name.as_str())
    }

    fn receipt(&self, sdk: &Sdk) -> Option<Receipt> {
        stamps::load(&self.venv(sdk).join(RECEIPT))
    }

    fn wanted_receipt(&self, sdk: &Sdk, base: Option<PathBuf>) -> Result<Receipt> {
        let scope = self.scope(Among::default());
        let pip: Vec<String> = sdk.pip.active(&scope)?.iter().map(|word| word.fill(&scope)).collect::<Result<_>>()?;
        let hash = |file| files::short_hash(fs::read(self.project.root.join(file)).unwrap_or_default());
        Ok(Receipt { folder: self.venv(sdk), requirements: requirements_files(&pip).map(hash).collect(), pip, base })
    }

    pub(super) fn venv_state(&self, sdk: &Sdk) -> Result<VenvState> {
        let Some(receipt) = self.receipt(sdk).filter(|_| !sdk.pip.is_empty()) else { return Ok(VenvState::Absent) };
        let is_current = receipt == self.wanted_receipt(sdk, receipt.base.clone())?
            && sys::is_executable(&receipt.folder.join("bin/python"));
        Ok(if is_current { VenvState::Current } else { VenvState::Outdated })
    }

    /// Makes an SDK's venv, unless it is current. Without a `base`, a venv that had one keeps it.
    pub fn set_up(&self, name: &str, base: Option<&str>) -> Result<Installed> {
        let sdk = self.sdk(name)?;
        let base = base.map(|given| python::named(given, "--base", self.environment)).transpose()?;
        let earlier_base = || self.receipt(sdk)?.base.filter(|python| sys::is_executable(python));
        let wanted = self.wanted_receipt(sdk, base.or_else(earlier_base))?;
        if wanted.pip.is_empty() {
            let error = sdk.name.span.error(format!("the SDK `{name}` has no `pip` arguments to install it with"));
            return Err(if sdk.pip.is_empty() { error.help(sdk::remedy(sdk)) } else { error });
        }
        let variable = sdk::interpreter_variable(sdk);
        if self.environment.get(&variable).is_some() {
            console::warning(&Error::usage(format!("{variable} is set, and wins over the venv of `{name}`")));
        }
        let python = wanted.folder.join("bin/python");
        let is_current = || self.receipt(sdk).as_ref() == Some(&wanted) && sys::is_executable(&python);
        let done = |verb, status| {
            console::status(verb, format!("{name} in {}", wanted.folder.display()));
            Ok(Installed { name: name.to_owned(), status, python: python.clone() })
        };
        if is_current() {
            return done("Fresh", "fresh");
        }
        if self.settings.offline {
            return Err(Error::missing(format!("--offline forbids installing {}", wanted.pip.join(" ")))
                .help(format!("leave it out, or set {variable} to an interpreter that has the SDK")));
        }
        self.project.create_out_dir()?;
        let log = WorkLog::lock(&self.project.out_dir.join(format!("venv-logs/{name}.log")), name)?;
        if is_current() {
            return done("Fresh", "fresh");
        }
        self.install(sdk, &wanted, &log)?;
        done("Installed", "installed")
    }

    fn install(&self, sdk: &Sdk, wanted: &Receipt, log: &WorkLog) -> Result<()> {
        let (name, folder) = (&sdk.name, &wanted.folder);
        let parent = wanted.base.clone().or_else(|| python::on_path(self.environment));
        let parent = parent
            .ok_or_else(|| Error::missing("python3 is not on PATH").help("install it, or pass `--base PYTHON`"))?;
        if parent.starts_with(folder) {
            return Err(Error::usage(format!("{} is inside the venv that is to be replaced", parent.display()))
                .help("deactivate that venv, or pass `--base` another interpreter"));
        }
        let ask = |python: &Path, package| python::ask(python, package, self.environment, &self.project.root);
        let base_sites = wanted.base.as_ref().map(|base| ask(base, "")).transpose()?.map(|base| base.sites);
        log.clear()?;
        // The receipt goes first: removing gigabytes can be interrupted too.
        let _absent = fs::remove_file(folder.join(RECEIPT));
        files::remove_dir(folder)?;
        console::status("Creating", format!("a venv for {name} from {}", parent.display()));
        let python = self.create_venv(&parent, folder, log)?;
        if let Some(base_sites) = base_sites {
            lend(&base_sites, &ask(&python, "")?.sites)?;
        }
        console::status("Installing", format!("{} (log: {})", wanted.pip.join(" "), log.path.display()));
        // Without bytecode, a large framework takes several times as long to import. And pip must not take
        // what the caller's PYTHONPATH happens to offer for installed.
        let pip = pip_install(Helper::new(&python, self.environment, &self.project.root)).without_env("PYTHONPATH");
        log.install(&pip.args(["--compile"]).args(&wanted.pip), &format!("pip could not install the SDK `{name}`"))?;
        let found = sdk.python.as_ref().map_or(Ok(vec![folder.clone()]), |it| ask(&python, it).map(|it| it.folders))?;
        let flaws: Vec<_> = found.iter().map(|folder| self.flaw(sdk, folder)).collect::<Result<_>>()?;
        if flaws.iter().all(Option::is_some) {
            let why = match (found.first(), flaws.first()) {
                (Some(folder), Some(Some(flaw))) => format!("{} {flaw}", folder.display()),
                _ => format!("there is no package {}", sdk.python.as_deref().unwrap_or_default()),
            };
            let error = Error::missing(format!("pip succeeded, but {why}")).at(&name.span);
            return Err(error.help("correct `pip`, `python` or `contains`"));
        }
        stamps::save(&folder.join(RECEIPT), wanted)
    }

    /// Returns the new venv's interpreter.
    pub(super) fn create_venv(&self, python: &Path, folder: &Path, log: &WorkLog) -> Result<PathBuf> {
        let venv = Helper::new(python, self.environment, &self.project.root).args(["-m", "venv"]);
        log.install(&venv.args([folder]), &format!("{} could not make a venv", python.display()))?;
        Ok(folder.join("bin/python"))
    }
}

/// Lets a venv see another environment's packages. `--system-site-packages` cannot, when that one is a venv too.
fn lend(base_sites: &[PathBuf], own_sites: &[PathBuf]) -> Result<()> {
    let own = own_sites.iter().find(|site| site.is_dir());
    let path = own.ok_or_else(|| Error::missing("the new venv has no site-packages folder"))?.join("xtask-base.pth");
    let list = serde_json::to_string(base_sites).cannot("write", &path)?;
    files::write_atomically(&path, format!("import site; list(map(site.addsitedir, {list}))\n"))
}
