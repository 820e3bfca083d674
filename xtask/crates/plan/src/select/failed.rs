//! Matches the cases that failed in earlier runs with today's, and finds those that today's selection cannot run.

use std::collections::BTreeMap;

use xtask_model::{Case, Origin, is_id_below};

use super::rules::{Rule, Selection};

/// The rules that leave a case out without anybody having asked for that.
const UNASKED_RULES: [&str; 3] = ["no --extended-tests", "--problem-level", "select"];

/// The failed ids that `case` stands for, or is a part of.
pub fn failures_of<'s>(case: &Case<'_>, selection: &'s Selection) -> Vec<&'s str> {
    let failed = &selection.failed_ids;
    if failed.is_empty() {
        return Vec::new();
    }
    let mut ids = vec![case.id.to_string()];
    match case.origin {
        Origin::Own => {}
        // Its suite or its file may have failed as a whole.
        Origin::Native { suite, test } => {
            ids.extend([suite.to_owned(), case.id.with_native(test.id.split("::").next()).into()]);
        }
        Origin::Unlisted | Origin::Broken(_) => {
            let prefix = case.id.test_prefix();
            return failed.iter().map(String::as_str).filter(|id| is_id_below(id, &prefix)).collect();
        }
    }
    if case.test.rows_from.is_some() {
        ids.push(case.id.for_all_rows().into());
    }
    let found = if case.test.found.is_some() {
        Vec::from_iter(failed.iter().filter(|id| case.may_find(id)))
    } else {
        Vec::new()
    };
    ids.iter().filter_map(|id| failed.get(id)).chain(found).map(String::as_str).collect()
}

/// Each failed id that no case seen so far answers for, with the rule that has left its case out if it has a case.
pub struct UnmetFailures<'p> {
    selection: &'p Selection,
    pub unmet: BTreeMap<&'p str, Rule>,
}

impl<'p> UnmetFailures<'p> {
    pub fn new(selection: &'p Selection) -> Self {
        let filters = &selection.filters;
        let is_asked_for = |id: &&str| filters.is_empty() || filters.iter().any(|it| selection.filter_matches(it, id));
        let ids = selection.failed_ids.iter().map(String::as_str).filter(is_asked_for);
        UnmetFailures { selection, unmet: ids.map(|id| (id, None)).collect() }
    }

    /// Call it for every case, with the rule that leaves it out if any does.
    pub fn see(&mut self, case: &Case<'_>, rule: Rule) {
        if self.unmet.is_empty() {
            return;
        }
        // A drawn case that this seed leaves out still exists, so its failure is not forgotten.
        if !self.selection.keeps_only_failed
            && let (Some(draw), Some(start)) = (case.test.draw(), case.id_before_row())
        {
            self.unmet.retain(|id, _| id.strip_prefix(&start).and_then(|rest| draw.parse(rest)).is_none());
        }
        for id in failures_of(case, self.selection) {
            if rule.is_some_and(|rule| UNASKED_RULES.contains(&rule)) {
                self.unmet.entry(id).and_modify(|why| *why = rule);
            } else {
                self.unmet.remove(id);
            }
        }
    }
}
