//! lcov's tracefile, as geninfo(1) describes it. Paths start from the root.

use std::io::{self, Write};

use xtask_base::printable;
use xtask_model::Results;

use super::named_functions;

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    for (name, file) in results.coverage.iter().flat_map(|coverage| &coverage.files) {
        writeln!(out, "TN:\nSF:{}", printable(name))?;
        let functions = named_functions(file);
        for (function, name, _) in &functions {
            let line = file.lines.range(function.first_line..).next().map_or(function.first_line, |(line, _)| *line);
            writeln!(out, "FN:{line},{name}")?;
        }
        for (_, name, calls) in &functions {
            writeln!(out, "FNDA:{calls},{name}")?;
        }
        writeln!(out, "FNF:{}\nFNH:{}", functions.len(), functions.iter().filter(|(_, _, calls)| *calls > 0).count())?;
        for (line, count) in &file.lines {
            writeln!(out, "DA:{line},{count}")?;
        }
        let tally = file.tally();
        writeln!(out, "LF:{}\nLH:{}\nend_of_record", tally.lines, tally.covered)?;
    }
    Ok(())
}
