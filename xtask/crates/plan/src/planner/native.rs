//! The processes that list and run the tests of a suite that exists already.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use xtask_base::{Result, files};
use xtask_model::{
    Case, Isolation, Kind, ListingJob, ListingServer, Native, NativeJob, Origin, Placeholder, Process, Server,
    SessionJob, Setup, Stage, report_path, scaled_timeout,
};

use super::Planner;
use super::process::{Role, plan_process};
use super::scope::{CaseScope, device_list};
use crate::conditions::Evaluator;
use crate::select::Needs;

/// Importing a framework takes its time, however quick each test is meant to be.
const LEAST_STARTUP_SECONDS: f64 = 30.0;
const USUAL_STARTUP_SECONDS: f64 = 300.0;
const BUILD_SECONDS: f64 = 4.0 * 3600.0;

impl<'p> Planner<'p> {
    /// `case` stands for the suite. Its fixtures are not set up, and it holds no device.
    pub fn listing(&self, case: &Case<'p>) -> Result<Option<ListingJob>> {
        let (Some(native), None) = (case.test.recipe.native(), case.awaited_rows()) else { return Ok(None) };
        let needs = Needs::of(case, self.manifest, self.facts)?;
        let folder = self.readable_path(case);
        let pool = case.devices(self.manifest);
        let mut first_devices = None;
        if let Some((pool, cards)) = pool {
            let slots = self.facts.slots(pool)?;
            first_devices = Some(device_list(&slots[..cards.min(slots.len())]));
        }
        let judge = Evaluator::for_case(case, self.facts, &needs.backends).on_device(self.runs_on_device(case)?);
        let fixtures: Vec<_> =
            needs.fixtures.iter().map(|fixture| (fixture.name.as_str(), folder.join(fixture.name.as_str()))).collect();
        let scope = CaseScope {
            planner: self,
            case,
            judge,
            has_libraries: self.has_libraries(&needs.libraries(self.manifest, judge.facts)),
            tmp: &folder,
            collate: &folder,
            devices: first_devices.as_deref(),
            names_slot: &Cell::new(false),
            place: None,
            fixtures: &fixtures,
        };
        let mut process = plan_process(&case.test.recipe, Role::Test, &scope)?;
        // A process that is started before the run can have no device, fixture or folder of the run's.
        let stands_alone = pool.is_none() && fixtures.is_empty() && process.stage.is_none();
        let server = if stands_alone { listing_server(native, &process, &scope)? } else { None };
        process.tmp = Some(folder.clone());
        process.timeout = if native.driver.builds_while_listing() {
            Duration::from_secs_f64(BUILD_SECONDS)
        } else {
            startup_timeout(&scope)
        };
        let devices = match pool {
            Some((pool, _)) if process.remote.is_some() => self.devices(pool)?,
            _ => Vec::new(),
        };
        Ok(Some(ListingJob {
            id: case.id.to_string(),
            driver: native.driver.clone(),
            process,
            folder,
            server,
            devices,
        }))
    }
}

fn listing_server(native: &Native, process: &Process, scope: &CaseScope<'_, '_>) -> Result<Option<ListingServer>> {
    let Some(server) =
        native.driver.server().filter(|server| server.isolation() != Isolation::Process && !server.measures())
    else {
        return Ok(None);
    };
    let template = session_template(process, server, scope);
    let as_listed = without_request(process, server);
    let case = scope.case;
    let mut parallel_paths = Vec::new();
    if !case.test.serial && case.test.threads <= 1 {
        for subject in native.subjects.active(&scope.judge)? {
            parallel_paths.push(files::resolve(&case.suite.folder, subject.fill(scope)?));
        }
    }
    Ok((template == as_listed).then_some(ListingServer { template, parallel_paths }))
}

pub(super) fn startup_timeout(scope: &CaseScope<'_, '_>) -> Duration {
    let own = scope.case.test.recipe.timeout;
    let seconds = own.map_or(USUAL_STARTUP_SECONDS, |timeout| timeout.as_secs_f64().max(LEAST_STARTUP_SECONDS));
    scaled_timeout(seconds, scope.planner.settings.timeout_scale)
}

