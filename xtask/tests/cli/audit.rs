//! `audit`, on libraries that the real compiler makes and the real loader refuses.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::sandbox::{Outcome, Sandbox};

pub fn shell(sandbox: &Sandbox, script: &str) -> Outcome {
    let outcome = Outcome::of(Command::new("bash").args(["-ec", script]).current_dir(&sandbox.root));
    outcome.exits(0);
    outcome
}

fn binutils(program: &str, flags: &[&str], library: &Path) -> String {
    String::from_utf8_lossy(&Command::new(program).args(flags).arg(library).env("LC_ALL", "C").output().unwrap().stdout)
        .into_owned()
}

/// `AUDIT_FOLDERS` names folders of which every library is checked; by default, a sample of the system's is.
#[test]
fn it_agrees_with_readelf_and_nm() {
    let given = std::env::var("AUDIT_FOLDERS").ok();
    let folders = given.clone().unwrap_or_else(|| format!("/usr/lib/{}-linux-gnu:/usr/lib64", std::env::consts::ARCH));
    let entries = folders.split(':').flat_map(|folder| walkdir::WalkDir::new(folder).sort_by_file_name()).flatten();
    let files =
        entries.filter(|entry| entry.file_type().is_file() && entry.file_name().to_string_lossy().contains(".so"));
    let libraries: Vec<PathBuf> = files.map(walkdir::DirEntry::into_path).collect();
    let (sandbox, mut checked) = (Sandbox::empty(), 0);
    for library in libraries.iter().step_by(if given.is_some() { 1 } else { libraries.len().div_ceil(25) }) {
        let elf = binutils("readelf", &["--wide", "--dynamic", "--version-info", "--segments"], library);
        let outcome = Outcome::of(sandbox.command("audit --json").arg(library));
        if !elf.contains("Dynamic section") {
            outcome.exits(2);
            continue;
        }
        let tagged = |tag: &str| -> Vec<&str> {
            elf.lines()
                .filter(|line| line.contains(tag))
                .filter_map(|line| line.split_once('[')?.1.strip_suffix(']'))
                .collect()
        };
        let folders = |tag: &str| tagged(tag).iter().flat_map(|list| list.split(':')).collect::<Vec<_>>();
        let needs =
            elf.split_once("Version needs section").map_or("", |(_, needs)| needs.split("\n\n").next().unwrap());
        let numbers =
            |version: &str| version.split('.').map(|number| number.parse::<u32>().ok()).collect::<Option<Vec<_>>>();
        let newest = |family| {
            needs
                .split_whitespace()
                .filter_map(|word| word.strip_prefix(family))
                .filter(|it| numbers(it).is_some())
                .max_by_key(|it| numbers(it))
        };
        let symbols = binutils("nm", &["-D", "--defined-only", "--extern-only"], library);
        let is_version = |kind: &str, name: &str| {
            kind == "A" && elf.contains(&format!("Name: {}\n", name.split('@').next().unwrap()))
        };
        let symbols = symbols
            .lines()
            .filter_map(|line| line.split_once(' ')?.1.split_once(' '))
            .filter(|(kind, name)| !is_version(kind, name));
        let expected = json!({
            "soname": tagged("(SONAME)").first(), "needed": tagged("(NEEDED)"), "rpath": folders("(RPATH)"), "runpath": folders("(RUNPATH)"),
            "glibc": newest("GLIBC_"), "glibcxx": newest("GLIBCXX_"), "text_relocations": elf.contains("TEXTREL"),
            "executable_stack": elf.lines().find(|line| line.contains("GNU_STACK")).map_or(cfg!(target_arch = "x86_64"), |line| line.contains("RWE")),
            "exports": symbols.filter_map(|(_, name)| name.split('@').next()).collect::<BTreeSet<_>>(),
        });
        let ours = outcome.json();
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert!(ours[key] == *value, "{key} of {}: {}", library.display(), ours[key]));
        checked += 1;
    }
    println!("agreed on {checked} libraries");
    assert!(checked >= 10);
}

const LOADER: &str = r#"
#include <dlfcn.h>
#include <cstdio>
#include <string>
namespace framework { bool register_backend(const std::string &name) { return !name.empty(); } }
int main(int, char **argv) { return dlopen(argv[1], RTLD_NOW) ? 0 : puts(dlerror()); }
"#;
const PLUGIN: &str = r#"
#include <string>
namespace framework { bool register_backend(const std::string &name); }
static bool registered = framework::register_backend("custom");
"#;

