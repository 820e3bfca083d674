//! The library that records the return addresses of a case's threads: where it is kept, and how it is asked and read.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use xtask_base::{Environment, files};

use crate::mounts::allows_programs;
use crate::spawn::signal_name;
use crate::tree::Pid;
use crate::watchdog::CASE_MARK;

/// Tells the library where to write. The caller's `XTASK_STACKS=0` turns the library off.
pub const VARIABLE: &str = "XTASK_STACKS";
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
const LIBRARY_FOR_OLD_GLIBC: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload-old-glibc.so"));
/// For all threads to answer.
const PATIENCE: Duration = Duration::from_millis(1000);
const MOST_RECORDS: usize = 2000;

/// The library's path, or why there is none.
static INSTALLED: OnceLock<Result<PathBuf, String>> = OnceLock::new();

/// What one thread has recorded.
#[derive(Clone, Debug)]
pub struct RawStack {
    /// Its name, unless the thread was only asked.
    pub signal: Option<String>,
    pub is_main_thread: bool,
    /// Innermost first: a program or library, and an address as that file has it.
    pub frames: Vec<(PathBuf, u64)>,
}

/// Has the processes that start with `env` record their stacks. The error says why they cannot, and what would help.
pub fn preload_into(env: &mut BTreeMap<String, String>, inherited: &Environment) -> Result<(), String> {
    let value = |name: &str| env.get(name).map(String::as_str).or(inherited.get(name)).unwrap_or_default().to_owned();
    if value(VARIABLE) == "0" {
        return Err(format!("{VARIABLE}=0 has turned stacks off"));
    }
    let library = INSTALLED.get_or_init(install).as_ref().map_err(String::clone)?;
    let (others, ours) = (value("LD_PRELOAD"), files::path_text(library));
    if others.is_empty() && value("QEMU_UNSET_ENV").is_empty() {
        // An emulated program's loader would complain of it.
        env.insert("QEMU_UNSET_ENV".to_owned(), "LD_PRELOAD".to_owned());
    }
    if !others.contains(&ours) {
        env.insert("LD_PRELOAD".to_owned(), if others.is_empty() { ours } else { format!("{others}:{ours}") });
    }
    env.insert(VARIABLE.to_owned(), files::path_text(&library.with_file_name(&*CASE_MARK)));
    Ok(())
}

/// Not in the work folder, whose path may have a space, or be closed to a user that a case switches to.
fn install() -> Result<PathBuf, String> {
    let contents = if has_threads_in_libc() { LIBRARY } else { LIBRARY_FOR_OLD_GLIBC };
    if contents.is_empty() {
        return Err("stacks need Linux with glibc".to_owned());
    }
    let user = rustix::process::geteuid().as_raw();
    let folder = std::env::temp_dir().join(format!("xtask-stacks-{user}"));
    let refuse = |why: &str| format!("{} {why}; set TMPDIR to another folder", folder.display());
    if files::path_text(&folder).contains([' ', ':', '$']) || !folder.is_absolute() {
        return Err(refuse("cannot be named in LD_PRELOAD"));
    }
    let _ = DirBuilder::new().mode(0o755).create(&folder);
    // Whoever could write there would choose the code that all cases run.
    if !folder.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user && it.mode() & 0o022 == 0) {
        return Err(refuse("is not this user's alone"));
    } else if !allows_programs(&folder) {
        return Err(refuse("is mounted noexec"));
    }
    let path = folder.join(format!("{}.so", files::short_hash(contents)));
    if fs::read(&path).ok().as_deref() != Some(contents) {
        files::write_atomically(&path, contents).map_err(|_| refuse("cannot be written"))?;
    }
    Ok(path)
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn has_threads_in_libc() -> bool {
    // SAFETY: it returns a static string.
    let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    Vec::from_iter(version.split('.').filter_map(|number| number.parse::<u32>().ok())) >= vec![2, 34]
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn has_threads_in_libc() -> bool {
    false
}

/// Where the processes with this mark write.
pub(crate) fn folder_of(mark: &str) -> Option<PathBuf> {
    Some(INSTALLED.get()?.as_ref().ok()?.with_file_name(format!("{}-{mark}", *CASE_MARK)))
}

/// Has each thread of `processes` record where it is, and waits for that.
pub(crate) fn ask(processes: &[Pid], folder: &Path) {
    let mut awaited = Vec::new();
    for process in processes.iter().map(|pid| pid.as_raw_pid()) {
        let maps = files::read_text(format!("/proc/{process}/maps").as_ref()).unwrap_or_default();
        // Any other process may have a use of its own for the signal.
        if !maps.contains("/xtask-stacks-") {
            continue;
        }
        for task in files::entries(format!("/proc/{process}/task").as_ref()).take(MOST_RECORDS) {
            if let Ok(thread) = files::name_of(&task).parse()
                && takes_signal(&task)
                && send(process, thread)
            {
                awaited.push(folder.join(format!("{}-{process}-{thread}", libc::SIGURG)));
            }
        }
    }
    let start = Instant::now();
    while !awaited.is_empty() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
        awaited.retain(|record| !fs::read(record).is_ok_and(|text| text.ends_with(b"end\n")));
    }
}

fn takes_signal(task: &Path) -> bool {
    let status = files::read_text(&task.join("status")).unwrap_or_default();
    let has_signal = |key: &str| {
        let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix(key)?.trim(), 16).ok());
        mask.is_some_and(|mask| mask & (1 << (libc::SIGURG - 1)) != 0)
    };
    has_signal("SigCgt:") && !has_signal("SigBlk:")
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn send(process: i32, thread: i32) -> bool {
    // SAFETY: it takes only numbers.
    unsafe { libc::syscall(libc::SYS_tgkill, process, thread, libc::SIGURG) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn send(_: i32, _: i32) -> bool {
    false
}

/// Reads the records in `folder`, the latest first, and removes them.
pub(crate) fn take(folder: &Path) -> Vec<RawStack> {
    let written = |path: &PathBuf| path.metadata().and_then(|it| it.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    let mut records = Vec::from_iter(files::entries(folder));
    if records.is_empty() && !folder.exists() {
        return Vec::new();
    }
    records.sort_by_cached_key(|path| std::cmp::Reverse(written(path)));
    let stacks = records.iter().take(MOST_RECORDS).filter_map(|path| read_record(path)).collect();
    let _ = files::remove(folder);
    stacks
}

fn read_record(path: &Path) -> Option<RawStack> {
    let numbers = Vec::from_iter(files::name_of(path).split('-').filter_map(|number| number.parse::<i32>().ok()));
    let [signal, process, thread] = numbers[..] else { return None };
    let mut frames = Vec::new();
    for (address, file) in files::read_text(path).ok()?.lines().filter_map(|line| line.split_once(' ')) {
        frames.push((files::resolve(Path::new("/"), file), u64::from_str_radix(address, 16).ok()?));
    }
    let signal = (signal != libc::SIGURG).then(|| signal_name(signal));
    Some(RawStack { signal, is_main_thread: process == thread, frames })
}
