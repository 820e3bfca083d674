//! A test's assertions, with conditions judged and placeholders filled in.

use std::collections::BTreeSet;
use std::sync::Arc;

use xtask_base::{Result, env_name};
use xtask_check::{Expectation, ExpectedFailure, Pattern, Rules, Snapshot, Source, Status, TextCheck, Unwanted};
use xtask_filecheck::{CheckFile, DEFAULT_PREFIX, Options};
use xtask_model::{
    AbnormalEnd, Action, CheckFileKeys, Kind, List, Needle, PatternTemplate, Placeholder, Target, Template, TextRules,
    Values, When, Words,
};

use super::comparison;
use super::flashed::has_own_end;
use super::metrics;
use super::sanitizers;
use super::scope::CaseScope;
use crate::select::names_target;

pub fn plan(scope: &CaseScope<'_, '_>) -> Result<Expectation> {
    let mut expectation = plan_own(scope)?;
    let (manifest, test) = (scope.planner.manifest, scope.case.test);
    match When::of(&test.until, &scope.judge)? {
        // A suite's `[defaults]` reach a test with no command too.
        Some(_) if matches!(test.recipe.action, Action::Nothing) => {}
        Some(until) if active_steps(scope)?.len() > 1 => {
            let error = until.0.span.error("a line of an early step would end the case before its later steps");
            return Err(error.help("move the earlier steps into a fixture"));
        }
        Some(until) => expectation.endings.until = Some(until.fill(scope)?),
        None => expectation.endings.at_formats_end = has_own_end(test) && is_one_firmware(scope)?,
    }
    for written in scope.case.target.iter().map(|target| &target.crash_matches).chain([&test.crash_matches]) {
        expectation.endings.crash_matches.extend(patterns(written, scope)?);
    }
    expectation.forbidden = unwanted(&manifest.absent, &manifest.absent_matches, scope)?;
    expectation.log.rules.forbidden.extend_from_slice(&expectation.forbidden);
    expectation.sanitizer_reports = sanitizers::reports(scope.planner.settings)?;
    Ok(expectation)
}

fn active_steps<'p>(scope: &CaseScope<'_, 'p>) -> Result<Vec<&'p Words>> {
    match &scope.case.test.recipe.action {
        Action::Steps(steps) => steps.active(&scope.judge),
        _ => Ok(Vec::new()),
    }
}

