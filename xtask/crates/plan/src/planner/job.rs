//! Plans one case: its fixtures, its process, its folders and its assertions.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xtask_base::{Key, Result, files, secrets};
use xtask_check::Expectation;
use xtask_model::{BASE_VARIABLE, Case, Fixture, FixtureJob, Job, Kind, NativeTest, Remote, TestName};

use super::native::native_job;
use super::process::{Role, plan_process};
use super::scope::{CaseScope, UNKNOWN_DEVICES, device_list};
use super::{Planner, expectation, found};
use crate::conditions::Evaluator;
use crate::select::Needs;

impl<'p> Planner<'p> {
    /// The case's `%{tmp}`. Its fixtures' folders and its other files lie beside it, with extensions.
    pub fn folder_of(&self, case: &Case<'_>) -> PathBuf {
        self.run_dir.join(files::brief_name(case.id.as_str()))
    }

    /// A longer path by which people can find the case's log.
    pub(super) fn readable_path(&self, case: &Case<'_>) -> PathBuf {
        self.run_dir.join(files::escaped_name(
            &secrets::mask_id(case.native().map_or(case.name(), NativeTest::short_name)),
            case.id.as_str(),
        ))
    }

    /// A pytest test gets the folder that its node id gives, with the target and our parameters added.
    pub(super) fn collate_folder(&self, case: &Case<'_>) -> PathBuf {
        let Some(base) = self.facts.environment().get_path(BASE_VARIABLE) else {
            return self.folder_of(case).with_added_extension("collate");
        };
        let (classes, name) = match case.native() {
            None => (vec![case.suite.class.as_str()], case.name().to_owned()),
            Some(test) => {
                let own = TestName::from_node_id(&test.id)
                    .unwrap_or(TestName { classes: vec![&case.suite.class], name: &test.id });
                (own.classes, format!("{}{}", own.name, case.id.brackets()))
            }
        };
        TestName { classes, name: &name }.folder(&base, &self.manifest.collate)
    }

    pub(super) fn has_libraries(&self, libraries: &[PathBuf]) -> bool {
        !libraries.is_empty() || !self.selection.bundled.is_empty()
    }

    /// If the case has a pool, its job needs [`Planner::with_devices`] before it can run.
    pub fn job(&self, case: &Case<'p>) -> Result<Job<'p>> {
        self.job_on(case, case.devices(self.manifest).map(|_| UNKNOWN_DEVICES))
    }

    /// Fills in the devices that a case has been given.
    pub fn with_devices(&self, case: &Case<'p>, planned: &Job<'p>, slots: &[String]) -> Result<Job<'p>> {
        let devices = device_list(slots);
        // A slot's name can change what a path means, which files travel, and which fixtures are shared.
        if planned.names_slot || planned.process.is_tentative {
            return self.job_on(case, case.devices(self.manifest).map(|_| devices.as_str()));
        }
        let mut job = planned.clone();
        let session = job.native.as_mut().and_then(|native| native.session.as_mut());
        let server = session.map(|session| Arc::make_mut(&mut session.template));
        let fixtures = job.fixtures.iter_mut().map(|fixture| &mut fixture.process);
        for process in fixtures.chain(server).chain([&mut job.process]) {
            process.replace_text(UNKNOWN_DEVICES, &devices);
        }
        Ok(job)
    }

    /// The assertions for a case that has run on a device, where its roots lay below a folder. See `OnDevice`.
    pub fn assertions_on_device(&self, case: &Case<'p>, slot: &str, place: (&Remote, &str)) -> Result<Expectation> {
        self.in_scope_of_assertions(case, Some(slot), |scope| {
            expectation::plan(&CaseScope { place: Some(place), ..*scope })
        })
    }

