//! No secret is in anything that is stored, printed or shipped.

use std::path::PathBuf;

use crate::sandbox::{Outcome, Sandbox};

const TOKEN: &str = "hf_0aZ9qQ7x'Lm\"42kk";
/// Any of these in a file is a leak, however the value was quoted or cut.
const PIECES: [&str; 2] = ["hf_0aZ", "42kk"];

fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    let path = crate::tools::path_with_cmake();
    let outcome = sandbox.run_with(line, &[("HF_TOKEN", TOKEN), ("PATH", &path)]);
    for piece in PIECES {
        outcome.never_says(piece);
    }
    outcome
}

fn leaking_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(&sandbox.root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let leaks = |path: &PathBuf| PIECES.iter().any(|piece| sandbox.read(path).contains(piece));
    files.map(walkdir::DirEntry::into_path).filter(leaks).collect()
}

#[test]
fn raw_text_is_judged_and_only_masked_text_is_kept() {
    let suite = r#"
        fixture.login = { script = 'echo "as $HF_TOKEN"', cache = true, teardown = "sh -c 'printenv HF_TOKEN; false'" }
        [[test]]
        name = "judged"
        run = "printenv HF_TOKEN"
        uses = ["login"]
        expect.matches = ['^hf_.{13}kk$']
        [[test]]
        name = "named"
        run = ["sh", "-c", 'echo "error: denied for $1"; cat %{tmp}/netrc; false', "sh", "--token=%{env.HF_TOKEN}"]
        files.netrc = "password %{env.HF_TOKEN}"
        [[test]]
        name = "cut"
        params.n = [92, 143, 192, 493]
        script = 'pad=$(printf "%${XTASK_PARAM_N}s" | tr " " x); echo "bad $pad$HF_TOKEN$pad$pad$HF_TOKEN$pad"'
        expect = { absent = ["bad"], contains = ["bad xxy"] }
        [[test]]
        name = "in_pieces"
        script = 'printf %s "${HF_TOKEN:0:9}"; sleep 0.1; echo "${HF_TOKEN:9}"'
        expect.snapshot = "token.txt"
        [[test]]
        name = "found"
        rows_from.run = "printenv HF_TOKEN"
        run = "false"
    "#;
    let sandbox = Sandbox::project("known = 'known'", suite);
    let reports = "--junit j.xml --html h.html --markdown m.md";
    run(&sandbox, &format!("test --bless --no-capture --retries 1 --dump-path . --run-dir kept {reports}")).exits(1);
    run(&sandbox, "report --update-known").says("found[$HF_TOKEN]");
    run(&sandbox, "list --json").exits(0);
    let outcome = run(&sandbox, "test --json");
    outcome.says("8 passed, 0 failed").says("teardown");
    assert_eq!(outcome.log("judged"), "$HF_TOKEN\n");
    assert!(outcome.case("named")["repeat"]["steps"][0].as_str().unwrap().ends_with("'--token='$HF_TOKEN"));
    assert_eq!(leaking_files(&sandbox), [] as [PathBuf; 0]);
}

#[test]
fn a_command_shows_any_variable_by_its_name() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nrun = 'false -j10 %{env.JOBS} %{env.ACCOUNT}'");
    let outcome = sandbox.run_with("test", &[("JOBS", "1"), ("ACCOUNT", "team-42")]);
    outcome.says("ran: false -j10 $JOBS $ACCOUNT\n").says("exit code 1").never_says("team-42");
}

#[test]
fn a_suites_own_variable_or_an_option_is_a_secret_too() {
    let suite =
        "[[test]]\nname = 'a'\nscript = 'echo $API_KEY $XTASK_OPTION_DB_PASSWORD; false'\nenv.API_KEY = '%{env.PLAIN}'";
    let sandbox = Sandbox::project("option.db-password.type = 'string'", suite);
    let outcome = sandbox.run_with("test --db-password 42kk-and-more --junit j.xml", &[("PLAIN", "hf_0aZ-and-more")]);
    outcome.says("$API_KEY $XTASK_OPTION_DB_PASSWORD").never_says("and-more");
    assert_eq!(leaking_files(&sandbox), [] as [PathBuf; 0]);
}

