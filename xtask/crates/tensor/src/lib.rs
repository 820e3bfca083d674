//! The work on each element of two tensors. It knows no files: those are `compare`'s, which is not optimised.

mod decode;
mod dtype;
mod layout;
mod long_double;
mod measures;
mod rule;
mod tally;
mod vector;

pub use self::dtype::Dtype;
pub use self::layout::{Gather, unpack_nibbles};
pub use self::measures::Measures;
pub use self::rule::{Rule, Tolerance, briefly};
pub use self::tally::{Misses, Tally, Worst};
