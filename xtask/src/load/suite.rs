//! `*.test.toml`: a suite's tests and fixtures.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::command::{Action, Words};
use super::condition::{Condition, Predicate};
use super::expect::{Expect, Pattern};
use super::names::{self, NameSet, respell};
use super::node::{Node, Value};
use super::params::{Params, Rows};
use super::read::{Context, Entry, Fields, List, Map, Mention, Read, When, choose};
use super::tables::{Named, refuse_cycles};
use super::template::{Kind, Placeholder, Template};
use super::{Span, Spanned};
use crate::error::{Error, Result};

const SUFFIX: &str = ".test.toml";

#[derive(Debug)]
pub struct Suite {
    /// The path from the root, less `.test.toml`: the start of its cases' ids.
    pub id: String,
    pub folder: PathBuf,
    pub class: String,
    pub fixtures: Named<Fixture>,
    pub tests: Vec<Test>,
}

/// What tests and fixtures have in common: something to execute, and its surroundings.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub action: Action,
    /// Backends to build, SDKs to require, and fixtures to set up.
    pub uses: List<Spanned<String>>,
    pub env: Map<Template>,
    /// Paths below `%{tmp}`, and their contents.
    pub files: List<(Template, Template)>,
    pub cwd: Option<Template>,
    pub timeout: Option<Duration>,
    /// Every placeholder in the test or fixture, and a `%{fixture.NAME}` for each one in `uses`.
    pub mentions: Vec<Mention>,
    /// The libraries that its conditions ask about.
    pub judged_libraries: Vec<String>,
}

#[derive(Debug)]
pub struct Fixture {
    pub name: Spanned<String>,
    pub recipe: Recipe,
    pub cache: bool,
    pub teardown: Option<Words>,
}

#[derive(Clone, Debug)]
pub struct Test {
    pub name: Spanned<String>,
    pub recipe: Recipe,
    /// Whether it runs once for every target.
    pub takes_target: bool,
    pub targets: Option<List<Spanned<String>>>,
    pub exclude_targets: List<Spanned<String>>,
    pub known_failing_targets: List<Spanned<String>>,
    pub params: Params,
    pub rows: Rows,
    pub marks: List<String>,
    pub level: u32,
    pub pool: Option<Spanned<String>>,
    pub cards: Option<u32>,
    pub threads: u32,
    pub serial: bool,
    pub select: Option<Condition>,
    pub requires: Option<Condition>,
    pub skip_if: Option<Condition>,
    pub xfail_if: Option<Condition>,
    pub xfail_matches: List<Pattern>,
    pub xfail_on: List<Ending>,
    pub retry_matches: List<Pattern>,
    pub expect: Expect,
}

/// An abnormal end that a test may declare to be its expected failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Crashed,
    Timeout,
}

impl Read for Ending {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        choose("status", &Spanned::read(node, context)?, &[("crashed", Ending::Crashed), ("timeout", Ending::Timeout)])
    }
}

impl Suite {
    pub fn parse(file: &Span, root: &Path, context: &mut Context<'_>) -> Result<Suite> {
        let document = Node::from_toml(file)?;
        super::manifest::check_version(&document)?;
        let path = file.source.path.strip_prefix(root).unwrap_or(&file.source.path).to_string_lossy();
        let id = [SUFFIX, ".toml"]
            .iter()
            .find_map(|suffix| strip_suffix_in_any_case(&path, suffix))
            .unwrap_or(&path)
            .to_owned();
        let first_condition = context.conditions.len();

        let mut fields = Fields::of(&document, context)?;
        let class = fields.optional("class")?.unwrap_or_else(|| id.rsplit('/').next().unwrap_or(&id).to_owned());
        fields.allow(&["version", "fixture", "defaults", "test"]);
        let (defaults, tests) = (document.get("defaults"), document.get("test"));
        fields.finish().map_err(|error| error.help("keys for every test of the file go under [defaults]"))?;
        defaults.map(Node::entries).transpose()?;
        let tests = match tests {
            Some(Node { value: Value::Array(tests), .. }) if !tests.is_empty() => tests,
            Some(other) => return Err(other.expected("a list of tests").help("start each test with [[test]]")),
            None => {
                return Err(file
                    .slice(0..0)
                    .error("this suite has no test")
                    .help("add a [[test]], or remove the file"));
            }
        };

        let fixtures = Named::read(&document, "fixture", context, read_fixture)?;
        let tests = tests
            .iter()
            .map(|test| read_test(with_defaults(test, defaults)?.as_ref(), context))
            .collect::<Result<_>>()?;
        let mut suite = Suite { id, folder: file.folder().to_owned(), class, fixtures, tests };
        suite.link(context, first_condition)?;
        Ok(suite)
    }