#[test]
fn the_wrong_string_abi_is_diagnosed_also_in_a_failed_case() {
    let sandbox = Sandbox::project(
        "",
        "[[test]]\nname = 'a'\nrun = '../host ./libnew.so'\nenv.XTASK_PLUGIN = '%{here}/libnew.so'",
    );
    sandbox.write("host.cc", LOADER).write("plugin.cc", PLUGIN);
    shell(&sandbox, "c++ -D_GLIBCXX_USE_CXX11_ABI=0 -rdynamic host.cc -o host -ldl
        c++ -D_GLIBCXX_USE_CXX11_ABI=0 -shared -fPIC plugin.cc -o libold.so; c++ -shared -fPIC plugin.cc -o tests/libnew.so");
    assert_eq!(sandbox.run("audit libold.so --host host --json").exits(0).json()["cxx11_abi"], false);
    sandbox.run("audit libold.so").exits(1).says("undefined symbol: framework::register_backend(").says("--host");
    sandbox
        .run("audit tests/libnew.so --host host")
        .exits(1)
        .says("_GLIBCXX_USE_CXX11_ABI=1")
        .says("rebuild with -D_GLIBCXX_USE_CXX11_ABI=0");
    sandbox.run("test").exits(1).says("libnew.so cannot load").says("rebuild with -D_GLIBCXX_USE_CXX11_ABI=0");
}

#[test]
fn dependencies_resolve_as_the_loader_resolves_them() {
    let sandbox = Sandbox::empty();
    sandbox
        .write("dep.c", "int dep(void) { return 1; }")
        .write("top.c", "int dep(void); int top(void) { return dep(); }");
    shell(
        &sandbox,
        r"mkdir deps; echo 'V2 { global: *; };' > v2; echo 'V1 { global: *; };' > v1
        cc -shared -fPIC dep.c -o deps/libdep.so -Wl,--version-script=v2
        cc -shared -fPIC top.c -o libtop.so -Ldeps -ldep -Wl,-rpath,'$ORIGIN/deps' -z execstack",
    );
    sandbox
        .run("audit libtop.so")
        .exits(0)
        .says(&format!("libdep.so => {}", sandbox.path("deps/libdep.so").display()))
        .says("executable stack  yes");
    shell(&sandbox, "cc -shared -fPIC dep.c -o deps/libdep.so -Wl,--version-script=v1");
    sandbox.run("audit libtop.so").exits(1).says("libdep.so has no V2");
    shell(&sandbox, "mv deps elsewhere");
    sandbox.run("audit libtop.so").exits(1).says("missing dependency: libdep.so").never_says("undefined symbol");

    let mut library = std::fs::read(sandbox.path("elsewhere/libdep.so")).unwrap();
    for length in [0, 3, 20, 100, library.len() / 2, library.len() - 1] {
        sandbox.write("cut.so", &library[..length]).run("audit cut.so").exits(2).says("cut.so");
    }
    sandbox.run("audit dep.c").exits(2).says("is no ELF, Mach-O or PE file");
    const RISC_V: u8 = 243;
    library[18] = RISC_V;
    sandbox
        .write("foreign.so", library)
        .run("audit foreign.so --host libtop.so")
        .exits(1)
        .says("wrong architecture: it is riscv64");
}

#[test]
#[ignore = "needs llvm-mc-19 and lld-19, from Debian's llvm-19 and lld-19"]
fn mach_o_and_pe_libraries_give_their_exports_and_dependencies() {
    let sandbox = Sandbox::empty();
    sandbox.write("dep.s", ".globl dep, _dep\ndep:\n_dep: ret\n");
    sandbox.write("mac.s", ".globl _top\n_top: b _dep\n").write("win.s", ".globl top\ntop: jmp dep\n");
    shell(
        &sandbox,
        "mac='ld64.lld-19 -dylib -arch arm64 -platform_version macos 11 11'; win='lld-link-19 /dll /noentry'
        for name in dep mac; do llvm-mc-19 -triple arm64-apple-macos11 -filetype obj $name.s -o $name.o; done
        $mac dep.o -o libdep.dylib; $mac mac.o libdep.dylib -U dyld_stub_binder -o libtop.dylib
        for name in dep win; do llvm-mc-19 -triple x86_64-windows -filetype obj $name.s -o $name.obj; done
        $win dep.obj /export:dep /out:dep.dll; $win win.obj dep.lib /export:top /out:top.dll",
    );
    for (library, architecture, needed) in
        [("libtop.dylib", "aarch64", "libdep.dylib"), ("top.dll", "x86_64", "dep.dll")]
    {
        let audit = sandbox.run(&format!("audit --json {library}")).exits(0).json();
        assert_eq!(
            json!([audit["architecture"], audit["exports"], audit["needed"]]),
            json!([architecture, ["top"], [needed]])
        );
    }
}

#[test]
fn a_dependencys_own_imports_and_a_symbols_version_count() {
    let sandbox = Sandbox::empty();
    shell(
        &sandbox,
        r#"
        lib() { echo "$2" | cc -shared -fPIC -xc - -o lib$1.so -L. -Wl,-rpath,'$ORIGIN' "${@:3}"; }
        lib inner 'int gone(void); int f(void) { return gone(); }'
        lib outer 'int f(void); int run(void) { return f(); }' -linner
        echo 'V1 { f; }; V2 { g; };' > map; lib versioned 'int f, g;' -Wl,--version-script=map
        lib user 'extern int g; int run(void) { return g; }' -lversioned"#,
    );
    sandbox.run("audit libouter.so").exits(1).says("undefined symbol: gone, which libinner.so needs");
    sandbox.run("audit libuser.so").exits(0);
    shell(
        &sandbox,
        "echo 'V1 { g; }; V2 { f; };' > map; echo 'int f, g;' | cc -shared -xc - -o libversioned.so -Wl,--version-script=map",
    );
    sandbox.run("audit libuser.so").exits(1).says("undefined symbol: g, version V2");
}
