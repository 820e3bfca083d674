//! The steps of a release on either side of its tests: build and pack every backend, then publish them all.

use std::path::{Path, PathBuf};

use serde::Serialize;
use xtask_base::stamps::Moment;
use xtask_base::{Area, Error, Exit, IoContext, Result, Span, Spanned, files};
use xtask_model::{Artifact, ArtifactKind, BuildStatus};
use xtask_prepare::{Builds, Host, Locator, WorkLog, describe_build};

use super::baseline::compare_with_baseline;
use super::bundle::{Bundle, SUMS_NAME, sums_line};
use super::packer::{Draft, Packer, Unit};
use super::revision::Revision;

#[derive(Default)]
pub struct ReleaseRequest {
    /// Each `BACKEND` or `BACKEND:CMAKE_TARGET`. Empty for all that are available and have a library to release.
    pub backends: Vec<String>,
    pub baselines: Vec<PathBuf>,
    pub version: Option<String>,
}

/// The bundles of one release, in the staging folder.
pub struct Drafts {
    pub bundles: Vec<Draft>,
    pub folder: PathBuf,
    /// Another release would empty this folder, and the build trees too.
    _turn: WorkLog,
}

#[derive(Serialize)]
pub struct Published {
    pub path: PathBuf,
    pub debug_files: Vec<PathBuf>,
}

impl Drafts {
    pub fn make(host: Host<'_>, request: &ReleaseRequest) -> Result<Drafts> {
        let Host { project, environment, mut settings, progress } = host;
        let baselines = request.baselines.iter().map(|path| Bundle::open(path).map_err(|it| it.exit(Exit::Usage)));
        let baselines = baselines.collect::<Result<Vec<_>>>()?;
        if !settings.variant.sanitizers.is_empty() {
            return Err(Error::usage("a sanitized build is not for release").help("leave --sanitize out"));
        }
        settings.variant.is_dist = true;
        let revision = Revision::of(&project.root, environment, progress)?;
        let mut environment = environment.clone();
        environment.variables.insert(Revision::DATE_VARIABLE.into(), revision.seconds.to_string().into());
        let environment = &environment;

        project.work.create()?;
        let turn = WorkLog::lock(&project.work.path(Area::StagingLock), "a release", progress)?;
        let start = Moment::next(project.work.root())?;
        let locator = Locator::new(Host { project, environment, settings, progress });
        let units = build(&request.backends, &locator)?;
        for name in baselines.iter().map(|baseline| &baseline.manifest.name) {
            if units.iter().all(|unit| unit.name() != name) {
                return Err(Error::usage(format!("a baseline is a bundle of `{name}`, which is not being released")));
            }
        }
        let folder = project.work.path(Area::Staging);
        files::remove(&folder)?;
        let (locator, revision, version, scratch) = (&locator, &revision, request.version.as_deref(), &*folder);
        let mut bundles = Vec::new();
        for unit in &units {
            progress.status("Packing", unit.name());
            let (backend, warnings) = (unit.backend, Default::default());
            let packer =
                Packer { unit, backend, project, environment, locator, revision, start, version, scratch, warnings };
            let mut draft = packer.draft()?;
            for old in &baselines {
                if old.manifest.name == draft.name && draft.findings.is_empty() {
                    draft.findings = compare_with_baseline(&packer, old, &Bundle::open(&draft.archive)?)?;
                }
            }
            bundles.push(draft);
            for warning in packer.warnings.take() {
                progress.report(&warning);
            }
        }
        Ok(Drafts { bundles, folder, _turn: turn })
    }

    /// Each file is replaced in one step, an archive after its debug files.
    pub fn publish(self, folder: &Path) -> Result<Vec<Published>> {
        files::create_dir(folder)?;
        let sums_path = folder.join(SUMS_NAME);
        let mut sums = std::fs::read_to_string(&sums_path).unwrap_or_default();
        let mut published = Vec::new();
        for draft in &self.bundles {
            let mut debug_files = Vec::new();
            for file in &draft.debug_files {
                debug_files.push(copy_into(folder, file, file, &mut sums)?);
            }
            let path = copy_into(folder, &draft.archive, draft.file_name.as_ref(), &mut sums)?;
            files::write_atomically(&sums_path, &sums)?;
            published.push(Published { path, debug_files });
        }
        files::remove(&self.folder)?;
        Ok(published)
    }
}

