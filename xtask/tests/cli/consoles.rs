//! Boards behind a flasher and a console. A port is a FIFO or a pseudo-terminal, and an image is a shell script.

use std::process::{Command, Stdio};

use crate::sandbox::{Outcome, Sandbox, wait_until};

/// `board ACTION SLOT [IMAGE [ARGUMENTS]]`. A script `SLOT.before-ACTION` or `SLOT.after-ACTION` can spoil an action.
const BOARD: &str = r#"
action=$1 slot=$2 image=$3 arguments=$4
halt() { [ ! -e $slot.pid ] || kill -9 -$(cat $slot.pid) 2>/dev/null || true; }
load() { halt; cp "$image" $slot.image; echo "${image##*/}" >>$slot.flashes; }
boot() { halt; setsid sh $slot.image $arguments >$slot.port 2>/dev/null & echo $! >$slot.pid; }
[ ! -e $slot.before-$action ] || . ./$slot.before-$action
case $action in load) load;; boot) boot;; both) load; boot;; esac
[ ! -e $slot.after-$action ] || . ./$slot.after-$action
echo DONE by the flasher"#;

const FLASH: &str = "flash = './board both %{slot} %{program}'";
const FLASH_AND_START: &str = "flash = './board load %{slot} %{program}'\nstart = './board boot %{slot}'";

/// Each image is a test of its name.
fn lab(slots: &[&str], pool_keys: &str, test_keys: &str, images: &[(&str, &str)]) -> Sandbox {
    let tables = Vec::from_iter(slots.iter().map(|id| format!("{{ id = '{id}', port = '{id}.port' }}")));
    let console = if pool_keys.contains("console") { "" } else { "console.port = '%{slot.port}'" };
    let manifest = format!(
        "[target.b]\npool = 'lab'\ncrash_matches = 'HardFault'\n[pool.lab]\nslots = [{}]\n{console}\n{pool_keys}",
        tables.join(", ")
    );
    let tests = images.iter().map(|(name, _)| format!("[[test]]\nname = '{name}'\nrun = '{name}.sh'\n"));
    let suite = format!("[defaults]\ntargets = ['b']\n{test_keys}\n{}", String::from_iter(tests));
    let sandbox = Sandbox::project(&manifest, &suite);
    sandbox.write_script("board", BOARD);
    for (name, image) in images {
        sandbox.write(&format!("tests/{name}.sh"), image);
    }
    for slot in slots {
        assert!(Command::new("mkfifo").arg(sandbox.path(format!("{slot}.port"))).status().unwrap().success());
    }
    sandbox
}

