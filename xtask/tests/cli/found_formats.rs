//! `cases_from` on what the real programs write, with `prove` as the oracle for TAP.

use std::process::Command;

use fastrand::Rng;

use crate::found_cases::project;
use crate::sandbox::{Outcome, Sandbox};

const DEFAULT_SEEDS: u64 = 300;

/// A project whose test `t` runs this C++ program.
fn compiled(source: &str, libraries: &[&str], arguments: &str, keys: &str) -> Sandbox {
    let sandbox =
        Sandbox::project("known = 'known'", &format!("[[test]]\nname = 't'\nrun = './program {arguments}'\n{keys}"));
    sandbox.write("tests/program.cc", source);
    let mut compiler = Command::new("c++");
    Outcome::of(compiler.args(["program.cc", "-o", "program"]).args(libraries).current_dir(sandbox.path("tests")))
        .exits(0);
    sandbox
}

#[test]
#[ignore = "needs prove, from Debian's perl"]
fn generated_tap_is_green_exactly_when_prove_says_so() {
    const ENDINGS: [&str; 10] =
        ["", "", " - a", " b # SKIP c", " # TODO", " # todo x", r" \# TODO", " #5 # TODO", "#TODO", " # TODOS"];
    const OTHER_LINES: [&str; 8] = ["# note", "okay", " not ok", "", "loading", "1..2", "Bail out!", "pragma +other"];
    let sandbox = Sandbox::project(
        "",
        "[[test]]\nname = 't'\nrows_from.glob = '*.tap'\nrun = 'cat %{param.path}'\ncases_from = 'tap'",
    );
    let seeds = std::env::var("XTASK_TEST_SEEDS").map_or(DEFAULT_SEEDS, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let (mut random, mut lines) = (Rng::with_seed(seed), Vec::new());
        let count = random.usize(1..4);
        for place in 1..=count {
            let number =
                [String::new(), format!(" {}", place + usize::from(random.u8(..9) == 0))][random.usize(..2)].clone();
            lines.push(format!(
                "{}ok{number}{}",
                if random.u8(..4) == 0 { "not " } else { "" },
                random.choice(ENDINGS).unwrap()
            ));
            match random.u8(..8) {
                0 => lines.push("  ---\n  message: ok\n  ...".to_owned()),
                1 | 2 => lines.push(random.choice(OTHER_LINES).unwrap().to_owned()),
                _ => {}
            }
        }
        let place = [0, 0, lines.len(), lines.len(), random.usize(..lines.len())][random.usize(..5)];
        lines.insert(place, format!("1..{}", count + usize::from(random.u8(..9) == 0)));
        sandbox.write(&format!("tests/{seed}.tap"), format!("TAP version 13\n{}\n", lines.join("\n")));
    }
    // One Perl for all files, with the parser that `prove` uses and the test that its harness makes.
    let judge = r#"use TAP::Parser; for (@ARGV) { local $/; open my $f, '<', $_; my $p = TAP::Parser->new({tap => <$f>});
        my $bailed; while (my $r = $p->next) { $bailed ||= $r->is_bailout } print $p->has_problems || $bailed ? 1 : 0, "\n" }"#;
    let files = (0..seeds).map(|seed| format!("{seed}.tap"));
    let theirs = Outcome::of(Command::new("perl").args(["-e", judge]).args(files).current_dir(sandbox.path("tests")));
    assert_eq!(theirs.exits(0).stdout.lines().count() as u64, seeds);
    let cases = sandbox.run("test --json").cases();
    for (seed, is_red) in theirs.stdout.lines().enumerate() {
        let file = format!("{seed}.tap");
        let own =
            cases.iter().filter(|case| case["params"]["path"].as_str().unwrap().rsplit('/').next() == Some(&file));
        let statuses = Vec::from_iter(own.map(|case| case["status"].as_str().unwrap()));
        let has_failure = statuses.iter().any(|status| ["failed", "error"].contains(status));
        assert!(
            !statuses.is_empty() && has_failure == (is_red == "1"),
            "{statuses:?}\n{}",
            sandbox.read(format!("tests/{file}"))
        );
    }
}

