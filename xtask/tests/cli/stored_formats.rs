//! What users have stored must open in every later release. The files of `tests/format_N` are never edited.

use crate::audit::shell;
use crate::sandbox::Sandbox;

fn copy_of(sample: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    shell(&sandbox, &format!("cp -r '{}/tests/{sample}/.' .", env!("CARGO_MANIFEST_DIR")));
    sandbox
}

fn format_1() -> Sandbox {
    copy_of("format_1")
}

const VERDICTS: [&str; 4] = [
    "tests/ops::add_INT[cpu,dtype:i8] passed",
    "tests/ops::add_INT[npu,dtype:i8] failed",
    "tests/ops::known xfailed",
    "tests/ops::quick skipped",
];

#[test]
fn a_project_of_format_1_gives_the_results_that_were_stored_for_it() {
    let sandbox = format_1();
    for line in ["test --json", "report --json results.json", "report --json results.jsonl"] {
        let outcome = crate::dist::run(&sandbox, line);
        outcome.exits(1).has(&VERDICTS).says("no line contains `lanes 1`");
        assert!(outcome.json()["problems"][0].as_str().unwrap().contains("teardown"), "{line}");
    }
}

#[test]
fn coverage_and_a_map_of_format_1_open() {
    let sandbox = copy_of("format_1_coverage");
    sandbox.run("report run --coverage=lcov.info").exits(0).says("Untested ops.c:4 in add").says("87.5% of the lines");
    assert_eq!(sandbox.read("lcov.info"), sandbox.read("run/lcov.info"));
    // The compiler may be another than the map's, which affects every case. A function's edit must still be told apart.
    sandbox.write("ops.c", sandbox.read("ops.c").replace("x * 2", "2 * x"));
    let listed = crate::dist::run(&sandbox, "list --affected=run --json");
    let reasons =
        |id: &str| listed.exits(0).cases().iter().find(|it| it["id"] == id).map(|it| it["affected_by"].to_string());
    assert!(reasons("tests/ops::op[op:mul]").unwrap().contains("mul in ops.c changed"));
    assert!(!reasons("tests/ops::op[op:add]").unwrap_or_default().contains("ops.c"));
}

#[test]
fn a_collated_tree_and_a_bundle_of_format_1_verify() {
    let sandbox = format_1();
    shell(&sandbox, "mkdir collated; tar -xzf collated.tar.gz -C collated");
    sandbox.run("collate verify collated").exits(0).says("2 case(s)").never_says("no index");
    let manifest = sandbox.run("dist --json --verify ops-1.0-x86_64-linux.tar.gz").exits(0).json();
    assert_eq!(manifest["libraries"][0]["exports"], serde_json::json!(["answer"]));
}

#[test]
fn known_files_of_format_1_give_the_stored_verdicts_and_update_as_they_did() {
    let sandbox = copy_of("format_1_known");
    let verdicts = [
        "tests/ops::op[npu,name:add] passed",
        "tests/ops::op[npu,name:cast] xfailed",
        "tests/ops::op[npu,name:conv] failed",
        "tests/ops::op[npu,name:huge] skipped",
        "tests/ops::op[npu,name:mean] xpassed",
        "tests/ops::op[npu,name:pool_avg] xfailed",
        "tests/ops::op[npu,name:pool_max] passed",
        "tests/ops::op[npu,name:segv] xfailed",
        "tests/ops::a*b xfailed",
    ];
    for line in ["test --json", "report --json results.jsonl"] {
        sandbox.run(line).exits(1).has(&verdicts).never_says("warning");
    }
    sandbox.run("report results.jsonl --update-known").exits(0);
    assert_eq!(sandbox.read("known/npu.toml"), sandbox.read("npu.updated.toml"));
}

