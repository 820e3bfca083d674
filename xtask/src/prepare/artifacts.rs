//! What backends have built, and which of it a name means.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Machine;
use crate::error::{Error, Result};
use crate::load::{Kind, shout};
use crate::plan::{Among, Facts};

/// The file that one CMake target makes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Artifact {
    pub name: String,
    pub kind: ArtifactKind,
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArtifactKind {
    Executable,
    SharedLibrary,
    ModuleLibrary,
    StaticLibrary,
}

impl ArtifactKind {
    fn is(self, kind: Kind) -> bool {
        (self == ArtifactKind::Executable) == (kind == Kind::Exe)
    }

    pub(super) fn is_loadable(self) -> bool {
        matches!(self, ArtifactKind::SharedLibrary | ArtifactKind::ModuleLibrary)
    }
}

/// What a `%{lib.N}`, `%{exe.N}` or `lib(N)` comes to.
pub enum Resolved<'a> {
    One(&'a Artifact),
    Nothing,
    /// It depends on this backend, which has not been built yet.
    Unbuilt(&'a str),
}

struct Hit<'a> {
    backend: &'a str,
    artifact: &'a Artifact,
}

impl fmt::Display for Hit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.backend, self.artifact.name)
    }
}

fn noun(kind: Kind) -> &'static str {
    if kind == Kind::Exe { "executable" } else { "library" }
}

impl<'p> Machine<'p> {
    /// Empty until the backend has been built.
    pub fn artifacts(&self, backend: &str) -> Vec<Artifact> {
        self.built(backend).to_vec()
    }

    fn built(&self, backend: &str) -> &[Artifact] {
        self.outcome(backend).map_or(&[], |outcome| &outcome.artifacts)
    }

    /// The backends in which `name` is looked for, and the CMake target's part of it.
    pub(super) fn candidates<'n>(&self, name: &'n str, among: Among<'_>) -> Result<(Vec<&'p str>, &'n str)> {
        if let Some((backend, target)) = name.split_once(':') {
            return Ok((vec![self.backend(backend)?.name.as_str()], target));
        }
        let named: Vec<&str> = among.own.iter().chain(among.named).copied().collect();
        let all = || self.project.manifest.backends.iter().map(|backend| backend.name.as_str()).collect();
        Ok((if named.is_empty() { all() } else { self.with_dependencies(&named)? }, name))
    }

    pub(super) fn resolve(&self, kind: Kind, name: &str, among: Among<'_>) -> Result<Resolved<'_>> {
        let (backends, target) = self.candidates(name, among)?;
        if let Some(own) = among.own.filter(|own| backends.contains(own)) {
            self.outcome(own).map_or(Ok(()), |outcome| outcome.check())?;
            if let Some(hit) = self.hit(kind, target, &[own])? {
                return Ok(Resolved::One(hit));
            }
        }
        for backend in &backends {
            if self.outcome(backend).is_none() && self.backend_absence(backend)?.is_none() {
                return Ok(Resolved::Unbuilt(backend));
            }
        }
        if let Some(hit) = self.hit(kind, target, &backends)? {
            return Ok(Resolved::One(hit));
        }
        // A backend that failed might have had it.
        backends.iter().filter_map(|backend| self.outcome(backend)).try_for_each(|outcome| outcome.check())?;
        Ok(Resolved::Nothing)
    }

    fn all_of<'a>(&'a self, kind: Kind, backends: &[&'a str]) -> impl Iterator<Item = Hit<'a>> {
        let of = move |&backend| self.built(backend).iter().map(move |artifact| Hit { backend, artifact });
        backends.iter().flat_map(of).filter(move |hit| hit.artifact.kind.is(kind))
    }

    /// Tries the name as written, then as a script's variable spells it, where `BACKEND:N` is `BACKEND_N`.
    fn hit(&self, kind: Kind, name: &str, backends: &[&str]) -> Result<Option<&Artifact>> {
        let spellings: [&dyn Fn(&Hit<'_>) -> bool; 3] =
            [&|hit| hit.artifact.name == name, &|hit| shout(&hit.artifact.name) == name, &|hit| {
                shout(&hit.to_string()) == name
            }];
        for is_meant in spellings {
            let hits: Vec<Hit<'_>> = self.all_of(kind, backends).filter(|hit| is_meant(hit)).collect();
            if let [hit] = &hits[..] {
                return Ok(self.built(hit.backend).iter().find(|artifact| artifact.name == hit.artifact.name));
            }
            if !hits.is_empty() {
                let choices: Vec<String> = hits.iter().map(|hit| format!("`{hit}`")).collect();
                return Err(Error::usage(format!("the {} `{name}` is ambiguous", noun(kind)))
                    .help(format!("write {}", choices.join(" or "))));
            }
        }
        Ok(None)
    }

    pub(super) fn artifact_path(&self, kind: Kind, name: &str, among: Among<'_>) -> Result<PathBuf> {
        match self.resolve(kind, name, among)? {
            Resolved::One(artifact) => Ok(artifact.path.clone()),
            Resolved::Unbuilt(backend) => Err(unbuilt(name, backend)),
            Resolved::Nothing => {
                let (backends, target) = self.candidates(name, among)?;
                let built = self.all_of(kind, &backends).map(|hit| hit.artifact.name.as_str());
                let libraries = self.project.manifest.libraries.iter().filter(|_| kind == Kind::Lib);
                let known = built.chain(libraries.map(|library| library.key.as_str()));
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
        let backend = self.backend(name)?;
        if let Some(reason) = self.backend_absence(name)? {
            return Err(Error::missing(reason));
        }
        self.outcome(name).ok_or_else(|| unbuilt("%{plugin}", name))?.check()?;
        let loadable = || self.built(name).iter().filter(|artifact| artifact.kind.is_loadable());
        let names = || loadable().map(|artifact| artifact.name.as_str());
        let by_name = |target: &str| {
            let found = self.built(name).iter().find(|artifact| artifact.name == target);
            found.ok_or_else(|| Error::unknown("plugin", target, names()).help(format!("looked in: {name}")))
        };
        let plugin = match (chosen, &backend.plugin, &loadable().collect::<Vec<_>>()[..]) {
            (Some(target), ..) => by_name(target),
            (None, Some(target), _) => by_name(target).map_err(|error| error.at(&target.span)),
            (None, None, [only]) => Ok(*only),
            (None, None, []) => Err(backend.name.span.error(format!("`{name}` builds no shared or module library"))),
            (None, None, _) => {
                let error =
                    backend.name.span.error(format!("`{name}` builds several libraries that could be its plugin"));
                Err(error.help(format!("set `plugin` to one of: {}", names().collect::<Vec<_>>().join(", "))))
            }
        };
        plugin.map(|artifact| artifact.path.clone())
    }
}

pub fn unbuilt(wanted: &str, backend: &str) -> Error {
    Error::usage(format!("`{wanted}` is needed before the backend `{backend}` has been built"))
        .help("name the backend that builds it in `depends` or `uses`, or write `BACKEND:NAME`")
}
