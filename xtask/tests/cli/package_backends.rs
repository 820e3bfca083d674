//! The variant and `defines` under the real meson-python and maturin.

use crate::packages::{MANIFEST, PROJECT, run_with};
use crate::sandbox::{Outcome, Sandbox};
use crate::tools::python_with_meson_and_maturin;

/// Its one case runs the package's program `ops`.
fn package(backend: &str, keys: &str) -> Sandbox {
    let suite = "[[test]]\nname = 'a'\nuses = ['ops']\nrun = '%{exe.ops}'";
    let sandbox = Sandbox::project(&format!("{MANIFEST}{keys}"), suite);
    sandbox.write("pyproject.toml", format!("[build-system]\nrequires = []\nbuild-backend = '{backend}'\n{PROJECT}"));
    sandbox
}

fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    run_with(sandbox, line, &[("XTASK_PYTHON_PY", python_with_meson_and_maturin())])
}

#[test]
fn meson_gets_the_variant_and_the_defines_and_refuses_an_unknown_one() {
    let sandbox = package("mesonpy", "defines.gain = 7");
    let build = "project('ops', 'c')
        executable('ops', 'ops.c', install: true, c_args: '-DGAIN=@0@'.format(get_option('gain')))";
    let source = r#"#include <stdio.h>
        int main(void) {
        #ifdef __OPTIMIZE__
            printf("optimised ");
        #endif
            printf("%d\n", GAIN);
        }"#;
    sandbox.write("meson.build", build).write("ops.c", source);
    sandbox.write("meson_options.txt", "option('gain', type: 'integer', value: 1)");
    assert_eq!(run(&sandbox, "test --json").exits(0).log("a"), "7\n");
    assert_eq!(run(&sandbox, "test --json --release").exits(0).log("a"), "optimised 7\n");

    sandbox.write("xtask.toml", format!("{MANIFEST}defines.gian = 7"));
    run(&sandbox, "test").exits(3).says("Unknown option").says("gian");
}

/// Puts `to` in the place of the number that `file` has, with an old date, and gives the output of the next run.
fn after_edit(sandbox: &Sandbox, file: &str, from: &str, to: &str) -> String {
    sandbox.write(file, sandbox.read(file).replace(from, to));
    crate::audit::shell(sandbox, &format!("touch -d 2001-01-01 {file}"));
    run(sandbox, "test --json").exits(0).log("a")
}

fn build_log(sandbox: &Sandbox) -> String {
    sandbox.read("target/xtask/backends/debug/ops/build.log")
}

#[test]
fn meson_compiles_only_what_an_edit_reaches_and_never_keeps_a_stale_option() {
    let sandbox = package("mesonpy", "defines.gain = 7");
    let build = "project('ops', 'c')
        executable('ops', 'ops.c', 'one.c', install: true, c_args: '-DGAIN=@0@'.format(get_option('gain')))";
    sandbox.write("meson.build", build).write("meson_options.txt", "option('gain', type: 'integer', value: 2)");
    sandbox.write("ops.c", "#include <stdio.h>\nint one(void);\nint main(void) { printf(\"%d\", GAIN + one()); }");
    sandbox.write("one.c", "int one(void) { return 10; }");
    assert_eq!(run(&sandbox, "test --json").exits(0).log("a"), "17");
    sandbox.write("one.c", "int one(void) { return x; }");
    run(&sandbox, "test").exits(3).says(&format!("{}:1:", sandbox.path("one.c").display()));
    assert_eq!(after_edit(&sandbox, "one.c", "x", "20"), "27");
    assert!(build_log(&sandbox).contains("one.c.o") && !build_log(&sandbox).contains("ops.c.o"));
    assert_eq!(after_edit(&sandbox, "xtask.toml", "defines.gain = 7", ""), "22");
    assert_eq!(after_edit(&sandbox, "meson_options.txt", "2", "3"), "23");
    run(&sandbox, "test --coverage=../c.info").exits(0);
    assert!(sandbox.read("../c.info").contains("SF:one.c"));
    std::fs::remove_file(sandbox.path("one.c")).unwrap();
    run(&sandbox, "test").exits(3).says("one.c");
}

