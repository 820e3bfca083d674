//! GitHub Actions' workflow commands and job summary.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};

use xtask_base::{Environment, Error, IoContext, Result, fingerprint};
use xtask_model::Results;

use crate::console;
use crate::failure::explanation;
use crate::junit::escape;
use crate::terminal::last_line;

/// GitHub shows no more annotations for a step.
const MOST_ANNOTATED: usize = 10;
const MOST_IN_SUMMARY: usize = 50;

pub struct GitHub {
    workspace: PathBuf,
    summary: Option<PathBuf>,
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

impl GitHub {
    pub fn detect(environment: &Environment, root: &Path) -> Option<GitHub> {
        let workspace = environment.get_path("GITHUB_WORKSPACE").unwrap_or_else(|| root.to_owned());
        environment
            .is_on("GITHUB_ACTIONS")
            .then(|| GitHub { workspace, summary: environment.get_path("GITHUB_STEP_SUMMARY") })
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
            format!(
                "file={},line={line},",
                property(&file.strip_prefix(&self.workspace).unwrap_or(file).to_string_lossy())
            )
        });
        console::out(format!("::error {place}title={}::{}\n", property(title), data(message)))
    }

    pub fn report(&self, results: &Results) -> Result<()> {
        let failures = || results.records.iter().filter(|record| record.status.is_failure());
        for record in failures().take(MOST_ANNOTATED) {
            self.annotate(
                record.repeat.as_ref().map(|repeat| (repeat.file.as_path(), repeat.line)),
                &record.id,
                &explanation(record),
            )?;
        }
        let Some(path) = &self.summary else { return Ok(()) };
        // As one line of HTML, a failure's text cannot turn into Markdown.
        let html = |text: &str| escape(text).replace('\n', "&#10;");
        let details = failures().take(MOST_IN_SUMMARY).map(|record| {
            format!(
                "<details><summary><code>{}</code></summary><pre>{}</pre></details>\n\n",
                html(&record.id),
                html(&explanation(record))
            )
        });
        let text = format!("### {}\n\n{}", last_line(&results.summary()), details.collect::<String>());
        std::fs::File::options()
            .create(true)
            .append(true)
            .open(path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .cannot("write", path)
    }
}
