//! Finds cases in what a program prints or writes, for `cases_from`. Each format is one file.
//!
//! A reader only says what the output says. It does not know where the program ran, and gives no verdict.

mod benchmark;
mod file;
mod junit;
mod lines;
mod patterns;
mod tap;
mod unity;

use xtask_model::{Format, Reader};

use self::file::FileReader;
use self::lines::LineReader;

pub fn reader_for(format: &Format) -> Box<dyn Reader + '_> {
    match format {
        Format::Tap => Box::new(LineReader::new(tap::Tap::default())),
        Format::Unity => Box::new(LineReader::new(unity::Unity::default())),
        Format::Patterns(patterns) => Box::new(LineReader::new(patterns::OwnFormat::new(patterns))),
        Format::Junit(path) => Box::new(FileReader { path, parse: junit::parse }),
        Format::Benchmark(path) => Box::new(FileReader { path, parse: benchmark::parse }),
    }
}
