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
