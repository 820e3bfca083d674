//! `audit`: what a library exports and needs, and why it would not load.

use std::collections::BTreeSet;
use std::path::PathBuf;

use xtask_audit::{Archive, Audit, Processor, demangle, is_archive};
use xtask_base::{Error, Exit, Result, printable};
use xtask_model::Versioned;
use xtask_report::{console, print_findings};

use crate::invocation::Invocation;

/// A label, and a line for each value.
type Row = (&'static str, Vec<String>);

/// Read a library without running it, and say why it would not load or link
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cargo xtask audit libcustom_backend.so --host lib/libframework.so\n  cargo xtask audit libkernels.a"
)]
pub struct Args {
    /// An ELF, Mach-O or PE library, or a static library
    #[arg(value_name = "LIB")]
    library: PathBuf,
    /// A program or library that is loaded before it; repeatable
    #[arg(long = "host", value_name = "FILE")]
    hosts: Vec<PathBuf>,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let environment = &invocation.environment;
    if is_archive(&environment.path(&args.library)) {
        return audit_archive(args, invocation);
    }
    let hosts: Vec<PathBuf> = args.hosts.iter().map(|host| environment.path(host)).collect();
    let library_path = environment.folders("LD_LIBRARY_PATH");
    let audit = Audit::of(&environment.path(&args.library), &hosts, &library_path)?;
    if invocation.json {
        console::out_json(&Versioned::new(&audit))?;
    } else {
        console::out(describe(&audit))?;
    }
    let findings: Vec<_> = audit.problems.into_iter().map(|problem| problem.finding).collect();
    print_findings(&args.library.display().to_string(), &findings, false)
}

fn audit_archive(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let name = args.library.display().to_string();
    if !args.hosts.is_empty() {
        return Err(Error::usage(format!("{name} is a static library, which no host loads")).help("leave --host out"));
    }
    let archive = Archive::read(&invocation.environment.path(&args.library))?;
    if invocation.json {
        console::out_json(&Versioned::new(&archive))?;
    } else {
        let mut rows = vec![("architecture", vec![format!("{} (static library)", archive.architecture)])];
        rows.extend(processor_rows(&archive.processor));
        rows.extend([
            ("members", vec![archive.members.len().to_string()]),
            ("exports", first_symbols(&archive.exports)),
            ("undefined", first_symbols(&archive.undefined)),
            ("unchecked", archive.unchecked.clone()),
        ]);
        console::out(table(&rows))?;
    }
    let findings: Vec<_> = archive.problems.into_iter().map(|problem| problem.finding).collect();
    print_findings(&name, &findings, false)
}

fn processor_rows(processor: &Processor) -> [Row; 9] {
    processor.rows().map(|(label, value)| (label, Vec::from_iter(value.map(str::to_owned))))
}

fn first_symbols(symbols: &BTreeSet<String>) -> Vec<String> {
    const MOST_SHOWN: usize = 50;
    let mut shown: Vec<String> = symbols.iter().take(MOST_SHOWN).map(|name| demangle(name)).collect();
    if symbols.len() > MOST_SHOWN {
        shown.push(format!("… {} in all; --json has them all", symbols.len()));
    }
    shown
}

fn describe(Audit { binary, resolved, unchecked, .. }: &Audit) -> String {
    let is_elf = binary.file_format == "elf";
    let yes_or_no = |is_so: bool| Vec::from_iter(is_elf.then(|| if is_so { "yes" } else { "no" }.to_owned()));
    let needed = binary.needed.iter().map(|name| match &resolved[name] {
        Some(path) => format!("{name} => {}", path.display()),
        None if is_elf => format!("{name} => not found"),
        None => name.clone(),
    });
    let gpus = &binary.gpu_architectures;
    let mut rows = vec![("architecture", vec![format!("{} ({})", binary.architecture, binary.file_format)])];
    rows.extend(processor_rows(&binary.processor));
    rows.extend([
        ("GPU code", Vec::from_iter((!gpus.is_empty()).then(|| gpus.join(", ")))),
        ("SONAME", Vec::from_iter(binary.soname.clone())),
        ("needs", needed.collect()),
        ("RPATH", binary.rpath.clone()),
        ("RUNPATH", binary.runpath.clone()),
        ("GLIBC", Vec::from_iter(binary.glibc.clone())),
        ("GLIBCXX", Vec::from_iter(binary.glibcxx.clone())),
        (
            "string ABI",
            Vec::from_iter(binary.cxx11_abi.map(|is_new| format!("_GLIBCXX_USE_CXX11_ABI={}", u8::from(is_new)))),
        ),
        ("executable stack", yes_or_no(binary.executable_stack)),
        ("text relocations", yes_or_no(binary.text_relocations)),
        ("exports", first_symbols(&binary.exports)),
        ("unchecked", unchecked.clone()),
    ]);
    table(&rows)
}

fn table(rows: &[Row]) -> String {
    let lines = rows.iter().flat_map(|(label, values)| {
        values.iter().enumerate().map(move |(index, value)| (if index == 0 { *label } else { "" }, value))
    });
    lines.map(|(label, value)| format!("{label:<17} {}\n", printable(value))).collect()
}
