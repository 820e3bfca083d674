//! Bounds on whole tensors, the first that diverges, and golden files.

use serde_json::{Value, json};

use crate::compare::{floats, npy};
use crate::compare_formats::with_numpy;
use crate::sandbox::Sandbox;

fn names(compared: &Value) -> Vec<&str> {
    compared["tensors"].as_array().unwrap().iter().map(|tensor| tensor["name"].as_str().unwrap()).collect()
}

#[test]
fn bounds_replace_the_default_tolerance_but_not_one_that_is_given() {
    let sandbox = Sandbox::empty();
    sandbox.write("a.npy", floats(&[3.0, 4.5, 0.0, 0.0])).write("b.npy", floats(&[3.0, 4.0, 0.0, 0.0]));
    let compare = |flags: &str| sandbox.run(&format!("compare a.npy b.npy {flags}"));
    compare("--min-cosine 0.998 --min-snr-db 19.9").exits(0).says("lowest SNR 20.0 dB");
    compare("--min-cosine 0.999").exits(1).says("the cosine is 0.998460, below 0.999");
    compare("--min-snr-db 21").exits(1).says("the SNR is 20.0 dB, below 21 dB");
    compare("--min-cosine 0.9 --rtol 0.1").exits(1).says("1 of 4 elements differ");
    compare("--max-mismatch 0.25").exits(0);
    compare("--max-mismatch 0.24").exits(1);
    compare("--min-cosine 1.5").exits(2).says("from -1 to 1");
}

#[test]
fn zeros_nans_and_huge_values_never_pass_a_bound_by_accident() {
    let sandbox = Sandbox::empty();
    let code = |actual: &[f64], reference: &[f64], bound: &str| {
        for (name, values) in [("a.npy", actual), ("b.npy", reference)] {
            sandbox.write(name, npy("<f8", "2,", &[values[0].to_le_bytes(), values[1].to_le_bytes()].concat()));
        }
        sandbox.run(&format!("compare a.npy b.npy {bound}")).code
    };
    for bound in ["--min-cosine 0.9", "--min-snr-db 10"] {
        assert_eq!(code(&[0.0, 0.0], &[0.0, -0.0], bound), 0);
        assert_eq!(code(&[0.0, 0.0], &[0.0, 1.0], bound), 1);
        assert_eq!(code(&[0.0, 1.0], &[0.0, 0.0], bound), 1);
        assert_eq!(code(&[f64::NAN, 1.0], &[f64::NAN, 1.01], bound), 0);
        assert_eq!(code(&[f64::NAN, 1.0], &[1.0, 1.0], bound), 1);
        assert_eq!(code(&[f64::INFINITY, 1.0], &[f64::NEG_INFINITY, 1.0], bound), 1);
        for scale in [1e-300, 1e300] {
            assert_eq!(code(&[scale, 1.01 * scale], &[scale, scale], bound), 0);
            assert_eq!(code(&[scale, -scale], &[scale, scale], bound), 1);
        }
    }
}

const LAYERS: &str = "
    [[test]]
    name = 'net'
    targets = ['good', 'bad']
    run = 'cp %{target}.npz %{tmp}/layers.npz'
    compare = { files = '*.npz', against = 'reference', min_snr_db = 30 }";

#[test]
fn the_first_layer_that_diverges_leads_and_every_case_keeps_its_errors() {
    let sandbox = Sandbox::project("target.good = {}\ntarget.bad = {}\ntarget.reference = {}", LAYERS);
    let layers = "for name, errors in dict(reference=[0] * 4, good=[.01] * 4, bad=[0, .01, .1, 1]).items():
        np.savez(f'tests/{name}', **dict(zip(['stem', 'z', 'm', 'head'], 1 + np.array(errors))))";
    with_numpy(&sandbox, layers);
    let outcome = sandbox.run("test --json");
    outcome.exits(1).says("lowest SNR 40.0 dB").says("> m ").says("× head");
    assert!(outcome.reason("net[bad]").starts_with("first divergence at m: the SNR is 20.0 dB"));
    for outcome in [outcome, sandbox.run("report --json")] {
        let (good, bad) = (outcome.case("net[good]"), outcome.case("net[bad]"));
        assert_eq!(names(&good), ["stem", "z", "m", "head"]);
        assert!((good["tensors"][3]["snr_db"].as_f64().unwrap() - 40.0).abs() < 1e-9);
        assert_eq!((good.get("first_divergence"), &bad["first_divergence"]), (Some(&Value::Null), &json!("m")));
        assert_eq!(good["bounds"]["min_snr_db"], 30.0);
        assert_eq!(outcome.case("net[reference]").get("tensors"), None);
    }
}

