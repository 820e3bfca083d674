//! Finds the rows of tests with `rows_from`. They are found anew for every run.

use std::path::Path;

use xtask_base::files::{self, Lock};
use xtask_base::{Area, Error, Result, Span, shown_line, workers};
use xtask_check::{Pattern, last_lines};
use xtask_model::{Breakage, Discovery, List, Names, Process, Row, RowsJob, RowsSource, rows_of_output, rows_of_paths};
use xtask_process::{End, interrupt};

use super::Listings;
use crate::context::RunContext;
use crate::site::run_steps;

/// As for a file of rows.
const LARGEST_OUTPUT: u64 = 64 << 20;

impl Listings<'_> {
    pub fn discover_rows(&mut self, jobs: &[RowsJob], names: &Names) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        files::create_dir(&self.work.path(Area::Listings))?;
        let context = RunContext::new(self.environment, LARGEST_OUTPUT, None);
        self.standbys.narrow(|_| true, &context);
        let found = workers::map(jobs.iter().collect(), self.threads, |job| self.find_rows(job, names, &context));
        context.supervision.orphans.kill_strays();
        self.discoveries.extend(jobs.iter().map(|job| job.id.clone()).zip(found?));
        Ok(())
    }

    fn find_rows(&self, job: &RowsJob, names: &Names, context: &RunContext<'_>) -> Result<Discovery> {
        interrupt::check()?;
        let (rows, log) = match &job.source {
            RowsSource::Glob { folder, pattern } => (self.match_files(job, folder, pattern), None),
            RowsSource::Drawn(rows) => (Ok(rows.clone()), None),
            RowsSource::Command(process, grep) => {
                let log = job.folder.with_added_extension("log");
                // Two runs in one checkout would otherwise write into the same files.
                let _lock = Lock::wait_or_warn(&job.folder.with_added_extension("lock"), self.progress);
                let rows = self.read_command(job, process, grep.as_ref(), &log, names, context);
                files::mask_file(&log)?;
                files::mask_file(&job.folder.with_added_extension("rows"))?;
                (rows, Some(log))
            }
        };
        interrupt::check()?;
        Ok(match rows.and_then(|rows| refuse_own_params(job, rows)) {
            Ok(rows) => Discovery::Rows(rows),
            Err(error) => Discovery::Broken(Breakage { reason: describe(error), log, failed_build: None }),
        })
    }

    fn match_files(&self, job: &RowsJob, folder: &Path, pattern: &str) -> Result<List<Row>> {
        let mut paths = files::glob(folder, pattern, true, |entered| entered == self.work.root())
            .map_err(|error| error.at(&job.span))?;
        paths.retain(|path| path != folder);
        if paths.is_empty() {
            let why = if folder.is_dir() {
                format!("nothing in {} matches `{pattern}`", folder.display())
            } else {
                format!("there is no folder {}", folder.display())
            };
            return Err(job.span.error(format!("{why}, so there are no rows")));
        }
        rows_of_paths(&paths, folder, &job.span)
    }

    fn read_command(
        &self,
        job: &RowsJob,
        process: &Process,
        grep: Option<&Pattern>,
        log: &Path,
        names: &Names,
        context: &RunContext<'_>,
    ) -> Result<List<Row>> {
        const LINES_SHOWN: usize = 5;
        self.progress.status("Listing", &job.id);
        let output = job.folder.with_added_extension("rows");
        // A supervisor has one pipe for both streams, and what a program logs is no row.
        let redirect =
            ["/bin/sh", "-c", r#"exec 2>"$1"; shift; exec "$@""#, "sh", &log.display().to_string()].map(str::to_owned);
        let redirected = Process { steps: vec![[&redirect[..], &process.steps[0]].concat()], ..process.clone() };
        let mut supervisor = context.supervisor(&output)?;
        let end = run_steps(&mut supervisor, &redirected, None);
        let end = supervisor.finish().and(end)?;
        let command = shown_line(&process.steps[0], &[]);
        if supervisor.is_over_limit() {
            return Err(job.span.error(format!("`{command}` printed more than {} MiB", LARGEST_OUTPUT >> 20)));
        }
        if end != End::Exited(0) {
            let mut lines = vec![format!("`{command}` could not list the rows: {}", end.describe())];
            lines.extend(last_lines(log, LINES_SHOWN));
            return Err(job.span.error(lines.join("\n")));
        }
        let mut warnings = Vec::new();
        let rows = rows_of_output(&Span::read(&output)?, grep, names, &mut warnings)?;
        if let Some(first) = warnings.first() {
            self.progress.report(first);
        }
        if rows.is_empty() {
            let wanted = grep.map_or("rows".to_owned(), |grep| format!("line that matches `{grep}`"));
            return Err(job.span.error(format!("`{command}` printed no {wanted} on its standard output")));
        }
        Ok(rows)
    }
}

fn refuse_own_params(job: &RowsJob, rows: List<Row>) -> Result<List<Row>> {
    for row in rows.all() {
        if let Some((name, _)) = row.values.iter().find(|(name, _)| job.params.contains(name)) {
            return Err(row.span.error(format!("`{name}` is both in `params` and in a row")).help("keep one of them"));
        }
    }
    Ok(rows)
}

/// A case's reason is plain text.
fn describe(error: Error) -> String {
    [vec![error.to_string()], error.help].concat().join("\n")
}