#[test]
fn golden_files_known_values_and_measured_results_of_format_1_give_the_stored_figures() {
    let sandbox = copy_of("format_1_numbers");
    for line in ["test --json", "report --json results.jsonl"] {
        let outcome = sandbox.run(line);
        outcome.exits(1).says("5 passed, 1 failed").never_says("warning");
        assert_eq!(outcome.case("tests/numbers::layers[npu]")["first_divergence"], "b.bin");
        assert_eq!(outcome.case("tests/numbers::golden")["tensors"][0]["max_abs"], 0.0);
        assert_eq!(outcome.case("tests/numbers::size[npu]")["metrics"]["sram_kib"]["reference"], 4.45);
        assert_eq!(
            outcome.case("tests/numbers::latency[npu]")["metrics"]["ms"]["interval"],
            serde_json::json!([0.8, 0.8])
        );
    }
}

#[test]
fn shards_entries_without_causes_and_a_bundle_of_format_1_open_whole() {
    let sandbox = copy_of("format_1_shards");
    let verdicts = [
        "tests/ops::loads[npu] passed",
        "tests/ops::ends[with:0] passed",
        "tests/ops::ends[with:1] xfailed",
        "tests/ops::ends[with:77] skipped",
        "tests/ops::ends[with:ABRT] xfailed",
    ];
    for line in ["test --json", "report --json shard-1.jsonl shard-2.json"] {
        crate::dist::run(&sandbox, line).exits(0).has(&verdicts).never_says("warning");
    }
    sandbox.write("merged.json", &sandbox.run("report --json shard-1.jsonl shard-2.json").stdout);
    sandbox.run("report --diff failing.json merged.json").exits(0).says("now passes tests/ops::ends[with:1]");
    sandbox.run("dist --verify ops-2.0-x86_64-linux.tar.gz").exits(0);

    let stored = sandbox.read("known/@none.toml");
    sandbox.run("report --update-known").exits(0).says("change no known file");
    sandbox.write("known/@none.toml", "").run("report failing.json --update-known").exits(0);
    assert_eq!(sandbox.read("known/@none.toml"), stored);
}

const WHEEL: &str = "ops-1.0-py3-none-manylinux1_x86_64.manylinux_2_5_x86_64.whl";
const PLUGIN: &str = "answer-1.0-x86_64-linux.tar.gz";

#[test]
fn a_wheel_and_a_plugins_bundle_of_format_1_verify() {
    let sandbox = copy_of("format_1_wheel");
    let wheel = sandbox.run(&format!("dist --json --verify {WHEEL}")).exits(0).json();
    assert_eq!([&wheel["backend"], &wheel["wheel"], &wheel["libraries"][0]["exports"][0]], ["ops", WHEEL, "answer"]);
    let plugin = sandbox.run(&format!("dist --json --verify {PLUGIN}")).exits(0).json();
    assert_eq!([&plugin["name"], &plugin["backend"], &plugin["cmake_target"]], ["answer", "tree", "answer"]);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "their libraries are for x86-64")]
fn a_wheel_and_a_plugins_bundle_of_format_1_pass_their_tests() {
    let line = format!("test --bundle {WHEEL} --bundle {PLUGIN}");
    crate::packages::run(&copy_of("format_1_wheel"), &line).exits(0).says("2 passed");
}

#[test]
fn a_ledger_of_format_1_gives_its_history() {
    let sandbox = copy_of("format_1_ledger");
    shell(&sandbox, "mkdir -p target/xtask; mv ledger target/xtask");
    let outcome = sandbox.run("report --history");
    outcome
        .exits(0)
        .never_says("warning")
        .says("debug on lab: 4 runs of 3 commits")
        .says("release --problem-level=3 on board");
    outcome.says("FAILING tests/ops::conv\n            .xx+.\n").says("passes with uncommitted changes");
    outcome.says("flaked in 1 of 4 attempts (25%)").says("KNOWN tests/ops::known").says("from 10 to 12 (+20.0%)");
    sandbox.run("report --history results.json").exits(0).says("debug on lab: 1 run(s)").says("1 of 2 attempts");
}

#[test]
fn results_without_a_run_have_a_history_of_their_own() {
    let outcome = format_1().run("report --history results.json results.jsonl");
    outcome.exits(0).says("name no machine").says("FAILING tests/ops::add_INT[npu,dtype:i8]\n            xx\n");
}
