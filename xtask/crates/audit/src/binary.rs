//! What a library or program says about itself. It is read, never run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use object::read::elf::{ElfFile, FileHeader, ProgramHeader, Sym};
use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64};
use object::{Architecture, FileKind, Object, elf};
use serde::Serialize;
use xtask_base::{Error, IoContext, Result, files};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Binary {
    pub path: PathBuf,
    /// `elf`, `mach-o` or `pe`. The fields after `needed` are read only from ELF.
    pub file_format: &'static str,
    pub architecture: String,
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
    /// What it cannot load without.
    #[serde(skip)]
    pub imports: BTreeSet<String>,
    /// The versions in which it imports or exports a symbol, if it names any.
    #[serde(skip)]
    pub symbol_versions: BTreeMap<String, Vec<String>>,
    /// By the library that must define them.
    #[serde(skip)]
    pub needed_versions: BTreeMap<String, Vec<String>>,
    #[serde(skip)]
    pub defined_versions: BTreeSet<String>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// `2.17` as numbers, so that it sorts after `2.4`.
pub fn version_numbers(version: &str) -> Option<Vec<u32>> {
    let mut numbers: Vec<u32> = version.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    while numbers.pop_if(|last| *last == 0).is_some() {}
    Some(numbers)
}

impl Binary {
    pub fn read(path: &Path) -> Result<Binary> {
        Binary::read_with(path, true)
    }

    /// Leaves out an ELF file's symbols, of which a framework has hundreds of thousands.
    pub fn read_links(path: &Path) -> Result<Binary> {
        Binary::read_with(path, false)
    }

    /// Whether the loader would take this library's `name` for the one that `importer` wants.
    pub fn provides(&self, name: &str, importer: &Binary) -> bool {
        let versions = || self.symbol_versions.get(name).zip(importer.symbol_versions.get(name));
        self.exports.contains(name) && versions().is_none_or(|(own, wanted)| wanted.iter().all(|it| own.contains(it)))
    }

    /// The oldest glibc that loads it. Packed relocations ask for theirs by a name.
    pub fn glibc_floor(&self) -> Option<String> {
        let is_packed = self.needed_versions.values().flatten().any(|version| version == "GLIBC_ABI_DT_RELR");
        self.glibc.iter().cloned().chain(is_packed.then(|| "2.36".to_owned())).max_by_key(|it| version_numbers(it))
    }

    fn read_with(path: &Path, symbols: bool) -> Result<Binary> {
        let refuse = |why: String| Error::usage(format!("{} {why}", path.display()));
        if !path.metadata().cannot("read", path)?.is_file() {
            return Err(refuse("is not a regular file".to_owned()));
        }
        let contents = files::map_file(&File::open(path).cannot("read", path)?);
        let contents = contents.as_deref().unwrap_or_default();
        if FileKind::parse(contents).is_err() && !contents.starts_with(b"\x7fELF") {
            let what = if contents.starts_with(b"!<arch>") {
                "is a static library, which cannot be loaded"
            } else {
                "is no ELF, Mach-O or PE file"
            };
            return Err(refuse(what.to_owned()));
        }
        let mut binary = Binary { path: path.to_owned(), ..Binary::default() };
        match binary.parse(contents, symbols) {
            Ok(true) => Ok(binary),
            Ok(false) => Err(refuse("is an object file or has no section table, so it cannot be audited".to_owned())),
            Err(cause) => Err(refuse(format!("is truncated or damaged: {cause}"))),
        }
    }

    /// Returns whether it is something that a loader takes.
    fn parse(&mut self, contents: &[u8], symbols: bool) -> object::Result<bool> {
        let slices: Vec<&[u8]> = match FileKind::parse(contents)? {
            FileKind::MachOFat32 => MachOFatFile32::parse(contents)?
                .arches()
                .iter()
                .map(|it| it.data(contents))
                .collect::<Result<_, _>>()?,
            FileKind::MachOFat64 => MachOFatFile64::parse(contents)?
                .arches()
                .iter()
                .map(|it| it.data(contents))
                .collect::<Result<_, _>>()?,
            _ => vec![contents],
        };
        let mut architectures = Vec::new();
        for slice in slices {
            let file = object::File::parse(slice)?;
            if file.kind() == object::ObjectKind::Relocatable || file.sections().next().is_none() {
                return Ok(false);
            }
            architectures.push(match file.architecture() {
                Architecture::I386 => "x86".to_owned(),
                other => format!("{other:?}").to_lowercase(),
            });
            match &file {
                object::File::Elf32(elf) => self.parse_elf(elf, symbols)?,
                object::File::Elf64(elf) => self.parse_elf(elf, symbols)?,
                _ => self.parse_other(&file)?,
            }
        }
        self.architecture = architectures.join("+");
        Ok(!architectures.is_empty())
    }

    fn parse_other(&mut self, file: &object::File<'_>) -> object::Result<()> {
        let is_mach = file.format() == object::BinaryFormat::MachO;
        self.file_format = if is_mach { "mach-o" } else { "pe" };
        for export in file.exports()? {
            // Mach-O puts an underscore before every C name.
            self.exports.extend(
                export?.name().name().map(|name| text(name.strip_prefix(b"_").filter(|_| is_mach).unwrap_or(name))),
            );
        }
        for library in file.import_libraries()? {
            let name = text(library?.name());
            self.needed.extend((!self.needed.contains(&name)).then_some(name));
        }
        Ok(())
    }

    fn parse_elf<Header: FileHeader>(&mut self, file: &ElfFile<'_, Header>, with_symbols: bool) -> object::Result<()> {
        let (endian, sections) = (file.endian(), file.elf_section_table());
        self.file_format = "elf";
        let dynamic = file.elf_dynamic_table()?;
        for entry in &dynamic {
            let folders = || dynamic.string(entry).map(|list| text(list).split(':').map(str::to_owned).collect());
            match entry.tag {
                elf::DT_NEEDED => self.needed.push(text(dynamic.string(entry)?)),
                elf::DT_SONAME => self.soname = Some(text(dynamic.string(entry)?)),
                elf::DT_RPATH => self.rpath = folders()?,
                elf::DT_RUNPATH => self.runpath = folders()?,
                elf::DT_TEXTREL => self.text_relocations = true,
                elf::DT_FLAGS => self.text_relocations |= entry.val & elf::DF_TEXTREL.0 != 0,
                _ => {}
            }
        }
        let stack = file.elf_program_headers().iter().find(|header| header.p_type(endian) == elf::PT_GNU_STACK);
        // Without the header, x86 keeps its old default.
        let by_default = matches!(file.architecture(), Architecture::I386 | Architecture::X86_64);
        self.executable_stack = stack.map_or(by_default, |header| header.p_flags(endian).0 & elf::PF_X.0 != 0);

        if let Some((mut needs, link)) = sections.gnu_verneed(endian, file.data())? {
            let strings = sections.strings(endian, file.data(), link)?;
            while let Some((need, versions)) = needs.next()? {
                let versions =
                    versions.map(|version| version?.name(endian, strings).map(text)).collect::<Result<_, _>>()?;
                self.needed_versions.insert(text(need.file(endian, strings)?), versions);
            }
        }
        if let Some((mut definitions, link)) = sections.gnu_verdef(endian, file.data())? {
            let strings = sections.strings(endian, file.data(), link)?;
            while let Some((_, mut names)) = definitions.next()? {
                self.defined_versions
                    .extend(names.next()?.map(|name| name.name(endian, strings).map(text)).transpose()?);
            }
        }
        let newest = |family| {
            self.needed_versions
                .values()
                .flatten()
                .filter_map(|name| name.strip_prefix(family))
                .filter(|it| version_numbers(it).is_some())
                .max_by_key(|it| version_numbers(it))
                .map(str::to_owned)
        };
        (self.glibc, self.glibcxx) = (newest("GLIBC_"), newest("GLIBCXX_"));

        let symbols = file.elf_dynamic_symbol_table();
        let versions = sections.versions(endian, file.data())?.unwrap_or_default();
        for (index, symbol) in symbols.enumerate().take_while(|_| with_symbols).filter(|(_, symbol)| !symbol.is_local())
        {
            let name = text(symbols.symbol_name(endian, symbol)?);
            if let Ok(Some(version)) = versions.version(versions.version_index(endian, index).index()) {
                self.symbol_versions.entry(name.clone()).or_default().push(text(version.name()));
            }
            if symbol.is_undefined(endian) {
                self.imports.extend((!symbol.is_weak()).then_some(name));
            } else if symbol.st_shndx(endian) != elf::SHN_ABS || !self.defined_versions.contains(&name) {
                self.exports.insert(name);
            }
        }
        self.cxx11_abi = super::symbols::string_abi(self.imports.iter().chain(&self.exports));
        Ok(())
    }
}
