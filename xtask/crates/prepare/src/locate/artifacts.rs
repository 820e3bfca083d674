//! What backends have built, and which of it a name means.

use std::fmt;
use std::path::PathBuf;

use xtask_base::{Error, Result, env_name};
use xtask_model::{Artifact, BackendScope, Facts, Kind};

use super::Locator;

/// What a `%{lib.N}`, `%{exe.N}` or `lib(N)` comes to.
pub enum Resolved<'a> {
    One(&'a Artifact),
    Nothing,
    /// It depends on this backend, which has not been built yet.
    Unbuilt(&'a str),
}

struct Hit<'a, 'b> {
    backend: &'b str,
    artifact: &'a Artifact,
}

impl fmt::Display for Hit<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.backend, self.artifact.name)
    }
}

fn noun(kind: Kind) -> &'static str {
    if kind == Kind::Exe { "executable" } else { "library" }
}

impl<'p> Locator<'p> {
    /// The backends in which `name` is looked for, and the CMake target's part of it.
    fn candidates<'n>(&self, name: &'n str, lookup: BackendScope<'_>) -> Result<(Vec<&'p str>, &'n str)> {
        if let Some((backend, target)) = name.split_once(':') {
            return Ok((vec![self.host.backend(backend)?.name.as_str()], target));
        }
        let named: Vec<&str> = lookup.own.iter().chain(lookup.named).copied().collect();
        let all = || self.host.manifest().backends.iter().map(|backend| backend.name.as_str()).collect();
        Ok((if named.is_empty() { all() } else { self.with_dependencies(&named)? }, name))
    }

    pub(super) fn resolve(&self, kind: Kind, name: &str, lookup: BackendScope<'_>) -> Result<Resolved<'_>> {
        let (backends, target) = self.candidates(name, lookup)?;
        if let Some(own) = lookup.own.filter(|own| backends.contains(own)) {
            self.outcomes.get(own).map_or(Ok(()), |outcome| outcome.check())?;
            if let Some(hit) = self.hit(kind, target, &[own])? {
                return Ok(Resolved::One(hit));
            }
        }
        for backend in &backends {
            if self.outcomes.get(backend).is_none() && self.backend_absence(backend)?.is_none() {
                return Ok(Resolved::Unbuilt(backend));
            }
        }
        if let Some(hit) = self.hit(kind, target, &backends)? {
            return Ok(Resolved::One(hit));
        }
        // A backend that failed might have had it.
        for outcome in backends.iter().filter_map(|backend| self.outcomes.get(backend)) {
            outcome.check()?;
        }
        Ok(Resolved::Nothing)
    }

    fn all_of<'b>(&self, kind: Kind, backends: &[&'b str]) -> impl Iterator<Item = Hit<'_, 'b>> {
        let of = move |&backend| self.outcomes.artifacts(backend).iter().map(move |artifact| Hit { backend, artifact });
        backends.iter().flat_map(of).filter(move |hit| hit.artifact.kind.placeholder() == kind)
    }

    /// Tries the name as written, then as a script's variable spells it, where `BACKEND:N` is `BACKEND_N`.
    fn hit(&self, kind: Kind, name: &str, backends: &[&str]) -> Result<Option<&Artifact>> {
        let spellings: [&dyn Fn(&Hit<'_, '_>) -> bool; 3] =
            [&|hit| hit.artifact.name == name, &|hit| env_name(&hit.artifact.name) == name, &|hit| {
                env_name(&hit.to_string()) == name
            }];
        for is_meant in spellings {
            let hits: Vec<_> = self.all_of(kind, backends).filter(|hit| is_meant(hit)).collect();
            if let [hit] = &hits[..] {
                return Ok(Some(hit.artifact));
            }
            if !hits.is_empty() {
                let choices: Vec<String> = hits.iter().map(|hit| format!("`{hit}`")).collect();
                return Err(Error::usage(format!("the {} `{name}` is ambiguous", noun(kind)))
                    .help(format!("write {}", choices.join(" or "))));
            }
        }
        Ok(None)
    }

    pub(super) fn find_artifact(&self, kind: Kind, name: &str, lookup: BackendScope<'_>) -> Result<&Artifact> {
        match self.resolve(kind, name, lookup)? {
            Resolved::One(artifact) => Ok(artifact),
            Resolved::Unbuilt(backend) => Err(unbuilt(name, backend)),
            Resolved::Nothing => {
                let (backends, target) = self.candidates(name, lookup)?;
                let mut known = Vec::from_iter(self.all_of(kind, &backends).map(|hit| hit.artifact.name.as_str()));
                if kind == Kind::Lib {
                    known.extend(self.host.manifest().libraries.iter().map(|library| library.key.as_str()));
                }
                let mut error =
                    Error::unknown(noun(kind), target, known).help(format!("looked in: {}", backends.join(", ")));
                for backend in &backends {
                    error.help.extend(self.backend_absence(backend)?);
                }
                Err(error)
            }
        }
    }

    pub(super) fn plugin_path(&self, name: &str, chosen: Option<&str>) -> Result<PathBuf> {
        let backend = self.host.backend(name)?;
        if let Some(reason) = self.backend_absence(name)? {
            return Err(Error::missing(reason));
        }
        self.outcomes.get(name).ok_or_else(|| unbuilt("%{plugin}", name))?.check()?;
        let loadable = || self.outcomes.artifacts(name).iter().filter(|artifact| artifact.kind.is_loadable());
        let names = || loadable().map(|artifact| artifact.name.as_str());
        let by_name = |target: &str| {
            let found = self.outcomes.artifacts(name).iter().find(|artifact| artifact.name == target);
            found.ok_or_else(|| Error::unknown("plugin", target, names()).help(format!("looked in: {name}")))
        };
        let builds = |what: &str| backend.name.span.error(format!("`{name}` builds {what}"));
        let plugin = match (chosen, &backend.plugin, &loadable().collect::<Vec<_>>()[..]) {
            (Some(target), ..) => by_name(target),
            (None, Some(target), _) => by_name(target).map_err(|error| error.at(&target.span)),
            (None, None, [only]) => Ok(*only),
            (None, None, []) => Err(builds("no shared or module library")),
            (None, None, _) => Err(builds("several libraries that could be its plugin")
                .help(format!("set `plugin` to one of: {}", names().collect::<Vec<_>>().join(", ")))),
        };
        plugin.map(|artifact| artifact.path.clone())
    }
}

pub fn unbuilt(wanted: &str, backend: &str) -> Error {
    Error::usage(format!("`{wanted}` is needed before the backend `{backend}` has been built"))
        .help("name the backend that builds it in `depends` or `uses`, or write `BACKEND:NAME`")
}
