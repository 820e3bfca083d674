//! A target's plugin, variables and `env`, for a command that is no case.

use super::Machine;
use crate::error::{Error, Result};
use crate::load::{Condition, Holds, Kind, Placeholder, Predicate, Span, Target, Template, Values};
use crate::plan::{Among, Facts};
use crate::report::console;

pub struct TargetScope<'a, 'p> {
    pub machine: &'a Machine<'p>,
    pub target: &'p Target,
    pub among: Among<'a>,
}

impl TargetScope<'_, '_> {
    pub fn exports(&self) -> Result<Vec<(String, String)>> {
        let (target, mut exports) = (self.target, Vec::new());
        for placeholder in [Kind::Target, Kind::TargetKind, Kind::Plugin].map(|kind| Placeholder::new(kind, "")) {
            match self.value(&placeholder, &target.name.span) {
                Ok(value) => exports.push((placeholder.variable(), value)),
                Err(error) if target.plugin.is_some() && target.backend.is_some() => return Err(error),
                // A backend that builds only programs has no plugin.
                Err(_) => {}
            }
        }
        let vars = target.vars.active(self)?.into_iter();
        let vars = vars.map(|var| (Placeholder::new(Kind::Var, var.key.as_str()).variable(), &var.value));
        let env = target.env.active(self)?.into_iter().map(|entry| (entry.key.value.clone(), &entry.value));
        for (variable, template) in vars.chain(env) {
            match self.case_placeholder(template)? {
                None => exports.push((variable, template.fill(self)?)),
                Some(placeholder) => console::warning(
                    &template.span.error(format!("{variable} is not set: `{placeholder}` has a value only in a case")),
                ),
            }
        }
        Ok(exports)
    }

    fn var(&self, name: &str) -> Result<&Template> {
        let var = self.target.vars.active(self)?.into_iter().find(|var| var.key.value == name);
        let unset = || Error::usage(format!("the target `{}` has no variable `{name}`", self.target.name));
        var.map(|var| &var.value).ok_or_else(unset)
    }

    /// A placeholder of `template`, or of a variable in it, that only a case could fill.
    fn case_placeholder(&self, template: &Template) -> Result<Option<Placeholder>> {
        use Kind::{Args, Collate, Name, Param, ProblemLevel, Seed, Slot, TestLevel, Tmp, Var};
        for placeholder in template.placeholders() {
            let found = match placeholder.kind {
                Args | Collate | Name | Param | ProblemLevel | Seed | Slot | TestLevel | Tmp => {
                    Some(placeholder.clone())
                }
                Var => self.case_placeholder(self.var(&placeholder.name).map_err(|it| it.at(&template.span))?)?,
                _ => None,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

impl Holds for TargetScope<'_, '_> {
    fn holds(&self, condition: &Condition) -> Result<bool> {
        let truth = condition.judge(&mut |atom| match atom.predicate {
            Predicate::Target => Ok(Some(self.target.is(&atom.argument))),
            Predicate::Backend => Ok(Some(self.among.own == Some(&atom.argument))),
            Predicate::Mark => Ok(Some(self.target.marks.all().any(|mark| *mark == atom.argument))),
            Predicate::Name | Predicate::Param => Ok(Some(false)),
            _ => self.machine.answer(atom, self.among),
        })?;
        Ok(truth == Some(true))
    }
}

impl Values for TargetScope<'_, '_> {
    fn value(&self, placeholder: &Placeholder, span: &Span) -> Result<String> {
        let target = self.target;
        match (placeholder.kind, self.among.own) {
            (Kind::Target, _) => Ok(target.name.value.clone()),
            (Kind::TargetKind, _) => Ok(target.kind.clone()),
            (Kind::Var, _) => self.var(&placeholder.name)?.fill(self),
            (Kind::Plugin, None) => Err(Error::usage(format!(
                "the target `{}` has no backend, so there is no `{placeholder}`",
                target.name
            ))),
            (Kind::Plugin, Some(backend)) => {
                let plugin = self.machine.plugin(backend, target.plugin.as_ref().map(|plugin| plugin.as_str()))?;
                Ok(plugin.display().to_string())
            }
            _ => self.machine.value(placeholder, span, self.among),
        }
    }
}
