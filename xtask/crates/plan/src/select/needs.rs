//! What a case names: backends to build, SDKs to require and fixtures to set up.

use std::collections::BTreeSet;
use std::path::PathBuf;

use xtask_base::Result;
use xtask_model::{Backend, Case, Condition, Facts, Fixture, Kind, Manifest, Mention, Package, Recipe, Suite};

use crate::conditions::{Evaluator, add_once};

/// A backend, after the platform that it is built for unless that is the run's own.
pub type Build<'p> = (Option<&'p str>, &'p str);

#[derive(Debug, Default)]
pub struct Needs<'p> {
    /// The target's platform, unless that is the run's own.
    platform: Option<&'p str>,
    /// With such a platform, what the fixtures need: they run here, and so get the run's own builds.
    pub of_fixtures: Option<Box<Needs<'p>>>,
    /// Whether these are those needs. A fixture's `%{image.N}` is the platform's, and so none of them.
    is_of_fixtures: bool,
    pub backends: Vec<&'p str>,
    pub sdks: Vec<&'p str>,
    /// Each one comes after those that it needs.
    pub fixtures: Vec<&'p Fixture>,
    /// Whether it names a CMake target without saying whose.
    has_bare_artifact: bool,
    /// Libraries that are built only so that `lib(…)` can be answered.
    judged_libraries: Vec<&'p str>,
}

/// What the names in a case's recipes are looked up in, and its conditions judged by.
#[derive(Clone, Copy)]
struct Lookup<'p, 'e> {
    manifest: &'p Manifest,
    suite: &'p Suite,
    judge: Evaluator<'e>,
}

