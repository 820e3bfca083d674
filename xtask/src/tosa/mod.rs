//! TOSA collation: the tree in which tests leave their graphs and tensors.

mod index;
mod path;
mod replay;
mod verify;

pub use index::{INDEX_NAME, Index, Snapshot};
pub use path::{BASE_VARIABLE, TestName};
pub use replay::{REFERENCE_MODEL, replay};
pub use verify::{count_without_outputs, descriptions, verify};
