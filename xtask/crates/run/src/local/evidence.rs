//! Gathers the evidence on the cases of a process that has ended: the runner's word, the assertions and proof of load.

use std::path::{Path, PathBuf};

use xtask_base::{Finding, Result, files};
use xtask_check::{CaseEnd, Evidence, LastWords, Status, Tally, last_lines_in_full};
use xtask_model::{Job, Process, Traces};
use xtask_process::End;

use super::open_case::OpenCase;
use super::run::Run;
use crate::device::Device;
use crate::loads::{Proof, read_traces, trace_folder};
use crate::site::Remains;

pub struct Examiner<'e, 'p> {
    run: &'e Run<'p>,
    device: Option<&'e Device>,
    remains: Remains,
    proof: Proof,
}

impl<'e, 'p> Examiner<'e, 'p> {
    /// `job` is that of the process's first case.
    pub fn new(run: &'e Run<'p>, job: &Job<'_>, device: Option<&'e Device>, mut remains: Remains) -> Self {
        let mut proof = Proof::of_programs(job, run.planner);
        if job.process.traces_loads {
            // A fixture may be the server that loads the plugin for its case.
            for fixture in &job.fixtures {
                remains.loaded.extend(read_traces(&trace_folder(&fixture.log())));
            }
            proof = run.loads.judge(&remains.loaded, job, run.planner);
        }
        Examiner { run, device, remains, proof }
    }

    pub fn examine(&mut self, open: &mut OpenCase<'p>, end: CaseEnd, tally: Option<Tally>) -> Result<Evidence> {
        if let Some(wrapper) = &self.run.settings.debug_wrapper {
            return open.job.expectation.examine_debugged(end, &wrapper[0], open.job.found.is_some());
        }
        if let (Some(remote), Some(prefix)) = (&open.job.process.remote, &self.remains.prefix) {
            open.job.expectation =
                self.run.planner.assertions_on_device(open.case, &open.slots[0], (remote, prefix))?;
        }
        let job = &open.job;
        let has_exited_badly = matches!(end, CaseEnd::Process(End::Exited(1..)));
        let mut evidence = self.check_assertions(job, end)?;
        evidence.tally = tally.map(Box::new);
        evidence.broken_files = std::mem::take(&mut self.remains.broken_files);
        evidence.unstarted_wrapper = job.process.unstarted_wrapper();
        evidence.notes.extend(leftover_note(&std::mem::take(&mut self.remains.leftovers)));
        evidence.wrong_libraries.clone_from(&self.proof.findings);
        evidence.bundles.clone_from(&self.proof.bundles);
        if evidence.has_fault() {
            evidence.last_words = Some(LastWords::read(&job.log, own_folders(self.run, job)));
            let stacks =
                self.run.stacks.explain(&evidence.end, &self.remains.stacks, (open.case, job), self.run.planner);
            evidence.stacks = stacks.map(Box::new);
            if !job.process.is_on_device() {
                evidence.load_failures = self.explain_load_failure(&job.process, &job.log);
            }
        }
        let Some(device) = self.device else { return Ok(evidence) };
        let slot = &device.plan.slot;
        open.is_on_host = device.runs_cases() && !job.process.is_on_device();
        if open.is_on_host {
            evidence.notes.push(format!("it ran on this machine, not on the device {slot}, which it only held"));
        }
        // A missing file also brings about a failure that a test asks for.
        if has_exited_badly || evidence.verdict.status != Status::Passed {
            for what in &self.remains.unsent {
                let help = "name what it needs in the test's `inputs` or the target's `push`";
                device.warn_once(&format!("a case may lack files on {slot}: {what}; {help}"));
                evidence.notes.push(format!("{what}; {help}"));
            }
        }
        Ok(evidence)
    }

    fn check_assertions(&self, job: &Job<'_>, mut end: CaseEnd) -> Result<Evidence> {
        let (log, expectation, readings) = (&job.log, &job.expectation, &self.run.readings);
        let Some(native) = &job.native else { return expectation.examine(end, log, log, readings) };
        if let CaseEnd::Process(End::Exited(code)) = end {
            end = native.driver.judge(native.test, &Traces { code, log, report: &native.report })?;
        }
        // What the runner prints, such as the test's name and time, must neither satisfy an assertion nor break one.
        if expectation.reads_log() && log.is_file() {
            let copy = log.with_added_extension("judged");
            if native.driver.copy_test_output(native.test, log, &copy)? {
                let evidence = expectation.examine(end, log, &copy, readings);
                return files::remove(&copy).and(evidence);
            }
        }
        expectation.examine(end, log, log, readings)
    }

    /// If a log ends with a complaint of the dynamic loader, what an audit of the case's libraries makes of it.
    fn explain_load_failure(&self, process: &Process, log: &Path) -> Vec<Finding> {
        const LINES_READ: usize = 200;
        let context = self.run.context;
        let given = process.env.iter().filter(|(name, _)| *name == "XTASK_PLUGIN" || name.starts_with("XTASK_LIB_"));
        let libraries: Vec<PathBuf> = given.map(|(_, path)| path.into()).collect();
        let library_path = process.variable("LD_LIBRARY_PATH", context.environment);
        let library_path = Vec::from_iter(library_path.into_iter().flat_map(std::env::split_paths));
        let built = process.env.iter().find(|(name, _)| name.starts_with("XTASK_EXE_")).map(|(_, path)| path.into());
        let started =
            || context.supervision.launcher.find_program(process.steps.last()?.first()?, process.launch()).ok();
        let program = built.or_else(started).unwrap_or_default();
        xtask_audit::explain_load_failure(&last_lines_in_full(log, LINES_READ), &program, &libraries, &library_path)
    }
}

/// The folders of this machine that a cause must not name.
pub fn own_folders(run: &Run<'_>, job: &Job<'_>) -> Vec<String> {
    let root = job.process.env.get("XTASK_ROOT").map(String::as_str);
    let folders = run.planner.work.root().to_str().into_iter().chain(root);
    folders.filter(|folder| *folder != "/").map(str::to_owned).collect()
}

pub fn leftover_note(names: &[String]) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let shown = names[..names.len().min(MOST_NAMED)].join(", ");
    (!names.is_empty()).then(|| format!("killed {} process(es) left running: {shown}", names.len()))
}
