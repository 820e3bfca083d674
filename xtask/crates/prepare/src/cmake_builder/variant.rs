//! The defines by which CMake builds a variant.

use std::path::Path;

use xtask_base::{Area, IoContext, Result, files};
use xtask_coverage::COUNTING_HEADER;
use xtask_model::{BuildJob, Project};

/// Options added this way keep their spaces, and leave `CFLAGS` and a toolchain's flags alone.
/// `XTASK_HOST_OPTIONS` are for the part of a GPU source that runs on the CPU.
const EXTRA_FLAGS_SCRIPT: &str = r#"foreach(script IN LISTS XTASK_PROJECT_INCLUDE_BEFORE)
  include("${script}")
endforeach()
include_guard(GLOBAL)
foreach(option IN LISTS XTASK_COMPILE_OPTIONS)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX,ASM>:${option}>")
  # Some versions of GCC pass only this spelling on to the assembler.
  if(option MATCHES "^-ffile-prefix-map=(.*)")
    add_compile_options("$<$<COMPILE_LANGUAGE:ASM>:-fdebug-prefix-map=${CMAKE_MATCH_1}>")
  endif()
endforeach()
foreach(option IN LISTS XTASK_HOST_OPTIONS)
  add_compile_options("$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-Xcompiler=${option}>"
                      "$<$<OR:$<COMPILE_LANG_AND_ID:CUDA,Clang>,$<COMPILE_LANG_AND_ID:HIP,Clang>>:SHELL:-Xarch_host ${option}>"
                      "$<$<COMPILE_LANG_AND_ID:HIP,NVIDIA>:-Xcompiler=${option}>")
endforeach()
foreach(option IN LISTS XTASK_NVCC_OPTIONS)
  add_compile_options("$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:${option}>")
endforeach()
add_link_options(${XTASK_LINK_OPTIONS})
# Firmware has no files to write its counts into.
foreach(option IN LISTS XTASK_COUNTING_OPTIONS)
  add_compile_options("$<$<AND:$<COMPILE_LANGUAGE:C,CXX>,$<PLATFORM_ID:Linux,Android,Darwin>>:${option}>")
endforeach()
foreach(option IN LISTS XTASK_COUNTING_CLANG_OPTIONS)
  add_compile_options("$<$<AND:$<OR:$<COMPILE_LANG_AND_ID:C,Clang,AppleClang>,$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>>,$<PLATFORM_ID:Linux,Android,Darwin>>:${option}>")
endforeach()
foreach(option IN LISTS XTASK_COUNTING_LINK_OPTIONS)
  add_link_options("$<$<PLATFORM_ID:Linux,Android,Darwin>:${option}>")
endforeach()
"#;

/// An optimiser drops calls before they are counted. `-fno-inline` outlasts a target's own `-O3`.
const COUNTING_OPTIONS: [&str; 4] = ["--coverage", "-O0", "-fno-inline", "-fprofile-update=prefer-atomic"];
/// See the counting header. It takes effect after the counters are in, and so changes no line's count.
pub const COUNTING_CLANG_OPTION: &str = "-finstrument-functions-after-inlining";
/// Before glibc 2.28, the counting header's `pthread_atfork` needs the second.
const COUNTING_LINK_OPTIONS: [&str; 2] = ["--coverage", "-pthread"];
const COUNTING_HEADER_NAME: &str = "xtask-counting.h";

/// The variable through which [`EXTRA_FLAGS_SCRIPT`] runs.
const HOOK: &str = "CMAKE_PROJECT_INCLUDE_BEFORE";

/// All of a backend's, as `NAME=value`. Its own come last, and so win.
pub fn defines_of(job: &BuildJob<'_>, project: &Project) -> Result<Vec<String>> {
    let mut defines = vec!["CMAKE_EXPORT_COMPILE_COMMANDS=ON".to_owned()];
    defines.extend(variant_defines(job, project)?);
    for (name, value) in &job.defines {
        // A backend's own script must not take the place of ours, which runs it instead.
        let is_taken = name.split(':').next() == Some(HOOK) && defines.iter().any(|define| define.starts_with(HOOK));
        defines.push(format!("{}={value}", if is_taken { "XTASK_PROJECT_INCLUDE_BEFORE" } else { name }));
    }
    Ok(defines)
}

/// Those that say which programs compile and run the code.
pub fn toolchain_defines(job: &BuildJob<'_>) -> Result<Vec<String>> {
    let mut defines = Vec::new();
    if let Some(toolchain) = &job.toolchain {
        toolchain.metadata().cannot("read", toolchain).map_err(|error| error.at(&toolchain.span))?;
        defines.push(format!("CMAKE_TOOLCHAIN_FILE={}", toolchain.display()));
    }
    if !job.emulator.is_empty() {
        defines.push(format!("CMAKE_CROSSCOMPILING_EMULATOR={}", job.emulator.join(";")));
    }
    if let Some(cache) = &job.variant.compiler_cache {
        let launcher = |language| format!("CMAKE_{language}_COMPILER_LAUNCHER={}", cache.display());
        defines.extend(["C", "CXX", "CUDA"].map(launcher));
    }
    Ok(defines)
}

