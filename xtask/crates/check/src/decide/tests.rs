//! The rules of the verdict, as a table. A row has a policy, the attempts in their order, and the decision after each.

use super::*;
use crate::attempt::{FixtureFailure, Tally};
use crate::cause::LastWords;
use crate::status::{CaseEnd, Measurement};

const TABLE: &[(&str, &str, &str)] = &[
    ("", "passed", "passed"),
    ("", "failed", "failed"),
    ("", "crashed", "crashed"),
    ("", "skipped", "skipped"),
    // Retries and repeats.
    ("retries=2", "failed passed", "retry flaky"),
    ("retries=2", "failed timeout crashed", "retry retry crashed"),
    ("retries=2", "error", "error"),
    ("retries=2", "failed+no_retry_match", "failed"),
    ("retries=2 interrupted", "failed", "failed"),
    ("retries=1", "failed skipped", "retry failed"),
    ("retries=1", "failed xfailed", "retry failed"),
    ("retries=1", "failed no_device", "retry failed"),
    ("repeat=3", "passed passed passed", "repeat repeat passed"),
    ("repeat=3", "passed failed passed", "repeat repeat failed"),
    ("repeat=3", "crashed failed passed", "repeat repeat crashed"),
    ("repeat=3", "error passed passed", "repeat repeat error"),
    ("repeat=3", "failed skipped", "repeat failed"),
    ("repeat=3", "failed no_device", "repeat failed"),
    ("repeat=3", "passed+teardown", "error"),
    ("repeat=3 max_fail", "passed failed", "repeat failed"),
    ("repeat=3 interrupted", "failed", "failed"),
    ("repeat=3 interrupted", "passed skipped", "repeat skipped"),
    ("repeat=2 retries=1", "failed failed passed", "retry repeat failed"),
    ("repeat=2 retries=1", "failed passed passed", "retry repeat flaky"),
    ("repeat=2 retries=1", "failed failed failed passed", "retry repeat retry failed"),
    ("repeat=3 xfail", "failed passed failed", "repeat repeat xpassed"),
    ("repeat=3 xfail", "failed crashed failed", "repeat repeat crashed"),
    ("repeat=2 known=failed", "passed passed", "repeat xpassed"),
    ("repeat=2 known=failed", "failed passed", "repeat xfailed"),
    ("repeat=2 known=failed", "failed no_device", "repeat error"),
    ("repeat=3 known=failed", "failed failed+sanitizer failed", "repeat repeat failed"),
    ("repeat=3 known=failed max_fail", "failed crashed", "repeat crashed"),
    ("repeat=2 known=flaky", "failed failed failed passed", "retry retry repeat flaky"),
    ("repeat=2 rounds=2", "passed passed failed passed", "repeat round repeat failed"),
    ("repeat=2 retries=1", "failed passed failed passed", "retry repeat retry flaky"),
    // The suite's expected failure.
    ("xfail", "failed", "xfailed"),
    ("xfail", "passed", "xpassed"),
    ("xfail", "crashed", "crashed"),
    ("xfail", "error", "error"),
    ("xfail", "failed+no_xfail_match", "failed"),
    ("xfail", "failed+sanitizer", "failed"),
    ("xfail", "failed+forbidden", "failed"),
    ("xfail", "failed+wrong_library", "failed"),
    ("xfail", "failed+teardown", "error"),
    ("xfail retries=1", "failed", "xfailed"),
    ("xfail retries=1", "crashed failed", "retry crashed"),
    // Known files.
    ("known=failed", "failed", "xfailed"),
    ("known=failed", "passed", "xpassed"),
    ("known=failed", "skipped", "skipped"),
    ("known=failed", "crashed", "crashed"),
    ("known=failed cause=overflow", "failed", "xfailed"),
    ("known=failed cause=underflow", "failed", "failed"),
    ("known=failed", "failed+sanitizer", "failed"),
    ("known=failed", "failed+forbidden", "failed"),
    ("known=failed", "failed+load_failure", "failed"),
    ("known=failed", "failed+metric", "failed"),
    ("known=failed", "failed+teardown", "failed"),
    ("known=failed", "passed+wrong_library", "failed"),
    ("known=failed retries=1", "failed", "xfailed"),
    ("known=failed retries=1", "crashed failed", "retry crashed"),
    ("known=flaky", "passed", "passed"),
    ("known=flaky", "failed passed", "retry flaky"),
    ("known=flaky", "failed crashed timeout", "retry retry xfailed"),
    ("known=flaky retries=2", "failed+sanitizer failed failed", "retry retry failed"),
    // What spoils a pass or a skip.
    ("", "passed+wrong_library", "failed"),
    ("", "passed+teardown", "error"),
    ("", "skipped+forbidden", "failed"),
    ("", "xfailed+forbidden", "failed"),
    // Devices.
    ("", "lost passed", "move passed"),
    ("", "false_start false_start lost failed", "move move move failed"),
    ("", "lost lost", "move crashed"),
    ("known=crashed", "lost lost", "move crashed"),
    ("xfail", "lost no_device", "move error"),
    ("interrupted", "no_device", "skipped"),
    // Prerequisites.
    ("", "needs_failed", "error"),
    ("", "needs_known", "skipped"),
    ("no_skips", "needs_known", "failed"),
    ("no_skips known=failed", "needs_known", "failed"),
    // A program with `cases_from`.
    ("", "passed+no_result", "error"),
    ("xfail known=failed", "failed+no_result", "error"),
    ("", "crashed+no_result", "crashed"),
    ("", "passed+no_end", "failed"),
    ("", "passed+only_skips", "skipped"),
    ("", "failed+only_skips", "failed"),
    // Extra attempts, which it makes for the sake of other cases.
    ("retries=2", "passed passed", "passed passed"),
    ("retries=2", "passed failed", "passed flaky"),
    ("retries=2", "passed crashed passed", "passed crashed crashed"),
    ("", "passed failed", "passed failed"),
    ("", "failed passed", "failed failed"),
    ("", "passed lost no_device", "passed move error"),
    ("known=failed retries=1", "failed timeout", "xfailed timeout"),
    // Rounds.
    ("rounds=3", "passed passed passed", "round round passed"),
    ("rounds=3", "passed failed", "round failed"),
    ("rounds=2 retries=1", "failed passed passed", "retry round flaky"),
    ("rounds=2 xfail", "passed failed+metric", "round xfailed"),
    ("rounds=2", "lost passed lost passed", "move round move passed"),
];

