//! Cases on devices that are reached through `connect`. Most run on each kind of [`Device`].

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::build::C_PROJECT;
use crate::sandbox::{Outcome, Sandbox, send_signal, wait_until};
use crate::tools;

#[derive(Clone, Copy, PartialEq)]
pub enum Device {
    /// This machine's own `sh` and programs.
    Sh,
    /// BusyBox behind dropbear.
    Board,
    /// Only mksh and toybox, as Android has.
    Android,
}

/// A project whose target `board` has one device.
pub struct Rig {
    pub sandbox: Sandbox,
    device: Device,
}

impl Rig {
    /// `keys` are more of the manifest, starting within the target's table.
    pub fn new(device: Device, keys: &str, suite: &str) -> Rig {
        let rig = Rig { sandbox: Sandbox::empty(), device };
        let local = |path: &str| format!("connect = 'env -i PATH={path}'\ndir = \"../board/root/tmp/it's here\"");
        let pool = match device {
            Device::Sh => local("/usr/bin:/bin"),
            Device::Board => {
                rig.power("start");
                "connect = 'ssh -F ../board/ssh_config %{slot}'\ndir = \"/tmp/it's here\"".to_owned()
            }
            Device::Android => {
                let programs = rig.sandbox.root.with_file_name("system");
                std::fs::create_dir(&programs).unwrap();
                for name in Outcome::of(&mut Command::new("toybox")).stdout.split_whitespace() {
                    symlink("/usr/bin/toybox", programs.join(name)).unwrap();
                }
                symlink("/bin/mksh", programs.join("sh")).unwrap();
                local(programs.to_str().unwrap())
            }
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
    fn seconds(device: Device, number: u32) -> u32 {
        std::process::id() * 100 + number * 3 + device as u32
    }
}

fn script() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../.ci/board")
}

impl Drop for Rig {
    fn drop(&mut self) {
        if self.device == Device::Board {
            let _ = Command::new(script()).arg("remove").arg(self.sandbox.path("../board")).status();
        }
    }
}

macro_rules! on_each {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn through_sh() {
                super::$name(super::Device::Sh);
            }

            #[test]
            #[ignore = "needs dropbear-bin, busybox-static, openssh-client, and root or sudo"]
            fn on_a_board() {
                super::$name(super::Device::Board);
            }

            #[test]
            #[ignore = "needs mksh and toybox"]
            fn as_on_android() {
                super::$name(super::Device::Android);
            }
        }
    )*};
}

on_each!(
    a_case_ends_as_it_would_here,
    any_text_stays_one_word_and_any_bytes_come_back,
    what_a_case_names_travels_and_its_outputs_come_back,
    files_travel_once_and_old_versions_go,
    nothing_outlives_a_timeout_an_interrupt_or_a_killed_run,
    built_programs_find_their_libraries,
    a_daemon_stays_out_of_later_logs_and_ends_with_the_run,
    private_files_stay_private,
);

fn a_case_ends_as_it_would_here(device: Device) {
    let suite = r#"test = [
        { name = "code", run = "sh -c 'exit 139'", expect.exit = 139 },
        { name = "ssh_code", run = "sh -c 'exit 255'", expect.exit = 255 },
        { name = "segv", run = "sh -c 'kill -SEGV $$'", expect.exit = 139 },
        { name = "int", run = "sh -c 'kill -INT $$'" },
        { name = "pipe", run = "sh -c 'kill -PIPE $$'", expect.exit = 141 },
        { name = "like_int", run = "sh -c 'exit 130'", expect.exit = 130 },
        { name = "like_pipe", run = "sh -c 'exit 141'" },
        { name = "group", run = "sh -c 'kill 0; exit'" },
        { name = "steps", steps = ["true", "false", "echo never"] },
        { name = "absent", run = "no-such-program", xfail_if = "os(linux)" },
        { name = "pipefail", script = "false | true; echo never" },
        { name = "stdin", script = "cat; echo out; echo err >&2; printf end" },
        { name = "env", env = { OWN = "b", "ODD-NAME" = "c" }, run = "env" },
        { name = "path", env.PATH = "%{here}/bin:%{env.PATH}", run = "tool" },
        { name = "no_builtin", run = ["echo", 'a\nb'], expect.contains = 'a\nb' },
        { name = "flood", run = "yes" },
    ]"#;
    let rig = Rig::new(device, "env.OF_TARGET = 'a'", suite);
    rig.sandbox.write("tests/bin/tool", "#!/bin/sh\nuname");
    Outcome::of(Command::new("chmod").arg("+x").arg(rig.sandbox.path("tests/bin/tool"))).exits(0);
    let outcome = rig.run("test --json --max-log-mib 1");
    outcome.has(&[
        "code[board] passed",
        "ssh_code[board] passed",
        "segv[board] crashed",
        "int[board] crashed",
        "pipe[board] crashed",
        "like_int[board] passed",
        "like_pipe[board] failed",
        "group[board] crashed",
        "steps[board] failed",
        "absent[board] error",
        "pipefail[board] failed",
        "stdin[board] passed",
        "env[board] passed",
        "path[board] passed",
        "no_builtin[board] passed",
        "flood[board] failed",
    ]);
    outcome
        .says("killed by SIGSEGV")
        .says("killed by SIGINT")
        .says("killed by SIGPIPE")
        .says("exit code 141, expected 0")
        .says("step 2 of 3 failed")
        .says("not found on the device");
    assert_eq!(outcome.never_says("never\\n").never_says("warning").log("stdin[board]"), "out\nerr\nend");
    let env = outcome.log("env[board]");
    for variable in ["OF_TARGET=a\n", "OWN=b\n", "ODD-NAME=c\n", "XTASK_SLOT=board\n"] {
        assert!(env.contains(variable), "{env}");
    }
    assert!(!env.contains("leaked"), "{env}");
}

