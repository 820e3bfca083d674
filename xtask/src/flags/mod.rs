//! The flags that several commands share, and how each becomes a setting.

mod build;
pub mod help;
pub mod profiles;
pub mod project_options;
mod reports;
mod running;
mod selection;
mod slurm;
mod usage;

pub use self::build::BuildArgs;
pub use self::reports::{NoTests, ReportArgs};
pub use self::running::RunArgs;
pub use self::selection::{ScopeArgs, SelectionArgs};
pub use self::slurm::SlurmArgs;
pub use self::usage::explain_usage;