fn status(name: &str) -> Status {
    use Status::*;
    [Passed, Failed, Crashed, Timeout, Skipped, Error, Xfailed].into_iter().find(|it| it.name() == name).unwrap()
}

fn attempt(text: &str) -> Attempt {
    let fault = |had_started| Attempt::Lost(Fault { device: "a".into(), why: "down".into(), had_started, log: None });
    let (name, extra) = text.split_once('+').unwrap_or((text, ""));
    let status = match name {
        "lost" => return fault(true),
        "false_start" => return fault(false),
        "no_device" => return Attempt::Prevented(Obstacle::NoDevice("none is left".into())),
        "needs_failed" => return Attempt::Prevented(Obstacle::PrerequisiteFailed("other".into())),
        "needs_known" => return Attempt::Prevented(Obstacle::PrerequisiteFailsAsKnown("other".into())),
        name => status(name),
    };
    let mut evidence = Evidence::new(CaseEnd::reported(status, "overflow"), Verdict::new(status, "overflow"));
    (evidence.log, evidence.last_words) = (Some("case.log".into()), Some(LastWords::default()));
    let findings = vec![Finding::new(extra)];
    match extra {
        "" => {}
        "no_retry_match" => evidence.matches_retry = false,
        "no_xfail_match" => evidence.matches_xfail = false,
        "sanitizer" => (evidence.overrules_xfail, evidence.inexcusable) = (true, Some(extra.into())),
        "forbidden" => evidence.forbidden = findings,
        "wrong_library" => evidence.wrong_libraries = findings,
        "load_failure" => evidence.load_failures = findings,
        "no_result" => evidence.tally = Some(Box::default()),
        "no_end" => {
            evidence.tally = Some(Box::new(Tally { results: 1, problems: vec![extra.into()], ..Tally::default() }))
        }
        "only_skips" => {
            evidence.tally = Some(Box::new(Tally { results: 1, skip: Some(extra.into()), ..Tally::default() }))
        }
        "metric" => {
            evidence.verdict.measured = Some(Box::new(Measurement { variant: "".into(), metrics: Metrics::new() }));
        }
        "teardown" => {
            let failure = FixtureFailure { reason: extra.into(), log: "fixture.log".into(), is_interrupted: false };
            evidence.failed_teardown = Some(failure);
        }
        _ => panic!("{text}"),
    }
    Attempt::Made(Box::new(evidence))
}

