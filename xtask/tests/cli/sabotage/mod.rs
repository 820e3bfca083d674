//! Generated projects go red when one fault is planted in them, and green again when it is repaired.
//!
//! A seed draws a combination of features (`draw.rs`), which becomes a project (`project.rs`) and gets one fault
//! (`faults.rs`). `XTASK_TEST_SEEDS` is a number of seeds, or a range such as `100..200`. `XTASK_TEST_BINARY` names
//! another binary to test; all failing seeds are then listed, not only the first.

mod draw;
mod faults;
mod prebuilt;
mod project;
mod trial;
mod watch;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Mutex;

use self::draw::Draw;

const DEFAULT_SEEDS: u64 = 100;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("XTASK_TEST_SEEDS") else { return 0..DEFAULT_SEEDS };
    let number = |text: &str| text.parse().expect("XTASK_TEST_SEEDS must be a number, or a range such as 100..200");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => 0..number(&text),
    }
}

fn other_binary() -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os("XTASK_TEST_BINARY")?);
    Some(path.canonicalize().expect("XTASK_TEST_BINARY must be the absolute path of a program"))
}

#[test]
#[ignore = "needs Debian's libgtest-dev and busybox-static"]
fn every_planted_fault_turns_a_green_project_red() {
    assert!(!seeds().is_empty(), "XTASK_TEST_SEEDS names no seed");
    let (left, failures) = (Mutex::new(seeds()), Mutex::new(Vec::new()));
    let next_seed = || left.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            let draw = Draw::from_seed(seed);
            let Err(failure) = trial::run(&draw) else { continue };
            let repeat = format!("XTASK_TEST_SEEDS={seed}..{} cargo test --test cli sabotage -- --ignored", seed + 1);
            println!(
                "=== seed {seed}: {}\n{draw:?}\n{}\nTo repeat it: {repeat}\n",
                failure.summary, failure.transcript
            );
            failures.lock().unwrap().push((seed, format!("seed {seed}: {}\n    {draw:?}\n", failure.summary)));
            if other_binary().is_none() {
                *left.lock().unwrap() = 0..0;
            }
        }
    };
    // One more than there are cores, since a trial spends some of its time waiting.
    let threads = 1 + std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(work);
        }
    });
    let mut failures = failures.into_inner().unwrap();
    failures.sort();
    let list: String = failures.iter().map(|(_, text)| text.as_str()).collect();
    assert!(failures.is_empty(), "{} of the seeds {:?} failed:\n{list}", failures.len(), seeds());
}

#[test]
fn every_fault_is_drawn() {
    let drawn = Vec::from_iter((0..2000).map(|seed| Draw::from_seed(seed).fault.name));
    for fault in faults::ALL {
        assert!(drawn.contains(&fault.name), "no project gets {fault:?}");
    }
}
