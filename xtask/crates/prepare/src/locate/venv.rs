//! The venvs that `setup` makes, one for each SDK: where each is, and whether it is current.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use xtask_base::{Area, Result, files, stamps};
use xtask_model::Sdk;
use xtask_plan::ManifestScope;

use super::Locator;
use crate::contents::Contents;

/// Written last, so that an interrupted installation is never taken for a whole one.
pub const RECEIPT: &str = "xtask-receipt.json";

/// What a venv was made from.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// Its scripts have this path written into them.
    pub folder: PathBuf,
    pub pip: Vec<String>,
    /// The hashes of the requirements files that `pip` names.
    requirements: Vec<String>,
    pub base: Option<PathBuf>,
}

impl Receipt {
    pub fn python(&self) -> PathBuf {
        self.folder.join("bin/python")
    }
}

/// The sources of the packages that pip installed from folders, by folder.
pub type LocalSources = BTreeMap<PathBuf, Contents>;
pub const LOCAL_SOURCES: &str = "xtask-sources.json";

impl Locator<'_> {
    pub(super) fn venv_folder(&self, sdk: &Sdk) -> PathBuf {
        self.host.project.work.path(Area::Venvs).join(sdk.name.as_str())
    }

    /// None for a venv that was never made, or never finished.
    pub(crate) fn receipt(&self, sdk: &Sdk) -> Option<Receipt> {
        stamps::load(&self.venv_folder(sdk).join(RECEIPT))
    }

    pub(crate) fn wanted_receipt(&self, sdk: &Sdk, base: Option<PathBuf>) -> Result<Receipt> {
        let scope = ManifestScope::new(self, &[]);
        let pip: Vec<String> = sdk.pip.active(&scope)?.iter().map(|word| word.fill(&scope)).collect::<Result<_>>()?;
        let hash = |file| files::short_hash(fs::read(self.host.project.root.join(file)).unwrap_or_default());
        let requirements = requirements_files(&pip).map(hash).collect();
        Ok(Receipt { folder: self.venv_folder(sdk), requirements, pip, base })
    }

    pub(crate) fn is_venv_current(&self, sdk: &Sdk, wanted: &Receipt) -> bool {
        self.receipt(sdk).as_ref() == Some(wanted)
            && files::is_executable(&wanted.python())
            && self.edited_source(sdk).is_none()
    }

    /// A source that has changed since pip installed it. A backend's own copy comes first, so its sources do not count.
    pub(super) fn edited_source(&self, sdk: &Sdk) -> Option<PathBuf> {
        let sources: LocalSources = stamps::load(&self.venv_folder(sdk).join(LOCAL_SOURCES))?;
        let packages = self.host.manifest().backends.iter().filter(|it| it.install_into() == Some(&sdk.name));
        let built = Vec::from_iter(packages.map(|backend| backend.source.canonicalize().ok()));
        let mut others = sources.iter().filter(|(folder, _)| !built.contains(&folder.canonicalize().ok()));
        others.find_map(|(_, contents)| contents.first_changed()).map(PathBuf::from)
    }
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
