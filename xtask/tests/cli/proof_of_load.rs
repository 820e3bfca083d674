//! A case passes on the library that was built or bundled for it, and on no other copy.

use crate::audit::shell;
use crate::dist::run;
use crate::sandbox::Sandbox;
use crate::tools::python_with_pytest;

const CMAKE: &str = "
cmake_minimum_required(VERSION 3.20)
project(d VERSION 1.0 LANGUAGES C)
add_library(plug SHARED plug.c)
set_target_properties(plug PROPERTIES VERSION 2.1 SOVERSION 2)
add_executable(host host.c)
target_link_libraries(host ${CMAKE_DL_LIBS})
";
/// Loads what it is told, else the plugin beside itself.
const HOST: &str = r#"
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
int main(int count, char **words) {
    char beside[4096];
    snprintf(beside, sizeof beside, "%s/libplug.so", dirname(words[0]));
    return !dlopen(count > 1 ? words[1] : beside, RTLD_NOW);
}
"#;

/// `installed/` has another library of the plugin's names.
fn project(suite: &str) -> Sandbox {
    let sandbox = Sandbox::project("[backend.d]\nsource = 'd'", suite);
    sandbox.write("d/CMakeLists.txt", CMAKE).write("d/host.c", HOST).write("d/plug.c", "int f(void) { return 0; }");
    sandbox.write("installed/old.c", "int f(void) { return 1; }");
    shell(&sandbox, "cd installed && cc -shared -fPIC old.c -o libplug.so && ln -s libplug.so libplug.so.2");
    sandbox
}

#[test]
fn another_copy_fails_the_case_unless_the_case_names_it_or_it_is_the_same() {
    let suite = r#"
        [[test]]
        name = "searched"
        params.name = ["libplug.so", "libplug.so.2"]
        env.LD_LIBRARY_PATH = "%{root}/installed"
        script = '"$XTASK_EXE_HOST" $XTASK_PARAM_NAME'
        [[test]]
        name = "known"
        xfail_if = true
        env.LD_LIBRARY_PATH = "%{root}/installed"
        script = '"$XTASK_EXE_HOST" libplug.so; false'
        [[test]]
        name = "named"
        run = "%{exe.host} ../installed/libplug.so"
        [[test]]
        name = "copied"
        script = 'mkdir ../copy; cp "$XTASK_LIB_PLUG" ../copy; LD_LIBRARY_PATH=../copy "$XTASK_EXE_HOST" libplug.so'
        [[test]]
        name = "own"
        run = "%{exe.host}"
    "#;
    let sandbox = project(suite);
    let tested = run(&sandbox, "test --json");
    let searched = ["searched[name:libplug.so] failed", "searched[name:libplug.so.2] failed"];
    tested.has(&[&searched[..], &["known failed", "named passed", "copied passed", "own passed"]].concat());
    let (installed, built) = (sandbox.path("installed/libplug.so"), sandbox.path("target/xtask/backends"));
    assert!(tested.reason("known").contains(&format!("{} in place of {}", installed.display(), built.display())));
}

#[test]
fn the_log_is_as_without_it_and_a_case_without_a_library_is_not_traced() {
    let suite = r#"
        [[test]]
        name = "traced"
        script = 'exec 3>&1 4>&1 5>&1; "$XTASK_EXE_HOST"; echo "${LD_DEBUG+traced}" >&3'
        [[test]]
        name = "plain"
        script = 'echo "${LD_DEBUG+traced}"'
    "#;
    let tested = run(&project(suite), "test --json");
    assert_eq!([tested.exits(0).log("traced"), tested.log("plain")], ["traced\n", "\n"]);
}

#[test]
fn a_pytest_test_is_blamed_for_what_its_process_holds() {
    let tests = "import ctypes, pathlib\nOLD = pathlib.Path(__file__).parents[1] / 'installed/libplug.so'\n\
                 def test_a(): pass\ndef test_b(): ctypes.CDLL(str(OLD))\ndef test_c(): pass\n";
    for (isolation, last) in [
        ("'session'", "failed"),
        ("'fork'", "passed"),
        ("'process'", "passed"),
        ("'session'\npreload = 'json'", "failed"),
        ("'fork'\npreload = 'json'", "passed"),
    ] {
        let python = python_with_pytest();
        let keys = format!("pytest = 'test_x.py'\npython = '{python}'\nuses = ['d']\nisolation = {isolation}");
        let sandbox = project(&format!("[[test]]\nname = 'p'\n{keys}"));
        sandbox.write("tests/test_x.py", tests);
        let statuses: Vec<_> = run(&sandbox, "test -j1 --json").cases().iter().map(|it| it["status"].clone()).collect();
        assert_eq!(statuses, ["passed", "failed", last], "{isolation}");
    }
}

#[test]
fn a_pytest_test_is_blamed_for_what_was_preloaded() {
    let keys = format!("pytest = 'test_x.py'\npython = '{}'\nuses = ['d']\npreload = 'old'", python_with_pytest());
    let sandbox = project(&format!("[[test]]\nname = 'p'\n{keys}"));
    sandbox.write("tests/test_x.py", "def test_a(): pass");
    sandbox.write("tests/old.py", "import ctypes; ctypes.CDLL('../installed/libplug.so')");
    run(&sandbox, "test").exits(1).says("installed/libplug.so in place of");
}

#[test]
fn a_bundle_counts_as_tested_only_if_its_own_files_were_used() {
    let suite = r#"
        [fixture.server]
        run = "%{exe.host} %{lib.plug}"
        [[test]]
        name = "beside"
        run = "%{exe.host}"
        [[test]]
        name = "looks"
        run = "test -f %{lib.plug}"
        [[test]]
        name = "loads"
        run = "%{exe.host} %{lib.plug}"
        [[test]]
        name = "served"
        uses = ["server"]
        run = "true"
    "#;
    let sandbox = project(suite);
    run(&sandbox, "dist -E 'name(looks)'").exits(1).says("error: the bundle of `d` was NOT TESTED");
    run(&sandbox, "dist -E 'name(absent*)'").exits(5).says("--no-test");
    assert!(!sandbox.path("target/xtask/dist").exists());
    let released = run(&sandbox, "dist --no-test");
    let bundle = released.exits(0).stdout.trim();
    let test = |filter: &str| run(&sandbox, &format!("test {filter} --json --bundle '{bundle}'"));
    test("beside").exits(1).has(&["beside failed"]).says("build/libplug.so in place of");
    test("looks").exits(1).has(&["looks passed"]).says("error: the bundle of `d` was NOT TESTED");
    assert_eq!(test("loads").exits(0).case("loads")["bundles"], serde_json::json!(["d"]));
    test("served").exits(0);
    // One shard is empty, or has no case that loads it.
    let merged = |cases: &str| {
        for index in [1, 2] {
            sandbox.write(&format!("{index}.json"), &test(&format!("{cases} --shard {index}/2")).exits(0).stdout);
        }
        sandbox.run("report 1.json 2.json")
    };
    merged("looks loads").exits(0);
    merged("looks").exits(1).says("the bundle of `d` was NOT TESTED");
}
