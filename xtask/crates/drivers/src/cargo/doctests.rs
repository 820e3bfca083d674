//! Whether plain `cargo test` would have doctests to run.

use std::path::Path;

use xtask_base::files;
use xtask_base::files::Walk;

/// With any of these, cargo runs only the targets that they name.
const TARGET_FLAGS: [&str; 10] = [
    "--lib",
    "--bin",
    "--bins",
    "--example",
    "--examples",
    "--test",
    "--tests",
    "--bench",
    "--benches",
    "--all-targets",
];
/// A fenced or an indented block of code, or documentation that comes from elsewhere.
const SIGNS: [&str; 7] = ["```", "~~~", "///     ", "//!     ", "/**", "doc =", "doc="];

pub fn chooses_targets(args: &[String]) -> bool {
    let mut cargos = args.iter().take_while(|arg| *arg != "--");
    cargos.any(|arg| TARGET_FLAGS.contains(&arg.split_once('=').map_or(arg.as_str(), |(flag, _)| flag)))
}

/// Only rustdoc can tell for sure. This spares most libraries that have none a case that would skip itself.
pub fn may_have_doctests(crate_root: &Path) -> bool {
    Walk::new(crate_root.parent().unwrap_or(crate_root)).files().any(|file| {
        file.path().extension().is_some_and(|extension| extension == "rs")
            && files::read_text(file.path()).ok().is_some_and(|text| SIGNS.iter().any(|sign| text.contains(sign)))
    })
}

/// By the harness's summaries in a log of `cargo test --doc`.
pub fn has_passed_any(log: &str) -> bool {
    log.lines().any(|line| line.strip_prefix("test result: ok. ").is_some_and(|rest| !rest.starts_with("0 passed")))
}
