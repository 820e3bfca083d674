//! What has been built and found, as the environment of a command that is no case.

use std::path::{Path, PathBuf};

use xtask_base::{Diagnostic, Result, Span};
use xtask_model::{
    BASE_VARIABLE, BackendScope, Facts, Kind, Manifest, Placeholder, Process, Sdk, Target, Template, Values,
};

use super::environment::EnvBuilder;
use super::target::{target_value, target_var};
use crate::conditions::{Evaluator, add_marks};
use crate::select::packages_of;

const LOADER_PATH: &str = if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// For `exec`. Every backend must have been built or skipped.
pub fn plan_command(
    manifest: &Manifest,
    facts: &dyn Facts,
    target: Option<&Target>,
    collate_base: &Path,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Process> {
    let own = target.and_then(Target::backend_name);
    let mut backends: Vec<&str> = manifest.backends.iter().map(|backend| backend.name.as_str()).collect();
    backends.sort_by_key(|backend| Some(*backend) != own);
    let mut marks = Vec::new();
    let mut judge = Evaluator::for_machine(facts, BackendScope::new(own, &backends));
    if let Some(target) = target {
        judge = Evaluator::for_target(facts, target, &backends);
        add_marks(&mut marks, &[], Some(target), manifest, judge)?;
    }
    let scope = CommandScope { judge: judge.with_marks(&marks), target };

    let mut process = Process { cwd: facts.environment().cwd.clone(), ..Process::default() };
    let mut env = EnvBuilder { process: &mut process, judge: &scope.judge, values: &scope, span: &Span::of("", "") };
    env.add_project(manifest);
    env.set_path(BASE_VARIABLE, collate_base);
    let library_folders = add_backends(&mut env, &backends);
    add_libraries(&mut env, manifest)?;
    let mut program_folders = Vec::new();
    for sdk in sdks_for(manifest, target) {
        program_folders.extend(add_sdk(&mut env, sdk)?);
    }
    if let Some(target) = target {
        scope.add_target(&mut env, target, warnings)?;
    }
    for (variable, folders) in [("PATH", program_folders), (LOADER_PATH, library_folders)] {
        for folder in env.prepend(variable, &folders) {
            warnings.push(Diagnostic::warning(format!("{folder} has a `:`, so {variable} cannot hold it")));
        }
    }
    env.add_packages(&packages_of(&backends, manifest, facts));
    Ok(process)
}

/// Returns the folders of their shared libraries.
fn add_backends(env: &mut EnvBuilder<'_>, backends: &[&str]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for backend in backends {
        let Some(artifacts) = env.judge.facts.artifacts(backend) else { continue };
        env.offer(Kind::Build, backend);
        for artifact in artifacts {
            let kind = artifact.kind.placeholder();
            // A name that several backends build means none of them, unless one is the target's own.
            for name in [&format!("{backend}:{}", artifact.name), &artifact.name] {
                env.offer(kind, name);
                if kind == Kind::Exe {
                    env.offer(Kind::Image, name);
                }
            }
            // A package's libraries have to find each other as they do once it is installed.
            if artifact.kind.is_loadable() && env.judge.facts.package(backend).is_none() {
                folders.extend(artifact.path.parent().map(Path::to_owned));
            }
        }
    }
    folders
}

/// Their folders stay off the loader's path, where a package's own copies would hide the system's libraries.
fn add_libraries(env: &mut EnvBuilder<'_>, manifest: &Manifest) -> Result<()> {
    for library in manifest.libraries.iter() {
        let Some(path) = env.judge.facts.library(&library.key)? else { continue };
        env.offer(Kind::Lib, &library.key);
        if let Some(variable) = &library.env {
            env.set_path(variable, &path);
        }
    }
    Ok(())
}

/// Those of the target and its backend come first, so that a bare `python` is the one that can load its plugin.
fn sdks_for<'m>(manifest: &'m Manifest, target: Option<&Target>) -> Vec<&'m Sdk> {
    let backend = target.and_then(|target| manifest.backends.get(target.backend_name()?));
    let mentions = target.iter().flat_map(|it| &it.mentions).chain(backend.iter().flat_map(|it| &it.mentions));
    let named = mentions.map(|it| &it.placeholder).filter(|it| matches!(it.kind, Kind::Sdk | Kind::Python));
    let named: Vec<&str> = named.map(|placeholder| placeholder.name.as_str()).collect();
    let mut sdks: Vec<&Sdk> = manifest.sdks.iter().collect();
    sdks.sort_by_key(|sdk| !named.contains(&sdk.name.as_str()));
    sdks
}

/// Returns the folders of its programs.
fn add_sdk(env: &mut EnvBuilder<'_>, sdk: &Sdk) -> Result<Vec<PathBuf>> {
    let (facts, name) = (env.judge.facts, sdk.name.as_str());
    if facts.sdk_absence(name)?.is_some() {
        return Ok(Vec::new());
    }
    env.offer(Kind::Sdk, name);
    if let Some(variable) = &sdk.env {
        env.set(variable, env.values.value(&Placeholder::new(Kind::Sdk, name), env.span)?);
    }
    if let Some(python) = facts.sdk_python(name)? {
        env.set_path(&Placeholder::new(Kind::Python, name).variable(), &python);
    }
    facts.sdk_bin(name)
}

struct CommandScope<'s> {
    judge: Evaluator<'s>,
    target: Option<&'s Target>,
}

impl CommandScope<'_> {
    /// Unlike a case, the command mentions nothing, so whatever is wrong with the target is told here.
    fn add_target(&self, env: &mut EnvBuilder<'_>, target: &Target, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        env.add_target(target);
        if target.plugin.is_some() && target.backend.is_some() {
            env.require(&Placeholder::new(Kind::Plugin, ""), &target.name.span)?;
        }
        let vars = target.vars.active(&self.judge)?.into_iter();
        let vars = vars.map(|var| (Placeholder::new(Kind::Var, var.key.as_str()).variable(), &var.value));
        let table = target.env.active(&self.judge)?.into_iter().map(|entry| (entry.key.value.clone(), &entry.value));
        for (variable, template) in vars.chain(table) {
            match self.case_placeholder(target, template)? {
                None => env.set(&variable, template.fill(self)?),
                Some(placeholder) => {
                    let message = format!("{variable} is not set: `{placeholder}` has a value only in a case");
                    warnings.push(template.span.warning(message));
                }
            }
        }
        Ok(())
    }

    /// A placeholder of `template`, or of a variable in it, that only a case could fill.
    fn case_placeholder(&self, target: &Target, template: &Template) -> Result<Option<Placeholder>> {
        use Kind::{Args, Collate, Name, Param, ProblemLevel, Seed, Slot, SlotField, TestLevel, Tmp, Var};
        for placeholder in template.placeholders() {
            let found = match placeholder.kind {
                Args | Collate | Name | Param | ProblemLevel | Seed | Slot | SlotField | TestLevel | Tmp => {
                    Some(placeholder.clone())
                }
                Var => {
                    let var = target_var(target, &placeholder.name, &self.judge).map_err(|it| it.at(&template.span))?;
                    self.case_placeholder(target, var)?
                }
                _ => None,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

impl Values for CommandScope<'_> {
    fn value(&self, placeholder: &Placeholder, span: &Span) -> Result<String> {
        match (placeholder.kind, self.target) {
            (Kind::Target | Kind::TargetKind | Kind::Var | Kind::Plugin, Some(target)) => {
                target_value(target, placeholder, &self.judge, self)
            }
            _ => self.judge.facts.value(placeholder, span, self.judge.lookup),
        }
    }
}