/// Whether the case starts one image on a machine with no operating system, where a program need not exit.
fn is_one_firmware(scope: &CaseScope<'_, '_>) -> Result<bool> {
    if scope.case.devices(scope.planner.manifest).is_some_and(|(pool, _)| pool.console.is_some()) {
        return Ok(true);
    }
    let [step] = active_steps(scope)?[..] else { return Ok(false) };
    let first = step.words.all().next().and_then(Template::as_placeholder);
    let starts_image = first.is_some_and(|it| matches!(it.kind, Kind::Exe | Kind::Image | Kind::Launcher))
        || scope.launcher()?.places_program()
        || super::launchers::is_built_file(scope.words(step)?.first().map_or("", String::as_str), scope)?;
    if !starts_image {
        return Ok(false);
    }
    let named = scope.judge.lookup.named.iter().copied();
    let all = scope.planner.manifest.backends.iter().map(|backend| backend.name.as_str());
    for backend in if scope.judge.lookup.named.is_empty() { Vec::from_iter(all) } else { named.collect() } {
        if scope.judge.facts.is_bare_metal(backend)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Less what the manifest and the flags ask of every case.
pub fn plan_own(scope: &CaseScope<'_, '_>) -> Result<Expectation> {
    let (judge, test) = (&scope.judge, scope.case.test);
    let xfail = expected_failure(scope)?.map(Box::new);
    let known = scope.case.known.and_then(|entry| entry.expected_failure()).map(Box::new);
    // What a failing case prints is not what it should print.
    let may_bless = xfail.is_none() && known.is_none();
    let file =
        |(path, written): &(Template, TextRules)| Ok((scope.written_file(path)?, text(written, may_bless, scope)?));
    // With `cases_from`, only failed cases can explain another exit code than 0.
    let exit = if test.found.is_none() { test.expect.exit.as_ref() } else { None };
    let mut expectation = Expectation {
        exit: exit.map(|codes| codes.rule(judge)).transpose()?.unwrap_or_default(),
        skip_exit: test.expect.skip_exit.active(judge)?.iter().map(|code| code.0).collect(),
        skip_matches: patterns(&test.expect.skip_matches, scope)?,
        log: text(&test.expect.log, may_bless, scope)?,
        files: test.expect.files.active(judge)?.into_iter().map(file).collect::<Result<_>>()?,
        comparison: comparison::plan(scope, may_bless)?,
        metrics: metrics::plan(scope, None)?,
        xfail,
        known,
        retry_matches: patterns(&test.retry_matches, scope)?,
        restart_matches: patterns(&test.restart_matches, scope)?,
        ..Expectation::default()
    };
    let log = &mut expectation.log.rules;
    if !expectation.files.is_empty()
        || test.compare.is_some()
        || test.found.is_some()
        || !test.metrics.is_empty()
        || !expectation.exit.accepts(0)
    {
        // The case proves something even with an empty log.
        log.forbidden.append(&mut log.absent);
    }
    Ok(expectation)
}

fn text(written: &TextRules, may_bless: bool, scope: &CaseScope<'_, '_>) -> Result<TextCheck> {
    let check_file = written.check.as_ref().map(|check| check.get(&scope.judge)).transpose()?.flatten();
    let snapshot_path = written.snapshot.as_ref().map(|path| path.get(&scope.judge)).transpose()?.flatten();
    let mut text = TextCheck {
        rules: rules(written, scope)?,
        directives: check_file.map(|check| directives(check, scope).map(Arc::new)).transpose()?,
        snapshot: snapshot_path.map(|path| snapshot(path, written, may_bless, scope)).transpose()?,
    };
    if text.snapshot.is_some() {
        text.rules.forbidden.append(&mut text.rules.absent);
    }
    Ok(text)
}

fn directives(written: &CheckFileKeys, scope: &CaseScope<'_, '_>) -> Result<CheckFile> {
    let (judge, place) = (&scope.judge, &written.file.span);
    // For its name, and for its kind.
    let prefixes_of = |target: &Target| {
        let in_capitals = |name: &str| name.split('-').map(env_name).collect::<Vec<_>>().join("-");
        BTreeSet::from([&target.name.value, &target.kind].map(|name| format!("{DEFAULT_PREFIX}-{}", in_capitals(name))))
    };
    let given =
        written.prefixes.active(judge)?.into_iter().map(|prefix| prefix.fill(scope)).collect::<Result<Vec<_>>>()?;
    let by_default =
        || [DEFAULT_PREFIX.to_owned()].into_iter().chain(scope.case.target.into_iter().flat_map(prefixes_of)).collect();
    let defines = written
        .defines
        .active(judge)?
        .into_iter()
        .map(|entry| Ok(format!("{}={}", entry.key, entry.value.fill(&scope.as_printed())?).into_bytes()));
    let options = Options {
        allow_unused_prefixes: given.is_empty(),
        prefixes: if given.is_empty() { by_default() } else { given },
        defines: defines.collect::<Result<_>>()?,
        suite_prefixes: Some(scope.planner.manifest.targets.iter().flat_map(prefixes_of).collect()),
        ..Options::default()
    };
    let path = scope.planner.settings.expected_file(place.folder(), &written.file.fill(scope)?);
    let file = judge.facts.file(&path).and_then(|file| CheckFile::parse(&path, file.text().as_bytes(), options));
    file.map_err(|error| error.at(place))
}

fn snapshot(path: &Template, written: &TextRules, may_bless: bool, scope: &CaseScope<'_, '_>) -> Result<Snapshot> {
    let mut redactions = Vec::new();
    for (pattern, replacement) in written.redact.active(&scope.judge)? {
        redactions.push((pattern.fill(&scope.as_printed())?, replacement.clone()));
    }
    // These differ from run to run, or from one checkout to the next. Inner folders come first.
    let fixtures = scope.fixtures.iter().map(|(name, _)| Placeholder::new(Kind::Fixture, *name));
    for placeholder in fixtures.chain([Kind::Collate, Kind::Tmp, Kind::Root].map(|kind| Placeholder::new(kind, ""))) {
        let folder = Pattern::new(&regex_syntax::escape(&scope.as_printed().value(&placeholder, &path.span)?));
        redactions.extend(folder.ok().map(|folder| (folder, placeholder.to_string())));
    }
    let bless = scope.planner.settings.bless.clone().filter(|_| may_bless);
    let path = scope.planner.settings.expected_file(path.span.folder(), &path.fill(scope)?);
    Ok(Snapshot { path, redactions, bless })
}

fn rules(written: &TextRules, scope: &CaseScope<'_, '_>) -> Result<Rules> {
    let counts = written.count.active(&scope.judge)?;
    Ok(Rules {
        absent: unwanted(&written.absent, &written.absent_matches, scope)?,
        forbidden: Vec::new(),
        grep: patterns(&written.grep, scope)?,
        contains: needles(&written.contains, scope)?,
        matches: patterns(&written.matches, scope)?,
        ordered: needles(&written.ordered, scope)?,
        count: counts
            .into_iter()
            .map(|(needle, lines)| Ok((needle.fill(&scope.as_printed())?, *lines)))
            .collect::<Result<_>>()?,
    })
}

fn expected_failure(scope: &CaseScope<'_, '_>) -> Result<Option<ExpectedFailure>> {
    let (judge, test) = (&scope.judge, scope.case.test);
    let why = match judge.when(test.xfail_if.as_ref(), true)? {
        Some(condition) => format!("xfail_if: {condition}"),
        None if names_target(&test.known_failing_targets, scope.case, judge)? => "known_failing_targets".to_owned(),
        None => return Ok(None),
    };
    let abnormal = test.xfail_on.active(judge)?.into_iter().map(|ending| match ending {
        AbnormalEnd::Crashed => Status::Crashed,
        AbnormalEnd::Timeout => Status::Timeout,
    });
    Ok(Some(ExpectedFailure {
        source: Source::Suite,
        claim: format!("expected to fail ({why})"),
        cause: None,
        matches: patterns(&test.xfail_matches, scope)?,
        statuses: abnormal.chain([Status::Failed]).collect(),
    }))
}

fn unwanted(texts: &List<Needle>, matches: &List<PatternTemplate>, scope: &CaseScope<'_, '_>) -> Result<Vec<Unwanted>> {
    let texts = needles(texts, scope)?.into_iter().map(Unwanted::Text);
    Ok(texts.chain(patterns(matches, scope)?.into_iter().map(Unwanted::Match)).collect())
}

fn needles(written: &List<Needle>, scope: &CaseScope<'_, '_>) -> Result<Vec<String>> {
    written.active(&scope.judge)?.into_iter().map(|needle| needle.fill(&scope.as_printed())).collect()
}

fn patterns(written: &List<PatternTemplate>, scope: &CaseScope<'_, '_>) -> Result<Vec<Pattern>> {
    written.active(&scope.judge)?.into_iter().map(|pattern| pattern.fill(&scope.as_printed())).collect()
}
