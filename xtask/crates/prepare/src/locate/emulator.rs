//! Starts another platform's programs here, under its `launcher`.

use std::path::PathBuf;

use xtask_base::{Error, Result, Wrapper, files};
use xtask_model::{Artifact, ArtifactKind, BackendScope, Words};
use xtask_plan::ManifestScope;

use super::Locator;

impl Locator<'_> {
    fn launcher(&self) -> Option<&Words> {
        self.host.platform()?.launcher.as_ref()
    }

    /// Empty for this machine's own programs.
    pub(super) fn launcher_words(&self) -> Result<Vec<String>> {
        let Some(launcher) = self.launcher() else { return Ok(Vec::new()) };
        let scope = ManifestScope::new(self, &[]);
        let mut words =
            launcher.words.active(&scope)?.into_iter().map(|word| word.fill(&scope)).collect::<Result<Vec<_>>>()?;
        if let Some(program) = words.first_mut().filter(|program| program.contains('/')) {
            *program = files::resolve(launcher.span.folder(), &program).display().to_string();
        }
        Ok(words)
    }

    /// The artifact's path, or for a program of another platform a script that puts the launcher before it.
    /// That way scripts and fixtures can start the program too.
    pub(super) fn usable_path(&self, artifact: &Artifact, lookup: BackendScope<'_>) -> Result<PathBuf> {
        let path = &artifact.path;
        let Some(launcher) = self.launcher() else { return Ok(path.clone()) };
        if artifact.kind != ArtifactKind::Executable || lookup.is_bare {
            return Ok(path.clone());
        }
        self.emulator_scripts.get_once(&path.to_string_lossy(), || {
            let mut words = self.launcher_words()?;
            if let Some(absent) = words.first().filter(|name| self.host.environment.which(name).is_none()) {
                let message = format!("the platform's launcher `{absent}` is not installed");
                return Err(Error::missing(message).at(&launcher.span));
            }
            words.push(path.display().to_string());
            let wrapper = Wrapper::new(&self.host.project.work, path.file_name().unwrap_or_default(), &words);
            wrapper.write().map(|()| wrapper.path)
        })
    }
}
