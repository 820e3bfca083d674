//! Everything that people and scripts read. Only this module and `cli` print.

pub mod console;
mod finding;

pub use finding::render_finding;
