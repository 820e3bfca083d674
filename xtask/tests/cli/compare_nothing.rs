//! Comparisons that would prove nothing: of no case, of a file with itself, of NaNs, and without a reference.

use crate::compare::{floats, npy};
use crate::sandbox::Sandbox;

const TARGETS: &str = "known = 'known'\ntarget.cpu = {}\ntarget.npu = {}\n";

#[test]
fn an_against_that_no_case_is_held_to_is_an_error() {
    let metric = |name: &str, against: &str| format!("metrics.{name} = {{ regex = '(1)', against = '{against}' }}\n");
    for keys in [
        "targets = ['npu']\ncompare.against = 'npu'".to_owned(),
        "exclude_targets = ['cpu']\ncompare.against = 'npu'".to_owned(),
        format!("targets = ['npu']\n{}", metric("a", "npu")),
        format!("targets = ['npu']\ncompare.against = 'npu'\n{}", metric("a", "cpu")),
        metric("a", "npu") + &metric("b", "cpu"),
    ] {
        let sandbox = Sandbox::project(TARGETS, &format!("[[test]]\nname = 'op'\nrun = 'echo 1'\n{keys}"));
        sandbox.run("test").exits(2).says("no case of `op` would be compared").says("s.test.toml:");
    }
    let suite = "[[test]]\nname = 'op'\nrun = 'true'\ncompare.against = 'cpu'\n";
    Sandbox::project("target.cpu = {}", suite).run("test").exits(2).says("would be compared");
    Sandbox::project(TARGETS, suite).run("test --target cpu --json").exits(0).has(&["op[cpu] passed"]);
    Sandbox::project(TARGETS, &format!("{suite}compare.files = []")).run("test").exits(2).says("no files");
}

#[test]
fn a_file_is_never_its_own_reference() {
    for (put, keys) in [
        ("cp", "compare.golden = '%{tmp}'"),
        ("cp", "compare.golden = '%{tmp}/inner/..'"),
        ("ln", "compare.golden = 'stored'"),
        ("ln -s", "compare.golden = 'stored'"),
        ("ln -s", "targets = ['npu']\ncompare.against = 'cpu'"),
        ("cp", "expect.files.'out.npy'.snapshot = '%{tmp}/out.npy'"),
        ("ln", "expect.files.'out.npy'.snapshot = 'stored/out.npy'"),
        ("ln -s", "expect.files.'lines.txt'.check = 'stored/lines.txt'"),
    ] {
        let script = format!("mkdir \"$XTASK_TMP/inner\"; {put} \"$PWD\"/stored/* \"$XTASK_TMP\"");
        let sandbox = Sandbox::project(TARGETS, &format!("[[test]]\nname = 'op'\nscript = '{script}'\n{keys}"));
        sandbox.write("tests/stored/out.npy", floats(&[1.0])).write("tests/stored/lines.txt", "CHECK: done\n");
        for line in ["test --json", "test --json --bless"] {
            let outcome = sandbox.run(line);
            assert_eq!(outcome.exits(1).says("are one file").cases().pop().unwrap()["status"], "error", "{keys}");
        }
    }
    let sandbox = Sandbox::empty();
    sandbox.write("a/x.npy", floats(&[1.0]));
    std::os::unix::fs::symlink("a", sandbox.path("b")).unwrap();
    sandbox.run("compare a b").exits(2).says("are one file");
    sandbox.run("compare a/x.npy b/x.npy").exits(2).says("are one file");
}

#[test]
fn a_case_may_write_its_own_reference_beside_its_output() {
    let suite = "[[test]]\nname = 'op'\ncompare.golden = '%{tmp}/wanted'
        script = 'mkdir \"$XTASK_TMP/wanted\"; cp x.npy \"$XTASK_TMP\"; cp x.npy \"$XTASK_TMP/wanted\"'";
    Sandbox::project("", suite).write("tests/x.npy", floats(&[1.0])).run("test").exits(0);
}

