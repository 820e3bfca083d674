//! Everything that people and scripts read. Only this module and `cli` print.

pub mod console;
mod dump;
mod failure;
mod finding;
mod github;
mod history;
pub mod html;
mod input_dump;
pub mod junit;
mod listing;
mod record;
mod recorder;
mod results;
mod store;
mod terminal;

pub use dump::Dump;
pub use finding::{print_findings, render_finding};
pub use github::GitHub;
pub use history::History;
pub use input_dump::{DumpFilter, print_input_dump};
pub use listing::print_listing;
pub use record::{Record, Versioned};
pub use recorder::Recorder;
pub use results::{Difference, Results};
pub use store::{RESULTS_NAME, RunStore};
pub use terminal::{CaseOutput, Terminal, last_line};

use crate::error::{IoContext, Result};
use crate::files;

/// Words as a line that a shell would split into the same words.
pub fn shell_line(words: &[impl AsRef<str>]) -> String {
    shlex::Quoter::new().allow_nul(true).join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}

pub type Format = fn(&Results, &mut dyn std::io::Write) -> std::io::Result<()>;

pub fn write_file(path: &std::path::Path, format: Format, results: &Results) -> Result<()> {
    path.parent().into_iter().try_for_each(files::create_dir)?;
    let write = |file: &mut std::fs::File| {
        let mut buffered = std::io::BufWriter::new(file);
        format(results, &mut buffered).and_then(|()| std::io::Write::flush(&mut buffered))
    };
    files::replace(path, write).cannot("write", path)
}