#[test]
fn meson_builds_again_from_a_file_that_ninja_does_not_know() {
    let sandbox = package("mesonpy", "");
    let build = "project('ops', 'c')
        made = custom_target(input: 'make.py', output: 'made.c', command: ['python3', '-B', '@INPUT@'], capture: true)
        executable('ops', 'ops.c', made, install: true)";
    let generator = "import sys, tens\nprint('int made =', open(sys.path[0] + '/ones.h').read(), '+', tens.TENS, ';')";
    sandbox.write("meson.build", build).write("make.py", generator).write("ones.h", "1").write("tens.py", "TENS = 10");
    sandbox.write(
        "ops.c",
        "#include <stdio.h>\n#include \"own.h\"\nextern int made;\nint main(void) { printf(F, made); }",
    );
    sandbox.write("own.h", "#define F \"%d\"");
    assert_eq!(run(&sandbox, "test --json").exits(0).log("a"), "11");
    assert_eq!(after_edit(&sandbox, "ones.h", "1", "2"), "12");
    assert_eq!(after_edit(&sandbox, "tens.py", "10", "20"), "22");
    assert_eq!(after_edit(&sandbox, "own.h", "%d", "%d!"), "22!");
    assert!(!build_log(&sandbox).contains("made.c"));
}

#[test]
fn cargo_compiles_only_what_an_edit_reaches() {
    let sandbox = package("maturin", "");
    let crate_named = |name: &str| format!("[package]\nname = '{name}'\nversion = '1.2.0'\nedition = '2021'\n");
    sandbox.write("Cargo.toml", crate_named("ops") + "[workspace]\n[dependencies]\none.path = 'one'");
    sandbox.write("one/Cargo.toml", crate_named("one")).write("one/src/lib.rs", "pub const ONE: u8 = 1;");
    sandbox.write("src/main.rs", r#"fn main() { print!("{}", one::ONE + 10) }"#);
    assert_eq!(run(&sandbox, "test --json").exits(0).log("a"), "11");
    assert_eq!(after_edit(&sandbox, "src/main.rs", "10", "20"), "21");
    assert!(!build_log(&sandbox).contains("Compiling one"));
    assert_eq!(after_edit(&sandbox, "one/src/lib.rs", "1", "2"), "22");

    let count = r#"fn main() { println!("cargo:rustc-env=N={}", std::fs::read_dir("ops").unwrap().count()) }"#;
    sandbox.write("build.rs", count).write("ops/a.rs", "").write("ops/b.rs", "");
    assert_eq!(after_edit(&sandbox, "src/main.rs", "one::ONE + 20", "env!(\"N\")"), "2");
    std::fs::remove_file(sandbox.path("ops/b.rs")).unwrap();
    assert_eq!(run(&sandbox, "test --json").exits(0).log("a"), "1");

    // After the first line, which the crate `cc` prints too, Cargo no longer runs the script for every edit.
    let reads = r#"fn main() {
        println!("cargo:rerun-if-env-changed=CC");
        println!("cargo:rustc-env=N={}", std::fs::read_to_string("ops/k.c").unwrap());
    }"#;
    sandbox.write("build.rs", reads).write("ops/k.c", "3");
    assert_eq!(run(&sandbox, "test --json").exits(0).log("a"), "3");
    assert_eq!(after_edit(&sandbox, "ops/k.c", "3", "4"), "4");
}

#[test]
fn maturin_gets_the_variant_and_refuses_defines() {
    let sandbox = package("maturin", "");
    sandbox.write("Cargo.toml", "[package]\nname = 'ops'\nversion = '1.2.0'\nedition = '2021'\n[workspace]");
    sandbox.write("src/main.rs", r#"fn main() { println!("debug {}", cfg!(debug_assertions)) }"#);
    assert_eq!(run(&sandbox, "test --json").exits(0).log("a"), "debug true\n");
    assert_eq!(run(&sandbox, "test --json --release").exits(0).log("a"), "debug false\n");

    sandbox.write("xtask.toml", format!("{MANIFEST}defines.gain = 7"));
    run(&sandbox, "test").exits(2).says("`gain`, but maturin takes no defines");
}
