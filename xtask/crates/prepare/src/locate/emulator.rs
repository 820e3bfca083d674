//! Starts another platform's programs here, under its `launcher`.

use std::path::PathBuf;

use xtask_base::{Error, Result, Wrapper};
use xtask_model::{Artifact, ArtifactKind, BackendScope, InLauncher, LauncherLine, Words};
use xtask_plan::ManifestScope;

use super::Locator;

impl Locator<'_> {
    fn launcher(&self) -> Option<&Words> {
        self.host.platform()?.launcher.as_ref()
    }

    fn launcher_line(&self) -> Result<LauncherLine> {
        let Some(launcher) = self.launcher() else { return Ok(LauncherLine::default()) };
        let scope = ManifestScope::new(self, &[]);
        let words = launcher.words.active(&scope)?.into_iter().map(|word| word.fill(&InLauncher(&scope)));
        LauncherLine::new(words.collect::<Result<_>>()?, &launcher.span)
    }

    /// What goes before a program of the platform. Empty for this machine's own programs.
    pub(super) fn launcher_words(&self) -> Result<Vec<String>> {
        let line = self.launcher_line()?;
        if !line.places_program() {
            return Ok(line.words);
        }
        // CMake, too, can only put words before a command.
        let script = Wrapper::of_script(&self.host.project.work, "launcher", &line.script());
        script.write()?;
        Ok(vec![script.path.display().to_string()])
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
            let line = self.launcher_line()?;
            if let Some(absent) = line.words.first().filter(|name| self.host.environment.which(name).is_none()) {
                let message = format!("the platform's launcher `{absent}` is not installed");
                return Err(Error::missing(message).at(&launcher.span));
            }
            let mut words = self.launcher_words()?;
            words.push(path.display().to_string());
            let wrapper = Wrapper::new(&self.host.project.work, path.file_name().unwrap_or_default(), &words);
            wrapper.write().map(|()| wrapper.path)
        })
    }
}
