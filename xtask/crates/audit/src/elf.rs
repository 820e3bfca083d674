//! Reads from an ELF file what glibc's loader acts on.

use std::collections::HashSet;

use object::read::elf::{ElfFile, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Architecture, Object, RelocationFlags, RelocationTarget, SymbolIndex, elf};

use crate::binary::{Binary, Detail, text, version_numbers};
use crate::header::{self, Machine};
use crate::linking::{Definition, Import, NeededVersion};
use crate::segments;
use crate::symbols::string_abi;

/// The symbols that relocations name.
#[derive(Default)]
struct Relocated {
    all: HashSet<SymbolIndex>,
    static_tls: HashSet<SymbolIndex>,
    has_unnamed_static_tls: bool,
}

pub fn parse<H: FileHeader>(file: &ElfFile<'_, H>, detail: Detail, binary: &mut Binary) -> object::Result<()> {
    binary.file_format = "elf";
    binary.linking.machine = Machine::of(file.data()).unwrap_or_default();
    binary.linking.flaw = header::flaw(file.data());
    binary.linking.is_program = file.elf_header().e_type(file.endian()) == elf::ET_EXEC;
    parse_segments(file, binary);
    parse_dynamic_table(file, binary)?;
    parse_versions(file, binary)?;
    if detail == Detail::Symbols {
        parse_symbols(file, binary)?;
    }
    Ok(())
}

fn parse_segments<H: FileHeader>(file: &ElfFile<'_, H>, binary: &mut Binary) {
    let endian = file.endian();
    // Without a header that says otherwise, x86 keeps its old default.
    binary.executable_stack = matches!(file.architecture(), Architecture::I386 | Architecture::X86_64);
    let mut is_dynamic = false;
    for segment in file.elf_program_headers() {
        match segment.p_type(endian) {
            elf::PT_GNU_STACK => binary.executable_stack = segment.p_flags(endian).0 & elf::PF_X.0 != 0,
            elf::PT_DYNAMIC => is_dynamic = segment.p_filesz(endian).into() > 0,
            elf::PT_TLS => {
                binary.linking.tls.size = segment.p_memsz(endian).into();
                binary.linking.tls.alignment = segment.p_align(endian).into();
            }
            _ => {}
        }
    }
    if is_dynamic {
        binary.linking.damage = header_damage(file).or_else(|| segments::damage(file));
    } else if !binary.linking.is_program {
        binary.linking.flaw = Some("has no dynamic section; it may hold only debug symbols".to_owned());
    }
}

fn header_damage<H: FileHeader>(file: &ElfFile<'_, H>) -> Option<String> {
    const CURRENT_VERSION: u32 = 1;
    let (header, endian) = (file.elf_header(), file.endian());
    if header.e_version(endian) != CURRENT_VERSION {
        return Some(format!("has the unknown ELF version {}", header.e_version(endian)));
    }
    if ![elf::ET_DYN, elf::ET_EXEC].contains(&header.e_type(endian)) {
        return Some("has an ELF type that is neither a library's nor a program's".to_owned());
    }
    None
}

fn parse_dynamic_table<H: FileHeader>(file: &ElfFile<'_, H>, binary: &mut Binary) -> object::Result<()> {
    let (dynamic, linking) = (file.elf_dynamic_table()?, &mut binary.linking);
    for entry in dynamic.iter() {
        let string = || dynamic.string(entry).map(text);
        let folders = || string().map(|list| list.split(':').map(str::to_owned).collect());
        match entry.tag {
            elf::DT_NEEDED => binary.needed.push(string()?),
            elf::DT_FILTER => linking.filters.push(string()?),
            elf::DT_AUXILIARY => linking.auxiliaries.push(string()?),
            elf::DT_SONAME => binary.soname = Some(string()?),
            elf::DT_RPATH => binary.rpath = folders()?,
            elf::DT_RUNPATH => binary.runpath = folders()?,
            elf::DT_TEXTREL => binary.text_relocations = true,
            elf::DT_FLAGS => {
                binary.text_relocations |= entry.val & elf::DF_TEXTREL.0 != 0;
                linking.tls.is_static = entry.val & elf::DF_STATIC_TLS.0 != 0;
            }
            elf::DT_FLAGS_1 => {
                linking.is_program |= entry.val & elf::DF_1_PIE.0 != 0;
                linking.forbids_dlopen = entry.val & elf::DF_1_NOOPEN.0 != 0;
                linking.skips_default_folders = entry.val & elf::DF_1_NODEFLIB.0 != 0;
            }
            _ => {}
        }
    }
    Ok(())
}

