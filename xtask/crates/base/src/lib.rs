//! What every other crate stands on: errors, files, stamps and the work folder. It starts no process and prints nothing.

mod diagnostics;
mod environment;
pub mod files;
mod fingerprint;
mod gist;
pub mod secrets;
pub mod stamps;
mod sync;
mod text;
mod wildcard;
mod words;
mod work_dir;
pub mod workers;
mod wrapper;

pub use self::diagnostics::{
    Closest, Diagnostic, Error, Excerpt, Exit, Finding, IoContext, Progress, Result, Severity, Span, Spanned, nearest,
    program,
};
pub use self::environment::{Environment, own_program, parse_switch, which};
pub use self::fingerprint::{Fingerprint, Key, fingerprint};
pub use self::gist::{after_source_place, coarse, gist};
pub use self::sync::locked;
pub use self::text::{abridged, count_lines, env_name, line_around, printable, quoted_list, toml_string};
pub use self::wildcard::{Wildcard, wildcard_matches};
pub use self::words::{shell_line, shown_line, shown_text, split_words};
pub use self::work_dir::{Area, WorkDir};
pub use self::wrapper::Wrapper;
