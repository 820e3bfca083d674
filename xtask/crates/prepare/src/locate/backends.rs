//! What a backend needs before it can be built: other backends, SDKs and its `requires`.

use xtask_base::{Error, Result};
use xtask_model::{Backend, BackendScope, Condition, Facts, Kind, Package, Truth};
use xtask_plan::{Evaluator, ManifestScope};

use super::Locator;

#[derive(Clone, Debug, PartialEq)]
pub enum Availability {
    Available,
    /// It hangs on a library that has not been built yet.
    Undecided,
    Absent(String),
}

impl<'p> Locator<'p> {
    /// `backends` and all that they depend on, each after its dependencies.
    pub fn with_dependencies(&self, backends: &[&str]) -> Result<Vec<&'p str>> {
        let mut order = Vec::new();
        for name in backends {
            self.visit(self.host.backend(name)?, &mut Vec::new(), &mut order)?;
        }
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
            for other in self.dependencies(backend)? {
                self.visit(self.host.backend(other)?, path, order)?;
            }
            path.pop();
            order.push(name);
        }
        Ok(())
    }

    /// The backends to build first: those that it cannot do without, and those behind its `lib()` conditions.
    pub fn dependencies(&self, backend: &'p Backend) -> Result<Vec<&'p str>> {
        self.dependencies.get(&backend.name, || {
            let manifest = self.host.manifest();
            // What to build has to be known before anything is.
            let judge = Evaluator::for_machine(self, BackendScope::default()).before_building();
            let mut names = Vec::new();
            for item in &backend.depends.0 {
                if judge.allows(item.condition.as_ref())? {
                    names.push(item.value.as_str());
                }
            }
            for mention in &backend.mentions {
                if judge.allows(mention.when.as_ref())? {
                    names.extend(manifest.backends_behind(mention.placeholder.kind, &mention.placeholder.name));
                }
            }
            let Backend { defines, cmake_targets, depends, requires, .. } = backend;
            let guards = defines.conditions().chain(defines.all().flat_map(|entry| entry.value.0.conditions()));
            let guards = guards.chain(cmake_targets.conditions()).chain(depends.conditions()).chain(requires);
            names.extend(guards.flat_map(Condition::libraries).flat_map(|it| manifest.backends_behind(Kind::Lib, it)));
            let mut seen = std::collections::HashSet::from([backend.name.as_str()]);
            names.retain(|name| seen.insert(name));
            Ok(names)
        })
    }

    /// The Python packages that a backend depends on.
    pub fn packages_before(&self, backend: &Backend) -> Result<Vec<&Package>> {
        let names = self.with_dependencies(&[&backend.name])?.into_iter();
        Ok(names.filter(|name| *name != backend.name.as_str()).filter_map(|name| self.package(name)).collect())
    }

    /// Globs for the libraries that the users of a backend's release have. None if the manifest has no such list.
    pub fn allowed_dependencies<'b>(&self, backend: &'b Backend) -> Result<Option<Vec<&'b String>>> {
        let Some(globs) = &backend.release.allowed_dependencies else { return Ok(None) };
        globs.active(&ManifestScope::new(self, &self.with_dependencies(&[&backend.name])?)).map(Some)
    }

    pub(super) fn availability(&self, backend: &'p Backend) -> Result<Availability> {
        let is_final = |availability: &Availability| *availability != Availability::Undecided;
        self.availability.get_until_final(&backend.name, is_final, || self.find_availability(backend))
    }

    fn find_availability(&self, backend: &'p Backend) -> Result<Availability> {
        let name = backend.name.as_str();
        let dependencies = self.dependencies(backend)?;
        let mut verdict = Availability::Available;
        let mut judge = |condition: &Option<Condition>| -> Result<Truth> {
            let Some(condition) = condition else { return Ok(Some(true)) };
            let truth = Evaluator::for_machine(self, BackendScope::new(None, &dependencies)).truth(condition)?;
            if truth.is_none() {
                verdict = Availability::Undecided;
            }
            Ok(truth)
        };
        if let (Some(false), Some(condition)) = (judge(&backend.requires)?, &backend.requires) {
            return Ok(Availability::Absent(format!("the backend `{name}` {}", self.explain_unmet(condition))));
        }
        if let Some(platform) = self.host.platform().filter(|it| it.arch != std::env::consts::ARCH)
            && backend.packaging.is_some()
        {
            let reason = format!("`{name}` is built for its SDK's interpreter, which is not one of {}", platform.name);
            return Ok(Availability::Absent(reason));
        }
        if self.host.settings.variant.compiled_sanitizers().next().is_some() && self.has_bare_metal_toolchain() {
            return Ok(Availability::Absent(format!("--sanitize needs an operating system, and `{name}` is firmware")));
        }
        let mut needed = Vec::new();
        for item in &backend.depends.0 {
            if judge(&item.condition)? == Some(true) {
                needed.push(item.value.as_str());
            }
        }
        for mention in backend.mentions.iter().chain(self.host.platform().iter().flat_map(|it| &it.mentions)) {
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
                Kind::Lib if self.host.library(mentioned).is_some() => {}
                _ => needed.extend(self.host.manifest().backends_behind(kind, mentioned)),
            }
        }
        for other in needed.into_iter().filter(|other| *other != name) {
            match self.availability(self.host.backend(other)?)? {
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
