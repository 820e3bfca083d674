//! What a library or program says about itself. It is read, never run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

use xtask_base::files;

use crate::linking::Linking;
use crate::processor::Processor;
use crate::symbols::demangle;

/// The first glibc that applies packed relocations. They ask for it by a name, not by its number.
const PACKED_RELOCATIONS_GLIBC: &str = "2.36";

#[derive(Clone, Debug, Default, Serialize)]
pub struct Binary {
    pub path: PathBuf,
    /// `elf`, `mach-o` or `pe`. The fields after `needed` are read only from ELF.
    pub file_format: &'static str,
    pub architecture: String,
    #[serde(flatten)]
    pub processor: Processor,
    pub exports: BTreeSet<String>,
    pub needed: Vec<String>,
    pub soname: Option<String>,
    pub rpath: Vec<String>,
    pub runpath: Vec<String>,
    /// The newest versions that it needs.
    pub glibc: Option<String>,
    pub glibcxx: Option<String>,
    /// The value of `_GLIBCXX_USE_CXX11_ABI`, when its symbols give that away.
    pub cxx11_abi: Option<bool>,
    pub executable_stack: bool,
    pub text_relocations: bool,
    /// As nvcc names them: `sm_80` is machine code, and `compute_80` is PTX.
    pub gpu_architectures: Vec<String>,
    /// Why that list may be incomplete.
    #[serde(skip)]
    pub unread_gpu_code: Option<&'static str>,
    #[serde(skip)]
    pub(super) linking: Linking,
}

/// Whether to read an ELF file's symbols, of which a framework has hundreds of thousands.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Detail {
    #[default]
    Links,
    Symbols,
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// `2.17` as numbers, so that it sorts after `2.4`.
pub fn version_numbers(version: &str) -> Option<Vec<u32>> {
    let mut numbers: Vec<u32> = version.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    while numbers.pop_if(|last| *last == 0).is_some() {}
    Some(numbers)
}

impl Binary {
    /// Whether it is meant to be started. A program that is named like a library was linked wrongly.
    pub fn is_meant_to_start(&self) -> bool {
        let name = self.file_name();
        self.linking.is_program && !name.ends_with(".so") && !name.contains(".so.")
    }

    /// Whether it is an ELF file for another processor, such as a GPU's kernels or a DSP's firmware.
    pub fn is_foreign_to(&self, architecture: &str) -> bool {
        self.file_format == "elf" && self.architecture != architecture
    }

    /// The symbols that it needs and that name no version, as do those that its linker did not find.
    pub fn unversioned_imports(&self) -> impl Iterator<Item = &str> {
        let imports = self.linking.imports.iter().filter(|import| import.version.is_none() && !import.is_weak);
        imports.map(|import| import.name.as_str())
    }

    /// The oldest glibc that loads it.
    pub fn glibc_floor(&self) -> Option<String> {
        let packed = self.has_packed_relocations().then(|| PACKED_RELOCATIONS_GLIBC.to_owned());
        self.glibc.iter().cloned().chain(packed).max_by_key(|it| version_numbers(it))
    }

    /// What it uses of a glibc above `version`, such as `clock_gettime (2.17)`. The newest comes first.
    pub fn needs_above_glibc(&self, version: &str) -> Vec<String> {
        let mut needs = BTreeMap::new();
        for import in &self.linking.imports {
            if let Some(needed) = import.version.as_ref().and_then(|version| version.name.strip_prefix("GLIBC_")) {
                needs.insert(format!("{} ({needed})", demangle(&import.name)), version_numbers(needed));
            }
        }
        if self.has_packed_relocations() {
            let needed = PACKED_RELOCATIONS_GLIBC;
            needs.insert(format!("packed relocations ({needed})"), version_numbers(needed));
        }
        let mut above: Vec<_> = needs.into_iter().filter(|(_, needed)| *needed > version_numbers(version)).collect();
        above.sort_by(|(_, a), (_, b)| b.cmp(a));
        above.into_iter().map(|(need, _)| need).collect()
    }

    fn has_packed_relocations(&self) -> bool {
        self.linking.needed_versions.iter().any(|version| version.name == "GLIBC_ABI_DT_RELR")
    }

    pub(super) fn file_name(&self) -> String {
        files::name_of(&self.path)
    }
}
