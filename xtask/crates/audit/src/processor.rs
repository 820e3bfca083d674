//! Which processor and calling convention an ELF file is built for, from Arm's and RISC-V's build attributes.

use std::collections::BTreeMap;

use object::read::elf::{AttributesSection, ElfFile, FileHeader, SectionHeader};
use object::{Architecture, Object, elf};
use serde::{Deserialize, Serialize};

/// The values of Arm's attributes, as `readelf -A` names them.
const CPU_ARCHITECTURES: &str = "Pre-v4,v4,v4T,v5T,v5TE,v5TEJ,v6,v6KZ,v6T2,v6K,v7,v6-M,v6S-M,v7E-M,v8,v8-R,\
    v8-M.baseline,v8-M.mainline,v8.1-A,v8.2-A,v8.3-A,v8.1-M.mainline,v9";
const FP_ARCHITECTURES: &str = "No,VFPv1,VFPv2,VFPv3,VFPv3-D16,VFPv4,VFPv4-D16,FP for ARMv8,FPv5/FP-D16 for ARMv8";
const MVE_ARCHITECTURES: &str = "No MVE,MVE Integer only,MVE Integer and FP";

const CPU_ARCH: u64 = 6;
const CPU_ARCH_PROFILE: u64 = 7;
const FP_ARCH: u64 = 10;
const FP_NUMBER_MODEL: u64 = 23;
const HARD_FP_USE: u64 = 27;
const VFP_ARGS: u64 = 28;
const COMPATIBILITY: u64 = 32;
const DSP_EXTENSION: u64 = 46;
const MVE_ARCH: u64 = 48;
const RISCV_ARCH: u64 = 5;

/// A field is None where the file does not record it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Processor {
    /// Such as `v8.1-M.mainline`, or `rv32i2p1_m2p0`.
    pub cpu_architecture: Option<String>,
    /// Arm's `A`, `R` or `M`.
    pub cpu_profile: Option<String>,
    pub fp_architecture: Option<String>,
    /// Whether it may use an FPU's double precision, and the optional DSP instructions of Armv8-M.
    pub double_precision: bool,
    pub dsp_extension: bool,
    pub mve: Option<String>,
    /// `hard` if floats are passed in their own registers, else `soft`.
    pub float_abi: Option<String>,
    /// RISC-V's, such as `ilp32f`, which also says how wide those registers are.
    pub abi: Option<String>,
    pub big_endian: bool,
}

#[derive(Default)]
struct Attributes {
    numbers: BTreeMap<u64, u64>,
    texts: BTreeMap<u64, String>,
}

pub fn architecture_of(file: &object::File<'_>) -> String {
    match file.architecture() {
        Architecture::I386 => "x86".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    }
}

impl Processor {
    pub(super) fn of(file: &object::File<'_>) -> object::Result<Processor> {
        let processor = match file {
            object::File::Elf32(file) => of_elf(file)?,
            object::File::Elf64(file) => of_elf(file)?,
            _ => Processor::default(),
        };
        Ok(Processor { big_endian: !file.is_little_endian(), ..processor })
    }

