//! A project's own command-line options, `[option.NAME]`.

use std::path::Path;

use xtask_base::{Environment, Error, Result, Spanned, parse_switch, secrets};

use crate::syntax::{Condition, Fields, Kind, Node, Placeholder};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OptionType {
    Flag,
    String,
    Int,
    Dir,
}

const TYPES: [(&str, OptionType); 4] =
    [("flag", OptionType::Flag), ("string", OptionType::String), ("int", OptionType::Int), ("dir", OptionType::Dir)];

#[derive(Debug)]
pub struct ProjectOption {
    pub name: Spanned<String>,
    pub of_type: OptionType,
    pub default: Option<Spanned<String>>,
    pub help: String,
    pub requires: Option<Condition>,
}

#[derive(Clone, Debug, Default)]
pub struct OptionValue {
    /// What `%{option.NAME}` expands to. A flag always has one.
    pub text: Option<String>,
    /// What `option(NAME)` answers.
    pub is_on: bool,
    /// Whether the command line or the environment set it.
    pub is_given: bool,
    /// What to give its flag to repeat the run. A secret from the environment is left to the environment.
    pub argument: Option<String>,
}

impl ProjectOption {
    pub fn read(name: Spanned<String>, fields: &mut Fields<'_, '_>) -> Result<ProjectOption> {
        let option = ProjectOption {
            name,
            of_type: fields.choice("type", &TYPES)?.unwrap_or(OptionType::Flag),
            default: fields.node("default").map(Node::spanned_scalar).transpose()?,
            help: fields.or_default("help")?,
            requires: fields.optional("requires")?,
        };
        if let Some(default) = &option.default {
            option.normalise(default).map_err(|error| error.at(&default.span))?;
        }
        fields.context.conditions.clear();
        Ok(option)
    }

    pub fn variable(&self) -> String {
        Placeholder::new(Kind::Option, self.name.as_str()).variable()
    }

    /// The first of the command line, `XTASK_OPTION_*` and the default.
    pub fn resolve(&self, argument: Option<&str>, environment: &Environment) -> Result<OptionValue> {
        let variable = self.variable();
        let given = argument
            .map(|text| (text, format!("--{}", self.name)))
            .or_else(|| Some((environment.get(&variable)?, variable.clone())));
        let text = match (&given, &self.default) {
            (Some((text, origin)), _) => {
                let value = self.value(text, &environment.cwd, environment);
                let value = value.map_err(|error| error.help(format!("it was set by {origin}")))?;
                if self.of_type == OptionType::Dir && !Path::new(&value).is_dir() {
                    let error = Error::usage(format!("{origin}: {value} is not a folder"));
                    return Err(error.help("create it, or name another"));
                }
                Some(value)
            }
            (None, Some(default)) => Some(self.value(default, default.span.folder(), environment)?),
            (None, None) => (self.of_type == OptionType::Flag).then(|| "0".to_owned()),
        };
        secrets::note_variable(&variable, text.as_deref().unwrap_or_default());
        let is_on =
            text.as_deref().is_some_and(|text| !text.is_empty() && (self.of_type != OptionType::Flag || text == "1"));
        let from_environment = environment.get(&variable).filter(|text| !secrets::is_secret(&variable, text));
        let argument = argument.or(from_environment).map(str::to_owned);
        Ok(OptionValue { text, is_on, is_given: given.is_some(), argument })
    }

    fn value(&self, text: &str, base: &Path, environment: &Environment) -> Result<String> {
        match self.of_type {
            OptionType::Dir => Ok(environment.path_from(base, text).display().to_string()),
            _ => self.normalise(text),
        }
    }

    fn normalise(&self, text: &str) -> Result<String> {
        let wrong = |wanted| Error::usage(format!("the option `{}` takes {wanted}, not `{text}`", self.name));
        match self.of_type {
            OptionType::Flag => parse_switch(text).map(|on| u8::from(on).to_string()).ok_or_else(|| wrong("1 or 0")),
            OptionType::Int => Ok(text.trim().parse::<i64>().map_err(|_| wrong("a whole number"))?.to_string()),
            OptionType::String | OptionType::Dir => Ok(text.to_owned()),
        }
    }
}
