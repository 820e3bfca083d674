//! Existing lit suites, under the real lit.

use std::collections::BTreeMap;
use std::process::Command;

use crate::build::C_PROJECT;
use crate::dist::run;
use crate::sandbox::{Outcome, Sandbox, await_file, is_running, send_signal};
use crate::tools::{self, python_with_lit, python_with_old_lit};

/// Paths are quoted in `RUN:` lines, since the sandbox's has a space.
const CONFIG: &str = "import lit.formats, os
config.name = 'demo'
config.suffixes = ['.test']
config.test_format = lit.formats.ShTest()
";

/// `keys` continue the `[[test]]` that drives `tests/lit`, and `config` continues its configuration.
fn project_for(python: &str, manifest: &str, keys: &str, config: &str, tests: &[(&str, &str)]) -> Sandbox {
    let sandbox =
        Sandbox::project(manifest, &format!("[[test]]\nname = 'l'\nlit = 'lit'\npython = '{python}'\n{keys}"));
    sandbox.write("tests/lit/lit.cfg", format!("{CONFIG}{config}"));
    for (name, text) in tests {
        sandbox.write(&format!("tests/lit/{name}"), format!("{text}\n"));
    }
    sandbox
}

pub fn project(manifest: &str, keys: &str, config: &str, tests: &[(&str, &str)]) -> Sandbox {
    project_for(python_with_lit(), manifest, keys, config, tests)
}

const EVERY_RESULT: [(&str, &str); 16] = [
    ("pass.test", "RUN: echo hello | grep hello\nRUN: ! false"),
    ("fail.test", "RUN: true\nRUN: false\nRUN: true"),
    ("pipefail.test", "RUN: false | true"),
    ("xfail.test", "XFAIL: npu\nRUN: false"),
    ("xpass.test", "XFAIL: *\nRUN: true"),
    ("requires.test", "REQUIRES: npu && gpu\nRUN: false"),
    ("unsupported.test", "UNSUPPORTED: npu\nRUN: false"),
    ("no_run.test", "nothing"),
    ("bad_xfail.test", "XFAIL: a &&\nRUN: true"),
    ("flaky.test", "ALLOW_RETRIES: 1\nRUN: sh -c 'test -e \"%t\" || ! touch \"%t\"'"),
    ("by_flag.test", "RUN: false"),
    ("off/lit.local.cfg", "config.unsupported = True"),
    ("off/a.test", "RUN: false"),
    ("own/lit.local.cfg", "import codes\nconfig.test_format = codes.Format()"),
    ("own/slow.test", "TIMEOUT"),
    ("own/wrong.test", "WRONG"),
];

/// A format whose tests say their result, which may be one that lit itself does not have.
const OWN_FORMAT: &str = "import lit.formats, lit.Test
WRONG = lit.Test.ResultCode('WRONG', 'Wrong', True)
class Format(lit.formats.ShTest):
    def execute(self, test, lit_config):
        return lit.Test.Result(WRONG if 'WRONG' in open(test.getSourcePath()).read() else lit.Test.TIMEOUT)
";

fn verdicts_of_lit(python: &str, sandbox: &Sandbox, flag: &str) -> BTreeMap<String, String> {
    let words = ["-c", "import lit.main; lit.main.main()", "tests/lit", "-o", "lit.json", flag];
    Outcome::of(Command::new(python).args(words).current_dir(&sandbox.root)).exits(1);
    let report: serde_json::Value = serde_json::from_str(&sandbox.read("lit.json")).unwrap();
    let mut verdicts = BTreeMap::new();
    for test in report["tests"].as_array().unwrap() {
        let status = match test["code"].as_str().unwrap() {
            "PASS" => "passed",
            "FLAKYPASS" => "flaky",
            "XFAIL" => "xfailed",
            "XPASS" => "xpassed",
            "UNSUPPORTED" => "skipped",
            "UNRESOLVED" => "error",
            "TIMEOUT" => "timeout",
            _ => "failed",
        };
        verdicts.insert(test["name"].as_str().unwrap().replace("demo :: ", "l::"), status.to_owned());
    }
    verdicts
}