impl<'p> Needs<'p> {
    pub fn of(case: &Case<'p>, manifest: &'p Manifest, facts: &dyn Facts) -> Result<Needs<'p>> {
        let judge = Evaluator::for_case(case, facts, &[]);
        let lookup = Lookup { manifest, suite: case.suite, judge };
        let platform = case.target.and_then(|target| target.platform.as_ref()).map(|name| name.as_str());
        let platform = platform.filter(|name| facts.for_platform(name).is_some());
        let mut needs = Needs { platform, backends: case.backend().into_iter().collect(), ..Needs::default() };
        if let Some(target) = case.target {
            needs.add_mentions(&target.mentions, lookup)?;
            needs.judged_libraries.extend(target.judged_libraries.iter().map(String::as_str));
        }
        needs.add_recipe(&case.test.recipe, lookup)?;
        if manifest.has_packages {
            needs.add_packages(case, manifest, judge.facts)?;
        }
        if platform.is_some() && !needs.fixtures.is_empty() {
            let native = needs.of_native_fixtures(case, Lookup { judge: judge.for_fixtures(facts, &[]), ..lookup })?;
            needs.fixtures.clone_from(&native.fixtures);
            let mentions = native.fixtures.iter().flat_map(|fixture| &fixture.recipe.mentions);
            for image in mentions.filter(|mention| mention.placeholder.kind == Kind::Image) {
                needs.add_mentions(std::slice::from_ref(image), lookup)?;
            }
            needs.of_fixtures = Some(Box::new(native));
        }
        Ok(needs)
    }

    /// An SDK comes with the packages that are installed into it, unless the case has chosen among them.
    fn add_packages(&mut self, case: &Case<'_>, manifest: &'p Manifest, facts: &dyn Facts) -> Result<()> {
        for sdk in &self.sdks {
            let packages = || manifest.backends.iter().filter(|backend| backend.install_into() == Some(sdk));
            if packages().any(|package| self.backends.contains(&package.name.as_str())) {
                continue;
            }
            let mut added: Vec<&Backend> = Vec::new();
            for package in packages() {
                if facts.backend_absence(&package.name)?.is_some() {
                    continue;
                }
                if let Some(twin) = added.iter().find(|other| other.source.value == package.source.value) {
                    let message =
                        format!("the SDK `{sdk}` has this package twice: as `{}` and as `{}`", twin.name, package.name);
                    let error = case.test.name.span.error(message);
                    return Err(error.help("name one of them in `uses`, or give the test `targets`"));
                }
                added.push(package);
            }
            self.backends.extend(added.iter().map(|package| package.name.as_str()));
        }
        Ok(())
    }

    /// No more is built natively than the fixtures name, since the target's backend may build only for its platform.
    fn of_native_fixtures(&self, case: &Case<'p>, lookup: Lookup<'p, '_>) -> Result<Needs<'p>> {
        let mut native = Needs { is_of_fixtures: true, ..Needs::default() };
        for fixture in &self.fixtures {
            native.add_fixture(fixture, lookup)?;
        }
        let of_target = case.target.map_or(&[][..], |target| &target.mentions);
        native.add_mentions(of_target, lookup)?;
        if native.has_bare_artifact && native.backends.is_empty() {
            let is_alone = self.backends.len() == 1;
            native.backends.extend(self.backends.iter().filter(|name| is_alone || Some(**name) != case.backend()));
        }
        let mut mentions = native.fixtures.iter().flat_map(|fixture| &fixture.recipe.mentions).chain(of_target);
        if let Some(own) = case.backend()
            && mentions.any(|it| it.placeholder.kind == Kind::Plugin)
        {
            add_once(&mut native.backends, own);
        }
        Ok(native)
    }

    fn add_fixture(&mut self, fixture: &'p Fixture, lookup: Lookup<'p, '_>) -> Result<()> {
        if !self.fixtures.iter().any(|known| known.name.value == fixture.name.value) {
            if self.platform.is_none() {
                self.add_recipe(&fixture.recipe, lookup)?;
            }
            self.fixtures.push(fixture);
        }
        Ok(())
    }

    fn add_recipe(&mut self, recipe: &'p Recipe, lookup: Lookup<'p, '_>) -> Result<()> {
        for name in recipe.uses.active(&lookup.judge)? {
            if lookup.manifest.backends.get(name).is_some() {
                add_once(&mut self.backends, name);
            }
            if lookup.manifest.sdks.get(name).is_some() {
                add_once(&mut self.sdks, name);
            }
        }
        self.judged_libraries.extend(recipe.judged_libraries.iter().map(String::as_str));
        self.add_mentions(&recipe.mentions, lookup)
    }

    fn add_mentions(&mut self, mentions: &'p [Mention], lookup: Lookup<'p, '_>) -> Result<()> {
        let Lookup { manifest, suite, judge } = lookup;
        for Mention { placeholder, when, .. } in mentions {
            if !judge.allows(when.as_ref())? {
                continue;
            }
            let name = placeholder.name.as_str();
            match placeholder.kind {
                Kind::Sdk | Kind::Python => add_once(&mut self.sdks, name),
                Kind::Image if self.is_of_fixtures => {}
                Kind::Build | Kind::Lib | Kind::Exe | Kind::Image => {
                    for backend in manifest.backends_behind(placeholder.kind, name) {
                        add_once(&mut self.backends, backend);
                    }
                    self.has_bare_artifact |= is_bare_artifact(placeholder.kind, name, manifest);
                }
                Kind::Fixture => self.add_fixture(suite.fixtures.find("fixture", name)?, lookup)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether building for this case would build one of `backends`.
    pub fn reaches(&self, backends: &[String], manifest: &'p Manifest) -> bool {
        let mut builds = BTreeSet::new();
        self.add_builds(None, manifest, &mut builds);
        let mut built = builds.into_iter().filter(|(platform, _)| platform.is_none()).map(|(_, name)| name).collect();
        add_dependencies(&mut built, manifest);
        backends.iter().any(|backend| built.contains(backend.as_str()))
    }

    /// The shared and module libraries of the backends that it uses, once those are built.
    pub fn libraries(&self, manifest: &'p Manifest, facts: &dyn Facts) -> Vec<PathBuf> {
        let mut used = BTreeSet::from_iter(self.backends.iter().copied());
        if self.has_bare_artifact && used.is_empty() {
            used.extend(manifest.backends.iter().map(|backend| backend.name.as_str()));
        }
        add_dependencies(&mut used, manifest);
        let artifacts = used.into_iter().filter_map(|backend| facts.artifacts(backend)).flatten();
        artifacts.filter(|artifact| artifact.kind.is_loadable()).map(|library| library.path.clone()).collect()
    }

    /// Adds what has to be built for this case, and to answer the `lib(…)` of `-E` for it.
    pub fn add_builds(&self, filter: Option<&'p Condition>, manifest: &'p Manifest, all: &mut BTreeSet<Build<'p>>) {
        let mut builds = Vec::new();
        let shared = filter.into_iter().chain(&manifest.marks.hardware_present).flat_map(Condition::libraries);
        let mut has_bare_artifact = self.has_bare_artifact;
        for library in self.judged_libraries.iter().copied().chain(shared) {
            builds.extend(manifest.backends_behind(Kind::Lib, library));
            has_bare_artifact |= is_bare_artifact(Kind::Lib, library, manifest);
        }
        builds.extend(&self.backends);
        if has_bare_artifact && self.backends.is_empty() {
            builds.extend(manifest.backends.iter().map(|backend| backend.name.as_str()));
        }
        all.extend(builds.into_iter().map(|backend| (self.platform, backend)));
        if let Some(native) = &self.of_fixtures {
            native.add_builds(None, manifest, all);
        }
    }
}

/// The Python packages among `backends` and their dependencies, once those are built. The named ones come first.
pub fn packages_of<'f>(backends: &[&str], manifest: &Manifest, facts: &'f dyn Facts) -> Vec<&'f Package> {
    if !manifest.has_packages {
        return Vec::new();
    }
    let mut used = BTreeSet::from_iter(backends.iter().copied());
    add_dependencies(&mut used, manifest);
    let dependencies = used.into_iter().filter(|name| !backends.contains(name));
    backends.iter().copied().chain(dependencies).filter_map(|backend| facts.package(backend)).collect()
}

fn is_bare_artifact(kind: Kind, name: &str, manifest: &Manifest) -> bool {
    let is_program = matches!(kind, Kind::Exe | Kind::Image);
    !name.contains(':') && (is_program || kind == Kind::Lib && manifest.libraries.get(name).is_none())
}

fn add_dependencies<'p>(backends: &mut BTreeSet<&'p str>, manifest: &'p Manifest) {
    let mut pending = Vec::from_iter(backends.iter().copied());
    while let Some(backend) = pending.pop().and_then(|name| manifest.backends.get(name)) {
        pending.extend(backend.depends.all().map(|name| name.as_str()).filter(|name| backends.insert(name)));
    }
}
