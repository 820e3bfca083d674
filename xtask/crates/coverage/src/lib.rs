//! Coverage of C and C++, and the map from functions to the cases that run them.
//!
//! A [`Counter`] gathers each process's counts during a run. From those come the [`Coverage`], which people read, and
//! the [`Map`], which `--affected` compares with a later checkout. This crate knows cases only by their ids and places.

mod build;
mod case_set;
mod changes;
mod checkout;
mod counter;
mod gcov;
mod lines;
mod map;
mod measure;
mod names;
mod source;

pub use self::build::{Build, BuildTarget, is_header, is_source};
pub use self::changes::Base;
pub use self::checkout::{CaseInputs, Checkout};
pub use self::counter::{Counter, PREFIX_VARIABLE, STRIP_VARIABLE, remove_counts_in};
pub use self::lines::{COVERAGE_NAME, Coverage, CoverageSummary, CoveredFile, CoveredFunction, Minimums, Tally};
pub use self::map::{Effect, MAP_NAME, Map};
pub use self::measure::{Measurement, Scope};
pub use self::names::Names;

/// The header that goes before every source of a coverage build.
pub const COUNTING_HEADER: &str = include_str!("counting.h");