fn set_aside(outcome: &Outcome) -> Vec<String> {
    let devices = outcome.json()["set_aside"].as_array().cloned().unwrap_or_default();
    devices.iter().map(|device| device["device"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_image_is_judged_by_what_its_board_prints() {
    let images = [
        ("good", r"printf '\0\377\376first\r\n\377DONE\r\n'"),
        ("wrong", "echo other; echo DONE"),
        ("fault", "echo first; echo HardFault pc=0x40"),
    ];
    for keys in
        [FLASH, FLASH_AND_START, &format!("{FLASH_AND_START}\nconsole.run = 'sh -c \"exec cat <>%{{slot.port}}\"'")]
    {
        let sandbox = lab(&["b0"], keys, "until = '^DONE$'\nexpect.matches = '^first$'", &images);
        let outcome = sandbox.run("test --json");
        outcome.exits(1).has(&["good[b] passed", "wrong[b] failed", "fault[b] crashed"]);
        assert_eq!(outcome.log("good[b]"), "first\r\nDONE\r\n");
    }
}

#[test]
fn one_flash_serves_all_tests_of_an_image_and_the_format_ends_it() {
    let unity = "echo t.c:1:a:PASS; echo t.c:2:b:FAIL: no; echo 2 Tests 1 Failures 0 Ignored; echo FAIL";
    let sandbox = lab(&["b0"], FLASH_AND_START, "cases_from = 'unity'", &[("u", unity)]);
    sandbox.run("test --json").exits(1).has(&["u[b] passed", "u[b]::a passed", "u[b]::b failed"]);
    assert_eq!(sandbox.read("b0.flashes"), "u.sh\n");

    let images = [("first", "echo 1..2; echo ok a; sleep 0.6; echo not ok b"), ("last", "echo ok a; echo 1..1")];
    let outcome = lab(&["b0"], FLASH_AND_START, "cases_from = 'tap'", &images).run("test --json");
    outcome.has(&[
        "first[b] passed",
        "first[b]::a passed",
        "first[b]::b failed",
        "last[b] passed",
        "last[b]::a passed",
    ]);
}

#[test]
fn no_line_of_an_earlier_image_counts() {
    let keys = "until = 'DONE'\ntimeout = 2\nexpect.contains = 'right'";
    let chatters = "echo right; echo DONE; while :; do echo right; sleep 0.02; done";
    for pool_keys in [FLASH, FLASH_AND_START] {
        let sandbox = lab(&["b0"], pool_keys, keys, &[("a", chatters), ("b", "echo DONE")]);
        sandbox.write("b0.before-both", "sleep 0.15").write("b0.before-load", "sleep 0.15");
        sandbox.run("test --json -j1").has(&["a[b] passed", "b[b] failed"]);
    }

    // The flasher resets the board before it loads, and the new image says nothing.
    let restart = "[ ! -e $slot.image ] || boot; sleep 1";
    for pool_keys in [FLASH, FLASH_AND_START] {
        let sandbox = lab(&["b0"], pool_keys, keys, &[("a", "echo right; echo DONE"), ("b", "true")]);
        sandbox.write("b0.before-both", restart).write("b0.before-load", restart);
        sandbox.run("test --json -j1").has(&["a[b] passed", "b[b] timeout"]);
    }
}

#[test]
fn a_backlog_is_drained_to_its_end_and_a_board_that_never_halts_is_an_error() {
    let backlog = "(for n in $(seq 40); do echo right DONE; sleep 0.04; done >$slot.port) >/dev/null 2>&1 &";
    let sandbox = lab(&["b0"], FLASH_AND_START, "until = 'DONE'\nexpect.contains = 'right'", &[("a", "echo DONE")]);
    sandbox.write("b0.after-load", backlog).run("test --json").has(&["a[b] failed"]);
    sandbox.write("b0.after-load", backlog.replace("40", "400"));
    sandbox.run("test --json --timeout-scale 0.1").has(&["a[b] error"]).says("leave it halted");
}

#[test]
fn a_board_that_resets_in_a_loop_is_the_tests_failure() {
    let images =
        [("early", "while :; do echo boot; sleep 0.05; done"), ("late", "echo boot; echo DONE; echo boot; echo DONE")];
    let outcome = lab(&["b0"], FLASH, "until = 'DONE'\ntimeout = 2", &images).run("test --json");
    outcome.has(&["early[b] timeout", "late[b] error"]).says("second end");
    assert!(set_aside(&outcome).is_empty());
}

#[test]
fn a_flash_that_fails_is_the_boards_fault_only_if_another_board_takes_the_image() {
    let images = [("a", "echo DONE"), ("b", "echo DONE")];
    for spoiler in ["echo no probe; exit 1", "sleep 1000"] {
        let sandbox = lab(&["b0", "b1"], FLASH_AND_START, "until = 'DONE'\ntimeout = 20", &images);
        let outcome = sandbox.write("b0.before-load", spoiler).run("test --json -j1 --timeout-scale 0.15");
        outcome.exits(0).has(&["a[b] passed", "b[b] passed"]).says("b1 took the same image");
        assert_eq!(set_aside(&outcome), ["b0"]);
    }

    let sandbox = lab(&["b0", "b1"], FLASH_AND_START, "until = 'DONE'\nxfail_if = 'name(a)'", &images);
    let refuses = "case $image in *a.sh) echo too large; exit 1;; esac";
    let outcome = sandbox.write("b0.before-load", refuses).write("b1.before-load", refuses).run("test --json");
    outcome.exits(1).has(&["a[b] error", "b[b] passed"]).says("too large").says("no board took its image");
    assert!(set_aside(&outcome).is_empty());
}

#[test]
fn a_board_whose_flash_and_health_fail_is_reset_and_used_again() {
    let keys = format!("{FLASH_AND_START}\nhealth = 'test ! -e sick'\nreset = 'rm sick b0.before-load'");
    let sandbox = lab(&["b0"], &keys, "until = 'DONE'", &[("a", "echo DONE")]);
    sandbox.write("b0.before-load", "touch sick; exit 1").run("test --json").exits(0).says("is back");
}

#[test]
fn a_port_that_is_absent_or_busy_is_the_devices_failure() {
    let sandbox = lab(&["b0", "b1", "b2"], FLASH, "until = 'DONE'", &[("a", "echo DONE")]);
    std::fs::remove_file(sandbox.path("b0.port")).unwrap();
    let terminal_program = std::fs::File::options().read(true).write(true).open(sandbox.path("b1.port")).unwrap();
    terminal_program.lock().unwrap();
    let outcome = sandbox.run("test --json");
    outcome.exits(0).says("busy");
    assert_eq!(set_aside(&outcome), ["b0", "b1"]);
    sandbox.run("doctor").says("b0.port, cannot be opened").says("busy").says("flasher lab");
}

/// Makes `b0.port` a terminal, and prints `$1` there once `b0.go` exists. It hangs up when `b0.unplug` exists.
const TERMINAL: &str = r#"
import os, pty, sys, time
def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.005)
    os.remove(name)
while True:
    master, slave = pty.openpty()
    os.symlink(os.ttyname(slave), "b0.port")
    await_file("b0.unplug")
    os.remove("b0.port")
    os.close(master)
    master, slave = pty.openpty()
    await_file("b0.plug")
    os.symlink(os.ttyname(slave), "b0.port")
    os.write(master, sys.argv[1].encode())
    await_file("b0.unplug")
    break
"#;

#[test]
fn a_port_may_come_back_after_the_reset_but_not_vanish_under_the_image() {
    for (printed, image, status) in [
        ("first\nDONE\n", "true", "passed"),
        ("first\n", "until [ -e b0.heard ]; do sleep 0.01; done; touch b0.unplug", "error"),
    ] {
        let sandbox = lab(&["b0"], FLASH_AND_START, "until = 'DONE'\nexpect.contains = 'first'", &[("a", image)]);
        std::fs::remove_file(sandbox.path("b0.port")).unwrap();
        let mut terminal = Command::new("python3");
        let terminal = terminal.args(["-c", TERMINAL, printed]).current_dir(sandbox.path("")).stdin(Stdio::null());
        let mut terminal = terminal.spawn().unwrap();
        wait_until("the terminal", || sandbox.path("b0.port").exists());
        let reset = "touch b0.unplug; while [ -e b0.port ]; do sleep 0.01; done; touch b0.plug\n\
                     (until grep -qs first target/xtask/runs/*/a*.log; do sleep 0.01; done; touch b0.heard) >/dev/null 2>&1 &";
        let outcome = sandbox.write("b0.after-boot", reset).run("test --json");
        terminal.kill().and_then(|()| terminal.wait()).unwrap();
        outcome.has(&[&format!("a[b] {status}")]);
        assert_eq!(set_aside(&outcome).len(), usize::from(status == "error"));
    }
}

#[test]
fn what_no_board_can_run_is_refused_before_anything_runs() {
    let pool = format!("slots = ['b0']\nconsole.port = 'b0.port'\n{FLASH}");
    for (pool, test, message) in [
        (&*pool, "run = 'a'", "no way to end"),
        (&pool, "run = 'a'\ncases_from.junit = 'out.xml'", "no way to end"),
        (&pool, "run = 'a 1'\nuntil = 'x'", "cannot pass `1`"),
        (&pool, "script = 'a'\nuntil = 'x'", "no single image"),
        (&pool, "steps = ['a', 'b']\ncases_from = 'tap'", "no single image"),
        (&pool, "gtest = 'a'", "cannot list its tests"),
        (&pool.replace("['b0']", "['b0', 'b1']"), "run = 'a'\nuntil = 'x'", "the same console"),
        (&pool.replace("b0.port", "%{slot.port}"), "run = 'a'\nuntil = 'x'", "has no `port`"),
        (&pool.replace("%{program}", ""), "run = 'a'", "not told the image"),
        (&pool.replace("console.port", "health"), "run = 'a'", "no `console`"),
        (&format!("{pool}\nconnect = 'ssh'"), "run = 'a'", "exclude each other"),
    ] {
        let suite = format!("[[test]]\nname = 't'\ntargets = ['b']\n{test}");
        Sandbox::project(&format!("target.b.pool = 'lab'\n[pool.lab]\n{pool}"), &suite)
            .run("test")
            .exits(2)
            .says(message);
    }
}

#[test]
fn arguments_reach_a_board_through_its_commands_and_a_case_sees_its_slots_fields() {
    let keys =
        "flash = './board load %{slot} %{program}'\nstart = ['./board', 'boot', '%{slot.id}', '', '%{arguments}']";
    let sandbox = lab(&["b0"], keys, "", &[("a", "echo got $2 DONE")]);
    let suite = "[[test]]\nname = 'a'\ntargets = ['b']\nrun = 'a.sh x %{slot.port}'\nuntil = 'got b0.port DONE'";
    sandbox.write("tests/s.test.toml", suite).run("test --changed").exits(0);
    sandbox.write("tests/a.sh", "echo HardFault").run("test --changed").exits(1);
}

#[test]
fn a_cached_fixture_that_names_the_slot_runs_for_each_case() {
    let suite = "fixture.flash = { cache = true, script = 'echo $XTASK_PARAM_IMAGE >\"$XTASK_ROOT/$XTASK_SLOT\"' }\n\
                 [[test]]\nname = 't'\npool = 'p'\nuses = 'flash'\nrun = 'grep %{param.image} %{root}/%{slot}'\n\
                 rows = [{ id = '1', image = 'x' }, { id = '2', image = 'y' }, { id = '3', image = 'x' }]";
    Sandbox::project("pool.p.slots = ['b0']", suite).run("test -j1").exits(0);
}

#[test]
fn printed_files_are_judged_and_their_data_is_no_text_of_the_log() {
    // The data has `DONE` and `nan` in it.
    let data = "DONE+nan+AAAAAAAAAAAAAAAAAAAAAAA";
    let print = |lines: &str| format!("printf '{}\\r\\n'", lines.replace('|', "\\r\\n"));
    let images = [
        (
            "whole",
            print(&format!(
                "xtask-file d/x|{data}|xtask-file-end 24|xtask-file out|aGV|a log line|sbG8=|xtask-file-end 5|DONE"
            )),
        ),
        (
            "early",
            print(&format!("xtask-file x|{data}"))
                + "; sleep 0.6;"
                + &print("xtask-file-end 24|xtask-file out|aGVsbG8=|xtask-file-end 5|DONE"),
        ),
        ("short", print("xtask-file out|aGVsbG8=|xtask-file-end 6|DONE")),
        ("endless", print("xtask-file out|aGVsbG8=|DONE")),
        ("fault", print("xtask-file out|aGVsbG8=|HardFault")),
        ("twice", print("xtask-file out|aGVsbG8=|xtask-file-end 5|xtask-file out|aGVsbG8=|xtask-file-end 5|DONE")),
        ("outside", print("xtask-file ../out|aGVsbG8=|xtask-file-end 5|DONE")),
    ];
    let images = Vec::from_iter(images.iter().map(|(name, image)| (*name, image.as_str())));
    let keys = "until = 'DONE'\nexpect = { absent = 'nan', files.out.contains = 'hello' }";
    let outcome = lab(&["b0", "b1"], FLASH_AND_START, keys, &images).run("test --json");
    let failed = ["short[b] failed", "endless[b] failed", "fault[b] crashed", "twice[b] failed", "outside[b] failed"];
    outcome.has(&[&["whole[b] passed", "early[b] passed"][..], &failed].concat());
    assert!(outcome.reason("short[b]").contains("truncated") && outcome.log("whole[b]").contains("a log line"));
}

#[test]
fn a_broken_file_fails_whoever_wants_it_and_its_data_hides_or_invents_nothing() {
    let suite = r#"
        defaults = { timeout = 2, crash_matches = "HardFault" }
        [[test]]
        name = "unwanted"
        script = 'printf "xtask-file a\rAAAA\rxtask-file-end 9\r"'
        [[test]]
        name = "fault"
        script = 'echo xtask-file a; echo AAAAAAAAAAAAAAAAAAAAAAAAHardFault'
        [[test]]
        name = "found"
        script = 'printf "%s\n" "xtask-file a" AAAAAAAAAAAAFAIL/nan/AAA "xtask-file-end 18" "a ok" end'
        cases_from = { passed = '(?<id>.) ok', failed = '(?<id>.)FAIL', done = 'end$' }
        case = [{ match = "*", expect.absent = "nan" }]
        [[test]]
        name = "cut"
        script = 'printf "DONE\ncycles 9"; sleep 1000'
        until = "DONE"
        metrics.cycles = { regex = 'cycles (\d+)', max = 100 }
    "#;
    let outcome = Sandbox::project("", suite).run("test --json");
    outcome.has(&["unwanted failed", "fault crashed", "found passed", "found::a passed", "cut failed"]);
}

#[test]
fn a_printed_file_of_any_size_and_wrapping_arrives_at_any_site() {
    let suite = r#"
        [[test]]
        name = "t"
        params = { bytes = [1, 2, 3, 1000], width = [0, 5, 76] }
        script = '''
        cd "$XTASK_TMP"; yes "hello" | head -c "$XTASK_PARAM_BYTES" >"$XTASK_ROOT/$XTASK_PARAM_BYTES-$XTASK_PARAM_WIDTH" || true
        echo xtask-file out; base64 -w "$XTASK_PARAM_WIDTH" "$XTASK_ROOT/$XTASK_PARAM_BYTES-$XTASK_PARAM_WIDTH"; echo
        echo xtask-file-end "$XTASK_PARAM_BYTES"'''
        expect.files.out.snapshot = "%{root}/%{param.bytes}-%{param.width}"
        [[test]]
        name = "report"
        script = '''
        xml='<testsuite tests="1"><testcase name="a"/></testsuite>'
        echo xtask-file out.xml; echo "$xml" | base64; echo xtask-file-end $((${#xml} + 1))'''
        cases_from.junit = "out.xml"
    "#;
    assert_eq!(Sandbox::project("", suite).run("test --json").exits(0).cases().len(), 14);
}
