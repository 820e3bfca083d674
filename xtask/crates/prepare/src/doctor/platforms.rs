//! For `doctor`: whether each platform's toolchain works, and its launcher is there.

use std::time::Duration;

use xtask_base::files::{self, TempFolder};
use xtask_base::{IoContext, Result};
use xtask_model::{Facts, Kind, Part, Platform, Target};
use xtask_plan::{Evaluator, ManifestScope};

use super::{Checkup, Diagnosis, Health, checkup, fine};
use crate::locate::Locator;

const PROBE: &str = r#"cmake_minimum_required(VERSION 3.15)
project(probe C)
file(WRITE "${CMAKE_BINARY_DIR}/compiler" "${CMAKE_C_COMPILER} (${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION})")
"#;
const PROBE_TIMEOUT: Duration = Duration::from_secs(120);

pub fn examine_platforms(locator: &Locator<'_>) -> Vec<Checkup> {
    let (manifest, mut checkups) = (locator.host.manifest(), Vec::new());
    for platform in manifest.platforms.iter() {
        let locator = Locator::new(locator.host.for_platform(&platform.name));
        if platform.toolchain.is_some() {
            checkups.push(checkup("toolchain", &platform.name, examine_toolchain(&locator, platform)));
        }
        if platform.launcher.is_some() {
            let words = locator.launcher_line().map(|line| line.words);
            let first = words.map(|words| words.into_iter().next().unwrap_or_default());
            checkups.push(checkup("launcher", &platform.name, found_program(&locator, first)));
        }
    }
    for target in manifest.targets.iter() {
        if let Some(program) = launcher_of(locator, target).transpose() {
            checkups.push(checkup("launcher", &target.name, found_program(locator, program)));
        }
    }
    checkups
}

/// The first word of a target's launcher, unless only a case or a build could tell it.
fn launcher_of(locator: &Locator<'_>, target: &Target) -> Result<Option<String>> {
    let judge = Evaluator::for_target(locator, target, &[]);
    let Some(command) = xtask_model::When::of(&target.launcher, &judge)? else { return Ok(None) };
    let Some(first) = command.words.active(&judge)?.into_iter().next() else { return Ok(None) };
    let is_known = |part: &Part| match part {
        Part::Text(_) => true,
        Part::Placeholder(placeholder) => matches!(placeholder.kind, Kind::Root | Kind::Here | Kind::Sdk),
    };
    // Under `connect`, it is a program of the device.
    if !first.parts.iter().all(is_known) || locator.host.manifest().remote_pool(target).is_some() {
        return Ok(None);
    }
    let Ok(word) = first.fill(&ManifestScope::new(locator, &[])) else { return Ok(None) };
    Ok(Some(if word.contains('/') { files::path_text(&files::resolve(command.span.folder(), word)) } else { word }))
}

fn found_program(locator: &Locator<'_>, program: Result<String>) -> Result<Diagnosis> {
    Ok(match program.map(|name| (locator.host.which(&name), name)) {
        Ok((Some(path), _)) => fine(path.display()),
        Ok((None, name)) => Diagnosis(Health::Missing, format!("`{name}` is not installed"), None),
        Err(error) => Diagnosis(Health::Missing, error.message, None),
    })
}

/// Has CMake configure an empty project with it, since a toolchain file is a program.
fn examine_toolchain(locator: &Locator<'_>, platform: &Platform) -> Result<Diagnosis> {
    let scope = ManifestScope::new(locator, &[]);
    for mention in platform.mentions.iter().filter(|it| it.placeholder.kind == Kind::Sdk && it.when.is_none()) {
        if let Some(reason) = locator.sdk_absence(&mention.placeholder.name)? {
            return Ok(Diagnosis(Health::Missing, reason, None));
        }
    }
    let mut defines = Vec::new();
    if let Some(written) = &platform.toolchain {
        let path = match written.fill(&scope) {
            Ok(path) => files::resolve(written.span.folder(), path),
            Err(unset) => return Ok(Diagnosis(Health::Missing, unset.message, unset.help.first().cloned())),
        };
        path.metadata().cannot("read", &path).map_err(|error| error.help("correct the platform's `toolchain`"))?;
        defines.push(format!("-DCMAKE_TOOLCHAIN_FILE={}", path.display()));
    }
    for entry in platform.defines.active(&scope)? {
        let items = entry.value.0.active(&scope)?.into_iter().map(|item| item.fill(&scope));
        defines.push(format!("-D{}={}", entry.key, items.collect::<Result<Vec<_>>>().unwrap_or_default().join(";")));
    }
    let Ok(Some(tools)) = locator.tools() else {
        return Ok(Diagnosis(Health::Missing, "its compiler can be tried once there is a CMake".to_owned(), None));
    };
    let folder = TempFolder::new_in(&std::env::temp_dir(), "xtask-toolchain-")?;
    let (source, tree) = (folder.path(), folder.path().join("build"));
    files::write_atomically(&source.join("CMakeLists.txt"), PROBE)?;
    defines.push(format!("-DCMAKE_MAKE_PROGRAM={}", tools.builder.display()));
    let cmake = locator.host.helper(&tools.cmake).args(["-G", tools.generator.name()]).args(defines);
    let ran = cmake.args(["-S".as_ref(), source, "-B".as_ref(), &tree]).capture(PROBE_TIMEOUT)?;
    if let Ok(compiler) = files::read_text(&tree.join("compiler")) {
        return Ok(fine(compiler));
    }
    let complaint = ran.text.find("CMake Error").map_or(ran.text.as_str(), |start| &ran.text[start..]);
    let lines = Vec::from_iter(complaint.lines().filter(|line| !line.trim().is_empty()).take(6));
    let fix = "install the compiler that the toolchain file names, or put it on PATH";
    Ok(Diagnosis(Health::Missing, format!("CMake cannot compile with it\n{}", lines.join("\n")), Some(fix.to_owned())))
}
