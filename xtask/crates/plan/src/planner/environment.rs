//! The one builder of environments, for cases, fixtures and `exec`.

use std::path::{Path, PathBuf};

use xtask_base::{Result, Span, secrets};
use xtask_model::{
    Action, BASE_VARIABLE, Kind, Manifest, Map, Package, Placeholder, Process, Recipe, Target, Template, Values,
};

use crate::conditions::Evaluator;

/// Linux starts no program with a `NAME=value` of this length.
const TOO_LONG_VARIABLE: usize = 128 << 10;
/// For the parameters and the like together. Linux allows 2 MiB for all words and variables, as a rule.
const MOST_OFFERED_BYTES: usize = 1 << 20;

/// Adds variables to a process. A later one wins.
pub struct EnvBuilder<'b> {
    pub process: &'b mut Process,
    pub judge: &'b Evaluator<'b>,
    pub values: &'b dyn Values,
    /// Where the placeholders count as written, for `%{here}`.
    pub span: &'b Span,
}

impl EnvBuilder<'_> {
    pub fn set(&mut self, variable: &str, value: String) {
        self.process.env.insert(variable.to_owned(), value);
    }

    pub fn set_path(&mut self, variable: &str, path: &Path) {
        self.set(variable, path.display().to_string());
    }

    /// Exports a placeholder's value under its `XTASK_*` name, if it has one.
    pub fn offer(&mut self, kind: Kind, name: &str) {
        let placeholder = Placeholder::new(kind, name);
        if let Ok(value) = self.values.value(&placeholder, self.span) {
            self.process.env.insert(placeholder.variable(), value);
        }
    }

    /// Like [`EnvBuilder::offer`], for one that must have a value.
    pub fn require(&mut self, placeholder: &Placeholder, span: &Span) -> Result<()> {
        let value =
            self.values.value(placeholder, span).map_err(|error| error.at(&span.find(&placeholder.to_string())))?;
        self.process.env.insert(placeholder.variable(), value);
        Ok(())
    }

    /// What every command gets: the root, the data sets' folder, the options and the collate base.
    pub fn add_project(&mut self, manifest: &Manifest) {
        self.offer(Kind::Root, "");
        self.offer(Kind::Datasets, "");
        for option in manifest.options.iter() {
            self.offer(Kind::Option, &option.name);
        }
        // Commands run in other folders, where a relative base would mean another place.
        if let Some(base) = self.judge.facts.environment().get_path(BASE_VARIABLE) {
            self.set_path(BASE_VARIABLE, &base);
        }
    }

    pub fn add_target(&mut self, target: &Target) {
        self.offer(Kind::Target, "");
        self.offer(Kind::TargetKind, "");
        // A backend that builds only programs has no plugin.
        if target.backend.is_some() {
            self.offer(Kind::Plugin, "");
        }
        for var in target.vars.all() {
            self.offer(Kind::Var, &var.key);
        }
    }

    /// The `env` of a target, a test or a fixture.
    pub fn add_table(&mut self, env: &Map<Template>) -> Result<()> {
        for entry in env.active(self.judge)? {
            let value = entry.value.fill(self.values)?;
            secrets::note_variable(&entry.key, &value);
            self.set(&entry.key, value);
        }
        Ok(())
    }

    /// Puts Python packages, and their scripts, ahead of all others.
    pub fn add_packages(&mut self, packages: &[&Package]) {
        for package in packages.iter().rev() {
            self.prepend("PYTHONPATH", std::slice::from_ref(&package.folder));
            self.prepend("PATH", std::slice::from_ref(&package.programs));
            self.prepend("LD_PRELOAD", &package.preload);
        }
        if packages.iter().any(|package| !package.preload.is_empty()) {
            // Python, and every other program of the case, leaves memory for the system to free. A later option wins.
            let given = self.process.variable("ASAN_OPTIONS", self.judge.facts.environment()).unwrap_or_default();
            self.set("ASAN_OPTIONS", format!("detect_leaks=0:{given}"));
        }
    }

    /// See [`Process::prepend_to`].
    pub fn prepend(&mut self, variable: &str, folders: &[PathBuf]) -> Vec<String> {
        self.process.prepend_to(variable, folders, self.judge.facts.environment())
    }
}

/// Leaves out the parameters and the like that no environment can hold, unless the script names them.
pub fn fit_environment(process: &mut Process, recipe: &Recipe) {
    let size = |name: &str, value: &str| name.len() + 1 + value.len();
    let total: usize = process.env.iter().map(|(name, value)| size(name, value)).sum();
    if total < TOO_LONG_VARIABLE {
        return;
    }
    let script = if let Action::Script(script) = &recipe.action { script.as_str() } else { "" };
    let named: Vec<&str> = script.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    let mut offered = Vec::new();
    for (name, value) in &process.env {
        let kind = Placeholder::from_variable(name).map(|placeholder| placeholder.kind);
        if matches!(kind, Some(Kind::Param | Kind::Var | Kind::Option)) && !named.contains(&name.as_str()) {
            offered.push((size(name, value), name.clone()));
        }
    }
    offered.sort();
    let mut offered_bytes = 0;
    for (bytes, name) in offered {
        offered_bytes += bytes;
        if bytes >= TOO_LONG_VARIABLE || offered_bytes > MOST_OFFERED_BYTES {
            process.env.remove(&name);
        }
    }
    // A runner that serves many tests is told some variables through a pipe.
    let is_served = recipe.native().is_some_and(|native| native.driver.server().is_some());
    let too_long = process.env.iter().find(|(name, value)| size(name, value) >= TOO_LONG_VARIABLE);
    if !is_served && let Some((name, value)) = too_long {
        let help = "write the value to a file with `files`";
        process.obstacle =
            Some(format!("{name} has {} bytes, but a variable holds under 128 KiB; {help}", value.len()));
    }
}
