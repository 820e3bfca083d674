//! A test's or fixture's recipe as exact commands, environment and files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use xtask_base::{Result, files};
use xtask_model::{
    Action, Kind, Mention, Placeholder, Process, REDUCED_VARIABLE, Recipe, Target, Values, scaled_timeout,
};

use super::environment::{EnvBuilder, fit_environment};
use super::flashed::make_flashed;
use super::launchers::{add_launcher, add_platforms_launcher, watch_wrappers};
use super::native::add_driver_command;
use super::remote::{make_remote, remove_emulator};
use super::scope::CaseScope;
use super::stage::plan_stage;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// Whose recipe it is decides how much of the case it sees.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Test,
    Fixture,
    /// It serves many cases, so it sees only what it mentions.
    CachedFixture,
}

struct ProcessPlanner<'a, 'p> {
    recipe: &'a Recipe,
    role: Role,
    scope: &'a CaseScope<'a, 'p>,
    /// The case's, unless this process must not see it.
    target: Option<&'p Target>,
    /// Those whose conditions hold.
    own_mentions: Vec<&'a Mention>,
    target_mentions: Vec<&'a Mention>,
}

pub fn plan_process(recipe: &Recipe, role: Role, scope: &CaseScope<'_, '_>) -> Result<Process> {
    let own_mentions = active_mentions(&recipe.mentions, scope)?;
    let sees_target = role != Role::CachedFixture || own_mentions.iter().any(|it| it.placeholder.needs_target());
    let target = scope.case.target.filter(|_| sees_target);
    let target_mentions = active_mentions(target.map_or(&[], |target| &target.mentions), scope)?;
    let planner = ProcessPlanner { recipe, role, scope, target, own_mentions, target_mentions };

    let mut process = planner.place()?;
    planner.add_files(&mut process)?;
    planner.add_environment(&mut process)?;
    planner.add_commands(&mut process)?;
    let facts = scope.judge.facts;
    process.prepend_to("LD_LIBRARY_PATH", &facts.bundled_library_folders(), facts.environment());
    if scope.is_on_device() {
        remove_emulator(&mut process, scope)?;
    }
    if !scope.planner.selection.bundled.is_empty() {
        process.programs = started_programs(&process, scope)?;
    }
    if scope.is_on_device()
        && let Some((pool, _)) = scope.case.devices(scope.planner.manifest)
        && let Some(console) = &pool.console
    {
        return make_flashed(&mut process, pool, console, scope).map(|()| process);
    }
    // A suite's own runner gives all programs to all tests, most of which need none.
    if recipe.native().is_none() {
        add_platforms_launcher(&mut process, scope)?;
        watch_wrappers(&mut process, &planner.own_mentions, scope)?;
    }
    let is_listing_here =
        scope.case.stands_for_suite() && recipe.native().is_some_and(|native| native.driver.lists_without_launcher());
    if role == Role::Test && !is_listing_here {
        add_launcher(&mut process, planner.mentions(Kind::Launcher), scope)?;
    }
    fit_environment(&mut process, recipe);
    if scope.is_on_device() {
        make_remote(&mut process, &[planner.own_mentions, planner.target_mentions].concat(), scope)?;
    }
    Ok(process)
}

impl ProcessPlanner<'_, '_> {
    fn mentions(&self, kind: Kind) -> bool {
        self.own_mentions.iter().chain(&self.target_mentions).any(|mention| mention.placeholder.kind == kind)
    }

    fn traces_loads(&self) -> bool {
        match self.role {
            // It must be the same for all cases that share it.
            Role::CachedFixture => {
                [Kind::Plugin, Kind::Lib, Kind::Exe, Kind::Build].iter().any(|it| self.mentions(*it))
            }
            Role::Test | Role::Fixture => self.scope.has_libraries,
        }
    }

    /// Where it runs, and for how long.
    fn place(&self) -> Result<Process> {
        let (recipe, scope) = (self.recipe, self.scope);
        let stage = recipe.stage.as_ref().map(|links| plan_stage(links, scope)).transpose()?;
        let folder = &scope.case.suite.folder;
        let mut cwd = match &recipe.cwd {
            Some(cwd) => files::resolve(cwd.span.folder(), cwd.fill(scope)?),
            None => folder.clone(),
        };
        if let Some(stage) = &stage
            && cwd.starts_with(folder)
            && !scope.planner.work.contains(&cwd)
        {
            cwd = stage.mirror_of(&cwd);
        }
        let has_tmp = self.role != Role::Test || self.mentions(Kind::Tmp) || !recipe.files.is_empty();
        let seconds = recipe.timeout.unwrap_or(DEFAULT_TIMEOUT).as_secs_f64();
        Ok(Process {
            is_script: matches!(recipe.action, Action::Script(_)),
            cwd,
            stage,
            traces_loads: self.traces_loads(),
            tmp: has_tmp.then(|| scope.tmp.to_owned()),
            timeout: scaled_timeout(seconds, scope.planner.settings.timeout_scale),
            ..Process::default()
        })
    }

