//! Matches a check file's directives against the input, in FileCheck's order.

use std::ops::Range;

use xtask_base::Result;

use crate::directive::Kind;
use crate::explain::{Explainer, Problem, Report};
use crate::pattern::Compiled;
use crate::posix::View;
use crate::variables::Values;
use crate::{CheckFile, Directive, Step};

/// A failure has been recorded.
struct Failed;

struct Verifier<'v> {
    file: &'v CheckFile,
    input: View<'v>,
    values: Values,
    compiled: Compiled,
    explainer: Explainer<'v>,
    annotates_matches: bool,
}

impl CheckFile {
    pub fn verify(&self, input: &[u8], annotates_matches: bool) -> Report {
        let input = View::new(input, !self.options.strict_whitespace);
        let explainer = Explainer::new(&self.path, input);
        let (values, compiled) = (self.defined.clone(), Compiled::new());
        let mut verifier = Verifier { file: self, input, values, compiled, explainer, annotates_matches };
        let _ = verifier.blocks();
        verifier.explainer.finish()
    }
}

impl<'v> Verifier<'v> {
    /// Labels are found first. They cut the input into blocks, which pass or fail each on its own.
    fn blocks(&mut self) -> Result<(), Failed> {
        let label_of = |step: &'v Step| step.directive.as_ref().filter(|directive| directive.kind == Kind::Label);
        let mut start = 0;
        let ends_block = |step: &Step| step.directive.as_ref().is_some_and(|it| it.kind == Kind::Label);
        for (index, steps) in self.file.steps.split_inclusive(ends_block).enumerate() {
            let end = match steps.last().and_then(label_of) {
                Some(label) => self.require(label, start..self.input.raw.len(), None)?.end,
                None => self.input.raw.len(),
            };
            if index > 0 && self.file.options.enable_var_scope {
                self.values.strings.retain(|name, _| name.starts_with('$'));
                // FileCheck 19 forgets numeric variables only at the first label.
                self.values.numbers.retain(|name, _| name.starts_with('$') || index > 1);
            }
            let _ = steps.iter().try_fold(start, |at, step| self.step(step, at..end));
            start = end;
        }
        Ok(())
    }

    /// Returns where the step's match ends.
    fn step(&mut self, step: &'v Step, within: Range<usize>) -> Result<usize, Failed> {
        let mut excluded: Vec<&Directive> = self.file.implicit.iter().collect();
        let mut start = within.start;
        for group in step.before.chunk_by(|a, b| a.kind == b.kind) {
            if group[0].kind == Kind::Not {
                excluded.extend(group);
                continue;
            }
            let covered = self.unordered(group, start..within.end)?;
            self.exclude(&std::mem::take(&mut excluded), start..covered.start)?;
            start = covered.end;
        }
        let Some(directive) = &step.directive else {
            return self.exclude(&excluded, start..within.end).map(|()| within.end);
        };
        let times = if let Kind::Plain(times) = directive.kind { times } else { 1 };
        let mut found = self.require(directive, start..within.end, (times > 1).then_some((0, times)))?;
        self.annotate(directive, &found);
        for matched in 1..times {
            let next = self.require(directive, found.end..within.end, Some((matched, times)))?;
            if next.end == found.end && !directive.pattern.has_variables() {
                // An empty match would only repeat itself, up to two billion times.
                break;
            }
            self.annotate(directive, &next);
            found.end = next.end;
        }
        let wanted_breaks = match directive.kind {
            Kind::Next | Kind::Empty => Some(1),
            Kind::Same => Some(0),
            _ => None,
        };
        if wanted_breaks.is_some_and(|wanted| count_breaks(self.input.slice(start..found.start)) != wanted) {
            return Err(self.fail(directive, Problem::WrongLine { previous: start, found }));
        }
        self.exclude(&excluded, start..found.start).map(|()| found.end)
    }

    /// Matches a run of `-DAG`s, no two on the same text, and returns what they cover.
    fn unordered(&mut self, group: &[Directive], within: Range<usize>) -> Result<Range<usize>, Failed> {
        let mut taken: Vec<Range<usize>> = Vec::new();
        for directive in group {
            let (mut from, mut next) = (within.start, 0);
            loop {
                let Some(found) = self.find(directive, from..within.end)? else {
                    let problem =
                        Problem::NoMatch { within: within.clone(), count: None, was_taken: from > within.start };
                    return Err(self.fail(directive, problem));
                };
                next += taken[next..].partition_point(|other| other.end <= found.start);
                match taken.get(next).filter(|other| other.start < found.end && !self.file.options.allow_dag_overlap) {
                    Some(other) => (from, next) = (other.end, next + 1),
                    None => {
                        self.annotate(directive, &found);
                        taken.insert(next, found);
                        break;
                    }
                }
            }
        }
        let (starts, ends) = (taken.iter().map(|range| range.start), taken.iter().map(|range| range.end));
        Ok(starts.min().unwrap_or(within.start)..ends.max().unwrap_or(within.start))
    }

    /// Every `-NOT` is tried, so that all that match are reported.
    fn exclude(&mut self, directives: &[&Directive], within: Range<usize>) -> Result<(), Failed> {
        let mut verdict = Ok(());
        for directive in directives {
            match self.find(directive, within.clone()) {
                Ok(None) => {}
                Ok(Some(found)) => {
                    verdict = Err(self.fail(directive, Problem::Excluded { within: within.clone(), found }))
                }
                Err(failed) => verdict = Err(failed),
            }
        }
        verdict
    }

    fn require(
        &mut self,
        directive: &Directive,
        within: Range<usize>,
        count: Option<(u32, u32)>,
    ) -> Result<Range<usize>, Failed> {
        let found = self.find(directive, within.clone())?;
        found.ok_or_else(|| self.fail(directive, Problem::NoMatch { within, count, was_taken: false }))
    }

    fn find(&mut self, directive: &Directive, within: Range<usize>) -> Result<Option<Range<usize>>, Failed> {
        let text = self.input.slice(within.clone());
        let found = directive.pattern.find(text, self.file.options.ignore_case, &mut self.values, &mut self.compiled);
        let found = found.map_err(|cause| self.fail(directive, Problem::Unusable { at: within.start, cause }))?;
        // `-EMPTY` finds the line break before its line.
        Ok(found.map(|found| {
            within.start + if directive.kind == Kind::Empty { found.end } else { found.start }..within.start + found.end
        }))
    }

    fn annotate(&mut self, directive: &Directive, found: &Range<usize>) {
        if self.annotates_matches {
            self.explainer.matched(directive, found.clone());
        }
    }

    fn fail(&mut self, directive: &Directive, problem: Problem) -> Failed {
        self.explainer.failed(directive, problem, &self.values);
        Failed
    }
}

/// Counts up to two line breaks. A lone CR is one too.
fn count_breaks(text: View<'_>) -> usize {
    let mut characters = text.characters().peekable();
    let mut breaks = 0;
    while breaks < 2
        && let Some(first) = characters.find(|byte| b"\n\r".contains(byte))
    {
        characters.next_if(|second| *second != first && b"\n\r".contains(second));
        breaks += 1;
    }
    breaks
}
