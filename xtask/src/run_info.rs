//! Finds out what a run tests and where: its commit, machine, variant and flags.

use std::io::Read;
use std::path::Path;

use xtask_base::{Environment, files, secrets, shown_line};
use xtask_model::{OptionType, Project, RunInfo};
use xtask_process::ask_git;

use crate::request::{DEFAULT_LEVEL, TestRequest};

/// Call it before building, since the checkout may change during a long build.
pub fn run_info(request: &TestRequest, project: &Project, environment: &Environment) -> RunInfo {
    let unfit = [
        ("--debug", request.run.debug_wrapper.is_some()),
        ("--bless", request.plan.bless.is_some()),
        ("--bundle", !request.bundles.is_empty()),
    ];
    let mut machine =
        environment.get("XTASK_MACHINE").filter(|name| !name.is_empty()).map_or_else(hardware, str::to_owned);
    if request.slurm.is_some() {
        machine = format!("Slurm nodes, from {machine}");
    }
    let mut run = RunInfo {
        project: secrets::mask(&xtask_base::files::name_of(&project.root)).into_owned(),
        started: jiff::Timestamp::now().to_string(),
        machine: secrets::mask(&machine).into_owned(),
        variant: request.prepare.variant.folder(),
        seed: request.plan.seed,
        flags: flags(request, project),
        not_in_history: unfit.iter().find(|(_, is_given)| *is_given).map(|(flag, _)| (*flag).to_owned()),
        ..RunInfo::default()
    };
    add_commit(&project.root, &mut run);
    run
}

fn add_commit(root: &Path, run: &mut RunInfo) {
    if !root.ancestors().any(|folder| folder.join(".git").exists()) {
        return;
    }
    let head =
        ask_git(root, &["log", "-1", "--no-show-signature", "--format=%H %ct", "HEAD", "--"]).unwrap_or_default();
    let Some((commit, date)) = head.split_once(' ') else { return };
    (run.commit, run.committed) = (Some(commit.to_owned()), date.parse().ok());
    // Untracked files do not count, or the reports that CI writes would make every checkout dirty.
    let changes = ask_git(root, &["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"]);
    run.dirty = !changes.is_ok_and(|changes| changes.is_empty());
}

/// The flags, other than the variant and the seed, that make a case of the same id do something else.
fn flags(request: &TestRequest, project: &Project) -> String {
    let mut words = Vec::new();
    if request.selection.tiers.reduced {
        words.push("--reduced-testing".to_owned());
    }
    if request.selection.problem_level != DEFAULT_LEVEL {
        words.push(format!("--problem-level={}", request.selection.problem_level));
    }
    if request.plan.timeout_scale != 1.0 {
        words.push(format!("--timeout-scale={}", request.plan.timeout_scale));
    }
    // A folder's path differs between machines that are alike.
    for option in project.manifest.options.iter().filter(|option| option.of_type != OptionType::Dir) {
        if let Some(value) = request.prepare.options.get(option.name.as_str()).filter(|value| value.is_given) {
            words.push(format!("--{}={}", option.name, value.text.as_deref().unwrap_or_default()));
        }
    }
    let mut line = secrets::mask(&words.join(" ")).into_owned();
    if !request.plan.args.is_empty() {
        line += &format!(" -- {}", shown_line(&request.plan.args, &[]));
    }
    line.trim_start().to_owned()
}

/// Not the host's name, which CI changes with every job.
fn hardware() -> String {
    let mut parts = vec![std::env::consts::ARCH.to_owned()];
    let processor = start_of(Path::new("/proc/cpuinfo"));
    parts.extend(field(&processor, "model name").or_else(|| Some(format!("part {}", field(&processor, "CPU part")?))));
    parts.extend(std::thread::available_parallelism().map(|count| format!("{count} core(s)")));
    let cards = files::entries(Path::new("/proc/driver/nvidia/gpus"));
    let mut cards = Vec::from_iter(cards.filter_map(|card| field(&start_of(&card.join("information")), "Model")));
    cards.sort_unstable();
    cards.dedup();
    [parts, cards].concat().join(", ")
}

/// Reading about every processor of a large machine is slow.
fn start_of(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(2048).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

fn field(text: &str, name: &str) -> Option<String> {
    let (_, value) = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name)?;
    Some(Vec::from_iter(value.split_whitespace()).join(" "))
}
