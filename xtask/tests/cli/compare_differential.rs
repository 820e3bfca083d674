//! Decoding and measures, held to NumPy and ml_dtypes on files that they and safetensors wrote.

use std::process::Command;

use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox};
use crate::tools::python_with_tensors;

fn oracle(sandbox: &Sandbox, job: &str) -> Vec<Value> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/tensor_oracle.py");
    let outcome = Outcome::of(Command::new(python_with_tensors()).args([script, job]).current_dir(&sandbox.root));
    outcome.exits(0).json().as_array().unwrap().clone()
}

#[test]
fn every_pattern_of_8_and_16_bits_is_decoded_as_by_ml_dtypes() {
    let sandbox = Sandbox::empty();
    let lines = oracle(&sandbox, "patterns");
    assert!(lines.len() > 50, "{lines:?}");
    for flags in &lines {
        sandbox.run(&format!("compare {}", flags.as_str().unwrap())).exits(0);
    }
    sandbox.run("compare float8_e4m3fn.npy float8_e4m3fn.doubles.npy --dtype float8_e4m3fnuz").exits(1);
}

#[test]
fn the_measures_of_generated_pairs_are_numpys() {
    let sandbox = Sandbox::empty();
    let expected = oracle(&sandbox, "pairs");
    let unmeasurable = expected.iter().filter(|pair| pair["cosine"].is_null()).count();
    assert!(expected.len() == 600 && (10..100).contains(&unmeasurable), "{unmeasurable}");
    for actual in ["actual.safetensors", "actual.npz", "compressed.npz"] {
        let flags = "--json --dtype bfloat16 --rtol 0.03125 --atol 0.0009765625";
        let document = sandbox.run(&format!("compare {actual} reference.safetensors {flags}")).exits(1).json();
        for (number, wanted) in expected.iter().enumerate() {
            let ours = &document["tensors"][number];
            assert_eq!(ours["name"], format!("layer{number}"));
            for (measure, wanted) in wanted.as_object().unwrap() {
                let agrees = match (ours[measure].as_f64(), wanted.as_f64()) {
                    (Some(ours), Some(wanted)) => (ours - wanted).abs() <= 1e-12 + 1e-9 * wanted.abs(),
                    (ours, wanted) => ours == wanted,
                };
                assert!(agrees, "{actual}: {measure} should be {wanted} in {ours}");
            }
        }
    }
}
