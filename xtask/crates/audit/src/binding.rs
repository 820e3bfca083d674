//! Which library glibc's loader takes a symbol from.

use crate::binary::Binary;
use crate::linking::Import;
use crate::loader::Process;

/// A `usize` is a place among the process's binaries.
pub enum Binding {
    Found(usize),
    /// The import names a version of this library, which has the symbol but no version table. The loader aborts.
    Unversioned(usize),
    Undefined,
}

pub fn bind(process: &Process, import: &Import) -> Binding {
    let named = import.version.as_ref().and_then(|version| process.by_name.get(&version.library));
    for (place, binary) in process.binaries.iter().enumerate() {
        if !binary.exports.contains(&import.name) {
            continue;
        }
        let has_table = !binary.linking.defined_versions.is_empty() || !binary.linking.needed_versions.is_empty();
        if !has_table && named == Some(&place) {
            return Binding::Unversioned(place);
        }
        if has_fitting_version(binary, import) {
            return Binding::Found(place);
        }
    }
    Binding::Undefined
}

fn has_fitting_version(exporter: &Binary, import: &Import) -> bool {
    let Some(definitions) = exporter.linking.definitions.get(&import.name) else { return true };
    definitions.iter().any(|definition| match (&import.version, &definition.version) {
        (Some(wanted), Some(own)) => wanted.name == *own,
        (Some(_), None) => !definition.is_hidden,
        (None, _) => definition.is_oldest || !definition.is_hidden,
    })
}
