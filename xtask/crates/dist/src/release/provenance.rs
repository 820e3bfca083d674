//! Where a bundle comes from, in terms that are the same in every checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use xtask_base::{Error, Result, shown_text};
use xtask_model::{Backend, Kind, mentioned_variables};
use xtask_prepare::describe_build;

use super::Packer;

/// What CMake's tree says about a build.
pub struct Build {
    pub project_version: Option<String>,
    pub objcopy: PathBuf,
    pub compilers: BTreeMap<String, String>,
    pub flags: Vec<String>,
    pub sdks: BTreeMap<String, Option<String>>,
}

impl Build {
    pub fn read(packer: &Packer<'_>, backend: &Backend) -> Result<Build> {
        let (locator, project) = (packer.locator, packer.project);
        // Only scikit-build-core shows us a package's tree.
        let model = describe_build(&locator.host, backend)
            .or_else(|| backend.packaging.is_some().then(Default::default))
            .ok_or_else(|| Error::missing(format!("the build tree of `{}` has gone", backend.name)))?;
        let objcopy = model.cache.get("CMAKE_OBJCOPY").map(PathBuf::from);
        let objcopy = objcopy.or_else(|| packer.environment.which("objcopy")).ok_or_else(|| {
            Error::missing("objcopy, which splits off debug symbols, was not found").help("install binutils")
        })?;
        // Each folder of this machine, and what stands for it in a flag.
        let mut places = Vec::new();
        let mut sdks = BTreeMap::new();
        for placeholder in backend.mentions.iter().map(|mention| &mention.placeholder) {
            if matches!(placeholder.kind, Kind::Sdk | Kind::Python)
                && let Some(sdk) = project.manifest.sdks.get(&placeholder.name)
                && let Ok(folder) = locator.sdk_folder(&sdk.name)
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
        Ok(Build {
            project_version: model.cache.get("CMAKE_PROJECT_VERSION").cloned(),
            objcopy,
            compilers: model.compiler_versions,
            flags: flags.into_iter().collect(),
            sdks,
        })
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