#[test]
fn every_test_gets_lits_verdict() {
    let setups = [(python_with_lit(), "False"), (python_with_old_lit(), "False"), (python_with_old_lit(), "True")];
    for (python, is_external) in setups {
        let config = format!(
            "import sys\nsys.dont_write_bytecode = True\nsys.path.append(os.path.dirname(__file__))\n\
             config.available_features.add('npu')\nconfig.test_format = lit.formats.ShTest({is_external})"
        );
        let flag = "--xfail=by_flag.test";
        let sandbox = project_for(python, "", &format!("args = '{flag}'"), &config, &EVERY_RESULT);
        sandbox.write("tests/lit/codes.py", OWN_FORMAT);
        let ran = sandbox.run("test --json -j2");
        assert!(!sandbox.path("tests/lit/Output").exists() && !sandbox.path("tests/lit/.lit_test_times.txt").exists());
        let status = |id: String| (id.clone(), ran.case(&id)["status"].as_str().unwrap().to_owned());
        let ours: BTreeMap<String, String> = ran.exits(1).ids().into_iter().map(status).collect();
        assert_eq!(ours.len(), 14);
        assert_eq!(ours, verdicts_of_lit(python, &sandbox, flag));
        assert_eq!(ran.reason("l::fail.test"), "lit says FAIL: the RUN at line 2 exited with 1");
        assert!(ran.reason("l::requires.test").contains("npu && gpu"));
        assert!(ran.reason("l::no_run.test").contains("no 'RUN:' line"));
    }
}

/// Each lit and shell that words its report differently, with the configuration that chooses the shell.
fn every_form_of_report() -> Vec<(&'static str, &'static str)> {
    let mut forms =
        vec![(python_with_old_lit(), ""), (python_with_old_lit(), "config.test_format = lit.formats.ShTest(True)")];
    if !tools::tests_oldest() {
        let external = "config.test_format = lit.formats.ShTest(True, force_execute_external=True)";
        forms.extend([(python_with_lit(), ""), (python_with_lit(), external)]);
    }
    forms
}

#[test]
fn a_failure_names_its_run_line_and_the_first_complaint() {
    let tests = [
        ("check.test", "RUN: sh -c 'echo error: earlier >&2'\nRUN: echo sub | FileCheck \"%s\"\nCHECK: add"),
        (
            "crash.test",
            "RUN: sh -c 'echo LLVM ERROR: no kernel >&2; exit 3' | sh -c 'cat; echo error: no input >&2; exit 3'",
        ),
        ("llvm.test", "RUN: sh -c 'cat said >&2; exit 1'"),
        ("said", "a.mlir:3:8: error: CHECK: expected string not found in input\n// CHECK: mul\n   ^"),
        ("silent.test", "RUN: false 'error: quoted'"),
    ];
    for (python, config) in every_form_of_report() {
        let ran = project_for(python, "", "", config, &tests).run_with("test --json", &[("PATH", "/usr/bin:/bin")]);
        let reason = ran.reason("l::check.test");
        assert!(reason.starts_with("lit says FAIL: the RUN at line 2 exited with 1: /"), "{reason}");
        assert!(reason.ends_with("check.test:3: `CHECK: add` has no match"), "{reason}");
        assert_eq!(
            ran.reason("l::crash.test"),
            "lit says FAIL: the RUN at line 1 exited with 3: LLVM ERROR: no kernel"
        );
        assert!(ran.reason("l::llvm.test").ends_with("not found in input: `// CHECK: mul`"));
        assert_eq!(ran.reason("l::silent.test"), "lit says FAIL: the RUN at line 1 exited with 1");
    }
}

#[test]
fn failures_share_a_cause_only_if_their_commands_say_the_same() {
    let fails_saying = |text: &str| format!("RUN: sh -c 'exec >&2; echo {text}; exit 1'");
    let tests = [
        ("check_add.test", "RUN: echo sub | FileCheck \"%s\"\nCHECK: add"),
        ("check_mul.test", "RUN: echo sub | FileCheck \"%s\"\nCHECK: mul"),
        ("kernel_a.test", &fails_saying("/a.mlir:1: error: no kernel; echo in add")),
        ("kernel_b.test", &fails_saying("/b.mlir:7: error: no kernel; echo in mul")),
        ("rank.test", &fails_saying("ranks differ")),
        ("type.test", &fails_saying("types differ")),
    ];
    for (python, config) in every_form_of_report() {
        let ran = project_for(python, "", "", config, &tests).run_with("test -j1", &[("PATH", "/usr/bin:/bin")]);
        ran.exits(1).says("kernel_b.test (same cause as kernel_a.test)");
        assert_eq!(ran.stdout.matches("same cause").count(), 1, "{}", ran.stdout);
    }
}

