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
fn every_tensor_file_is_compared_or_fails_unless_globs_leave_it_out() {
    let sandbox = Sandbox::empty();
    with_numpy(
        &sandbox,
        "import os\nfor n in 1, 2: os.makedirs(f'd{n}/.in'); np.save(f'd{n}/x', 0); np.savez(f'd{n}/.in/y', k=n)",
    );
    assert_eq!(sandbox.run("compare d1 d2 --json").exits(1).json()["first_divergence"], ".in/y.npz:k");
    sandbox.run("compare d1 d2 --atol 1").exits(0);
    sandbox.write("d1/raw.bin", [1]).write("d2/raw.bin", [3]);
    sandbox.run("compare d1 d2 --atol 1").exits(1).says("1 tensor file(s) not compared: raw.bin");
    sandbox.run("compare d1 d2 --atol 1 --dtype int8").exits(1).says("raw.bin: 1 of 1 elements differ");
    sandbox.write("d1/x.npy.gz", "1").write("d1/log.gz", "1");
    sandbox.run("compare d1 d2 --atol 2 --dtype int8").exits(1).says("1 tensor file(s) not compared: x.npy.gz");
    std::fs::remove_file(sandbox.path("d1/x.npy.gz")).unwrap();
    sandbox.write("d2/deep/z.PT", "");
    sandbox.run("compare d1 d2 --atol 2 --dtype int8").exits(1).says("not compared: deep/z.PT");
    let outcome = sandbox.run("compare d1 d2 --json --files '*.npy'");
    assert_eq!(outcome.exits(0).json()["not_compared"], serde_json::json!([".in/y.npz", "deep/z.PT", "raw.bin"]));
    sandbox.run("compare d1 d2 --files '../*'").exits(2).says("leaves the folders");

    let suite = "[[test]]\nname = 'op'\ntargets = ['d1']\ncompare.against = 'd2'
        script = 'cp ../d1/x.npy \"$XTASK_TMP\"; [ $XTASK_TARGET = d1 ] || cp ../d2/.in/y.npz \"$XTASK_TMP\"'";
    sandbox.write("xtask.toml", "target.d1 = {}\ntarget.d2 = {}").write("tests/s.test.toml", suite);
    sandbox.run("test --json").has(&["op[d1] failed", "op[d2] passed"]).says("y.npz: it is missing");
    sandbox.write("tests/s.test.toml", format!("{suite}\ncompare.files = '*.npy'"));
    sandbox.run("test").exits(0).says("not compared: y.npz");
}

#[test]
fn a_header_may_spell_its_type_in_any_way_that_numpy_reads() {
    let sandbox = Sandbox::empty();
    let code = r#"
import os
os.mkdir('spelled'); os.mkdir('plain')
letters = '?' + np.typecodes['AllInteger'] + np.typecodes['AllFloat']
names = [name for name, kind in np.sctypeDict.items() if np.dtype(kind).kind in 'biufc']
for number, descr in enumerate([order + letter for order in ['', *'<>=|'] for letter in letters] + names):
    values = np.array([0.7, -3.3, 200.9]).astype(descr)
    np.save(f'plain/{number}', values)
    with open(f'spelled/{number}.npy', 'wb') as file:
        np.lib.format.write_array_header_1_0(file, dict(descr=descr, fortran_order=False, shape=(3,)))
        file.write(values.tobytes())
    assert (np.load(file.name) == values).all()"#;
    with_numpy(&sandbox, code);
    let compared = sandbox.run("compare spelled plain --rtol 0 --json").exits(0).json();
    assert!(compared["tensors"].as_array().unwrap().len() > 100);
}

#[test]
fn integers_that_round_to_one_double_still_differ() {
    let sandbox = Sandbox::empty();
    let wide = |value: i64| npy("<i8", "", &value.to_le_bytes());
    sandbox.write("a.npy", wide((1 << 60) + 100)).write("b.npy", wide(1 << 60));
    sandbox.write("double.npy", npy("<f8", "", &2_f64.powi(60).to_le_bytes()));
    sandbox.run("compare a.npy b.npy --atol 99").exits(1).says("largest absolute error is 100");
    sandbox.run("compare a.npy b.npy --atol 100").exits(0);
    sandbox.run("compare a.npy double.npy --rtol 0").exits(1);
    sandbox.run("compare b.npy double.npy --rtol 0").exits(0);
    sandbox.run("compare a.npy b.npy --min-snr-db 330").exits(1).says("the SNR is 321.2 dB");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_long_double_is_read_exactly_or_refused() {
    let sandbox = Sandbox::empty();
    let x87 = |exponent: i32, significand: u64| ((16383 + exponent) as u128) << 64 | u128::from(significand);
    let ieee = |exponent: i32, fraction: u128| ((16383 + exponent) as u128) << 112 | fraction;
    let compare = |actual: u128, reference: u128| {
        sandbox.write("a.npy", npy("<f16", "", &actual.to_le_bytes()));
        sandbox.write("b.npy", npy("<f16", "", &reference.to_le_bytes())).run("compare a.npy b.npy --rtol 0")
    };
    let (one, padding) = (1 << 63, 0x7ffc_1234 << 80);
    compare(x87(0, one), x87(0, one) | padding).exits(0);
    compare(x87(0, one), x87(1, one)).exits(1).says("1.0, but the reference has 2.0");
    compare(x87(-1074, one), 0).exits(1).says("5e-324");
    for (actual, reference) in [
        (x87(0, one + 1), x87(0, one)),
        (x87(1329, one), x87(1330, one)),
        (x87(-1075, one), 0),
        (ieee(0, 0), ieee(5, 0)),
        (ieee(2000, 0), ieee(2001, 0)),
        (ieee(0, x87(0, one)), ieee(1, x87(0, one))),
    ] {
        compare(actual, reference).exits(2).says("a.npy has float128 values that no double can hold");
    }
}