fn decisions(policy: &str, attempts: &str) -> String {
    let value = |key: &str| policy.split(' ').find_map(|word| word.strip_prefix(key)).map(|it| it.trim_matches('='));
    let number = |key: &str| value(key).map_or(0, |text| text.parse().unwrap());
    let expected = |source, statuses| ExpectedFailure {
        source,
        claim: String::new(),
        statuses,
        matches: Vec::new(),
        cause: value("cause").map(str::to_owned),
    };
    let xfail = value("xfail").map(|_| expected(Source::Suite, vec![Status::Failed]));
    let known = value("known").map(|name| match name {
        "flaky" => expected(Source::KnownAsFlaky, vec![Status::Failed, Status::Crashed, Status::Timeout]),
        name => expected(Source::KnownFile, vec![status(name)]),
    });
    let policy = Policy {
        retries: number("retries"),
        repeat: number("repeat"),
        stops_at_failure: value("max_fail").is_some(),
        rounds: number("rounds"),
        xfail: xfail.as_ref(),
        known: known.as_ref(),
        has_known_files: known.is_some(),
        forbids_skips: value("no_skips").is_some(),
        is_interrupted: value("interrupted").is_some(),
    };
    let mut past = Past::default();
    let mut decisions = Vec::new();
    for text in attempts.split(' ') {
        decisions.push(match decide(&mut past, attempt(text), &policy) {
            Decision::Repeat { .. } => "repeat",
            Decision::Retry { .. } => "retry",
            Decision::Move => "move",
            Decision::NextRound(_) => "round",
            Decision::Done(outcome) => {
                let name = outcome.verdict.status.name();
                past.keep(outcome);
                name
            }
        });
    }
    decisions.join(" ")
}

#[test]
fn each_row_of_the_table_holds() {
    for (policy, attempts, expected) in TABLE {
        assert_eq!(decisions(policy, attempts), *expected, "[{policy}] {attempts}");
    }
}

#[test]
fn a_rare_failure_and_a_rare_pass_show_in_a_rate() {
    assert_eq!(Rate::describe(3, 40), "3 of 40 attempts (7.5%)");
    assert_eq!(Rate::describe(10, 10), "10 of 10 attempts (100%)");
    assert_eq!(Rate::describe(1, 10_000), "1 of 10000 attempts (below 0.1%)");
    assert_eq!(Rate::describe(9999, 10_000), "9999 of 10000 attempts (over 99.9%)");
}

#[test]
fn no_policy_turns_attempts_that_prove_nothing_green() {
    let policies = ["retries=2", "repeat=2", "rounds=2", "xfail", "known=failed", "known=flaky", "no_skips"];
    let attempts = [
        "error",
        "lost",
        "no_device",
        "needs_failed",
        "failed+sanitizer",
        "failed+forbidden",
        "skipped+forbidden",
        "passed+wrong_library",
        "failed+wrong_library",
        "passed+teardown",
        "failed+teardown",
    ];
    let mut random = fastrand::Rng::with_seed(23);
    for _ in 0..2000 {
        let policy = Vec::from_iter(policies.into_iter().filter(|_| random.bool())).join(" ");
        let attempts = Vec::from_iter((0..8).map(|_| attempts[random.usize(..attempts.len())])).join(" ");
        let decisions = decisions(&policy, &attempts);
        let is_red =
            |word| ["repeat", "retry", "move", "round", "failed", "error", "crashed", "xpassed"].contains(&word);
        assert!(decisions.split(' ').all(is_red), "[{policy}] {attempts}: {decisions}");
    }
}
