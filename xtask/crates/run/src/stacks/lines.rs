//! Turns addresses into functions, files and lines. binutils' `addr2line` reads the debug information.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use xtask_audit::Functions;
use xtask_base::{Environment, files, locked};
use xtask_check::Frame;
use xtask_process::Helper;

const PATIENCE: Duration = Duration::from_secs(30);

pub type Address = (PathBuf, u64);

/// Remembers its answers, since the cases of a run tend to crash in one place.
#[derive(Default)]
pub struct Lines(Mutex<HashMap<Address, Vec<Frame>>>);

impl Lines {
    /// The frames of each stack. An address in inlined code gives several. `is_own` judges a path.
    pub fn resolve(
        &self,
        stacks: &[&[Address]],
        is_own: &dyn Fn(&Path) -> bool,
        environment: &Environment,
    ) -> Vec<Vec<Frame>> {
        let mut known = locked(&self.0);
        let mut wanted: BTreeMap<&Path, BTreeSet<u64>> = BTreeMap::new();
        for (module, address) in stacks.iter().copied().flatten().filter(|address| !known.contains_key(address)) {
            wanted.entry(module).or_default().insert(*address);
        }
        for (module, addresses) in wanted {
            let addresses = Vec::from_iter(addresses);
            for (address, frames) in addresses.iter().zip(frames_in(module, &addresses, is_own, environment)) {
                known.insert((module.to_owned(), *address), frames);
            }
        }
        let frames_of = |stack: &&[Address]| stack.iter().flat_map(|it| known.get(it)).flatten().cloned().collect();
        stacks.iter().map(frames_of).collect()
    }
}

fn frames_in(
    module: &Path,
    addresses: &[u64],
    is_own: &dyn Fn(&Path) -> bool,
    environment: &Environment,
) -> Vec<Vec<Frame>> {
    let Functions { names, may_have_lines } = Functions::at(module, addresses).unwrap_or_default();
    // A framework's debug information takes seconds to read, and is of little use.
    let is_module_own = is_own(module);
    let mut places = Vec::new();
    if may_have_lines && is_module_own {
        let words = addresses.iter().map(|address| format!("{address:#x}"));
        let helper = Helper::new("addr2line".as_ref(), environment, "/".as_ref()).args(["-aifC", "-e"]).args([module]);
        places = parse(&helper.args(words).capture_stdout(PATIENCE).unwrap_or_default());
    }
    let mut all = Vec::new();
    for index in 0..addresses.len() {
        let bare = Frame { module: module.to_owned(), own: is_module_own, ..Frame::default() };
        let mut frames = Vec::new();
        for (function, file, line) in places.get(index).into_iter().flatten() {
            // A relative path is that of a release build, whose own folders have been renamed.
            let own = file.is_relative() || is_own(file);
            let (function, file) = (Some(function.clone()), Some(files::path_text(file)));
            frames.push(Frame { function, file, line: Some(*line), own, ..bare.clone() });
        }
        if frames.is_empty() {
            frames.push(Frame { function: names.get(index).cloned().flatten(), ..bare });
        }
        all.push(frames);
    }
    all
}

/// For each address, which stands on a line of its own: pairs of lines with a function, and with `FILE:LINE`.
fn parse(output: &str) -> Vec<Vec<(String, PathBuf, u32)>> {
    let mut places: Vec<Vec<_>> = Vec::new();
    let mut lines = output.lines();
    while let Some(line) = lines.next() {
        if line.starts_with("0x") {
            places.push(Vec::new());
            continue;
        }
        let place = lines.next().unwrap_or_default();
        if let Some((file, number)) = place.split(" (discriminator").next().and_then(|place| place.rsplit_once(':'))
            && let (Ok(number @ 1..), Some(frames)) = (number.parse(), places.last_mut())
        {
            let file = if file.starts_with('/') { files::resolve("/".as_ref(), file) } else { file.into() };
            frames.push((line.to_owned(), file, number));
        }
    }
    places
}