fn any_text_stays_one_word_and_any_bytes_come_back(device: Device) {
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
    let rig = Rig::new(device, "", &suite);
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

fn what_a_case_names_travels_and_its_outputs_come_back(device: Device) {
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
    let rig = Rig::new(device, "push = ['vendor/*']", suite);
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

fn files_travel_once_and_old_versions_go(device: Device) {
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
    let rig = Rig::new(device, "", suite);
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

fn nothing_outlives_a_timeout_an_interrupt_or_a_killed_run(device: Device) {
    let seconds = Rig::seconds(device, 0);
    let family = format!("setsid sh -c 'exec sleep {seconds}' & env -i sleep {seconds} &");
    let suite = format!(
        r#"test = [
            {{ name = "timeout", timeout = 1, script = "trap '' TERM; {family} wait" }},
            {{ name = "leaves", script = "{family} echo done" }},
            {{ name = "hangs", script = "{family} echo begun; wait" }},
        ]"#
    );
    let rig = Rig::new(device, "", &suite);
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

fn a_daemon_stays_out_of_later_logs_and_ends_with_the_run(device: Device) {
    let seconds = Rig::seconds(device, 1);
    let suite = format!(
        r#"[[test]]
        name = "starts"
        serial = true
        script = """
            env -i PATH="$PATH" setsid sh -c 'echo >up; while :; do echo chatter; sleep 0.01; done' 7<&- &
            env -i PATH="$PATH" setsid sh -c 'echo >quiet; exec sleep {seconds}' >/dev/null 2>&1 &
            until [ -e up ] && [ -e quiet ]; do sleep 0.01; done"""
        [[test]]
        name = "next"
        serial = true
        script = 'sleep 0.1; echo own'"#
    );
    let rig = Rig::new(device, "", &suite);
    let outcome = rig.run("test --json");
    assert_eq!(outcome.exits(0).says("left running").log("next[board]"), "own\n");
    wait_until("the quiet one is gone", || rig.sleepers(seconds) == 0);
}

fn private_files_stay_private(device: Device) {
    let script = r#"stat -c "%n %a" key public; umask 077; echo > "$XTASK_TMP/made""#;
    let rig = Rig::new(device, "", &format!("test = [{{ name = 't', script = '{script}' }}]"));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for (name, mode) in [("tests/key", 0o640), ("tests/public", 0o644)] {
        let path = rig.sandbox.write(name, "same").path(name);
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
    }
    let outcome = rig.run("test --json");
    assert!(outcome.exits(0).log("t[board]").starts_with("key 600\npublic 6"));
    assert_eq!(mode(&Path::new(outcome.case("t[board]")["dir"].as_str().unwrap()).join("made")), 0o600);
    assert_eq!(mode(&rig.dir().read_dir().unwrap().next().unwrap().unwrap().path()), 0o700);
}

/// The case prints for longer than the time between two pulses.
#[test]
#[ignore = "needs mksh and toybox"]
fn no_line_is_lost_to_the_answer_to_a_pulse() {
    let script = "{ sleep 2.2; echo >stop; } & n=0; until [ -e stop ]; do n=$((n + 1)); echo $n; done; echo $n";
    let rig = Rig::new(Device::Android, "", &format!("test = [{{ name = 't', script = '{script}' }}]"));
    let log = rig.run("test --json").exits(0).log("t[board]");
    let total: usize = log.lines().last().unwrap().parse().unwrap();
    assert!(log.lines().eq((1..=total).chain([total]).map(|number| number.to_string())));
}

#[test]
fn a_process_that_cannot_be_found_does_not_keep_its_case_open() {
    // It holds the case's pipe, but under a number where nobody looks.
    let daemon = r#"env -i setsid sh -c "echo >up; exec sleep 600" 6>&1 >/dev/null 2>&1 &"#;
    let script = format!(r#"{daemon} until [ -e up ]; do sleep 0.01; done; echo last; echo back >"$XTASK_TMP/out""#);
    let suite = format!("test = [{{ name = 't', script = '{script}', expect.files.out.contains = 'back' }}]");
    assert_eq!(Rig::new(Device::Sh, "", &suite).run("test --json").exits(0).log("t[board]"), "last\n");
}

/// A device with only the programs that every device needs. `scripts` take the place of some.
fn sparse_rig(suite: &str, scripts: &[(&str, &str)]) -> Rig {
    let rig = Rig::new(Device::Sh, "", suite);
    for (name, body) in scripts {
        rig.sandbox.write_script(&format!("../bin/{name}"), body);
    }
    let programs = rig.sandbox.root.with_file_name("bin");
    std::fs::create_dir_all(&programs).unwrap();
    for name in "cat chmod cp find grep head id ln mkdir mv rm setsid sh sleep stat tar touch".split(' ') {
        let found = ["/usr/bin", "/bin"].iter().map(|folder| Path::new(folder).join(name)).find(|it| it.exists());
        if !programs.join(name).exists() {
            symlink(found.unwrap(), programs.join(name)).unwrap();
        }
    }
    rig.sandbox
        .write("xtask.toml", rig.sandbox.read("xtask.toml").replace("/usr/bin:/bin", programs.to_str().unwrap()));
    rig
}

#[test]
fn a_pipeline_does_not_pass_for_want_of_pipefail() {
    let suite = r#"test = [
        { name = "hidden", script = "echo\nfalse | cat", xfail_if = "os(linux)" },
        { name = "meant", script = "set +o pipefail; false | cat; set -o pipefail" },
        { name = "none", script = "set -euo pipefail; case a in a|b) echo 'c|d' || false ;; esac" },
    ]"#;
    let outcome = sparse_rig(suite, &[]).run("test --json");
    // A newer dash has the option.
    if Outcome::of(Command::new("sh").args(["-c", "set -o pipefail"])).code == 0 {
        outcome.has(&["hidden[board] xfailed", "meant[board] passed", "none[board] passed"]);
    } else {
        outcome.has(&["hidden[board] error", "meant[board] passed", "none[board] passed"]);
        outcome.says("line 2 of its script has a pipeline").says("set +o pipefail");
    }
}

#[test]
fn a_folder_where_no_program_starts_is_the_devices_fault() {
    let chmod = r#"[ "$1" = u+x ] || exec /bin/chmod "$@""#;
    let rig = sparse_rig("test = [{ name = 't', run = 'cat' }]", &[("chmod", chmod)]);
    let outcome = rig.run("test --json");
    let reason = outcome.has(&["t[board] error"]).json()["set_aside"][0]["reason"].to_string();
    assert!(reason.contains("noexec") && reason.contains("another `dir`"), "{reason}");
    rig.run("doctor").says("no program can start");
}

#[test]
fn a_working_folder_travels_and_what_stays_is_named() {
    let suite = r#"test = [{ name = "c", ctest = "b" }, { name = "cwd", cwd = "../other", run = "sh -c 'cat i*'" }]"#;
    let rig = Rig::new(Device::Sh, "backend = 'b'\n[backend.b]\nsource = 'b'", suite);
    let outside = rig.sandbox.root.with_file_name("model");
    let tests = format!(
        r#"cmake_minimum_required(VERSION 3.20)
        project(b NONE)
        enable_testing()
        file(WRITE ${{CMAKE_BINARY_DIR}}/made.txt stale)
        add_test(NAME source COMMAND sh -c "cat i* && ! cat .e*" WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}}/data)
        add_test(NAME writes COMMAND sh -c "set -- m*.txt && grep stale $1 && echo fresh >$1")
        add_test(NAME reads COMMAND grep fresh made.txt)
        set_tests_properties(reads PROPERTIES DEPENDS writes)
        add_test(NAME large COMMAND sh -c "ls h*" WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}}/large)
        add_test(NAME outside COMMAND false {})"#,
        outside.display()
    );
    rig.sandbox.write("b/CMakeLists.txt", tests);
    for name in ["b/data/in", "b/data/.env", "b/large/huge", "other/in", "../model"] {
        rig.sandbox.write(name, "");
    }
    std::fs::File::create(rig.sandbox.path("b/large/huge")).unwrap().set_len(65 << 20).unwrap();
    let outcome = rig.run("test --json");
    outcome.has(&[
        "c[board]::source passed",
        "c[board]::writes passed",
        "c[board]::reads passed",
        "c[board]::large failed",
        "c[board]::outside failed",
        "cwd[board] passed",
    ]);
    let notes = |id: &str| outcome.case(id)["notes"].to_string();
    assert!(notes("c[board]::large").contains("b/large was not sent, since it has over 64 MiB"));
    assert!(notes("c[board]::outside").contains(&format!("{} was not sent", outside.display())));
    outcome.says("warning: a case may lack files on board");
}

