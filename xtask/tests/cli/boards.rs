//! Cases on devices that are reached through `connect`. Most run twice: through this machine's `sh`, and on a real board.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::build::C_PROJECT;
use crate::sandbox::{Outcome, Sandbox, send_signal, wait_until};
use crate::tools;

/// A project whose target `board` has one device.
pub struct Rig {
    pub sandbox: Sandbox,
    is_real: bool,
}

impl Rig {
    /// `keys` are more of the manifest, starting within the target's table.
    pub fn new(is_real: bool, keys: &str, suite: &str) -> Rig {
        let rig = Rig { sandbox: Sandbox::empty(), is_real };
        let pool = if is_real {
            rig.power("start");
            "connect = 'ssh -F ../board/ssh_config %{slot}'\ndir = \"/tmp/it's here\""
        } else {
            "connect = 'env -i PATH=/usr/bin:/bin'\ndir = \"../board/root/tmp/it's here\""
        };
        let manifest = format!("[pool.boards]\nslots = ['board']\n{pool}\n[target.board]\npool = 'boards'\n{keys}");
        rig.sandbox.write("xtask.toml", manifest);
        rig.sandbox.write("tests/s.test.toml", format!("defaults.targets = ['board']\n{suite}"));
        rig
    }

    fn power(&self, action: &str) {
        Outcome::of(Command::new(script()).arg(action).arg(self.sandbox.path("../board"))).exits(0);
    }

    /// The pool's `dir`, as this machine sees it.
    fn dir(&self) -> PathBuf {
        self.sandbox.root.with_file_name("board/root/tmp/it's here")
    }

    fn files(&self) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.dir()).into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
    }

    fn run(&self, line: &str) -> Outcome {
        self.sandbox.run_with(line, &[("PATH", &tools::path_with_cmake()), ("CALLERS", "leaked")])
    }

    /// How many processes of this machine, and so of the board, are a `sleep` of so many seconds.
    fn sleepers(&self, seconds: u32) -> usize {
        let lines =
            Path::new("/proc").read_dir().unwrap().flatten().flat_map(|it| std::fs::read(it.path().join("cmdline")));
        lines.filter(|line| *line == format!("sleep\0{seconds}\0").as_bytes()).count()
    }

    /// A length of sleep that no other test has.
    fn seconds(is_real: bool, number: u32) -> u32 {
        std::process::id() * 100 + number * 2 + u32::from(is_real)
    }
}

fn script() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../.ci/board")
}

impl Drop for Rig {
    fn drop(&mut self) {
        if self.is_real {
            let _ = Command::new(script()).arg("remove").arg(self.sandbox.path("../board")).status();
        }
    }
}

macro_rules! on_both {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn through_sh() {
                super::$name(false);
            }

            #[test]
            #[ignore = "needs dropbear-bin, busybox-static, openssh-client, and root or sudo"]
            fn on_a_board() {
                super::$name(true);
            }
        }
    )*};
}

on_both!(
    a_case_ends_as_it_would_here,
    any_text_stays_one_word_and_any_bytes_come_back,
    what_a_case_names_travels_and_its_outputs_come_back,
    files_travel_once_and_old_versions_go,
    nothing_outlives_a_timeout_an_interrupt_or_a_killed_run,
    built_programs_find_their_libraries,
);

fn a_case_ends_as_it_would_here(is_real: bool) {
    let suite = r#"test = [
        { name = "code", run = "sh -c 'exit 139'", expect.exit = 139 },
        { name = "ssh_code", run = "sh -c 'exit 255'", expect.exit = 255 },
        { name = "segv", run = "sh -c 'kill -SEGV $$'", expect.exit = 139 },
        { name = "int", run = "sh -c 'kill -INT $$'" },
        { name = "group", run = "sh -c 'kill 0'" },
        { name = "steps", steps = ["true", "false", "echo never"] },
        { name = "absent", run = "no-such-program", xfail_if = "os(linux)" },
        { name = "pipefail", script = "false | true; echo never" },
        { name = "stdin", script = "cat; echo out; echo err >&2; printf end" },
        { name = "env", env = { OWN = "b", "ODD-NAME" = "c" }, run = "env" },
        { name = "path", env.PATH = "%{here}/bin:%{env.PATH}", run = "tool" },
        { name = "flood", run = "yes" },
    ]"#;
    let rig = Rig::new(is_real, "env.OF_TARGET = 'a'", suite);
    rig.sandbox.write("tests/bin/tool", "#!/bin/sh\nuname");
    Outcome::of(Command::new("chmod").arg("+x").arg(rig.sandbox.path("tests/bin/tool"))).exits(0);
    let outcome = rig.run("test --json --max-log-mib 1");
    outcome.has(&[
        "code[board] passed",
        "ssh_code[board] passed",
        "segv[board] crashed",
        "int[board] crashed",
        "group[board] crashed",
        "steps[board] failed",
        "absent[board] error",
        "pipefail[board] failed",
        "stdin[board] passed",
        "env[board] passed",
        "path[board] passed",
        "flood[board] failed",
    ]);
    outcome
        .says("killed by SIGSEGV")
        .says("killed by SIGINT")
        .says("step 2 of 3 failed")
        .says("not found on the device");
    assert_eq!(outcome.never_says("never\\n").never_says("warning").log("stdin[board]"), "out\nerr\nend");
    let env = outcome.log("env[board]");
    for variable in ["OF_TARGET=a\n", "OWN=b\n", "ODD-NAME=c\n", "XTASK_SLOT=board\n"] {
        assert!(env.contains(variable), "{env}");
    }
    assert!(!env.contains("leaked"), "{env}");
}

