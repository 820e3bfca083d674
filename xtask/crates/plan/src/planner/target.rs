//! The placeholders that a target gives values to, for a case or for any other command.

use xtask_base::{Error, Result};
use xtask_model::{Kind, Placeholder, Target, Template, Values};

use crate::conditions::Evaluator;

/// `%{target}`, `%{target.kind}`, `%{var.N}` or `%{plugin}`. `values` fills in a variable's own placeholders.
pub fn target_value(
    target: &Target,
    placeholder: &Placeholder,
    judge: &Evaluator<'_>,
    values: &dyn Values,
) -> Result<String> {
    match placeholder.kind {
        Kind::TargetKind => Ok(target.kind.clone()),
        Kind::Var => target_var(target, &placeholder.name, judge)?.fill(values),
        Kind::Plugin => {
            let Some(backend) = target.backend_name() else {
                let message = format!("the target `{}` has no backend, so there is no `{placeholder}`", target.name);
                return Err(Error::usage(message).help("give it a `backend`, or narrow the test's `targets`"));
            };
            let plugin = judge.facts.plugin(backend, target.plugin.as_ref().map(|plugin| plugin.as_str()))?;
            Ok(plugin.display().to_string())
        }
        _ => Ok(target.name.value.clone()),
    }
}

pub fn target_var<'t>(target: &'t Target, name: &str, judge: &Evaluator<'_>) -> Result<&'t Template> {
    match target.vars.active(judge)?.into_iter().find(|var| var.key.value == name) {
        Some(var) => Ok(&var.value),
        None => Err(Error::usage(format!("the target `{}` has no variable `{name}`", target.name))
            .help("add it to the target's `vars`, or narrow the test's `targets`")),
    }
}
