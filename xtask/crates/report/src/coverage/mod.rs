//! A run's coverage on the terminal, and as files for other programs.

pub mod cobertura;
pub mod lcov;

use std::collections::HashSet;

use xtask_base::{abridged, printable};
use xtask_coverage::{Coverage, CoveredFile, CoveredFunction};

use crate::console::{DIM, GOOD, NOTICE, labelled};

/// Of each kind of line.
const MOST_SHOWN: usize = 30;
const LONGEST_CODE: usize = 80;

/// Changed lines that follow each other, and that no case ran.
pub struct Untested<'c> {
    pub name: &'c str,
    pub file: &'c CoveredFile,
    pub first: u32,
    pub last: u32,
}

pub fn untested(coverage: &Coverage) -> Vec<Untested<'_>> {
    let mut all = Vec::new();
    for (name, file) in &coverage.files {
        all.extend(file.untested_changes().into_iter().map(|(first, last)| Untested { name, file, first, last }));
    }
    all
}

/// One line, such as `80.0% of the lines (8 of 10); 50.0% of those changed since main (1 of 2)`.
pub fn describe_totals(coverage: &Coverage) -> String {
    let (all, changed) = (coverage.tally().describe("the lines"), coverage.tally_of_changes());
    match &coverage.base {
        Some(base) if changed.lines > 0 => {
            format!("{all}; {}", changed.describe(&format!("those changed since {base}")))
        }
        Some(base) => format!("{all}; none of them has changed since {base}"),
        None => all,
    }
}

pub fn render(coverage: &Coverage) -> String {
    let (mut text, untested) = (String::new(), untested(coverage));
    for Untested { name, file, first, last } in untested.iter().take(MOST_SHOWN) {
        let lines = if first == last { first.to_string() } else { format!("{first}-{last}") };
        let function = file.function_at(*first).map_or(String::new(), |function| format!(" in {}", function.name));
        let code = file.text.lines().nth((*first as usize).saturating_sub(1)).unwrap_or_default().trim();
        let (place, code) = (printable(format!("{name}:{lines}{function}")), printable(abridged(code, LONGEST_CODE)));
        text += &format!("{NOTICE}{:>11}{NOTICE:#} {place}  {DIM}{code}{DIM:#}\n", "Untested");
    }
    if let more @ 1.. = untested.len().saturating_sub(MOST_SHOWN) {
        text += &labelled(NOTICE, "Untested", &format!("{more} more place(s), which --json and --html have"));
    }
    for name in coverage.uncounted_changes.iter().take(MOST_SHOWN) {
        text += &labelled(NOTICE, "Uncounted", &format!("{name} has changed, but was not compiled with counters"));
    }
    text + &labelled(GOOD, "Covered", &describe_totals(coverage))
}

/// Each function with a name that no other in the file has, and how often its first line ran.
fn named_functions(file: &CoveredFile) -> Vec<(&CoveredFunction, String, u64)> {
    let (mut names, mut functions) = (HashSet::new(), Vec::new());
    for function in &file.functions {
        // lcov splits at commas.
        let mut name = function.name.replace(", ", ".").replace(',', ".");
        while !names.insert(name.clone()) {
            name = format!("{name}:{}", function.first_line);
        }
        let calls = file.lines.range(function.first_line..).next().map_or(0, |(_, count)| *count);
        functions.push((function, name, calls));
    }
    functions
}
