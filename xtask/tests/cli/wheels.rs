//! `dist` for a Python package, with the real auditwheel.

use crate::audit::shell;
use crate::dist::write_gpu_code;
use crate::packages::{
    CMAKE, MANIFEST, PLAIN_SETUP_PY, PROJECT, SCIKIT_BUILD, SETUPTOOLS, SUITE, project, run, run_with,
};
use crate::sandbox::Sandbox;
use crate::tools::python_with_build_backends;

fn release(sandbox: &Sandbox, flags: &str) -> String {
    run(sandbox, &format!("dist {flags}")).exits(0).stdout.trim().to_owned()
}

fn python(sandbox: &Sandbox, arguments: &str) -> String {
    shell(sandbox, &format!("'{}' {arguments}", python_with_build_backends())).stdout
}

fn bytes(path: &str) -> Vec<u8> {
    std::fs::read(path).unwrap()
}

#[test]
fn a_wheel_is_tagged_as_auditwheel_says_tested_in_a_fresh_environment_and_reproducible() {
    let sandbox = project(SCIKIT_BUILD, "exports = ['PyInit__core']");
    let fresh = "import ops, sys; assert ops.__file__.startswith(sys.prefix) and 'xtask-bundle-' in sys.prefix";
    sandbox.write(
        "tests/s.test.toml",
        format!("{SUITE}[[test]]\nname = 'fresh'\nrun = ['%{{python.py}}', '-c', \"{fresh}\"]"),
    );
    let released = run(&sandbox, "dist");
    let wheel = released.exits(0).says("2 passed").never_says("warning").stdout.trim();
    let shown: serde_json::Value =
        serde_json::from_str(&python(&sandbox, &format!("-m auditwheel show --json '{wheel}'"))).unwrap();
    let tag = shown["overall_tag"].as_str().unwrap();
    assert!(tag.starts_with("manylinux_") && wheel.contains(tag) && wheel.contains("/ops-1.2-cp3"), "{wheel} {shown}");
    shell(&sandbox, "cd target/xtask/dist; sha256sum --check SHA256SUMS; ls ops-1.2-*_core*.debug");
    assert!(python(&sandbox, &format!("-m zipfile -l '{wheel}'")).contains("ops-1.2.dist-info/manifest.json"));
    let manifest = run(&sandbox, &format!("dist --json --verify '{wheel}'")).exits(0).json();
    assert_eq!(
        (&manifest["backend"], &manifest["version"], &manifest["artifacts"][0]["name"]),
        (&"ops".into(), &"1.2".into(), &"_core".into())
    );

    let other = project(SCIKIT_BUILD, "exports = ['PyInit__core']");
    let deeper = other.path("a/longer/work folder");
    let again = run_with(&other, "dist --no-test", &[("XTASK_OUT_DIR", deeper.to_str().unwrap())]);
    assert!(bytes(again.exits(0).stdout.trim()) == bytes(wheel));

    // Its tests need no build, and the checkout's code plays no part.
    sandbox.write("src/answer.c", "#error broken");
    run(&sandbox, &format!("test --bundle '{wheel}'")).exits(0).says("2 passed").never_says("Building");
}

#[test]
fn a_wheel_that_fails_its_tests_its_policy_or_its_baseline_is_not_released() {
    let sandbox = project(SETUPTOOLS, "");
    sandbox.write("src/answer.c", "int answer(void) { return 42; }\nint older(void) { return 1; }\n");
    let old = release(&sandbox, "--no-test -o target/old");
    sandbox.write("src/answer.c", "int answer(void) { return 41; }\n");
    run(&sandbox, "dist").exits(1).says("1 failed").says("no bundle was written");
    sandbox.write("xtask.toml", format!("{MANIFEST}exports = ['PyInit__core']\nstrict_exports = true"));
    run(&sandbox, "dist").exits(1).says("it also exports answer");
    sandbox.write("xtask.toml", MANIFEST);
    run(&sandbox, &format!("dist --baseline '{old}'")).exits(1).says("it no longer exports older");
    assert!(!sandbox.path("target/xtask/dist").exists());

    // As a target, the older wheel runs beside the build.
    let targets = format!("[target.new]\nbackend = 'ops'\n[target.old]\nbackend = 'ops'\nbundle = '{old}'");
    sandbox.write("xtask.toml", format!("{MANIFEST}{targets}"));
    sandbox.write("tests/s.test.toml", format!("{SUITE}targets = ['new', 'old']"));
    run(&sandbox, "test --json").exits(1).has(&["answer[new] failed", "answer[old] passed"]);

    let repack = |change: &str| {
        let script = format!(
            "rm -rf target/w target/w.whl; '{0}' -m zipfile -e '{old}' target/w; cd target/w; {change}; '{0}' -m zipfile -c ../w.whl *",
            python_with_build_backends()
        );
        shell(&sandbox, &script);
        sandbox.run("dist --verify target/w.whl")
    };
    repack("true").exits(0);
    repack("echo >> ops/__init__.py").exits(1).says("ops/__init__.py is missing or has changed");
    repack("touch ops/more.py").exits(1).says("ops/more.py is not listed");
    repack("sed -i 1d *.dist-info/RECORD").exits(1).says("RECORD does not match");
    repack("rm *.dist-info/manifest.json").exits(1).says("manifest.json is missing");
    sandbox
        .write("target/w.whl", &bytes(&old)[..500])
        .run("dist --verify target/w.whl")
        .exits(1)
        .says("cannot be unpacked");
}

