//! A test's `metrics`, with conditions judged, placeholders filled in and each one's reference found.

use xtask_base::{Result, files};
use xtask_check::{MetricCheck, MetricSource};
use xtask_metrics::{Gate, Limits, Reference, unit_key};
use xtask_model::{Facts, MetricKeys, MetricPlace, Target, Variant, When, facts_for};

use super::scope::CaseScope;
use crate::select::is_wanted_itself;

/// `figures` are those of a found case. Each is a metric, whether a key bounds it or not.
pub fn plan(scope: &CaseScope<'_, '_>, figures: Option<&[(String, f64)]>) -> Result<Option<Box<MetricCheck>>> {
    let (case, judge) = (scope.case, &scope.judge);
    if case.test.metrics.is_empty() && figures.is_none() || case.stands_for_suite() {
        return Ok(None);
    }
    let variant = variant_of(case.target, scope.planner.facts);
    // A slow reference must not fail the bounds that are meant for the others.
    let is_judged = !case.is_reference() || is_wanted_itself(case, judge, &[])?;
    let mut metrics = Vec::new();
    for entry in case.test.metrics.active(judge)? {
        let (name, keys) = (&entry.key.value, &entry.value);
        let source = match &keys.source {
            MetricPlace::Log(pattern) => MetricSource::Log(pattern.fill(&scope.as_printed())?),
            MetricPlace::Json { file, pointer } => {
                MetricSource::Json { file: scope.written_file(file)?, pointer: pointer.fill(scope)? }
            }
            // The program answers for the size of a file, and none of its found cases.
            MetricPlace::Size { .. } if figures.is_some() => continue,
            MetricPlace::Size { file, memory } => {
                MetricSource::Size { file: files::resolve(scope.tmp, file.fill(scope)?), memory: *memory }
            }
            MetricPlace::Row => match figures {
                Some(figures) => MetricSource::Given(figures.iter().find(|(own, _)| own == name).map(|it| it.1)),
                None => continue,
            },
        };
        let mut gate = Gate { name: name.clone(), limits: Limits::default(), reference: Reference::None };
        if is_judged {
            gate.reference = reference(name, keys, &variant, scope);
            gate.limits.min = When::of(&keys.min, judge)?.map(|it| it.0);
            gate.limits.max = When::of(&keys.max, judge)?.map(|it| it.0);
        }
        if !matches!(gate.reference, Reference::None) {
            gate.limits.min_ratio = When::of(&keys.min_ratio, judge)?.map(|it| it.0);
            gate.limits.max_ratio = When::of(&keys.max_ratio, judge)?.map(|it| it.0);
        }
        metrics.push((source, gate));
    }
    for (name, value) in figures.unwrap_or_default() {
        if metrics.iter().all(|(_, gate)| gate.name != *name) {
            let gate = Gate { name: name.clone(), limits: Limits::default(), reference: Reference::None };
            metrics.push((MetricSource::Given(Some(*value)), gate));
        }
    }
    if metrics.is_empty() {
        return Ok(None);
    }
    let rounds = scope.planner.settings.rounds_and_repeats(case).0 as usize;
    Ok(Some(Box::new(MetricCheck { case: case.id.to_string(), rounds, variant: variant.folder(), metrics })))
}

/// How a target's backend was built. A bundle is always a Release build.
fn variant_of(target: Option<&Target>, facts: &dyn Facts) -> Variant {
    let (facts, backend) = (facts_for(target, facts), target.and_then(Target::backend_name));
    let variant = facts.variant();
    let is_bundled = facts.bundles().iter().any(|(name, _)| name.split(':').next() == backend);
    Variant { release: variant.release || variant.is_dist || is_bundled, is_dist: false, ..variant }
}

fn reference(name: &str, keys: &MetricKeys, variant: &Variant, scope: &CaseScope<'_, '_>) -> Reference {
    let (case, planner) = (scope.case, scope.planner);
    match &keys.against {
        None => known_value(name, variant, scope),
        Some(_) if case.is_reference() => Reference::None,
        Some(against) => {
            let target = against.value.clone();
            if variant_of(planner.manifest.targets.get(against), planner.facts).release == variant.release {
                Reference::Case { id: case.id.on_target(against).into(), target }
            } else {
                Reference::OtherBuildType { target }
            }
        }
    }
}

fn known_value(name: &str, variant: &Variant, scope: &CaseScope<'_, '_>) -> Reference {
    let (case, known) = (scope.case, scope.planner.known);
    if scope.planner.manifest.known.is_none() {
        return Reference::Unknown(", as xtask.toml has no `known = \"tests/known\"`".to_owned());
    }
    let file = known.place_of(case.target.map(|target| target.name.as_str())).map(|place| &known.files[place].1);
    let value_in = |variant: &Variant| file?.metrics.value(&variant.folder(), case.id.as_str(), name);
    if let Some(value) = value_in(variant) {
        let unit = file.and_then(|file| file.metrics.value(&variant.folder(), case.id.as_str(), &unit_key(name)));
        return Reference::Known(value, unit);
    }
    let other = Variant { release: !variant.release, ..variant.clone() };
    let flag = if other.release { "with" } else { "without" };
    let hint = value_in(&other).map(|_| format!(", only in [metrics.{}], for runs {flag} --release", other.folder()));
    Reference::Unknown(format!(" in [metrics.{}]{}", variant.folder(), hint.unwrap_or_default()))
}
