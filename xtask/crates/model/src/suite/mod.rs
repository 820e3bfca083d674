//! `*.test.toml`: a suite's tests and fixtures.

mod action;
mod cases_from;
mod compare;
mod draw;
mod expect;
mod metric;
mod native;
mod overlay;
mod params;
mod recipe;
mod rows_from;
mod test;

use std::path::{Path, PathBuf};

use xtask_base::{Error, Result, Span, Spanned, locked};

pub use self::action::Action;
pub use self::cases_from::CasesFrom;
pub use self::compare::{Compare, Cosine, Fraction, Margin, Number};
pub use self::draw::{Axis, Draw, DrawnPoint};
pub use self::expect::{CheckFileKeys, TextRules};
pub use self::metric::{MetricKeys, MetricPlace};
pub use self::native::Native;
pub use self::overlay::{Overlay, Overlays};
pub use self::recipe::Recipe;
pub use self::rows_from::{RowsFrom, rows_of_output, rows_of_paths};
use self::test::read_test;
pub use self::test::{AbnormalEnd, Test};
use crate::driver::Drivers;
use crate::manifest::check_version;
pub use crate::row::Row;
use crate::syntax::{
    Condition, Context, Fields, NameSet, Named, Names, Node, Predicate, Value, Words, check_known, refuse_cycles,
};

const SUFFIX: &str = ".test.toml";

#[derive(Debug)]
pub struct Suite {
    /// The path from the root, less `.test.toml`: the start of its cases' ids.
    pub id: String,
    pub folder: PathBuf,
    pub class: String,
    pub fixtures: Named<Fixture>,
    pub tests: Vec<Test>,
    pub drivers: Drivers,
    fixture_names: NameSet,
    /// Every parameter, unless some are known only once tests have been collected.
    params: Option<NameSet>,
}

#[derive(Debug)]
pub struct Fixture {
    pub name: Spanned<String>,
    pub recipe: Recipe,
    pub cache: bool,
    pub teardown: Option<Words>,
}

