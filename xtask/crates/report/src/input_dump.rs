//! `filecheck --dump-input`: the input's lines, with what the directives made of them.

use std::collections::BTreeMap;

use xtask_base::{Excerpt, count_lines};
use xtask_filecheck::Annotation;

use crate::console::{self, BAD, DIM, GOOD};

/// In FileCheck's order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum DumpFilter {
    /// Every line
    All,
    /// The lines that an annotation covers
    AnnotationFull,
    /// The lines where an annotation starts
    Annotation,
    /// The lines where an error starts
    Error,
}

pub fn print_input_dump(input: &[u8], annotations: &[Annotation], filter: DumpFilter, context: usize) {
    const FLUSHED_AT: usize = 1 << 16;
    let mut sorted: Vec<&Annotation> = annotations.iter().collect();
    sorted.sort_by_key(|annotation| annotation.range.start);
    let mut by_line: BTreeMap<usize, Vec<&Annotation>> = BTreeMap::new();
    let mut shown = vec![0..=usize::MAX; usize::from(filter == DumpFilter::All)];
    let (mut line, mut counted) = (0, 0);
    let breaks = |range: std::ops::Range<usize>| count_lines(&input[range]) as usize;
    for annotation in sorted {
        line += breaks(counted..annotation.range.start);
        counted = annotation.range.start;
        by_line.entry(line).or_default().push(annotation);
        let last = if filter == DumpFilter::AnnotationFull { line + breaks(annotation.range.clone()) } else { line };
        if annotation.is_error || filter != DumpFilter::Error {
            shown.push(line.saturating_sub(context)..=last.saturating_add(context));
        }
    }

    let mut text = String::from("Input was:\n<<<<<<\n");
    let mut shown = shown.into_iter().peekable();
    let (mut start, mut was_shown) = (0, true);
    for (number, end) in memchr::memchr_iter(b'\n', input).chain([input.len()]).enumerate() {
        let line = std::mem::replace(&mut start, end + 1)..end;
        let here = by_line.get(&number).map_or(&[][..], Vec::as_slice);
        if line.start == input.len() && here.is_empty() {
            break;
        }
        while shown.next_if(|range| *range.end() < number).is_some() {}
        let is_shown = shown.peek().is_some_and(|range| range.contains(&number));
        if is_shown {
            text += &annotated_line(number + 1, &input[line.clone()], line.start, here);
        } else if was_shown {
            text += "       ...\n";
        }
        was_shown = is_shown;
        if text.len() > FLUSHED_AT {
            console::err(std::mem::take(&mut text));
        }
    }
    console::err(text + ">>>>>>\n");
}

fn annotated_line(number: usize, line: &[u8], offset: usize, annotations: &[&Annotation]) -> String {
    let plain = Excerpt::new("", 0, line.trim_ascii_end(), None).text;
    let mut text = format!("{DIM}{number:>10}:{DIM:#} {plain}\n");
    for annotation in annotations {
        let width = |range: std::ops::Range<usize>| String::from_utf8_lossy(&line[range]).chars().count();
        let [start, end] =
            [annotation.range.start, annotation.range.end].map(|at| (at - offset).min(line.len()).min(plain.len()));
        let (margin, tail) = (12 + width(0..start), "~".repeat(width(start..end).saturating_sub(1)));
        let style = if annotation.is_error { BAD } else { GOOD };
        text += &format!("{:margin$}{style}^{tail} {}{style:#}\n", "", annotation.label);
    }
    text
}
