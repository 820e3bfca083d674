//! The loader's rules, one by one, and what `audit` says of each. `audit_differential` mixes them at random.

use std::process::Command;

use crate::audit::shell;
use crate::sandbox::{Outcome, Sandbox};

pub const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1
oid sha256:0000000000000000000000000000000000000000000000000000000000000000
size 15000
";

/// `lib FILE SOURCE FLAGS…` makes a library, and `host FLAGS…` a program that opens its argument.
const TOOLS: &str = r#"
lib() { mkdir -p "$(dirname $1)"; echo "$2" | cc -shared -fPIC -xc - -o $1 "${@:3}"; }
host() { cc host.c -o host -ldl "$@"; }
DEFINES='int dep(void) { return 1; }' CALLS='int dep(void); int f(void) { return dep(); }'
lib good/libdep.so "$DEFINES"; host
"#;
const HOST: &str = "#include <dlfcn.h>\n#include <stdio.h>
int main(int count, char **paths) { return dlopen(paths[1], RTLD_NOW) ? 0 : puts(dlerror()); }";

fn built(script: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    shell(sandbox.write("host.c", HOST).write("pointer", LFS_POINTER), &format!("{TOOLS}{script}"));
    sandbox
}

/// Audits `p.so`, and holds the verdict to the real loader's.
#[track_caller]
fn audit(script: &str) -> Outcome {
    let sandbox = built(script);
    let real = Outcome::of(Command::new(sandbox.path("host")).arg(sandbox.path("p.so")));
    let ours = sandbox.run("audit --json p.so --host host");
    assert_eq!(ours.code == 0, real.code == 0, "{}{}{}", real.stdout, real.stderr, ours.stderr);
    ours
}

#[test]
fn a_programs_rpath_serves_its_plugins_and_its_runpath_does_not() {
    let with = |tags: &str| audit(&format!("lib p.so \"$CALLS\" -Lgood -ldep; host -Wl,{tags},-rpath,'$ORIGIN/good'"));
    with("--disable-new-dtags").exits(0).says("good/libdep.so");
    with("--enable-new-dtags").exits(1).says("missing dependency: libdep.so");
}

const BAD_THEN_GOOD: &str = "mkdir bad; cp pointer bad/libdep.so
    lib p.so \"$CALLS\" -Lgood -ldep -Wl,-rpath,'$ORIGIN/bad:$ORIGIN/good'";

#[test]
fn a_bad_file_ends_the_search_and_one_for_another_machine_does_not() {
    audit(BAD_THEN_GOOD).exits(1).says("unusable dependency: libdep.so").says("bad/libdep.so is a Git LFS pointer");
    let foreign = r"cp good/libdep.so bad; printf '\363' | dd of=bad/libdep.so bs=1 seek=18 conv=notrunc";
    audit(&format!("{BAD_THEN_GOOD}; {foreign}")).exits(0);
}

#[test]
fn a_failed_case_is_told_of_the_bad_file() {
    let sandbox = built(BAD_THEN_GOOD);
    let suite = "[[test]]\nname = 'a'\nrun = '../host %{root}/p.so'\nenv.XTASK_PLUGIN = '%{root}/p.so'";
    sandbox.write("xtask.toml", "").write("tests/s.test.toml", suite);
    sandbox.run("test").exits(1).says("p.so cannot load: unusable dependency").says("git lfs pull");
}

#[test]
fn the_linkers_flags_count() {
    audit("lib p.so '' -Wl,-z,nodlopen").exits(1).says("dlopen refuses p.so");
    let needs_libm = "lib p.so 'double cos(double); double f(double x) { return cos(x); }' -lm -Wl,-z,nodefaultlib";
    audit(needs_libm).exits(1).says("missing dependency: libm.so.6").says("-z nodefaultlib");
    audit("lib p.so '' -Wl,-u,never_used").exits(0);
}

#[test]
fn a_program_is_no_plugin_but_can_be_audited_as_a_program() {
    audit("cp host p.so").exits(1).says("it is a program, not a shared library");
    let sandbox = built("cp host p.so; host -no-pie");
    sandbox.run("audit host").exits(0);
    sandbox.run("audit p.so").exits(1).says("it is a program");
    sandbox.run("audit host --host p.so").exits(1).says("it is a program");
}

#[test]
fn initial_exec_variables_must_fit_the_static_tls_block() {
    let with = |size: usize, model: &str| {
        audit(&format!("lib p.so '__thread char t[{size}]; char *f(void) {{ return t; }}' -ftls-model={model}"))
    };
    with(65536, "initial-exec").exits(1).says("no room in the static TLS block").says("65536 bytes");
    with(65536, "global-dynamic").exits(0).never_says("thread-local");
    with(64, "initial-exec").exits(0).never_says("thread-local");
    with(1400, "initial-exec").exits(0).says("depends on the program");
}

