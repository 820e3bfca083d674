//! Everything that people and scripts read. Only this module and `cli` print.

pub mod console;
mod dump;
mod failure;
mod finding;
mod history;
mod input_dump;
mod listing;
mod record;
mod recorder;
mod store;
mod terminal;

pub use dump::Dump;
pub use finding::{print_findings, render_finding};
pub use history::History;
pub use input_dump::{DumpFilter, print_input_dump};
pub use listing::print_listing;
pub use recorder::Recorder;
pub use store::RunStore;
pub use terminal::Terminal;

/// Words as a line that a shell would split into the same words.
pub fn shell_line(words: &[impl AsRef<str>]) -> String {
    shlex::Quoter::new().allow_nul(true).join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}