#[test]
#[ignore = "needs Test::More, from Debian's perl"]
fn perls_own_subtests_and_diagnostics_are_read() {
    let program = r#"use Test::More; ok 1, "a # b"; subtest conv => sub { is 1, 2, "f16"; ok 1, "f32"; done_testing };
        TODO: { local $TODO = "later"; ok 0, "mul" } SKIP: { skip "no NPU", 1 } done_testing"#;
    let outcome = project(&format!("perl -e '{program}' 2>&1"), "").run("test --json");
    outcome.has(&[
        "t passed",
        "t::a # b passed",
        "t::conv::f16 failed",
        "t::conv::f32 passed",
        "t::conv failed",
        "t::mul xfailed",
        "t::4 skipped",
    ]);
    assert!(outcome.reason("t::conv::f16").contains("expected: '2'"));
}

#[test]
#[ignore = "needs Catch2 2, from Debian's catch2"]
fn catch2_is_read_through_junit() {
    let source = r#"#include <catch2/catch.hpp>
        TEST_CASE("adds <i8>") { CHECK(1 == 1); CHECK(2 == 2); }
        TEST_CASE("conv") { SECTION("3x3") { CHECK(1 == 2); CHECK(1 == 3); CHECK(1 == 4); } SECTION("1x1") { CHECK(true); } }
        TEST_CASE("throws") { throw std::runtime_error("bad shape"); }"#;
    let sandbox =
        compiled(source, &["-lCatch2WithMain"], "-r junit -o %{tmp}/o.xml %{args}", "cases_from.junit = 'o.xml'");
    let outcome = sandbox.run("test --json");
    outcome.has(&["t passed", "t::adds <i8> passed", "t::conv/3x3 failed", "t::conv/1x1 passed", "t::throws failed"]);
    assert!(outcome.log("t::throws").contains("bad shape") && outcome.reason("t::conv/3x3").starts_with("1 == 2"));
    sandbox.run("test --json -- nothing").has(&["t error"]);
}

#[test]
#[ignore = "needs doctest, from Debian's doctest-dev"]
fn doctest_is_read_through_junit() {
    let source = r#"#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
        #include <doctest/doctest.h>
        TEST_CASE("adds") { CHECK(1 == 1); CHECK(2 == 2); CHECK(3 == 3); CHECK(4 == 4); }
        TEST_CASE("conv") { CHECK(1 == 2); }
        TEST_CASE("dies") { if (getenv("DIES")) abort(); }"#;
    let sandbox = compiled(source, &[], "-r=junit -o=%{tmp}/o.xml %{args}", "cases_from.junit = 'o.xml'");
    let names = ["t passed", "t::program.cc::adds passed", "t::program.cc::conv failed", "t::program.cc::dies passed"];
    sandbox.run("test --json").has(&names);
    assert_eq!(sandbox.run_with("test --json", &[("DIES", "1")]).case("t")["status"], "crashed");
    sandbox.run("test --json -- -tc=nothing").has(&["t error"]);
}

