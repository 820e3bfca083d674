//! Where a bundle comes from, in terms that are the same in every checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use xtask_base::{Error, Result, shown_text};
use xtask_model::{Kind, mentioned_variables};
use xtask_prepare::{CmakeModel, describe_build};

use super::Packer;
use super::bundle::{BundleManifest, FORMAT};
use super::staging::Staging;

/// What CMake's tree says about the build. Only scikit-build-core shows us a package's tree.
pub fn describe(packer: &Packer<'_>) -> Result<CmakeModel> {
    match describe_build(&packer.locator.host, packer.backend) {
        Some(model) => Ok(model),
        None if packer.backend.packaging.is_some() => Ok(CmakeModel::default()),
        None => Err(Error::missing(format!("the build tree of `{}` has gone", packer.backend.name))),
    }
}

pub fn objcopy(packer: &Packer<'_>, model: &CmakeModel) -> Result<PathBuf> {
    let found = model.cache.get("CMAKE_OBJCOPY").map(PathBuf::from).or_else(|| packer.environment.which("objcopy"));
    found.ok_or_else(|| {
        Error::missing("objcopy, which splits off debug symbols, was not found").help("install binutils")
    })
}

/// Without its version, libraries and files.
pub fn manifest(packer: &Packer<'_>, model: CmakeModel, staging: &Staging) -> BundleManifest {
    let Packer { unit, backend, project, revision, .. } = packer;
    // Each folder of this machine, and what stands for it in a flag.
    let mut places = Vec::new();
    let mut sdks = BTreeMap::new();
    for placeholder in backend.mentions.iter().map(|mention| &mention.placeholder) {
        if matches!(placeholder.kind, Kind::Sdk | Kind::Python)
            && let Some(sdk) = project.manifest.sdks.get(&placeholder.name)
            && let Ok(folder) = packer.locator.sdk_folder(&sdk.name)
        {
            sdks.insert(sdk.name.value.clone(), version_of(&folder));
            places.push((folder, format!("%{{sdk.{}}}", sdk.name)));
        }
    }
    places.push((project.work.root().to_owned(), "%{work}".to_owned()));
    places.push((project.root.clone(), "%{root}".to_owned()));
    places.push((backend.source.value.clone(), "%{source}".to_owned()));
    let mut flags = BTreeSet::new();
    let variables = mentioned_variables(&backend.mentions, packer.environment);
    for mut flag in model.flags {
        for (folder, name) in &places {
            flag = flag.replace(&*folder.to_string_lossy(), name);
        }
        flags.insert(shown_text(&flag, &variables));
    }
    BundleManifest {
        format: FORMAT,
        name: unit.name().to_owned(),
        backend: Some(backend.name.value.clone()),
        cmake_target: unit.target().map(str::to_owned),
        platform: packer.platform(),
        commit: revision.commit.clone(),
        dirty: revision.is_dirty,
        source_date_epoch: revision.seconds,
        compilers: model.compiler_versions,
        flags: flags.into_iter().collect(),
        sdks,
        artifacts: staging.artifacts.clone(),
        unbundled_artifacts: staging.unbundled.clone(),
        ..BundleManifest::default()
    }
}

/// That of the wheel which installed the folder, or what a `VERSION` file in it says.
fn version_of(folder: &Path) -> Option<String> {
    let own_files = format!("\n{}/", folder.file_name()?.to_str()?);
    let from_wheel = folder.parent()?.read_dir().ok()?.flatten().find_map(|entry| {
        let version = entry.file_name().to_str()?.strip_suffix(".dist-info")?.rsplit_once('-')?.1.to_owned();
        let installed = format!("\n{}", std::fs::read_to_string(entry.path().join("RECORD")).ok()?);
        installed.contains(&own_files).then_some(version)
    });
    let from_file = |name| Some(std::fs::read_to_string(folder.join(name)).ok()?.lines().next()?.trim().to_owned());
    from_wheel.or_else(|| ["VERSION", "version.txt"].into_iter().find_map(from_file))
}
