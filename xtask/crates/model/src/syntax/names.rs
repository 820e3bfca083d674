//! The names that a manifest defines, so that a slip in any of them is caught where it is written.

use std::collections::BTreeSet;

use xtask_base::{Error, Result, Spanned, env_name, nearest, split_words};

use super::condition::{Atom, Condition, Predicate};
use super::template::{Kind, Placeholder};

const SYSTEMS: [&str; 7] = ["linux", "macos", "windows", "android", "ios", "freebsd", "unix"];
pub const ARCHITECTURES: [&str; 9] =
    ["x86_64", "x86", "aarch64", "arm", "riscv64", "riscv32", "powerpc64", "s390x", "loongarch64"];

const OTHER_ARCHITECTURE_NAMES: [(&str, &str); 3] = [("arm64", "aarch64"), ("amd64", "x86_64"), ("x64", "x86_64")];

pub type NameSet = BTreeSet<String>;

#[derive(Clone, Debug, Default)]
pub struct Names {
    pub sdks: NameSet,
    pub backends: NameSet,
    pub libraries: NameSet,
    /// Targets' names and kinds.
    pub targets: NameSet,
    pub vars: NameSet,
    pub pools: NameSet,
    pub options: NameSet,
}

pub fn check_known(what: &str, name: &str, known: &NameSet) -> Result<()> {
    if known.contains(name) { Ok(()) } else { Err(Error::unknown(what, name, known)) }
}

pub fn check_names<'a>(
    what: &str,
    names: impl IntoIterator<Item = &'a Spanned<String>>,
    known: &NameSet,
) -> Result<()> {
    for name in names {
        check_known(what, name, known).map_err(|error| error.at(&name.span))?;
    }
    Ok(())
}

/// The known name that `name` stands for: itself, or its form in an environment variable.
pub fn respell<'k>(name: &str, known: impl IntoIterator<Item = &'k str> + Clone) -> Option<&'k str> {
    let itself = known.clone().into_iter().find(|known| *known == name);
    itself.or_else(|| known.into_iter().find(|known| env_name(known) == name))
}

impl Names {
    /// What the name in a placeholder of this kind is called, and the names that it may have.
    pub fn of_kind(&self, kind: Kind) -> Option<(&'static str, &NameSet)> {
        match kind {
            Kind::Var => Some(("variable", &self.vars)),
            Kind::Option => Some(("option", &self.options)),
            Kind::Build => Some(("backend", &self.backends)),
            Kind::Sdk | Kind::Python => Some(("SDK", &self.sdks)),
            _ => None,
        }
    }

    pub fn check_placeholder(&self, placeholder: &Placeholder) -> Result<()> {
        match (placeholder.kind, self.of_kind(placeholder.kind)) {
            (_, Some((what, known))) => check_known(what, &placeholder.name, known),
            (Kind::Lib | Kind::Exe | Kind::Image, _) => self.check_artifact(placeholder.kind, &placeholder.name),
            _ => Ok(()),
        }
    }

    /// CMake's target names are known only after building, so this checks what it can.
    fn check_artifact(&self, kind: Kind, name: &str) -> Result<()> {
        match name.split_once(':') {
            Some((backend, _)) => check_known("backend", backend, &self.backends),
            None if !self.backends.is_empty() => Ok(()),
            None if kind == Kind::Lib => check_known("library", name, &self.libraries),
            None => {
                Err(Error::usage(format!("no backend builds `{name}`"))
                    .help("add a [backend.NAME] table to xtask.toml"))
            }
        }
    }

    /// Checks all but marks and parameters, which suites define.
    pub fn check_condition(&self, condition: &Condition) -> Result<()> {
        for atom in condition.atoms() {
            self.check_atom(atom).map_err(|error| error.at(&atom.span))?;
        }
        Ok(())
    }

    fn check_atom(&self, atom: &Atom) -> Result<()> {
        let name = atom.argument.as_str();
        let among =
            |what, known: &[&str]| if known.contains(&name) { Ok(()) } else { Err(Error::unknown(what, name, known)) };
        match atom.predicate {
            Predicate::Target => check_known("target", name, &self.targets),
            Predicate::Backend => check_known("backend", name, &self.backends),
            Predicate::Sdk => check_known("SDK", name, &self.sdks),
            Predicate::Option => check_known("option", atom.key_and_value().0, &self.options),
            Predicate::Os => among("operating system", &SYSTEMS),
            Predicate::Arch => match OTHER_ARCHITECTURE_NAMES.iter().find(|(other, _)| *other == name) {
                Some((_, ours)) => {
                    Err(Error::usage(format!("unknown architecture `{name}`")).help(format!("write `{ours}`")))
                }
                None => among("architecture", &ARCHITECTURES),
            },
            // A slip for a [library] would otherwise pass as a CMake target that was not built.
            Predicate::Lib if nearest(name, self.libraries.iter().map(String::as_str)).is_some() => {
                check_known("library", name, &self.libraries)
                    .map_err(|error| error.help("for a CMake target, write `BACKEND:NAME`"))
            }
            Predicate::Lib => self.check_artifact(Kind::Lib, name),
            // It would be false for ever, and skip in silence.
            Predicate::Probe | Predicate::Tool | Predicate::Env if name.contains("%{") => {
                Err(Error::usage("placeholders are not filled in within a condition")
                    .help("a probe's paths start from the root"))
            }
            Predicate::Probe => split_words(name).map(drop),
            Predicate::Mark | Predicate::Name | Predicate::Param | Predicate::Tool | Predicate::Env => Ok(()),
        }
    }
}
