//! Runs what has been planned: listings, and cases on this machine or under Slurm.

mod changed;
mod context;
mod listing;
mod loads;
mod local;
mod preload;
mod server;
mod slurm;
mod stage;

pub use self::listing::{Listings, Reuse};
pub use self::local::{Local, RunSettings};
pub use self::preload::{PreloadFolder, Preloads};
pub use self::slurm::{Slurm, SlurmSettings};
