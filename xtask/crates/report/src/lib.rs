//! Everything that people and scripts read. Only this crate prints.

mod causes;
pub mod console;
mod coverage;
mod dump;
mod failure;
mod file;
mod finding;
mod github;
mod history;
pub mod html;
mod input_dump;
pub mod junit;
mod known;
mod listing;
pub mod markdown;
mod native_stack;
mod python_stack;
mod recap;
mod recorder;
mod terminal;

pub use self::causes::have_same_cause;
pub use self::coverage::{cobertura, lcov};
pub use self::dump::{Dump, DumpFile};
pub use self::failure::render_failure;
pub use self::file::{Format, ReportFiles};
pub use self::finding::{print_findings, render_finding};
pub use self::github::GitHub;
pub use self::history::{describe_left_out, render_history};
pub use self::input_dump::{DumpFilter, print_input_dump};
pub use self::known::{update_known_metrics, update_known_statuses};
pub use self::listing::print_listing;
pub use self::recorder::Recorder;
pub use self::terminal::{CaseOutput, Terminal, last_line};
