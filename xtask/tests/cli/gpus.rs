//! Slots from a command, and the many names of one card.

use crate::sandbox::{Outcome, Sandbox, await_file};

const POOL: &str = "[pool.gpu]\nslots = ['0', '1']\nenv = 'CUDA_VISIBLE_DEVICES'\n";
const ECHO: &str = "test = [{ name = 'one', pool = 'gpu', script = 'echo $CUDA_VISIBLE_DEVICES' }]";

/// A PATH whose `nvidia-smi` runs `body`, so that this machine's own cards play no part.
fn path_with_smi(sandbox: &Sandbox, body: &str) -> String {
    sandbox.write_script("bin/nvidia-smi", body);
    format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap())
}

#[test]
fn the_devices_that_the_caller_names_by_uuid_are_handed_out() {
    let sandbox = Sandbox::project(POOL, ECHO);
    let path = path_with_smi(&sandbox, "exit 9");
    let run = |list| sandbox.run_with("test --json", &[("CUDA_VISIBLE_DEVICES", list), ("PATH", &path)]);
    for name in ["GPU-8932f937-d72c-4106-c12f-20bd9faed9f6", "MIG-c6d4f1ef-42e4-5de3-91c7-45d71c87eb3f"] {
        assert_eq!(run(name).has(&["one passed"]).log("one").trim(), name);
    }
    assert_eq!(run("1,-1,0").log("one"), "1\n");
    for nothing in ["", "-1", "3"] {
        run(nothing).has(&["one skipped"]);
    }
}

#[test]
fn several_cards_come_in_ascending_order() {
    let suite = "test = [{ name = 'two', pool = 'npu', cards = 2, run = 'echo %{slot}' }]";
    assert_eq!(Sandbox::project("pool.npu.slots = ['10', '9']", suite).run("test --json").log("two"), "9,10\n");
}

#[test]
fn a_command_gives_the_slots_once_and_only_when_they_are_needed() {
    let suite =
        "test = [{ name = 'all', pool = 'p', cards = 2, run = 'echo %{slot}' }, { name = 'cpu', run = 'true' }]";
    let sandbox = Sandbox::project("pool.p.slots = { run = './find' }", suite);
    sandbox.write_script("find", r"echo >> asked; echo warning >&2; printf '\xef\xbb\xbfa b\r\n\r\n c\n'");
    sandbox.run("test cpu").exits(0);
    assert!(!sandbox.path("asked").exists());
    assert_eq!(sandbox.run("test --json").exits(0).log("all"), "a b,c\n");
    assert_eq!(sandbox.read("asked"), "\n");

    for (body, code, text) in [
        ("echo 0; echo no driver >&2; exit 9", 4, "no driver"),
        ("true", 4, "printed no line"),
        ("echo -oProxyCommand=x", 2, "taken for an option"),
    ] {
        sandbox.write_script("find", body).run("test").exits(code).says(text).says("xtask.toml");
    }
}

const HOLD_AND_PROBE: &str = r#"
    [[test]]
    name = "holder"
    pool = "gpu"
    script = 'echo > holding; WAIT'
    [[test]]
    name = "second"
    pool = "other"
    run = "echo %{slot}""#;

/// Runs `second` while `holder` runs, each with its variables, and returns the slot that it got.
fn slot_beside_holder(other_pool: &str, smi: &str, holder: &[(&str, &str)], second: &[(&str, &str)]) -> String {
    let suite = HOLD_AND_PROBE.replace("WAIT", &await_file("released"));
    let sandbox = Sandbox::project(&format!("{POOL}[pool.other]\n{other_pool}"), &suite);
    let path = path_with_smi(&sandbox, smi);
    let mut command = sandbox.command("test holder");
    command.envs(holder.iter().copied()).env("PATH", &path);
    let holding = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped()).spawn().unwrap();
    sandbox.wait_for("tests/holding");
    let outcome = sandbox.run_with("test --json second", &[second, &[("PATH", &path)]].concat());
    sandbox.write("tests/released", "");
    Outcome::of_child(holding).exits(0);
    outcome.log("second").trim().to_owned()
}

#[test]
fn one_card_is_one_lock_by_number_or_by_uuid() {
    let smi = "echo '0, GPU-aaaa'; echo '1, GPU-bbbb'";
    let holder = [("CUDA_VISIBLE_DEVICES", "0")];
    assert_eq!(slot_beside_holder("slots = ['GPU-aa', 'GPU-bbbb']", smi, &holder, &[]), "GPU-bbbb");
}

#[test]
fn jobs_that_each_see_their_card_as_0_lock_the_nodes_numbers() {
    let pool = "slots = ['0', '1']\nenv = 'CUDA_VISIBLE_DEVICES'";
    let job = |seen, on_node| [("CUDA_VISIBLE_DEVICES", seen), ("SLURM_JOB_GPUS", on_node)];
    assert_eq!(slot_beside_holder(pool, "exit 9", &job("0", "2"), &job("0", "5")), "0");
    assert_eq!(slot_beside_holder(pool, "exit 9", &job("0", "2"), &job("0,1", "2,5")), "1");
}

#[test]
fn cuda_is_made_to_number_its_cards_as_the_locks_do() {
    let manifest = format!("{POOL}health = ['sh', '-c', 'test $CUDA_DEVICE_ORDER = PCI_BUS_ID']");
    let sandbox = Sandbox::project(&manifest, &ECHO.replace("echo", "echo $CUDA_DEVICE_ORDER"));
    let path = path_with_smi(&sandbox, "echo '0, GPU-aaaa'; echo '1, GPU-bbbb'");
    let run = |list| {
        let variables = [("CUDA_DEVICE_ORDER", "FASTEST_FIRST"), ("CUDA_VISIBLE_DEVICES", list), ("PATH", &path)];
        sandbox.run_with("test --json", &variables)
    };
    assert_eq!(run("0,1").log("one"), "PCI_BUS_ID 0\n");
    assert_eq!(run("GPU-bbbb").log("one"), "PCI_BUS_ID GPU-bbbb\n");
    run("1").exits(2).says("it is not known which cards");
}

#[test]
fn a_container_runtimes_words_for_several_cards_are_understood() {
    let manifest = "pool.gpu = { slots = ['0', '1', '2'], env = 'NVIDIA_VISIBLE_DEVICES' }";
    let suite = "test = [{ name = 'two', pool = 'gpu', cards = 2, run = 'printenv NVIDIA_VISIBLE_DEVICES' }]";
    let sandbox = Sandbox::project(manifest, suite);
    let path = path_with_smi(&sandbox, "exit 9");
    let run = |list| sandbox.run_with("test --json", &[("NVIDIA_VISIBLE_DEVICES", list), ("PATH", &path)]);
    for (list, given) in [("all", "0,1"), ("nvidia.com/gpu=all", "0,1"), ("1-7", "1,2"), ("nvidia.com/gpu=2,0", "0,2")]
    {
        assert_eq!(run(list).log("two").trim(), given);
    }
    run("none").has(&["two skipped"]);
}
