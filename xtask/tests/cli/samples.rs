//! This repository's own sample suites, on really built backends. MindSpore's need `setup`, so CI runs those.

use std::path::Path;

use crate::sandbox::{Outcome, Sandbox};

/// The work folder outlives the test, so that later runs build nothing.
fn test_samples(flags: &str) -> Outcome {
    let work = Path::new(env!("CARGO_TARGET_TMPDIR")).join("samples");
    let sandbox = Sandbox::empty();
    let mut command = sandbox.command(&format!("test --json {flags}"));
    command.arg("--external-datasets-dir").arg(sandbox.path("datasets"));
    Outcome::of(command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).env("XTASK_OUT_DIR", work))
}

#[test]
fn the_sample_suites_pass() {
    let outcome = test_samples("tests/ops/ tests/harnesses/ --quantize-io --extended-tests --test-level 3");
    let cases = outcome.exits(0).cases();
    let suites = ["known_answers", "random", "dispatch", "executorch", "poptorch", "tensile", "tvm"];
    for suite in suites.map(|suite| format!("/{suite}::")) {
        let is_pass_there =
            |case: &serde_json::Value| case["id"].as_str().unwrap().contains(&suite) && case["status"] == "passed";
        assert!(cases.iter().any(is_pass_there), "nothing passed in {suite}");
    }
    assert_eq!(outcome.case("tests/harnesses/tvm::named_kernel[reference]")["status"], "xfailed");
    assert_eq!(outcome.case("tests/harnesses/executorch::test_mean_ethos_u_BI[u55]")["status"], "passed");
    let contraction = outcome.log("tests/harnesses/tensile::against_contraction[simd,dtype:i8,3x3_same]");
    assert!(contraction.contains("24 problem sizes match the reference and the contraction form"), "{contraction}");
}
