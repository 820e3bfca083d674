//! `dist`: build, audit, pack, test what was packed, and only then publish it.

use std::path::{Path, PathBuf};

use xtask_base::{Area, Diagnostic, Error, Exit, IoContext, Result, Severity, files};
use xtask_dist::{Bundle, Draft, Packer, Revision, SUMS_NAME, compare_with_baseline, sums_line};
use xtask_drivers::pytest::command;
use xtask_model::{Backend, BuildStatus, Project};
use xtask_prepare::{Builds, Host, Locator, WorkLog};
use xtask_process::interrupt;
use xtask_report::{console, print_findings};

use crate::flags::{BuildArgs, ScopeArgs};
use crate::invocation::Invocation;
use crate::pipeline::run_tests;
use crate::request::{Screen, TestRequest};

/// Make audited, tested and reproducible release bundles of plugins
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cargo xtask dist simd\n  cargo xtask dist --verify simd-0.1.0-x86_64-linux.tar.gz"
)]
pub struct Args {
    /// Check this bundle's files against its hashes, and do nothing else
    #[arg(long, value_name = "BUNDLE", conflicts_with_all = ["backends", "baselines"])]
    verify: Option<PathBuf>,
    #[command(flatten)]
    release: Release,
    #[command(flatten)]
    build: BuildArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

#[derive(clap::Args, Default)]
struct Release {
    /// Release these [default: all that are available and build a shared library]
    #[arg(value_name = "BACKEND")]
    backends: Vec<String>,
    /// Fail if users of this older bundle could not switch; repeatable
    #[arg(long = "baseline", value_name = "OLD_BUNDLE")]
    baselines: Vec<PathBuf>,
    /// The version in the bundles' names [default: the backend's `version`, else CMake's PROJECT_VERSION]
    #[arg(long, value_name = "TEXT")]
    version: Option<String>,
    /// Where bundles go [default: dist in the work folder]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Do not run the suites on the bundles
    #[arg(long)]
    no_test: bool,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    if let Some(path) = &args.verify {
        let manifest = Bundle::open(&invocation.environment.path(path))?.manifest;
        console::status(
            "Verified",
            format!(
                "{} {} for {}: {} file(s)",
                manifest.name,
                manifest.version,
                manifest.platform,
                manifest.files.len()
            ),
        );
        return if invocation.json { console::out_json(&manifest) } else { Ok(()) }.map(|()| Exit::Success);
    }
    let project = invocation.project()?;
    let prepare = args.build.resolve(project, invocation)?;
    let tests = TestRequest::new(prepare, args.scope.resolve(&invocation.environment)?, invocation);
    let published = release(&args.release, tests, project, invocation)?;
    if invocation.json {
        let bundles: Vec<_> = published
            .iter()
            .flatten()
            .map(|files| serde_json::json!({ "path": files[0], "debug_files": files[1..] }))
            .collect();
        console::out_json(&serde_json::json!({ "format": 1, "bundles": bundles }))?;
    } else {
        for files in published.iter().flatten() {
            console::out_path(&files[0])?;
        }
    }
    Ok(Exit::success_if(published.is_some()))
}

/// For `ci`, whose stdout is the tests'. The bundles are judged as the build has been.
pub fn release_all(tests: TestRequest, project: &Project, invocation: &Invocation) -> Result<Exit> {
    let published = release(&Release::default(), tests, project, invocation)?;
    for files in published.iter().flatten() {
        console::status("Released", files[0].to_string_lossy());
    }
    Ok(Exit::success_if(published.is_some()))
}

/// Returns each bundle's archive and then its debug files, or nothing if any bundle failed.
fn release(
    args: &Release,
    tests: TestRequest,
    project: &Project,
    invocation: &Invocation,
) -> Result<Option<Vec<Vec<PathBuf>>>> {
    interrupt::watch();
    let baseline_paths: Vec<PathBuf> = args.baselines.iter().map(|path| invocation.environment.path(path)).collect();
    let baselines = baseline_paths
        .iter()
        .map(|path| Bundle::open(path).map_err(|error| error.exit(Exit::Usage)))
        .collect::<Result<Vec<_>>>()?;
    let revision = Revision::of(&project.root, &invocation.environment)?;
    let mut environment = invocation.environment.clone();
    environment.variables.insert(Revision::DATE_VARIABLE.into(), revision.seconds.to_string().into());
    let mut settings = tests.prepare.clone();
    if !settings.variant.sanitizers.is_empty() {
        return Err(Error::usage("a sanitized build is not for release").help("leave --sanitize out"));
    }
    settings.variant.is_dist = true;
    let locator = Locator::new(Host { project, environment: &environment, settings, progress: &console::Console });
    let backends = build(&args.backends, project, &locator)?;
    if let Some(other) =
        baselines.iter().find(|old| backends.iter().all(|backend| backend.name.value != old.manifest.name))
    {
        return Err(Error::usage(format!(
            "a baseline is a bundle of `{}`, which is not being released",
            other.manifest.name
        )));
    }

    let scratch = project.work.path(Area::Staging);
    let _turn = WorkLog::lock(&project.work.path(Area::StagingLock), "the staging folder", &console::Console)?;
    files::remove(&scratch)?;
    let packer = Packer {
        project,
        environment: &environment,
        locator: &locator,
        revision: &revision,
        version: args.version.as_deref(),
        scratch: &scratch,
    };
    let (mut drafts, mut is_sound) = (Vec::new(), true);
    for backend in backends {
        console::status("Packing", backend.name.as_str());
        let mut draft = packer.draft(backend)?;
        for (old, path) in
            baselines.iter().zip(&baseline_paths).filter(|(old, _)| old.manifest.name == backend.name.value)
        {
            if draft.findings.is_empty() {
                let new = Bundle::open(&draft.archive)?;
                draft.findings = compare_with_baseline(
                    (old, path.parent().unwrap_or(path)),
                    (&new, &scratch),
                    &environment,
                    &mut draft.warnings,
                )?;
            }
        }
        for diagnostic in &draft.warnings {
            console::report(diagnostic);
        }
        is_sound &= print_findings(&backend.name, &draft.findings, false)? == Exit::Success;
        drafts.push(draft);
    }
    let archives: Vec<PathBuf> = drafts.iter().map(|draft| draft.archive.clone()).collect();
    if !is_sound || !args.no_test && !test_bundles(&archives, tests, project, invocation)? {
        // A failed case's rerun command needs its bundle, which stays in the staging folder under another name.
        console::error(
            &Error::usage("no bundle was written").help(format!("what was staged is in {}", scratch.display())),
        );
        return Ok(None);
    }
    let folder = args
        .output
        .as_ref()
        .map_or_else(|| project.work.path(Area::Dist), |folder| invocation.environment.path(folder));
    files::create_dir(&folder)?;
    let published = drafts.iter().map(|draft| publish(draft, &folder)).collect::<Result<_>>()?;
    files::remove(&scratch).map(|()| Some(published))
}

fn build<'p>(named: &[String], project: &'p Project, locator: &Locator<'_>) -> Result<Vec<&'p Backend>> {
    let all = &project.manifest.backends;
    let asked: Vec<&Backend> = if named.is_empty() {
        all.iter().collect()
    } else {
        named.iter().map(|name| all.find("backend", name)).collect::<Result<_>>()?
    };
    let builds = Builds::new(locator);
    builds.check_options()?;
    let outcomes = builds.build(&asked.iter().map(|backend| backend.name.as_str()).collect::<Vec<_>>())?;
    for outcome in &outcomes {
        outcome.check()?;
    }
    let mut released = Vec::new();
    for (backend, outcome) in
        outcomes.iter().filter_map(|outcome| Some((asked.iter().find(|it| it.name.value == outcome.name)?, outcome)))
    {
        let (name, reason) = (&backend.name, outcome.reason.as_deref().unwrap_or_default());
        match outcome.status {
            BuildStatus::Skipped if named.is_empty() => console::status("Skipped", format!("{name}: {reason}")),
            BuildStatus::Skipped => return Err(Error::missing(format!("cannot release `{name}`: {reason}"))),
            _ if outcome.artifacts.iter().any(|artifact| artifact.kind.is_loadable()) => released.push(*backend),
            _ if named.is_empty() => {}
            _ => return Err(name.span.error(format!("`{name}` builds no shared or module library to release"))),
        }
    }
    if released.is_empty() {
        Err(Error::missing("no backend here builds a shared or module library to release"))
    } else {
        Ok(released)
    }
}

/// Each file is replaced in one step, the archive last.
fn publish(draft: &Draft, folder: &Path) -> Result<Vec<PathBuf>> {
    let sums_path = folder.join(SUMS_NAME);
    let mut sums = std::fs::read_to_string(&sums_path).unwrap_or_default();
    let mut published = Vec::new();
    for source in draft.debug_files.iter().chain([&draft.archive]) {
        let named = if *source == draft.archive { &source.with_extension("tar.gz") } else { source };
        let name = Path::new(named.file_name().unwrap_or_default());
        let path = folder.join(name);
        files::replace(&path, |file| std::io::copy(&mut std::fs::File::open(source)?, file).map(drop))
            .cannot("write", &path)?;
        sums = sums.split_inclusive('\n').filter(|line| !line.ends_with(&sums_line("", name))).collect::<String>()
            + &sums_line(&files::sha256(source)?.1, name);
        published.push(path);
    }
    published.rotate_right(1);
    files::write_atomically(&sums_path, sums).map(|()| published)
}

/// Whether the cases that use these bundles pass.
fn test_bundles(
    archives: &[PathBuf],
    mut tests: TestRequest,
    project: &Project,
    invocation: &Invocation,
) -> Result<bool> {
    tests.output.screen = Screen::Stderr;
    tests.untested_bundle = Severity::Warning;
    for archive in archives {
        tests.add_bundle(archive, project, &invocation.environment)?;
    }
    match run_tests(&tests, project, invocation) {
        Err(error) if error.exit == Exit::NoCases => {
            console::report(&Diagnostic::warning(format!("nothing was tested: {}", error.message)));
            Ok(true)
        }
        tested => interrupt::check().and(tested).map(|(exit, _)| exit == Exit::Success),
    }
}
