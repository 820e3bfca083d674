//! What a real cluster has and the one on loopback lacks, with stand-ins for Slurm's commands.

use std::process::Stdio;

use crate::sandbox::{Outcome, Sandbox, send_signal, wait_until};
use crate::tools::path_with_cmake;

const SUITE: &str = "[[test]]\nname = 't'\nparams.n = [1, 2, 3, 4, 5, 6]\n";
/// Runs the job's script as that task.
const TASK: &str = r#"script=${@: -1}; task() { ON_NODE=1 SLURM_ARRAY_TASK_ID=$1 sh "$script"; }"#;

fn cluster(manifest: &str, test: &str, sbatch: &str, squeue: &str) -> Sandbox {
    let sandbox = Sandbox::project(manifest, &format!("{SUITE}{test}"));
    sandbox.write_script("bin/sbatch", &format!("{TASK}\n{sbatch}")).write_script("bin/squeue", squeue);
    sandbox.write_script("bin/scancel", r#"echo "$SCANCEL_STATE$*" > cancelled"#);
    sandbox
}

fn start(sandbox: &Sandbox, line: &str) -> std::process::Child {
    let mut command = sandbox.command(line);
    command.env("PATH", format!("{}:{}", sandbox.path("bin").display(), path_with_cmake()));
    command.envs([("SQUEUE_PARTITION", "other"), ("SCANCEL_STATE", "PENDING")]);
    let errors = std::fs::File::create(sandbox.path("errors")).unwrap();
    command.stdout(Stdio::piped()).stderr(errors).spawn().unwrap()
}

#[test]
fn shards_take_builds_as_they_are_and_one_builds_what_the_submitter_cannot() {
    let manifest = r#"
        platform.other.toolchain = "toolchain.cmake"
        backend.plain.source = "source"
        backend.for_gpu.source = "source"
        backend.with_sdk = { source = "source", requires = "env(ON_NODE)" }
        target.plain.backend = "plain"
        target.cross = { backend = "plain", platform = "other" }
        target.for_gpu = { backend = "for_gpu", requires = "env(ON_NODE)" }
        target.with_sdk.backend = "with_sdk"
    "#;
    let test = "targets = ['plain', 'cross', 'for_gpu', 'with_sdk']\nrun = 'true'";
    let sandbox = cluster(manifest, test, "task 1 & task 2 & task 3; wait; echo 77", "");
    let always = r#"add_custom_target(note ALL sh "${CMAKE_SOURCE_DIR}/note.sh" VERBATIM)"#;
    sandbox
        .write("source/CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n{always}\n"));
    sandbox.write("source/note.sh", r#"echo "${PWD##*/backends/} ${ON_NODE:-0}" >> "${0%/*}/../builds""#);
    sandbox.write("toolchain.cmake", "");
    let outcome = Outcome::of_child(start(&sandbox, "test --json --slurm 3"));
    assert_eq!(outcome.json()["summary"]["passed"], 24, "{}", sandbox.read("errors"));
    let builds = sandbox.read("builds");
    let on_nodes: Vec<&str> = builds.lines().filter(|line| line.ends_with('1')).collect();
    assert_eq!((builds.lines().count(), on_nodes), (4, vec!["debug/with_sdk/build 1"]), "{builds}");
}

#[test]
fn nodes_judge_by_the_known_files_and_their_results_update_them() {
    let sandbox = cluster("known = 'known'", "script = '[ $XTASK_PARAM_N -gt 2 ]'", "task 1; task 2; echo 77", "");
    crate::known::know(&sandbox, "@none", &[("t[n:1]", "failed"), ("t[n:3]", "failed"), ("t[n:4]", "skipped")]);
    let run = || Outcome::of_child(start(&sandbox, "test --slurm 2"));
    run().exits(1).says("1 new failure(s)").says("1 new pass(es)").says("3 passed, 2 failed, 1 skipped");
    sandbox.run("report --update-known").exits(0).says("1 added, 0 changed, 1 removed");
    run().exits(0);
}

#[test]
fn the_nodes_coverage_and_maps_are_merged() {
    let test = "run = '%{exe.host} %{param.n}'\ninputs = []";
    let sandbox = cluster("backend.b.source = '.'\ncoverage.min = 100", test, "task 1 & task 2; wait; echo 77", "");
    let functions: String = (1..=6).map(|n| format!("int f{n}(void) {{\n    return 0;\n}}\n")).collect();
    let main = "int main(int n, char **words) { return (int (*[])(void)){f1, f2, f3, f4, f5, f6}[*words[1] - '1'](); }";
    sandbox.write("CMakeLists.txt", format!("{}add_executable(host host.c)", crate::build::C_PROJECT));
    sandbox.write("host.c", functions + main);
    Outcome::of_child(start(&sandbox, "test --coverage --slurm 2")).exits(0).says("100.0% of the lines");
    crate::coverage::edit(&sandbox, "host.c", "return 0", "return 1");
    crate::dist::run(&sandbox, "test --affected --json").exits(1).has(&["t[n:1] failed"]).says("5 deselected");
}

#[test]
fn found_cases_come_back_from_their_nodes() {
    let test =
        "cases_from = 'tap'\nscript = 'echo 1..2; echo ok a; [ $XTASK_PARAM_N = 2 ] && printf \"not \"; echo ok b'";
    let sandbox = cluster("", test, "task 1; task 2; echo 77", "");
    let outcome = Outcome::of_child(start(&sandbox, "test --json --slurm 2"));
    assert_eq!(outcome.exits(1).cases().len(), 18);
    assert_eq!(outcome.json()["summary"]["failed"], 1);
    assert_eq!(outcome.case("t[n:2]::b")["status"], "failed");
}

#[test]
fn results_that_show_late_and_out_of_order_are_awaited() {
    let hide = r#"task 1; cd "${script%.sh}-shard-1"; mv results.jsonl all; head -n 3 all > results.jsonl; cd -
                  echo "${script%.sh}-shard-1" > folder; echo 77"#;
    let sandbox = cluster("", "script = '[ $XTASK_PARAM_N != 5 ]'", hide, "");
    let child = start(&sandbox, "test --json --slurm 1 -j1");
    wait_until("the job has left the queue", || sandbox.read("errors").contains("Waiting"));
    let folder = sandbox.path(sandbox.read("folder").trim());
    std::fs::rename(folder.join("all"), folder.join("results.jsonl")).unwrap();
    let summary = Outcome::of_child(child).exits(1).json()["summary"].clone();
    assert!(summary["passed"] == 5 && summary["failed"] == 1, "{summary}");
    assert!(!sandbox.read("errors").contains("Resubmitted"));
}

#[test]
fn a_shard_that_is_known_to_have_died_is_not_awaited() {
    for (sbatch, squeue) in [("task 1; echo 77", ""), ("echo 77", "echo 77_1 NODE_FAIL")] {
        let sandbox = cluster("", "script = 'kill -9 $PPID'", sbatch, squeue);
        let outcome = Outcome::of_child(start(&sandbox, "test --json --slurm 1 n:1"));
        assert!(outcome.exits(1).reason("t[n:1]").contains("died twice"));
        assert!(!sandbox.read("errors").contains("Waiting"));
    }
}

#[test]
fn a_job_is_followed_and_cancelled_on_its_own_cluster_whatever_the_variables_say() {
    let squeue = r#"echo "$SQUEUE_PARTITION$*" > asked; echo 77_1 RUNNING"#;
    let sandbox = cluster("", "run = 'true'", "echo '77;npu'", squeue);
    let child = start(&sandbox, "test --slurm 1 --slurm-args=--clusters=cpu,npu");
    let asked = sandbox.wait_for("asked");
    assert!(asked.starts_with("--") && asked.ends_with("--jobs 77 --clusters=npu\n"), "{asked}");
    send_signal(&child, "TERM");
    Outcome::of_child(child);
    assert_eq!(sandbox.read("cancelled"), "--clusters=npu 77\n");
}
