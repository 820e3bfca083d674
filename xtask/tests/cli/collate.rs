use std::path::Path;

use crate::sandbox::{Outcome, Sandbox};

const BASE: (&str, &str) = ("TOSA_TESTCASES_BASE_PATH", "base");

#[test]
fn path_reads_the_environment_and_creates_the_folder() {
    let sandbox = Sandbox::empty();
    let current = ("PYTEST_CURRENT_TEST", "ops/test_mean.py::TestMean::test_mean_tosa_BI_0_zeros (call)");
    let folder = |line: &str, variables: &[(&str, &str)]| {
        let printed = sandbox.run_with(line, variables).exits(0).stdout.trim_end().to_owned();
        assert!(Path::new(&printed).is_dir());
        Path::new(&printed).strip_prefix(&sandbox.root).unwrap().display().to_string()
    };
    assert_eq!(folder("collate path", &[BASE, current]), "base/tosa-bi/TestMean/test_mean_tosa_BI_0_zeros");
    assert_eq!(folder("collate path --test 'a.py::test_FP[x]'", &[BASE, current]), "base/tosa-fp/test_FP[x]");
    assert_eq!(folder("collate path --path mine", &[BASE, current]), "mine");
    let unset = [(BASE.0, ""), ("TMPDIR", "tmp"), current];
    assert_ne!(folder("collate path", &unset), folder("collate path", &unset));
    sandbox.run_with("collate path", &[BASE]).exits(2).says("--test");
    sandbox.write("xtask.toml", "collate.profiles = { BF = 'tosa-bf16' }");
    assert_eq!(folder("collate path --test a.py::test_BF16_FP", &[BASE]), "base/tosa-bf16/test_BF16_FP");
}

const SUITE: &str =
    "class = 'TestMean'\n[[test]]\nname = 'mean_MI'\nparams.dtype = ['f32', '../..']\nrun = 'mkdir %{collate}/graph'";

#[test]
fn each_case_gets_a_fresh_folder_under_the_base() {
    let sandbox = Sandbox::project("", SUITE);
    sandbox.run("test").exits(0);
    assert!(!sandbox.path("base").exists());
    sandbox.write("base/tosa-mi/TestMean/notes.txt", "");
    for _ in 0..2 {
        sandbox.run_with("test", &[BASE]).exits(0);
    }
    assert!(sandbox.path("base/tosa-mi/TestMean/mean_MI[dtype:f32]/graph").is_dir());
    assert_eq!(sandbox.path("base/tosa-mi/TestMean").read_dir().unwrap().count(), 3);
}

#[test]
fn two_cases_cannot_share_a_folder() {
    let sandbox = Sandbox::project("", SUITE);
    sandbox.write("tests/twin.test.toml", SUITE).run_with("test", &[BASE]).exits(2).says("would both collate into");
    let refusals = (1..=4).filter(|shard| sandbox.run_with(&format!("test --shard {shard}/4"), &[BASE]).code == 2);
    assert!(refusals.count() >= 2);
}

/// The smallest flatbuffer with TOSA's identifier: one table with one string.
const GRAPH: &[u8] = b"\x10\0\0\0TOSA\x06\0\x08\0\x04\0\0\0\x08\0\0\0\x04\0\0\0\x01\0\0\0x\0\0\0";
const DESCRIPTION: &str =
    r#"{"tosa_file": "g.tosa", "ifm_name": ["x"], "ifm_file": ["x.npy"], "ofm_name": ["x"], "ofm_file": ["y.npy"]}"#;

fn collated() -> Sandbox {
    let sandbox =
        Sandbox::project("", "[[test]]\nname = 'id_INT'\nparams.n = [1, 2]\nscript = 'cp case/* \"$XTASK_COLLATE\"'");
    let tensor = crate::compare::floats(&[1.0]);
    sandbox.write("tests/case/g.tosa", GRAPH).write("tests/case/desc.json", DESCRIPTION);
    sandbox.write("tests/case/x.npy", &tensor).write("tests/case/y.npy", &tensor).run_with("test", &[BASE]).exits(0);
    sandbox
}

const CASE: &str = "base/tosa-int/s/id_INT[n:1]";

