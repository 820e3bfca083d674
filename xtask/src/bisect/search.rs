//! Lets `git bisect` choose the commits, and confirms what it arrives at.
//!
//! Quick verdicts steer the search, and a few are wrong. The result rests on none of them: the bad commit and the
//! parents of the candidates are all judged again, firmly. If one of those verdicts changes, the search starts again.

use std::collections::HashMap;

use xtask_base::{Diagnostic, Result};
use xtask_report::console;

use super::checkout::Range;
use super::judge::{Failure, Judge, Verdict};
use super::tally::{FIRM, QUICK};

const MOST_SEARCHES: usize = 4;

pub struct Conclusion {
    /// Newest first.
    pub candidates: Vec<String>,
    /// That of the first candidate. None if no search could be confirmed.
    pub failure: Option<Box<Failure>>,
}

impl Conclusion {
    pub fn first_bad(&self) -> Option<&str> {
        match (&self.candidates[..], &self.failure) {
            ([only], Some(_)) => Some(only),
            _ => None,
        }
    }
}

struct Search<'s, 'j> {
    judge: &'s mut Judge<'j>,
    range: &'s Range,
    firm: HashMap<String, Verdict>,
    /// The oldest commit that is firmly bad.
    bad: String,
    /// Whether two firm verdicts disagree, so that none can be trusted.
    has_contradiction: bool,
}

/// Where a search has ended.
struct Marks {
    good: Vec<String>,
    bad: String,
}

pub fn search(judge: &mut Judge<'_>, range: &Range) -> Result<Conclusion> {
    let (checkout, firm) = (judge.today.checkout, judge.steps.iter().cloned().collect());
    let mut search = Search { judge, range, firm, bad: range.bad.clone(), has_contradiction: false };
    for count in 0..MOST_SEARCHES {
        let marks = search.narrow(if count == 0 { QUICK } else { FIRM })?;
        if let Some(conclusion) = search.confirm(&marks)? {
            return Ok(conclusion);
        } else if search.has_contradiction {
            break;
        }
    }
    console::report(&Diagnostic::warning("the results do not bear one another out, so no commit is ruled out"));
    let (candidates, _) = checkout.between(std::slice::from_ref(&range.good), &range.bad)?;
    Ok(Conclusion { candidates, failure: None })
}

impl Search<'_, '_> {
    fn narrow(&mut self, lead: usize) -> Result<Marks> {
        let mut marks = Marks { good: vec![self.range.good.clone()], bad: self.bad.clone() };
        let mut skipped = Vec::new();
        self.git(&["bisect", "start", "--no-checkout", &marks.bad, &self.range.good, "--"])?;
        loop {
            let (mut untested, _) = self.judge.today.checkout.between(&marks.good, &marks.bad)?;
            untested.retain(|commit| *commit != marks.bad && !skipped.contains(commit));
            let Some(newest) = untested.first() else { return Ok(marks) };
            // git may ask for a commit from before GOOD, or give up early among skips.
            let asked = self.git(&["rev-parse", "BISECT_HEAD"])?;
            let commit = if untested.contains(&asked) { asked } else { newest.clone() };
            let verdict = match self.firm.get(&commit) {
                Some(verdict) => verdict.clone(),
                None => self.judge.judge(&commit, lead)?,
            };
            // It fails when only skips are left, which the next pass sees for itself.
            let _ = self.git(&["bisect", verdict.name(), &commit]);
            match verdict {
                Verdict::Good(_) => marks.good.push(commit),
                Verdict::Bad(_) => marks.bad = commit,
                Verdict::Skip(_) => {
                    skipped.push(commit.clone());
                    self.firm.insert(commit, verdict);
                }
            }
        }
    }

    /// The good commits come last, so that a machine which has broken meanwhile gets no commit blamed.
    fn confirm(&mut self, marks: &Marks) -> Result<Option<Conclusion>> {
        let checkout = self.judge.today.checkout;
        let (candidates, parents) = checkout.between(&marks.good, &marks.bad)?;
        console::status("Confirming", checkout.describe(&marks.bad)?);
        self.judge.workspace.run_name = "failure";
        let verdict = self.judge_anew(&marks.bad);
        self.judge.workspace.run_name = "run";
        let Verdict::Bad(failure) = verdict? else { return Ok(None) };
        self.bad.clone_from(&marks.bad);
        for parent in &parents {
            let mut verdict = self.judge_anew(parent)?;
            if matches!(verdict, Verdict::Bad(_)) {
                // Before GOOD, it would mean that a repair came in between, and GOOD clears nothing.
                self.has_contradiction |= checkout.is_ancestor(parent, &self.range.good);
                self.bad.clone_from(parent);
            } else if matches!(verdict, Verdict::Skip(_))
                && let Some(heir) = marks.good.iter().find(|good| *good != parent && checkout.is_ancestor(parent, good))
            {
                // A commit that cannot be tested is cleared by one that descends from it.
                verdict = self.judge_anew(heir)?;
            }
            if !matches!(verdict, Verdict::Good(_)) {
                return Ok(None);
            }
        }
        Ok((!self.has_contradiction).then_some(Conclusion { candidates, failure: Some(failure) }))
    }

    fn judge_anew(&mut self, commit: &str) -> Result<Verdict> {
        let verdict = self.judge.judge(commit, FIRM)?;
        let earlier = self.firm.insert(commit.to_owned(), verdict.clone());
        self.has_contradiction |= matches!(
            (earlier, &verdict),
            (Some(Verdict::Good(_)), Verdict::Bad(_)) | (Some(Verdict::Bad(_)), Verdict::Good(_))
        );
        Ok(verdict)
    }

    fn git(&self, words: &[&str]) -> Result<String> {
        self.judge.workspace.clone.git(words)
    }
}
