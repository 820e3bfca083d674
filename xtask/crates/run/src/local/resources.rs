//! Counts the slots of the resources that running tasks hold.

use std::collections::HashMap;

use xtask_model::ResourceNeed;

/// For each of a task's needs, the unit of each of its amounts.
pub type Grant = Vec<Vec<usize>>;

#[derive(Default)]
pub struct Resources<'p> {
    /// By source, kind and id.
    used: HashMap<(&'p str, &'p str, &'p str), u32>,
}

impl<'p> Resources<'p> {
    /// What would serve all of `needs` now.
    pub fn offer(&self, needs: &'p [ResourceNeed]) -> Option<Grant> {
        let mut grant = Vec::new();
        for need in needs {
            let used = |id: &'p str| self.used.get(&(&need.source, &need.kind, id)).copied().unwrap_or(0);
            grant.push(need.fit(need.units.iter().map(|(id, slots)| slots.saturating_sub(used(id))).collect())?);
        }
        Some(grant)
    }

    pub fn take(&mut self, needs: &'p [ResourceNeed], grant: &Grant) {
        self.count(needs, grant, u32::saturating_add);
    }

    pub fn give_back(&mut self, needs: &'p [ResourceNeed], grant: &Grant) {
        self.count(needs, grant, u32::saturating_sub);
    }

    fn count(&mut self, needs: &'p [ResourceNeed], grant: &Grant, change: fn(u32, u32) -> u32) {
        for (need, units) in needs.iter().zip(grant) {
            for (amount, unit) in need.amounts.iter().zip(units) {
                let used = self.used.entry((&need.source, &need.kind, &need.units[*unit].0)).or_default();
                *used = change(*used, *amount);
            }
        }
    }
}
