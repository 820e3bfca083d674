//! What a static library defines and needs, and why no program could link it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use object::archive::{MAGIC, THIN_MAGIC};
use object::read::archive::ArchiveFile;
use object::{BinaryFormat, Object, ObjectSection, ObjectSymbol};
use serde::Serialize;
use xtask_base::{Error, Finding, IoContext, Result, files};

use crate::binary::text;
use crate::problems::{Cause, Problem};
use crate::processor::{Processor, architecture_of};

const LLVM_BITCODE: &[u8] = b"BC\xc0\xde";
/// GCC defines it in an object that has no machine code.
const SLIM_LTO_SYMBOL: &str = "__gnu_lto_slim";

#[derive(Debug, Default, Serialize)]
pub struct Archive {
    pub path: PathBuf,
    /// Always `archive`.
    pub file_format: &'static str,
    pub architecture: String,
    #[serde(flatten)]
    pub processor: Processor,
    pub members: Vec<String>,
    /// Every global symbol. Hidden ones count, since a program can link those too.
    pub exports: BTreeSet<String>,
    /// What a member needs and none defines. A weak reference needs nothing.
    pub undefined: BTreeSet<String>,
    pub problems: Vec<Problem>,
    pub unchecked: Vec<String>,
    /// The exports that the compiler puts into every object that uses them, such as C++'s inline functions.
    #[serde(skip)]
    pub incidental_exports: BTreeSet<String>,
}

/// One with machine code.
struct Member {
    name: String,
    architecture: String,
    processor: Processor,
}

/// Whether the file begins as a static library does.
pub fn is_archive(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start == MAGIC || start == THIN_MAGIC)
}

impl Archive {
    pub fn read(path: &Path) -> Result<Archive> {
        let refuse = |why: &str| Error::usage(format!("{} {why}", path.display()));
        let contents = files::map_file(&File::open(path).cannot("read", path)?);
        let contents = contents.as_deref().unwrap_or_default();
        if contents.starts_with(&THIN_MAGIC) {
            let error = refuse("is a thin archive, which holds only the paths of its members");
            return Err(error.help("make it without `ar`'s T or --thin"));
        }
        let mut archive = Archive { path: path.to_owned(), file_format: "archive", ..Archive::default() };
        if let Err(why) = archive.parse(contents) {
            return Err(refuse(&format!("is truncated or damaged: {why}")).help("build it or copy it again"));
        }
        if archive.members.is_empty() {
            return Err(refuse("is an empty archive: it has no members"));
        }
        Ok(archive)
    }

    fn parse(&mut self, contents: &[u8]) -> Result<(), String> {
        let file = ArchiveFile::parse(contents).map_err(|error| error.to_string())?;
        let (mut compiled, mut only_lto) = (Vec::new(), Vec::new());
        for member in file.members() {
            let member = member.map_err(|error| error.to_string())?;
            let name = text(member.name());
            let in_member = |error: object::Error| format!("its member {name}: {error}");
            let data = member.data(contents).map_err(in_member)?;
            self.members.push(name.clone());
            match object::File::parse(data) {
                Ok(object) if object.symbol_by_name(SLIM_LTO_SYMBOL).is_some() => only_lto.push(name),
                Ok(object) => compiled.push(self.add_object(&name, &object).map_err(in_member)?),
                Err(_) if data.starts_with(LLVM_BITCODE) => only_lto.push(name),
                Err(error) if crate::header::is_elf(data) || name.ends_with(".o") || name.ends_with(".obj") => {
                    return Err(in_member(error));
                }
                Err(_) => self.unchecked.push(format!("its member {name} is no object file")),
            }
        }
        self.undefined.retain(|name| !self.exports.contains(name));
        let indexed = read_index(&file).map_err(|_| "its index names a member that it lacks")?;

        if let Some(first) = only_lto.first() {
            let count = only_lto.len();
            let finding =
                Finding::new(format!("no machine code: {count} member(s), such as {first}, are only for LTO"))
                    .note("only the compiler that made them can link them, and their symbols are not read")
                    .note("compile without -flto, or with -ffat-lto-objects");
            self.problems.push(Problem { cause: Cause::LtoOnly, name: first.clone(), finding });
        } else if compiled.is_empty() {
            self.add_problem(Cause::NotALibrary, Finding::new("not a library: no member is an object file"));
        } else if indexed == 0 && !self.exports.is_empty() {
            let finding = Finding::new("damaged: it has no index, so a linker finds none of its symbols");
            self.add_problem(Cause::Damaged, finding.note("run the toolchain's ranlib on it"));
        }
        self.compare_members(&compiled);
        Ok(())
    }

    fn add_problem(&mut self, cause: Cause, finding: Finding) {
        self.problems.push(Problem { cause, name: files::name_of(&self.path), finding });
    }