#[test]
fn an_error_that_a_command_survives_is_not_the_complaint() {
    let run = "RUN: sh -c 'echo error: tolerated >&2' | sh -c 'cat; echo error: fatal >&2; exit 1'";
    let ran = project("", "", "", &[("a.test", run)]).run("test --json");
    assert!(ran.reason("l::a.test").ends_with("exited with 1: error: fatal"));
}

#[test]
fn workers_stay_up_and_a_case_can_be_run_again() {
    let tests: Vec<String> = (0..8).map(|number| format!("t{number}.test")).collect();
    let tests: Vec<(&str, &str)> =
        tests.iter().map(|name| (name.as_str(), "RUN: not ls \"%t\"\nRUN: touch \"%t\"")).collect();
    let sandbox = project("", "", "open(__file__ + '.starts', 'a').write('start\\n')", &tests);
    assert_eq!(sandbox.run("test --json -j2 --repeat 2").exits(0).ids().len(), 8);
    assert_eq!(sandbox.read("tests/lit/lit.cfg.starts").lines().count(), 2);
    sandbox.run("test --json --exact tests/s::l::t3.test").exits(0).has(&["l::t3.test passed"]);
    sandbox.run("test --debug=env t3.test").exits(0);
    sandbox.write("tests/lit/t3.test", "RUN: false\n").run("test --debug=env t3.test").exits(1).says("lit says FAIL");
}

#[test]
fn only_a_test_that_uses_its_folder_keeps_it() {
    let tests = [
        ("none.test", "RUN: true"),
        ("own.test", "RUN: touch \"%t\""),
        ("slashes.test", "RUN: touch \"%/t\""),
        ("substituted.test", "RUN: %{make}"),
        ("variable.test", "RUN: sh -c 'touch \"$OUT/file\"'"),
    ];
    let config = "config.substitutions.append(('%{make}', 'touch \"%t\"'))";
    for python in [python_with_lit(), python_with_old_lit()] {
        let ran = project_for(python, "", "", config, &tests[..4]).run("test --json");
        let has_folder = tests[..4].iter().map(|(name, _)| ran.exits(0).case(&format!("l::{name}"))["dir"].is_string());
        assert_eq!(Vec::from_iter(has_folder), [false, true, true, true]);
        project_for(python, "", "env.OUT = '%{tmp}'", "", &tests[4..]).run("test").exits(0);
    }
}

#[test]
fn a_format_of_the_suites_own_may_write_beside_its_temporary_file() {
    let format = "import lit.formats, lit.TestRunner, os
class Format(lit.formats.ShTest):
    def execute(self, test, lit_config):
        os.mkdir(lit.TestRunner.getTempPaths(test)[0])
        return super().execute(test, lit_config)
";
    let config =
        "import sys\nsys.path.append(os.path.dirname(__file__))\nimport own\nconfig.test_format = own.Format()";
    project("", "", config, &[("a.test", "RUN: true"), ("own.py", format)]).run("test").exits(0).says("1 passed");
}

#[test]
fn expect_sees_all_that_the_commands_print_and_not_their_text() {
    let tests = [
        ("flaky.test", "ALLOW_RETRIES: 1\nRUN: sh -c 'test -e \"%t\" || ! touch \"%t\"'"),
        ("long.test", "RUN: sh -c '(seq 9000; echo on npu) >&2' | cat"),
        ("quoted.test", "RUN: true on npu"),
    ];
    let ran = project("", "expect.matches = '^on npu$'", "", &tests).run("test --json");
    ran.has(&["l::flaky.test failed", "l::long.test passed", "l::quoted.test failed"]);
    assert_eq!(ran.log("l::quoted.test"), "");
}

#[test]
fn an_external_shells_quotes_of_the_commands_are_not_their_output() {
    let tests = [
        ("printed.test", "RUN: sh -c 'printf \"+ on %%s\" npu >&2'\nRUN: true"),
        ("quoted.test", "RUN: true on npu\nRUN: true on npu"),
    ];
    for (python, config) in every_form_of_report() {
        let ran = project_for(python, "", "expect.contains = 'on npu'", config, &tests).run("test --json");
        ran.has(&["l::printed.test passed", "l::quoted.test failed"]);
        assert_eq!([ran.log("l::printed.test"), ran.log("l::quoted.test")], ["+ on npu\n", ""]);
    }
}