#[test]
#[ignore = "needs Google Benchmark, from Debian's libbenchmark-dev"]
fn each_benchmark_is_a_case_with_metrics_in_nanoseconds() {
    let source = r#"#include <benchmark/benchmark.h>
        #include <cmath>
        #include <cstdlib>
        static void conv(benchmark::State& state) {
            for (auto _ : state) state.SetIterationTime(atof(getenv("SECONDS_EACH")) * state.range(0));
            state.counters["flops"] = 7;
            state.SetComplexityN(state.range(0));
            state.counters["ratio"] = NAN;
        }
        static void broken(benchmark::State& state) { state.SkipWithError("no NPU"); }
        int main(int count, char** words) {
            auto unit = atof(getenv("SECONDS_EACH")) < 1 ? benchmark::kMicrosecond : benchmark::kSecond;
            benchmark::RegisterBenchmark("conv", conv)->Arg(1)->Arg(2)->UseManualTime()->Iterations(1)->Unit(unit)->Complexity();
            benchmark::RegisterBenchmark("broken", broken);
            benchmark::Initialize(&count, words);
            benchmark::RunSpecifiedBenchmarks();
        }"#;
    let keys = "cases_from.benchmark = 'o.json'\nrounds = 2\nmetrics.real_time_ns.max_ratio = 1.1\n\
                [[test.case]]\nmatch = 'conv/2*'\nmetrics.flops.min = 7";
    let sandbox =
        compiled(source, &["-lbenchmark"], "--benchmark_out=%{tmp}/o.json --benchmark_repetitions=3 %{args}", keys);
    let run = |seconds, flags: &str| sandbox.run_with(&format!("test --json {flags}"), &[("SECONDS_EACH", seconds)]);
    let ids = ["t", "t::conv/1/iterations:1/manual_time", "t::conv/2/iterations:1/manual_time", "t::broken"];
    let statuses = |outcome: &Outcome| ids.map(|id| outcome.case(id)["status"].clone());
    let first = run("0.5", "");
    assert_eq!((statuses(&first), first.cases().len()), (["passed", "error", "error", "failed"].map(Into::into), 4));
    assert_eq!(first.case(ids[2])["metrics"]["real_time_ns"]["rounds"], serde_json::json!([1e9, 1e9]));
    sandbox.run("report --update-known=metrics").exits(0);
    assert_eq!(
        statuses(&run("0.5", "-- --benchmark_report_aggregates_only=true")),
        ["passed", "passed", "passed", "failed"]
    );
    assert_eq!(statuses(&run("2", "")), ["passed", "failed", "failed", "failed"]);
}

#[test]
fn a_row_is_held_to_the_same_row_on_another_target_or_in_a_known_file_whatever_its_unit() {
    let manifest = "known = 'known'\ntarget.old = {}\ntarget.new = {}";
    let run = "run = 'cp %{target}.json %{tmp}/o.json'";
    let by_pointer = "metrics.time = { json = { file = 'o.json', pointer = '/benchmarks/0/real_time' }";
    let suite = format!(
        "[[test]]\nname = 'rows'\n{run}\ncases_from.benchmark = 'o.json'\nrounds = 3\n\
         metrics.real_time_ns = {{ against = 'old', max_ratio = 1.1 }}\n\
         [[test]]\nname = 'pointer'\n{run}\n{by_pointer}, against = 'old', max_ratio = 1.1 }}\n\
         [[test]]\nname = 'stored'\n{run}\n{by_pointer}, max_ratio = 1.1 }}"
    );
    let sandbox = Sandbox::project(manifest, &suite);
    let write = |target: &str, fields: &str| {
        sandbox.write(&format!("tests/{target}.json"), format!(r#"{{"benchmarks": [{{"name": "conv", {fields}}}]}}"#));
    };
    write("old", r#""real_time": 900, "time_unit": "us""#);
    write("new", r#""real_time": 900, "time_unit": "us""#);
    sandbox.run("test").exits(1);
    sandbox.run("report --update-known=metrics").exits(0);
    for (fields, status) in [
        (r#""real_time": 5, "time_unit": "ms""#, "failed"),
        (r#""real_time": 800000, "time_unit": "ns""#, "passed"),
        (r#""real_time": 0, "time_unit": "us", "error_occurred": true"#, "failed"),
    ] {
        write("new", fields);
        let outcome = sandbox.run("test --json");
        assert_eq!(
            ["rows[new]::conv", "pointer[new]", "stored[new]"].map(|id| outcome.case(id)["status"].clone()),
            [status; 3]
        );
    }
}
