//! A test's or fixture's recipe as exact commands, environment and files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::scope::Scope;
use super::{Facts, Stage};
use crate::error::Result;
use crate::files;
use crate::load::{Action, Holds, Kind, Map, Mention, Placeholder, Recipe, Template, Values};
use crate::tosa::BASE_VARIABLE;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
const REDUCED_VARIABLE: &str = "XTASK_REDUCED";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub steps: Vec<Vec<String>>,
    /// A shell reports a child's signal as an exit code.
    pub is_script: bool,
    /// What is laid over the caller's environment.
    pub env: BTreeMap<String, String>,
    /// What is taken out of it.
    pub unset: Vec<String>,
    pub cwd: PathBuf,
    /// `%{tmp}`, when it is used.
    pub tmp: Option<PathBuf>,
    /// Other folders that have to exist.
    pub folders: Vec<PathBuf>,
    pub files: Vec<(PathBuf, String)>,
    pub timeout: Duration,
    pub stage: Option<Stage>,
    /// Globs, each with the folder that it starts from.
    pub inputs: Vec<(PathBuf, String)>,
    /// It cannot start while one of these is missing.
    pub required_files: Vec<PathBuf>,
    /// Why it cannot start at all.
    pub obstacle: Option<String>,
}

/// Whose recipe it is decides how much of the case it sees.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Test,
    Fixture,
    /// It serves many cases, so it sees only what it mentions.
    CachedFixture,
}

/// Whether a variable is one that this tool sets for cases. One inherited from an outer run must not leak into ours.
pub fn is_case_variable(name: &str) -> bool {
    // XTASK_PYTHON_* is also an input: it names an SDK's interpreter.
    name == REDUCED_VARIABLE
        || Placeholder::from_variable(name).is_some_and(|placeholder| placeholder.kind != Kind::Python)
}

impl Process {
    pub fn plan(recipe: &Recipe, role: Role, scope: &Scope<'_, '_>) -> Result<Process> {
        let judge = &scope.judge;
        let own = active_mentions(&recipe.mentions, scope)?;
        let sees_target = role != Role::CachedFixture || own.iter().any(|mention| mention.placeholder.needs_target());
        let target = judge.case.target.filter(|_| sees_target);
        let of_target = active_mentions(target.map_or(&[], |target| &target.mentions), scope)?;
        let mentions = |kind| own.iter().chain(&of_target).any(|mention| mention.placeholder.kind == kind);

        let stage = Stage::plan(&recipe.stage, scope)?;
        let folder = &judge.case.suite.folder;
        let cwd = recipe
            .cwd
            .as_ref()
            .map(|cwd| cwd.fill(scope).map(|path| files::resolve(cwd.span.folder(), path)))
            .transpose()?;
        let cwd = cwd.unwrap_or_else(|| folder.clone());
        let mut process = Process {
            is_script: matches!(recipe.action, Action::Script(_)),
            cwd: stage
                .as_ref()
                .filter(|_| cwd.starts_with(folder) && !cwd.starts_with(&scope.planner.work_dir))
                .map_or(cwd.clone(), |stage| stage.mirror_of(&cwd)),
            stage,
            tmp: (role != Role::Test || mentions(Kind::Tmp) || !recipe.files.is_empty()).then(|| scope.tmp.to_owned()),
            timeout: scaled_timeout(
                recipe.timeout.unwrap_or(DEFAULT_TIMEOUT).as_secs_f64(),
                scope.planner.settings.timeout_scale,
            ),
            ..Process::default()
        };
        for (name, contents) in recipe.files.active(judge)? {
            let path = name.fill(scope)?;
            if !files::stays_inside(Path::new(&path)) {
                return Err(name
                    .span
                    .error(format!("the file `{path}` would not be inside %{{tmp}}"))
                    .help("use a relative path without `..`"));
            }
            process.files.push((scope.tmp.join(path), contents.fill(scope)?));
        }
        for glob in recipe.inputs.active(judge)? {
            process.inputs.push((glob.span.folder().to_owned(), glob.fill(scope)?));
        }
        process.export_standard(role, scope)?;
        // A collected test's own parameters are not known while its suite is being listed.
        let is_exported = |kind| kind != Kind::Env && (kind != Kind::Param || recipe.native().is_none());
        for mention in own.iter().filter(|mention| is_exported(mention.placeholder.kind)) {
            let value = scope.value(&mention.placeholder, &mention.span);
            let value = value.map_err(|error| error.at(&mention.span.find(&mention.placeholder.to_string())))?;
            process.env.insert(mention.placeholder.variable(), value);
        }
        if mentions(Kind::Datasets) {
            process
                .folders
                .push(scope.value(&Placeholder::new(Kind::Datasets, ""), &judge.case.test.name.span)?.into());
        }
        target.iter().map(|target| &target.env).chain([&recipe.env]).try_for_each(|env| process.export(env, scope))?;
        if let Some((pool, _)) =
            judge.case.devices(scope.planner.manifest).filter(|_| role != Role::CachedFixture || mentions(Kind::Slot))
        {
            process.env.extend(pool.env.clone().map(|variable| (variable, scope.devices())));
        }
        process.put_sdks_on_path(recipe, role, scope)?;
        process.add_commands(&recipe.action, scope)?;
        process.prepend_to("LD_LIBRARY_PATH", scope.planner.facts.bundled_library_folders(), scope.planner.facts);
        let is_listing_here = judge.case.stands_for_suite()
            && recipe.native().is_some_and(|native| native.driver.lists_without_launcher());
        if role == Role::Test && !mentions(Kind::Launcher) && !is_listing_here {
            let launcher = scope.launcher()?;
            process.steps.iter_mut().for_each(|step| drop(step.splice(..0, launcher.iter().cloned())));
        }
        Ok(process)
    }

