//! Where a bundle comes from, in terms that are the same in every checkout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use xtask_base::{Environment, Error, IoContext, Result};
use xtask_model::{Backend, Kind, Sdk};
use xtask_prepare::describe_build;
use xtask_process::read_output;

use super::Packer;

pub struct Revision {
    pub commit: Option<String>,
    pub is_dirty: bool,
    /// The date of everything in a bundle.
    pub seconds: u64,
}

impl Revision {
    pub const DATE_VARIABLE: &str = "SOURCE_DATE_EPOCH";

    pub fn of(root: &Path, environment: &Environment) -> Result<Revision> {
        let git =
            |words: &[&str]| read_output("git".as_ref(), &[&["-C", &root.to_string_lossy()], words].concat()).ok();
        let head = git(&["log", "-1", "--no-show-signature", "--format=%H %ct"]);
        let (commit, committed) = head.as_ref().and_then(|head| head.split_once(' ')).unzip();
        let date = environment.get(Revision::DATE_VARIABLE).or(committed).unwrap_or("0");
        Ok(Revision {
            is_dirty: git(&["status", "--porcelain", "--untracked-files=no"])
                .is_some_and(|changes| !changes.is_empty()),
            commit: commit.map(str::to_owned),
            seconds: date.trim().parse().map_err(|_| {
                Error::usage(format!("{} must be a number of seconds, not `{date}`", Revision::DATE_VARIABLE))
            })?,
        })
    }
}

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
        let path = locator.host.build_dir(&backend.name).join("CMakeCache.txt");
        let cache = String::from_utf8_lossy(&std::fs::read(&path).cannot("read", &path)?).into_owned();
        let cached = |name: &str| {
            let value = cache
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_once('='))
                .map(|(_, value)| value);
            value.filter(|value| !value.is_empty() && !value.ends_with("NOTFOUND")).map(str::to_owned)
        };
        let objcopy = cached("CMAKE_OBJCOPY").map(PathBuf::from).or_else(|| packer.environment.which("objcopy"));
        let named =
            backend.mentions.iter().filter(|mention| matches!(mention.placeholder.kind, Kind::Sdk | Kind::Python));
        let sdks = named.filter_map(|mention| project.manifest.sdks.get(&mention.placeholder.name));
        let sdks: Vec<(&Sdk, PathBuf)> =
            sdks.filter_map(|sdk| Some((sdk, locator.sdks().folder(&sdk.name).ok()?))).collect();
        let mut places: Vec<(&Path, String)> =
            sdks.iter().map(|(sdk, folder)| (folder.as_path(), format!("%{{sdk.{}}}", sdk.name))).collect();
        places.extend([
            (project.work.root(), "%{work}".to_owned()),
            (&project.root, "%{root}".to_owned()),
            (&backend.source, "%{source}".to_owned()),
        ]);
        let portable = |flag: &String| {
            places.iter().fold(flag.clone(), |flag, (folder, name)| flag.replace(&*folder.to_string_lossy(), name))
        };
        let model = describe_build(&locator.host, backend).unwrap_or_default();
        Ok(Build {
            project_version: cached("CMAKE_PROJECT_VERSION"),
            objcopy: objcopy.ok_or_else(|| {
                Error::missing("objcopy, which splits off debug symbols, was not found").help("install binutils")
            })?,
            compilers: model.compiler_versions,
            flags: std::collections::BTreeSet::from_iter(model.flags.iter().map(portable)).into_iter().collect(),
            sdks: sdks.iter().map(|(sdk, folder)| (sdk.name.value.clone(), version_of(folder))).collect(),
        })
    }
}

/// That of the wheel which installed the folder, or what a `VERSION` file in it says.
fn version_of(folder: &Path) -> Option<String> {
    let own_files = format!("\n{}/", folder.file_name()?.to_str()?);
    let from_wheel = folder.parent()?.read_dir().ok()?.flatten().find_map(|entry| {
        let version = entry.file_name().to_str()?.strip_suffix(".dist-info")?.rsplit_once('-')?.1.to_owned();
        format!("\n{}", std::fs::read_to_string(entry.path().join("RECORD")).ok()?)
            .contains(&own_files)
            .then_some(version)
    });
    let from_file = |name| Some(std::fs::read_to_string(folder.join(name)).ok()?.lines().next()?.trim().to_owned());
    from_wheel.or_else(|| ["VERSION", "version.txt"].into_iter().find_map(from_file))
}
