//! The processes that list and run the tests of a suite that exists already.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Planner;
use super::process::{Process, Role, scaled_timeout};
use super::scope::Scope;
use crate::error::Result;
use crate::files;
use crate::load::{Isolation, Kind, Native, Placeholder, Values};
use crate::native::{Driver, NativeTest, Setup, pytest};
use crate::select::{Case, Judge, Needs, Origin, usable_slots};

/// Importing a framework takes its time, however quick each test is meant to be.
const LEAST_STARTUP_SECONDS: f64 = 30.0;
const USUAL_STARTUP_SECONDS: f64 = 300.0;
const BUILD_SECONDS: f64 = 4.0 * 3600.0;

/// How to list one suite's tests.
#[derive(Debug)]
pub struct ListingJob {
    pub id: String,
    pub driver: &'static dyn Driver,
    pub process: Process,
    /// The job's files lie beside this path, with extensions.
    pub folder: PathBuf,
    pub server: Option<ListingServer>,
}

/// For a suite whose listing process could go on to run its tests.
#[derive(Debug)]
pub struct ListingServer {
    /// As in [`SessionJob`].
    pub template: Process,
    /// The files and folders whose tests may run side by side.
    pub parallel_paths: Vec<PathBuf>,
}

/// What a case has for being part of such a suite.
#[derive(Debug)]
pub struct NativeJob<'p> {
    pub driver: &'static dyn Driver,
    pub test: &'p NativeTest,
    pub report: PathBuf,
    pub session: Option<SessionJob<'p>>,
}

/// For a runner that serves many tests from one process.
#[derive(Debug)]
pub struct SessionJob<'p> {
    pub suite: &'p str,
    pub test: &'p NativeTest,
    pub isolation: Isolation,
    /// The process to start, with [`SessionJob::OWN_FOLDER`] for the case's folder. Equal ones serve each other's cases.
    pub template: Process,
    /// For starting and ending it. A test with a `timeout` of its own is no reason for another process.
    pub patience: Duration,
    /// The variables that differ from case to case, which are set just before each.
    pub own_env: Vec<(String, String)>,
}

impl SessionJob<'_> {
    pub const OWN_FOLDER: &'static str = "/%{own}";
}

pub fn report_path(folder: &Path) -> PathBuf {
    folder.with_added_extension("report.json")
}

impl<'p> Planner<'p> {
    /// `case` stands for the suite. Its fixtures are not set up, and it holds no device.
    pub fn listing(&self, case: &Case<'p>) -> Result<Option<ListingJob>> {
        let Some(native) = case.test.recipe.native() else { return Ok(None) };
        let needs = Needs::of(case, self.manifest, self.facts)?;
        let folder = self.folder_of(case);
        let pool = case
            .devices(self.manifest)
            .map(|(pool, cards)| usable_slots(pool, self.facts).map(|slots| (slots, cards)))
            .transpose()?;
        let fixtures: Vec<_> =
            needs.fixtures.iter().map(|fixture| (fixture.name.as_str(), folder.join(fixture.name.as_str()))).collect();
        let scope = Scope {
            planner: self,
            judge: Judge::new(case, self.facts, &needs.backends),
            tmp: &folder,
            collate: &folder,
            slots: pool.as_ref().and_then(|(slots, cards)| slots.get(..*cards)).unwrap_or_default(),
            fixtures: &fixtures,
        };
        let mut process = Process::plan(&case.test.recipe, Role::Test, &scope)?;
        // A process that is started before the run can have no device, fixture or folder of the run's.
        let stands_alone = pool.is_none() && fixtures.is_empty() && process.stage.is_none();
        let server = if stands_alone { listing_server(native, &process, &scope)? } else { None };
        process.tmp = Some(folder.clone());
        process.timeout = if native.driver.builds_while_listing() {
            Duration::from_secs_f64(BUILD_SECONDS)
        } else {
            startup_timeout(&scope)
        };
        Ok(Some(ListingJob { id: case.id.clone(), driver: native.driver, process, folder, server }))
    }
}

fn listing_server(native: &Native, process: &Process, scope: &Scope<'_, '_>) -> Result<Option<ListingServer>> {
    let Some(isolation @ (Isolation::Session | Isolation::Fork)) = native.isolation else { return Ok(None) };
    let template = session_template(process, isolation, scope);
    let mut as_listed = Process { timeout: Duration::ZERO, inputs: Vec::new(), ..process.clone() };
    as_listed.env.remove(pytest::LISTING_VARIABLE);
    let case = scope.judge.case;
    let mut parallel_paths = Vec::new();
    if !case.test.serial && case.test.threads <= 1 {
        for subject in native.subjects.active(&scope.judge)? {
            parallel_paths.push(files::resolve(&case.suite.folder, subject.fill(scope)?));
        }
    }
    Ok((template == as_listed).then_some(ListingServer { template, parallel_paths }))
}

fn startup_timeout(scope: &Scope<'_, '_>) -> Duration {
    let own = scope.judge.case.test.recipe.timeout;
    let seconds = own.map_or(USUAL_STARTUP_SECONDS, |timeout| timeout.as_secs_f64().max(LEAST_STARTUP_SECONDS));
    scaled_timeout(seconds, scope.planner.settings.timeout_scale)
}

