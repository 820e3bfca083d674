//! Whatever a native test does, the run ends, and leaves nothing running.

use std::process::{Command, Stdio};

use crate::sandbox::{Outcome, Sandbox, XTASK, is_running, send_signal, wait_until};

/// Leaves processes that a kill of the group would miss, or that ignore TERM.
const ESCAPEES: &str = r#"
    setsid bash -c 'trap "" TERM; echo $$ >> pids; exec sleep 600' &
    (setsid bash -c 'echo $$ >> pids; exec sleep 600' >/dev/null 2>&1 &)
    env -i PATH="$PATH" bash -c 'echo $$ >> pids; exec sleep 600' &
    until [ "$(cat pids | wc -l)" = 3 ]; do sleep 0.01; done 2>/dev/null
    echo > ready"#;

fn survivors(sandbox: &Sandbox) -> usize {
    let pids = sandbox.read("tests/pids");
    assert_eq!(pids.lines().count(), 3);
    pids.lines().filter(|pid| is_running(pid)).count()
}

fn with_escapees(then: &str, keys: &str) -> Sandbox {
    Sandbox::project("", &format!("[[test]]\nname = 'a'\nscript = '''{ESCAPEES}\n{then}'''\n{keys}"))
}

#[test]
fn a_timeout_sends_term_then_kill_to_the_whole_tree() {
    let sandbox = with_escapees("trap 'echo got TERM' TERM; while :; do sleep 1 || true; done", "timeout = '1s'");
    let outcome = sandbox.run("test --json --timeout-scale 3");
    assert_eq!(outcome.has(&["a timeout"]).reason("a"), "timed out after 3s");
    assert!(outcome.log("a").contains("got TERM"));
    assert_eq!(survivors(&sandbox), 0);
}

#[test]
fn children_left_running_are_killed_and_reported() {
    let sandbox = with_escapees("", "");
    sandbox.run("test").exits(0).says("killed 3 process(es) left running");
    assert_eq!(survivors(&sandbox), 0);
}

#[test]
fn an_interrupt_stops_everything_and_prints_what_there_is() {
    for signal in ["INT", "TERM"] {
        let sandbox = with_escapees(
            "sleep 600",
            "[[test]]\nname = 'b'\nrun = 'true'\n[[test]]\nname = 'first'\nrun = 'true'\nmarks = 'hardware'",
        );
        let run = sandbox.start("test -j1 --json");
        sandbox.wait_for("tests/ready");
        send_signal(&run, signal);
        Outcome::of_child(run).exits(130).has(&["first passed", "a skipped", "b skipped"]);
        assert_eq!(survivors(&sandbox), 0);
    }
}

#[test]
fn after_kill_9_the_cases_die_too_and_the_next_run_is_correct() {
    let sandbox = with_escapees("sleep 600", "[[test]]\nname = 'other'\nrun = 'true'");
    let run = sandbox.start("test -j1");
    sandbox.wait_for("tests/ready");
    send_signal(&run, "KILL");
    Outcome::of_child(run);
    wait_until("the watchdog has killed the case", || survivors(&sandbox) == 0);
    sandbox.run("test other").exits(0);
}

#[test]
fn a_test_can_wait_for_its_daemon_to_vanish() {
    let script = "(sleep 600 & echo $! > pid); kill $(cat pid); while kill -0 $(cat pid); do sleep 0.01; done";
    Sandbox::project("", &format!("[[test]]\nname = 'a'\ntimeout = 60\nscript = '{script}'")).run("test").exits(0);
}

#[test]
fn a_command_that_cannot_start_says_why() {
    let suite = r#"test = [
        { name = "absent", run = "surely-absent" },
        { name = "plain", run = "./plain.sh" },
        { name = "crlf", run = "./crlf.sh" },
        { name = "cwd", run = "true", cwd = "nowhere" },
    ]"#;
    let sandbox = Sandbox::project("", suite);
    sandbox
        .write("tests/plain.sh", "")
        .write_script("tests/crlf.sh", "")
        .write("tests/crlf.sh", "#!/bin/sh\r\ntrue\r\n");
    let outcome = sandbox.run("test --json");
    outcome.has(&["absent error", "plain error", "crlf error", "cwd error"]);
    for (id, cause) in
        [("absent", "not found on PATH"), ("plain", "chmod +x"), ("crlf", "CRLF"), ("cwd", "nowhere does not exist")]
    {
        assert!(outcome.reason(id).contains(cause), "{}", outcome.reason(id));
    }
}

#[test]
fn a_program_is_found_once_it_exists_and_a_relative_path_starts_from_each_case() {
    let suite = r#"test = [
        { name = "early", run = "tool" },
        { name = "installs", run = "cp a/tool ../bin" },
        { name = "in_a", run = "tool", cwd = "a", expect.contains = "from a" },
        { name = "in_b", run = "tool", cwd = "b", expect.contains = "from b" },
    ]"#;
    for (first, in_b) in [("", "in_b failed"), (".:", "in_b passed")] {
        let sandbox = Sandbox::project("", suite);
        sandbox
            .write("bin/.keep", "")
            .write_script("tests/a/tool", "echo from a")
            .write_script("tests/b/tool", "echo from b");
        let path = format!("{first}{}:/usr/bin:/bin", sandbox.path("bin").display());
        sandbox.run_with("test --json -j1", &[("PATH", &path)]).has(&[
            "early error",
            "installs passed",
            "in_a passed",
            in_b,
        ]);
    }
}

#[test]
fn a_case_ignores_no_signal_that_the_caller_does() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nscript = 'kill -HUP $$'");
    let mut under_nohup = Command::new("nohup");
    under_nohup.args([XTASK, "test", "--json"]).current_dir(&sandbox.root).env_remove("XTASK_OUT_DIR");
    Outcome::of(&mut under_nohup).has(&["a crashed"]).says("SIGHUP");
}

#[test]
fn endless_output_fails_at_a_limit() {
    let suite = r#"test = [
        { name = "lines", run = "yes", xfail_if = "true" },
        { name = "one_line", run = "head -c 17000000 /dev/zero", expect.absent = "error" },
    ]"#;
    let outcome = Sandbox::project("", suite).run("test --json --max-log-mib 20");
    outcome.has(&["lines failed", "one_line failed"]).says("limit of 20 MiB").says("longer than the limit of 16 MiB");
    assert_eq!(outcome.log("lines").len(), 20 << 20);
}

#[test]
fn a_case_cannot_reach_the_terminal() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nscript = 'read line < /dev/tty'\ntimeout = 60");
    let on_a_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    let mut command = Command::new("python3");
    command
        .args(["-c", on_a_terminal, XTASK, "test"])
        .current_dir(&sandbox.root)
        .env("TERM", "xterm")
        .stdin(Stdio::piped());
    let outcome = Outcome::of(command.env_remove("NO_COLOR").env_remove("XTASK_OUT_DIR"));
    outcome.says("No such device or address").says("\x1b[31m");
    Outcome::of(command.env("NO_COLOR", "1")).says("0 passed, 1 failed").never_says("\x1b[31m");
}

#[test]
fn a_closed_pipe_is_no_panic_and_a_full_disk_is_an_error() {
    let sandbox = Sandbox::project("", "[[test]]\nname = 'a'\nrun = 'true'");
    for line in ["test", "list", "test --json", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Outcome::of(sandbox.command(line).stdout(writer)).exits(0).never_says("panic");
    }
    let full = std::fs::File::create("/dev/full").unwrap();
    Outcome::of(sandbox.command("test --json").stdout(full)).exits(2).says("the disk is full");
}
