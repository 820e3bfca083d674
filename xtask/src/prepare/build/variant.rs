//! One way of building every backend. Each has folders of its own, so switching between them rebuilds nothing.

use std::path::{Path, PathBuf};

use crate::error::{Error, IoContext, Result};
use crate::files;
use crate::load::{Backend, Platform, Values};
use crate::plan::Among;
use crate::prepare::Machine;

/// Options added this way keep their spaces, and leave `CFLAGS` and a toolchain's flags alone.
const EXTRA_FLAGS_SCRIPT: &str = r#"foreach(script IN LISTS XTASK_PROJECT_INCLUDE_BEFORE)
  include("${script}")
endforeach()
include_guard(GLOBAL)
foreach(option IN LISTS XTASK_COMPILE_OPTIONS)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX,ASM>:${option}>")
endforeach()
add_link_options(${XTASK_LINK_OPTIONS})
"#;

#[derive(Clone, Debug, Default)]
pub struct Variant {
    pub release: bool,
    /// For packaging: reproducible, with debug symbols, and with no path of this machine.
    pub is_dist: bool,
    pub platform: Option<String>,
    /// Sorted.
    pub sanitizers: Vec<String>,
    /// Such as ccache.
    pub compiler_cache: Option<PathBuf>,
}

impl Variant {
    pub fn build_type(&self) -> &'static str {
        if self.release || self.is_dist { "Release" } else { "Debug" }
    }

    pub fn folder(&self) -> String {
        let kind = if self.is_dist { "dist".to_owned() } else { self.build_type().to_lowercase() };
        [kind]
            .into_iter()
            .chain(self.platform.clone())
            .chain(self.sanitizers.iter().cloned())
            .collect::<Vec<_>>()
            .join("-")
    }
}

/// The variable through which [`EXTRA_FLAGS_SCRIPT`] runs.
const HOOK: &str = "CMAKE_PROJECT_INCLUDE_BEFORE";

/// A backend's own script must not take the place of ours, which runs it instead.
pub fn name_for_define<'n>(name: &'n str, earlier: &[String]) -> &'n str {
    let is_taken = name.split(':').next() == Some(HOOK) && earlier.iter().any(|define| define.starts_with(HOOK));
    if is_taken { "XTASK_PROJECT_INCLUDE_BEFORE" } else { name }
}

fn write_if_changed(path: &Path, contents: &str) -> Result<bool> {
    if std::fs::read_to_string(path).is_ok_and(|old| old == contents) {
        return Ok(false);
    }
    path.parent().into_iter().try_for_each(files::create_dir)?;
    files::write_atomically(path, contents).map(|()| true)
}

impl<'p> Machine<'p> {
    pub fn platform(&self) -> Option<&'p Platform> {
        self.project.manifest.platforms.get(self.settings.variant.platform.as_ref()?)
    }

    /// What a variant adds to a backend's own defines, which come later and so win.
    pub(super) fn variant_defines(&self, backend: &Backend) -> Result<Vec<String>> {
        let (variant, project) = (&self.settings.variant, self.project);
        let mut defines = Vec::new();
        if let Some(toolchain) = self.platform().and_then(|platform| platform.toolchain.as_ref()) {
            toolchain.metadata().cannot("read", toolchain).map_err(|error| error.at(&toolchain.span))?;
            defines.push(format!("CMAKE_TOOLCHAIN_FILE={}", toolchain.display()));
        }
        let launcher = self.platform_launcher()?;
        defines.extend((!launcher.is_empty()).then(|| format!("CMAKE_CROSSCOMPILING_EMULATOR={}", launcher.join(";"))));
        if let Some(cache) = &variant.compiler_cache {
            defines.extend(
                ["C", "CXX", "CUDA"].map(|language| format!("CMAKE_{language}_COMPILER_LAUNCHER={}", cache.display())),
            );
        }
        let link: Vec<String> = variant.sanitizers.iter().map(|sanitizer| format!("-fsanitize={sanitizer}")).collect();
        let mut compile = link.clone();
        if !link.is_empty() {
            // A program that went on after a report could pass, where its output goes elsewhere than the case's log.
            compile.extend(["-g", "-fno-omit-frame-pointer", "-fno-sanitize-recover=undefined"].map(str::to_owned));
        }
        if variant.is_dist {
            // The compiler takes the last that fits, so inner folders come later.
            let outside =
                Some((&backend.source.value, "source")).filter(|(source, _)| !source.starts_with(&project.root));
            let folders = outside.into_iter().chain([(&project.root, "."), (&project.out_dir, "work")]);
            compile.extend(
                folders
                    .map(|(folder, name)| format!("-ffile-prefix-map={}={name}", folder.display()))
                    .chain(["-g".to_owned()]),
            );
            // A build path in the RPATH would change the build id, even if installing removed it again.
            defines.extend(
                ["CMAKE_BUILD_WITH_INSTALL_RPATH=ON", "CMAKE_INSTALL_RPATH=$ORIGIN;$ORIGIN/../lib"].map(str::to_owned),
            );
        }
        if !compile.is_empty() {
            let script = project.out_dir.join("backends/extra-flags.cmake");
            project.create_out_dir()?;
            write_if_changed(&script, EXTRA_FLAGS_SCRIPT)?;
            defines.push(format!("{HOOK}={}", script.display()));
            defines.extend([
                format!("XTASK_COMPILE_OPTIONS={}", compile.join(";")),
                format!("XTASK_LINK_OPTIONS={}", link.join(";")),
            ]);
        }
        Ok(defines)
    }

    fn platform_launcher(&self) -> Result<Vec<String>> {
        let Some(launcher) = self.platform().and_then(|platform| platform.launcher.as_ref()) else {
            return Ok(Vec::new());
        };
        let scope = self.scope(Among::default());
        let mut words = launcher
            .words
            .active(&scope)?
            .into_iter()
            .map(|word| word.fill(&scope as &dyn Values))
            .collect::<Result<Vec<_>>>()?;
        if let Some(program) = words.first_mut().filter(|program| program.contains('/')) {
            *program = files::resolve(launcher.span.folder(), &program).display().to_string();
        }
        Ok(words)
    }

    /// What to start for a built program: itself, or under a platform a script that puts the launcher before it.
    /// That way scripts and fixtures can start it too.
    pub fn runnable(&self, program: &Path) -> Result<PathBuf> {
        let Some(launcher) = self.platform().and_then(|platform| platform.launcher.as_ref()) else {
            return Ok(program.to_owned());
        };
        self.launchers.get_once(&program.to_string_lossy(), || {
            let mut words = self.platform_launcher()?;
            if let Some(absent) = words.first().filter(|name| self.environment.which(name).is_none()) {
                return Err(
                    Error::missing(format!("the platform's launcher `{absent}` is not installed")).at(&launcher.span)
                );
            }
            words.push(program.display().to_string());
            let script = format!("#!/bin/sh\nexec {} \"$@\"\n", crate::report::shell_line(&words));
            let path = self
                .project
                .out_dir
                .join("launchers")
                .join(files::short_hash(&script))
                .join(program.file_name().unwrap_or_default());
            write_if_changed(&path, &script)?;
            crate::sys::make_executable(&path).cannot("write", &path).map(|()| path)
        })
    }
}
