//! Release bundles, and trees of collated TOSA cases.

pub mod archive;
mod release;
pub mod tosa;

pub use self::release::{Bundle, Draft, Drafts, Published, ReleaseRequest, native_platform};
