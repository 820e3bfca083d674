//! Text with `%{placeholders}`. It knows their names, not their values.

use std::fmt;

use xtask_base::{Error, Result, Span, env_name};

use super::node::Node;
use super::read::{Context, Entry, Map, Read};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Target,
    TargetKind,
    Plugin,
    Launcher,
    Program,
    Arguments,
    Root,
    Here,
    Tmp,
    Collate,
    Name,
    Seed,
    Slot,
    SlotField,
    TestLevel,
    ProblemLevel,
    Datasets,
    Args,
    Var,
    Param,
    Option,
    Lib,
    Exe,
    Image,
    Build,
    Sdk,
    Python,
    Fixture,
    Env,
}

/// No `XTASK_…` variable carries these.
const WITHOUT_VARIABLE: [Kind; 3] = [Kind::Env, Kind::Program, Kind::Arguments];

/// A spelling that ends in a dot is followed by a name.
const SPELLINGS: [(&str, Kind); 29] = [
    ("target", Kind::Target),
    ("target.kind", Kind::TargetKind),
    ("plugin", Kind::Plugin),
    ("launcher", Kind::Launcher),
    ("program", Kind::Program),
    ("arguments", Kind::Arguments),
    ("root", Kind::Root),
    ("here", Kind::Here),
    ("tmp", Kind::Tmp),
    ("collate", Kind::Collate),
    ("name", Kind::Name),
    ("seed", Kind::Seed),
    ("slot", Kind::Slot),
    ("slot.", Kind::SlotField),
    ("test_level", Kind::TestLevel),
    ("problem_level", Kind::ProblemLevel),
    ("datasets", Kind::Datasets),
    ("args", Kind::Args),
    ("var.", Kind::Var),
    ("param.", Kind::Param),
    ("option.", Kind::Option),
    ("lib.", Kind::Lib),
    ("exe.", Kind::Exe),
    ("image.", Kind::Image),
    ("build.", Kind::Build),
    ("sdk.", Kind::Sdk),
    ("python.", Kind::Python),
    ("fixture.", Kind::Fixture),
    ("env.", Kind::Env),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Placeholder {
    pub kind: Kind,
    /// Empty for the kinds that take none.
    pub name: String,
}

impl Placeholder {
    pub fn new(kind: Kind, name: impl Into<String>) -> Placeholder {
        Placeholder { kind, name: name.into() }
    }

    fn parse(text: &str) -> Result<Placeholder> {
        Placeholder::match_spelling(text, str::to_owned).ok_or_else(|| {
            let name = text.split_once('.').map_or("NAME", |(_, name)| if name.is_empty() { "NAME" } else { name });
            let known = SPELLINGS
                .iter()
                .map(|(spelling, _)| format!("%{{{spelling}{}}}", if spelling.ends_with('.') { name } else { "" }));
            Error::unknown("placeholder", &format!("%{{{text}}}"), known).help("`%%{` is a literal `%{`")
        })
    }

    /// The placeholder that a script's `$XTASK_…` variable stands for. Its name is still in capitals.
    pub fn from_variable(variable: &str) -> Option<Placeholder> {
        let found = Placeholder::match_spelling(variable.strip_prefix("XTASK_")?, env_name)?;
        (!WITHOUT_VARIABLE.contains(&found.kind)).then_some(found)
    }

    fn match_spelling(text: &str, respell: impl Fn(&str) -> String) -> Option<Placeholder> {
        SPELLINGS.iter().find_map(|(spelling, kind)| {
            let name = text.strip_prefix(&respell(spelling))?;
            (spelling.ends_with('.') != name.is_empty()).then(|| Placeholder::new(*kind, name))
        })
    }

    fn spelling(&self) -> &'static str {
        SPELLINGS.iter().find(|(_, kind)| *kind == self.kind).map_or("", |(spelling, _)| spelling)
    }

    /// The environment variable that carries this value.
    pub fn variable(&self) -> String {
        env_name(&["XTASK_", self.spelling(), &self.name].concat())
    }

    /// Whether naming this makes a test run once for every target.
    pub fn needs_target(&self) -> bool {
        matches!(self.kind, Kind::Target | Kind::TargetKind | Kind::Var | Kind::Plugin | Kind::Launcher)
    }
}

impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{{{}{}}}", self.spelling(), self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    Placeholder(Placeholder),
}

/// Gives placeholders their values. `span` is where the text was written, for `%{here}`.
pub trait Values {
    fn value(&self, placeholder: &Placeholder, span: &Span) -> Result<String>;
}

#[derive(Clone, Debug)]
pub struct Template {
    pub parts: Vec<Part>,
    pub span: Span,
}

