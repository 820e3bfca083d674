//! Starts another platform's programs here, under its `launcher`.

use std::path::PathBuf;

use xtask_base::{Area, Error, Result, Wrapper, files, shell_line};
use xtask_model::{Artifact, ArtifactKind, BackendScope, InLauncher, LauncherLine, Words};
use xtask_plan::ManifestScope;

use super::Locator;

impl Locator<'_> {
    fn launcher(&self) -> Option<&Words> {
        self.host.platform()?.launcher.as_ref()
    }

    pub(crate) fn launcher_line(&self) -> Result<LauncherLine> {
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

    /// See [`xtask_model::Facts::launcher_script`].
    pub(super) fn script_of_launcher(&self) -> Result<Option<String>> {
        let (words, work) = (self.launcher_words()?, &self.host.project.work);
        if words.is_empty() {
            return Ok(None);
        }
        let (wrappers, launcher) = (shell_line(&[files::path_text(&work.path(Area::Launchers))]), shell_line(&words));
        let text = format!("case $1 in {wrappers}/*) exec \"$@\";; esac\nexec {launcher} \"$@\"");
        let script = Wrapper::of_script(work, "launcher", &text);
        script.write().map(|()| Some(files::path_text(&script.path)))
    }

    /// CMake calls a system without an operating system `Generic`, or `Generic-ELF`.
    pub(super) fn is_built_for_bare_metal(&self, backend: &str) -> bool {
        let versions = files::entries(&self.host.build_dir(backend).join("CMakeFiles"));
        let mut systems = versions.filter_map(|folder| files::read_text(&folder.join("CMakeSystem.cmake")).ok());
        systems.any(|text| text.contains("set(CMAKE_SYSTEM_NAME \"Generic"))
    }

    /// The same before anything is built, as far as the toolchain file says so itself.
    pub(super) fn has_bare_metal_toolchain(&self) -> bool {
        let Some(written) = self.host.platform().and_then(|platform| platform.toolchain.as_ref()) else { return false };
        let path = written.fill(&ManifestScope::new(self, &[])).unwrap_or_default();
        let text = files::read_text(&files::resolve(written.span.folder(), path)).unwrap_or_default();
        let mut code = text.lines().filter_map(|line| line.split('#').next());
        code.any(|line| line.contains("CMAKE_SYSTEM_NAME") && line.contains("Generic"))
    }

    /// The artifact's path, or for a program of another platform a script that puts the launcher before it.
    /// That way scripts and fixtures can start the program too.
    pub(super) fn usable_path(&self, artifact: &Artifact, lookup: BackendScope<'_>) -> Result<PathBuf> {
        let path = &artifact.path;
        let is_own = |own| self.outcomes.artifacts(own).iter().any(|it| it.path == *path);
        let is_wrapped = self.launcher().is_some() || lookup.is_stand_in && lookup.own.is_some_and(is_own);
        if artifact.kind != ArtifactKind::Executable || lookup.is_bare || !is_wrapped {
            return Ok(path.clone());
        }
        self.emulator_scripts.get_once(&path.to_string_lossy(), || {
            let line = self.launcher_line()?;
            let absent = line.words.first().filter(|name| self.host.environment.which(name).is_none());
            if let (Some(launcher), Some(absent)) = (self.launcher(), absent) {
                let message = format!("the platform's launcher `{absent}` is not installed");
                return Err(Error::missing(message).at(&launcher.span));
            }
            let mut words = self.launcher_words()?;
            words.push(path.display().to_string());
            let wrapper = Wrapper::of_program(&self.host.project.work, path.file_name().unwrap_or_default(), &words);
            wrapper.write().map(|()| wrapper.path)
        })
    }
}