fn any_text_stays_one_word_and_any_bytes_come_back(is_real: bool) {
    let pieces = ["'", "\"", " ", "\n", "$(x)", "`", "\\", "*", "é", "\u{81}", ";", "-n", "}", "~", "!", "\t", "#"];
    let mut random = fastrand::Rng::with_seed(14);
    let mut word = || (0..random.usize(0..6)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
    let words: Vec<String> = (0..200).map(|_| word()).collect();
    let command = serde_json::json!([&["printf".to_owned(), "[%s]".to_owned()], &words[..]].concat());
    let suite = format!(
        r#"test = [
            {{ name = "words", run = {command} }},
            {{ name = "bytes", inputs = ["data/*"], script = 'cat data/big; cp data/* "$XTASK_TMP"' }},
        ]"#
    );
    let rig = Rig::new(is_real, "", &suite);
    let big: Vec<u8> = (0..1_000_003).map(|_| *random.choice(b"~~\n\0\xff a").unwrap()).collect();
    // More than one batch, and some longer than an archive's header holds.
    let names: Vec<String> = words.iter().enumerate().map(|(n, it)| format!("{n}{it}{}", "x".repeat(n))).collect();
    rig.sandbox.write("tests/data/big", &big);
    for name in &names {
        rig.sandbox.write(&format!("tests/data/{name}"), name);
    }
    let outcome = rig.run("test --json");
    assert_eq!(outcome.exits(0).log("words[board]"), words.iter().map(|word| format!("[{word}]")).collect::<String>());
    let path = |key: &str| PathBuf::from(outcome.case("bytes[board]")[key].as_str().unwrap());
    assert!(std::fs::read(path("log")).unwrap() == big && std::fs::read(path("dir").join("big")).unwrap() == big);
    for name in &names {
        assert_eq!(&std::fs::read_to_string(path("dir").join(name)).unwrap(), name);
    }
}

fn what_a_case_names_travels_and_its_outputs_come_back(is_real: bool) {
    let suite = r#"
        fixture.made = { script = 'echo "$CALLERS $XTASK_SLOT" > "$XTASK_TMP/by"' }
        [[test]]
        name = "named"
        env.FILE = "%{root}/by variable"
        files."list" = "%{here}/by_list"
        script = """
            cat by_word "$FILE" "$(cat "$XTASK_TMP/list")" ../vendor/* ./folder/* "$XTASK_FIXTURE_MADE/by"
            ls | wc -l
            echo result > "$XTASK_TMP/out"
            ln -s "$XTASK_TMP/out" "$XTASK_TMP/link"
            echo kept > "$XTASK_COLLATE/graph"
            echo "wrote $XTASK_TMP/out"; ls ./folder"""
        expect.ordered = ["word", "variable", "list", "pushed", "whole", "leaked board", "3", "wrote %{tmp}/out"]
        expect.files.link.contains = ["result"]
        expect.files."%{collate}/graph".contains = ["kept"]
        [[test]]
        name = "twins"
        script = "echo other > twin_a; cmp twin_a twin_b"
        expect.exit = 1
        [[test]]
        name = "unwritten"
        files.out = "stale"
        run = "rm %{tmp}/out"
        expect.files.out.contains = ["stale"]"#;
    let rig = Rig::new(is_real, "push = ['vendor/*']", suite);
    for (path, text) in [
        ("tests/by_word", "word\n"),
        ("by variable", "variable\n"),
        ("tests/by_list", "list\n"),
        ("vendor/a", "pushed\n"),
        ("tests/folder/a", "whole\n"),
        ("tests/unnamed", "stays\n"),
        ("tests/twin_a", "same\n"),
        ("tests/twin_b", "same\n"),
    ] {
        rig.sandbox.write(path, text);
    }
    rig.run("test --json -j1").has(&["named[board] passed", "twins[board] passed", "unwritten[board] failed"]);
    assert_eq!(rig.sandbox.read("tests/twin_a"), "same\n");

    rig.run("test --changed twins").exits(0).says("1 unchanged");
    rig.sandbox.write("vendor/a", "edited\n");
    rig.run("test --changed twins").exits(0).never_says("unchanged");
    std::fs::remove_file(rig.sandbox.path("vendor/a")).unwrap();
    rig.run("test twins").exits(1).says("`vendor/*` of the target's `push` matches no file");
}

