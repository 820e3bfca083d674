//! What `--sanitize` adds to a case: the lines that fail it, and for `cuda` the program that runs it.

use xtask_base::{Error, Result, split_words};
use xtask_check::Pattern;

use super::{PlanSettings, Planner};

pub const REPORT: &str =
    "(ERROR|WARNING): (Address|Leak|Thread|Memory|UndefinedBehavior)Sanitizer|:[0-9]+: runtime error: ";

const CUDA_VARIABLE: &str = "XTASK_COMPUTE_SANITIZER";
/// Its own, a row of `=`, is also how pytest draws a heading.
const CUDA_PREFIX: &str = "==compute-sanitizer==";
/// A step that uses no GPU, or that ends with another code than 0, is for the case itself to judge.
const CUDA_FLAGS: [&str; 7] = [
    "--quiet",
    "--target-processes=all",
    "--require-cuda-init=no",
    "--check-exit-code=no",
    "--error-exitcode=86",
    "--prefix",
    CUDA_PREFIX,
];

pub fn reports(settings: &PlanSettings) -> Result<Vec<Pattern>> {
    let mut patterns = Vec::new();
    if settings.is_sanitized {
        patterns.push(Pattern::new(REPORT)?);
    }
    if settings.sanitizes_cuda {
        // Any sentence counts, since without a driver it says why it has run nothing, and may exit with 0.
        patterns.push(Pattern::new(&format!("{CUDA_PREFIX} ([A-Z][a-z]|ERROR SUMMARY: [1-9])"))?);
    }
    Ok(patterns)
}

/// The words that go before each of a test's commands.
pub fn wrapper(planner: &Planner<'_>) -> Result<Vec<String>> {
    if !planner.settings.sanitizes_cuda {
        return Ok(Vec::new());
    }
    let given = planner.facts.environment().get(CUDA_VARIABLE).unwrap_or("compute-sanitizer");
    let Some(mut words) = split_words(given).ok().filter(|words| !words.is_empty()) else {
        let error = Error::usage(format!("{CUDA_VARIABLE} is not a command: {given:?}"));
        return Err(error.help("give the program, and any flags, as for a shell"));
    };
    words.extend(CUDA_FLAGS.map(str::to_owned));
    Ok(words)
}
