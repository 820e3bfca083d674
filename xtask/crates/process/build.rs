//! Compiles the library that is preloaded into cases, so that the tool needs no compiler to take their stacks.

use std::path::Path;

const SOURCE: &str = "src/stacks/preload.c";

#[expect(clippy::disallowed_methods, reason = "a build script has no launcher")]
fn main() {
    let variable = |name: &str| std::env::var(name).unwrap_or_default();
    // As the `cc` crate and cargo-zigbuild name them.
    let names = [format!("CC_{}", variable("TARGET").replace('-', "_")), "TARGET_CC".to_owned()];
    let compiler = names.iter().map(|name| variable(name)).find(|it| !it.is_empty()).unwrap_or("cc".to_owned());
    let words = Vec::from_iter(compiler.split_whitespace());
    println!("cargo::rerun-if-changed={SOURCE}");
    for (name, wraps_threads) in [("preload.so", 1), ("preload-old-glibc.so", 0)] {
        let output = Path::new(&variable("OUT_DIR")).join(name);
        if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("CARGO_CFG_TARGET_ENV") != "gnu" {
            std::fs::write(output, "").expect("OUT_DIR can be written");
            continue;
        }
        let mut command = std::process::Command::new(words[0]);
        command.args(&words[1..]).args(["-O1", "-shared", "-fPIC", "-s", SOURCE, "-o"]).arg(output);
        let status = command.arg(format!("-DWRAPS_THREADS={wraps_threads}")).status();
        assert!(status.is_ok_and(|status| status.success()), "`{compiler}` cannot compile {SOURCE}; set TARGET_CC");
    }
}