    /// The fixtures that a recipe needs, directly or not, whatever the conditions.
    pub fn fixtures_of(&self, recipe: &Recipe) -> Vec<&Fixture> {
        let mut found: Vec<&Fixture> = Vec::new();
        let mut pending = vec![recipe];
        while let Some(recipe) = pending.pop() {
            for fixture in recipe.fixture_mentions().filter_map(|mention| self.fixtures.get(&mention.placeholder.name))
            {
                if !found.iter().any(|seen| std::ptr::eq(*seen, fixture)) {
                    found.push(fixture);
                    pending.push(&fixture.recipe);
                }
            }
        }
        found
    }

    /// Checks the names that only the whole suite can tell, and settles which tests take a target.
    fn link(&mut self, context: &Context<'_>, first_condition: usize) -> Result<()> {
        let fixtures: NameSet = self.fixtures.iter().map(|fixture| fixture.name.value.clone()).collect();
        let params: NameSet = self.tests.iter().flat_map(Test::param_names).map(str::to_owned).collect();
        let usable: NameSet =
            fixtures.iter().chain(&context.names.backends).chain(&context.names.sdks).cloned().collect();
        let recipes = self
            .fixtures
            .iter_mut()
            .map(|fixture| &mut fixture.recipe)
            .chain(self.tests.iter_mut().map(|test| &mut test.recipe));
        for recipe in recipes {
            names::check_all("backend, SDK or fixture", recipe.uses.all(), &usable)?;
            recipe.link(&fixtures, &params)?;
        }
        refuse_cycles("fixtures need each other", fixtures.iter().map(String::as_str), |name| {
            let mentions = self.fixtures.get(name).into_iter().flat_map(|fixture| fixture.recipe.fixture_mentions());
            mentions.map(|mention| (mention.placeholder.name.as_str(), mention.span.clone())).collect()
        })?;
        for atom in context.conditions[first_condition..].iter().flat_map(Condition::atoms) {
            if atom.predicate == Predicate::Param {
                names::check("parameter", atom.key_and_value().0, &params).map_err(|error| error.at(&atom.span))?;
            }
        }
        for index in 0..self.tests.len() {
            let test = &self.tests[index];
            let through_fixtures =
                self.fixtures_of(&test.recipe).into_iter().flat_map(|fixture| &fixture.recipe.mentions);
            let takes_target = test.takes_target
                || test
                    .recipe
                    .mentions
                    .iter()
                    .chain(through_fixtures)
                    .any(|mention| mention.placeholder.needs_target());
            if takes_target && context.names.targets.is_empty() {
                let error = test.name.span.error(format!("`{}` runs on targets, but there are none", test.name));
                return Err(error.help("add a [target.NAME] table to xtask.toml"));
            }
            if test.cards.is_some() && test.pool.is_none() && !takes_target {
                let error = test.name.span.error(format!("`{}` has `cards`, but no pool to take them from", test.name));
                return Err(error.help("add `pool`, or run it on a target that has one"));
            }
            self.tests[index].takes_target = takes_target;
        }
        Ok(())
    }
}

impl Test {
    pub fn param_names(&self) -> impl Iterator<Item = &str> {
        let joint = self.rows.0.all().flat_map(|row| &row.values).map(|(name, _)| name.as_str());
        self.params.0.iter().map(|param| param.name.as_str()).chain(joint)
    }
}

impl Recipe {
    /// Call last: it takes the mentions of all the keys that were read before.
    fn from_fields(name: &Span, fields: &mut Fields<'_, '_>) -> Result<Recipe> {
        let action = Action::from_fields(fields)?;
        let (uses, env) = (fields.or_default("uses")?, fields.or_default("env")?);
        let (cwd, timeout) = (fields.optional("cwd")?, fields.optional("timeout")?);
        let files: Map<Template> = fields.or_default("files")?;
        let files = files.with_keys(|key| Template::parse_in(key, &key.span, fields.context))?;
        fields.finish()?;
        check_variable_names(&env)?;
        let action =
            action.ok_or_else(|| name.error("there is nothing to run").help("add `run`, `steps` or `script`"))?;
        let (mentions, judged_libraries) =
            (fields.context.take_mentions(), std::mem::take(&mut fields.context.judged_libraries));
        Ok(Recipe { action, uses, env, files, cwd, timeout, mentions, judged_libraries })
    }