    /// Each property, with its name for people.
    pub fn rows(&self) -> [(&'static str, Option<&str>); 9] {
        [
            ("CPU architecture", self.cpu_architecture.as_deref()),
            ("CPU profile", self.cpu_profile.as_deref()),
            ("FP architecture", self.fp_architecture.as_deref()),
            ("FPU precision", self.double_precision.then_some("double")),
            ("DSP extension", self.dsp_extension.then_some("used")),
            ("MVE", self.mve.as_deref()),
            ("float ABI", self.float_abi.as_deref()),
            ("ABI", self.abi.as_deref()),
            ("byte order", self.big_endian.then_some("big-endian")),
        ]
    }

    /// Becomes what the code of both needs.
    pub(super) fn add(&mut self, other: &Processor) {
        keep_newer(&mut self.cpu_architecture, &other.cpu_architecture, CPU_ARCHITECTURES);
        keep_newer(&mut self.fp_architecture, &other.fp_architecture, FP_ARCHITECTURES);
        keep_newer(&mut self.mve, &other.mve, MVE_ARCHITECTURES);
        self.cpu_profile = self.cpu_profile.take().or_else(|| other.cpu_profile.clone());
        self.float_abi = self.float_abi.take().or_else(|| other.float_abi.clone());
        self.abi = self.abi.take().or_else(|| other.abi.clone());
        self.double_precision |= other.double_precision;
        self.dsp_extension |= other.dsp_extension;
        self.big_endian |= other.big_endian;
    }
}

fn keep_newer(own: &mut Option<String>, other: &Option<String>, names: &str) {
    // Arm numbered v6-M after v7. A RISC-V name is in no list, and grows with each extension.
    let age = |name: &String| {
        let listed = if name == "v6-M" || name == "v6S-M" { "v6K" } else { name };
        (names.split(',').position(|known| known == listed), name.len())
    };
    if other.as_ref().map(age) > own.as_ref().map(age) {
        own.clone_from(other);
    }
}

fn of_elf<H: FileHeader>(file: &ElfFile<'_, H>) -> object::Result<Processor> {
    match file.architecture() {
        Architecture::Arm => Ok(of_arm(&read_attributes(file, b"aeabi")?.numbers)),
        Architecture::Riscv32 | Architecture::Riscv64 => {
            const FLOAT_ABI_BITS: u32 = 0b110;
            const EMBEDDED: u32 = 0b1000;
            let flags = file.elf_header().e_flags(file.endian()).0;
            let floats = ["", "f", "d", "q"][(flags & FLOAT_ABI_BITS) as usize / 2];
            let integers = if file.is_64() { "lp64" } else { "ilp32" };
            let registers = if flags & EMBEDDED == 0 { "" } else { "e" };
            Ok(Processor {
                cpu_architecture: read_attributes(file, b"riscv")?.texts.remove(&RISCV_ARCH),
                float_abi: Some(if floats.is_empty() { "soft" } else { "hard" }.to_owned()),
                abi: Some(format!("{integers}{registers}{floats}")),
                ..Processor::default()
            })
        }
        _ => Ok(Processor::default()),
    }
}

fn of_arm(numbers: &BTreeMap<u64, u64>) -> Processor {
    let number = |tag| numbers.get(&tag).copied().unwrap_or(0);
    let named = |tag, names: &str| match number(tag) {
        0 => None,
        value => Some(names.split(',').nth(value as usize).map_or(format!("unknown ({value})"), str::to_owned)),
    };
    // As for the linker, code that declares no use of floats fits both. Most assembly is like that.
    let float_abi = match number(VFP_ARGS) {
        0 if number(FP_NUMBER_MODEL) != 0 => Some("soft"),
        1 => Some("hard"),
        _ => None,
    };
    let profile = ['A', 'R', 'M'].into_iter().find(|letter| u64::from(*letter) == number(CPU_ARCH_PROFILE));
    Processor {
        cpu_architecture: named(CPU_ARCH, CPU_ARCHITECTURES),
        cpu_profile: profile.map(String::from),
        fp_architecture: named(FP_ARCH, FP_ARCHITECTURES),
        // Assembly records no precision, and no use of floats.
        double_precision: number(FP_ARCH) != 0 && number(FP_NUMBER_MODEL) != 0 && number(HARD_FP_USE) != 1,
        dsp_extension: number(DSP_EXTENSION) != 0,
        mve: named(MVE_ARCH, MVE_ARCHITECTURES),
        float_abi: float_abi.map(str::to_owned),
        ..Processor::default()
    }
}

/// Those of the whole file. Arm and RISC-V give the section the same type.
fn read_attributes<H: FileHeader>(file: &ElfFile<'_, H>, vendor: &[u8]) -> object::Result<Attributes> {
    let (endian, mut attributes) = (file.endian(), Attributes::default());
    let Some(section) = file.elf_section_table().iter().find(|it| it.sh_type(endian) == elf::SHT_ARM_ATTRIBUTES) else {
        return Ok(attributes);
    };
    // An odd tag has a text, but Arm's first tags are older than that rule.
    let has_text =
        |tag: u64| if vendor == b"aeabi" && tag < COMPATIBILITY { tag == 4 || tag == 5 } else { tag % 2 == 1 };
    for subsection in AttributesSection::<H>::new(endian, section.data(endian, file.data())?)?.subsections()? {
        let subsection = subsection?;
        if subsection.vendor() != vendor {
            continue;
        }
        for part in subsection.subsubsections() {
            let part = part?;
            let mut reader = part.attributes();
            while part.tag() == elf::Tag_File
                && let Some(tag) = reader.read_tag()?
            {
                if !has_text(tag) {
                    attributes.numbers.insert(tag, reader.read_integer()?);
                }
                if has_text(tag) || tag == COMPATIBILITY && vendor == b"aeabi" {
                    attributes.texts.insert(tag, String::from_utf8_lossy(reader.read_string()?).into_owned());
                }
            }
        }
    }
    Ok(attributes)
}