#[test]
fn files_are_in_natural_order_and_a_missing_tensor_diverges() {
    let sandbox = Sandbox::empty();
    for (name, value) in [("layer10", 2.0), ("layer3", 2.0), ("layer2", 1.0)] {
        sandbox.write(&format!("a/{name}.npy"), floats(&[value])).write(&format!("b/{name}.npy"), floats(&[1.0]));
    }
    let document = sandbox.run("compare a b --json").exits(1).says("first divergence at layer3.npy").json();
    assert_eq!(names(&document), ["layer2.npy", "layer3.npy", "layer10.npy"]);
    with_numpy(&sandbox, "np.savez('a', x=1, extra=1); np.savez('b', x=1, lost=1)");
    sandbox.run("compare a.npz b.npz").exits(1).says("lost: it is missing").says("extra: the reference has no such");
}

#[test]
fn each_target_may_write_raw_data_of_its_own_type() {
    let manifest = "target.npu.vars.dtype = 'bfloat16'\ntarget.cpu.vars.dtype = 'float32'";
    let suite = "[[test]]\nname = 'op'\ntargets = ['npu']\nrun = 'cp %{target}.bin %{tmp}/out.bin'
        compare = { files = 'out.bin', against = 'cpu', dtype = '%{var.dtype}' }";
    let sandbox = Sandbox::project(manifest, suite);
    sandbox.write("tests/npu.bin", [0x80, 0x3f]).write("tests/cpu.bin", 1.0_f32.to_le_bytes()).run("test").exits(0);
}

const GOLDEN: &str = "
    [[test]]
    name = 'op'
    script = 'cp now.npy \"$XTASK_TMP/out.npy\"; exit ${CODE:-0}'
    compare = { golden = 'golden/%{name}', rtol = 0.01 }";

#[test]
fn golden_files_are_written_by_bless_and_only_by_that() {
    let sandbox = Sandbox::project("", GOLDEN);
    let golden = || std::fs::read(sandbox.path("tests/golden/op/out.npy")).ok();
    sandbox.write("tests/now.npy", floats(&[1.0])).run("test").exits(1).says("store it with --bless");
    sandbox.run_with("test --bless", &[("CODE", "1")]).exits(1);
    assert_eq!(golden(), None);
    sandbox.run("test --bless").exits(0);
    sandbox.write("tests/now.npy", floats(&[1.001])).run("test --bless").exits(0);
    assert_eq!(golden(), Some(floats(&[1.0])), "a file that passes is left alone");
    sandbox.write("tests/now.npy", floats(&[2.0])).run("test").exits(1).says("1 of 1 elements").says("--bless");
    sandbox.write("tests/now.npy", "no tensor").run("test --bless").exits(1);
    assert_eq!(golden(), Some(floats(&[1.0])));
    sandbox.write("tests/now.npy", floats(&[2.0])).run("test --bless").exits(0);
    sandbox.run("test --changed").exits(0);
    assert_eq!(sandbox.run("test --changed --json").exits(0).case("op")["cached"], true);
    sandbox.write("tests/golden/op/out.npy", floats(&[3.0])).run("test --changed").exits(1);
}

#[test]
fn cases_that_share_a_golden_file_must_agree() {
    let suite =
        "[[test]]\nname = 'op'\nparams.n = [1, 2]\nrun = 'cp %{param.n}.npy %{tmp}/out.npy'\ncompare.golden = 'g'";
    let sandbox = Sandbox::project("target.any = {}", suite);
    sandbox.write("tests/1.npy", floats(&[1.0])).write("tests/2.npy", floats(&[2.0]));
    sandbox.run("test --bless").exits(1).says("another case has just settled").says("1 passed, 1 failed");
    sandbox.write("tests/s.test.toml", format!("{suite}\ncompare.against = 'any'"));
    sandbox.run("list").exits(2).says("both name the reference");
}
