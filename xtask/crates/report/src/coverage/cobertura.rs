//! Cobertura's XML, by its coverage-04.dtd: a package for each folder, and a class for each file.

use std::collections::BTreeMap;
use std::io::{self, Write};

use xtask_coverage::{Coverage, CoveredFile, Tally};
use xtask_model::Results;

use crate::junit::escape;

fn rates(tally: Tally) -> String {
    format!(r#"line-rate="{}" branch-rate="0" complexity="0""#, tally.covered as f64 / tally.lines.max(1) as f64)
}

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    let none = Coverage::default();
    let coverage = results.coverage.as_deref().unwrap_or(&none);
    let all @ Tally { lines, covered } = coverage.tally();
    let counts = format!(r#"lines-covered="{covered}" lines-valid="{lines}" branches-covered="0" branches-valid="0""#);
    let (version, time) = (env!("CARGO_PKG_VERSION"), jiff::Timestamp::now().as_second());
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<coverage {} {counts} version="backend-xtask {version}" timestamp="{time}">"#, rates(all))?;
    writeln!(out, "<sources><source>.</source></sources>\n<packages>")?;
    let mut folders: BTreeMap<&str, Vec<(&String, &CoveredFile)>> = BTreeMap::new();
    for (name, file) in &coverage.files {
        folders.entry(name.rsplit_once('/').map_or("", |(folder, _)| folder)).or_default().push((name, file));
    }
    for (folder, files) in folders {
        let tally = Tally::of(files.iter().flat_map(|(_, file)| file.lines.values().copied()));
        writeln!(out, r#"<package name="{}" {}><classes>"#, escape(&folder.replace('/', ".")), rates(tally))?;
        for (name, file) in files {
            let name = escape(name);
            writeln!(out, r#"<class name="{name}" filename="{name}" {}><methods/><lines>"#, rates(file.tally()))?;
            for (line, count) in &file.lines {
                writeln!(out, r#"<line number="{line}" hits="{count}" branch="false"/>"#)?;
            }
            writeln!(out, "</lines></class>")?;
        }
        writeln!(out, "</classes></package>")?;
    }
    writeln!(out, "</packages>\n</coverage>")
}