/// Gives `process` its command: the case's test, or the listing if the case stands for the suite.
pub fn complete(native: &Native, scope: &Scope<'_, '_>, process: &mut Process) -> Result<()> {
    let (judge, planner) = (&scope.judge, scope.planner);
    let case = judge.case;
    let folder = process.stage.as_ref().map_or(case.suite.folder.clone(), |stage| stage.mirror_of(&case.suite.folder));
    let staged = |subject: String| match &process.stage {
        Some(stage)
            if Path::new(&subject).starts_with(&stage.folder)
                && !Path::new(&subject).starts_with(&planner.work_dir) =>
        {
            stage.mirror_of(subject.as_ref()).display().to_string()
        }
        _ => subject,
    };
    let subjects = native.subjects.active(judge)?.into_iter().map(|subject| subject.fill(scope).map(staged));
    let mut args = native.args.as_ref().map(|args| scope.words(args)).transpose()?.unwrap_or_default();
    if native.args.is_none() {
        args.extend_from_slice(&planner.settings.args);
    }
    let setup = Setup {
        subjects: subjects.collect::<Result<_>>()?,
        args,
        python: python(native, scope)?,
        folder: &folder,
        report: &report_path(scope.tmp),
        work_dir: &planner.work_dir,
        seed: planner.settings.seed,
        has_timeout: case.test.recipe.timeout.is_some(),
        timeout_scale: planner.settings.timeout_scale,
        facts: planner.facts,
    };
    if setup.subjects.is_empty() {
        return Err(case.test.name.span.error("its conditions leave nothing to run"));
    }
    for (variable, path) in planner.facts.artifact_variables(judge.among())? {
        process.env.entry(variable).or_insert(path);
    }
    // Old suites call `python`, `pytest` and `cmake` by their bare names.
    let interpreter_folder =
        Path::new(&setup.python).parent().filter(|folder| folder.is_absolute()).map(Path::to_owned);
    process.prepend_to("PATH", interpreter_folder.into_iter().chain(planner.facts.own_cmake_folder()), planner.facts);
    match case.native() {
        Some(test) => native.driver.plan_test(test, &setup, process),
        None => native.driver.plan_listing(&setup, process),
    }
}

/// The test's `python`, else that of the first Python SDK that it uses, else `python3`.
fn python(native: &Native, scope: &Scope<'_, '_>) -> Result<String> {
    let case = scope.judge.case;
    if let Some(python) = &native.python {
        let program = python.fill(scope)?;
        return Ok(if program.contains('/') {
            files::resolve(python.span.folder(), program).display().to_string()
        } else {
            program
        });
    }
    let used = case.test.recipe.uses.active(&scope.judge)?;
    let mut sdks = used.into_iter().filter_map(|name| scope.planner.manifest.sdks.get(name));
    match sdks.find(|sdk| native.isolation.is_some() && (sdk.python.is_some() || !sdk.pip.is_empty())) {
        Some(sdk) => scope.value(&Placeholder::new(Kind::Python, sdk.name.as_str()), &case.test.name.span),
        None => Ok("python3".to_owned()),
    }
}

pub fn job<'p>(process: &Process, scope: &Scope<'_, 'p>) -> Option<NativeJob<'p>> {
    let case = scope.judge.case;
    let (native, Origin::Native { suite, test }) = (case.test.recipe.native()?, case.origin) else { return None };
    let session = native.isolation.map(|isolation| {
        let own_paths = own_paths(scope);
        let is_own = |(name, value): &(&String, &String)| {
            own_paths.iter().any(|path| value.contains(path)) || name.starts_with("XTASK_PARAM_")
        };
        let own_env = process.env.iter().filter(is_own).map(|(name, value)| (name.clone(), value.clone())).collect();
        let (template, patience) = (session_template(process, isolation, scope), startup_timeout(scope));
        SessionJob { suite, test, isolation, template, patience, own_env }
    });
    Some(NativeJob { driver: native.driver, test, report: report_path(scope.tmp), session })
}

fn own_paths(scope: &Scope<'_, '_>) -> [String; 2] {
    [scope.collate, scope.tmp].map(|path| path.display().to_string())
}

/// `process` less all that belongs to one of its suite's tests.
fn session_template(process: &Process, isolation: Isolation, scope: &Scope<'_, '_>) -> Process {
    let mut template =
        Process { tmp: None, files: Vec::new(), timeout: Duration::ZERO, inputs: Vec::new(), ..process.clone() };
    template.env.remove(pytest::TEST_VARIABLE);
    template.env.remove(pytest::LISTING_VARIABLE);
    if isolation != Isolation::Process {
        template.env.retain(|name, _| {
            !["XTASK_TMP", "XTASK_COLLATE", "XTASK_FIXTURE_"].iter().any(|own| name.starts_with(own))
        });
        for (name, _) in scope.judge.case.native().iter().flat_map(|test| &test.params) {
            template.env.remove(&Placeholder::new(Kind::Param, name).variable());
        }
        own_paths(scope).iter().for_each(|path| template.move_folder(path, SessionJob::OWN_FOLDER));
    }
    if let Some(stage) = template.stage.as_ref().filter(|stage| !template.cwd.starts_with(&stage.mirror)) {
        // pytest's ids depend on where it starts.
        template.cwd = stage.mirror_of(&stage.folder);
    }
    template
}
