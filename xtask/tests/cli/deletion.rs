//! What pruning and `clean` must leave alone.

use std::process::Command;

use crate::sandbox::{Outcome, Sandbox};

#[test]
#[ignore = "needs the right to mount"]
fn a_data_set_that_a_case_left_mounted_survives_pruning_and_clean() {
    let suite = r#"
        [[test]]
        name = "mounts"
        script = 'mkdir -p "$XTASK_TMP/a/m"; mount --bind "$XTASK_ROOT/data" "$XTASK_TMP/a/m"; echo "$XTASK_TMP/a/m" >../mounted'
        [[test]]
        name = "other"
        run = "true"
    "#;
    let sandbox = Sandbox::project("", suite);
    sandbox.write("data/deep/precious", "").run("test mounts").exits(0);
    let codes: Vec<i32> = (0..11).map(|_| sandbox.run("test other").code).collect();
    let cleaned = sandbox.run("clean");
    Outcome::of(Command::new("umount").arg(sandbox.read("mounted").trim_end())).exits(0);

    assert_eq!(codes, [0; 11]);
    assert!(sandbox.path("data/deep/precious").exists());
    cleaned.exits(2).says("a/m: something is mounted there");
    // The run is still known as ours.
    sandbox.run("clean").exits(0);
    assert!(!sandbox.path("target/xtask/runs").exists());
}

#[test]
fn clean_all_leaves_nothing_of_an_installation() {
    let sandbox = Sandbox::project("[sdk.kit]\npip = ['--no-index', './absent']", "");
    sandbox.run("setup kit").exits(4).says("venv-logs");
    sandbox.run("clean --all").exits(0);
    let left: Vec<_> = sandbox.path("target/xtask").read_dir().unwrap().map(|it| it.unwrap().file_name()).collect();
    assert_eq!(left, [".gitignore"]);
}
