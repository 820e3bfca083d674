//! Tensors: the `compare` command and the `compare` key.

use std::process::Command;

use crate::sandbox::{Outcome, Sandbox};
use crate::tools::python_with_pytest;

pub fn npy(dtype: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

pub fn floats(values: &[f32]) -> Vec<u8> {
    npy("<f4", &format!("{},", values.len()), &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
}

#[test]
fn a_thousand_generated_pairs_get_numpys_verdict() {
    let sandbox = Sandbox::empty();
    let generator = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/tensor_pairs.py");
    let pairs = Outcome::of(Command::new(python_with_pytest()).args([generator, "1000"]).current_dir(&sandbox.root));
    let mut seen = [0, 0];
    for line in pairs.exits(0).stdout.lines() {
        let (verdict, flags) = line.split_once(' ').unwrap();
        let ours = sandbox.run(&format!("compare {flags}"));
        assert_eq!(ours.code.to_string(), verdict, "{flags}: {}", ours.stderr);
        seen[ours.code as usize] += 1;
    }
    assert!(seen[0] + seen[1] == 1000 && seen.iter().all(|count| *count > 200), "{seen:?}");
}

#[test]
fn a_failure_names_the_count_the_worst_element_and_the_errors() {
    let sandbox = Sandbox::empty();
    sandbox.write("a.npy", npy("|i1", "2, 2", &[1, 2, 9, 5])).write("b.npy", npy("|i1", "2, 2", &[1, 1, 5, 5]));
    let outcome = sandbox.run("compare a.npy b.npy");
    outcome.exits(1).says("2 of 4 elements differ").says("at [1, 0]: 9, but the reference has 5");
    outcome.says("largest absolute error is 4.0 and the largest relative error 1.0");
}

#[test]
fn integers_are_exact_and_ulp_counts_steps() {
    let sandbox = Sandbox::empty();
    let wide = |value: i64| npy("<i8", "", &value.to_le_bytes());
    sandbox.write("a.npy", wide(1 << 60)).write("b.npy", wide((1 << 60) + 1)).run("compare a.npy b.npy").exits(1);
    sandbox.run("compare a.npy b.npy --atol 1").exits(0);
    sandbox
        .write("a.npy", floats(&[1.0, 0.0]))
        .write("b.npy", floats(&[1.0_f32.next_up().next_up(), 0.0_f32.next_down()]));
    sandbox.run("compare a.npy b.npy --ulp 2").exits(0);
    sandbox.run("compare a.npy b.npy --ulp 1").exits(1).says("1 of 2");
}

#[test]
fn what_is_no_whole_numeric_tensor_is_refused() {
    let sandbox = Sandbox::empty();
    let good = floats(&[1.0, 2.0]);
    sandbox.write("good.npy", &good);
    for length in 0..good.len() {
        sandbox.write("bad.npy", &good[..length]).run("compare bad.npy good.npy").exits(2).says("truncated");
    }
    let huge = npy("<f4", "99999999999, 99999999999", b"");
    for (bytes, cause) in [
        (npy("|O", "1,", b"x"), "pickled"),
        (b"\x80\x04K".into(), "pickled"),
        (npy("<U2", "", &[0; 8]), "holds <U2"),
        (huge, "malformed"),
    ] {
        sandbox.write("bad.npy", bytes).run("compare good.npy bad.npy").exits(2).says("bad.npy").says(cause);
    }
}

#[test]
fn folders_must_hold_the_same_tensors() {
    let sandbox = Sandbox::empty();
    sandbox.write("a/notes.txt", "").write("b/notes.txt", "").run("compare a b").exits(1).says("nothing was compared");
    sandbox.write("a/deep/x.npy", floats(&[1.0])).write("b/deep/x.npy", floats(&[1.0])).run("compare a b").exits(0);
    sandbox.write("b/y.npy", floats(&[1.0])).run("compare a b").exits(1).says("y.npy: it is missing");
}

#[test]
fn a_case_is_compared_with_its_reference_which_runs_even_when_filtered_out() {
    let manifest = "target.close = {}\ntarget.far = {}\ntarget.reference.requires = '!env(NO_REFERENCE)'";
    let suite = "
        [[test]]
        name = 'op'
        targets = ['close', 'far']
        params.n = [1]
        run = 'cp %{target}.npy %{tmp}/out.npy'
        compare = { against = 'reference', rtol = 1e-3 }";
    let sandbox = Sandbox::project(manifest, suite);
    sandbox.write("tests/close.npy", floats(&[1.0001])).write("tests/far.npy", floats(&[1.1]));
    sandbox.run("test --json close").has(&["op[close,n:1] error", "op[reference,n:1] failed"]);
    sandbox.write("tests/reference.npy", floats(&[1.0]));
    sandbox
        .run("test --json -j4")
        .has(&["op[close,n:1] passed", "op[far,n:1] failed", "op[reference,n:1] passed"])
        .says("out.npy: 1 of 1");
    sandbox.run("test --json --target close").has(&["op[close,n:1] passed", "op[reference,n:1] passed"]);
    sandbox
        .run_with("test --json far", &[("NO_REFERENCE", "1")])
        .has(&["op[far,n:1] skipped", "op[reference,n:1] skipped"]);
    sandbox
        .write("tests/s.test.toml", suite.replace("out.npy", "out.bin"))
        .run("test close")
        .exits(1)
        .says("nothing was compared");
}

#[test]
fn a_nan_is_the_largest_error_and_a_second_array_is_not_passed_over() {
    let sandbox = Sandbox::empty();
    sandbox.write("nan.npy", floats(&[f32::NAN])).write("one.npy", floats(&[1.0]));
    sandbox.run("compare nan.npy one.npy").exits(1).says("largest absolute error is inf");
    sandbox.write("two.npy", floats(&[1.0]).repeat(2)).run("compare two.npy one.npy").exits(2).says("after its array");
}
