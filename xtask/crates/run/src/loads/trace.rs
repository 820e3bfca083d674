//! Asks glibc's dynamic loader what it loads, through `LD_DEBUG`. It writes a file for each process.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use xtask_base::files::{self, TempFolder};
use xtask_base::{Environment, IoContext, Result};
use xtask_model::Process;
use xtask_process::{End, tree};

use crate::reading::Reading;
use crate::site::{Remains, Site, Trip};

/// Other topics also write as a process exits. By then a script may have put its own file in the place of the loader's.
const TOPIC: &str = "scopes";

/// Wraps a site on this machine, and adds what each process has loaded to its remains.
pub struct Traced<'t, S>(pub S, pub &'t Environment);

impl<S: Site> Site for Traced<'_, S> {
    fn run(&self, trip: &Trip<'_>, reading: Option<&mut Reading<'_>>) -> Result<(End, Remains)> {
        let folder = trace_folder(trip.log);
        let process = &with_tracing(trip.process, &folder, self.1)?;
        let (end, mut remains) = self.0.run(&Trip { process, ..*trip }, reading)?;
        if process.traces_loads {
            remains.loaded = read_traces(&folder);
            // What is still running may yet start programs, whose loaders need the folder.
            if !trip.keeps_children {
                files::remove(&folder)?;
            }
        }
        Ok((end, remains))
    }
}

/// Where the traces of the process that writes `log` go.
pub fn trace_folder(log: &Path) -> PathBuf {
    log.with_extension("loads")
}

/// `process` with the loader told to write into `folder`, if it is to be traced and does not use `LD_DEBUG` itself.
pub fn with_tracing<'p>(process: &'p Process, folder: &Path, inherited: &Environment) -> Result<Cow<'p, Process>> {
    if !process.traces_loads || process.env.contains_key("LD_DEBUG") || inherited.raw("LD_DEBUG").is_some() {
        return Ok(Cow::Borrowed(process));
    }
    files::remove(folder)?;
    files::create_dir(folder)?;
    // A loader that cannot create its file, as after `su`, would write into the log instead.
    fs::set_permissions(folder, fs::Permissions::from_mode(0o1777)).cannot("create", folder)?;
    let mut traced = process.clone();
    traced.env.insert("LD_DEBUG".to_owned(), TOPIC.to_owned());
    traced.env.insert("LD_DEBUG_OUTPUT".to_owned(), folder.join("process").display().to_string());
    Ok(Cow::Owned(traced))
}

/// The programs and libraries of every process in `folder`, as the loader names them.
pub fn read_traces(folder: &Path) -> BTreeSet<PathBuf> {
    let mut loaded = BTreeSet::new();
    for file in files::entries(folder) {
        read_trace(&file, 0, &mut |_, path| _ = loaded.insert(path));
    }
    loaded
}

/// The traces of a process that runs many tests.
pub struct ServerTrace {
    folder: TempFolder,
    read_up_to: u64,
    /// What the server itself has loaded stays loaded for its later tests.
    own: BTreeSet<PathBuf>,
}

impl ServerTrace {
    pub fn new(folder: TempFolder) -> ServerTrace {
        ServerTrace { folder, read_up_to: 0, own: BTreeSet::new() }
    }

    /// What the test that has just ended had, in the server and in the processes that it started.
    pub fn take(&mut self, server: i32) -> Result<BTreeSet<PathBuf>> {
        let own_file = self.folder.path().join(format!("process.{server}"));
        let mut loaded = BTreeSet::new();
        for file in files::entries(self.folder.path()) {
            let pid = file.extension().and_then(|pid| tree::Pid::from_raw(pid.to_str()?.parse().ok()?));
            if file == own_file {
                // A forked child writes into its parent's file, under its own pid.
                self.read_up_to = read_trace(&file, self.read_up_to, &mut |pid, path| {
                    if pid == server { &mut self.own } else { &mut loaded }.insert(path);
                });
            } else {
                read_trace(&file, 0, &mut |_, path| _ = loaded.insert(path));
                if !pid.is_some_and(tree::is_running) {
                    files::remove(&file)?;
                }
            }
        }
        loaded.extend(self.own.iter().cloned());
        Ok(loaded)
    }
}

/// Shows `see` the pid and the path of each `PID: object=PATH [0]` line from `offset` on. Returns where it stopped.
fn read_trace(path: &Path, mut offset: u64, see: &mut dyn FnMut(i32, PathBuf)) -> u64 {
    let Ok(mut file) = File::open(path) else { return offset };
    let _ = file.seek(SeekFrom::Start(offset));
    let (mut reader, mut line) = (BufReader::new(file), Vec::new());
    let marker = memchr::memmem::Finder::new(":\tobject=");
    while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
        offset += line.len() as u64;
        if let Some(start) = marker.find(&line)
            && let Some(end) = memchr::memmem::rfind(&line, b" [")
            && let Some(object) = line.get(start + marker.needle().len()..end)
        {
            let pid = String::from_utf8_lossy(&line[..start]).trim().parse().unwrap_or(0);
            see(pid, std::ffi::OsStr::from_bytes(object).into());
        }
        line.clear();
    }
    offset
}
