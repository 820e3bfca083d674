//! What one attempt comes to by itself, before retries and the known files.

use xtask_base::Finding;
use xtask_process::End;

use super::{Outcome, Policy};
use crate::attempt::{Evidence, Tally};
use crate::cause::{PLACE, cause_of};
use crate::expected_failure::ExpectedFailure;
use crate::status::{CaseEnd, Status, Verdict};

pub fn weigh(mut evidence: Evidence, policy: &Policy<'_>) -> Outcome {
    let is_interrupted = evidence.is_interrupted();
    let verdict = &mut evidence.verdict;
    if let Some(tally) = evidence.tally.take() {
        // A cause has no numbers, so a known shortfall of one result would excuse any other.
        if let (Status::Passed | Status::Failed, Some(problem)) = (verdict.status, tally.problems.first()) {
            evidence.inexcusable.get_or_insert_with(|| format!("its results are not whole: {problem}"));
        }
        apply_tally(*tally, verdict);
    }
    // After a crash or a timeout, that is the news.
    let has_run_to_its_end = matches!(
        evidence.end,
        CaseEnd::Process(End::Exited(_)) | CaseEnd::Reported(Status::Passed | Status::Failed, _)
    );
    if !evidence.broken_files.is_empty() && has_run_to_its_end {
        let findings = evidence.broken_files.iter().map(Finding::new).chain(verdict.findings.drain(..));
        *verdict = Verdict::from_findings(findings.collect());
    }
    if let (Status::Passed, Some(why)) = (verdict.status, &evidence.unstarted_wrapper) {
        *verdict = Verdict::new(Status::Error, why);
    }
    if let Some(xfail) = policy.xfail
        && !evidence.overrules_xfail
    {
        apply_xfail(xfail, evidence.matches_xfail, verdict);
    }
    // No skip or expected failure excuses the manifest's `absent`.
    if matches!(verdict.status, Status::Xfailed | Status::Skipped) && !evidence.forbidden.is_empty() {
        verdict.overrule(Verdict::from_findings(evidence.forbidden.clone()));
    }
    let mut unrecordable = why_unrecordable(&evidence, policy);

    let Evidence { end, mut verdict, log, mut notes, wrong_libraries, failed_teardown, .. } = evidence;
    if !wrong_libraries.is_empty() {
        // The figures are another library's.
        verdict.measured = None;
    }
    if verdict.status.is_failure() {
        verdict.findings.extend(evidence.load_failures.into_iter().chain(wrong_libraries));
    } else if !wrong_libraries.is_empty() && !is_interrupted {
        verdict.overrule(Verdict::from_findings(wrong_libraries));
    }
    if let Some(report) = &mut verdict.compared {
        notes.append(&mut report.warnings);
    }
    let mut cause = None;
    if verdict.status.can_be_known_failure() {
        cause = evidence.last_words.map(|last_words| cause_of(&end, &verdict, &last_words));
    }
    if let Some(teardown) = failed_teardown {
        if !verdict.status.is_failure() {
            return weigh(teardown.into(), policy);
        }
        verdict.findings.push(Finding::new(&teardown.reason));
        unrecordable = Some(teardown.reason);
    }
    Outcome { log, notes, bundles: evidence.bundles, stacks: evidence.stacks, cause, unrecordable, ..verdict.into() }
}

/// A program answers for all that none of its found cases does.
fn apply_tally(tally: Tally, verdict: &mut Verdict) {
    // The place is part of the cause, so that a known crash does not excuse an earlier one that hides more tests.
    let place = tally.place.map(|place| Finding::new(format!("{PLACE}{place}")));
    let findings = |more: Vec<String>| verdict.findings.iter().cloned().chain(more.into_iter().map(Finding::new));
    match (verdict.status, tally.skip) {
        (Status::Crashed | Status::Timeout, _) => verdict.findings.extend(place),
        (Status::Passed | Status::Failed, None) if tally.results == 0 => {
            let lead = Finding::new("`cases_from` found no result");
            let findings = [lead].into_iter().chain(findings(tally.problems)).collect();
            verdict.overrule(Verdict { status: Status::Error, ..Verdict::from_findings(findings) });
        }
        (Status::Passed | Status::Failed, _) if !tally.problems.is_empty() => {
            *verdict = Verdict {
                compared: verdict.compared.clone(),
                ..Verdict::from_findings(findings(tally.problems).chain(place).collect())
            };
        }
        (Status::Passed, Some(reason)) => verdict.overrule(Verdict::new(Status::Skipped, reason)),
        _ => {}
    }
}

fn apply_xfail(xfail: &ExpectedFailure, matches_log: bool, verdict: &mut Verdict) {
    if matches!(verdict.status, Status::Passed | Status::Flaky) {
        if let Some(objection) = xfail.object_to_pass() {
            verdict.overrule(objection);
        }
    } else if xfail.covers(verdict.status, None) {
        if matches_log {
            verdict.overrule(xfail.excuse(verdict));
        } else {
            let findings = [&verdict.findings[..], &[xfail.unmatched_log()]].concat();
            verdict.overrule(Verdict { status: verdict.status, ..Verdict::from_findings(findings) });
        }
    }
}

/// Why a known file can neither excuse this result nor be updated from it.
fn why_unrecordable(evidence: &Evidence, policy: &Policy<'_>) -> Option<String> {
    let verdict = &evidence.verdict;
    let first = |findings: &[Finding]| findings.first().map(|finding| finding.summary.clone());
    if verdict.status == Status::Failed && verdict.measured.is_some() && evidence.wrong_libraries.is_empty() {
        return Some("only a metric fails; `--update-known=metrics` stores those".to_owned());
    }
    let mut why = evidence.unrecordable.clone();
    if verdict.status.can_be_known_failure() && policy.has_known_files {
        let forbidden = first(&evidence.forbidden).map(|text| format!("it breaks the manifest's `absent`: {text}"));
        why = why.or(evidence.inexcusable.clone()).or(forbidden);
    }
    if verdict.status.is_failure() {
        why = why.or(first(&evidence.load_failures));
    }
    why.or(first(&evidence.wrong_libraries))
}
