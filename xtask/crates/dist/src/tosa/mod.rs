//! TOSA collation: the tree in which tests leave their graphs and tensors.

mod index;
mod replay;
mod verify;

pub use self::index::{INDEX_NAME, Index, TreeStamps};
pub use self::replay::{REFERENCE_MODEL, replay};
pub use self::verify::{count_without_outputs, descriptions, verify};
