//! What a run stores about itself beside its cases' results.

use std::collections::{BTreeMap, BTreeSet};

use xtask_base::{files, secrets, shown_line};
use xtask_model::{OptionType, Project, Setting};
use xtask_plan::{Planner, Selected};
use xtask_process::ask_git;

use crate::request::TestRequest;

pub fn setting_of(request: &TestRequest, project: &Project, planner: &Planner<'_>, selected: &Selected<'_>) -> Setting {
    let mut shard = selected.share.clone();
    if let Some(share) = &mut shard {
        share.settings = shared_by_shards(request, project, planner);
        let all_cases = selected.cases.iter().chain(&selected.of_other_shards);
        let within = BTreeSet::from_iter(all_cases.filter_map(|case| request.selection.filters_within(case)).flatten());
        let filters = secrets::mask(&Vec::from_iter(within).join(" ")).into_owned();
        share.settings.insert("the filter of found cases".to_owned(), filters);
        share.counts_coverage = request.prepare.variant.counts_coverage;
        // Under a debugger nothing is traced.
        if request.run.debug_wrapper.is_none() {
            let parts = request.bundles.iter().flat_map(|(_, bundle)| bundle.manifest.parts_to_test());
            share.bundles = parts.map(|(name, _)| name).collect();
        }
    }
    // The words after `--` may narrow an existing suite's listing.
    let gone = if request.plan.args.is_empty() { selected.gone_entries.clone() } else { Vec::new() };
    let allows_no_tests = request.allows_no_tests || selected.has_unaffected();
    Setting { run: None, shard, allows_no_tests, gone }
}

/// Paths and limits are left out, since each machine may have its own.
fn shared_by_shards(request: &TestRequest, project: &Project, planner: &Planner<'_>) -> BTreeMap<String, String> {
    let (selection, plan) = (&request.selection, &request.plan);
    let hashes = request.bundles.iter().flat_map(|(_, bundle)| &bundle.manifest.files).map(|file| &file.sha256);
    let hashes: String = hashes.flatten().map(String::as_str).collect();
    let named = [
        ("the build", request.prepare.variant.folder()),
        ("--bundle", if hashes.is_empty() { String::new() } else { files::short_hash(hashes) }),
        ("--seed", plan.seed.to_string()),
        ("--test-level", selection.test_level.to_string()),
        ("--problem-level", selection.problem_level.to_string()),
        ("--reduced-testing", selection.tiers.reduced.to_string()),
        ("what follows `--`", shown_line(&plan.args, &[])),
    ];
    let mut settings = BTreeMap::from(named.map(|(name, value)| (name.to_owned(), value)));
    for option in project.manifest.options.iter().filter(|option| option.of_type != OptionType::Dir) {
        let value = planner.facts.option(&option.name).text.clone();
        settings.insert(format!("--{}", option.name), secrets::mask(&value.unwrap_or_default()).into_owned());
    }
    if let Ok(commit) = ask_git(&project.root, &["rev-parse", "--verify", "HEAD"]) {
        settings.insert("the commit".to_owned(), commit);
    }
    settings
}
