//! Limits, job control and other things of the machine, under which the plain tools work too.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::sandbox::{Outcome, Sandbox, XTASK, send_signal, wait_until};

fn under(limits: &str, line: &str, sandbox: &Sandbox) -> Outcome {
    let script = format!("ulimit {limits} && exec \"$0\" {line}");
    Outcome::of(
        Command::new("bash").args(["-c", &script, XTASK]).current_dir(&sandbox.root).env_remove("XTASK_OUT_DIR"),
    )
}

/// Each of its 30 cases waits until `least` of them have started.
fn crowd(least: usize) -> Sandbox {
    let script = format!("touch ../met/$XTASK_PARAM_N; until (($(ls ../met | wc -l) >= {least})); do sleep 0.1; done");
    let suite = format!("[[test]]\nname = 't'\nparams.n = {:?}\nscript = '{script}'", Vec::from_iter(0..30));
    let sandbox = Sandbox::project("", &suite);
    fs::create_dir(sandbox.path("met")).unwrap();
    sandbox
}

#[test]
fn a_soft_limit_on_open_files_is_raised_and_a_hard_one_gives_fewer_jobs() {
    under("-Sn 50", "test -j30", &crowd(30)).exits(0).says("30 at a time");
    under("-n 60", "test -j30", &crowd(2)).exits(0).says("allows 2 job(s), not 30");
}

#[test]
#[ignore = "needs root, to run as a user whom the limit binds"]
fn too_few_processes_are_a_plain_error() {
    let sandbox = crowd(1);
    fs::copy(XTASK, sandbox.path("xtask")).unwrap();
    Outcome::of(Command::new("chmod").args(["-R", "a+rwX"]).arg(sandbox.root.parent().unwrap())).exits(0);
    for most in 1..7 {
        let mut command = Command::new("prlimit");
        command.arg(format!("--nproc={most}")).args(["./xtask", "test", "-j8"]).current_dir(&sandbox.root);
        Outcome::of(command.uid(54_321).gid(54_321)).says("ulimit -u").never_says("panicked");
    }
}

fn state_of(pid: &str) -> char {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.trim())).unwrap();
    stat.rsplit_once(") ").unwrap().1.chars().next().unwrap()
}

#[test]
#[ignore = "needs root, for a PID namespace"]
fn ctrl_z_works_in_a_container_whose_session_began_outside() {
    let mut tests = Command::new("unshare");
    tests.args(["--pid", "--fork", "--mount-proc", "sh", "-c", "\"$@\"; exit", "sh"]);
    tests.arg(std::env::current_exe().unwrap()).arg("ctrl_z_stops_the_cases_and_their_clocks");
    Outcome::of(&mut tests).exits(0).says("1 passed");
}

#[test]
fn ctrl_z_stops_the_cases_and_their_clocks() {
    let suite = "[[test]]\nname = 't'\nscript = 'mkfifo ../go; echo $$ >../pid; read <../go'";
    let sandbox = Sandbox::project("", suite);
    // As a shell starts a job: in a group of its own, and with Ctrl-Z neither ignored nor blocked, as a CI may have it.
    let mut job = sandbox.command_behind(&["env", "--default-signal"], "test --json");
    let started = std::time::Instant::now();
    let run = job.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let case = sandbox.wait_for("pid");
    send_signal(&run, "TSTP");
    wait_until("both have stopped", || state_of(&case) == 'T' && state_of(&run.id().to_string()) == 'T');
    // Far longer than all that came before, so that a clock which went on would show it.
    let pause = 3 * started.elapsed() + std::time::Duration::from_secs(1);
    std::thread::sleep(pause);
    send_signal(&run, "CONT");
    wait_until("the case goes on", || state_of(&case) != 'T');
    sandbox.write("go", "\n");
    let seconds = Outcome::of_child(run).exits(0).cases()[0]["seconds"].as_f64().unwrap();
    assert!(seconds <= (started.elapsed() - pause).as_secs_f64(), "the case's {seconds} s include the pause");
}

#[test]
fn a_socket_fits_into_the_folder_of_a_case_or_a_fixture_whatever_their_names() {
    let bind = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])' %{tmp}/rpc.sock";
    let suite = format!(
        "[fixture.rpc]\nrun = \"{bind}\"\n[[test]]\nname = '{}'\nuses = ['rpc']\nrun = \"{bind}\"",
        "a_long_name_".repeat(9)
    );
    Sandbox::project("", &suite).run("test").exits(0);
}

#[test]
fn an_empty_stage_keeps_the_sources_clean() {
    let sandbox =
        Sandbox::project("", "[[test]]\nname = 't'\nstage = {}\nscript = 'test -f s.test.toml; touch litter'");
    sandbox.run("test").exits(0);
    assert!(!sandbox.path("tests/litter").exists());
}

#[test]
fn an_error_after_a_progress_bar_or_at_the_end_of_a_long_line_is_shown() {
    let suite = r#"
        [[test]]
        name = "bar"
        script = "seq 100 | xargs printf '\\r%3d%%|###| batch'; printf '\\rdevice %s\\n' lost; exit 1"
        [[test]]
        name = "dots"
        script = "printf '.%.0s' $(seq 900); printf 'out of %s\\n' memory; exit 1"
    "#;
    Sandbox::project("", suite).run("test").says("| device lost").says("...out of memory").never_says(" 99%|");
}

#[test]
fn a_job_summary_stays_within_what_github_takes() {
    let names: Vec<String> = (0..60).map(|n| format!("{n}{}", "&".repeat(5000))).collect();
    let sandbox = Sandbox::project("", &format!("[[test]]\nname = 't'\nparams.n = {names:?}\nrun = 'false'"));
    sandbox.run_with("ci", &[("GITHUB_ACTIONS", "true"), ("GITHUB_STEP_SUMMARY", "summary.md")]).exits(1);
    let summary = sandbox.read("summary.md");
    assert!(summary.len() < 1 << 20);
    assert!(summary.contains(&format!("And {} more", 60 - summary.matches("<details>").count())));
}