impl Template {
    pub fn parse(text: &str, span: &Span) -> Result<Template> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("%{") {
            literal.push_str(before);
            if before.ends_with('%') {
                literal.push('{');
                rest = after;
                continue;
            }
            let Some((inside, after)) = after.split_once('}') else {
                let error = span.find(&rest[before.len()..]).error("`%{` is never closed");
                return Err(error.help("add `}`, or write `%%{` for a literal `%{`"));
            };
            if inside.contains("%{") {
                let error = span.find(&format!("%{{{inside}}}")).error("a placeholder cannot be inside another");
                return Err(error.help("to choose a program by a parameter, write `%{build.BACKEND}/%{param.NAME}`"));
            }
            let placeholder =
                Placeholder::parse(inside).map_err(|error| error.at(&span.find(&format!("%{{{inside}}}"))))?;
            if !literal.is_empty() {
                parts.push(Part::Text(std::mem::take(&mut literal)));
            }
            parts.push(Part::Placeholder(placeholder));
            rest = after;
        }
        literal.push_str(rest);
        if !literal.is_empty() {
            parts.push(Part::Text(literal));
        }
        Ok(Template { parts, span: span.clone() })
    }

    /// Parses, checks the names and notes the mentions.
    pub fn parse_in(text: &str, span: &Span, context: &mut Context<'_>) -> Result<Template> {
        let template = Template::parse(text, span)?;
        for placeholder in template.placeholders() {
            let blame = |error| Error { span: Some(span.find(&placeholder.to_string())), ..error };
            context.mention(placeholder.clone(), span.clone()).map_err(blame)?;
        }
        Ok(template)
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.parts.iter().filter_map(|part| match part {
            Part::Placeholder(placeholder) => Some(placeholder),
            Part::Text(_) => None,
        })
    }

    /// The placeholder, when the text is nothing else.
    pub fn as_placeholder(&self) -> Option<&Placeholder> {
        if let [Part::Placeholder(placeholder)] = &self.parts[..] { Some(placeholder) } else { None }
    }

    pub fn fill(&self, values: &dyn Values) -> Result<String> {
        self.fill_escaped(values, |value| value)
    }

    /// Passes each filled-in value through `escape`, so that it stays text in a regex or a glob.
    pub fn fill_escaped(&self, values: &dyn Values, escape: impl Fn(String) -> String) -> Result<String> {
        let mut filled = String::new();
        for part in &self.parts {
            match part {
                Part::Text(text) => filled.push_str(text),
                Part::Placeholder(placeholder) => {
                    let blame = |error: Error| error.at(&self.span.find(&placeholder.to_string()));
                    filled += &escape(values.value(placeholder, &self.span).map_err(blame)?);
                }
            }
        }
        Ok(filled)
    }
}

impl Read for Template {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        Template::parse_in(&node.scalar()?, &node.span, context)
    }
}

pub fn check_variable_names(env: &Map<Template>) -> Result<()> {
    if let Some(Entry { key, .. }) = env.all().find(|entry| entry.key.is_empty() || entry.key.contains(['=', '\0'])) {
        return Err(key.span.error(format!("`{key}` cannot be the name of an environment variable")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Echo;

    impl Values for Echo {
        fn value(&self, placeholder: &Placeholder, _: &Span) -> Result<String> {
            Ok(format!("<{}>", placeholder.variable()))
        }
    }

    fn fill(text: &str) -> Result<String> {
        Template::parse(text, &Span::of("t", text))?.fill(&Echo)
    }

    #[test]
    fn placeholders_are_filled_and_doubled_percent_is_literal() {
        assert_eq!(
            fill("a %{target.kind}/%{param.x-y} 5% {}").unwrap(),
            "a <XTASK_TARGET_KIND>/<XTASK_PARAM_X_Y> 5% {}"
        );
        assert_eq!(fill("%%{tmp}%{tmp}").unwrap(), "%{tmp}<XTASK_TMP>");
    }

    #[test]
    fn slips_get_the_nearest_spelling() {
        assert_eq!(fill("%{parm.dtype}").unwrap_err().help[0], "did you mean `%{param.dtype}`?");
        assert_eq!(fill("x %{tmp").unwrap_err().span.unwrap().text(), "%{tmp");
        assert!(fill("%{param.}").is_err());
        assert_eq!(fill("%{exe.%{param.op}}").unwrap_err().message, "a placeholder cannot be inside another");
    }

    #[test]
    fn every_variable_leads_back_to_its_placeholder() {
        for (spelling, kind) in SPELLINGS.into_iter().filter(|(_, kind)| !WITHOUT_VARIABLE.contains(kind)) {
            let placeholder = Placeholder::new(kind, if spelling.ends_with('.') { "X" } else { "" });
            assert_eq!(Placeholder::from_variable(&placeholder.variable()), Some(placeholder));
        }
    }
}