#[test]
fn initial_exec_access_to_a_hosts_variable_is_certain_only_if_the_program_is_linked_to_it() {
    let sandbox = built(
        "lib libframework.so '__thread char t[65536];'
        lib p.so 'extern __thread char t[]; char *f(void) { return t; }' -ftls-model=initial-exec
        host -Wl,--no-as-needed -L. -lframework -Wl,-rpath,'$ORIGIN'",
    );
    sandbox.run("audit --json p.so --host libframework.so").exits(0).says("may fail if dlopen loaded those");
    sandbox.run("audit --json p.so --host host").exits(0).never_says("initial-exec");
}

#[test]
fn versions_bind_as_the_loader_binds_them() {
    let lost = r#"echo 'V1 { dep; };' > map; lib new/libdep.so "$DEFINES" -Wl,--version-script=map
        lib p.so "$CALLS" -Lnew -ldep -Wl,-rpath,'$ORIGIN/good'"#;
    // The verdict is that of the glibc that aborts here, whichever this machine has.
    built(lost).run("audit p.so").exits(1).says("has no symbol versions, but p.so needs dep, version V1");
    let only_in = |version: &str| {
        audit(&format!(
            r#"echo 'V1 {{ }}; V2 {{ }};' > map
            lib old/libdep.so 'int old(void) {{ return 1; }} __asm__(".symver old,dep@{version}");' -Wl,--version-script=map
            lib p.so "$CALLS" -Lgood -ldep -Wl,-rpath,'$ORIGIN/old'"#
        ))
    };
    only_in("V1").exits(0);
    only_in("V2").exits(1).says("undefined symbol: dep").says("has it only in the version V2");
}

#[test]
fn what_depends_on_the_processor_is_named() {
    let sandbox = built(
        r#"lib good/glibc-hwcaps/x86-64-v3/libdep.so "$DEFINES"
        lib p.so "$CALLS" -Lgood -ldep -Wl,-rpath,'$ORIGIN/$PLATFORM:$ORIGIN/good'"#,
    );
    let unchecked = sandbox.run("audit --json p.so").exits(0).json()["unchecked"].to_string();
    assert!(unchecked.contains("$PLATFORM was not searched"), "{unchecked}");
    assert!(unchecked.contains("x86-64-v3/libdep.so was left out"), "{unchecked}");
}

#[test]
fn a_damaged_header_or_segment_fails_as_under_the_loader() {
    // `put AT VALUE` writes a field, `add AT VALUE` raises one, and `loads` are the places of the segments' headers.
    let prelude = "import struct, sys
data = bytearray(open(sys.argv[1], 'rb').read())
def get(at, form='<Q'): return struct.unpack_from(form, data, at)[0]
def put(at, value, form='<Q'): struct.pack_into(form, data, at, value)
def add(at, value): put(at, get(at) + value)
headers = [get(32) + 56 * index for index in range(get(56, '<H'))]
loads, dynamic = ([at for at in headers if get(at, '<I') == kind] for kind in (1, 2))";
    for (damage, said) in [
        ("add(loads[-1] + 8, 8)", "not page-aligned"),
        ("add(loads[0] + 16, 8)", "not page-aligned"),
        ("add(loads[-1] + 8, 1 << 20)", "past the end of the file"),
        ("add(loads[-1] + 40, 1 << 50)", "does not fit into the address space"),
        ("for at in loads: put(at, 0, '<I')", "no loadable segments"),
        ("add(dynamic[0] + 16, 1 << 44)", "outside the loaded segments"),
        ("put(20, 2, '<I')", "unknown ELF version 2"),
        ("put(16, 4, '<H')", "neither a library's nor a program's"),
    ] {
        let edit =
            |file| format!("python3 - {file} <<'END'\n{prelude}\n{damage}\nopen(sys.argv[1], 'wb').write(data)\nEND");
        audit(&format!("lib p.so \"$DEFINES\"; {}", edit("p.so"))).exits(1).says("\"damaged\"").says(said);
        if said == "not page-aligned" {
            let user = "lib p.so \"$CALLS\" -Lgood -ldep -Wl,-rpath,'$ORIGIN/good'";
            audit(&format!("{user}; {}", edit("good/libdep.so"))).exits(1).says("unusable dependency").says(said);
        }
    }
}
