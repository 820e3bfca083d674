//! What a backend needs before it can be built: other backends, SDKs and its `requires`.

use std::path::Path;

use crate::error::{Error, Result};
use crate::load::{Backend, Condition, Kind, MANIFEST_NAME, Predicate, Truth};
use crate::plan::{Among, Facts};
use crate::prepare::Machine;

#[derive(Clone, Debug, PartialEq)]
pub enum Availability {
    Available,
    /// It hangs on a library that has not been built yet.
    Undecided,
    Absent(String),
}

impl<'p> Machine<'p> {
    pub(in crate::prepare) fn backend(&self, name: &str) -> Result<&'p Backend> {
        self.project.manifest.backends.find("backend", name)
    }

    pub(in crate::prepare) fn source(&self, backend: &'p Backend) -> Result<&'p Path> {
        if backend.source.join("CMakeLists.txt").is_file() {
            return Ok(&backend.source.value);
        }
        let error = backend.source.span.error(format!("there is no CMakeLists.txt in {}", backend.source.display()));
        Err(error.help(format!("`source` is the folder of a CMake project, seen from {MANIFEST_NAME}")))
    }

    /// `backends` and all that they depend on, each after its dependencies.
    pub fn with_dependencies(&self, backends: &[&str]) -> Result<Vec<&'p str>> {
        let mut order = Vec::new();
        backends.iter().try_for_each(|name| self.visit(self.backend(name)?, &mut Vec::new(), &mut order))?;
        Ok(order)
    }

    fn visit(&self, backend: &'p Backend, path: &mut Vec<&'p str>, order: &mut Vec<&'p str>) -> Result<()> {
        let name = backend.name.as_str();
        // Loading refuses every cycle but one that runs through a `lib()` condition.
        if let Some(start) = path.iter().position(|earlier| *earlier == name) {
            let message = format!("backends depend on each other in a cycle: {} -> {name}", path[start..].join(" -> "));
            return Err(Error::usage(message).at(&backend.name.span).help("remove one of the links"));
        }
        if !order.contains(&name) {
            path.push(name);
            self.dependencies(backend)?.iter().try_for_each(|other| self.visit(self.backend(other)?, path, order))?;
            path.pop();
            order.push(name);
        }
        Ok(())
    }

    /// The backends to build first: those that it cannot do without, and those behind its `lib()` conditions.
    pub(super) fn dependencies(&self, backend: &'p Backend) -> Result<Vec<&'p str>> {
        self.dependencies.get(&backend.name, || {
            let manifest = &self.project.manifest;
            let mut names = Vec::new();
            for item in &backend.depends.0 {
                if self.may_hold(item.condition.as_ref())? {
                    names.push(item.value.as_str());
                }
            }
            for mention in &backend.mentions {
                if self.may_hold(mention.when.as_ref())? {
                    names.extend(manifest.backends_behind(mention.placeholder.kind, &mention.placeholder.name));
                }
            }
            let guards = (backend.defines.0.iter().map(|item| &item.condition))
                .chain(backend.defines.all().flat_map(|entry| entry.value.0.0.iter().map(|item| &item.condition)))
                .chain(backend.cmake_targets.0.iter().map(|item| &item.condition))
                .chain(backend.depends.0.iter().map(|item| &item.condition));
            let atoms = guards.chain([&backend.requires]).flatten().flat_map(Condition::atoms);
            let libraries = atoms.filter(|atom| atom.predicate == Predicate::Lib);
            names.extend(libraries.flat_map(|atom| manifest.backends_behind(Kind::Lib, &atom.argument)));
            let mut seen = std::collections::HashSet::from([backend.name.as_str()]);
            names.retain(|name| seen.insert(name));
            Ok(names)
        })
    }

    /// Leaves every `lib()` open, since what to build has to be known before anything is.
    fn may_hold(&self, condition: Option<&Condition>) -> Result<bool> {
        let Some(condition) = condition else { return Ok(true) };
        let verdict = condition.judge(&mut |atom| match atom.predicate {
            Predicate::Lib => Ok(None),
            _ => self.answer(atom, Among::default()),
        });
        Ok(verdict? != Some(false))
    }

    pub(in crate::prepare) fn availability(&self, backend: &'p Backend) -> Result<Availability> {
        let is_final = |availability: &Availability| *availability != Availability::Undecided;
        self.availability.get_until_final(&backend.name, is_final, || self.find_availability(backend))
    }

    fn find_availability(&self, backend: &'p Backend) -> Result<Availability> {
        let name = backend.name.as_str();
        let dependencies = self.dependencies(backend)?;
        let mut verdict = Availability::Available;
        let mut judge = |condition: &Option<Condition>| -> Result<Truth> {
            let Some(condition) = condition else { return Ok(Some(true)) };
            let truth = self.judge(condition, Among { own: None, named: &dependencies })?;
            if truth.is_none() {
                verdict = Availability::Undecided;
            }
            Ok(truth)
        };
        if let (Some(false), Some(condition)) = (judge(&backend.requires)?, &backend.requires) {
            return Ok(Availability::Absent(format!("the backend `{name}` {}", self.explain_unmet(condition))));
        }
        let mut needed = Vec::new();
        for item in &backend.depends.0 {
            if judge(&item.condition)? == Some(true) {
                needed.push(item.value.as_str());
            }
        }
        for mention in &backend.mentions {
            let (kind, mentioned) = (mention.placeholder.kind, mention.placeholder.name.as_str());
            if judge(&mention.when)? != Some(true) {
                continue;
            }
            match kind {
                Kind::Sdk | Kind::Python => match self.sdk_absence(mentioned)? {
                    Some(reason) => return Ok(Availability::Absent(reason)),
                    None => continue,
                },
                // A library has other places to come from.
                Kind::Lib if self.library(mentioned).is_some() => {}
                _ => needed.extend(self.project.manifest.backends_behind(kind, mentioned)),
            }
        }
        for other in needed.into_iter().filter(|other| *other != name) {
            match self.availability(self.backend(other)?)? {
                Availability::Available => {}
                Availability::Undecided => verdict = Availability::Undecided,
                Availability::Absent(reason) => {
                    return Ok(Availability::Absent(format!("`{name}` depends on `{other}`, and {reason}")));
                }
            }
        }
        Ok(verdict)
    }
}
