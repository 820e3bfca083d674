//! What a test or fixture executes: `run`, `steps`, `script` or a suite that exists already.

use xtask_base::{Result, Spanned};

use super::native::Native;
use crate::driver::Drivers;
use crate::syntax::{Context, Fields, Kind, List, Node, Placeholder, Read, Template, When, Words, respell};

#[derive(Clone, Debug)]
pub enum Action {
    /// Commands that run in turn until one fails. `run` is a list of one.
    Steps(List<Words>),
    Script(Spanned<String>),
    Native(Box<Native>),
    /// For a test that only measures built files.
    Nothing,
}

impl Action {
    pub const OWN_KEYS: [&str; 3] = ["run", "steps", "script"];

    /// Every key that says what to run.
    pub fn keys(drivers: Drivers) -> Vec<&'static str> {
        Action::OWN_KEYS.into_iter().chain(drivers.iter().map(|driver| driver.key)).collect()
    }

    pub fn from_fields(fields: &mut Fields<'_, '_>, drivers: Drivers) -> Result<Option<Action>> {
        let given: Vec<_> =
            Action::keys(drivers).into_iter().filter_map(|key| Some((key, fields.node(key)?))).collect();
        let (key, node) = match given[..] {
            [] => return Ok(None),
            [only] => only,
            [(key, _), (other, node), ..] => {
                let error = node.span.error(format!("`{key}` and `{other}` exclude each other"));
                return Err(error.help("keep one of them"));
            }
        };
        let action = match (key, drivers.iter().find(|driver| driver.key == key)) {
            (_, Some(driver)) => Action::Native(Box::new(Native::from_fields(driver, node, fields)?)),
            ("run", None) => Action::Steps(List(vec![When::always(Words::read(node, fields.context)?)])),
            ("steps", None) => Action::Steps(List::read(node, fields.context)?),
            (_, None) => Action::Script(read_script(node, fields.context)?),
        };
        let is_empty = match &action {
            Action::Steps(steps) => steps.is_empty() || steps.all().any(|step| step.words.is_empty()),
            Action::Script(script) => script.trim().is_empty(),
            Action::Native(native) => native.subjects.is_empty(),
            Action::Nothing => false,
        };
        if is_empty { Err(node.span.error(format!("`{key}` has nothing to run"))) } else { Ok(Some(action)) }
    }
}

/// Reads shell text, and notes each `$XTASK_…` in it as a mention of that placeholder.
fn read_script(node: &Node, context: &mut Context<'_>) -> Result<Spanned<String>> {
    let script = Spanned::<String>::read(node, context)?;
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut seen = std::collections::HashSet::new();
    for variable in script.split(|c| !is_word(c)).filter(|word| word.starts_with("XTASK_") && seen.insert(*word)) {
        let Some(mut placeholder) = Placeholder::from_variable(variable) else { continue };
        let names = context.names;
        let known = match placeholder.kind {
            Kind::Lib => Some(&names.libraries),
            kind => names.of_kind(kind).map(|(_, known)| known),
        };
        if let Some(name) = known.and_then(|known| respell(&placeholder.name, known.iter().map(String::as_str))) {
            placeholder.name = name.to_owned();
        }
        context.mention(placeholder, script.span.find(variable))?;
    }
    let slip = Template::parse(&script, &script.span).ok().and_then(|template| template.placeholders().next().cloned());
    if let Some(placeholder) = slip {
        let place = script.span.find(&placeholder.to_string());
        let warning = place.warning(format!("`{placeholder}` is not filled in inside a script"));
        context.warnings.push(warning.help(format!("write \"${}\"", placeholder.variable())));
    }
    Ok(script)
}
