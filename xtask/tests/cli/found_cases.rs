//! `cases_from`: what a found case is, and what its program answers for.

use crate::sandbox::{Outcome, Sandbox, await_file, wait_until};

pub const OWN_FORMAT: &str = r"cases_from = { began = '^run (?<id>.*)', passed = '^PASS (?<id>.*)', failed = '^FAIL (?<id>\S*)', done = '^done (?<total>\d+)' }";

/// The test `t`, whose script prints TAP unless `keys` name another format.
pub fn suite(script: &str, keys: &str) -> String {
    let format = if keys.contains("cases_from") { "" } else { "cases_from = 'tap'" };
    format!("[[test]]\nname = 't'\nscript = '''\n{script}\n'''\n{format}\n{keys}")
}

pub fn project(script: &str, keys: &str) -> Sandbox {
    Sandbox::project("known = 'known'", &suite(script, keys))
}

fn run(script: &str, keys: &str) -> Outcome {
    project(script, keys).run("test --json")
}

#[test]
fn each_result_is_a_case_with_its_part_of_the_log() {
    let script = "echo 1..5; echo about a; echo ok 1 - a; echo about b; echo not ok 2 - b; echo '# off by one'
                  echo about the next; echo 'ok 3 - c # SKIP no NPU'; echo 'not ok 4 - d # TODO'; echo ok 5 - a; exit 1";
    let sandbox = project(script, "");
    let outcome = sandbox.run("test --json --junit j.xml");
    outcome.exits(1).has(&["t passed", "t::a passed", "t::b failed", "t::c skipped", "t::d xfailed", "t::a#2 passed"]);
    assert_eq!(outcome.log("t::a"), "about a\nok 1 - a\n");
    assert_eq!(outcome.log("t::b"), "about b\nnot ok 2 - b\n# off by one\n");
    assert_eq!(
        (outcome.reason("t::b").as_str(), &outcome.case("t::b")["found_in"]),
        ("off by one", &"tests/s::t".into())
    );
    outcome.says("its cases: 3 passed, 1 failed, 1 skipped").says("--exact tests/s::t::b");
    assert!(sandbox.read("j.xml").contains(r#"tests="6" failures="1""#));
    assert_eq!(sandbox.run("report --json").exits(1).ids(), outcome.ids());
    assert_eq!(sandbox.run("list --json").ids().len(), 1);
}

#[test]
fn a_result_is_stored_while_its_program_still_runs() {
    let sandbox = project(&format!("echo 1..2; echo ok a; {}; echo ok b", await_file("go")), "");
    let child = sandbox.start("test --json --run-dir out");
    let results = sandbox.path("out/results.jsonl");
    wait_until("`a` is stored", || std::fs::read_to_string(&results).is_ok_and(|text| text.contains("t::a")));
    sandbox.write("tests/go", "");
    Outcome::of_child(child).exits(0).has(&["t passed", "t::a passed", "t::b passed"]);
}

#[test]
fn the_program_answers_for_all_that_no_found_case_does() {
    for (script, keys, status, reason) in [
        ("true", "", "error", "found no result"),
        ("echo 1..0", "", "error", "found no result"),
        ("exit 1", "xfail_if = 'os(linux)'", "error", "found no result"),
        ("echo ok a", "", "failed", "no plan"),
        ("echo 1..2; echo ok a", "", "failed", "planned 2"),
        ("echo 1..2; echo ok a; echo 'Bail out! no NPU'", "", "failed", "no NPU"),
        ("echo 1..2; echo ok a; kill -SEGV $$", "", "crashed", "SIGSEGV"),
        ("echo 1..1; echo ok a; exit 1", "", "failed", "exit code 1"),
        ("echo 1..1; echo ok a; exit 42", "expect.exit = [0, 42]", "failed", "exit code 42"),
        ("echo 1..1; echo not ok a; exit 2", "", "failed", "exit code 2"),
        ("echo 1..1; echo not ok a; echo '==1==ERROR: LeakSanitizer: leaks'; exit 1", "", "failed", "exit code 1"),
        ("echo 1..1; echo 'not ok a # TODO'; exit 1", "", "failed", "exit code 1"),
        ("echo 1..1; echo ok a", "expect.contains = 'NPU'", "failed", "NPU"),
        ("echo PASS a; echo done 2", OWN_FORMAT, "failed", "is 2, but the patterns found 1"),
        ("echo 1..2; echo not ok a; echo not ok b; exit 2", "", "passed", ""),
        ("echo 1..1; echo not ok a; exit 42", "expect.exit = 42", "passed", ""),
        ("echo 1..1; echo 'ok a # SKIP'", "", "skipped", "every case of it"),
        ("echo '1..0 # SKIP no NPU'", "", "skipped", "no NPU"),
    ] {
        let outcome = run(script, keys);
        let program = outcome.case("t");
        assert_eq!(program["status"], status, "{script}");
        assert!(program["reason"].as_str().unwrap_or_default().contains(reason), "{program}");
        assert_ne!(outcome.code, 0, "{script}");
    }
    let steps = "[[test]]\nname = 't'\nsteps = ['echo 1..1', 'echo not ok a', 'false']\ncases_from = 'tap'";
    Sandbox::project("", steps).run("test --json").has(&["t failed", "t::a failed"]);
    let report = r#"echo '<testsuite><testcase name="a" status="Timeout"/></testsuite>' > "$XTASK_TMP/o""#;
    run(report, "cases_from.junit = 'o'").has(&["t passed", "t::a failed"]);
}

#[test]
fn a_crash_or_a_timeout_is_blamed_on_the_case_that_had_begun() {
    let start = "echo run a; echo PASS a; echo run b; echo last words";
    let outcome = run(&format!("{start}; kill -ABRT $$"), OWN_FORMAT);
    outcome.has(&["t crashed", "t::a passed", "t::b crashed"]).says("it ended in `b`");
    assert_eq!(outcome.log("t::b"), "run b\nlast words\n");
    run(&format!("{start}; echo done 1"), OWN_FORMAT).has(&["t passed", "t::a passed", "t::b failed"]);
    run(&format!("{start}; sleep 600"), &format!("timeout = 3\n{OWN_FORMAT}")).has(&[
        "t timeout",
        "t::a passed",
        "t::b timeout",
    ]);
}

#[test]
fn a_file_of_results_must_be_this_attempts_own() {
    let report = "<testsuite><testcase name=\"a\"/></testsuite>";
    let keys = "cases_from = { junit = 'out.xml' }";
    let write = format!("echo '{report}' > \"$XTASK_TMP/out.xml\"");
    run(&write, keys).exits(0).has(&["t passed", "t::a passed"]);
    let once = project(&format!("[ -e ran ] || {write}; touch ran"), keys);
    once.run("test --json --repeat 2").has(&["t error", "t::a skipped"]).says("was not written");
    once.write("tests/old.xml", report);
    once.write("tests/s.test.toml", suite("ln -s \"$PWD/old.xml\" \"$XTASK_TMP/out.xml\"", keys));
    once.run("test --json").has(&["t error"]).says("no plain file");
    project("true", "cases_from = { junit = '%{here}/old.xml' }").run("test").exits(2).says("may be there before");
    project("true", &format!("{keys}\nfiles.'out.xml' = 'x'")).run("test").exits(2).says("may be there before");
}

#[test]
fn a_filter_picks_found_cases_and_one_that_never_appears_is_no_pass() {
    let sandbox = project("echo 1..3; echo ok add; echo ok add_f16; echo not ok mul; exit 1", "");
    sandbox.run("test --json tests/s::t::add").exits(0).has(&["t passed", "t::add passed", "t::add_f16 passed"]);
    sandbox.run("test --json --exact tests/s::t::add").exits(0).has(&["t passed", "t::add passed"]);
    sandbox.run("test --json --exact tests/s::t::add --exact tests/s::t").exits(1);
    sandbox
        .run("test tests/s::t::add tests/s::t::div")
        .exits(5)
        .says("no found case matches the filter `tests/s::t::div`");
    sandbox.run("report").exits(5);
    sandbox.run("test --debug env").exits(1);
}

#[test]
fn a_table_judges_the_found_cases_that_it_matches() {
    let script =
        "echo 1..4; echo on the CPU; echo ok add; echo on the NPU; echo ok conv; echo not ok mul; echo not ok div";
    let tables = "[[test.case]]\nmatch = '*d'\nexpect.contains = 'NPU'\n\
                  [[test.case]]\nmatch = 'conv'\nexpect.contains = 'NPU'\n[[test.case]]\nmatch = 'mul'\nxfail_if = 'os(linux)'\n\
                  [[test.case]]\nmatch = 'div'\nskip_if = 'os(linux)'";
    run(script, tables).has(&["t passed", "t::add failed", "t::conv passed", "t::mul xfailed", "t::div skipped"]);
    run("echo 1..2; echo NPU; echo ok a; echo ok a", "[[test.case]]\nmatch = 'a'\nexpect.contains = 'NPU'").has(&[
        "t passed",
        "t::a passed",
        "t::a#2 failed",
    ]);
    let misspelt = project("echo 1..1; echo ok add", "[[test.case]]\nmatch = 'ad'\nexpect.contains = 'NPU'");
    misspelt.run("test").exits(1).says("matches none of the found cases");
    project(script, "[[test.case]]\nmatch = 'add'\ntimeout = 5").run("test").exits(2).says("cannot have `timeout`");
    project(script, "[[test.case]]\nmatch = 'add'\nexpect.exit = 3").run("test").exits(2).says("cannot have `exit`");

    let rows = "rows_from.run = 'printf \"x\\ny\\n\"'\n[[test.case]]\nmatch = 'y'\nenv.WORD = 'not '\n\
                [[test.case]]\nmatch = 'a'\nif = 'param(line=y)'\nxfail_if = 'os(linux)'";
    run("echo 1..1; echo \"${WORD-}ok a\"", rows).exits(0).says("4 passed").says("XFAIL");
}

#[test]
fn a_mistake_in_the_format_is_named_before_anything_runs() {
    for (keys, message) in [
        ("cases_from = 'junit'", "{ junit = \"out.xml\" }"),
        ("cases_from = { passed = '(?<id>a)', failed = '(?<id>b)' }", "`done`"),
        ("cases_from = { passed = '(a)', failed = '(?<id>b)', done = 'c' }", "no group named `id`"),
        ("cases_from = { junit = 'a', benchmark = 'b' }", "one format"),
        ("metrics.real_time_ns.max = 1", "one of `regex`, `json` and `size`"),
    ] {
        project("true", keys).run("list").exits(2).says(message);
    }
    Sandbox::project("", "[[test]]\nname = 't'\ngtest = 'g'\ncases_from = 'tap'")
        .run("list")
        .exits(2)
        .says("own runner");
}

#[test]
fn names_stay_text_and_keep_no_secret() {
    let script = r#"echo 1..3; printf 'not ok - <b>$(touch x)\033]0;t\a "*\001\n'; echo "not ok - $API_TOKEN"; echo ok ../../up"#;
    let sandbox = project(script, "");
    let secret = [("API_TOKEN", "hunter2hunter2")];
    let outcome = sandbox.run_with("test --json --junit j.xml --html h.html", &secret);
    outcome.exits(1).never_says("hunter2");
    assert_eq!(outcome.ids()[1], "t::<b>$(touch x) \"*\u{2401}");
    assert!(!sandbox.read("j.xml").contains("<b>") && !sandbox.read("h.html").contains("<b>$"));
    sandbox.run_with("report --update-known", &secret).exits(0);
    sandbox.run_with("test", &secret).exits(0);
    assert!(!sandbox.read("known/@none.toml").contains("hunter2"));
}

#[test]
fn thousands_of_passes_get_few_lines_and_a_flood_meets_the_limit() {
    let outcome = project("echo 1..5000; seq -f 'ok %g' 5000", "").run("test");
    assert!(outcome.exits(0).says("5001 passed").stdout.lines().count() < 120);
    project("yes ok", "").run("test tests/s::t::none").exits(1).says("more results than the limit of 1000000");
    project("head -c 17000000 /dev/zero; echo; echo 1..1; echo ok", "").run("test").exits(1).says("limit of 16 MiB");
}