fn variant_defines(job: &BuildJob<'_>, project: &Project) -> Result<Vec<String>> {
    let (variant, backend) = (job.variant, job.backend);
    let mut defines = toolchain_defines(job)?;
    if variant.is_dist {
        // A build path in the RPATH would change the build id, even if installing removed it again.
        defines.push("CMAKE_BUILD_WITH_INSTALL_RPATH=ON".to_owned());
        // A package lays out its own files.
        if backend.packaging.is_none() {
            defines.push("CMAKE_INSTALL_RPATH=$ORIGIN;$ORIGIN/../lib".to_owned());
        }
    }
    let (link, sanitizing, compile) = (link_options(job), sanitizing_options(job), compile_options(job, project));
    let mut nvcc = Vec::from_iter(variant.sanitizes_cuda().then(|| "-lineinfo".to_owned()));
    if variant.is_dist {
        // nvcc would split an option at its commas and spaces, and put its own pid into the names of symbols.
        nvcc.extend(release_options(&backend.source, project).iter().map(|option| format!("-Xcompiler=\"{option}\"")));
        nvcc.push("--objdir-as-tempdir".to_owned());
    }
    if variant.counts_coverage {
        defines.push(format!("XTASK_COUNTING_OPTIONS={}", counting_options(job, project)?.join(";")));
        defines.push(format!("XTASK_COUNTING_CLANG_OPTIONS={COUNTING_CLANG_OPTION}"));
        defines.push(format!("XTASK_COUNTING_LINK_OPTIONS={}", counting_link_options(job).join(";")));
    }
    if !compile.is_empty() || !nvcc.is_empty() || variant.counts_coverage {
        let script = project.work.path(Area::Backends).join("extra-flags.cmake");
        project.work.create()?;
        files::write_if_changed(&script, EXTRA_FLAGS_SCRIPT)?;
        defines.push(format!("{HOOK}={}", script.display()));
        defines.push(format!("XTASK_COMPILE_OPTIONS={}", compile.join(";")));
        defines.push(format!("XTASK_HOST_OPTIONS={}", sanitizing.join(";")));
        defines.push(format!("XTASK_NVCC_OPTIONS={}", nvcc.join(";")));
        defines.push(format!("XTASK_LINK_OPTIONS={}", link.join(";")));
    }
    Ok(defines)
}

/// The compiler's, for a coverage build.
pub fn counting_options(job: &BuildJob<'_>, project: &Project) -> Result<Vec<String>> {
    if !job.variant.counts_coverage {
        return Ok(Vec::new());
    }
    let header = project.work.path(Area::Backends).join(COUNTING_HEADER_NAME);
    project.work.create()?;
    files::write_if_changed(&header, COUNTING_HEADER)?;
    // As two words, CMake would drop a target's own `-include` for a repetition.
    Ok(COUNTING_OPTIONS.map(str::to_owned).into_iter().chain([format!("-include{}", header.display())]).collect())
}

pub fn counting_link_options(job: &BuildJob<'_>) -> Vec<String> {
    if job.variant.counts_coverage { COUNTING_LINK_OPTIONS.map(str::to_owned).into() } else { Vec::new() }
}

pub fn is_counting_option(word: &str) -> bool {
    let mut all = COUNTING_OPTIONS.iter().chain(&COUNTING_LINK_OPTIONS).chain([&COUNTING_CLANG_OPTION]);
    all.any(|option| *option == word) || word.ends_with(COUNTING_HEADER_NAME)
}

pub fn link_options(job: &BuildJob<'_>) -> Vec<String> {
    job.variant.compiled_sanitizers().map(|sanitizer| format!("-fsanitize={sanitizer}")).collect()
}

fn sanitizing_options(job: &BuildJob<'_>) -> Vec<String> {
    let mut options = link_options(job);
    if !options.is_empty() {
        // A program that went on after a report could pass, where its output goes elsewhere than the case's log.
        options.extend(["-g", "-fno-omit-frame-pointer", "-fno-sanitize-recover=undefined"].map(str::to_owned));
    }
    options
}

pub fn compile_options(job: &BuildJob<'_>, project: &Project) -> Vec<String> {
    let mut options = sanitizing_options(job);
    if job.variant.is_dist {
        options.extend(release_options(&job.backend.source, project));
    }
    options
}

/// Debug symbols, without any path of this machine.
fn release_options(source: &Path, project: &Project) -> Vec<String> {
    let rename = |folder: &Path, name: &str| format!("-ffile-prefix-map={}={name}", folder.display());
    // The compiler takes the last that fits, so inner folders come later.
    let mut options = Vec::new();
    if !source.starts_with(&project.root) {
        options.push(rename(source, "source"));
    }
    options.extend([rename(&project.root, "."), rename(project.work.root(), "work"), "-g".to_owned()]);
    options
}