    fn add_object(&mut self, name: &str, object: &object::File<'_>) -> object::Result<Member> {
        for symbol in object.symbols().filter(|symbol| !symbol.is_local()) {
            let name = symbol_name(object, &symbol)?;
            if !symbol.is_undefined() {
                let is_inline = symbol.is_weak() && name.starts_with("_Z");
                if is_inline || name.starts_with("DW.ref.") || name.starts_with("__x86.get_pc_thunk.") {
                    self.incidental_exports.insert(name.clone());
                }
                self.exports.insert(name);
            } else if !symbol.is_weak() {
                self.undefined.insert(name);
            }
        }
        let lto = "it has code for LTO beside the machine code, which is not read, and may differ from build to build";
        if object.sections().any(|section| section.name().is_ok_and(|name| name.starts_with(".gnu.lto_")))
            && !self.unchecked.iter().any(|known| known == lto)
        {
            self.unchecked.push(lto.to_owned());
        }
        Ok(Member { name: name.to_owned(), architecture: architecture_of(object), processor: Processor::of(object)? })
    }

    fn compare_members(&mut self, members: &[Member]) {
        self.architecture = members.first().map_or("unknown", |member| &member.architecture).to_owned();
        for member in members.iter().filter(|member| member.architecture == self.architecture) {
            self.processor.add(&member.processor);
        }
        let machine = |member: &Member| {
            Some(format!("{}{}", if member.processor.big_endian { "big-endian " } else { "" }, member.architecture))
        };
        // Larger processors choose among kernels as they run, and assembly may name the oldest that can run it.
        let microcontroller = |Member { processor, .. }: &Member| {
            let is_compiled_for_one = processor.cpu_profile.as_deref() == Some("M") && processor.float_abi.is_some();
            if is_compiled_for_one { processor.cpu_architecture.clone() } else { None }
        };
        let profile = |member: &Member| Some(format!("for the {} profile", member.processor.cpu_profile.as_ref()?));
        let architectures = disagreement(members, machine)
            .or_else(|| disagreement(members, profile))
            .or_else(|| disagreement(members, microcontroller));
        let float_abis = disagreement(members, |member| member.processor.float_abi.clone())
            .or_else(|| disagreement(members, |member| member.processor.abi.clone()));
        for (cause, what, found) in
            [(Cause::Architecture, "architecture", architectures), (Cause::FloatAbi, "float ABI", float_abis)]
        {
            if let Some(found) = found {
                let finding = Finding::new(format!("its members differ in {what}: {found}"));
                self.add_problem(cause, finding.note("compile all of them with the same flags"));
            }
        }
    }
}

pub fn symbol_name(file: &object::File<'_>, symbol: &object::Symbol<'_, '_>) -> object::Result<String> {
    let name = symbol.name_bytes()?;
    // Mach-O puts an underscore before every C name.
    Ok(text(if file.format() == BinaryFormat::MachO { name.strip_prefix(b"_").unwrap_or(name) } else { name }))
}

/// Counts the index's symbols. Only the index shows that a file was cut between two members.
fn read_index(file: &ArchiveFile<'_>) -> object::Result<usize> {
    let mut count = 0;
    for symbol in file.symbols()?.into_iter().flatten() {
        file.member(symbol?.offset())?;
        count += 1;
    }
    Ok(count)
}

/// Names two members that differ in a property. One that does not record it agrees with all.
fn disagreement(members: &[Member], property: impl Fn(&Member) -> Option<String>) -> Option<String> {
    let mut values = members.iter().filter_map(|member| Some((&member.name, property(member)?)));
    let (first, wanted) = values.next()?;
    let (other, value) = values.find(|(_, value)| *value != wanted)?;
    Some(format!("{first} is {wanted}, but {other} is {value}"))
}

/// The same archive with no dates, owners or modes of this machine, as `ar`'s D writes it. The members are unchanged.
pub fn without_dates(contents: &[u8]) -> Option<Vec<u8>> {
    const HEADER: usize = 60;
    const DATE_TO_MODE: std::ops::Range<usize> = 16..48;
    const SIZE: std::ops::Range<usize> = 48..58;
    let (mut plain, mut start) = (contents.to_vec(), MAGIC.len());
    while start < plain.len() {
        let header = plain.get_mut(start..start + HEADER)?;
        // The table of long names has none of these fields.
        if !header.starts_with(b"// ") {
            let mode = if header.starts_with(b"/ ") || header.starts_with(b"/SYM64/") { 0 } else { 644 };
            header[DATE_TO_MODE].copy_from_slice(format!("{:<12}{:<6}{:<6}{mode:<8}", 0, 0, 0).as_bytes());
        }
        let size: usize = str::from_utf8(&header[SIZE]).ok()?.trim().parse().ok()?;
        start += HEADER + size.next_multiple_of(2);
    }
    Some(plain)
}
