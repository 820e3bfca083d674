//! `rows_from`: a case for each file of a glob, or for each line that a command prints.

use crate::dist::run;
use crate::sandbox::{Sandbox, await_file};

const TWO_TARGETS: &str = "target.cpu.env.OPS = 'add mul'\ntarget.npu.env.OPS = 'add'";

fn models(manifest: &str, keys: &str) -> Sandbox {
    let suite =
        format!("[[test]]\nname = 'm'\nrows_from.glob = 'models/**/*.onnx'\nrun = 'grep good %{{param.path}}'\n{keys}");
    let sandbox = Sandbox::project(manifest, &suite);
    sandbox.write("tests/models/a.onnx", "good").write("tests/models/deep/it's $b.v2.onnx", "bad");
    sandbox.write("tests/models/notes.txt", "").write("tests/models/.hidden.onnx", "");
    sandbox
}

fn printing(output: &str, keys: &str) -> Sandbox {
    let suite = format!("[[test]]\nname = 'op'\nrows_from.run = 'cat printed'\n{keys}");
    let sandbox = Sandbox::project("", &suite);
    sandbox.write("tests/printed", output);
    sandbox
}

#[test]
fn each_match_is_a_case_that_can_be_picked_and_run_again() {
    let sandbox = models("", "");
    let odd = "m[deep/it's $b.v2]";
    sandbox.run("test --json").exits(1).has(&["m[a] passed", &format!("{odd} failed")]);
    assert_eq!(sandbox.run("test --json --rerun-failed").ids(), [odd]);
    assert_eq!(sandbox.run("list --json deep/").ids(), [odd]);
    let path = sandbox.path("tests/models/a.onnx");
    assert_eq!(sandbox.run(&format!("list --json -E 'param(path=\"{}\")'", path.display())).ids(), ["m[a]"]);
    sandbox.run("list nosuch").exits(5);

    let shown = sandbox.run("test").stdout;
    let rerun = shown.lines().find_map(|line| line.trim().strip_prefix("rerun: cargo xtask ")).unwrap();
    assert_eq!(sandbox.run(&format!("{rerun} --json")).exits(1).ids(), [odd]);
}

#[test]
fn shards_split_the_rows_and_changed_follows_each_file() {
    let sandbox = models("", "inputs = []");
    for number in 0..12 {
        sandbox.write(&format!("tests/models/m{number}.onnx"), "good");
    }
    let shards = ["1/2", "2/2"].map(|shard| sandbox.run(&format!("list --json --shard {shard}")).exits(0).ids());
    assert!(shards.iter().all(|ids| !ids.is_empty()));
    let (mut together, mut all) = (shards.concat(), sandbox.run("list --json").ids());
    together.sort();
    all.sort();
    assert_eq!(together, all);

    sandbox.write("tests/models/deep/it's $b.v2.onnx", "good").run("test").exits(0);
    sandbox.write("tests/models/m3.onnx", "good too").write("tests/models/new.onnx", "good");
    let again = sandbox.run("test --json --changed");
    let fresh: Vec<String> = again.ids().into_iter().filter(|id| again.case(id)["cached"] == false).collect();
    assert_eq!(fresh, ["m[m3]", "m[new]"]);
}

#[test]
fn a_placeholders_value_has_no_wildcards() {
    let suite = "[[test]]\nname = 'm'\nrows_from.glob = '%{env.ZOO}/net_*/%{target}.bin'\nrun = 'cat %{param.path}'";
    let sandbox = Sandbox::project(TWO_TARGETS, suite);
    sandbox.write("z[o]o/net_1/cpu.bin", "").write("z[o]o/net_2/npu.bin", "").write("zoo/net_3/cpu.bin", "");
    let ran = sandbox.run_with("test --json", &[("ZOO", sandbox.path("z[o]o").to_str().unwrap())]);
    ran.exits(0).has(&["m[cpu,net_1/cpu] passed", "m[npu,net_2/npu] passed"]);
}

