//! Turns a failed directive into a finding that fits on a screen, however large the input.

use std::ops::Range;
use std::path::Path;

use xtask_base::{Closest, Excerpt, Finding, count_lines, line_around};

use crate::Directive;
use crate::directive::Kind;
use crate::posix::View;
use crate::variables::Values;

const MOST_EXPLAINED: usize = 3;
const MOST_NAMED: usize = 10;

/// A stretch of the input, and what a directive made of it.
pub struct Annotation {
    pub range: Range<usize>,
    pub label: String,
    pub is_error: bool,
}

#[derive(Default)]
pub struct Report {
    /// Empty when the input passes. Each label's block can add one.
    pub findings: Vec<Finding>,
    pub annotations: Vec<Annotation>,
}

pub enum Problem {
    /// `count` is how many of how many matches were found. `was_taken` says that other `-DAG`s had every match.
    NoMatch {
        within: Range<usize>,
        count: Option<(u32, u32)>,
        was_taken: bool,
    },
    WrongLine {
        previous: usize,
        found: Range<usize>,
    },
    Excluded {
        within: Range<usize>,
        found: Range<usize>,
    },
    Unusable {
        at: usize,
        cause: String,
    },
}

pub struct Explainer<'e> {
    path: &'e Path,
    view: View<'e>,
    input: &'e [u8],
    report: Report,
    failures: usize,
}

impl<'e> Explainer<'e> {
    pub fn new(path: &'e Path, view: View<'e>) -> Self {
        Explainer { path, view, input: view.raw, report: Report::default(), failures: 0 }
    }

    pub fn finish(mut self) -> Report {
        if self.failures > MOST_NAMED {
            let more = self.failures - MOST_NAMED;
            self.report.findings.push(Finding::new(format!("and {more} more directives failed")));
        }
        self.report
    }

    pub fn matched(&mut self, directive: &Directive, range: Range<usize>) {
        let label = format!("{} matches", name(directive));
        self.report.annotations.push(Annotation { range, label, is_error: false });
    }

    pub fn failed(&mut self, directive: &Directive, problem: Problem, values: &Values) {
        self.failures += 1;
        if self.failures > MOST_NAMED {
            return;
        }
        let (range, verdict) = match &problem {
            Problem::NoMatch { within, count: Some((found, wanted)), .. } => {
                (self.first_of(within), format!("matches {found} time(s), not {wanted}"))
            }
            Problem::NoMatch { within, was_taken: true, .. } => {
                (self.first_of(within), "matches only text that other `-DAG`s took".to_owned())
            }
            Problem::NoMatch { within, .. } => (self.first_of(within), "has no match".to_owned()),
            Problem::WrongLine { found, .. } if directive.kind == Kind::Same => {
                (found.clone(), "matches, but not on the same line".to_owned())
            }
            Problem::WrongLine { found, .. } => (found.clone(), "matches, but not on the next line".to_owned()),
            Problem::Excluded { found, .. } => (found.clone(), "matches, and must not".to_owned()),
            Problem::Unusable { at, cause } => (*at..*at, format!("cannot be matched: {cause}")),
        };
        let place = directive.line.map_or(String::new(), |line| format!("{}:{line}: ", self.path.display()));
        let written = Excerpt::new("", 0, &directive.text, None).text;
        let mut finding =
            Finding::new(format!("{place}`{}` {verdict}", [directive.head.as_str(), &written].join(" ").trim_end()));
        if self.failures <= MOST_EXPLAINED {
            finding.excerpts = self.excerpts(directive, &problem, values);
            let used: Vec<String> =
                directive.pattern.used_variables().iter().filter_map(|name| values.describe(name)).collect();
            if !used.is_empty() {
                finding.notes.push(format!("with {}", used.join(", ")));
            }
        }
        let label = format!("{} {verdict}", name(directive));
        self.report.annotations.push(Annotation { range, label, is_error: true });
        self.report.findings.push(finding);
    }

    fn excerpts(&self, directive: &Directive, problem: &Problem, values: &Values) -> Vec<Excerpt> {
        let closest_in = |label: &str, within: Range<usize>| {
            let start = line_around(self.input, within.start).start;
            let mut closest = Closest::to(&directive.pattern.fixed_text(values));
            closest.consider(&self.input[start..line_around(self.input, within.end).end], self.line_of(start));
            // Blanks that the directive does not care about must not be marked as the difference.
            closest.rewrite(|line| View::new(line.trim_ascii_end(), self.view.squeezes_blanks).characters().collect());
            (closest.is_exact(), closest.excerpt(label))
        };
        let searched = |within: &Range<usize>| {
            let last = self.line_of(within.end.saturating_sub(1).max(within.start));
            self.excerpt(format!("searched from here to line {last}"), self.first_of(within))
        };
        match problem {
            Problem::NoMatch { within, .. } => {
                let mut excerpts = vec![searched(within)];
                let (is_exact, closest) = closest_in("closest", self.first_of(within).start..within.end);
                excerpts.extend(closest);
                // Lines in another order than the directives are the commonest cause.
                if !is_exact && within.start > 0 {
                    let (is_exact, earlier) =
                        closest_in("an earlier line has it, before the previous match", 0..within.start);
                    excerpts.extend(if is_exact { earlier } else { None });
                }
                excerpts
            }
            Problem::WrongLine { previous, found } => {
                let next = (line_around(self.input, *previous).end + 1).min(self.input.len());
                let mut excerpts = vec![self.excerpt("the previous match ended here", *previous..*previous)];
                if directive.kind != Kind::Same && next < line_around(self.input, found.start).start {
                    let mut plain = self.excerpt("the next line", next..next);
                    plain.mark = None;
                    excerpts.push(closest_in("the next line", next..next).1.unwrap_or(plain));
                }
                excerpts.push(self.excerpt("found here", found.clone()));
                excerpts
            }
            Problem::Excluded { within, found } => vec![searched(within), self.excerpt("found here", found.clone())],
            Problem::Unusable { .. } => Vec::new(),
        }
    }

    /// Where a search starts, for a reader: the end of a line is as good as the start of the next.
    fn first_of(&self, within: &Range<usize>) -> Range<usize> {
        let line_break = self.view.after(within.start).filter(|(byte, next)| *byte == b'\n' && *next < within.end);
        let start = line_break.map_or(within.start, |(_, next)| next);
        start..start
    }

    fn line_of(&self, offset: usize) -> u64 {
        1 + count_lines(&self.input[..offset])
    }

    fn excerpt(&self, label: impl Into<String>, marked: Range<usize>) -> Excerpt {
        let line = line_around(self.input, marked.start);
        let mark = marked.start - line.start..marked.end.min(line.end) - line.start;
        Excerpt::new(label, self.line_of(line.start), self.input[line].trim_ascii_end(), Some(mark))
    }
}

fn name(directive: &Directive) -> String {
    directive.line.map_or(directive.head.clone(), |line| format!("{}{line}", directive.head))
}