/// `BACKEND` or `BACKEND:CMAKE_TARGET`, each once.
fn units_named<'p>(named: &[String], host: &Host<'p>) -> Result<Vec<Unit<'p>>> {
    let mut units: Vec<Unit<'p>> = Vec::new();
    for word in named {
        let (name, target) = word.split_once(':').map_or((word.as_str(), None), |(name, target)| (name, Some(target)));
        let backend = host.backend(name)?;
        let span = Span::of("the command line", word.as_str());
        if target.is_some() && backend.packaging.is_some() {
            let error = span.error(format!("`{name}` is a Python package, whose wheel cannot be split"));
            return Err(error.help(format!("name only `{name}`")));
        }
        if target.is_some_and(|target| target.is_empty() || target.starts_with('-') || target.contains('/')) {
            return Err(span.error("expected the name of a CMake target after the colon"));
        }
        let spanned = |it: &str| Spanned { value: it.to_owned(), span: span.slice(name.len() + 1..word.len()) };
        let unit = Unit { backend, target: target.map(spanned) };
        match units.iter().find(|other| other.name() == unit.name()) {
            None => units.push(unit),
            Some(other) if other.backend.name.value == name && other.target() == target => {}
            Some(_) => {
                let error = span.error(format!("two bundles would be named `{}`", unit.name()));
                return Err(error.help("release them one at a time, each with an --output of its own"));
            }
        }
    }
    Ok(units)
}

/// The plugins for which no more of their trees has to be built.
fn lone_plugins<'u>(units: &'u [Unit<'_>], locator: &Locator<'_>) -> Result<Vec<(&'u str, &'u Spanned<String>)>> {
    let mut whole = Vec::new();
    for unit in units {
        let name = unit.backend.name.as_str();
        whole.extend(locator.with_dependencies(&[name])?.into_iter().filter(|other| *other != name));
        // A host may be any of the tree's targets.
        if unit.target.is_none() || !unit.backend.release.hosts.is_empty() {
            whole.push(name);
        }
    }
    let plugins = units.iter().filter_map(|unit| Some((unit.backend.name.as_str(), unit.target.as_ref()?)));
    Ok(plugins.filter(|(name, _)| !whole.contains(name)).collect())
}

/// Builds what is `named`, or all, and returns what to release.
fn build<'p>(named: &[String], locator: &Locator<'p>) -> Result<Vec<Unit<'p>>> {
    let host = &locator.host;
    let mut units = units_named(named, host)?;
    if named.is_empty() {
        units = host.manifest().backends.iter().map(|backend| Unit { backend, target: None }).collect();
    }
    let asked = Vec::from_iter(units.iter().map(|unit| unit.backend.name.as_str()));
    let builds = Builds::new(locator).only(lone_plugins(&units, locator)?);
    builds.check_options()?;
    builds.build_or_fail(&asked)?;
    let (mut released, mut installing_archives) = (Vec::new(), Vec::new());
    for outcome in builds.build(&asked)? {
        for unit in units.iter().filter(|unit| unit.backend.name.value == outcome.name) {
            let (name, reason) = (&unit.backend.name, outcome.reason.as_deref().unwrap_or_default());
            let has_plugin = outcome.artifacts.iter().any(|artifact| artifact.kind.is_loadable());
            let is_library = |it: &&Artifact| {
                it.kind.is_loadable() || it.kind == ArtifactKind::StaticLibrary && unit.backend.packaging.is_none()
            };
            let libraries = Vec::from_iter(outcome.artifacts.iter().filter(is_library).map(|it| it.name.as_str()));
            match (outcome.status, &unit.target) {
                (BuildStatus::Skipped, _) if named.is_empty() => {
                    host.progress.status("Skipped", &format!("{name}: {reason}"))
                }
                (BuildStatus::Skipped, _) => return Err(Error::missing(format!("cannot release `{name}`: {reason}"))),
                (_, Some(target)) if !libraries.contains(&target.as_str()) => {
                    return Err(Error::unknown("library", target, libraries).at(&target.span));
                }
                _ if libraries.is_empty() && named.is_empty() => {}
                _ if libraries.is_empty() => {
                    return Err(name.span.error(format!("`{name}` builds no library to release")));
                }
                _ if has_plugin || !named.is_empty() || !unit.backend.release.exports.0.is_empty() => {
                    released.push(unit.clone())
                }
                _ => {
                    let installed = describe_build(host, unit.backend).unwrap_or_default().installed_targets;
                    if installed.iter().any(|target| libraries.contains(&target.as_str())) {
                        installing_archives.push(unit.clone());
                    }
                }
            }
        }
    }
    // Beside a product, a static library is most likely a part of it, or somebody else's.
    if released.is_empty() {
        released = installing_archives;
    }
    if released.is_empty() {
        let error =
            Error::missing("no backend here builds a shared or module library to release, or installs a static one");
        return Err(error.help("to release a static library that CMake does not install, name its backend"));
    }
    Ok(released)
}

/// Copies `source` under the file name of `named`, and puts its line into `sums`.
fn copy_into(folder: &Path, source: &Path, named: &Path, sums: &mut String) -> Result<PathBuf> {
    let name = Path::new(named.file_name().unwrap_or_default());
    let path = folder.join(name);
    files::replace(&path, |file| std::io::copy(&mut std::fs::File::open(source)?, file).map(drop))
        .cannot("write", &path)?;
    *sums = sums.split_inclusive('\n').filter(|line| !line.ends_with(&sums_line("", name))).collect();
    sums.push_str(&sums_line(&files::sha256(source)?.1, name));
    Ok(path)
}
