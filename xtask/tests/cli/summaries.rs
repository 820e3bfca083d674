//! A run in few words: failures by cause, skips by reason, and the support table.

use crate::known::{MANIFEST, know};
use crate::sandbox::Sandbox;

#[test]
fn a_cause_is_shown_in_full_once_and_skips_are_counted() {
    let suite = r#"
        [defaults]
        params.n = [1, 22, 333]
        [[test]]
        name = "kernel"
        script = 'echo "error: no kernel at 0x7f$XTASK_PARAM_N in /tmp/$RANDOM/a.so"; exit 1'
        [[test]]
        name = "memory"
        script = 'echo "error: out of memory: $XTASK_PARAM_N bytes"; exit 1'
        [[test]]
        name = "later"
        run = "true"
        requires = "env(SURELY_UNSET)"
    "#;
    let sandbox = Sandbox::project("", suite);
    let outcome = sandbox.run("test -j1");
    outcome.exits(1).says("same cause as kernel[n:1]").says("such as tests/s::memory[n:1]");
    let count = |text| outcome.stdout.matches(text).count();
    assert_eq!([count("rerun:"), count("FAIL 3 × "), count("SKIP"), count("SKIP 3 × ")], [2, 2, 1, 1]);
    assert_eq!(sandbox.run("list").stdout.matches("::later").count(), 3);
    let stored = sandbox.run("report --json").cases();
    assert_eq!(stored.iter().filter(|case| case["findings"].is_array()).count(), 6);
}

#[test]
fn the_support_table_has_totals_and_keeps_text_as_text() {
    let suite = r#"test = [
        { name = "add", script = "[ $XTASK_TARGET = cpu ]", targets = ["cpu", "npu"] },
        { name = "a|b <i>`*x*`", run = "false", targets = ["npu"] },
        { name = "later", run = "true", skip_if = "true" },
    ]"#;
    let sandbox = Sandbox::project(&format!("{MANIFEST}target = {{ cpu = {{}}, npu = {{}} }}"), suite);
    know(&sandbox, "npu", &[("add[npu]", "failed")]);
    sandbox.run("test --markdown table.md").exits(1);
    let expected = "\
| Test | `cpu` | `npu` | no target |
| --- | --- | --- | --- |
| **Passed** | **1** | **0** | **0** |
| **Known failures** | **0** | **1** | **0** |
| **Other failures** | **0** | **1** | **0** |
| **Skipped** | **0** | **0** | **1** |
| **Total** | **1** | **2** | **1** |
| `tests/s::add` | passed | failed (known) |  |
| <code>tests&#47;s&#58;&#58;a&#124;b &#60;i&#62;&#96;&#42;x&#42;&#96;</code> |  | **failed** |  |
| `tests/s::later` |  |  | skipped |
";
    assert_eq!(sandbox.read("table.md"), expected);
    sandbox.run("report --markdown again.md").exits(1);
    assert_eq!(sandbox.read("again.md"), expected);
}
