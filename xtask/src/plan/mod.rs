mod facts;

pub use facts::{Among, Facts};
