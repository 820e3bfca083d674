use std::os::unix::fs::symlink;

use crate::build::C_PROJECT;
use crate::sandbox::{Outcome, Sandbox};
use crate::tools;

#[track_caller]
fn finds(sandbox: &Sandbox, outcome: Outcome, relative: &str) {
    assert_eq!(outcome.exits(0).stdout, format!("{}\n", sandbox.path(relative).display()));
}

#[test]
fn a_versioned_library_and_its_links_are_one_hit_and_loops_do_no_harm() {
    let sandbox = Sandbox::empty();
    sandbox.write("out/deep/libops.so.1.2", "").write("out/libops.a", "").write("out/libops_extra.so", "");
    for (original, link) in [("libops.so.1.2", "libops.so.1"), ("libops.so.1", "libops.so"), ("..", "up"), ("me", "me")]
    {
        symlink(original, sandbox.path("out/deep").join(link)).unwrap();
    }
    finds(&sandbox, sandbox.run("locate ops --search out"), "out/deep/libops.so");
    finds(&sandbox, sandbox.run("locate ops --search absent --search 'o*/**/libops.*'"), "out/deep/libops.so");
    assert!(!sandbox.path("target").exists());
    sandbox.run("locate ops").exits(2).says("--search");
}

#[test]
fn none_lists_every_place_and_several_lists_every_hit() {
    let sandbox = Sandbox::project("[library.key]\nname = 'ops'\nenv = 'OPS'\nsearch = ['first', 'second*']", "");
    let none = sandbox.run("locate key");
    none.exits(1).says("libops.so").says("$OPS: not set").says("first: not there").says("second*: not there");
    assert_eq!(none.stdout, "");
    sandbox.write("second-a/libops.so", "").write("second-b/x/libops.so", "");
    sandbox.run("locate key").exits(1).says("second-a/libops.so").says("second-b/x/libops.so");
    assert!(sandbox.run("locate key --json").exits(1).json()["path"].is_null());
    finds(&sandbox, sandbox.write("first/libops.so", "").run("-C tests locate key"), "first/libops.so");
    sandbox.run("locate kye").exits(2).says("did you mean `key`?");
}

#[test]
fn a_variable_wins_and_is_never_passed_over() {
    let sandbox = Sandbox::project("[library.ops]\nenv = 'OPS'\nsearch = ['out']", "");
    sandbox.write("out/libops.so", "").write("mine/libops.so", "").write("notes/libops.txt", "");
    let with = |value| sandbox.run_with("locate ops", &[("OPS", value)]);
    finds(&sandbox, with("mine/libops.so"), "mine/libops.so");
    finds(&sandbox, with("mine"), "mine/libops.so");
    finds(&sandbox, with(""), "out/libops.so");
    with("gone.so").exits(1).says("OPS is set to").says("does not exist");
    with("notes/libops.txt").exits(1).says("extension");
    with("notes").exits(1).says("has no libops.so");
}

#[test]
fn an_sdk_is_the_one_folder_that_has_what_it_must_contain() {
    let sandbox = Sandbox::project("[sdk.npu]\nenv = 'NPU'\nsearch = ['opt/npu*']\ncontains = ['include', 'lib']", "");
    sandbox.write("opt/npu-1/lib/x", "").run("locate npu").exits(1).says("npu-1: has no `include`").says("set NPU");
    sandbox.write("opt/npu-2/lib/x", "").write("opt/npu-2/include/x", "");
    finds(&sandbox, sandbox.run("locate npu"), "opt/npu-2");
    sandbox.run_with("locate npu", &[("NPU", "opt/npu-1")]).exits(1).says("NPU is set to").says("has no `include`");
    sandbox.write("opt/npu-1/include/x", "").run("locate npu").exits(1).says("found 2 times");
    finds(&sandbox, sandbox.run_with("locate npu", &[("NPU", "opt/npu-1")]), "opt/npu-1");

    sandbox.write("xtask.toml", "[sdk.npu]\nsearch = [{ if = 'sdk(npu)', value = 'opt' }]");
    sandbox.run("locate npu").exits(2).says("depends on itself");
}

#[test]
fn a_python_package_is_found_unimported_and_python_starts_only_after_a_change() {
    let sandbox = Sandbox::project("[sdk.frame]\npython = 'frame_work'\n[library.ge]\npython = 'frame_work'", "");
    // A folder of the project is no installed package.
    sandbox.write("frame_work/__init__.py", "").write("site/other.py", "");
    let path = tools::count_starts(&sandbox, "python3", tools::python());
    let site = sandbox.path("site");
    let run = |line: &str| sandbox.run_with(line, &[("PATH", &path), ("PYTHONPATH", site.to_str().unwrap())]);
    for _ in 0..2 {
        run("locate frame").exits(1).says("the Python package frame_work");
        assert_eq!(tools::starts(&sandbox, "python3"), 1);
    }
    sandbox.write("site/frame_work/__init__.py", "raise SystemExit(9)").write("site/frame_work/lib/libge.so", "");
    finds(&sandbox, run("locate frame"), "site/frame_work");
    finds(&sandbox, run("locate ge"), "site/frame_work/lib/libge.so");
    assert_eq!(tools::starts(&sandbox, "python3"), 2);
    sandbox.run_with("locate frame", &[("PATH", &path)]).exits(1);
    sandbox.run_with("locate ge", &[("XTASK_PYTHON_FRAME", "no/python")]).exits(1).says("XTASK_PYTHON_FRAME is set to");

    std::fs::remove_file(sandbox.path("xtask.toml")).unwrap();
    finds(&sandbox, run("locate ge --python frame_work.lib"), "site/frame_work/lib/libge.so");
}

#[test]
fn a_backend_in_search_is_built_first_and_must_make_the_library() {
    let manifest = "[option.off]\n[library.ops]\nsearch = ['%{build.a}', 'theirs']\n\
                    [backend.a]\nsource = 'a'\nrequires = '!env(NO_A)'\ndefines = { OFF_ = '%{option.off}' }";
    let sandbox = Sandbox::project(manifest, "");
    let library =
        "if(NOT OFF_)\nadd_library(ops SHARED f.c)\nset_target_properties(ops PROPERTIES VERSION 1.2)\nendif()";
    sandbox.write("a/CMakeLists.txt", format!("{C_PROJECT}{library}")).write("a/f.c", "int f;\n");
    sandbox.write("theirs/libops.so", "");
    let path = tools::path_with_cmake();
    finds(
        &sandbox,
        sandbox.run_with("locate ops", &[("PATH", &path)]),
        "target/xtask/backends/debug/a/build/libops.so",
    );
    sandbox.run_with("locate ops --off", &[("PATH", &path)]).exits(1).says("`a` was built without");
    finds(&sandbox, sandbox.run_with("locate ops", &[("NO_A", "1")]), "theirs/libops.so");
    sandbox.write("a/f.c", "broken").run_with("locate ops", &[("PATH", &path)]).exits(3).says("f.c:1");
}
