//! CUDA without a GPU: the real nvcc's libraries, and a stand-in for compute-sanitizer.

use std::path::Path;

use crate::sandbox::{Outcome, Sandbox};
use crate::tools;

/// The sample's backend, with the samples' manifest.
fn checkout() -> Sandbox {
    let sandbox = Sandbox::empty();
    let backend = ["CMakeLists.txt", "backend.cu", "element.cuh"].map(|name| format!("backends/cuda/{name}"));
    for path in backend.iter().map(String::as_str).chain(["resources/include/backend_abi.h", "xtask.toml"]) {
        sandbox.write(path, std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap());
    }
    sandbox
}

fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    sandbox.run_with(line, &[("PATH", &tools::path_with_cmake()), ("XTASK_PYTHON_CUDA", tools::python_with_nvcc())])
}

#[test]
#[ignore = "needs 270 MB of nvcc's wheels"]
fn a_cuda_bundle_is_reproducible_and_keeps_its_architectures() {
    let (first, second) = (checkout(), checkout());
    let [bundle, again] =
        [&first, &second].map(|it| run(it, "dist cuda --no-test -o out").exits(0).stdout.trim().to_owned());
    assert!(std::fs::read(&bundle).unwrap() == std::fs::read(again).unwrap());
    let audit = "audit target/xtask/backends/dist/cuda/build/libcuda_backend.so";
    run(&first, audit).exits(0).says("GPU code          sm_75, sm_80, compute_80\n");

    let cmake = second.read("backends/cuda/CMakeLists.txt").replace("75-real 80", "80-real 90a-real 100f-virtual");
    second.write("backends/cuda/CMakeLists.txt", cmake);
    run(&second, &format!("dist cuda --no-test --baseline '{bundle}'"))
        .exits(1)
        .says("it no longer has GPU code for sm_75, compute_80");
    let listed = &run(&second, &format!("{audit} --json")).json()["gpu_architectures"];
    assert_eq!(*listed, serde_json::json!(["sm_80", "sm_90a", "compute_100f"]));
}

/// It gives the cases `$REPORT`, to say something as the sanitizer would.
const STAND_IN: &str =
    r#"while [[ $1 == --* ]]; do [ "$1" = --prefix ] && shift && export REPORT=$1; shift; done; exec "$@""#;

#[test]
fn tests_run_under_compute_sanitizer_and_its_reports_fail_them() {
    let suite = r#"
        fixture.input = { script = 'test -z "${REPORT-}"' }
        [[test]]
        name = "clean"
        script = ': "$XTASK_FIXTURE_INPUT"; test -n "$REPORT"; echo "$REPORT ERROR SUMMARY: 0 errors"; echo "========= Heading"'
        [[test]]
        name = "overrun"
        script = 'echo "$REPORT Invalid __global__ write of size 4 bytes"; exit 86'
        xfail_if = "os(linux)""#;
    let sandbox = Sandbox::project("", suite);
    let with = |command| sandbox.run_with("test --json --sanitize cuda", &[("XTASK_COMPUTE_SANITIZER", command)]);
    sandbox.write_script("tests/sanitizer", STAND_IN);
    with("./sanitizer --tool=racecheck")
        .has(&["clean passed", "overrun failed"])
        .says("Invalid __global__ write")
        .says("--sanitize=cuda");
    with("no-such-sanitizer").has(&["clean error", "overrun error"]);
    with("'").exits(2).says("XTASK_COMPUTE_SANITIZER is not a command");

    // As the real one does on a machine without a driver.
    sandbox.write_script("tests/sanitizer", r#"echo "$7 Error: couldn't find exit code.""#);
    with("./sanitizer").has(&["clean failed", "overrun failed"]);
}
