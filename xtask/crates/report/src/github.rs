//! GitHub Actions' workflow commands and job summary.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use xtask_base::{Environment, Error, Result, abridged, files, fingerprint};
use xtask_coverage::Coverage;
use xtask_model::{NOTHING_RAN, Record, Results};

use crate::causes::Causes;
use crate::console;
use crate::coverage::{Untested, describe_totals, untested};
use crate::failure::explanation;
use crate::junit::escape;
use crate::terminal::last_line;

/// GitHub shows no more annotations for a step.
const MOST_ANNOTATED: usize = 10;
const MOST_IN_SUMMARY: usize = 50;
/// GitHub drops a step's whole summary past 1 MiB. The rest is room for the heading and the last line.
const LARGEST_SUMMARY: usize = (1 << 20) - 4096;
/// In characters, of one failure. Its first lines say what went wrong, and its last how to repeat it.
const LONGEST_EXPLANATION: usize = 4000;

pub struct GitHub {
    root: PathBuf,
    workspace: PathBuf,
    summary: Option<PathBuf>,
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

/// As one line of HTML, a text cannot turn into Markdown.
fn html(text: &str) -> String {
    escape(&abridged(text, LONGEST_EXPLANATION)).replace('\n', "&#10;")
}

impl GitHub {
    pub fn detect(environment: &Environment, root: &Path) -> Option<GitHub> {
        let workspace = environment.get_path("GITHUB_WORKSPACE").unwrap_or_else(|| root.to_owned());
        environment.is_on("GITHUB_ACTIONS").then(|| GitHub {
            root: root.to_owned(),
            workspace,
            summary: environment.get_path("GITHUB_STEP_SUMMARY"),
        })
    }

    /// Folds what `step` prints. Meanwhile commands are off, so that no test's output can issue one.
    pub fn group<T>(&self, title: &str, step: impl FnOnce() -> Result<T>) -> Result<T> {
        let token = fingerprint(&[&RandomState::new().hash_one(title)]);
        console::out(format!("::group::{}\n::stop-commands::{token}\n", data(title)))?;
        let outcome = step();
        console::out(format!("::{token}::\n::endgroup::\n"))?;
        if let Err(Error { message, span, .. }) = &outcome {
            self.annotate(span.as_ref().map(|span| (span.source.path.as_path(), span.line())), title, message)?;
        }
        outcome
    }

    fn annotate(&self, place: Option<(&Path, usize)>, title: &str, message: &str) -> Result<()> {
        let place = place.map_or(String::new(), |(file, line)| {
            let file = file.strip_prefix(&self.workspace).unwrap_or(file).to_string_lossy();
            format!("file={},line={line},", property(&file))
        });
        console::out(format!("::error {place}title={}::{}\n", property(title), data(message)))
    }

    pub fn annotate_untested(&self, coverage: &Coverage) -> Result<()> {
        for Untested { name, first, last, .. } in untested(coverage).into_iter().take(MOST_ANNOTATED) {
            let path = self.root.join(name);
            let file = property(&path.strip_prefix(&self.workspace).unwrap_or(&path).to_string_lossy());
            let message = if first == last { "this changed line" } else { "these changed lines" };
            console::out(format!(
                "::warning file={file},line={first},endLine={last},title=Untested::No case ran {message}\n"
            ))?;
        }
        Ok(())
    }

    pub fn report(&self, results: &Results) -> Result<()> {
        let failures = causes_first(results);
        for record in failures.iter().take(MOST_ANNOTATED) {
            let place = record.repeat.as_ref().map(|repeat| (repeat.file.as_path(), repeat.line));
            self.annotate(place, &record.id, &abridged(&explanation(record), LONGEST_EXPLANATION))?;
        }
        let mut heading = last_line(&results.summary());
        if results.has_only_skips() {
            console::out(format!("::warning::{NOTHING_RAN}: every selected case was skipped\n"))?;
            heading = format!("{heading}. {NOTHING_RAN}");
        }
        for device in &results.set_aside {
            console::out(format!("::warning::{}\n", data(&device.describe())))?;
            heading += &format!("\n\n<pre>{}</pre>", html(&device.describe()));
        }
        // One shard does not know what the others have run.
        if let (Some(coverage), None) = (&results.coverage, &results.setting.shard) {
            self.annotate_untested(coverage)?;
            heading += &format!("\n\n<p>Cases ran {}.</p>", html(&describe_totals(coverage)));
        }
        let Some(path) = &self.summary else { return Ok(()) };
        // Other commands of the step may have written to the summary.
        let written = path.metadata().map_or(0, |metadata| metadata.len() as usize);
        let room = LARGEST_SUMMARY.saturating_sub(written + heading.len());
        files::append(path, format!("### {heading}\n\n{}", describe_failures(&failures, room)))
    }
}

/// The failures. There is room for few, so each cause comes once before any comes again.
fn causes_first(results: &Results) -> Vec<&Record> {
    let mut causes = Causes::default();
    let failures = results.records.iter().filter(|record| record.status.is_failure());
    let mut ranked: Vec<_> = failures.map(|record| (causes.add(record).count, record)).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, record)| record).collect()
}

/// As many as fit into `room` bytes.
fn describe_failures(failures: &[&Record], room: usize) -> String {
    let mut text = String::new();
    for (shown, record) in failures.iter().enumerate() {
        let (id, explanation) = (html(&record.id), html(&explanation(record)));
        let details = format!("<details><summary><code>{id}</code></summary><pre>{explanation}</pre></details>\n\n");
        if shown == MOST_IN_SUMMARY || text.len() + details.len() > room {
            return format!("{text}And {} more, which the step's log has.\n", failures.len() - shown);
        }
        text += &details;
    }
    text
}