fn files_travel_once_and_old_versions_go(is_real: bool) {
    let suite = r#"
        fixture.model = { script = 'echo model > "$XTASK_TMP/m"', cache = true }
        [[test]]
        name = "read"
        params.n = [1, 2, 3]
        run = "cat data copy %{fixture.model}/m"
        expect.absent = ["spoilt"]
        [[test]]
        name = "spoil"
        script = "echo spoilt > data"
        [[test]]
        name = "after"
        run = "cat data other"
        expect.absent = ["spoilt"]"#;
    let rig = Rig::new(is_real, "", suite);
    rig.sandbox.write("tests/data", "first!\n").write("tests/copy", "first!\n").write("tests/other", "other\n");
    std::fs::create_dir_all(rig.dir()).unwrap();
    std::fs::write(rig.dir().join("somebody's"), "").unwrap();
    rig.run("test read").exits(0).says("Sent 2 file(s)");
    rig.run("test after").exits(0).says("Sent 1 file(s)");
    rig.run("test read after").exits(0).never_says("Sent");
    // A case that was slow would start first.
    std::fs::remove_file(rig.sandbox.path("target/xtask/history.json")).unwrap();
    rig.run("test -j1 spoil after").exits(0).says("Sent 1 file(s)").never_says("warning");
    let count = rig.files().len();
    for version in 0..3 {
        rig.sandbox.write("tests/other", format!("version {version}\n"));
        assert!(
            rig.run("test --json after").says("Sent 1 file(s)").log("after[board]").ends_with(&format!("{version}\n"))
        );
    }
    assert_eq!(rig.files().len(), count);
    assert!(rig.dir().join("somebody's").exists());
}

fn nothing_outlives_a_timeout_an_interrupt_or_a_killed_run(is_real: bool) {
    let seconds = Rig::seconds(is_real, 0);
    let family = format!("setsid sleep {seconds} & env -i sleep {seconds} &");
    let suite = format!(
        r#"test = [
            {{ name = "timeout", timeout = 1, script = "trap '' TERM; {family} wait" }},
            {{ name = "leaves", script = "{family} echo done" }},
            {{ name = "hangs", script = "{family} echo begun; wait" }},
        ]"#
    );
    let rig = Rig::new(is_real, "", &suite);
    let outcome = rig.run("test --json timeout leaves");
    outcome.has(&["timeout[board] timeout", "leaves[board] passed"]).says("left running");
    wait_until("they are gone", || rig.sleepers(seconds) == 0);
    for signal in ["INT", "KILL"] {
        let mut command = rig.sandbox.command("test hangs --no-capture");
        let output = std::fs::File::create(rig.sandbox.path("output")).unwrap();
        let mut run = command.stdout(output).stderr(std::process::Stdio::null()).spawn().unwrap();
        wait_until("its log has come", || rig.sandbox.read("output").contains("begun") && rig.sleepers(seconds) == 2);
        send_signal(&run, signal);
        assert_eq!(run.wait().unwrap().code(), (signal == "INT").then_some(130));
        wait_until("they are gone", || rig.sleepers(seconds) == 0);
        wait_until("its folder is gone", || !rig.files().iter().any(|file| file.ends_with(".alive")));
    }
}

