//! The value of every placeholder, for one case or for one of its fixtures.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use xtask_base::{Error, Result, Span, Wrapper, env_name, files};
use xtask_model::{
    Case, InLauncher, Kind, LauncherLine, Package, Placeholder, Recipe, Remote, Sdk, Target, Template, Values, Words,
};

use super::Planner;
use super::remote::OnDevice;
use super::target::target_value;
use crate::conditions::Evaluator;
use crate::select::{Needs, packages_of};

/// Stands for a case's devices in its variables until they are known. No real value has a NUL.
pub const UNKNOWN_DEVICES: &str = "\0devices";

/// A list for `CUDA_VISIBLE_DEVICES` and its like.
pub fn device_list(slots: &[String]) -> String {
    let distinct = slots.iter().enumerate().filter(|(index, slot)| !slots[..*index].contains(slot));
    distinct.map(|(_, slot)| slot.as_str()).collect::<Vec<_>>().join(",")
}

#[derive(Clone, Copy)]
pub struct CaseScope<'s, 'p> {
    pub planner: &'s Planner<'p>,
    pub case: &'s Case<'p>,
    pub judge: Evaluator<'s>,
    pub tmp: &'s Path,
    pub collate: &'s Path,
    /// Whether the case uses a built library or a bundle.
    pub has_libraries: bool,
    /// See [`device_list`]. None for a case with no pool.
    pub devices: Option<&'s str>,
    /// Set once `%{slot}` has been filled in.
    pub names_slot: &'s Cell<bool>,
    /// Once the case has run on a device: see [`OnDevice`].
    pub place: Option<(&'s Remote, &'s str)>,
    /// Each fixture's folder.
    pub fixtures: &'s [(&'p str, PathBuf)],
}

impl<'p> CaseScope<'_, 'p> {
    /// A file that the case is to write, from its `%{tmp}`.
    pub fn written_file(&self, path: &Template) -> Result<PathBuf> {
        let file = files::resolve(self.tmp, path.fill(self)?);
        if Wrapper::is_one(self.planner.work, &file) {
            return Err(path.span.error("this is the script that starts a program").help("write %{image.NAME}"));
        }
        if self.is_on_device() && !file.starts_with(self.tmp) && !file.starts_with(self.collate) {
            let error = path.span.error("only %{tmp} and %{collate} come back from a device");
            return Err(error.help("have the case write this file into one of them"));
        }
        Ok(file)
    }

    /// Fills in a command. `%{args}` and `%{launcher}`, standing alone, give any number of words.
    pub fn words(&self, command: &Words) -> Result<Vec<String>> {
        self.words_with(command, self)
    }

    fn words_with(&self, command: &Words, values: &dyn Values) -> Result<Vec<String>> {
        let mut words = Vec::new();
        for word in command.words.active(&self.judge)? {
            match word.as_placeholder().map(|placeholder| placeholder.kind) {
                Some(Kind::Args) => words.extend_from_slice(&self.planner.settings.args),
                Some(Kind::Launcher) => words.extend(self.launcher_prefix().map_err(|error| error.at(&word.span))?),
                _ => words.push(word.fill(values)?),
            }
        }
        Ok(words)
    }

    pub fn is_on_device(&self) -> bool {
        self.judge.lookup.is_bare
    }

    /// The values as the case's own output has them.
    pub fn as_printed(&self) -> OnDevice<'_> {
        OnDevice { values: self, place: self.place }
    }

    pub fn launcher(&self) -> Result<LauncherLine> {
        let launcher = self.case.target.and_then(|target| target.launcher.as_ref());
        match launcher.map(|launcher| launcher.get(&self.judge)).transpose()?.flatten() {
            Some(command) => LauncherLine::new(self.words_with(command, &InLauncher(self))?, &command.span),
            None => Ok(LauncherLine::default()),
        }
    }

    /// The value of `%{launcher}`.
    fn launcher_prefix(&self) -> Result<Vec<String>> {
        let launcher = self.launcher()?;
        if launcher.places_program() {
            let error = Error::usage("the target's launcher has `%{program}`, so it cannot go before a command");
            return Err(error.help("leave `%{launcher}` out, or give the launcher to the target's platform"));
        }
        if launcher.words.is_empty() && !self.is_on_device() {
            return Ok(Vec::from_iter(self.judge.facts.launcher_script()?));
        }
        Ok(launcher.words)
    }

    /// `%{slot}` or `%{slot.N}`, for each device of the case.
    fn slot(&self, placeholder: &Placeholder) -> Result<String> {
        let (Some(devices), Some((pool, _))) = (self.devices, self.case.devices(self.planner.manifest)) else {
            let why = "neither the test nor its target has a `pool`";
            return Err(Error::usage(format!("`{placeholder}` has no value: {why}")));
        };
        self.names_slot.set(true);
        let are_known = devices != UNKNOWN_DEVICES;
        if placeholder.kind == Kind::Slot {
            // Any name will do for finding mistakes.
            return Ok(if are_known { devices } else { "0" }.to_owned());
        }
        let mut slots = Vec::from_iter(self.planner.facts.slots(pool)?.iter().map(String::as_str));
        if are_known {
            slots = if slots.contains(&devices) { vec![devices] } else { devices.split(',').collect() };
        }
        let values = slots.into_iter().map(|slot| pool.field(slot, &placeholder.name)).collect::<Result<Vec<_>>>()?;
        Ok(if are_known { values.join(",") } else { values.first().unwrap_or(&"0").to_string() })
    }

    /// `%{image.N}` is built for the case's platform, also in a fixture.
    fn image(&self, placeholder: &Placeholder, span: &Span) -> Result<String> {
        let needs = Needs::of(self.case, self.planner.manifest, self.planner.facts)?;
        let judge = Evaluator::for_case(self.case, self.planner.facts, &needs.backends);
        judge.facts.value(placeholder, span, judge.lookup)
    }

    pub fn sdks_used_by(&self, recipe: &Recipe) -> Result<Vec<&'p Sdk>> {
        let used = recipe.uses.active(&self.judge)?;
        let names =
            used.into_iter().map(|name| name.as_str()).chain(self.packages().into_iter().map(|it| it.sdk.as_str()));
        Ok(names.filter_map(|name| self.planner.manifest.sdks.get(name)).collect())
    }

    /// The case's Python packages. They stay on this machine.
    pub fn packages(&self) -> Vec<&Package> {
        let backends = if self.is_on_device() { &[] } else { self.judge.lookup.named };
        packages_of(backends, self.planner.manifest, self.judge.facts)
    }

    /// The interpreter of the environment that a released wheel has been installed into.
    fn fresh_python(&self, sdk: &str) -> Option<&Path> {
        self.packages().into_iter().filter(|package| package.sdk == sdk).find_map(|package| package.python.as_deref())
    }

    fn target(&self, placeholder: &Placeholder) -> Result<&'p Target> {
        self.case.target.ok_or_else(|| Error::usage(format!("`{placeholder}` needs a target, and this test has none")))
    }
}

