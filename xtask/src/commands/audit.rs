//! `audit`: what a library exports and needs, and why it would not load.

use std::path::PathBuf;

use xtask_audit::{Audit, demangle};
use xtask_base::{Exit, Result, printable};
use xtask_model::Versioned;
use xtask_report::{console, print_findings};

use crate::invocation::Invocation;

/// Read a library without running it, and say why it would not load
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask audit libcustom_backend.so --host lib/libframework.so")]
pub struct Args {
    /// An ELF, Mach-O or PE library
    #[arg(value_name = "LIB")]
    library: PathBuf,
    /// A program or library that is loaded before it; repeatable
    #[arg(long = "host", value_name = "FILE")]
    hosts: Vec<PathBuf>,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let environment = &invocation.environment;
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

fn describe(Audit { binary, resolved, unchecked, .. }: &Audit) -> String {
    const MOST_EXPORTS: usize = 50;
    let is_elf = binary.file_format == "elf";
    let yes_or_no = |is_so: bool| Vec::from_iter(is_elf.then(|| if is_so { "yes" } else { "no" }.to_owned()));
    let needed = binary.needed.iter().map(|name| match &resolved[name] {
        Some(path) => format!("{name} => {}", path.display()),
        None if is_elf => format!("{name} => not found"),
        None => name.clone(),
    });
    let mut exports: Vec<String> = binary.exports.iter().take(MOST_EXPORTS).map(|name| demangle(name)).collect();
    if binary.exports.len() > MOST_EXPORTS {
        exports.push(format!("… {} in all; --json has them all", binary.exports.len()));
    }
    let gpus = &binary.gpu_architectures;
    let rows = [
        ("architecture", vec![format!("{} ({})", binary.architecture, binary.file_format)]),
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
        ("exports", exports),
        ("unchecked", unchecked.clone()),
    ];
    let lines = rows.iter().flat_map(|(label, values)| {
        values.iter().enumerate().map(move |(index, value)| (if index == 0 { *label } else { "" }, value))
    });
    lines.map(|(label, value)| format!("{label:<17} {}\n", printable(value))).collect()
}