#[test]
fn a_forbidden_line_from_the_configuration_fails_the_run() {
    let sandbox = project("expect.absent = ['falling back']", "", "print('falling back')", &[("a.test", "RUN: true")]);
    sandbox.run("test --json").exits(1).has(&["l::a.test passed"]).says("outside its tests: `falling back`");
}

#[test]
fn lits_functions_may_gain_a_keyword() {
    let config = "import lit.TestRunner as runner
execute = runner.executeShTest
def with_keyword(test, lit_config, *args, **keys):
    assert runner._runShTest.__module__ == 'lit.TestRunner'
    runner.getTempPaths(test, later=True)
    return execute(test, lit_config, *args, **keys)
runner.executeShTest = with_keyword";
    project("", "", config, &[("a.test", "RUN: true")]).run("test").exits(0).says("1 passed");
}

#[test]
fn a_missing_program_is_never_an_expected_failure() {
    let tests = [("a.test", "XFAIL: *\nRUN: nosuch-opt | cat"), ("b.test", "RUN: ./nosuch-opt")];
    for (python, is_external) in [(python_with_lit(), "False"), (python_with_old_lit(), "True")] {
        let config = format!("config.test_format = lit.formats.ShTest({is_external})");
        let ran = project_for(python, "", "xfail_if = 'name(b.test)'", &config, &tests).run("test --json");
        ran.has(&["l::a.test error", "l::b.test error"]);
        assert!(ran.reason("l::a.test").contains("nosuch-opt"));
    }
}

#[test]
fn a_timeout_or_a_dead_worker_costs_one_test() {
    let tests = [
        ("a.test", "RUN: sh -c 'echo $$ > pid; echo so far; exec sleep 600'"),
        ("b.test", "RUN: sh -c 'kill -9 $PPID'"),
        ("c.test", "RUN: true"),
    ];
    let sandbox = project("", "[[test.case]]\nmatch = 'a.test'\ntimeout = 3", "", &tests);
    let ran = sandbox.run("test --json -j1");
    ran.has(&["l::a.test timeout", "l::b.test crashed", "l::c.test passed"]);
    assert!(ran.log("l::a.test").contains("so far\n"), "{}", ran.log("l::a.test"));
    assert!(!is_running(&sandbox.read("tests/lit/pid")));
    project("", "args = '--timeout=1'", "", &tests[..1])
        .run("test --json")
        .has(&["l::a.test timeout"])
        .says("lit says");
}

#[test]
fn a_test_runs_on_two_targets_at_once_with_their_variables_and_devices() {
    let manifest = "pool.cards = { slots = ['3', '5'], env = 'CARD' }
        target.a = { pool = 'cards', env.CHIP = 'chip-a' }\ntarget.b = { pool = 'cards', env.CHIP = 'chip-b' }";
    let script = format!(
        "echo $CHIP > \"$1\"; touch card$CARD; {}; {}; echo \"$(cat \"$1\") $OUT$CALLERS\"",
        await_file("card3"),
        await_file("card5")
    );
    let keys = "env.OUT = '%{tmp}'\nexpect.matches = '^chip-%{target} /.*[^ ]$'\nexpect.contains = '%{tmp}'";
    let sandbox = project(manifest, keys, "", &[("t.test", "RUN: bash both \"%t\""), ("both", &script)]);
    let ran = sandbox.run_with("test --json -j2", &[("CALLERS", "leaked")]);
    ran.exits(0).has(&["l[a]::t.test passed", "l[b]::t.test passed"]);
    assert!(!ran.log("l[a]::t.test").contains("leaked"));
}

#[test]
fn a_parallelism_group_keeps_its_tests_apart() {
    let alone = format!("RUN: sh -c '{}'", crate::sandbox::WATCH_FOR_COMPANY);
    let config = "lit_config.parallelism_groups['npu'] = 1\nconfig.parallelism_group = 'npu'";
    project("", "", config, &[("a.test", &alone), ("b.test", &alone)]).run("test -j2").exits(0).says("2 passed");
}

#[test]
fn our_filecheck_serves_unless_the_suite_has_its_own() {
    let tests = [
        ("bad.test", "RUN: echo sub | FileCheck \"%s\"\nCHECK: add"),
        ("good.test", "RUN: echo add | FileCheck \"%s\"\nCHECK: add"),
    ];
    let path = [("PATH", "/usr/bin:/bin")];
    let ran = project("", "", "", &tests).run_with("test --json", &path);
    ran.has(&["l::bad.test failed", "l::good.test passed"]);
    assert!(ran.log("l::bad.test").contains("<<<<<<"));
    let sandbox = project("", "args = ['--path', 'bin']\nexpect.contains = 'their own'", "", &tests);
    sandbox
        .write_script("tests/bin/FileCheck", "cat; echo their own")
        .run_with("test", &path)
        .exits(0)
        .says("2 passed");
}

