//! CTest's `RESOURCE_GROUPS`: the same verdicts and variables as under `ctest`, and no slot is given out twice.

use std::process::Command;

use fastrand::Rng;

use crate::sandbox::{Outcome, Sandbox, WATCH_FOR_COMPANY, await_file};
use crate::tools::{path_with_cmake, program};

const SUITE: &str = "[[test]]\nname = 'c'\nctest = 'p'\nargs = ['--resource-spec-file', '%{root}/spec.json']\n";
const DEFAULT_SEEDS: u64 = 3;

/// `t(NAME GROUPS …)` adds a test that runs `test.sh NAME` in the project's root.
fn project(body: &str, script: &str, kinds: &str) -> Sandbox {
    let sandbox = Sandbox::project("backend.p.source = 'p'", SUITE);
    let head = r#"
        cmake_minimum_required(VERSION 3.20)
        project(p NONE)
        enable_testing()
        function(t name groups)
          add_test(NAME ${name} COMMAND bash test.sh ${name} WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}/..")
          set_tests_properties(${name} PROPERTIES RESOURCE_GROUPS "${groups}" ${ARGN})
        endfunction()
    "#;
    sandbox.write("p/CMakeLists.txt", [head, body].concat()).write("test.sh", script);
    sandbox.write("spec.json", format!(r#"{{"version": {{"major": 1, "minor": 0}}, "local": [{{{kinds}}}]}}"#));
    sandbox
}

fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    sandbox.run_with(line, &[("PATH", &path_with_cmake())])
}

fn random_groups(random: &mut Rng) -> String {
    let mut groups = Vec::new();
    for _ in 0..random.usize(..4) {
        let mut parts = Vec::from_iter(random.bool().then(|| random.usize(1..3).to_string()));
        for _ in 0..random.usize(1..3) {
            let kind = if random.u8(..30) == 0 { "absent" } else { ["gpus", "gpus", "npu_2"][random.usize(..3)] };
            parts.push(format!("{kind}:{}", random.usize(..4)));
        }
        groups.push(parts.join(","));
    }
    groups.join(";")
}

#[test]
fn generated_tests_get_the_verdicts_and_the_variables_that_ctest_gives() {
    let seeds = std::env::var("XTASK_TEST_SEEDS").map_or(DEFAULT_SEEDS, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let mut units = |ids: &[&str]| {
            Vec::from_iter(ids.iter().map(|id| format!(r#"{{"id": "{id}", "slots": {}}}"#, random.usize(1..7))))
                .join(",")
        };
        let (gpus, npus) = (units(&["2", "10", "1"]), units(&["b", "a"]));
        let kinds = format!(r#""gpus": [{gpus}], "npu_2": [{npus}, {{"id": "c"}}], "Note": "not a kind""#);
        let mut body = if seed % 3 == 1 { "set(CTEST_RESOURCE_ERROR_ACTION SKIP)\n" } else { "" }.to_owned();
        for test in 0..30 {
            let more = random.choice(["", "", "RESOURCE_ERROR_ACTION SKIP", "RESOURCE_ERROR_ACTION FAIL"]).unwrap();
            body += &format!("t(t{test} \"{}\" {more})\n", random_groups(&mut random));
        }
        let sandbox = project(&body, "env | grep ^CTEST_RESOURCE | sort | tee $1.seen", &kinds);
        let ours = run(&sandbox, "test --json -j1");
        ours.never_says("warning");

        let mut ctest = Command::new(program("ctest"));
        ctest.arg("--resource-spec-file").arg(sandbox.path("spec.json"));
        let theirs = Outcome::of(ctest.current_dir(sandbox.path("target/xtask/backends/debug/p/build")));
        for test in 0..30 {
            let id = format!("c::t{test}");
            let line = theirs.stdout.lines().find(|line| line.contains(&format!(": t{test} ."))).unwrap();
            let verdicts = [("Passed", "passed"), ("Skipped", "skipped"), ("Not Run", "error")];
            let (_, status) = verdicts.into_iter().find(|(word, _)| line.contains(word)).unwrap();
            assert_eq!(ours.case(&id)["status"], status, "seed {seed}: {line}");
            if status == "passed" {
                assert_eq!(ours.log(&id), sandbox.read(format!("t{test}.seen")), "seed {seed}: {line}");
            } else {
                assert!(ours.reason(&id).starts_with("insufficient resources: it needs"));
            }
        }
    }
}

#[test]
fn tests_run_together_as_far_as_the_slots_go_also_across_suites() {
    let meet = format!("echo $CTEST_RESOURCE_GROUP_0_GPUS; touch $1; for t in a b c; do {}; done", await_file("$t"));
    let kinds = r#""gpus": [{"id": "0", "slots": 2}, {"id": "1"}]"#;
    let sandbox = project("t(a gpus:1)\nt(b gpus:1)\nt(c gpus:1)", &meet, kinds);
    let outcome = run(&sandbox, "test --json -j4");
    let mut got = ["c::a", "c::b", "c::c"].map(|id| outcome.exits(0).log(id));
    got.sort();
    assert_eq!(got, ["id:0,slots:1\n", "id:0,slots:1\n", "id:1,slots:1\n"]);

    let sandbox = project("t(a gpus:2)", WATCH_FOR_COMPANY, kinds);
    sandbox.write("tests/other.test.toml", SUITE);
    run(&sandbox, "test -j4").exits(0).says("2 passed");
}

#[test]
fn the_build_tree_may_name_the_file_and_a_bad_one_is_explained() {
    let body = "set(CTEST_RESOURCE_SPEC_FILE \"${CMAKE_SOURCE_DIR}/../spec.json\")\nt(a gpus:1)";
    let sandbox = project(body, "echo $CTEST_RESOURCE_GROUP_0_GPUS", r#""gpus": [{"id": "7"}]"#);
    sandbox.write("tests/s.test.toml", "[[test]]\nname = 'c'\nctest = 'p'");
    assert_eq!(run(&sandbox, "test --json").never_says("warning").log("c::a"), "id:7,slots:1\n");
    // CTest 3.20 refuses a byte order mark.
    sandbox.write("spec.json", format!("\u{feff}{}\r\n", sandbox.read("spec.json")));
    let marked = sandbox.run_with("test --json", &[("PATH", &crate::tools::path_with_pinned_cmake())]);
    assert_eq!(marked.never_says("warning").log("c::a"), "id:7,slots:1\n");

    sandbox.write("spec.json", sandbox.read("spec.json").replace('\u{feff}', ""));
    run(&sandbox, "test --json -- --resource-spec-file=absent.json").has(&["c error"]).says("build/absent.json");
    let version = r#""version": {"major": 1, "minor": 0}"#;
    for (text, why) in [
        ("{".to_owned(), "line 1 column 1"),
        ("[]".to_owned(), "it needs \"version\""),
        (format!("{{{version}}}"), "\"local\" must be an array"),
        (format!(r#"{{{version}, "local": [{{"gpus": [{{"id": 0}}]}}]}}"#), "needs an \"id\""),
        (format!(r#"{{{version}, "local": [{{"gpus": [{{"id": "0", "slots": -1}}]}}]}}"#), "a whole number"),
    ] {
        sandbox.write("spec.json", text);
        let reason = run(&sandbox, "test --json").has(&["c error"]).reason("c");
        assert!(reason.contains("spec.json") && reason.contains(why), "{reason}");
    }
}
