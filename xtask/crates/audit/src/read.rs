//! Opens a file of any format as a `Binary`.

use std::fs::File;
use std::path::Path;

use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64};
use object::{FileKind, Object};
use xtask_base::{Error, IoContext, Result, files};

use crate::binary::{Binary, Detail, text};
use crate::processor::{Processor, architecture_of};
use crate::{elf, gpu, header};

impl Binary {
    pub fn read(path: &Path) -> Result<Binary> {
        Binary::read_with(path, Detail::Symbols)
    }

    /// Whether a file is a program, a library or an object.
    pub fn is_one(path: &Path) -> bool {
        let contents =
            if path.is_file() { File::open(path).ok().and_then(|file| files::map_file(&file)) } else { None };
        contents.is_some_and(|contents| FileKind::parse(&*contents).is_ok())
    }

    pub(super) fn read_with(path: &Path, detail: Detail) -> Result<Binary> {
        let refuse = |why: &str| Error::usage(format!("{} {why}", path.display()));
        if !path.metadata().cannot("read", path)?.is_file() {
            return Err(refuse("is not a regular file"));
        }
        let contents = files::map_file(&File::open(path).cannot("read", path)?);
        let contents = contents.as_deref().unwrap_or_default();
        if matches!(FileKind::parse(contents), Err(_) | Ok(FileKind::Archive)) && !header::is_elf(contents) {
            return Err(refuse(header::describe_other(contents)));
        }
        let mut binary = Binary { path: path.to_owned(), ..Binary::default() };
        match binary.parse(contents, detail) {
            Ok(true) => Ok(binary),
            Ok(false) => Err(refuse("is an object file or has no section table, so it cannot be audited")),
            Err(cause) => Err(refuse(&format!("is truncated or damaged: {cause}"))),
        }
    }

    /// Returns whether it is something that a loader takes.
    fn parse(&mut self, contents: &[u8], detail: Detail) -> object::Result<bool> {
        fn slices_of<'d>(arches: &[impl FatArch], contents: &'d [u8]) -> object::Result<Vec<&'d [u8]>> {
            arches.iter().map(|arch| arch.data(contents)).collect()
        }
        let slices = match FileKind::parse(contents)? {
            FileKind::MachOFat32 => slices_of(MachOFatFile32::parse(contents)?.arches(), contents)?,
            FileKind::MachOFat64 => slices_of(MachOFatFile64::parse(contents)?.arches(), contents)?,
            _ => vec![contents],
        };
        let mut architectures = Vec::new();
        for slice in slices {
            let file = object::File::parse(slice)?;
            if file.kind() == object::ObjectKind::Relocatable || file.sections().next().is_none() {
                return Ok(false);
            }
            architectures.push(architecture_of(&file));
            // No loader reads the attributes, so damage to them does not count.
            self.processor = Processor::of(&file).unwrap_or_default();
            match &file {
                object::File::Elf32(file) => elf::parse(file, detail, self)?,
                object::File::Elf64(file) => elf::parse(file, detail, self)?,
                _ => self.parse_other(&file)?,
            }
            if detail == Detail::Symbols {
                gpu::parse(&file, self);
            }
        }
        self.architecture = architectures.join("+");
        Ok(!architectures.is_empty())
    }

    fn parse_other(&mut self, file: &object::File<'_>) -> object::Result<()> {
        let is_mach = file.format() == object::BinaryFormat::MachO;
        self.file_format = if is_mach { "mach-o" } else { "pe" };
        for export in file.exports()? {
            if let Some(name) = export?.name().name() {
                // Mach-O puts an underscore before every C name.
                let name = if is_mach { name.strip_prefix(b"_").unwrap_or(name) } else { name };
                self.exports.insert(text(name));
            }
        }
        for library in file.import_libraries()? {
            let name = text(library?.name());
            if !self.needed.contains(&name) {
                self.needed.push(name);
            }
        }
        Ok(())
    }
}
