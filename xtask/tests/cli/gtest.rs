//! GoogleTest's report, flags and variables: we give its verdict or name what we do not honour.

use std::process::Command;

use crate::sandbox::{Outcome, Sandbox};

const SUITE: &str = "[[test]]\nname = 'g'\ngtest = '../unit'\n";

const SOURCE: &str = r#"
#include <gtest/gtest.h>
struct Npu : testing::Environment {
    void SetUp() override { if (getenv("NO_NPU")) GTEST_SKIP() << "no NPU"; }
};
TEST(Records, AndPasses) {
    for (auto key : {"result", "failures", "timestamp", "a\"b", "C:\\dir", "two\nlines"})
        RecordProperty(key, "SKIPPED");
}
TEST(Records, AndFails) { RecordProperty("failures", 0); FAIL() << "wrong sum"; }
struct Model : testing::Test {
    bool passes;
    explicit Model(bool passes) : passes(passes) {}
    void TestBody() override { EXPECT_TRUE(passes); }
};
void add(const char *name, bool passes) {
    testing::RegisterTest("Model", name, nullptr, nullptr, __FILE__, __LINE__,
                          [=]() -> Model * { return new Model(passes); });
}
int main(int count, char **words) {
    testing::InitGoogleTest(&count, words);
    testing::AddGlobalTestEnvironment(new Npu);
    testing::Test::RecordProperty("testsuites", "none");
    add("net-1", true), add("net_1", false), add("größe", true);
    return RUN_ALL_TESTS();
}
"#;

#[test]
#[ignore = "needs GoogleTest, from Debian's libgtest-dev"]
fn verdicts_survive_properties_odd_names_shards_and_a_skipping_environment() {
    let sandbox = Sandbox::project("", SUITE);
    sandbox.write("unit.cc", SOURCE);
    let mut compile = Command::new("c++");
    Outcome::of(compile.args(["unit.cc", "-o", "unit", "-lgtest", "-pthread"]).current_dir(&sandbox.root)).exits(0);

    let outcome = sandbox.run("test --json");
    outcome.never_says("warning").has(&[
        "g::Records.AndPasses passed",
        "g::Records.AndFails failed",
        "g::Model.net-1 passed",
        "g::Model.net_1 failed",
        "g::Model.größe passed",
    ]);
    assert!(outcome.reason("g::Records.AndFails").contains("wrong sum"));

    let outcome = sandbox.run_with("test --json Records", &[("NO_NPU", "1")]);
    outcome.has(&["g::Records.AndPasses skipped", "g::Records.AndFails skipped"]);
    assert_eq!(outcome.reason("g::Records.AndFails"), "GTEST_SKIP: no NPU");

    for isolation in ["process", "session"] {
        for check in ["expect.matches = ['[A-Za-z0-9]']", "metrics.m = { regex = '([0-9]+) ms', max = 1e9 }"] {
            sandbox.write("tests/s.test.toml", format!("{SUITE}isolation = '{isolation}'\n{check}"));
            sandbox
                .run("test --json Records")
                .has(&["g::Records.AndPasses failed", "g::Records.AndFails failed"])
                .says("no line matches");
        }
    }
    sandbox.write("tests/s.test.toml", SUITE);

    sandbox.run("test --json AndPasses -- --gtest_list_tests").has(&["g::Records.AndPasses error"]);
    sandbox.run("test --json AndPasses -- --gtest_repeat=0").has(&["g::Records.AndPasses failed"]);

    sandbox.write("tests/s.test.toml", format!("{SUITE}env = {{ GTEST_TOTAL_SHARDS = '4', GTEST_SHARD_INDEX = '2' }}"));
    sandbox.run("test --json").has(&["g::Model.net-1 passed"]);
}

/// Stands in for GoogleTest 1.8.1, whose report has `status` but no `result`.
const OLD_BINARY: &str = r#"
case "$*" in
*list_tests*) test='{"name": "Passes"}, {"name": "DISABLED_Off"}, {"name": "Unloadable"}' ;;
*Passes*) test='{"name": "Passes", "status": "RUN", "classname": "Old", "result": "SKIPPED"}' ;;
*Off*) test='{"name": "DISABLED_Off", "status": "NOTRUN", "classname": "Old"}' ;;
*) echo "unit: symbol lookup error: libnpu.so: undefined symbol: run"; exit 127 ;;
esac
output=${!#}
echo "{\"testsuites\": [{\"name\": \"Old\", \"testsuite\": [$test]}]}" > "${output#*json:}"
"#;

#[test]
fn a_report_without_result_is_read_and_what_never_starts_is_an_error() {
    let sandbox = Sandbox::project("", SUITE);
    sandbox.write_script("unit", OLD_BINARY);
    sandbox.run("test --json").has(&["g::Old.Passes passed", "g::Old.DISABLED_Off skipped", "g::Old.Unloadable error"]);
}

#[test]
fn a_disabled_test_is_skipped_though_googletest_fails_a_process_that_runs_nothing() {
    // As GoogleTest 1.18 does under that flag, which Debian's does not have.
    let binary = r#"
output=${!#}
case "$*" in
*list_tests*) echo '{"testsuites": [{"name": "A", "testsuite": [{"name": "DISABLED_Off"}, {"name": "Gone"}]}]}' > "${output#*json:}" ;;
*) echo "To permit empty shards (e.g., when debugging with a filter), specify --gtest_fail_if_no_test_selected=false."; exit 1 ;;
esac
"#;
    let sandbox = Sandbox::project("", &format!("{SUITE}args = '--gtest_fail_if_no_test_selected'"));
    sandbox.write_script("unit", binary).run("test --json").has(&["g::A.DISABLED_Off skipped", "g::A.Gone error"]);
}

#[test]
fn flags_and_variables_that_are_not_honoured_are_named() {
    let sandbox = Sandbox::project("", SUITE);
    sandbox.write_script("unit", OLD_BINARY);
    let variables = [("GTEST_FILTER", "Old.*"), ("GTEST_FAIL_FAST", "1"), ("GTEST_SHUFFLE", "0")];
    sandbox
        .run_with("test Passes -- --gtest_output=xml:out.xml --gtest_brief=1", &variables)
        .exits(0)
        .says("warning: tests/s::g: the inherited GTEST_FILTER is not honoured")
        .says("GTEST_FAIL_FAST is not honoured; use xtask's --max-fail")
        .says("--gtest_output is not honoured; use xtask's --junit")
        .never_says("GTEST_SHUFFLE")
        .never_says("--gtest_brief");
}