impl Values for CaseScope<'_, '_> {
    fn value(&self, placeholder: &Placeholder, span: &Span) -> Result<String> {
        let (case, planner, name) = (self.case, self.planner, placeholder.name.as_str());
        let unset = |why: &str| Error::usage(format!("`{placeholder}` has no value: {why}"));
        let text = files::path_text;
        Ok(match placeholder.kind {
            Kind::Target | Kind::TargetKind | Kind::Var | Kind::Plugin => {
                target_value(self.target(placeholder)?, placeholder, &self.judge, self)?
            }
            Kind::Launcher => self.launcher_prefix()?.join(" "),
            Kind::Program | Kind::Arguments => return Err(unset("only a `launcher` can use it")),
            Kind::Param => {
                // A script spells it in capitals, which only the case can undo if its parameters were listed.
                let as_variable = || case.params.iter().find(|(own, _)| env_name(own) == name).map(|(_, value)| *value);
                case.param(name)
                    .or_else(as_variable)
                    .ok_or_else(|| unset("this case has no such parameter"))?
                    .to_owned()
            }
            Kind::Fixture => text(
                &self.fixtures.iter().find(|(known, _)| *known == name).ok_or_else(|| unset("it is not set up"))?.1,
            ),
            Kind::Tmp => text(self.tmp),
            Kind::Collate => text(self.collate),
            Kind::Name => case.test.name.value.clone(),
            Kind::Seed => planner.settings.seed.to_string(),
            Kind::Slot | Kind::SlotField => self.slot(placeholder)?,
            Kind::Image => self.image(placeholder, span)?,
            Kind::TestLevel => planner.selection.test_level.to_string(),
            Kind::ProblemLevel => planner.selection.problem_level.to_string(),
            Kind::Args => planner.settings.args.join(" "),
            Kind::Python => match self.fresh_python(name) {
                Some(python) => text(python),
                None => self.judge.facts.value(placeholder, span, self.judge.lookup)?,
            },
            Kind::Root
            | Kind::Here
            | Kind::Datasets
            | Kind::Env
            | Kind::Option
            | Kind::Sdk
            | Kind::Build
            | Kind::Lib
            | Kind::Exe => self.judge.facts.value(placeholder, span, self.judge.lookup)?,
        })
    }
}
