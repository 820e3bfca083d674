//! Sums up what the servers of each `[[test]]` have measured, once they have all ended.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use xtask_base::{Diagnostic, Result, files, locked};
use xtask_check::last_lines;
use xtask_model::{Event, Process, SessionJob};
use xtask_process::End;

use crate::context::RunContext;
use crate::site::{Host, Site, Trip};

const MOST_LINES_SHOWN: usize = 2000;

/// By the id of the `[[test]]`: its data's folder, and the process that sums it up.
#[derive(Default)]
pub struct Summaries(Mutex<BTreeMap<String, (PathBuf, Process)>>);

impl Summaries {
    /// The folder into which `process`, a server that is about to start, puts what it measures.
    pub fn folder_for(&self, wanted: &SessionJob<'_>, process: &Process, run_dir: &Path) -> Result<Option<PathBuf>> {
        if !wanted.server.measures() {
            return Ok(None);
        }
        // Its targets and parameters count together.
        let name = wanted.suite.find("::").unwrap_or(0);
        let test = wanted.suite[name..].find('[').map_or(wanted.suite, |end| &wanted.suite[..name + end]);
        let folder = run_dir.join(files::brief_name(&format!("{test} measurements")));
        let mut summaries = locked(&self.0);
        if !summaries.contains_key(test) {
            files::remove(&folder).and_then(|()| files::create_dir(&folder))?;
            let mut summary = process.clone();
            wanted.server.plan_summary(&folder, &mut summary);
            summaries.insert(test.to_owned(), (folder.clone(), summary));
        }
        Ok(Some(folder))
    }

    pub fn run(&self, context: &RunContext<'_>, send: &dyn Fn(Event)) -> Result<()> {
        for (test, (folder, process)) in locked(&self.0).iter() {
            let log = folder.with_extension("log");
            context.lay_out(process)?;
            let (end, _) = Host(context).run(&Trip::of(process, &log), None)?;
            let lines = last_lines(&log, MOST_LINES_SHOWN);
            if !lines.is_empty() {
                send(Event::Status { verb: "Coverage", subject: format!("of {test}\n{}", lines.join("\n").trim()) });
            }
            match end {
                End::Exited(0) => files::remove(folder)?,
                End::Interrupted => {}
                end => {
                    let why = lines.iter().rfind(|line| line.starts_with("ERROR: ")).map(|line| line[7..].to_owned());
                    let message =
                        format!("{test}: {}", why.unwrap_or(format!("its summary failed: {}", end.describe())));
                    send(Event::Diagnostic(Diagnostic::error(message).help(format!("its log is {}", log.display()))));
                }
            }
        }
        Ok(())
    }
}
