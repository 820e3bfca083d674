//! `dist BACKEND:CMAKE_TARGET`: one plugin of a tree that builds many.

use crate::audit::shell;
use crate::dist::run;
use crate::sandbox::Sandbox;

const CMAKE: &str = "cmake_minimum_required(VERSION 3.20)
project(tree VERSION 2.0 LANGUAGES C)
add_library(base SHARED base.c)
foreach(plugin cpu npu)
  add_library(${plugin} MODULE ${plugin}.c)
  target_link_libraries(${plugin} base)
endforeach()
add_executable(host host.c)
target_link_libraries(host dl)
install(TARGETS base cpu npu host LIBRARY DESTINATION lib)
";
const HOST: &str = "#include <dlfcn.h>\nint main(int n, char **words) { return ((int (*)(void))dlsym(dlopen(words[1], RTLD_NOW), \"start\"))(); }";
const PLUGIN: &str = "int base(void);\nint start(void) { return base(); }";
const MANIFEST: &str = "[backend.tree]\nsource = '.'\nexports = ['start']
[target.cpu]\nbackend = 'tree'\nplugin = 'cpu'\n[target.npu]\nbackend = 'tree'\nplugin = 'npu'";

fn tree() -> Sandbox {
    let sandbox = Sandbox::project(
        MANIFEST,
        "[[test]]\nname = 'starts'\ntargets = ['cpu', 'npu']\nrun = '%{exe.host} %{plugin}'",
    );
    sandbox.write("CMakeLists.txt", CMAKE).write("host.c", HOST).write("base.c", "int base(void) { return 0; }");
    sandbox.write("cpu.c", PLUGIN).write("npu.c", PLUGIN);
    sandbox
}

#[test]
fn a_bundle_has_its_plugin_and_what_that_needs_and_no_other_is_built() {
    let sandbox = tree();
    sandbox.write("npu.c", "#error broken");
    let released = run(&sandbox, "dist tree:cpu --no-test");
    let bundle = released.exits(0).stdout.trim();
    assert!(bundle.contains("/cpu-2.0-"), "{bundle}");
    let manifest = sandbox.run(&format!("dist --json --verify '{bundle}'")).exits(0).json();
    assert_eq!([&manifest["name"], &manifest["backend"], &manifest["cmake_target"]], ["cpu", "tree", "cpu"]);
    let files = Vec::from_iter(manifest["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()));
    assert_eq!(files, ["lib/libbase.so", "lib/libcpu.so"]);

    // The host and the other plugin come from the build, and its broken copy of this one is not used.
    sandbox.write("npu.c", PLUGIN).write("cpu.c", "int start(void) { return 1; }");
    run(&sandbox, &format!("test --bundle '{bundle}'")).exits(0).says("2 passed");
    run(&sandbox, &format!("test --bundle '{bundle}' --target npu"))
        .exits(1)
        .says("the bundle of `cpu` was NOT TESTED");
    sandbox.write("cpu.c", "int renamed(void) { return 0; }");
    run(&sandbox, "dist tree:cpu").exits(1).says("it does not export `start`");
}

#[test]
fn several_plugins_are_released_from_one_tree_and_wrong_names_are_refused() {
    let sandbox = tree();
    run(&sandbox, "dist tree:cpu tree:npu").exits(0).says("2 passed").never_says("NOT TESTED");
    assert_eq!(
        shell(&sandbox, "ls target/xtask/backends/dist; ls target/xtask/dist/*.tar.gz | wc -l").stdout,
        "tree\n2\n"
    );
    // Both have libbase.so, and the one that counts must be found first, whatever the temporary folders are called.
    let bundles = shell(&sandbox, r#"printf -- "--bundle %s " target/xtask/dist/*.tar.gz"#).stdout;
    for _ in 0..8 {
        run(&sandbox, &format!("test {bundles}")).exits(0);
    }
    run(&sandbox, "dist tree:cpo").exits(3).says("unknown CMake target `cpo`").says("`cpu`");
    run(&sandbox, "dist tree:host").exits(2).says("unknown library `host`");
    run(&sandbox, "dist tree:").exits(2).says("expected the name of a CMake target");
}
