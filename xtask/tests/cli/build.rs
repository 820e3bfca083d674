//! What `build` builds, and how it reports. `rebuild` has what it does the second time.

use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox, WATCH_FOR_COMPANY, XTASK, wait_until};
use crate::tools;

pub const C_PROJECT: &str = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n";
/// Quicker to configure, for tests that compile nothing.
const EMPTY_PROJECT: &str = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n";

pub fn build(sandbox: &Sandbox, arguments: &str, variables: &[(&str, &str)]) -> Outcome {
    let path = tools::path_with_cmake();
    sandbox.run_with(&format!("build --json {arguments}"), &[&[("PATH", path.as_str())], variables].concat())
}

/// Such as `a:built b:skipped`.
pub fn statuses(outcome: &Outcome) -> String {
    let describe = |it: &Value| format!("{}:{}", it["name"].as_str().unwrap(), it["status"].as_str().unwrap());
    outcome.json()["backends"].as_array().unwrap().iter().map(describe).collect::<Vec<_>>().join(" ")
}

/// What the last backend's first artifact prints.
pub fn output_of(outcome: &Outcome) -> String {
    let backends = outcome.exits(0).json()["backends"].as_array().unwrap().clone();
    let program = backends.last().unwrap()["artifacts"][0]["path"].as_str().unwrap().to_owned();
    Outcome::of(&mut Command::new(program)).exits(0).stdout.clone()
}

fn one_backend(keys: &str, cmake: &str) -> Sandbox {
    let sandbox = Sandbox::project(&format!("[backend.a]\nsource = 'a'\n{keys}"), "");
    sandbox.write("a/CMakeLists.txt", cmake).write("a/f.c", "int f(void) { return 1; }\n");
    sandbox
}

/// A backend whose build runs the script `a/step`.
fn scripted(body: &str) -> Sandbox {
    let step = "add_custom_target(step ALL ${CMAKE_SOURCE_DIR}/step WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/.. VERBATIM)";
    let sandbox = one_backend("", &format!("{EMPTY_PROJECT}{step}"));
    sandbox.write_script("a/step", body);
    sandbox
}

fn start(sandbox: &Sandbox) -> Child {
    let log = std::fs::File::options().create(true).append(true).open(sandbox.path("stderr")).unwrap();
    sandbox.command("build").env("PATH", tools::path_with_cmake()).stdout(Stdio::null()).stderr(log).spawn().unwrap()
}

#[test]
fn artifacts_are_what_cmake_says_they_are() {
    let targets = "add_library(odd MODULE f.c)\nset_target_properties(odd PROPERTIES PREFIX \"\" OUTPUT_NAME x \
                   LIBRARY_OUTPUT_DIRECTORY deep)\nadd_library(other STATIC f.c)\n";
    let sandbox = one_backend("cmake_targets = ['odd']", &format!("{C_PROJECT}{targets}"));
    let path = sandbox.path("target/xtask/backends/release/a/build/deep/x.so");
    let expected = serde_json::json!([{ "name": "odd", "kind": "module_library", "path": path }]);
    assert_eq!(build(&sandbox, "--release", &[]).exits(0).json()["backends"][0]["artifacts"], expected);
    assert!(sandbox.read("target/xtask/backends/release/a/build/compile_commands.json").contains("-O3"));

    sandbox.write("xtask.toml", "[backend.a]\nsource = 'a'\ncmake_targets = ['othre']");
    build(&sandbox, "--release", &[]).exits(3).says("did you mean `other`?").says("xtask.toml:3");
}