#[test]
fn an_escaped_secret_is_found_and_so_is_a_suites_own_in_a_rows_id() {
    let suite = r#"
        [[test]]
        name = "a"
        env.OWN_KEY = "%{env.PLAIN}"
        rows_from.run = "printenv OWN_KEY"
        script = '''printf '%q\n' "$A_KEY"; python3 -c 'import json, os; print(json.dumps(os.environ["A_KEY"]))' '''
        expect.matches = "auth %{env.A_KEY}"
    "#;
    let sandbox = Sandbox::project("", suite);
    let outcome = sandbox.run_with("test --junit j.xml", &[("A_KEY", r"hf_0aZ-1.2 \é"), ("PLAIN", "42kk-and-more")]);
    outcome.exits(1).says("a[$OWN_KEY]").says("auth $A_KEY").never_says("and-more");
    assert!(!sandbox.read("j.xml").contains("and-more") && !outcome.stdout.contains(r"hf_0aZ\-"));
    assert!(outcome.stdout.contains("\"$A_KEY\""), "{}", outcome.stdout);
}

#[test]
fn a_password_that_is_an_ordinary_word_changes_no_verdict() {
    let suite = "[[test]]\nname = 'postgres'\nparams.db = ['postgres', 'other']\nrun = 'test %{param.db} = other'";
    let sandbox = Sandbox::project("known = 'known'", suite);
    sandbox.write("known/@none.toml", "[status]\n'tests/s::postgres[db:postgres]' = 'failed'");
    let outcome = sandbox.run_with("test --json db:postgres", &[("DB_PASSWORD", "postgres"), ("A_KEY", "attempts")]);
    outcome.exits(0).has(&["postgres[db:$DB_PASSWORD] xfailed"]).never_says("warning");
    assert_eq!(outcome.cases()[0]["attempts"], 1);
}

#[test]
fn a_pytest_id_or_an_import_leaves_no_secret() {
    let test = "import os, pytest\nprint(os.environ['HF_TOKEN'])\n\
                @pytest.mark.parametrize('t', [os.environ['HF_TOKEN']])\ndef test_a(t): assert t == 'x' * 30";
    let sandbox = crate::pytest::project("", "args = '-s'", test);
    for _ in 0..2 {
        run(&sandbox, "test --junit j.xml").exits(1).says("test_a[$HF_TOKEN]");
    }
    assert_eq!(leaking_files(&sandbox), [] as [PathBuf; 0]);
}

#[test]
fn a_define_is_in_no_build_log_and_no_bundle() {
    let manifest = "[backend.ops]\nsource = 'ops'\ndefines = { AUTH = '%{env.HF_TOKEN}', OWNER = '%{env.ACCOUNT}' }";
    let sandbox = Sandbox::project(manifest, "[[test]]\nname = 'a'\nrun = 'true'");
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(ops VERSION 1.0 LANGUAGES C)\nmessage(\"as ${AUTH}\")\n\
                 add_library(ops SHARED ops.c)\ntarget_compile_definitions(ops PRIVATE OWNER=${OWNER} AUTH=\"${AUTH}\")";
    sandbox.write("ops/CMakeLists.txt", cmake).write("ops/ops.c", "int answer(void) { return 42; }");
    let path = crate::tools::path_with_cmake();
    let dist = || {
        let variables = [("HF_TOKEN", "hf_0aZ9qQ7x"), ("ACCOUNT", "team42"), ("PATH", &path)];
        sandbox.run_with("dist --no-test -o out", &variables)
    };
    let bundle = dist().exits(0).stdout.trim().to_owned();
    let manifest = sandbox.run(&format!("dist --json --verify '{bundle}'"));
    manifest.exits(0).says("OWNER=$ACCOUNT").says("$HF_TOKEN").never_says("hf_0aZ");
    let log = sandbox.read("target/xtask/backends/dist/ops/build.log");
    assert!(log.contains("as $HF_TOKEN") && !log.contains("hf_0aZ") && !log.contains("team42"), "{log}");

    sandbox.write("ops/ops.c", "const char *auth(void) { return AUTH; }");
    dist().exits(1).says("has the value of HF_TOKEN").never_says("hf_0aZ");
}