    fn add_commands(&mut self, action: &Action, scope: &Scope<'_, '_>) -> Result<()> {
        self.steps = match action {
            Action::Native(native) => return super::native::complete(native, scope, self),
            Action::Steps(steps) => {
                steps.active(&scope.judge)?.into_iter().map(|step| scope.words(step)).collect::<Result<_>>()?
            }
            Action::Script(script) => {
                let shell = ["bash", "-eo", "pipefail", "-c", script, "script"].map(str::to_owned);
                vec![[&shell[..], &scope.planner.settings.args].concat()]
            }
        };
        if self.steps.is_empty() || self.steps.iter().any(Vec::is_empty) {
            let error = scope.judge.case.test.name.span.error("its conditions leave nothing to run");
            return Err(error.help("use `select` or `skip_if` to leave a case out"));
        }
        Ok(())
    }

    /// Replaces a folder's path wherever it stands in the command, the environment or the working folder.
    pub fn move_folder(&mut self, from: &str, to: &str) {
        self.steps.iter_mut().flatten().chain(self.env.values_mut()).for_each(|text| *text = text.replace(from, to));
        self.cwd = self.cwd.to_string_lossy().replace(from, to).into();
    }

    /// Puts `folders` first in a variable such as PATH.
    pub fn prepend_to(&mut self, variable: &str, folders: impl IntoIterator<Item = PathBuf>, facts: &dyn Facts) {
        let mut path: Vec<String> = folders.into_iter().map(|folder| folder.display().to_string()).collect();
        if !path.is_empty() {
            path.extend(self.env.remove(variable).or_else(|| facts.environment().get(variable).map(str::to_owned)));
            self.env.insert(variable.to_owned(), path.join(":"));
        }
    }

    /// Exports what costs nothing to know, so that a program gets it without the suite naming it.
    fn export_standard(&mut self, role: Role, scope: &Scope<'_, '_>) -> Result<()> {
        let (case, planner) = (scope.judge.case, scope.planner);
        let bare = |kind| Placeholder::new(kind, "");
        let mut offered: Vec<Placeholder> =
            [Kind::Root, Kind::Here, Kind::Seed, Kind::TestLevel, Kind::ProblemLevel, Kind::Datasets].map(bare).into();
        offered
            .extend(planner.manifest.options.iter().map(|option| Placeholder::new(Kind::Option, option.name.as_str())));
        offered.extend(self.tmp.iter().map(|_| bare(Kind::Tmp)));
        if role != Role::CachedFixture {
            offered.push(bare(Kind::Name));
            offered.extend(scope.slots.first().map(|_| bare(Kind::Slot)));
            offered.extend(case.params.iter().map(|(name, _)| Placeholder::new(Kind::Param, *name)));
            offered.extend(case.backend().map(|_| bare(Kind::Plugin)));
            if let Some(target) = case.target {
                offered.extend([Kind::Target, Kind::TargetKind].map(bare));
                offered.extend(target.vars.all().map(|var| Placeholder::new(Kind::Var, var.key.as_str())));
            }
        }
        let valued = offered.iter().filter_map(|placeholder| {
            Some((placeholder.variable(), scope.value(placeholder, &case.test.name.span).ok()?))
        });
        self.env.extend(valued);
        if planner.selection.tiers.reduced {
            self.env.insert(REDUCED_VARIABLE.to_owned(), "1".to_owned());
        }
        // Cases run in other folders, where a relative base would mean another place.
        let base = planner.facts.environment().get_path(BASE_VARIABLE);
        self.env.extend(base.map(|base| (BASE_VARIABLE.to_owned(), base.display().to_string())));
        Ok(())
    }

    fn export(&mut self, env: &Map<Template>, scope: &Scope<'_, '_>) -> Result<()> {
        for entry in env.active(&scope.judge)? {
            self.env.insert(entry.key.value.clone(), entry.value.fill(scope)?);
        }
        Ok(())
    }

    /// A fixture runs with the SDKs of the test that it serves, after its own.
    fn put_sdks_on_path(&mut self, recipe: &Recipe, role: Role, scope: &Scope<'_, '_>) -> Result<()> {
        let (manifest, facts) = (scope.planner.manifest, scope.planner.facts);
        let mut used = recipe.uses.active(&scope.judge)?;
        if role != Role::Test {
            used.extend(scope.judge.case.test.recipe.uses.active(&scope.judge)?);
        }
        let mut path = Vec::new();
        for sdk in used.into_iter().filter(|name| manifest.sdks.get(name).is_some()) {
            path.extend(facts.sdk_bin(sdk)?);
        }
        self.prepend_to("PATH", path, facts);
        Ok(())
    }
}

pub fn active_mentions<'m>(mentions: &'m [Mention], scope: &Scope<'_, '_>) -> Result<Vec<&'m Mention>> {
    let mut active = Vec::new();
    for mention in mentions {
        if mention.when.as_ref().map_or(Ok(true), |condition| scope.judge.holds(condition))? {
            active.push(mention);
        }
    }
    Ok(active)
}

pub fn scaled_timeout(seconds: f64, scale: f64) -> Duration {
    Duration::try_from_secs_f64(seconds * scale).map_or(LONGEST_TIMEOUT, |scaled| scaled.min(LONGEST_TIMEOUT))
}