fn parse_versions<H: FileHeader>(file: &ElfFile<'_, H>, binary: &mut Binary) -> object::Result<()> {
    let (endian, sections, linking) = (file.endian(), file.elf_section_table(), &mut binary.linking);
    if let Some((mut needs, link)) = sections.gnu_verneed(endian, file.data())? {
        let strings = sections.strings(endian, file.data(), link)?;
        while let Some((need, mut versions)) = needs.next()? {
            while let Some(version) = versions.next()? {
                linking.needed_versions.push(NeededVersion {
                    name: text(version.name(endian, strings)?),
                    library: text(need.file(endian, strings)?),
                    is_weak: version.vna_flags.get(endian).contains(elf::VER_FLG_WEAK),
                });
            }
        }
    }
    if let Some((mut definitions, link)) = sections.gnu_verdef(endian, file.data())? {
        let strings = sections.strings(endian, file.data(), link)?;
        while let Some((_, mut names)) = definitions.next()? {
            if let Some(name) = names.next()? {
                linking.defined_versions.insert(text(name.name(endian, strings)?));
            }
        }
    }
    binary.glibc = newest(&linking.needed_versions, "GLIBC_");
    binary.glibcxx = newest(&linking.needed_versions, "GLIBCXX_");
    Ok(())
}

fn newest(versions: &[NeededVersion], family: &str) -> Option<String> {
    let numbered = versions.iter().filter_map(|version| version.name.strip_prefix(family));
    numbered.filter(|it| version_numbers(it).is_some()).max_by_key(|it| version_numbers(it)).map(str::to_owned)
}

/// None where we cannot read them all: on other architectures, and in Android's packed form.
fn parse_relocations<H: FileHeader>(file: &ElfFile<'_, H>) -> Option<Relocated> {
    const ANDROID_RELA: u32 = 0x6000_0002;
    let initial_exec = match file.architecture() {
        Architecture::X86_64 => elf::R_X86_64_TPOFF64,
        Architecture::Aarch64 => elf::R_AARCH64_TLS_TPREL,
        _ => return None,
    };
    if file.elf_section_table().iter().any(|section| section.sh_type(file.endian()).0 == ANDROID_RELA) {
        return None;
    }
    let mut relocated = Relocated::default();
    for (_, relocation) in file.dynamic_relocations()? {
        let is_static_tls = relocation.flags() == RelocationFlags::Elf { r_type: initial_exec };
        if let RelocationTarget::Symbol(index) = relocation.target() {
            relocated.all.insert(index);
            if is_static_tls {
                relocated.static_tls.insert(index);
            }
        } else {
            relocated.has_unnamed_static_tls |= is_static_tls;
        }
    }
    Some(relocated)
}

fn parse_symbols<H: FileHeader>(file: &ElfFile<'_, H>, binary: &mut Binary) -> object::Result<()> {
    const FIRST_VERSION: u16 = 2;
    let (endian, symbols, linking) = (file.endian(), file.elf_dynamic_symbol_table(), &mut binary.linking);
    let versions = file.elf_section_table().versions(endian, file.data())?.unwrap_or_default();
    let relocated = parse_relocations(file);
    // The flag does not say whose variables are meant, and some linkers leave it out.
    if let Some(relocated) = &relocated {
        linking.tls.is_static = relocated.has_unnamed_static_tls;
    }
    for (index, symbol) in symbols.enumerate().filter(|(_, symbol)| !symbol.is_local()) {
        let name = text(symbols.symbol_name(endian, symbol)?);
        let version_index = versions.version_index(endian, index);
        let version = versions.version(version_index.index()).ok().flatten();
        let needed_version = version.and_then(|version| {
            Some(NeededVersion { name: text(version.name()), library: text(version.file()?), is_weak: false })
        });
        let needs_static_tls = relocated.as_ref().is_some_and(|it| it.static_tls.contains(&index));
        let is_defined = !symbol.is_undefined(endian);
        // A program defines the variables that it copies from a library, and imports them too.
        if !is_defined || needed_version.is_some() {
            linking.imports.push(Import {
                name: name.clone(),
                version: needed_version,
                is_weak: symbol.is_weak(),
                is_used: relocated.as_ref().is_none_or(|it| it.all.contains(&index)),
                needs_static_tls,
            });
        }
        let names_a_version = symbol.st_shndx(endian) == elf::SHN_ABS && linking.defined_versions.contains(&name);
        if !is_defined || names_a_version {
            continue;
        }
        linking.tls.is_static |= needs_static_tls;
        if !linking.defined_versions.is_empty() {
            linking.definitions.entry(name.clone()).or_default().push(Definition {
                version: version.map(|version| text(version.name())),
                is_oldest: version_index.index().0 <= FIRST_VERSION,
                is_hidden: version_index.is_hidden(),
            });
        }
        binary.exports.insert(name);
    }
    binary.cxx11_abi = string_abi(linking.imports.iter().map(|import| &import.name).chain(&binary.exports));
    Ok(())
}