#[test]
fn a_test_whose_runner_stays_here_says_so() {
    let suite = format!("test = [{{ name = 'py', pytest = 'test_a.py', python = '{}' }}]", tools::python_with_pytest());
    let rig = Rig::new(Device::Sh, "", &suite);
    rig.sandbox.write("tests/test_a.py", "def test_a(): pass");
    let case = &rig.run("test --json").exits(0).cases()[0];
    assert_eq!(case["notes"][0], "it ran on this machine, not on the device board, which it only held");
    assert_eq!(case["ran"]["on_host"], true);
}

#[test]
fn a_parameter_that_no_variable_can_hold_still_fills_a_file() {
    let suite = r#"defaults.rows = "rows.json"
        defaults.files.in = "%{param.big}"
        test = [
            { name = "run", targets = ["here", "board"], run = "wc -c %{tmp}/in", expect.contains = "200000 " },
            { name = "script", targets = ["here", "board"], script = "echo $XTASK_PARAM_SMALL", expect.contains = "1.10" },
            { name = "named", targets = ["here", "board"], script = "echo $XTASK_PARAM_BIG" },
        ]"#;
    let rig = Rig::new(Device::Sh, "[target.here]", suite);
    // Each of the others fits, but together they do not.
    let others: String = (0..25).map(|number| format!(r#", "p{number}": "{}""#, "y".repeat(100_000))).collect();
    let big = "x".repeat(200_000);
    rig.sandbox.write("tests/rows.json", format!(r#"[{{"id": "r", "small": 1.10, "big": "{big}"{others}}}]"#));
    let outcome = rig.run("test --json");
    for target in ["here", "board"] {
        let status = |name: &str| outcome.case(&format!("{name}[{target},r]"))["status"].clone();
        assert_eq!([status("run"), status("script"), status("named")], ["passed", "passed", "error"]);
        assert!(outcome.reason(&format!("named[{target},r]")).contains("XTASK_PARAM_BIG has 200000 bytes"));
    }
}

fn built_programs_find_their_libraries(device: Device) {
    let keys = "backend = 'b'\nplatform = 'p'\n[backend.b]\nsource = 'b'\n[platform.p]\nlauncher = 'false emulator'";
    let suite = r#"test = [
        { name = "run", run = "%{exe.main}", expect.contains = ["answer 42"] },
        { name = "ctest", ctest = "b" },
    ]"#;
    let rig = Rig::new(device, keys, suite);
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
    let rig = Rig::new(Device::Board, "", "test = [{ name = 'g', gtest = './tests', isolation = 'session' }]");
    let source = r#"#include <gtest/gtest.h>
        TEST(Board, Passes) {}
        TEST(Board, Fails) { FAIL() << "on purpose"; }
        static int has_no_bash = access("/bin/bash", F_OK) ? 1 : (abort(), 0);"#;
    rig.sandbox.write("tests/tests.cc", source);
    let mut compiler = Command::new("c++");
    compiler.args(["tests.cc", "-o", "tests", "-lgtest_main", "-lgtest"]).current_dir(rig.sandbox.path("tests"));
    Outcome::of(&mut compiler).exits(0);
    let outcome = rig.run("test --json -j1");
    outcome.has(&["g[board]::Board.Passes passed", "g[board]::Board.Fails failed"]);
    // A process of the test's own would have printed GoogleTest's summary into its log.
    outcome.says("on purpose").says("Sent 1 file(s)").never_says("1 FAILED TEST");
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
    let rig = Rig::new(Device::Board, "", suite);
    rig.sandbox.write("tests/data", "data").write("tests/other", "other");
    rig.run("test -j1").exits(0).says("3 passed");
    rig.run("test reads").exits(0).never_says("Sent");
}

#[test]
fn what_cannot_work_on_a_device_says_why() {
    let rig = Rig::new(Device::Sh, "[pool.here]\nslots = ['0']", "");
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