    pub fn fixture_mentions(&self) -> impl Iterator<Item = &Mention> {
        self.mentions.iter().filter(|mention| mention.placeholder.kind == Kind::Fixture)
    }

    fn link(&mut self, fixtures: &NameSet, params: &NameSet) -> Result<()> {
        for Mention { placeholder, span, .. } in &mut self.mentions {
            let (what, known) = match placeholder.kind {
                Kind::Fixture => ("fixture", fixtures),
                Kind::Param => ("parameter", params),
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

fn strip_suffix_in_any_case<'t>(text: &'t str, suffix: &str) -> Option<&'t str> {
    let (stem, end) = text.split_at_checked(text.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(stem)
}

/// A test that says what to run does not also inherit that, in whichever form.
fn with_defaults<'n>(test: &'n Node, defaults: Option<&Node>) -> Result<std::borrow::Cow<'n, Node>> {
    test.entries()?;
    let Some(defaults) = defaults else { return Ok(std::borrow::Cow::Borrowed(test)) };
    let has_action = Action::KEYS.iter().any(|key| test.get(key).is_some());
    Ok(std::borrow::Cow::Owned(test.over(&defaults.without(if has_action { &Action::KEYS } else { &[] }))))
}

fn read_fixture(name: Spanned<String>, fields: &mut Fields<'_, '_>) -> Result<Fixture> {
    let (cache, teardown) = (fields.or_default("cache")?, fields.optional("teardown")?);
    Ok(Fixture { recipe: Recipe::from_fields(&name.span, fields)?, name, cache, teardown })
}

fn read_test(node: &Node, context: &mut Context<'_>) -> Result<Test> {
    const MOST: u32 = 4096;
    let fields = &mut Fields::of(node, context)?;
    let name: Option<Spanned<String>> = fields.optional("name")?;
    let test = Test {
        takes_target: ["targets", "exclude_targets", "known_failing_targets"].iter().any(|key| node.get(key).is_some()),
        targets: fields.optional("targets")?,
        exclude_targets: fields.or_default("exclude_targets")?,
        known_failing_targets: fields.or_default("known_failing_targets")?,
        params: fields.or_default("params")?,
        rows: fields.or_default("rows")?,
        marks: fields.or_default("marks")?,
        level: fields.bounded("level", 0..=3)?.unwrap_or(0),
        pool: fields.optional("pool")?,
        cards: fields.bounded("cards", 1..=MOST)?,
        threads: fields.bounded("threads", 1..=MOST)?.unwrap_or(1),
        serial: fields.or_default("serial")?,
        select: fields.optional("select")?,
        requires: fields.optional("requires")?,
        skip_if: fields.optional("skip_if")?,
        xfail_if: fields.optional("xfail_if")?,
        xfail_matches: fields.or_default("xfail_matches")?,
        xfail_on: fields.or_default("xfail_on")?,
        retry_matches: fields.or_default("retry_matches")?,
        expect: fields.or_default("expect")?,
        recipe: Recipe::from_fields(name.as_ref().map_or(&node.span, |name| &name.span), fields)?,
        name: fields.require("name", name)?,
    };
    if test.name.trim().is_empty() {
        return Err(test.name.span.error("a test's name cannot be empty"));
    }
    if let Some(targets) = node.get("targets").filter(|targets| targets.items().is_empty()) {
        return Err(targets.span.error("there are no targets, so the test would never run"));
    }
    let names = fields.context.names;
    let targets = test.targets.iter().chain([&test.exclude_targets, &test.known_failing_targets]).flat_map(List::all);
    names::check_all("target", targets, &names.targets)?;
    names::check_all("pool", &test.pool, &names.pools)?;
    for row in test.rows.0.all() {
        if let Some(param) =
            test.params.0.iter().find(|param| row.values.iter().any(|(name, _)| *name == param.name.value))
        {
            return Err(row
                .span
                .error(format!("`{}` is both in `params` and in a row", param.name))
                .help("keep one of them"));
        }
    }
    Ok(test)
}