#[test]
fn a_command_runs_once_for_each_target_without_its_launcher() {
    let suite = r#"
        [[test]]
        name = "op"
        targets = ["cpu", "npu"]
        params.n = [1, 2]
        rows_from.run = "./ops"
        env.OUT = "%{tmp}/%{param.line}"
        script = 'echo "op $XTASK_PARAM_LINE"'
        expect.contains = "op %{param.line}""#;
    let sandbox = Sandbox::project(&format!("{TWO_TARGETS}\ntarget.npu.launcher = 'env OPS=launched'"), suite);
    sandbox.write_script("tests/ops", "echo $XTASK_TARGET >> starts; echo noise >&2; printf '  %s\\r\\n\\n' $OPS");
    let ran = sandbox.run("test --json -E 'param(n=1)'");
    ran.exits(0).has(&["op[cpu,n:1,add] passed", "op[cpu,n:1,mul] passed", "op[npu,n:1,add] passed"]);
    assert_eq!(sandbox.read("tests/starts").lines().count(), 2);
    sandbox.write("tests/starts", "").run("list --target npu").exits(0);
    assert_eq!(sandbox.read("tests/starts"), "npu\n");
}

#[test]
fn each_test_gets_its_own_rows_in_whatever_order_the_commands_end() {
    // With two jobs, one takes `a` and `c` and the other `b` and `d`.
    let mut suite = String::new();
    for (name, awaited) in [("a", "b"), ("b", "c"), ("c", "d"), ("d", "d")] {
        suite += &format!("[[test]]\nname = '{name}'\nrows_from.run = './rows {name} {awaited}'\nrun = 'true'\n");
    }
    let sandbox = Sandbox::project("", &suite);
    sandbox.write_script("tests/rows", &format!("touch $1; {}; echo $1", await_file("$2")));
    sandbox.run("test -j2 --json").exits(0).has(&["a[a] passed", "b[b] passed", "c[c] passed", "d[d] passed"]);
}

#[test]
fn a_command_may_print_rows_as_json() {
    let rows =
        r#"[{"id": "big", "n": 9, "marks": ["extended"]}, {"n": 1, "shape": [2, 3]}, {"n": 2, "problem_level": 3}]"#;
    let sandbox = printing(&format!("\u{feff}\n{rows}"), "run = 'echo %{param.n}'");
    sandbox.run("test --json").exits(0).has(&["op[n:1,shape:2,3] passed"]);
    assert_eq!(sandbox.run("list --json --extended-tests -E 'mark(extended)'").ids(), ["op[big]"]);
    sandbox.run("list -E 'param(m=1)'").exits(2).says("no case has the parameter `m`");
    assert_eq!(printing("[conv] 3x3\n", "run = 'true'").run("list --json").ids(), ["op[[conv] 3x3]"]);
}

#[test]
fn rows_that_cannot_be_found_are_an_error_that_spares_other_tests() {
    let sources = [
        ("glob = 'none/*.onnx'", "there is no folder"),
        ("glob = '*.onnx'", "matches `*.onnx`"),
        ("glob = 'twin.*'", "would both be the row `twin`"),
        ("glob = '[a'", "not a valid glob"),
        ("run = 'true'", "printed no rows"),
        ("run = 'echo []'", "printed no rows"),
        ("run = ['sh', '-c', 'echo add; echo no device >&2; exit 3']", "no device"),
        ("run = './nosuch'", "not found"),
        ("run = ['printf', 'a\\na\\n']", "the row `a` is printed twice"),
        ("run = ['echo', '[{\"a\": ']", "expected a JSON array of objects"),
        ("run = ['echo', '[{\"n\": 1}]']", "`n` is both in `params` and in a row"),
        ("run = ['printf', '\\377']", "not UTF-8"),
        ("run = 'yes'", "more than 64 MiB"),
    ];
    for (source, reason) in sources {
        let suite = format!(
            "defaults.run = 'true'\ntest = [{{ name = 'm', params.n = 1, rows_from.{source} }}, {{ name = 'other' }}]"
        );
        let sandbox = Sandbox::project("", &suite);
        sandbox.write("tests/twin.a", "").write("tests/twin.b", "");
        sandbox.run("test --json").exits(1).has(&["m error", "other passed"]).says(reason);
    }
    let sandbox = printing("", "run = 'true'");
    sandbox.run("list").exits(1).says("printed no rows");
    sandbox.run("test").exits(1);
    sandbox.write("tests/printed", "add").run("test --json --rerun-failed").has(&["op[add] passed"]);
}

