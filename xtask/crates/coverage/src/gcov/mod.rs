//! gcov's files and programs.
//!
//! The compiler's own gcov turns the sum of all counts into lines, once for each object. Starting it for every case too
//! would take longer than most cases do, so the little that the map needs is read here: which functions have run, and
//! which lines each has. GCC's `gcov-io.h` describes both formats, and Clang writes them too.

mod counts;
mod notes;
mod records;
mod tool;

use std::path::{Path, PathBuf};

use xtask_base::files::Walk;

pub use self::counts::Counts;
pub use self::notes::Notes;
pub use self::tool::Gcov;

pub fn files_ending_in(folder: &Path, extension: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = Walk::new(folder).files().map(|entry| entry.into_path());
    paths.filter(move |path| path.extension() == Some(extension.as_ref()))
}