#[test]
fn flags_select_tests_or_are_named() {
    let tests = [("a.test", "RUN: test %{value} = 7"), ("b.test", "RUN: false")];
    let config = "config.substitutions.append(('%{value}', lit_config.params.get('value', '0')))";
    let sandbox = project("", "", config, &tests);
    let ran = sandbox.run("test --json -- -sv -Dvalue=7 --filter-out=b.test");
    ran.exits(0).has(&["l::a.test passed"]).never_says("warning");
    let ran = sandbox
        .run_with("test -- -j2 --ignore-fail --shuffle --xunit-xml-output=x", &[("LIT_OPTS", "--max-failures=1")]);
    for flag in ["-j", "--ignore-fail", "--order", "--xunit-xml-output", "--max-failures"] {
        ran.exits(1).says(&format!("lit's {flag} is not honoured")).says("2 failed");
    }
    for (flag, reason) in
        [("--no-execute", "lit runs no test"), ("--nosuch", "unrecognized"), ("--filter=zz", "did not match")]
    {
        sandbox.run(&format!("test --json -- {flag}")).exits(1).has(&["l error"]).says(reason);
    }
}

#[test]
fn a_suite_that_lit_cannot_read_is_an_error() {
    let tests = [("a.test", "RUN: true")];
    project("", "", "raise OSError('no toolchain')", &tests).run("test --json").has(&["l error"]).says("no toolchain");
    project("", "", "", &[]).run("test --json").exits(1).has(&["l error"]).says("did not discover any tests");
    project_for(tools::python_with_pytest(), "", "", "", &tests)
        .run("test --json")
        .has(&["l error"])
        .says("has no lit");
}

#[test]
fn nested_suites_have_their_paths_for_ids_and_changed_follows_each_file() {
    let tests = [("a.test", "RUN: true"), ("inner/lit.cfg", CONFIG), ("inner/a.test", "RUN: true"), ("data", "")];
    let sandbox = project("", "inputs = 'lit/data'", "", &tests);
    sandbox.run("test --json").has(&["l::a.test passed", "l::inner/a.test passed"]);
    let again = sandbox.write("tests/lit/inner/a.test", "RUN: false\n").run("test --json --changed");
    again.has(&["l::a.test passed", "l::inner/a.test failed"]);
    assert_eq!(again.case("l::a.test")["cached"], true);
    let again = sandbox.write("tests/lit/lit.cfg", format!("{CONFIG}# edited")).run("test --json --changed");
    assert_eq!(again.case("l::a.test")["cached"], false);
}

/// As LLVM's projects are laid out.
fn configured_project() -> Sandbox {
    let sandbox = Sandbox::empty();
    let lists = "add_executable(my-opt opt.c)\nconfigure_file(test/lit.site.cfg.py.in test/lit.site.cfg.py @ONLY)";
    let site =
        "config.built = '@CMAKE_BINARY_DIR@'\nlit_config.load_config(config, '@CMAKE_SOURCE_DIR@/test/lit.cfg.py')";
    let roots = "config.test_source_root = os.path.dirname(__file__)\nconfig.test_exec_root = config.built + '/test'";
    sandbox
        .write("CMakeLists.txt", format!("{C_PROJECT}{lists}"))
        .write("opt.c", "#include <stdio.h>\nint main(void) { puts(\"fused\"); }")
        .write("test/lit.site.cfg.py.in", site)
        .write("test/lit.cfg.py", format!("{CONFIG}{roots}"))
        .write("test/passes/fuse.test", "RUN: my-opt | FileCheck \"%s\"\nCHECK: fused\n");
    sandbox
}

#[test]
fn a_site_configuration_is_found_in_the_build_tree() {
    let suite = r#"test = [
        { name = "built", lit = "%{build.b}/test" },
        { name = "source", lit = "../test/passes", uses = "b" },
        { name = "unbuilt", lit = "../test" },
    ]"#;
    let sandbox = configured_project();
    sandbox.write("xtask.toml", "backend.b.source = '.'");
    sandbox.write("tests/s.test.toml", format!("defaults.python = '{}'\n{suite}", python_with_lit()));
    let ran = run(&sandbox, "test --json");
    ran.has(&["built::passes/fuse.test passed", "source::passes/fuse.test passed", "unbuilt error"]);
    assert!(ran.reason("unbuilt").contains("put its backend in `uses`"));
}

