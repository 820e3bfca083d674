//! TOSA collation: the tree in which tests leave their graphs and tensors.

mod path;

pub use path::{BASE_VARIABLE, TestName};
