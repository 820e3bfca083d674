//! The value of every placeholder, for one case or for one of its fixtures.

use std::path::{Path, PathBuf};

use super::Planner;
use crate::error::{Error, Result};
use crate::load::{Kind, Placeholder, Span, Target, Values, Words};
use crate::select::Judge;

#[derive(Clone, Copy)]
pub struct Scope<'s, 'p> {
    pub planner: &'s Planner<'p>,
    pub judge: Judge<'s, 'p>,
    pub tmp: &'s Path,
    pub collate: &'s Path,
    pub slots: &'s [&'s str],
    /// Each fixture's folder.
    pub fixtures: &'s [(&'p str, PathBuf)],
}

impl<'p> Scope<'_, 'p> {
    /// Fills in a command. `%{args}` and `%{launcher}`, standing alone, give any number of words.
    pub fn words(&self, command: &Words) -> Result<Vec<String>> {
        let mut words = Vec::new();
        for word in command.words.active(&self.judge)? {
            match word.as_placeholder().map(|placeholder| placeholder.kind) {
                Some(Kind::Args) => words.extend_from_slice(&self.planner.settings.args),
                Some(Kind::Launcher) => words.extend(self.launcher()?),
                _ => words.push(word.fill(self)?),
            }
        }
        Ok(words)
    }

    pub fn launcher(&self) -> Result<Vec<String>> {
        let launcher = self.judge.case.target.and_then(|target| target.launcher.as_ref());
        let Some(command) = launcher.map(|launcher| launcher.get(&self.judge)).transpose()?.flatten() else {
            return Ok(Vec::new());
        };
        let mut words = self.words(command)?;
        if let Some(program) = words.first_mut().filter(|program| program.contains('/')) {
            *program = crate::files::resolve(command.span.folder(), &program).display().to_string();
        }
        Ok(words)
    }

    /// The case's devices, as a list for `CUDA_VISIBLE_DEVICES` and its like.
    pub fn devices(&self) -> String {
        let distinct = self.slots.iter().enumerate().filter(|(index, slot)| !self.slots[..*index].contains(slot));
        distinct.map(|(_, slot)| *slot).collect::<Vec<_>>().join(",")
    }

    fn target(&self, placeholder: &Placeholder) -> Result<&'p Target> {
        self.judge
            .case
            .target
            .ok_or_else(|| Error::usage(format!("`{placeholder}` needs a target, and this test has none")))
    }

    fn var(&self, placeholder: &Placeholder) -> Result<String> {
        let target = self.target(placeholder)?;
        let var = target.vars.active(&self.judge)?.into_iter().find(|var| var.key.value == placeholder.name);
        let unset = || Error::usage(format!("the target `{}` has no variable `{}`", target.name, placeholder.name));
        var.ok_or_else(|| unset().help("add it to the target's `vars`, or narrow the test's `targets`"))?
            .value
            .fill(self)
    }

    fn plugin(&self, placeholder: &Placeholder) -> Result<PathBuf> {
        let target = self.target(placeholder)?;
        let backend = target.backend.as_ref().ok_or_else(|| {
            let error =
                Error::usage(format!("the target `{}` has no backend, so there is no `{placeholder}`", target.name));
            error.help("give it a `backend`, or narrow the test's `targets`")
        })?;
        self.judge.facts.plugin(backend, target.plugin.as_ref().map(|plugin| plugin.as_str()))
    }
}

impl Values for Scope<'_, '_> {
    fn value(&self, placeholder: &Placeholder, span: &Span) -> Result<String> {
        let (case, planner, name) = (self.judge.case, self.planner, placeholder.name.as_str());
        let unset = |why: &str| Error::usage(format!("`{placeholder}` has no value: {why}"));
        let text = |path: &Path| path.display().to_string();
        Ok(match placeholder.kind {
            Kind::Target => self.target(placeholder)?.name.value.clone(),
            Kind::TargetKind => self.target(placeholder)?.kind.clone(),
            Kind::Var => self.var(placeholder)?,
            Kind::Plugin => text(&self.plugin(placeholder)?),
            Kind::Launcher => self.launcher()?.join(" "),
            Kind::Param => case.param(name).ok_or_else(|| unset("this case has no such parameter"))?.to_owned(),
            Kind::Fixture => text(
                &self.fixtures.iter().find(|(known, _)| *known == name).ok_or_else(|| unset("it is not set up"))?.1,
            ),
            Kind::Tmp => text(self.tmp),
            Kind::Collate => text(self.collate),
            Kind::Name => case.test.name.value.clone(),
            Kind::Seed => planner.settings.seed.to_string(),
            Kind::Slot if self.slots.is_empty() => return Err(unset("neither the test nor its target has a `pool`")),
            Kind::Slot => self.devices(),
            Kind::TestLevel => planner.selection.test_level.to_string(),
            Kind::ProblemLevel => planner.selection.problem_level.to_string(),
            Kind::Args => planner.settings.args.join(" "),
            Kind::Root
            | Kind::Here
            | Kind::Datasets
            | Kind::Env
            | Kind::Option
            | Kind::Sdk
            | Kind::Python
            | Kind::Build
            | Kind::Lib
            | Kind::Exe => self.judge.facts.value(placeholder, span, self.judge.among())?,
        })
    }
}
