//! Tensor files other than plain `.npy`: what is read, and what is refused.

use std::process::Command;

use crate::compare::{floats, npy};
use crate::sandbox::{Outcome, Sandbox};
use crate::tools::python_with_tensors;

pub fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

pub fn with_numpy(sandbox: &Sandbox, code: &str) {
    let code = format!("import numpy as np, zipfile\n{code}");
    Outcome::of(Command::new(python_with_tensors()).args(["-c", &code]).current_dir(&sandbox.root)).exits(0);
}

#[test]
fn untyped_data_is_never_guessed_at() {
    let sandbox = Sandbox::empty();
    let one_and_two = [0x80, 0x3f, 0x00, 0x40];
    sandbox.write("a.npy", npy("<V2", "2,", &one_and_two)).write("a.bin", one_and_two);
    sandbox.write("b.npy", floats(&[1.0, 2.0]));
    for file in ["a.npy", "a.bin"] {
        let compare = |flags: &str| sandbox.run(&format!("compare {file} b.npy {flags}"));
        compare("").exits(2).says(file).says("the key `dtype` or the flag --dtype");
        compare("--dtype bfloat16").exits(0);
        compare("--dtype float16").exits(1).says("float16 against float32");
        compare("--dtype bfloat").exits(2).says("bfloat16");
    }
    sandbox.run("compare a.npy b.npy --dtype int4").exits(2).says("no type of that size");
    sandbox.run("compare a.bin b.npy --dtype float64").exits(2).says("no whole number");
    sandbox.run("compare a.bin b.npy --dtype int8").exits(1).says("4 elements of int8, but the reference has 2");
    sandbox.run("compare b.npy b.npy --dtype bfloat16").exits(0).says("`dtype` was not used");
    sandbox.write("empty.bin", "").run("compare empty.bin empty.bin --dtype int8").exits(2).says("is empty");
}