    /// For assertions that can be filled in only once the case has run.
    pub(super) fn in_scope_of_assertions<T>(
        &self,
        case: &Case<'p>,
        devices: Option<&str>,
        plan: impl FnOnce(&CaseScope<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let (needs, tmp) = (Needs::of(case, self.manifest, self.facts)?, self.folder_of(case));
        let fixtures = needs.fixtures.iter().map(|fixture| (fixture.name.as_str(), own_folder(fixture, &tmp)));
        plan(&CaseScope {
            planner: self,
            case,
            judge: Evaluator::for_case(case, self.facts, &needs.backends).on_device(self.runs_on_device(case)?),
            has_libraries: false,
            tmp: &tmp,
            collate: &self.collate_folder(case),
            devices,
            names_slot: &Cell::new(false),
            place: None,
            fixtures: &Vec::from_iter(fixtures),
        })
    }

    fn job_on(&self, case: &Case<'p>, devices: Option<&str>) -> Result<Job<'p>> {
        let needs = Needs::of(case, self.manifest, self.facts)?;
        let tmp = self.folder_of(case);
        let collate = self.collate_folder(case);
        let judge = Evaluator::for_case(case, self.facts, &needs.backends);
        let mut libraries = needs.libraries(self.manifest, judge.facts);
        let mut artifacts = judge.facts.artifact_variables(judge.lookup.bare())?;
        let mut fixture_judge = judge;
        if let Some(native) = &needs.of_fixtures {
            fixture_judge = judge.for_fixtures(self.facts, &native.backends);
            libraries.extend(native.libraries(self.manifest, self.facts));
            artifacts.extend(self.facts.artifact_variables(fixture_judge.lookup.bare())?);
        }
        let has_libraries = self.has_libraries(&libraries);
        let scope = CaseScope {
            planner: self,
            case,
            judge,
            has_libraries,
            tmp: &tmp,
            collate: &collate,
            devices,
            names_slot: &Cell::new(false),
            place: None,
            fixtures: &[],
        };

        let mut fixtures = Vec::new();
        let (mut originals, mut copies) = (Vec::new(), Vec::new());
        for fixture in &needs.fixtures {
            let scope = CaseScope { judge: fixture_judge, ..scope };
            let own = own_folder(fixture, &tmp);
            // What it has done to a device, such as flashing it, any other case may have undone.
            let names_slot =
                fixture.recipe.mentions.iter().any(|it| matches!(it.placeholder.kind, Kind::Slot | Kind::SlotField));
            let job = if fixture.cache && self.settings.cache_fixtures && !names_slot {
                let scope = CaseScope { fixtures: &originals, ..scope };
                let expansion = plan_fixture(fixture, Path::new("%{tmp}"), &scope)?;
                let mut key = Key::ignoring(&self.run_dir);
                key.add(&[&case.suite.id, &expansion]);
                let identity = key.finish();
                let shared = self.run_dir.join(files::brief_name(&identity));
                FixtureJob { copy: Some(own.clone()), ..plan_fixture(fixture, &shared, &scope)? }
            } else {
                plan_fixture(fixture, &own, &CaseScope { fixtures: &copies, ..scope })?
            };
            originals.push((fixture.name.as_str(), job.folder.clone()));
            copies.push((fixture.name.as_str(), own));
            fixtures.push(job);
        }

        let scope = CaseScope { judge: judge.on_device(self.runs_on_device(case)?), fixtures: &copies, ..scope };
        let recipes = needs.fixtures.iter().map(|fixture| &fixture.recipe).chain([&case.test.recipe]);
        let mut mentions =
            recipes.flat_map(|recipe| &recipe.mentions).chain(case.target.iter().flat_map(|target| &target.mentions));
        let process = plan_process(&case.test.recipe, Role::Test, &scope)?;
        let packages = Vec::from_iter(scope.packages().into_iter().cloned());
        let records = packages.iter().map(|package| package.record.clone());
        Ok(Job {
            fixtures,
            native: native_job(&process, &scope),
            found: found::plan(&process, &scope)?,
            process,
            artifacts: artifacts.into_iter().map(|(_, path)| path.into()).chain(records).collect(),
            libraries,
            packages,
            expectation: expectation::plan(&scope)?,
            log: self.readable_path(case).with_added_extension("log"),
            collate: mentions.any(|mention| mention.placeholder.kind == Kind::Collate).then(|| collate.clone()),
            names_slot: scope.names_slot.get(),
        })
    }
}

/// Where a case finds a fixture, or its copy of a cached one.
fn own_folder(fixture: &Fixture, tmp: &Path) -> PathBuf {
    tmp.with_added_extension("f").join(fixture.name.as_str())
}

fn plan_fixture(fixture: &Fixture, folder: &Path, scope: &CaseScope<'_, '_>) -> Result<FixtureJob> {
    let scope = CaseScope { tmp: folder, ..*scope };
    Ok(FixtureJob {
        name: fixture.name.value.clone(),
        process: plan_process(
            &fixture.recipe,
            if fixture.cache { Role::CachedFixture } else { Role::Fixture },
            &scope,
        )?,
        teardown: fixture
            .teardown
            .as_ref()
            .map(|command| scope.words(command))
            .transpose()?
            .filter(|words| !words.is_empty()),
        folder: folder.to_owned(),
        copy: None,
    })
}
