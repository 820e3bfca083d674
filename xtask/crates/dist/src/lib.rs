//! Release bundles, and trees of collated TOSA cases.

pub mod archive;
mod release;
pub mod tosa;

pub use self::release::{
    Bundle, Draft, Packer, Revision, SUMS_NAME, compare_with_baseline, native_platform, sums_line,
};
