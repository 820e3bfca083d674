//! Judges the figures that a case measures: by bounds, or by their ratio to a reference, allowing for noise.

mod capture;
mod gate;
mod metric;
mod read;
mod spread;

pub use self::capture::Capture;
pub use self::gate::{Fault, Gate, Reference};
pub use self::metric::{Limits, Metric, Metrics, Readings, figure, unit_key};
pub use self::read::{parse_number, read_json, seconds_of_unit};
pub use self::spread::Spread;
