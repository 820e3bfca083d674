//! Release bundles: staged from a `dist` build, audited against the backend's policy, and packed reproducibly.

mod baseline;
mod bundle;
mod drafts;
mod native;
mod nested_trees;
mod packer;
mod policy;
mod provenance;
mod revision;
mod staging;
mod static_libraries;
mod wheel;

pub use self::bundle::Bundle;
pub use self::drafts::{Drafts, Published, ReleaseRequest};
pub use self::packer::Draft;
use self::packer::Packer;

pub fn native_platform() -> String {
    format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS)
}
