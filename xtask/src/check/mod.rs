//! Judges exit codes and logs. It reads what it is handed, and neither starts processes nor prints.

mod closest;
pub mod filecheck;
mod finding;
mod lines;
mod pattern;
mod posix;
mod rarity;
mod rules;
mod snapshot;
pub mod tensor;
mod text;
mod verdict;

pub use finding::{Excerpt, Finding, printable};
pub use lines::{Log, count_lines, last_lines, last_lines_in_full};
pub use pattern::Pattern;
pub use rules::{Rules, validate_needle};
pub use snapshot::{Blessed, Snapshot};
pub use text::TextCheck;
pub use verdict::{End, ExitRule, Expectation, ExpectedFailure, Status, Verdict};