#[test]
fn a_run_line_must_load_the_library_that_was_built() {
    let load = |path: &str| format!("RUN: sh -c 'LD_PRELOAD=libops.so LD_LIBRARY_PATH={path} /bin/true'");
    let tests = [("built.test", &*load("\"${XTASK_LIB_OPS%%/*}\"")), ("other.test", &*load("\"%S\""))];
    let sandbox = project("backend.b.source = 'b'", "uses = 'b'", "", &tests);
    sandbox.write("b/CMakeLists.txt", format!("{C_PROJECT}add_library(ops SHARED ops.c)"));
    sandbox.write("b/ops.c", "int f(void) { return 0; }").write("old.c", "int f(void) { return 1; }");
    crate::audit::shell(&sandbox, "cc -shared -fPIC old.c -o tests/lit/libops.so");
    run(&sandbox, "test --json -j1").has(&["l::built.test passed", "l::other.test failed"]).says("libops.so");
}

#[test]
fn fixtures_and_a_stage_reach_run_lines() {
    let keys = "uses = 'made'\nstage = { 'lit/linked' = '../xtask.toml' }\n[fixture.made]\nrun = 'touch %{tmp}/file'";
    let tests = [("a.test", "RUN: sh -c 'cat linked \"$XTASK_FIXTURE_MADE/file\" > litter'")];
    let sandbox = project("", keys, "", &tests);
    sandbox.run("test --json").exits(0).has(&["l::a.test passed"]);
    assert!(!sandbox.path("tests/lit/litter").exists());
}

#[test]
fn an_interrupt_ends_the_test_and_removes_lits_folder() {
    let sandbox = project("", "", "", &[("a.test", "RUN: sh -c 'echo $$ $TMPDIR > started; exec sleep 600'")]);
    let child = sandbox.start("test");
    let started = sandbox.wait_for("tests/lit/started");
    let (pid, folder) = started.trim().split_once(' ').unwrap();
    send_signal(&child, "TERM");
    assert_ne!(Outcome::of_child(child).code, 0);
    assert!(!is_running(pid) && folder.contains("lit-tmp") && !std::path::Path::new(folder).exists(), "{started}");
}

#[test]
fn init_finds_a_suite_and_it_runs_as_written() {
    let sandbox = configured_project();
    sandbox.write("test/inner/lit.cfg", CONFIG).write("test/inner/a.test", "RUN: true\n");
    sandbox.write("third_party/llvm/lit.cfg", CONFIG);
    let variables = [("PATH", &*tools::path_with_cmake()), ("XTASK_PYTHON_LIT", python_with_lit())];
    sandbox.run_with("init", &variables).exits(0).says("test: lit tests").never_says("setup");
    let ran = sandbox.run_with("test --json", &variables);
    ran.has(&["tests/main::lit_test::inner/a.test passed", "tests/main::lit_test::passes/fuse.test passed"]);
}

#[test]
#[ignore = "needs libgtest-dev"]
fn a_shard_of_the_googletest_format_is_a_case() {
    let config = "config.test_format = lit.formats.GoogleTest('.', 'Tests')";
    // The oldest lit has no such flag, and makes one shard of one test.
    let (args, shard) = if tools::tests_oldest() { ("", "/0/1") } else { ("args = '--no-gtest-sharding'", "") };
    let sandbox = project("", &format!("{args}\nexpect.contains = 'added'"), config, &[]);
    let source = "#include <gtest/gtest.h>\n#include <string>\nTEST(Ops, Add) { puts(\"added\"); EXPECT_EQ(testing::internal::GetArgvs()[0].find(\"Bad\"), std::string::npos); }";
    sandbox.write("ops.cc", source);
    crate::audit::shell(
        &sandbox,
        "c++ ops.cc -lgtest -lgtest_main -o tests/lit/GoodTests && cp tests/lit/{Good,Bad}Tests",
    );
    sandbox.run("test --json").has(&[&format!("l::BadTests{shard} failed"), &format!("l::GoodTests{shard} passed")]);
    assert_eq!(sandbox.path("tests/lit").read_dir().unwrap().count(), 3);
}
