//! Shards, merged by hand and run by Slurm.

use std::process::Command;

use crate::sandbox::{Outcome, Sandbox, send_signal, wait_until};

const SUITE: &str = r#"
    [[test]]
    name = "plain"
    params = { a = [0, 1, 2, 3, 77], b = [1, 2, 3, 4] }
    script = 'exit $XTASK_PARAM_A'
    expect = { exit = [0, 1, 2], skip_exit = 77 }
    [[test]]
    name = "serial"
    serial = true
    params.n = [1, 2, 3]
    run = "true"
    [[test]]
    name = "compared"
    run = "cp out.npy %{tmp}"
    compare.against = "reference"
"#;

fn project(more: &str) -> Sandbox {
    let sandbox = Sandbox::project("target = { reference = {}, simd = {}, npu = {} }", &format!("{SUITE}{more}"));
    sandbox.write("tests/out.npy", crate::compare::floats(&[1.0]));
    sandbox
}

fn verdicts(outcome: &Outcome) -> Vec<String> {
    outcome.cases().iter().map(|case| format!("{} {}", case["id"], case["status"])).collect()
}

#[test]
fn shards_are_complete_disjoint_stable_and_keep_groups_together() {
    let (sandbox, grown) = (project(""), project("[[test]]\nname = 'added'\nrun = 'true'"));
    let mut all = sandbox.run("list --json").ids();
    all.sort();
    for count in 1..=5 {
        let share = |sandbox: &Sandbox, index| sandbox.run(&format!("list --json --shard {index}/{count}")).ids();
        let shards: Vec<Vec<String>> = (1..=count).map(|index| share(&sandbox, index)).collect();
        let mut joined = shards.concat();
        joined.sort();
        assert_eq!(joined, all);
        for group in ["serial", "compared"] {
            assert_eq!(shards.iter().filter(|ids| ids.iter().any(|id| id.starts_with(group))).count(), 1);
        }
        assert!(share(&grown, 1).starts_with(&shards[0]));
    }
    sandbox.run("test --shard 0/2").exits(2);
    sandbox.run("test serial --shard 9999/10000").exits(0);
}

#[test]
fn timings_balance_the_shards() {
    let sandbox = project("");
    let mut results = sandbox.run("test --json plain").json();
    results["cases"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .enumerate()
        .for_each(|(index, case)| case["seconds"] = if index == 7 { 19.5 } else { 1.0 }.into());
    sandbox.write("timings.json", results.to_string());
    assert_eq!(
        [1, 2].map(|index| sandbox
            .run(&format!("list --json plain --timings timings.json --shard {index}/2"))
            .ids()
            .len()),
        [1, 19]
    );
}

#[test]
fn merged_shards_equal_a_local_run_and_a_wrong_set_is_noticed() {
    let sandbox = project("");
    (1..=3).for_each(|index| drop(sandbox.run(&format!("test --shard {index}/4 --run-dir {index}"))));
    sandbox.write("4", sandbox.run("test --shard 4/4 --json").stdout);
    assert_eq!(verdicts(&sandbox.run("report --json 3 1 4 2")), verdicts(&sandbox.run("test --json")));
    sandbox.run("report 1 2 4").exits(1).says("shard 3/4 is missing");
    sandbox.run("report 1 2 3 3 4").exits(1).says("shard 3/4 is repeated");
    sandbox.run("test plain --shard 1/4 --run-dir 1");
    sandbox.run("report 1 2 3 4").says("different plans");
    sandbox.run("test --run-dir tests").exits(2).says("files that no run wrote");
}

/// Stops the daemons even when an assertion fails.
struct Cluster(tempfile::TempDir, String);

impl Cluster {
    fn script(action: &str, folder: &tempfile::TempDir) -> Outcome {
        Outcome::of(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/slurm")).arg(action).arg(folder.path()))
    }

    fn start() -> Cluster {
        let folder = tempfile::tempdir().unwrap();
        let configuration = Cluster::script("start", &folder).exits(0).stdout.trim().to_owned();
        Cluster(folder, configuration)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        Cluster::script("stop", &self.0);
    }
}

#[test]
#[ignore = "needs root, and Debian's slurmd, slurmctld, slurm-client and munge"]
fn slurm_gives_the_local_verdicts_also_after_a_task_is_killed() {
    let cluster = Cluster::start();
    let on_cluster = |sandbox: &Sandbox, line: &str| {
        sandbox.run_with(line, &[("SLURM_CONF", &cluster.1), ("SQUEUE_NAMES", "other"), ("SBATCH_WAIT", "1")])
    };
    let killer = |condition: &str| {
        format!(
            "[[test]]\nname = 'killer'\nscript = 'if [ -n \"$SLURM_JOB_ID\" ] && {condition}; then kill -9 $PPID; fi'"
        )
    };
    let sandbox = project(&killer("mkdir once"));
    let outcome = on_cluster(&sandbox, "test --json --slurm 3 --slurm-time 5");
    assert_eq!(verdicts(outcome.says("Resubmitted").never_says("Waiting")), verdicts(&sandbox.run("test --json")));

    let outcome = on_cluster(&project(&killer("true")), "test --json killer --slurm 1");
    assert!(outcome.exits(1).has(&["killer error"]).reason("killer").contains("died twice"));
    on_cluster(&sandbox, "test --slurm 2 --slurm-partition nowhere").exits(4).says("sbatch refused");

    let sandbox = Sandbox::project(
        "",
        "[[test]]\nname = 'a'\nscript = 'echo $XTASK_FIXTURE_F > started; sleep 600'\n[fixture.f]\nrun = 'true'\nteardown = 'touch \"%{here}/torn-down\"'",
    );
    let mut command = sandbox.command("test --slurm 1");
    let submitted = command
        .env("SLURM_CONF", &cluster.1)
        .env("SCANCEL_NAME", "other")
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    sandbox.wait_for("tests/started");
    send_signal(&submitted, "INT");
    Outcome::of_child(submitted).exits(130);
    wait_until("the job has left the queue", || {
        Outcome::of(Command::new("squeue").arg("-h").env("SLURM_CONF", &cluster.1)).stdout.is_empty()
    });
    assert!(sandbox.path("tests/torn-down").exists());
}
