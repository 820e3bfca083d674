//! Runs what has been planned: listings, and cases on this machine or under Slurm.

mod changed;
mod console;
mod context;
mod counting;
mod device;
mod last_line;
mod listing;
mod loads;
mod local;
mod preload;
mod printed_files;
mod reading;
mod remote;
mod server;
mod site;
mod slurm;
mod stacks;
mod stage;

pub use self::changed::{Places, ProjectFiles, Surroundings, inputs_of_cases};
pub use self::device::{Condition, examine_devices};
pub use self::listing::{Listings, Reuse};
pub use self::local::{Local, RunSettings};
pub use self::preload::{PreloadFolder, Preloads};
pub use self::slurm::{Slurm, SlurmSettings};
