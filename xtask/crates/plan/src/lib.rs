//! Decides which cases run and how. It does no I/O: all that it knows of the machine comes from [`xtask_model::Facts`].

mod conditions;
mod draw;
mod planner;
mod select;
#[cfg(test)]
mod tests;

pub use self::conditions::{Evaluator, IfUnknown, ManifestScope, PoolScope, not_about_a_case};
pub use self::draw::{rows_at, shrink, size_of};
pub use self::planner::{FoundPlan, PlanSettings, Planner, plan_command, plan_devices, plan_tasks};
pub use self::select::{Build, Needs, Selected, Selection, Selector, Tiers, require_named_targets};
