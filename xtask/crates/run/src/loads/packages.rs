//! What counts as another copy of a Python package's library. Many packages have a `_core` or a `_C` of their own.

use std::path::Path;

use xtask_model::Package;

/// The library's path in the package that has it.
pub fn place_of<'l>(library: &'l Path, packages: &[Package]) -> Option<&'l Path> {
    packages.iter().find_map(|package| library.strip_prefix(&package.folder).ok())
}

/// Whether the loader knows it by its name alone, as it does no extension module.
pub fn is_linkable(library: &Path) -> bool {
    library.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"lib"))
}

/// Whether `loaded` has this place in some copy of the package, for whichever ABI.
pub fn has_place(loaded: &Path, place: &Path) -> bool {
    let (Some(folder), Some(inner)) = (loaded.parent(), place.parent()) else { return false };
    let is_library = || loaded.extension().is_some_and(|extension| extension == "so");
    let is_inside_another =
        || folder.ancestors().nth(inner.iter().count()).is_some_and(|it| it.join("__init__.py").exists());
    let has_name = loaded.file_name() == place.file_name()
        || loaded.file_prefix() == place.file_prefix() && is_library() && !is_linkable(place);
    has_name && folder.ends_with(inner) && !is_inside_another()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_is_known_by_its_package_and_not_by_its_abi() {
        let is_copy = |loaded: &str| has_place(loaded.as_ref(), "ops/_C.cpython-311-x86_64-linux-gnu.so".as_ref());
        assert!(is_copy("/venv/ops/_C.cpython-311-x86_64-linux-gnu.so") && is_copy("/venv/ops/_C.abi3.so"));
        assert!(!is_copy("/venv/torch/_C.cpython-311-x86_64-linux-gnu.so") && !is_copy("/venv/ops/_Cuda.abi3.so"));
    }
}