/// Gives `process` its command: the case's test, or the listing if the case stands for the suite.
pub fn add_driver_command(native: &Native, scope: &CaseScope<'_, '_>, process: &mut Process) -> Result<()> {
    let (case, planner) = (scope.case, scope.planner);
    let folder = process.stage.as_ref().map_or(case.suite.folder.clone(), |stage| stage.mirror_of(&case.suite.folder));
    let setup = Setup {
        subjects: subjects(native, scope, process.stage.as_ref())?,
        args: match &native.args {
            Some(args) => scope.words(args)?,
            None => planner.settings.args.clone(),
        },
        sdks: scope.sdks_used_by(&case.test.recipe)?,
        backends: scope.judge.lookup,
        tmp: scope.tmp,
        values: scope,
        folder: &folder,
        report: &report_path(scope.tmp),
        work: planner.work,
        seed: planner.settings.seed,
        is_serial: case.test.serial,
        has_timeout: case.test.recipe.timeout.is_some(),
        timeout_scale: planner.settings.timeout_scale,
        facts: scope.judge.facts,
    };
    if setup.subjects.is_empty() {
        return Err(case.test.name.span.error("its conditions leave nothing to run"));
    }
    for (variable, path) in setup.facts.artifact_variables(scope.judge.lookup)? {
        process.env.entry(variable).or_insert(path);
    }
    // Old suites call `cmake` by its bare name.
    if !scope.is_on_device() {
        process.prepend_to("PATH", setup.facts.own_cmake_folder().as_slice(), planner.facts.environment());
    }
    match case.native() {
        Some(test) => native.driver.plan_test(test, &setup, process),
        None => native.driver.plan_listing(&setup, process),
    }
}

/// The value of the driver's key. A path in the suite's folder leads into the mirror, if there is one.
fn subjects(native: &Native, scope: &CaseScope<'_, '_>, stage: Option<&Stage>) -> Result<Vec<String>> {
    let mut subjects = Vec::new();
    for subject in native.subjects.active(&scope.judge)? {
        let subject = subject.fill(scope)?;
        let path = Path::new(&subject);
        subjects.push(match stage {
            Some(stage) if path.starts_with(&stage.folder) && !scope.planner.work.contains(path) => {
                stage.mirror_of(path).display().to_string()
            }
            _ => subject,
        });
    }
    Ok(subjects)
}

pub fn native_job<'p>(process: &Process, scope: &CaseScope<'_, 'p>) -> Option<NativeJob<'p>> {
    let case = scope.case;
    let (native, Origin::Native { suite, test }) = (case.test.recipe.native()?, case.origin) else { return None };
    let session = native.driver.server().map(|server| {
        let own_paths = own_paths(scope);
        let is_own = |(name, value): &(&String, &String)| {
            own_paths.iter().any(|path| value.contains(path)) || name.starts_with("XTASK_PARAM_")
        };
        let own_env = process.env.iter().filter(is_own).map(|(name, value)| (name.clone(), value.clone())).collect();
        let (template, patience) = (Arc::new(session_template(process, server, scope)), startup_timeout(scope));
        SessionJob { suite, test, server, template, patience, own_env }
    });
    Some(NativeJob { driver: &*native.driver, test, report: report_path(scope.tmp), session })
}

fn own_paths(scope: &CaseScope<'_, '_>) -> [String; 2] {
    [scope.collate, scope.tmp].map(files::path_text)
}

/// `process` less all that belongs to one of its suite's tests.
fn session_template(process: &Process, server: &dyn Server, scope: &CaseScope<'_, '_>) -> Process {
    let mut template = Process { tmp: None, makes_tmp: false, files: Vec::new(), ..without_request(process, server) };
    if server.isolation() != Isolation::Process {
        template.env.retain(|name, _| {
            !["XTASK_TMP", "XTASK_COLLATE", "XTASK_FIXTURE_"].iter().any(|own| name.starts_with(own))
        });
        for (name, _) in scope.case.native().iter().flat_map(|test| &test.params) {
            template.env.remove(&Placeholder::new(Kind::Param, name).variable());
        }
        for path in &own_paths(scope) {
            template.replace_text(path, SessionJob::OWN_FOLDER);
        }
    }
    if let Some(stage) = template.stage.as_ref().filter(|stage| !template.cwd.starts_with(&stage.mirror)) {
        // Its tests' ids may depend on where it starts.
        template.cwd = stage.mirror_of(&stage.folder);
    }
    template
}

/// `process` less what only says what to do this time, and for how long.
fn without_request(process: &Process, server: &dyn Server) -> Process {
    let mut bare = Process { timeout: Duration::ZERO, inputs: Vec::new(), declares_inputs: false, ..process.clone() };
    for variable in server.request_variables() {
        bare.env.remove(*variable);
    }
    bare
}