#[test]
fn a_run_indexes_what_it_collated_and_verify_finds_any_damage() {
    collated().run_with("collate verify", &[BASE]).exits(0).says("2 case(s)");
    for (file, contents, problem) in [
        ("x.npy", &crate::compare::floats(&[2.0])[..], "x.npy: it has changed"),
        ("x.npy", b"", "x.npy: it is empty"),
        ("x.npy", &crate::compare::floats(&[2.0])[..20], "x.npy: it is truncated"),
        ("g.tosa", &GRAPH[..22], "g.tosa: it is no TOSA flatbuffer"),
        ("new.npy", b"new", "new.npy: it is not in the index"),
        ("desc.json", DESCRIPTION.replace("x.npy", "z.npy").as_bytes(), "z.npy, which is absent"),
        ("desc.json", DESCRIPTION.replace("\"x\"", "\"z\"").as_bytes(), "`z`, which the graph does not have"),
    ] {
        let sandbox = collated();
        // Running another case must not make the damage look intended.
        sandbox.write(&format!("{CASE}/{file}"), contents).run_with("test n:2", &[BASE]).exits(0);
        sandbox.run("collate verify base").exits(1).says(problem);
    }
    let sandbox = collated();
    std::fs::remove_dir_all(sandbox.path(CASE)).unwrap();
    sandbox.run("collate verify base").exits(1).says("y.npy: it is missing");
}

#[test]
fn a_run_into_a_tree_without_an_index_indexes_all_of_it_and_through_links() {
    let sandbox = collated();
    std::fs::remove_file(sandbox.path("base/index.json")).unwrap();
    sandbox.write("elsewhere/g.tosa", GRAPH);
    std::os::unix::fs::symlink("../../elsewhere", sandbox.path("base/tosa-int/linked")).unwrap();
    sandbox.run_with("test n:2", &[BASE]).exits(0);
    sandbox.run("collate verify base").exits(0).says("3 case(s)");
}

#[test]
fn a_tree_without_descriptions_is_indexed_too() {
    let sandbox = Sandbox::empty();
    sandbox.write("base/tosa-fp/test_add[a b]/out.tosa", GRAPH).write("base/tosa-fp/test_add[a b]/deep/log.txt", "abc");
    let index = sandbox.run("collate index base --json").json();
    let log = serde_json::json!({"path": "deep/log.txt", "size": 3, "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"});
    assert_eq!([&index["cases"][0]["case"], &index["cases"][0]["profile"]], ["tosa-fp/test_add[a b]", "tosa-fp"]);
    assert_eq!((&index["format"], &index["cases"][0]["files"][0]), (&1.into(), &log));
    sandbox.write("base/index.json", "mine").run("collate index base").exits(2).says("not an index");
}

/// Replays `base` on a script that stands in for the reference model.
fn replay_on(sandbox: &Sandbox, model: &str) -> Outcome {
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    sandbox.write_script("bin/tosa_reference_model", model).run_with("collate verify base --replay", &[("PATH", &path)])
}

/// How the real model ends on an illegal graph, and on one whose sum overflows.
const ERROR: &str = "echo 'Graph result: ERROR.' >&2; exit 2";
const UNPREDICTABLE: &str = "echo 'Graph result: UNPREDICTABLE.' >&2; exit 1";

/// A tree without an index, whose one case has this description.
fn one_case(name: &str, description: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write(&format!("{CASE}/{name}"), description).write(&format!("{CASE}/g.tosa"), GRAPH);
    sandbox.write(&format!("{CASE}/x.npy"), crate::compare::floats(&[1.0]));
    sandbox
}

