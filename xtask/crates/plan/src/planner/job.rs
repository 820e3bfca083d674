//! Plans one case: its fixtures, its process, its folders and its assertions.

use std::path::{Path, PathBuf};

use xtask_base::{Key, Result, files, secrets};
use xtask_model::{BASE_VARIABLE, Case, Fixture, FixtureJob, Job, Kind, NativeTest, Remote, TestName};

use super::native::native_job;
use super::process::{Role, plan_process};
use super::scope::CaseScope;
use super::{Planner, Purpose, expectation};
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

    /// `slots` are the devices that the case holds.
    pub fn job(&self, case: &Case<'p>, slots: &[&str]) -> Result<Job<'p>> {
        self.job_for(Purpose::Run, case, slots, None)
    }

    /// The same, with assertions for a case that has run on a device, where its roots lay below a folder.
    pub fn job_at(&self, case: &Case<'p>, slots: &[&str], place: Option<(&Remote, &str)>) -> Result<Job<'p>> {
        self.job_for(Purpose::Run, case, slots, place)
    }

    pub(super) fn job_for(
        &self,
        purpose: Purpose,
        case: &Case<'p>,
        slots: &[&str],
        place: Option<(&Remote, &str)>,
    ) -> Result<Job<'p>> {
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
            slots,
            place,
            fixtures: &[],
        };

        let mut fixtures = Vec::new();
        let (mut originals, mut copies) = (Vec::new(), Vec::new());
        for fixture in &needs.fixtures {
            let scope = CaseScope { judge: fixture_judge, ..scope };
            let own = tmp.with_added_extension("f").join(fixture.name.as_str());
            let job = if fixture.cache && self.settings.cache_fixtures {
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
            native: native_job(&process, &scope, purpose),
            process,
            artifacts: artifacts.into_iter().map(|(_, path)| path.into()).chain(records).collect(),
            libraries,
            packages,
            expectation: expectation::plan(&scope)?,
            log: self.readable_path(case).with_added_extension("log"),
            collate: mentions.any(|mention| mention.placeholder.kind == Kind::Collate).then(|| collate.clone()),
        })
    }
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