#[test]
fn no_skips_fails_a_case_that_lacks_its_reference() {
    let suite = "[[test]]\nname = 'op'\nscript = '[ $XTASK_TARGET = npu ]'\ncompare.against = 'cpu'\n";
    for (entry, keys, reference) in [
        ("'*' = 'skipped'", "", "op[cpu] skipped"),
        ("'*' = 'failed'", "", "op[cpu] xfailed"),
        ("", "skip_if = 'target(cpu)'", "op[cpu] skipped"),
    ] {
        let sandbox = Sandbox::project(TARGETS, &format!("{suite}{keys}"));
        sandbox.write("known/cpu.toml", format!("version = 1\n[status]\n{entry}"));
        sandbox.run("test --json").has(&[reference, "op[npu] skipped"]);
        sandbox.run("test --json --no-skips").exits(1).has(&[reference, "op[npu] failed"]).says("--no-skips forbids");
    }
}

#[test]
fn what_could_not_be_judged_is_no_expected_failure() {
    for (run, keys) in [
        ("true", "compare.golden = 'absent'"),
        ("cp x.npy %{tmp}", "compare.golden = 'absent'"),
        ("cp x.npy %{tmp}", "compare.golden = 'damaged'"),
        ("echo 1", "metrics.m = { regex = '(1)', max_ratio = 1 }"),
    ] {
        let suite =
            format!("[[test]]\nname = 'op'\ntargets = ['npu']\nxfail_if = 'target(npu)'\nrun = '{run}'\n{keys}");
        let sandbox = Sandbox::project(TARGETS, &suite);
        sandbox.write("tests/x.npy", floats(&[1.0])).write("tests/damaged/x.npy", "no tensor");
        sandbox.run("test --json").exits(1).has(&["op[npu] error"]);
    }
}

#[test]
fn a_scalar_stands_for_no_other_shape() {
    let sandbox = Sandbox::empty();
    sandbox.write("scalar.npy", npy("<f4", "", &1_f32.to_le_bytes()));
    for values in [&[][..], &[1.0], &[1.0, 1.0]] {
        sandbox.write("other.npy", floats(values));
        for words in ["scalar.npy other.npy", "other.npy scalar.npy", "other.npy scalar.npy --min-cosine 0.9"] {
            sandbox.run(&format!("compare {words}")).exits(1).says("the shape is");
        }
    }
}

#[test]
fn max_mismatch_excuses_no_nan_and_must_have_elements_to_count() {
    let sandbox = Sandbox::empty();
    sandbox.write("plain.npy", floats(&[1.0, 2.0]));
    for stray in [f32::NAN, f32::INFINITY] {
        sandbox.write("stray.npy", floats(&[1.0, stray]));
        for words in ["stray.npy plain.npy", "plain.npy stray.npy --json"] {
            sandbox.run(&format!("compare {words} --max-mismatch 0.5")).exits(1).says("in 1 place(s), one side has");
        }
    }
    sandbox.run("compare stray.npy plain.npy --max-mismatch 0.5 --min-cosine 0").exits(2).says("no effect");
}

#[test]
fn nothing_but_nan_neither_passes_nor_is_stored_unless_it_is_allowed() {
    let suite = "[[test]]\nname = 'op'\nrun = 'cp a.npy %{tmp}'\ncompare.golden = 'stored'\n";
    let sandbox = Sandbox::project("", suite);
    let mut values = [f32::NAN; 3000];
    sandbox.write("tests/a.npy", floats(&values)).write("b.npy", floats(&values));
    for flags in ["", "--min-cosine 0.9", "--max-mismatch 0.5"] {
        sandbox.run(&format!("compare tests/a.npy b.npy {flags}")).exits(1).says("nothing but NaN");
        sandbox.run(&format!("compare tests/a.npy b.npy {flags} --allow-all-nan")).exits(0);
    }
    sandbox.run("test --bless").exits(1).says("nothing but NaN");
    assert!(!sandbox.path("tests/stored").exists());
    sandbox.write("tests/s.test.toml", format!("{suite}compare.allow_all_nan = true")).run("test --bless").exits(0);
    sandbox.run("test").exits(0);
    values[0] = f32::INFINITY;
    for values in [values, [f32::NEG_INFINITY; 3000]] {
        sandbox.write("a.npy", floats(&values)).write("b.npy", floats(&values));
        sandbox.run("compare a.npy b.npy").exits(1).says("nothing but NaN or infinities");
    }
    values[2999] = 1.0;
    sandbox.write("a.npy", floats(&values)).write("b.npy", floats(&values)).run("compare a.npy b.npy").exits(0);
}
