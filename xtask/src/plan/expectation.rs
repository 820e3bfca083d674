//! A test's assertions, with conditions judged and placeholders filled in.

use super::scope::Scope;
use crate::check::{self, Expectation, ExpectedFailure, Rules, Status};
use crate::error::Result;
use crate::load::{Ending, List, Needle, Pattern, TextRules};
use crate::select::names_target;

pub fn plan(scope: &Scope<'_, '_>) -> Result<Expectation> {
    let (judge, test) = (&scope.judge, scope.judge.case.test);
    Ok(Expectation {
        exit: test.expect.exit.as_ref().map(|codes| codes.rule(judge)).transpose()?.unwrap_or_default(),
        skip_exit: test.expect.skip_exit.active(judge)?.iter().map(|code| code.0).collect(),
        skip_matches: patterns(&test.expect.skip_matches, scope)?,
        log: Rules { forbidden: needles(&scope.planner.manifest.absent, scope)?, ..rules(&test.expect.log, scope)? },
        failure: expected_failure(scope)?,
        retry_matches: patterns(&test.retry_matches, scope)?,
    })
}

fn rules(written: &TextRules, scope: &Scope<'_, '_>) -> Result<Rules> {
    let counts = written.count.active(&scope.judge)?;
    Ok(Rules {
        absent: needles(&written.absent, scope)?,
        forbidden: Vec::new(),
        grep: patterns(&written.grep, scope)?,
        contains: needles(&written.contains, scope)?,
        matches: patterns(&written.matches, scope)?,
        ordered: needles(&written.ordered, scope)?,
        count: counts.into_iter().map(|(needle, lines)| Ok((needle.fill(scope)?, *lines))).collect::<Result<_>>()?,
    })
}

fn expected_failure(scope: &Scope<'_, '_>) -> Result<Option<ExpectedFailure>> {
    let (judge, test) = (&scope.judge, scope.judge.case.test);
    let why = match judge.when(test.xfail_if.as_ref(), true)? {
        Some(condition) => format!("xfail_if: {condition}"),
        None if names_target(&test.known_failing_targets, judge)? => "known_failing_targets".to_owned(),
        None => return Ok(None),
    };
    let abnormal = test.xfail_on.active(judge)?.into_iter().map(|ending| match ending {
        Ending::Crashed => Status::Crashed,
        Ending::Timeout => Status::Timeout,
    });
    Ok(Some(ExpectedFailure {
        why,
        matches: patterns(&test.xfail_matches, scope)?,
        statuses: abnormal.chain([Status::Failed]).collect(),
    }))
}

fn needles(written: &List<Needle>, scope: &Scope<'_, '_>) -> Result<Vec<String>> {
    written.active(&scope.judge)?.into_iter().map(|needle| needle.fill(scope)).collect()
}

fn patterns(written: &List<Pattern>, scope: &Scope<'_, '_>) -> Result<Vec<check::Pattern>> {
    written.active(&scope.judge)?.into_iter().map(|pattern| pattern.fill(scope)).collect()
}
