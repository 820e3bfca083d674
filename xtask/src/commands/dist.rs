//! `dist`: build, audit, pack, test what was packed, and only then publish it.

use std::path::{Path, PathBuf};

use xtask_base::{Area, Error, Exit, Result, Severity};
use xtask_dist::{Bundle, Drafts, Published, ReleaseRequest};
use xtask_model::{Project, RunStore};
use xtask_prepare::Host;
use xtask_process::interrupt;
use xtask_report::{console, print_findings};

use crate::drivers::DRIVERS;
use crate::flags::{BuildArgs, ScopeArgs};
use crate::invocation::Invocation;
use crate::pipeline::{load_suites, run_tests};
use crate::request::{Screen, TestRequest};

/// Make audited, tested and reproducible bundles and wheels of the libraries
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cargo xtask dist simd\n  cargo xtask dist ggml:ggml-cpu\n  cargo xtask dist --verify simd-0.1.0-x86_64-linux.tar.gz"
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
    /// Release these; BACKEND:CMAKE_TARGET is one library of a tree [default: all that build a shared library, else all that install a static one]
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
        return verify(&invocation.environment.path(path), invocation.json);
    }
    let project = invocation.project()?;
    let prepare = args.build.resolve(project, invocation)?;
    let tests = TestRequest::new(prepare, args.scope.resolve(&invocation.environment)?, invocation);
    let published = release(&args.release, tests, project, invocation)?;
    if invocation.json {
        console::out_json(&serde_json::json!({ "format": 1, "bundles": published }))?;
    } else {
        for bundle in &published {
            console::out_path(&bundle.path)?;
        }
    }
    Ok(Exit::success_if(!published.is_empty()))
}

fn verify(path: &Path, json: bool) -> Result<Exit> {
    let manifest = Bundle::open(path)?.manifest;
    let (name, version, platform) = (&manifest.name, &manifest.version, &manifest.platform);
    console::status("Verified", format!("{name} {version} for {platform}: {} file(s)", manifest.files.len()));
    if json {
        console::out_json(&manifest)?;
    }
    Ok(Exit::Success)
}

/// For `ci`, whose stdout is the tests'. The bundles are judged as the build has been.
pub fn release_all(tests: TestRequest, project: &Project, invocation: &Invocation) -> Result<Exit> {
    let published = release(&Release::default(), tests, project, invocation)?;
    for bundle in &published {
        console::status("Released", bundle.path.to_string_lossy());
    }
    Ok(Exit::success_if(!published.is_empty()))
}

/// Publishes nothing if any bundle fails.
fn release(args: &Release, tests: TestRequest, project: &Project, invocation: &Invocation) -> Result<Vec<Published>> {
    interrupt::watch();
    let environment = &invocation.environment;
    let request = ReleaseRequest {
        backends: args.backends.clone(),
        baselines: args.baselines.iter().map(|path| environment.path(path)).collect(),
        version: args.version.clone(),
    };
    let host = Host { project, environment, settings: tests.prepare.clone(), progress: &console::Console };
    let drafts = Drafts::make(host, &request)?;
    let mut is_sound = true;
    for draft in &drafts.bundles {
        is_sound &= print_findings(&draft.name, &draft.findings, false)? == Exit::Success;
    }
    let archives: Vec<PathBuf> = drafts.bundles.iter().map(|draft| draft.archive.clone()).collect();
    if !is_sound || !args.no_test && !test_bundles(&archives, tests, project, invocation)? {
        // A failed case's rerun command needs its bundle, which stays in the staging folder under another name.
        let help = format!("what was staged is in {}", drafts.folder.display());
        console::error(&Error::usage("no bundle was written").help(help));
        return Ok(Vec::new());
    }
    drafts.publish(&args.output.as_ref().map_or(project.work.path(Area::Dist), |folder| environment.path(folder)))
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
    for wheel in tests.prepare.bundles.values_mut().filter_map(|bundle| bundle.wheel.as_mut()) {
        wheel.is_draft = true;
    }
    // A bundle is a Release build, and so must be whatever it is measured against.
    let suites = load_suites(project, &invocation.locator(project, tests.prepare.clone()))?;
    let mut metrics = suites.suites.iter().flat_map(|suite| &suite.tests).flat_map(|test| test.metrics.all());
    tests.prepare.variant.release |= metrics.any(|metric| metric.value.against.is_some());
    let mut store = RunStore::begin(None, Some(&project.work), DRIVERS, &console::Console)?;
    match run_tests(&tests, project, invocation, &mut store).inspect_err(|error| store.fail(error)) {
        Err(error) if error.exit == Exit::NoCases => {
            Err(error.help("no bundle was written; `dist --no-test` releases without tests"))
        }
        tested => interrupt::check().and(tested).map(|(exit, _)| exit == Exit::Success),
    }
}
