//! The defines by which CMake builds a variant.

use xtask_base::{Area, IoContext, Result, files};
use xtask_model::{BuildJob, Project};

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

/// The variable through which [`EXTRA_FLAGS_SCRIPT`] runs.
const HOOK: &str = "CMAKE_PROJECT_INCLUDE_BEFORE";

/// A backend's own script must not take the place of ours, which runs it instead.
pub fn name_for_define<'n>(name: &'n str, earlier: &[String]) -> &'n str {
    let is_taken = name.split(':').next() == Some(HOOK) && earlier.iter().any(|define| define.starts_with(HOOK));
    if is_taken { "XTASK_PROJECT_INCLUDE_BEFORE" } else { name }
}

/// What a variant adds to a backend's own defines, which come later and so win.
pub fn variant_defines(job: &BuildJob<'_>, project: &Project) -> Result<Vec<String>> {
    let (variant, backend) = (job.variant, job.backend);
    let mut defines = Vec::new();
    if let Some(toolchain) = job.platform.and_then(|platform| platform.toolchain.as_ref()) {
        toolchain.metadata().cannot("read", toolchain).map_err(|error| error.at(&toolchain.span))?;
        defines.push(format!("CMAKE_TOOLCHAIN_FILE={}", toolchain.display()));
    }
    let launcher = &job.emulator;
    if !launcher.is_empty() {
        defines.push(format!("CMAKE_CROSSCOMPILING_EMULATOR={}", launcher.join(";")));
    }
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
            Some((backend.source.as_path(), "source")).filter(|(source, _)| !source.starts_with(&project.root));
        let folders = outside.into_iter().chain([(project.root.as_path(), "."), (project.work.root(), "work")]);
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
        let script = project.work.path(Area::Backends).join("extra-flags.cmake");
        project.work.create()?;
        files::write_if_changed(&script, EXTRA_FLAGS_SCRIPT)?;
        defines.push(format!("{HOOK}={}", script.display()));
        defines.extend([
            format!("XTASK_COMPILE_OPTIONS={}", compile.join(";")),
            format!("XTASK_LINK_OPTIONS={}", link.join(";")),
        ]);
    }
    Ok(defines)
}
