//! `[collate]`: which profile folder a test's intermediate files go to.

use xtask_base::{Result, files};

use crate::syntax::{Context, Fields, Node, Read};

/// Markers in test names and their folders. The first one that a name has wins.
#[derive(Debug)]
pub struct CollateProfiles(pub Vec<(String, String)>);

impl Default for CollateProfiles {
    fn default() -> Self {
        let known = [("BI", "tosa-bi"), ("MI", "tosa-mi"), ("INT", "tosa-int"), ("FP", "tosa-fp")];
        CollateProfiles(known.map(|(marker, folder)| (marker.to_owned(), folder.to_owned())).into())
    }
}

impl Read for CollateProfiles {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let mut fields = Fields::of(node, context)?;
        fields.allow(&["profiles"]);
        fields.finish()?;
        let mut profiles = Vec::new();
        for (marker, node) in node.get("profiles").map(Node::entries).transpose()?.unwrap_or_default() {
            let folder = String::read(node, context)?;
            if marker.is_empty() || !marker.chars().all(|c| c.is_ascii_uppercase()) {
                return Err(marker.span.error("a marker is a run of capital letters, such as `INT`"));
            }
            if files::safe_name(&folder) != folder {
                return Err(node.span.error("a profile's folder is one plain name, such as `tosa-int`"));
            }
            profiles.push((marker.value.clone(), folder));
        }
        profiles.extend(CollateProfiles::default().0);
        Ok(CollateProfiles(profiles))
    }
}
