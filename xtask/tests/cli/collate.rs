use std::path::Path;

use crate::sandbox::Sandbox;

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
}