#[test]
fn half_of_a_packed_byte_is_never_passed_over() {
    let sandbox = Sandbox::empty();
    sandbox.write("a.bin", [0x12]).write("b.bin", [0x32]);
    sandbox.run("compare a.bin b.bin --dtype int4").exits(2).says("more in a byte than one int4");
    sandbox.write("a.bin", [0xff, 0x07]).write("b.bin", [0x0f, 0x07]).run("compare a.bin b.bin --dtype int4").exits(0);
    sandbox.write("a.safetensors", safetensors(r#"{"x":{"dtype":"F4","shape":[2],"data_offsets":[0,1]}}"#, &[0xf2]));
    sandbox.write("b.npy", floats(&[1.0, -6.0])).run("compare a.safetensors b.npy").exits(0);
}

#[test]
fn complex_values_are_compared_by_their_distance() {
    let sandbox = Sandbox::empty();
    with_numpy(&sandbox, "np.save('a', np.array([3+4j], 'c8')); np.save('b', np.array([3-4j], '>c16'))");
    sandbox.run("compare a.npy b.npy --atol 8").exits(0);
    sandbox.run("compare a.npy b.npy --atol 7.9").exits(1).says("(3.0+4.0j), but the reference has (3.0-4.0j)");
}

#[test]
fn a_safetensors_header_that_lies_is_refused() {
    let sandbox = Sandbox::empty();
    let tensor = |name: &str, shape: &str, offsets: &str| {
        format!(r#""{name}":{{"dtype":"F32","shape":[{shape}],"data_offsets":[{offsets}]}}"#)
    };
    let file = |tensors: &[String], size| safetensors(&format!("{{{}}}", tensors.join(",")), &vec![0; size]);
    let good = file(&[r#""__metadata__":{"by":"us"}"#.to_owned(), tensor("x", "2", "0,8")], 8);
    sandbox.write("good.safetensors", &good).run("compare good.safetensors good.safetensors").exits(0);
    let mut bad = vec![
        (u64::MAX.to_le_bytes().into(), "claims a header"),
        (safetensors(&"[".repeat(100_000), b""), "malformed"),
        (safetensors(&" ".repeat((16 << 20) + 1), b""), "limit of 16 MiB"),
        (file(&[tensor("x", "3", "0,8")], 8), "do not fit"),
        (file(&[tensor("x", "4294967296,4294967296", "0,0")], 0), "do not fit"),
        (file(&[tensor("x", "1000000000000", "0,4000000000000")], 8), "truncated"),
        (file(&[tensor("x", "2", "0,8"), tensor("y", "1", "4,8")], 8), "starts at byte 4"),
        (file(&[tensor("x", "1", "0,4"), tensor("x", "1", "4,8")], 8), "two tensors named `x`"),
        (file(&[tensor("x", "1", "0,4")], 8), "after its last tensor"),
        (b"version https://git-lfs.github.com/spec/v1\n".into(), "git lfs pull"),
    ];
    bad.extend((0..good.len()).step_by(7).map(|length| (good[..length].to_vec(), "truncated")));
    for (bytes, cause) in bad {
        let outcome = sandbox.write("bad.safetensors", bytes).run("compare bad.safetensors good.safetensors");
        outcome.exits(2).says("bad.safetensors").says(cause);
    }
}

#[test]
fn an_npz_that_is_damaged_or_a_bomb_is_refused() {
    let sandbox = Sandbox::empty();
    with_numpy(&sandbox, "np.savez('plain', x=np.arange(9.)); np.savez_compressed('packed', x=np.arange(9.))");
    with_numpy(&sandbox, "np.savez('pickled', x=np.array([{}])); np.savez('empty')");
    sandbox.run("compare plain.npz packed.npz").exits(0);
    sandbox.run("compare pickled.npz plain.npz").exits(2).says("pickled Python objects");
    sandbox.run("compare empty.npz empty.npz").exits(1).says("nothing was compared");
    for name in ["plain.npz", "packed.npz"] {
        let good = std::fs::read(sandbox.path(name)).unwrap();
        let compare = |bytes: &[u8]| sandbox.write("bad.npz", bytes).run("compare bad.npz plain.npz --atol 1e300");
        compare(&good[..good.len() - 30]).exits(2).says("truncated");
        let directory = good.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
        let edited = |at: usize, bytes: &[u8]| [&good[..at], bytes, &good[at + bytes.len()..]].concat();
        let (checksum, size) = (directory + 16, directory + 24);
        compare(&edited(checksum, &[0; 4])).exits(2).says("checksum");
        compare(&edited(size, &4_000_000_000_u32.to_le_bytes())).exits(2).says("zip bomb");
        for at in (0..good.len()).step_by(3) {
            let outcome = compare(&edited(at, &[!good[at]]));
            assert!(outcome.code <= 2, "byte {at} of {name}: {}", outcome.stderr);
        }
    }
}

#[test]
fn a_tensor_file_that_is_not_compared_is_named() {
    let sandbox = Sandbox::empty();
    with_numpy(
        &sandbox,
        "import os\nfor n in 1, 2: os.mkdir(f'd{n}'); np.save(f'd{n}/x', 0); np.savez(f'd{n}/y', k=n)",
    );
    sandbox.write("d2/deep/z.PT", "");
    let outcome = sandbox.run("compare d1 d2 --json");
    outcome.exits(0).says("2 tensor file(s) not compared: deep/z.PT, y.npz; --files GLOB");
    assert_eq!(outcome.json()["not_compared"], serde_json::json!(["deep/z.PT", "y.npz"]));
    assert_eq!(sandbox.run("compare d1 d2 --json --files '*.np?'").exits(1).json()["first_divergence"], "y.npz:k");
    sandbox.run("compare d1 d2 --files '../*'").exits(2).says("leaves the folders");

    let suite = "[[test]]\nname = 'op'\ntargets = ['d1']\nscript = 'cp ../$XTASK_TARGET/*.np? \"$XTASK_TMP\"'\ncompare.against = 'd2'";
    sandbox.write("xtask.toml", "target.d1 = {}\ntarget.d2 = {}").write("tests/s.test.toml", suite);
    sandbox.run("test").exits(0).says("not compared: y.npz; `compare.files`");
}
