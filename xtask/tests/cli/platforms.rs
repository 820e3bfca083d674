//! A target's `platform`: cross builds beside native ones, in one run.

use crate::build::C_PROJECT;
use crate::sandbox::{Outcome, Sandbox};
use crate::tools;

/// The other platform differs only by a define, so that its programs run here.
const MANIFEST: &str = r#"
    backend.tool.source = "tool"
    backend.kernels.source = "kernels"
    target.here.backend = "kernels"
    target.there = { backend = "kernels", platform = "aarch64-fake" }
    [platform.aarch64-fake]
    toolchain = "%{root}/toolchain.cmake"
    defines = { WHERE = "there" }
    launcher = "env EMULATED=yes""#;

fn project(suite: &str) -> Sandbox {
    let sandbox = Sandbox::project(MANIFEST, suite);
    sandbox.write("toolchain.cmake", "set(TOOLCHAIN used)");
    for name in ["tool", "kernels"] {
        let define = format!("target_compile_definitions({name} PRIVATE WHERE=\"${{WHERE}}-${{TOOLCHAIN}}\")");
        sandbox.write(&format!("{name}/CMakeLists.txt"), format!("{C_PROJECT}add_executable({name} main.c)\n{define}"));
        let body = r#"printf("[%s]%s\n", WHERE, getenv("EMULATED") ? " emulated" : "");"#;
        sandbox.write(
            &format!("{name}/main.c"),
            format!("#include <stdio.h>\n#include <stdlib.h>\nint main() {{ {body} }}"),
        );
    }
    sandbox
}

fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    sandbox.run_with(line, &[("PATH", &tools::path_with_cmake())])
}

#[test]
fn a_targets_platform_covers_its_case_but_not_the_fixtures() {
    let sandbox = project(
        r#"
        fixture.made = { uses = ["tool"], script = '"$XTASK_EXE_TOOL" > "$XTASK_TMP/by"' }
        [[test]]
        name = "where"
        targets = ["here", "there"]
        steps = ["%{exe.kernels}", "cat %{fixture.made}/by"]
        inputs = []
        [[test]]
        name = "arch"
        targets = ["there"]
        select = "arch(aarch64)"
        run = "%{exe.tool:tool}""#,
    );
    let built = |path: &str| sandbox.path("target/xtask/backends").join(path).exists();
    let alone = run(&sandbox, "test --json where --target there");
    assert_eq!(alone.says("kernels for aarch64-fake").log("where[there]"), "[there-used] emulated\n[-]\n");
    assert!(built("debug/tool") && !built("debug/kernels") && !built("debug-aarch64-fake/tool"));

    let both = run(&sandbox, "test --json");
    both.has(&["where[here] passed", "where[there] passed", "arch[there] passed"]);
    assert_eq!([both.log("where[here]"), both.log("arch[there]")], ["[-]\n[-]\n", "[there-used] emulated\n"]);
    run(&sandbox, "exec --target there -- sh -c '\"$XTASK_EXE_KERNELS\"'").exits(0).says("[there-used] emulated");

    sandbox.write("toolchain.cmake", "set(TOOLCHAIN edited)");
    let changed = run(&sandbox, "test --json --changed");
    assert_eq!(["where[here]", "where[there]"].map(|id| changed.case(id)["cached"] == true), [true, false]);
}

#[test]
fn a_platform_that_is_unknown_is_an_error_and_one_without_its_sdk_skips() {
    let suite = "test = [{ name = 't', targets = ['there'], run = '%{exe.kernels}' }]";
    let sandbox = project(suite);
    sandbox.write("xtask.toml", MANIFEST.replace("platform = \"aarch64-fake", "platform = \"aarch64-fak"));
    sandbox.run("list").exits(2).says("did you mean `aarch64-fake`?");
    sandbox.write("xtask.toml", format!("sdk.ndk.env = 'NO_NDK'\n{}", MANIFEST.replace("%{root}", "%{sdk.ndk}")));
    run(&sandbox, "test --json").has(&["t[there] skipped"]).says("the SDK `ndk` was not found");
}
