//! What tests and fixtures have in common.

use std::time::Duration;

use xtask_base::{Error, Result, Span, Spanned, files};

use super::action::Action;
use super::native::Native;
use crate::driver::Drivers;
use crate::syntax::{
    Entry, Fields, Kind, List, Map, Mention, NameSet, Placeholder, Template, When, check_variable_names, respell,
};

/// Something to execute, with its environment and files.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub action: Action,
    /// Backends to build, SDKs to require, and fixtures to set up.
    pub uses: List<Spanned<String>>,
    pub env: Map<Template>,
    /// Paths below `%{tmp}`, and their contents.
    pub files: List<(Template, Template)>,
    /// Links to add to a mirror of the suite's folder, which then stands in for that folder.
    pub stage: Option<Map<Template>>,
    /// Globs of the files that it reads without naming them. Without the key, that may be any of the project.
    pub inputs: Option<List<Template>>,
    pub cwd: Option<Template>,
    pub timeout: Option<Duration>,
    /// Every placeholder in the test or fixture, and a `%{fixture.NAME}` for each one in `uses`.
    pub mentions: Vec<Mention>,
    /// The libraries that its conditions ask about.
    pub judged_libraries: Vec<String>,
}

impl Recipe {
    /// Call last: it takes the mentions of all the keys that were read before.
    pub(crate) fn from_fields(
        name: &Span,
        default_action: Option<Action>,
        fields: &mut Fields<'_, '_>,
        drivers: Drivers,
    ) -> Result<Recipe> {
        let action = Action::from_fields(fields, drivers)?.or(default_action);
        let (uses, env) = (fields.or_default("uses")?, fields.or_default("env")?);
        let (cwd, timeout) = (fields.optional("cwd")?, fields.optional("timeout")?);
        let files: Map<Template> = fields.or_default("files")?;
        let files = files.with_keys(|key| Template::parse_in(key, &key.span, fields.context))?;
        let inputs = fields.optional("inputs")?;
        let stage: Option<Map<Template>> = fields.optional("stage")?;
        if let Some(Entry { key, .. }) =
            stage.iter().flat_map(List::all).find(|link| !files::stays_inside(link.key.as_ref()))
        {
            let error = key.span.error("a staged link must be inside the suite's folder");
            return Err(error.help("use a relative path without `..`"));
        }
        if let Err(mut error) = fields.finish() {
            if fields.unknown_key().is_some_and(|key| Native::keys(drivers).contains(&key.as_str())) {
                error.help = vec![Native::explain_keys(drivers)];
            }
            return Err(error);
        }
        check_variable_names(&env)?;
        let action = action.ok_or_else(|| {
            name.error("there is nothing to run").help(format!("add one of: {}", Action::keys(drivers).join(", ")))
        })?;
        let (mentions, judged_libraries) =
            (fields.context.take_mentions(), std::mem::take(&mut fields.context.judged_libraries));
        Ok(Recipe { action, uses, env, files, stage, inputs, cwd, timeout, mentions, judged_libraries })
    }

    pub fn native(&self) -> Option<&Native> {
        if let Action::Native(native) = &self.action { Some(native) } else { None }
    }

    pub fn fixture_mentions(&self) -> impl Iterator<Item = &Mention> {
        self.mentions.iter().filter(|mention| mention.placeholder.kind == Kind::Fixture)
    }

    /// `params` are not known for a suite whose tests have yet to be collected.
    pub(crate) fn link(&mut self, fixtures: &NameSet, params: Option<&NameSet>) -> Result<()> {
        for Mention { placeholder, span, .. } in &mut self.mentions {
            let (what, known) = match (placeholder.kind, params) {
                (Kind::Fixture, _) => ("fixture", fixtures),
                (Kind::Param, Some(params)) => ("parameter", params),
                _ => continue,
            };
            if !known.contains(&placeholder.name) {
                let name = respell(&placeholder.name, known.iter().map(String::as_str));
                let unknown =
                    || Error::unknown(what, &placeholder.name, known).at(&span.find(&placeholder.to_string()));
                placeholder.name = name.ok_or_else(unknown)?.to_owned();
            }
        }
        for When { condition, value: name } in self.uses.0.iter().filter(|used| fixtures.contains(used.value.as_str()))
        {
            let placeholder = Placeholder::new(Kind::Fixture, name.as_str());
            self.mentions.push(Mention { placeholder, span: name.span.clone(), when: condition.clone() });
        }
        Ok(())
    }
}
