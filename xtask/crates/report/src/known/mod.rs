//! `report --update-known`: writes results into the known files.

mod ends;
mod metrics;
mod statuses;
mod table;
mod update;

pub use self::metrics::update_known_metrics;
pub use self::statuses::update_known_statuses;