    fn add_files(&self, process: &mut Process) -> Result<()> {
        let scope = self.scope;
        for (name, contents) in self.recipe.files.active(&scope.judge)? {
            let path = name.fill(scope)?;
            if !files::stays_inside(Path::new(&path)) {
                let error = name.span.error(format!("the file `{path}` would not be inside %{{tmp}}"));
                return Err(error.help("use a relative path without `..`"));
            }
            process.files.push((scope.tmp.join(path), contents.fill(scope)?));
        }
        if let Some(inputs) = &self.recipe.inputs {
            for glob in inputs.active(&scope.judge)? {
                process.inputs.push((glob.span.folder().to_owned(), glob.fill(scope)?));
            }
            process.declares_inputs = inputs.is_empty() || !process.inputs.is_empty();
        }
        if self.mentions(Kind::Datasets) {
            let datasets = scope.value(&Placeholder::new(Kind::Datasets, ""), &scope.case.test.name.span)?;
            process.folders.push(datasets.into());
        }
        Ok(())
    }

    fn add_environment(&self, process: &mut Process) -> Result<()> {
        let (scope, case) = (self.scope, self.scope.case);
        let mut env = EnvBuilder { process, judge: &scope.judge, values: scope, span: &case.test.name.span };
        self.offer_standard(&mut env);
        for Mention { placeholder, span, .. } in &self.own_mentions {
            // A collected test's own parameters are not known while its suite is being listed.
            let is_collected = placeholder.kind == Kind::Param && self.recipe.native().is_some();
            if placeholder.kind != Kind::Env && !is_collected {
                env.require(placeholder, span)?;
            }
        }
        if let Some(target) = self.target {
            env.add_table(&target.env)?;
        }
        env.add_table(&self.recipe.env)?;
        if let (Some((pool, _)), Some(devices)) = (case.devices(scope.planner.manifest), scope.devices)
            && (self.role != Role::CachedFixture || self.mentions(Kind::Slot) || self.mentions(Kind::SlotField))
        {
            env.process.env.extend(pool.variables(devices));
        }
        if !scope.is_on_device() {
            env.prepend("PATH", &self.sdk_programs()?);
            env.add_packages(&scope.packages());
        }
        Ok(())
    }

    /// Exports what costs nothing to know, so that a program gets it without the suite naming it.
    fn offer_standard(&self, env: &mut EnvBuilder<'_>) {
        let (case, planner) = (self.scope.case, self.scope.planner);
        env.add_project(planner.manifest);
        for kind in [Kind::Here, Kind::Seed, Kind::TestLevel, Kind::ProblemLevel] {
            env.offer(kind, "");
        }
        if env.process.tmp.is_some() {
            env.offer(Kind::Tmp, "");
        }
        if planner.selection.tiers.reduced {
            env.set(REDUCED_VARIABLE, "1".to_owned());
        }
        if self.role == Role::CachedFixture {
            return;
        }
        env.offer(Kind::Name, "");
        if let Some(devices) = self.scope.devices {
            env.set(&Placeholder::new(Kind::Slot, "").variable(), devices.to_owned());
        }
        for (name, _) in &case.params {
            env.offer(Kind::Param, name);
        }
        if let Some(target) = case.target {
            env.add_target(target);
        }
    }

    /// A fixture runs with the SDKs of the test that it serves, after its own.
    fn sdk_programs(&self) -> Result<Vec<PathBuf>> {
        let scope = self.scope;
        let mut sdks = scope.sdks_used_by(self.recipe)?;
        if self.role != Role::Test {
            sdks.extend(scope.sdks_used_by(&scope.case.test.recipe)?);
        }
        let mut folders = Vec::new();
        for sdk in sdks {
            folders.extend(scope.planner.facts.sdk_bin(&sdk.name)?);
        }
        Ok(folders)
    }

    fn add_commands(&self, process: &mut Process) -> Result<()> {
        let scope = self.scope;
        match &self.recipe.action {
            Action::Native(native) => return add_driver_command(native, scope, process),
            Action::Nothing if scope.case.test.metrics.active(&scope.judge)?.is_empty() => {}
            Action::Nothing => return Ok(()),
            Action::Steps(steps) => {
                for step in steps.active(&scope.judge)? {
                    process.steps.push(scope.words(step)?);
                }
            }
            Action::Script(script) => {
                let shell = Process::SHELL.into_iter().chain(["-c", script, "script"]).map(str::to_owned);
                process.steps.push(shell.chain(scope.planner.settings.args.iter().cloned()).collect());
            }
        }
        if process.steps.is_empty() || process.steps.iter().any(Vec::is_empty) {
            let error = scope.case.test.name.span.error("its conditions leave nothing to run");
            return Err(error.help("use `select` or `skip_if` to leave a case out"));
        }
        Ok(())
    }
}

/// The first word of each step, with the built file in the place of the platform's launcher or its wrapper.
fn started_programs(process: &Process, scope: &CaseScope<'_, '_>) -> Result<Vec<PathBuf>> {
    let mut bare = Process { steps: process.steps.clone(), ..Process::default() };
    remove_emulator(&mut bare, scope)?;
    let wrappers = scope.judge.facts.artifact_variables(scope.judge.lookup)?;
    let files = scope.judge.facts.artifact_variables(scope.judge.lookup.bare())?;
    let file_of = |word: &String| wrappers.iter().position(|(_, path)| path == word).map(|place| &files[place].1);
    Ok(bare.steps.iter().filter_map(|step| step.first()).map(|word| file_of(word).unwrap_or(word).into()).collect())
}

fn active_mentions<'m>(mentions: &'m [Mention], scope: &CaseScope<'_, '_>) -> Result<Vec<&'m Mention>> {
    let mut active = Vec::new();
    for mention in mentions {
        if scope.judge.allows(mention.when.as_ref())? {
            active.push(mention);
        }
    }
    Ok(active)
}