fn built_programs_find_their_libraries(is_real: bool) {
    let keys = "backend = 'b'\nplatform = 'p'\n[backend.b]\nsource = 'b'\n[platform.p]\nlauncher = 'false emulator'";
    let suite = r#"test = [
        { name = "run", run = "%{exe.main}", expect.contains = ["answer 42"] },
        { name = "ctest", ctest = "b" },
    ]"#;
    let rig = Rig::new(is_real, keys, suite);
    let targets = "add_library(f SHARED f.c)\nset_target_properties(f PROPERTIES VERSION 1.2 SOVERSION 1 \
                   LIBRARY_OUTPUT_DIRECTORY deep)\nadd_executable(main main.c)\ntarget_link_libraries(main f)\n\
                   set(CMAKE_CROSSCOMPILING ON)\nenable_testing()\nadd_test(NAME one COMMAND main)\n\
                   set_tests_properties(one PROPERTIES PASS_REGULAR_EXPRESSION \"42 .*here/xtask-\")";
    rig.sandbox.write("b/CMakeLists.txt", format!("{C_PROJECT}{targets}")).write("b/f.c", "int f(void) { return 42; }");
    let main = r#"int f(void); int main(int n, char **words) { printf("answer %d %s\n", f(), words[0]); }"#;
    rig.sandbox.write("b/main.c", format!("#include <stdio.h>\n{main}"));
    rig.run("test").exits(0).says("2 passed");
}

#[test]
#[ignore = "needs libgtest-dev, dropbear-bin, busybox-static, openssh-client, and root or sudo"]
fn a_googletest_binary_is_listed_and_run_on_the_board() {
    let rig = Rig::new(true, "", "test = [{ name = 'g', gtest = './tests', isolation = 'session' }]");
    let source = r#"#include <gtest/gtest.h>
        TEST(Board, Passes) {}
        TEST(Board, Fails) { FAIL() << "on purpose"; }
        static int has_no_bash = access("/bin/bash", F_OK) ? 1 : (abort(), 0);"#;
    rig.sandbox.write("tests/tests.cc", source);
    let mut compiler = Command::new("c++");
    compiler.args(["tests.cc", "-o", "tests", "-lgtest_main", "-lgtest"]).current_dir(rig.sandbox.path("tests"));
    Outcome::of(&mut compiler).exits(0);
    let outcome = rig.run("test --json");
    outcome.has(&["g[board]::Board.Passes passed", "g[board]::Board.Fails failed"]);
    outcome.says("on purpose").says("a process of its own").says("Sent 1 file(s)");
    rig.power("cut");
    rig.run("test --json").has(&["g[board] error"]).says("the board has no power");
}

#[test]
#[ignore = "needs dropbear-bin, busybox-static, openssh-client, and root or sudo"]
fn a_board_keeps_what_a_case_has_mounted_and_gets_again_what_it_has_lost() {
    let suite = r#"test = [
        { name = "mounts", script = 'mkdir -p /tmp/set "$XTASK_TMP/m"; echo > /tmp/set/data; mount -o bind /tmp/set "$XTASK_TMP/m"' },
        { name = "wipes", script = 'cat data; rm -r "/tmp/it"*/*/files' },
        { name = "reads", run = "cat data other /tmp/set/data" },
    ]"#;
    let rig = Rig::new(true, "", suite);
    rig.sandbox.write("tests/data", "data").write("tests/other", "other");
    rig.run("test -j1").exits(0).says("3 passed");
    rig.run("test reads").exits(0).never_says("Sent");
}

#[test]
fn what_cannot_work_on_a_device_says_why() {
    let rig = Rig::new(false, "[pool.here]\nslots = ['0']", "");
    for (keys, flags, text) in [
        ("pool = 'boards'", "", "only a target can name it"),
        ("pool = 'here'", "", "would take the place of `boards`"),
        ("cards = 2", "", "a case gets one device"),
        ("expect.files.'%{here}/out'.contains = ['x']", "", "only %{tmp} and %{collate} come back"),
        ("", "--debug=gdb", "the case runs on a device"),
    ] {
        rig.sandbox
            .write("tests/s.test.toml", format!("[[test]]\nname = 't'\ntargets = ['board']\nrun = 'true'\n{keys}"));
        rig.run(&format!("test {flags}")).exits(2).says(text);
    }
    let foreign = rig.dir().join(format!("xtask-{}", Outcome::of(Command::new("id").arg("-u")).stdout.trim()));
    std::fs::create_dir_all(foreign.join("files")).unwrap();
    rig.run("test").exits(1).says("has files that this tool did not make");
    rig.run("doctor").exits(0).says("device board").says("has files that this tool did not make");

    for (manifest, text) in [
        ("pool.p = { slots = ['-oProxyCommand=x'], connect = 'ssh %{slot}' }", "taken for an option"),
        ("pool.p = { slots = ['0'], dir = '/data' }", "has no `connect`"),
        ("pool.p = { slots = ['0'], reset = 'true' }", "add `health`"),
        ("pool.p = { slots = ['0'], health = 'test %{tmp}' }", "has no value in this table"),
        ("target.t.push = ['*.so']", "has no device to `push` to"),
    ] {
        Sandbox::project(manifest, "").run("list").exits(2).says(text);
    }
}