#[test]
fn slips_in_the_key_are_found_as_the_suite_is_read() {
    let slips = [
        ("rows_from = 'models/*'", "write { glob"),
        ("rows_from = { glob = 'a', run = 'b' }", "either `glob` or `run`"),
        ("rows_from.globs = 'a'", "did you mean `glob`"),
        ("rows_from.run = 'ls %{tmp}'", "`%{tmp}` has no value before the rows are known"),
        ("rows_from.glob = '*'\nrows = [{ a = 1 }]", "exclude each other"),
        ("rows_from.glob = '*'\nenv.A = '%{param.line}'", "unknown parameter `line`"),
    ];
    for (keys, message) in slips {
        let sandbox = Sandbox::project("", &format!("[[test]]\nname = 'm'\nrun = 'true'\n{keys}"));
        sandbox.run("list").exits(2).says(message).says("s.test.toml");
    }
}

#[test]
fn a_case_table_gives_keys_to_some_rows() {
    let sandbox = models(TWO_TARGETS, "[[test.case]]\nmatch = 'deep/*'\ntargets = 'npu'\nxfail_if = true");
    sandbox.run("test --json").exits(0).has(&["m[a] passed", "m[npu,deep/it's $b.v2] xfailed"]);
    models("", "[[test.case]]\nmatch = 'b'\nlevel = 1").run("list").exits(2).says("matches none");
}

#[test]
fn a_row_brings_its_reference_whatever_the_filter() {
    let suite = r#"
        [[test]]
        name = "m"
        rows_from.glob = "*.npy"
        run = "cp %{param.path} %{tmp}/out.npy"
        compare = { files = "out.npy", against = "cpu" }"#;
    let sandbox = Sandbox::project(TWO_TARGETS, suite);
    sandbox.write("tests/a.npy", crate::compare::floats(&[1.0])).write("tests/b.npy", crate::compare::floats(&[2.0]));
    for filter in ["--exact 'tests/s::m[npu,b]'", "-E 'target(npu)' ,b", "--target npu ,b"] {
        sandbox.run(&format!("test --json {filter}")).exits(0).has(&["m[cpu,b] passed", "m[npu,b] passed"]);
    }
}

#[test]
fn a_built_program_lists_the_rows_and_a_glob_builds_nothing() {
    let suite = r#"
        [[test]]
        name = "op"
        rows_from.run = "%{exe.ops}"
        run = "%{exe.ops} %{param.line}"
        [[test]]
        name = "file"
        rows_from.glob = "../b/*.c"
        run = "%{exe.ops} %{param.path}""#;
    let sandbox = Sandbox::project("backend.b.source = 'b'", suite);
    sandbox.write("b/CMakeLists.txt", format!("{}add_executable(ops ops.c)", crate::build::C_PROJECT));
    sandbox.write("b/ops.c", "#include <stdio.h>\nint main(void) { puts(\"add\\nmul\"); }");
    assert_eq!(run(&sandbox, "list --json tests/s::file").ids(), ["file[ops]"]);
    assert!(!sandbox.path("target/xtask/backends").exists());
    run(&sandbox, "test --json").exits(0).has(&["op[add] passed", "op[mul] passed", "file[ops] passed"]);
}

#[test]
fn each_row_may_be_a_suite_of_its_own() {
    let python = crate::tools::python_with_pytest();
    let suite =
        format!("[[test]]\nname = 'py'\nrows_from.glob = 'test_*.py'\npytest = '%{{param.path}}'\npython = '{python}'");
    let sandbox = Sandbox::project("", &suite);
    sandbox.write("tests/test_a.py", "def test_x(): assert 1").write("tests/test_b.py", "def test_y(): assert 0");
    sandbox.run("test --json").has(&["py[test_a]::test_a.py::test_x passed", "py[test_b]::test_b.py::test_y failed"]);
}

#[test]
fn grep_leaves_out_a_listings_heading_and_total() {
    let listing = "[\"ops\"]:\r\n  ADD\r\n  MUL\r\n\r\nTotal: 2 operations\r\n";
    let with = |pattern: &str| printing(listing, &format!("rows_from.grep = '{pattern}'\nrun = 'true'"));
    with("^  [A-Z]+$").run("test --json").has(&["op[ADD] passed", "op[MUL] passed"]);
    with("^SUB").run("test --json").has(&["op error"]).says("printed no line that matches `^SUB`");
    with("(").run("test").exits(2).says("cannot use the pattern");
    models("", "rows_from.grep = 'a'").run("list").exits(2).says("narrow the glob instead");
}
