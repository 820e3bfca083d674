//! The steps of a release on either side of its tests: build and pack every backend, then publish them all.

use std::path::{Path, PathBuf};

use serde::Serialize;
use xtask_base::stamps::Moment;
use xtask_base::{Area, Diagnostic, Error, Exit, IoContext, Result, files};
use xtask_model::{Backend, BuildStatus};
use xtask_prepare::{Builds, Host, Locator, WorkLog};

use super::baseline::compare_with_baseline;
use super::bundle::{Bundle, SUMS_NAME, sums_line};
use super::packer::{Draft, Packer};
use super::revision::Revision;

#[derive(Default)]
pub struct ReleaseRequest {
    /// Empty for all that are available and build a shared library.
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

struct Baseline<'r> {
    bundle: Bundle,
    /// Its `.debug` files lie here.
    folder: &'r Path,
}

impl Drafts {
    pub fn make(host: Host<'_>, request: &ReleaseRequest) -> Result<Drafts> {
        let Host { project, environment, mut settings, progress } = host;
        let mut baselines = Vec::new();
        for path in &request.baselines {
            let bundle = Bundle::open(path).map_err(|error| error.exit(Exit::Usage))?;
            baselines.push(Baseline { bundle, folder: path.parent().unwrap_or(path) });
        }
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
        let backends = build(&request.backends, &locator)?;
        for name in baselines.iter().map(|baseline| &baseline.bundle.manifest.name) {
            if backends.iter().all(|backend| backend.name.value != *name) {
                return Err(Error::usage(format!("a baseline is a bundle of `{name}`, which is not being released")));
            }
        }
        let folder = project.work.path(Area::Staging);
        files::remove(&folder)?;
        let version = request.version.as_deref();
        let packer =
            Packer { project, environment, locator: &locator, revision: &revision, start, version, scratch: &folder };
        let mut bundles = Vec::new();
        for backend in backends {
            progress.status("Packing", &backend.name);
            let mut warnings = Vec::new();
            bundles.push(pack(&packer, backend, &baselines, &mut warnings)?);
            for warning in &warnings {
                progress.report(warning);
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
            let path = copy_into(folder, &draft.archive, &draft.archive.with_extension("tar.gz"), &mut sums)?;
            files::write_atomically(&sums_path, &sums)?;
            published.push(Published { path, debug_files });
        }
        files::remove(&self.folder)?;
        Ok(published)
    }
}

/// Builds what is `named`, or all, and returns the backends to release.
fn build<'p>(named: &[String], locator: &Locator<'p>) -> Result<Vec<&'p Backend>> {
    let host = &locator.host;
    let mut asked: Vec<&str> = named.iter().map(String::as_str).collect();
    if named.is_empty() {
        asked = host.manifest().backends.iter().map(|backend| backend.name.as_str()).collect();
    }
    for name in &asked {
        host.backend(name)?;
    }
    let builds = Builds::new(locator);
    builds.check_options()?;
    builds.build_or_fail(&asked)?;
    let mut released = Vec::new();
    for outcome in builds.build(&asked)?.iter().filter(|outcome| asked.contains(&outcome.name.as_str())) {
        let backend = host.backend(&outcome.name)?;
        let (name, reason) = (&backend.name, outcome.reason.as_deref().unwrap_or_default());
        match outcome.status {
            BuildStatus::Skipped if named.is_empty() => host.progress.status("Skipped", &format!("{name}: {reason}")),
            BuildStatus::Skipped => return Err(Error::missing(format!("cannot release `{name}`: {reason}"))),
            _ if outcome.artifacts.iter().any(|artifact| artifact.kind.is_loadable()) => released.push(backend),
            _ if named.is_empty() => {}
            _ => return Err(name.span.error(format!("`{name}` builds no shared or module library to release"))),
        }
    }
    if released.is_empty() {
        return Err(Error::missing("no backend here builds a shared or module library to release"));
    }
    Ok(released)
}

fn pack(
    packer: &Packer<'_>,
    backend: &Backend,
    baselines: &[Baseline<'_>],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Draft> {
    let mut draft = packer.draft(backend, warnings)?;
    for old in baselines {
        if old.bundle.manifest.name == draft.backend && draft.findings.is_empty() {
            let new = Bundle::open(&draft.archive)?;
            draft.findings =
                compare_with_baseline((&old.bundle, old.folder), (&new, packer.scratch), packer.environment, warnings)?;
        }
    }
    Ok(draft)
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
