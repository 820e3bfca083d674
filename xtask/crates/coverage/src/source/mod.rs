//! Reads C and C++ just far enough to tell an edit inside a function's body from any other.

mod outline;
mod tokens;

use std::collections::BTreeSet;

pub use self::outline::Outline;

/// The lines that gcovr's and lcov's markers take out of the coverage.
pub fn excluded_lines(text: &str) -> BTreeSet<u32> {
    let (mut excluded, mut is_inside) = (BTreeSet::new(), false);
    for (line, number) in text.lines().zip(1..) {
        let has = |marker: &str| {
            line.contains("_EXCL_")
                && ["GCOVR", "GCOV", "LCOV"].iter().any(|it| line.contains(&format!("{it}{marker}")))
        };
        is_inside |= has("_EXCL_START");
        if is_inside || has("_EXCL_LINE") {
            excluded.insert(number);
        }
        is_inside &= !has("_EXCL_STOP");
    }
    excluded
}