impl Suite {
    pub fn parse(file: &Span, root: &Path, context: &mut Context<'_>, drivers: Drivers) -> Result<Suite> {
        let document = Node::from_toml(file)?;
        check_version(&document)?;
        let path = file.source.path.strip_prefix(root).unwrap_or(&file.source.path).to_string_lossy();
        let stem = [SUFFIX, ".toml"].iter().find_map(|suffix| strip_suffix_in_any_case(&path, suffix));
        let id = stem.unwrap_or(&path).to_owned();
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
                let error = file.slice(0..0).error("this suite has no test");
                return Err(error.help("add a [[test]], or remove the file"));
            }
        };

        let fixtures = Named::read(&document, "fixture", context, |name, fields| read_fixture(name, fields, drivers))?;
        let tests =
            tests.iter().map(|test| read_test(with_defaults(test, defaults, drivers)?.as_ref(), context, drivers));
        let tests: Vec<Test> = tests.collect::<Result<_>>()?;
        let is_complete = tests.iter().all(Test::has_known_params);
        let params = is_complete.then(|| tests.iter().flat_map(Test::param_names).map(str::to_owned).collect());
        let fixture_names = fixtures.iter().map(|fixture| fixture.name.value.clone()).collect();
        let folder = file.folder().to_owned();
        let mut suite = Suite { id, folder, class, fixtures, tests: Vec::new(), drivers, fixture_names, params };
        suite.link_fixtures(context.names)?;
        for mut test in tests {
            suite.link(&mut test, context.names)?;
            context.warnings.extend(test.likely_slips()?);
            // Each [[test.case]] is tried by itself now, so that a slip in one is found without collecting.
            for overlays in test.overlays.as_deref().into_iter().chain(test.found.iter().map(|it| &it.overlays)) {
                for index in 0..overlays.items.len() {
                    suite.variant_in(overlays, &[index], context)?;
                }
            }
            suite.tests.push(test);
        }
        let atoms = context.conditions[first_condition..].iter().flat_map(Condition::atoms);
        for (atom, params) in atoms.filter(|atom| atom.predicate == Predicate::Param).zip(suite.params.iter().cycle()) {
            check_known("parameter", atom.key_and_value().0, params).map_err(|error| error.at(&atom.span))?;
        }
        Ok(suite)
    }

    /// The test that results from laying these of its `[[test.case]]` tables over it.
    pub fn variant(&self, overlays: &Overlays, chosen: &[usize], names: &Names) -> Result<&'static Test> {
        self.variant_in(overlays, chosen, &mut Context::new(names))
    }

    fn variant_in(&self, overlays: &Overlays, chosen: &[usize], context: &mut Context<'_>) -> Result<&'static Test> {
        let mut variants = locked(&overlays.variants);
        if !variants.contains_key(chosen) {
            let mut variant = read_test(&overlays.merged(chosen), context, self.drivers)?;
            self.link(&mut variant, context.names)?;
            variants.insert(chosen.to_owned(), Box::leak(Box::new(variant)));
        }
        Ok(variants[chosen])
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

    fn link_fixtures(&mut self, names: &Names) -> Result<()> {
        let known = &self.fixture_names;
        for fixture in self.fixtures.iter_mut() {
            link_recipe(&mut fixture.recipe, known, self.params.as_ref(), names)?;
        }
        refuse_cycles("fixtures need each other", known.iter().map(String::as_str), |name| {
            let mentions = self.fixtures.get(name).into_iter().flat_map(|fixture| fixture.recipe.fixture_mentions());
            mentions.map(|mention| (mention.placeholder.name.as_str(), mention.span.clone())).collect()
        })
    }

    /// Checks the names that only the whole suite can tell, and settles whether the test takes a target.
    fn link(&self, test: &mut Test, names: &Names) -> Result<()> {
        link_recipe(&mut test.recipe, &self.fixture_names, self.params.as_ref(), names)?;
        let through_fixtures = self.fixtures_of(&test.recipe).into_iter().flat_map(|fixture| &fixture.recipe.mentions);
        test.takes_target |=
            test.recipe.mentions.iter().chain(through_fixtures).any(|mention| mention.placeholder.needs_target());
        if test.takes_target && names.targets.is_empty() {
            let error = test.name.span.error(format!("`{}` runs on targets, but there are none", test.name));
            return Err(error.help("add a [target.NAME] table to xtask.toml"));
        }
        if test.cards.is_some() && test.pool.is_none() && !test.takes_target && test.overlays.is_none() {
            let error = test.name.span.error(format!("`{}` has `cards`, but no pool to take them from", test.name));
            return Err(error.help("add `pool`, or run it on a target that has one"));
        }
        Ok(())
    }
}

fn link_recipe(recipe: &mut Recipe, fixtures: &NameSet, params: Option<&NameSet>, names: &Names) -> Result<()> {
    let usable = [fixtures, &names.backends, &names.sdks];
    if let Some(unknown) = recipe.uses.all().find(|name| !usable.iter().any(|known| known.contains(name.as_str()))) {
        return Err(Error::unknown("backend, SDK or fixture", unknown, usable.into_iter().flatten()).at(&unknown.span));
    }
    recipe.link(fixtures, params)
}

fn strip_suffix_in_any_case<'t>(text: &'t str, suffix: &str) -> Option<&'t str> {
    let (stem, end) = text.split_at_checked(text.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(stem)
}

/// A test that says what to run does not also inherit that, in whichever form, nor the keys of another form.
fn with_defaults<'n>(test: &'n Node, defaults: Option<&Node>, drivers: Drivers) -> Result<std::borrow::Cow<'n, Node>> {
    test.entries()?;
    let Some(defaults) = defaults else { return Ok(std::borrow::Cow::Borrowed(test)) };
    let mut left_out = Vec::new();
    if let Some(own_action) = Action::keys(drivers).into_iter().find(|key| test.get(key).is_some()) {
        left_out = [Action::keys(drivers), Native::keys(drivers)].concat();
        if let Some(driver) = drivers.iter().find(|driver| driver.key == own_action) {
            left_out.retain(|key| *key != Native::ARGS && !driver.own_keys.contains(key));
        }
    }
    Ok(std::borrow::Cow::Owned(test.over(&defaults.without(&left_out))))
}

fn read_fixture(name: Spanned<String>, fields: &mut Fields<'_, '_>, drivers: Drivers) -> Result<Fixture> {
    let (cache, teardown) = (fields.or_default("cache")?, fields.optional("teardown")?);
    let recipe = Recipe::from_fields(&name.span, None, fields, drivers)?;
    if recipe.native().is_some() {
        return Err(name.span.error("a fixture takes `run`, `steps` or `script`"));
    }
    Ok(Fixture { recipe, name, cache, teardown })
}