#[test]
fn the_frameworks_libraries_stay_out_of_a_wheel_and_the_projects_own_go_in() {
    let helper = "depends = ['helper']\ndefines = { HELPER = '%{lib.helper:helper}', HOST = '%{root}/site-packages/host/libhost.so' }
        [backend.helper]\nsource = 'helper'";
    let sandbox = project(SCIKIT_BUILD, helper);
    sandbox
        .write("CMakeLists.txt", format!("{CMAKE}target_link_libraries(_core PRIVATE ${{HELPER}} ${{HOST}})"))
        .write("src/answer.c", "int helper(void), host(void);\nint answer(void) { return helper() + host(); }")
        .write("src/ops/__init__.py", "import host\nfrom ._core import answer")
        .write(
            "helper/CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(h C)\nadd_library(helper SHARED h.c)",
        )
        .write("helper/h.c", "int helper(void) { return 40; }")
        .write("pyproject.toml", format!("{SCIKIT_BUILD}{PROJECT}dependencies = ['host']"))
        .write("site-packages/host-1.dist-info/METADATA", "Name: host\nVersion: 1\n")
        .write("site-packages/host/__init__.py", "import ctypes\nctypes.CDLL(__path__[0] + '/libhost.so')");
    shell(
        &sandbox,
        "echo 'int host(void) { return 2; }' | cc -xc - -shared -fPIC -Wl,-soname,libhost.so -o site-packages/host/libhost.so",
    );
    let site = sandbox.path("site-packages");
    let released = run_with(&sandbox, "dist ops", &[("PYTHONPATH", site.to_str().unwrap())]);
    let wheel = released.exits(0).says("Including ops.libs/libhelper-").says("1 passed").stdout.trim();
    let listing = python(&sandbox, &format!("-m zipfile -l '{wheel}'"));
    assert!(wheel.contains("manylinux") && listing.contains("libhelper-") && !listing.contains("libhost"), "{listing}");
}

#[test]
fn a_wheel_whose_requirements_are_not_met_is_not_called_tested() {
    let sandbox = project(SETUPTOOLS, "");
    sandbox.write("pyproject.toml", format!("{SETUPTOOLS}{PROJECT}dependencies = ['absent']"));
    run(&sandbox, "dist").exits(4).says("error: `ops` requires `absent`");
    assert!(!sandbox.path("target/xtask/dist").exists());
}

#[test]
fn a_wheel_keeps_a_devices_code_and_gets_no_driver_and_no_native_code() {
    let sandbox = project(SETUPTOOLS, "");
    let setup = |keys: &str| {
        let extension = format!("libraries=['cuda'], library_dirs=['{}'], {keys})])", sandbox.path("stubs").display());
        let data = "include_package_data=False, package_data={'ops': ['*.so', '*.so.1']}, ext_modules";
        sandbox
            .write("setup.py", PLAIN_SETUP_PY.replace(")])", &format!(", {extension}")).replace("ext_modules", data));
    };
    setup("");
    sandbox.write("src/answer.c", "int cuInit(void);\nint answer(void) { return cuInit(); }");
    write_gpu_code(&sandbox, "src/ops/kernels.so");
    let stub = "echo 'int cuInit(void) { return 42; }' | cc -xc - -shared -fPIC -Wl,-soname,libcuda.so.1";
    shell(&sandbox, &format!("mkdir stubs; {stub} -o stubs/libcuda.so.1; ln -s libcuda.so.1 stubs/libcuda.so"));
    let stubs = sandbox.path("stubs");
    let released = run_with(&sandbox, "dist", &[("LD_LIBRARY_PATH", stubs.to_str().unwrap())]);
    python(&sandbox, &format!("-m zipfile -e '{}' target/w", released.exits(0).says("1 passed").stdout.trim()));
    shell(&sandbox, "cmp target/w/ops/kernels.so src/ops/kernels.so; find target/w").never_says("libcuda");

    setup("extra_compile_args=['-march=native', '-g0']");
    shell(&sandbox, "cp stubs/libcuda.so.1 src/ops");
    run(&sandbox, "dist").exits(1).says("ops/libcuda.so.1: it is a driver's library").says("with -march=native");
}
