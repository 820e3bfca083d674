//! What went wrong and where: errors, warnings, failed assertions, and places in users' files.

mod closest;
mod diagnostic;
mod error;
mod finding;
mod span;

pub use self::closest::Closest;
pub use self::diagnostic::{Diagnostic, Progress, Severity};
pub use self::error::{Error, Exit, IoContext, Result, nearest, program};
pub use self::finding::{Excerpt, Finding};
pub use self::span::{Span, Spanned};
