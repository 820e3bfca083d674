//! Starts another platform's programs here, under its `launcher`.

use std::path::{Path, PathBuf};

use xtask_base::{Error, Result, Wrapper, files};
use xtask_model::Facts;
use xtask_plan::ManifestScope;

use super::memo::Memo;
use crate::host::Host;

pub struct Emulator<'a, 'p> {
    pub(super) host: &'a Host<'p>,
    pub(super) facts: &'a dyn Facts,
    pub(super) scripts: &'a Memo<PathBuf>,
}

impl Emulator<'_, '_> {
    /// None for this machine's own programs.
    pub fn words(&self) -> Result<Vec<String>> {
        let Some(launcher) = self.host.platform().and_then(|platform| platform.launcher.as_ref()) else {
            return Ok(Vec::new());
        };
        let scope = ManifestScope::new(self.facts, &[]);
        let mut words =
            launcher.words.active(&scope)?.into_iter().map(|word| word.fill(&scope)).collect::<Result<Vec<_>>>()?;
        if let Some(program) = words.first_mut().filter(|program| program.contains('/')) {
            *program = files::resolve(launcher.span.folder(), &program).display().to_string();
        }
        Ok(words)
    }

    /// What to start for a built program: itself, or under a platform a script that puts the launcher before it.
    /// That way scripts and fixtures can start it too.
    pub fn runnable(&self, program: &Path) -> Result<PathBuf> {
        let Some(launcher) = self.host.platform().and_then(|platform| platform.launcher.as_ref()) else {
            return Ok(program.to_owned());
        };
        self.scripts.get_once(&program.to_string_lossy(), || {
            let mut words = self.words()?;
            if let Some(absent) = words.first().filter(|name| self.host.environment.which(name).is_none()) {
                return Err(
                    Error::missing(format!("the platform's launcher `{absent}` is not installed")).at(&launcher.span)
                );
            }
            words.push(program.display().to_string());
            let wrapper = Wrapper::new(&self.host.project.work, program.file_name().unwrap_or_default(), &words);
            wrapper.write().map(|()| wrapper.path)
        })
    }
}
