//! Everything that running one case takes: its fixtures, its process, its folders and its assertions.

use std::path::{Path, PathBuf};

use super::native::NativeJob;
use super::process::{Process, Role};
use super::scope::Scope;
use super::{Planner, expectation};
use crate::check::Expectation;
use crate::error::Result;
use crate::files;
use crate::load::{Fixture, Kind};
use crate::select::{Case, Judge, Needs};
use crate::tosa::{BASE_VARIABLE, TestName};

#[derive(Debug)]
pub struct Job<'p> {
    /// In the order in which they are set up.
    pub fixtures: Vec<FixtureJob>,
    pub process: Process,
    pub expectation: Expectation,
    pub log: PathBuf,
    /// `%{collate}`, when it is used.
    pub collate: Option<PathBuf>,
    /// All that its backends have built, any of which it may load.
    pub artifacts: Vec<PathBuf>,
    pub native: Option<NativeJob<'p>>,
}

#[derive(Clone, Debug)]
pub struct FixtureJob {
    pub name: String,
    pub process: Process,
    pub teardown: Option<Vec<String>>,
    /// Where it runs. For a cached one the name is a hash of its expansion, so equal expansions meet there.
    pub folder: PathBuf,
    /// For a cached one, where this case's copy goes.
    pub copy: Option<PathBuf>,
}

impl FixtureJob {
    pub fn log(&self) -> PathBuf {
        self.folder.with_added_extension("log")
    }
}

impl<'p> Planner<'p> {
    /// The case's `%{tmp}`. Its other files lie beside it, with extensions.
    pub fn folder_of(&self, case: &Case<'_>) -> PathBuf {
        self.run_dir.join(files::escaped_name(
            case.native().map_or(case.name(), |test| test.id.rsplit("::").next().unwrap_or_default()),
            &case.id,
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
                (
                    own.classes,
                    format!(
                        "{}{}",
                        own.name,
                        &case.name()[case.test.name.len()..case.name().len() - test.id.len() - 2]
                    ),
                )
            }
        };
        TestName { classes, name: &name }.folder(&base, &self.manifest.collate)
    }

    /// `slots` are the devices that the case holds.
    pub fn job(&self, case: &Case<'p>, slots: &[&str]) -> Result<Job<'p>> {
        let needs = Needs::of(case, self.manifest, self.facts)?;
        let tmp = self.folder_of(case);
        let collate = self.collate_folder(case);
        let judge = Judge::new(case, self.facts, &needs.backends);
        let scope = Scope { planner: self, judge, tmp: &tmp, collate: &collate, slots, fixtures: &[] };

        let mut fixtures = Vec::new();
        let (mut originals, mut copies) = (Vec::new(), Vec::new());
        for fixture in &needs.fixtures {
            let own = tmp.with_added_extension("fixtures").join(fixture.name.as_str());
            let job = if fixture.cache && self.settings.cache_fixtures {
                let scope = Scope { fixtures: &originals, ..scope };
                let expansion = plan_fixture(fixture, Path::new("%{tmp}"), &scope)?;
                let identity =
                    format!("{}\n{expansion:?}", case.suite.id).replace(&*self.run_dir.to_string_lossy(), "");
                let shared = self.run_dir.join("fixtures").join(files::escaped_name(&fixture.name, &identity));
                FixtureJob { copy: Some(own.clone()), ..plan_fixture(fixture, &shared, &scope)? }
            } else {
                plan_fixture(fixture, &own, &Scope { fixtures: &copies, ..scope })?
            };
            originals.push((fixture.name.as_str(), job.folder.clone()));
            copies.push((fixture.name.as_str(), own));
            fixtures.push(job);
        }

        let scope = Scope { fixtures: &copies, ..scope };
        let recipes = needs.fixtures.iter().map(|fixture| &fixture.recipe).chain([&case.test.recipe]);
        let mut mentions =
            recipes.flat_map(|recipe| &recipe.mentions).chain(case.target.iter().flat_map(|target| &target.mentions));
        let process = Process::plan(&case.test.recipe, Role::Test, &scope)?;
        Ok(Job {
            fixtures,
            native: super::native::job(&process, &scope),
            process,
            artifacts: self.facts.artifact_variables(judge.among())?.into_iter().map(|(_, path)| path.into()).collect(),
            expectation: expectation::plan(&scope)?,
            log: tmp.with_added_extension("log"),
            collate: mentions.any(|mention| mention.placeholder.kind == Kind::Collate).then(|| collate.clone()),
        })
    }
}

fn plan_fixture(fixture: &Fixture, folder: &Path, scope: &Scope<'_, '_>) -> Result<FixtureJob> {
    let scope = Scope { tmp: folder, ..*scope };
    Ok(FixtureJob {
        name: fixture.name.value.clone(),
        process: Process::plan(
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