#[test]
fn only_the_models_own_verdict_is_an_expected_failure() {
    let sandbox = one_case("desc.json", &DESCRIPTION.replace('}', r#", "expected_failure": true}"#));
    replay_on(&sandbox, ERROR).exits(0).says("1 of them replayed");
    replay_on(&sandbox, "true").exits(1).says("accepts it");
    replay_on(&sandbox, UNPREDICTABLE).exits(1).says("not with the expected `Graph result: ERROR`");
    for (model, ending) in [("surely-absent", "127"), ("kill -SEGV $$", "SIGSEGV"), ("exit 1", "1"), ("if", "2")] {
        replay_on(&sandbox, model).exits(1).says("gave no verdict").says(&format!("{ending})"));
    }
    let keys = r#", "expected_failure": true, "expected_return_code": 1}"#;
    let sandbox = one_case("desc.json", &DESCRIPTION.replace('}', keys));
    replay_on(&sandbox, UNPREDICTABLE).exits(0).says("1 of them replayed");
    replay_on(&sandbox, ERROR).exits(1).says("not with the expected `Graph result: UNPREDICTABLE`");
}

#[test]
fn a_description_with_a_suffix_is_verified_and_replayed() {
    let sandbox = one_case("desc_tag0.json", DESCRIPTION);
    sandbox.write(&format!("{CASE}/desc_tag1.json"), DESCRIPTION.replace("y.npy", "z.npy"));
    sandbox.write(&format!("{CASE}/description.json"), "{}");
    replay_on(&sandbox, "cp x.npy $(grep -o '[yz].npy' $2)").exits(0).says("2 of them replayed");
    replay_on(&sandbox, "cp x.npy y.npy").exits(1).says("desc_tag1.json: z.npy: the reference model did not write it");
    std::fs::remove_file(sandbox.path(format!("{CASE}/x.npy"))).unwrap();
    sandbox.run("collate verify base").exits(1).says("desc_tag0.json: it names x.npy, which is absent");
}

#[test]
fn an_input_without_a_file_is_named() {
    let sandbox = one_case("desc.json", &DESCRIPTION.replace("x.npy", ""));
    sandbox.run("collate verify base").exits(1).says("it names no file for the input `x`").never_says("outside");
}

#[test]
fn replay_holds_stored_outputs_to_the_models() {
    let sandbox = collated();
    let replay = |model: &str| replay_on(&sandbox, model);
    replay("cp x.npy y.npy").exits(0).says("2 of them replayed");
    replay(&format!("echo illegal graph; {ERROR}")).exits(1).says("rejects it").says("illegal graph");
    replay("true").exits(1).says("did not write it");
    sandbox.write("other.npy", crate::compare::floats(&[2.0]));
    replay("cp \"${0%/*}/../other.npy\" y.npy").exits(1).says("y.npy: 1 of 1 elements differ");
}

#[test]
fn replay_reads_untyped_outputs_of_two_bytes_as_bfloat16() {
    let sandbox = one_case("desc.json", DESCRIPTION);
    let bfloat = |bits: u16| crate::compare::npy("<V2", "1,", &bits.to_le_bytes());
    sandbox.write(&format!("{CASE}/y.npy"), bfloat(0x3f80)).write("one.npy", bfloat(0x3f80));
    sandbox.write("two.npy", bfloat(0x4000));
    replay_on(&sandbox, "cp \"${0%/*}/../one.npy\" y.npy").exits(0).says("1 of them replayed");
    replay_on(&sandbox, "cp \"${0%/*}/../two.npy\" y.npy").exits(1).says("1.0, but the reference has 2.0");
}

#[test]
fn equal_trees_pack_into_equal_archives() {
    let archives = [collated(), collated()].map(|sandbox| {
        sandbox.run("collate pack base").exits(0);
        let tar = "mkdir unpacked && tar -xzf base.tar.gz -C unpacked";
        assert!(
            std::process::Command::new("sh").args(["-c", tar]).current_dir(&sandbox.root).status().unwrap().success()
        );
        sandbox.run("collate verify unpacked").exits(0).never_says("no index");
        sandbox.write(&format!("{CASE}/x.npy"), "").run("collate pack base").exits(1).says("x.npy: it is empty");
        std::fs::read(sandbox.path("base.tar.gz")).unwrap()
    });
    assert_eq!(archives[0], archives[1]);
}

#[test]
fn a_replay_of_nothing_fails() {
    let sandbox = Sandbox::empty();
    sandbox.write("base/tosa-int/TestAdd/add/notes.txt", "no description");
    sandbox.run("collate verify base").exits(0);
    sandbox.run("collate verify base --replay").exits(1).says("none was replayed");
}
