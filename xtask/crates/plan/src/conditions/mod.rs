//! Judges conditions, for cases, for targets and for the manifest's own tables.

mod evaluator;
mod manifest_scope;
mod marks;
mod pool_scope;

pub use self::evaluator::{Evaluator, IfUnknown, not_about_a_case};
pub use self::manifest_scope::ManifestScope;
pub use self::marks::{add_marks, add_once};
pub use self::pool_scope::PoolScope;
