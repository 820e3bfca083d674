//! Another platform's programs as files and as commands: `%{image.N}`, wrappers, launchers, `size` and `doctor`.

use std::process::Command;

use crate::sandbox::Sandbox;

const MANIFEST: &str = "backend.nn.source = 'nn'\nplatform.mcu = { toolchain = 'mcu.cmake', launcher = 'env EMULATED=1' }\n\
    target.mcu = { backend = 'nn', platform = 'mcu' }\ntarget.flashed = { extends = 'mcu', launcher = 'env FLASHED=1' }";
const PROGRAM: &str = r#"
#include <stdio.h>
#include <stdlib.h>
const char weights[100000] = {1};
char arena[50000];
int main(void) {
#ifdef CROSS
    printf("cross");
#endif
    printf("%s%s.\n", getenv("EMULATED") ? " emulated" : "", getenv("FLASHED") ? " flashed" : "");
}"#;

/// The toolchain is this machine's compiler with a macro.
fn project(suite: &str) -> Sandbox {
    let sandbox = Sandbox::project(MANIFEST, suite);
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(nn C)\nadd_executable(fw fw.c)\n\
                 enable_testing()\nadd_test(NAME boots COMMAND fw)";
    sandbox.write("nn/CMakeLists.txt", lists).write("nn/fw.c", PROGRAM);
    sandbox.write("mcu.cmake", "set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_C_FLAGS_INIT -DCROSS)");
    sandbox
}

#[test]
fn a_wrapper_is_never_taken_for_the_image_and_one_launcher_starts_it() {
    let sandbox = project(
        r#"
        defaults.targets = ["mcu"]
        fixture.of_image.run = "cp %{image.fw} %{tmp}/fw"
        fixture.of_exe.run = "cp %{exe.fw} %{tmp}/fw"
        fixture.tool.script = '"$XTASK_EXE_FW" >"$XTASK_TMP/out"'
        test = [
            { name = "measured", run = "wc -c %{exe.fw}" },
            { name = "started", script = 'wc -c "$XTASK_EXE_FW"; "$XTASK_EXE_FW"' },
            { name = "cleared", run = "env -i PATH=/usr/bin:/bin %{exe.fw}" },
            { name = "image", script = '"$XTASK_IMAGE_FW"', expect.contains = "cross." },
            { name = "packed", run = "%{fixture.of_image}/fw", expect.contains = "cross." },
            { name = "packed_for_the_host", run = "%{fixture.of_exe}/fw" },
            { name = "tool", run = "cat %{fixture.tool}/out", expect.matches = '^\.$' },
            { name = "placed", run = "%{launcher} %{image.fw}", expect.contains = "cross emulated." },
            { name = "placed_twice", run = "%{launcher} %{exe.fw}", expect.contains = "cross emulated." },
            { name = "found", rows_from.glob = "%{build.nn}/fw", run = "%{param.path}", expect.contains = "cross emulated." },
            { name = "own_by_path", targets = ["flashed"], run = "%{build.nn}/fw", expect.contains = "cross flashed." },
            { name = "own", targets = ["flashed"], run = "%{exe.fw}", expect.contains = "cross flashed." },
            { name = "own_placed", targets = ["flashed"], run = "env %{launcher} %{exe.fw}", expect.contains = "cross flashed." },
            { name = "unit", targets = ["flashed"], ctest = "nn", expect.contains = "cross flashed." },
        ]"#,
    );
    let outcome = sandbox.run("test --json");
    let mut wrong = outcome.cases();
    wrong.retain(|case| case["status"] != "passed");
    let wrong = Vec::from_iter(wrong.iter().map(|case| format!("{} {}", case["id"], case["status"]).replace('"', "")));
    assert_eq!(wrong, ["tests/s::measured[mcu] error", "tests/s::packed_for_the_host[mcu] error"]);
    assert!(outcome.reason("measured[mcu]").contains("%{image.fw}"));

    let script = r#"test "$XTASK_EXE_FW" = "$XTASK_EXE_NN_FW" -a "$XTASK_IMAGE_FW" != "$XTASK_EXE_FW""#;
    sandbox.write_script("same", script).run("exec --target mcu -- ./same").exits(0);
}

#[test]
fn size_agrees_with_binutils_and_needs_no_command() {
    let sandbox = project(
        r#"
        defaults = { targets = ["mcu"], until = "DONE" }
        [[test]]
        name = "fits"
        metrics.flash = { size = { file = "%{image.fw}", of = "flash" }, max = 200000 }
        metrics.ram = { size = { file = "%{image.fw}", of = "ram" } }
        [[test]]
        name = "too_large"
        metrics.ram = { size = { file = "%{image.fw}", of = "ram" }, max = 1000 }
        [[test]]
        name = "wrapper"
        metrics.flash = { size = { file = "%{exe.fw}", of = "flash" }, max = 65536 }"#,
    );
    let outcome = sandbox.run("test --json");
    outcome.has(&["fits[mcu] passed", "too_large[mcu] failed", "wrapper[mcu] error"]);
    outcome.says("50000  arena").never_says("weights").says("%{image.NAME}");

    let image = sandbox.write_script("where", "echo $XTASK_IMAGE_FW").run("exec --target mcu -- ./where").stdout;
    let table = String::from_utf8(Command::new("size").arg(image.trim()).output().unwrap().stdout).unwrap();
    let figures = Vec::from_iter(table.split_whitespace().filter_map(|word| word.parse::<f64>().ok()));
    let metrics = &outcome.case("fits[mcu]")["metrics"];
    assert_eq!(metrics["flash"]["value"], figures[0] + figures[1]);
    assert_eq!(metrics["ram"]["value"], figures[1] + figures[2]);
}

#[test]
fn doctor_names_what_a_platform_lacks() {
    let sandbox = project("");
    sandbox.run("build").exits(0);
    sandbox.run("doctor").exits(0).says("ok toolchain mcu").says("ok launcher mcu").says("ok launcher flashed");
    sandbox.write("xtask.toml", MANIFEST.replace("env ", "no-such-program "));
    sandbox.write("mcu.cmake", "set(CMAKE_SYSTEM_NAME Generic)\nset(CMAKE_C_COMPILER no-such-gcc)");
    sandbox.run("doctor").says("missing toolchain mcu").says("no-such-gcc").says("missing launcher mcu");
    sandbox.write("xtask.toml", MANIFEST.replace("mcu.cmake", "absent.cmake"));
    sandbox.run("doctor").exits(4).says("absent.cmake");
}