#[test]
fn compile_lines_equal_plain_cmakes() {
    let sandbox = one_backend("", &format!("{C_PROJECT}add_library(f f.c)"));
    let variables = [("CC", "cc -DFROM_CC"), ("CFLAGS", "-Wall -O1")];
    build(&sandbox, "", &variables).exits(0);
    let mut plain = Command::new(tools::program("cmake"));
    plain.args(["-Sa", "-Bplain", "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]);
    Outcome::of(plain.envs(variables).current_dir(&sandbox.root)).exits(0);
    let words = |tree: &str| {
        let commands: Value = serde_json::from_str(&sandbox.read(format!("{tree}/compile_commands.json"))).unwrap();
        shlex::split(commands[0]["command"].as_str().unwrap()).unwrap()
    };
    assert_eq!(words("target/xtask/backends/debug/a/build"), words("plain"));
}

#[test]
fn a_failure_shows_the_first_error_and_holds_back_only_its_dependents() {
    let others = "[backend.b]\nsource = 'b'\ndepends = ['a']\n[backend.c]\nsource = 'b'";
    let sandbox = one_backend(others, &format!("{C_PROJECT}add_compile_options(-Wall -Werror)\nadd_library(f f.c)"));
    sandbox.write("b/CMakeLists.txt", EMPTY_PROJECT).write("a/f.c", "void f(void) { int idle; }\n");
    let outcome = build(&sandbox, "", &[]);
    outcome.exits(3).says("f.c:1:20: error: unused variable").says("backends/debug/a/build.log");
    assert_eq!(statuses(&outcome), "a:failed b:failed c:built");
    assert_eq!(statuses(build(&sandbox, "", &[]).exits(3)), "a:failed b:failed c:fresh");

    sandbox.write("a/CMakeLists.txt", format!("{EMPTY_PROJECT}message(FATAL_ERROR \"no accelerator\")"));
    build(&sandbox, "a", &[]).exits(3).says("failed to configure").says("no accelerator");
    sandbox.write("a/CMakeLists.txt", EMPTY_PROJECT);
    assert_eq!(statuses(build(&sandbox, "b", &[]).exits(0)), "a:built b:built");
}

#[test]
fn what_cannot_be_built_here_is_skipped_with_the_fix() {
    let manifest = "[sdk.npu]\nenv = 'NPU_ROOT'\n[option.fast]\n\
                    [backend.a]\nsource = 'a'\nrequires = 'option(fast) & os(unix) & !probe(no-such-program)'\n\
                    [backend.b]\nsource = 'a'\ndefines = { NPU = '%{sdk.npu}' }\n\
                    [backend.c]\nsource = 'a'\ndepends = ['b']";
    let sandbox = Sandbox::project(manifest, "");
    sandbox.write("a/CMakeLists.txt", EMPTY_PROJECT);
    let outcome = build(&sandbox, "", &[]);
    outcome.exits(0).says("pass --fast").says("`c` depends on `b`").says("set NPU_ROOT");
    assert_eq!(statuses(&outcome), "a:skipped b:skipped c:skipped");
    build(&sandbox, "c", &[]).exits(4).says("cannot build `c`");
    build(&sandbox, "", &[("NPU_ROOT", "nowhere")]).exits(4).says("NPU_ROOT is set to");
    assert_eq!(statuses(build(&sandbox, "--fast", &[("NPU_ROOT", "a")]).exits(0)), "a:built b:built c:built");
}

#[test]
fn a_probe_runs_once_in_the_root() {
    let twice = "requires = 'probe(./look)'\n[backend.b]\nextends = 'a'";
    let sandbox = one_backend(twice, EMPTY_PROJECT);
    sandbox.write_script("look", "cat; echo looked >> looks; exit 1");
    assert_eq!(statuses(build(&sandbox, "-C a", &[]).exits(0)), "a:skipped b:skipped");
    assert_eq!(sandbox.read("looks"), "looked\n");
}

#[test]
fn a_given_option_must_have_what_it_requires() {
    let tables = "[library.ops]\nsearch = ['cmake-out']\n[option.quantize]\nrequires = 'lib(ops)'\n\
                  [option.own]\nrequires = 'lib(a:f)'";
    let sandbox = one_backend(tables, &format!("{C_PROJECT}add_library(f SHARED f.c)"));
    build(&sandbox, "--quantize", &[]).exits(4).says("--quantize requires `lib(ops)`").says("cmake-out: not there");
    assert_eq!(statuses(build(&sandbox, "--own --quantize=0", &[]).exits(0)), "a:built");
}

#[test]
fn bad_input_is_named() {
    let sandbox = one_backend("defines = { X = '%{env.NOT_SET}' }\n[backend.lost]\nsource = 'gone'", EMPTY_PROJECT);
    build(&sandbox, "lots", &[]).exits(2).says("did you mean `lost`?");
    build(&sandbox, "lost", &[]).exits(2).says("no CMakeLists.txt").says("xtask.toml:5");
    build(&sandbox, "a", &[]).exits(2).says("set NOT_SET");
    build(&sandbox, "a -j0", &[]).exits(2).says("--jobs");
    build(&sandbox, "a", &[("NOT_SET", "1"), ("CMAKE_GENERATOR", "Xcode")]).exits(2).says("`Xcode`");
    let circle = "[backend.a]\nsource = 'a'\nrequires = 'lib(b:x)'\n[backend.b]\nsource = 'a'\ndepends = ['a']";
    build(sandbox.write("xtask.toml", circle), "", &[]).exits(2).says("a -> b -> a");
    let selfish = "[backend.a]\nsource = 'a'\nrequires = 'lib(a:x)'";
    build(sandbox.write("xtask.toml", selfish), "", &[]).exits(2).says("depends on itself");
}

#[test]
fn offline_names_what_to_install() {
    let sandbox = one_backend("", EMPTY_PROJECT);
    build(&sandbox, "--offline", &[("PATH", "")]).exits(4).says("--offline forbids").says("install CMake");
    assert!(!sandbox.path("target").exists());
}

#[test]
fn independent_backends_build_side_by_side() {
    // Each waits for the other to begin.
    let meet =
        "touch began.$PPID; for _ in {1..6000}; do [ $(ls began.* | wc -l) = 2 ] && exit; sleep 0.01; done; exit 1";
    let sandbox = scripted(meet);
    sandbox.write("xtask.toml", "[backend.a]\nsource = 'a'\n[backend.b]\nsource = 'a'");
    assert_eq!(statuses(build(&sandbox, "-j2", &[]).exits(0)), "a:built b:built");
    sandbox.write_script("a/step", WATCH_FOR_COMPANY);
    assert_eq!(statuses(build(&sandbox, "-j1", &[]).exits(0)), "a:built b:built");
}

#[test]
fn a_build_that_outlives_its_killed_run_keeps_the_next_one_waiting() {
    let wait = "for _ in {1..12000}; do [ -e go ] && break; sleep 0.01; done";
    let sandbox = scripted(&format!("echo in >> steps; {wait}; echo out >> steps"));
    let mut first = start(&sandbox);
    wait_until("the first build is under way", || sandbox.path("steps").exists());
    first.kill().unwrap();
    first.wait().unwrap();
    let mut second = start(&sandbox);
    wait_until("the second run waits", || sandbox.read("stderr").contains("Waiting"));
    sandbox.write("go", "");
    assert!(second.wait().unwrap().success());
    assert_eq!(sandbox.read("steps"), "in\nout\nin\nout\n");
}

#[test]
fn an_interrupt_stops_the_whole_tree() {
    let sandbox = scripted("[ -e pid ] && exit; trap '' TERM; echo $$ > draft; mv draft pid; exec sleep 120");
    let mut run = start(&sandbox);
    wait_until("the build is under way", || sandbox.path("pid").exists());
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", run.id())]).status().unwrap().success());
    assert_eq!(run.wait().unwrap().code(), Some(130));
    let state = std::fs::read_to_string(format!("/proc/{}/stat", sandbox.read("pid").trim())).unwrap_or_default();
    assert!(state.is_empty() || state.contains(") Z"), "{state}");
    assert_eq!(statuses(build(&sandbox, "", &[]).exits(0)), "a:built");
}

#[test]
fn a_huge_log_is_explained_within_little_memory() {
    let step = "add_custom_target(step ALL ${CMAKE_SOURCE_DIR}/step USES_TERMINAL VERBATIM)";
    let sandbox = one_backend("", &format!("{EMPTY_PROJECT}{step}"));
    // One line of 400 MB, in a sparse file.
    sandbox.write_script("a/step", "truncate -s 400M ../build.log; echo; echo 'k.c:1: error: too late'; exit 1");
    let mut limited = Command::new("bash");
    limited.args(["-c", "ulimit -d 200000; exec \"$0\" build", XTASK]).current_dir(&sandbox.root);
    limited.env("PATH", tools::path_with_cmake()).env_remove("XTASK_OUT_DIR");
    Outcome::of(&mut limited).exits(3).says("k.c:1: error: too late");
}

#[test]
fn cmakes_parallel_level_holds_unless_jobs_are_given() {
    let sandbox = one_backend("", EMPTY_PROJECT);
    let last_command = |arguments: &str, level: &str| {
        sandbox.write("a/CMakeLists.txt", format!("{EMPTY_PROJECT}# {arguments}"));
        build(&sandbox, arguments, &[("CMAKE_BUILD_PARALLEL_LEVEL", level)]).exits(0);
        let log = sandbox.read("target/xtask/backends/debug/a/build.log");
        log.lines().rfind(|line| line.starts_with("$ ")).unwrap().to_owned()
    };
    assert!(last_command("", "1").ends_with(" -j1"));
    assert!(last_command("-j3", "1").ends_with(" -j3"));
    build(&sandbox, "", &[("CMAKE_BUILD_PARALLEL_LEVEL", "0")]).exits(2).says("must be a positive number");
}

#[test]
fn slurm_shards_do_not_repeat_the_submitting_runs_build() {
    let sandbox = scripted("echo ran >> steps");
    sandbox
        .write("tests/s.test.toml", "[[test]]\nname = 't'\nuses = ['a']\nparams.n = [1, 2]\nrun = 'true'")
        .write_script(
            "bin/sbatch",
            "for task in 1 2; do SLURM_ARRAY_TASK_ID=$task CFLAGS=-O1 sh \"${@: -1}\"; done; echo 7",
        )
        .write_script("bin/squeue", "");
    let path = format!("{}:{}", sandbox.path("bin").display(), tools::path_with_cmake());
    sandbox.run_with("test --slurm 2", &[("PATH", &path)]).exits(0).says("2 passed");
    assert_eq!(sandbox.read("steps"), "ran\n");
}

#[test]
fn a_project_that_is_too_new_for_the_cmake_on_path_gets_the_pinned_one() {
    let sandbox = one_backend("", &format!("{EMPTY_PROJECT}add_subdirectory(part)"));
    sandbox.write(
        "a/part/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nif(DEFINED ENV{AGE})\nmessage(FATAL_ERROR too-old)\nendif()",
    );
    let real = tools::pinned_cmake().display().to_string();
    let wheels = "target/xtask/tools/cmake-4.5.1-ninja-1.13.2";
    let old = format!("[ $1 = --version ] && exec echo cmake version 3.20.5\nAGE=old exec '{real}' \"$@\"");
    let path =
        format!("{}:{}", sandbox.write_script("bin/cmake", &old).path("bin").display(), tools::path_with_cmake());
    build(&sandbox, "--offline", &[("PATH", &path)]).exits(4).says("needs CMake 3.21.0").says("is 3.20.5");
    build(&sandbox, "", &[("PATH", &path), ("CMAKE", "cmake")]).exits(3).says("too-old");

    sandbox
        .write_script(&format!("{wheels}/cmake/data/bin/cmake"), &format!("exec '{real}' \"$@\""))
        .write_script(&format!("{wheels}/bin/ninja"), "")
        .write(&format!("{wheels}/complete"), "");
    assert_eq!(statuses(build(&sandbox, "", &[("PATH", &path)]).says("Using CMake 4.5.1")), "a:built");
    assert_eq!(statuses(&build(&sandbox, "", &[("PATH", &path)])), "a:fresh");
}

#[test]
fn a_work_folder_that_is_deleted_during_a_build_is_still_ours() {
    let delete =
        "if(NOT EXISTS ${CMAKE_SOURCE_DIR}/done)\nfile(TOUCH done)\nfile(REMOVE_RECURSE ../target ../out)\nendif()";
    for (variables, folder) in [(&[][..], "target/xtask"), (&[("XTASK_OUT_DIR", "out")], "out")] {
        let sandbox = one_backend("", &format!("{EMPTY_PROJECT}{delete}"));
        build(&sandbox, "", variables);
        assert!(sandbox.path("a/done").exists() && sandbox.read(format!("{folder}/.gitignore")).ends_with("*\n"));
        build(&sandbox, "", variables).exits(0);
        sandbox.run_with("clean", variables).says("Cleaned");
        assert!(!sandbox.path(folder).join("backends").exists());
    }
    // As after a run that was killed as well.
    let sandbox = one_backend("", EMPTY_PROJECT);
    sandbox.write("target/xtask/backends/debug/a/build/x", "").run("clean").says("Cleaned");
}
