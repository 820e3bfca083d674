//! What tests and fixtures have in common.

use std::time::Duration;

use super::command::Action;
use super::names::{NameSet, respell};
use super::native::Native;
use super::read::{Entry, Fields, List, Map, Mention, When};
use super::template::{Kind, Placeholder, Template};
use super::{Span, Spanned};
use crate::error::{Error, Result};

/// Something to execute, and its surroundings.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub action: Action,
    /// Backends to build, SDKs to require, and fixtures to set up.
    pub uses: List<Spanned<String>>,
    pub env: Map<Template>,
    /// Paths below `%{tmp}`, and their contents.
    pub files: List<(Template, Template)>,
    /// Links to add to a mirror of the suite's folder, which then stands in for that folder.
    pub stage: Map<Template>,
    /// Globs of the files that `--changed` cannot see it read.
    pub inputs: List<Template>,
    pub cwd: Option<Template>,
    pub timeout: Option<Duration>,
    /// Every placeholder in the test or fixture, and a `%{fixture.NAME}` for each one in `uses`.
    pub mentions: Vec<Mention>,
    /// The libraries that its conditions ask about.
    pub judged_libraries: Vec<String>,
}

impl Recipe {
    /// Call last: it takes the mentions of all the keys that were read before.
    pub(super) fn from_fields(name: &Span, fields: &mut Fields<'_, '_>) -> Result<Recipe> {
        let action = Action::from_fields(fields)?;
        let (uses, env) = (fields.or_default("uses")?, fields.or_default("env")?);
        let (cwd, timeout) = (fields.optional("cwd")?, fields.optional("timeout")?);
        let files: Map<Template> = fields.or_default("files")?;
        let files = files.with_keys(|key| Template::parse_in(key, &key.span, fields.context))?;
        let inputs = fields.or_default("inputs")?;
        let stage: Map<Template> = fields.or_default("stage")?;
        if let Some(Entry { key, .. }) = stage.all().find(|link| !crate::files::stays_inside(link.key.as_ref())) {
            return Err(key
                .span
                .error("a staged link must be inside the suite's folder")
                .help("use a relative path without `..`"));
        }
        let misplaced = |error: Error| match Native::KEYS.iter().any(|key| error.message.ends_with(&format!("`{key}`")))
        {
            true => Error {
                help: vec![
                    "`python` and `isolation` go with `pytest`, and `args` with any suite that exists already"
                        .to_owned(),
                ],
                ..error
            },
            false => error,
        };
        fields.finish().map_err(misplaced)?;
        check_variable_names(&env)?;
        let action = action.ok_or_else(|| {
            name.error("there is nothing to run").help(format!("add one of: {}", Action::keys().join(", ")))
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
    pub(super) fn link(&mut self, fixtures: &NameSet, params: Option<&NameSet>) -> Result<()> {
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

pub fn check_variable_names(env: &Map<Template>) -> Result<()> {
    match env.all().find(|entry| entry.key.is_empty() || entry.key.contains(['=', '\0'])) {
        Some(Entry { key, .. }) => {
            Err(key.span.error(format!("`{key}` cannot be the name of an environment variable")))
        }
        None => Ok(()),
    }
}
