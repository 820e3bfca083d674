//! `--affected`: leaves out the cases that no edit reaches, once the map has said which those are.

use std::collections::HashMap;

use xtask_model::Case;

use super::Selected;

const RULE: &str = "--affected";

impl Selected<'_> {
    pub fn has_unaffected(&self) -> bool {
        self.deselected.contains_key(RULE)
    }

    /// Keeps the cases that have an `affected_by`, those that depend on them, and those that they need.
    pub fn keep_affected(&mut self) {
        // A case that runs only for another's sake gives what it gave before, so nothing depends on that.
        spread(&mut self.cases, Direction::ToDependants);
        spread(&mut self.cases, Direction::ToNeeded);
        let is_kept = |case: &Case<'_>| !case.affected_by.is_empty() || case.skip.is_some();
        if let Some(share) = &mut self.share {
            let places = share.places.iter().zip(&self.cases);
            share.places = places.filter(|(_, case)| is_kept(case)).map(|(place, _)| *place).collect();
        }
        let (kept, left_out): (Vec<_>, Vec<_>) = std::mem::take(&mut self.cases).into_iter().partition(is_kept);
        let programs = left_out.iter().filter(|case| case.test.found.is_some());
        self.partly_selected.extend(programs.map(|case| case.id.test_prefix()));
        if !left_out.is_empty() {
            self.deselected.insert(RULE, left_out.len());
        }
        self.cases = kept;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    ToDependants,
    ToNeeded,
}

/// Either way, a group runs whole or not at all.
fn spread(cases: &mut [Case<'_>], direction: Direction) {
    let places: HashMap<String, usize> = cases.iter().map(|case| case.id.to_string()).zip(0..).collect();
    let (mut next_of, mut groups) = (vec![Vec::new(); cases.len()], HashMap::<_, Vec<usize>>::new());
    for (place, case) in cases.iter().enumerate().filter(|(_, case)| case.skip.is_none()) {
        if direction == Direction::ToNeeded {
            next_of[place].extend(case.companions().iter().filter_map(|id| places.get(id)));
        } else {
            for earlier in case.predecessors().iter().filter_map(|id| places.get(id)) {
                next_of[*earlier].push(place);
            }
        }
        if let Some(group) = case.group() {
            groups.entry(group).or_default().push(place);
        }
    }
    let link = if direction == Direction::ToNeeded { "it is needed by" } else { "it depends on" };
    let mut waiting = Vec::from_iter((0..cases.len()).filter(|place| !cases[*place].affected_by.is_empty()));
    while let Some(place) = waiting.pop() {
        let members = cases[place].group().and_then(|group| groups.remove(&group)).unwrap_or_default();
        let linked = next_of[place].iter().map(|next| (*next, link));
        for (next, how) in linked.chain(members.into_iter().map(|member| (member, "it runs in turn with"))) {
            if cases[next].affected_by.is_empty() && cases[next].skip.is_none() {
                let reason = format!("{how} {}", cases[place].id);
                cases[next].affected_by.push(reason);
                waiting.push(next);
            }
        }
    }
}
