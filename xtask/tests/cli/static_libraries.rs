//! Static libraries: their audit, their bundles, and the programs through which those are tested.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::audit::shell;
use crate::dist::run;
use crate::sandbox::Sandbox;

const LIBRARY: &str = "cmake_minimum_required(VERSION 3.20)
project(nn VERSION 1.0 LANGUAGES C ASM)
add_library(nn STATIC nn.c)
install(TARGETS nn ARCHIVE DESTINATION lib)
install(FILES nn.h DESTINATION include)
";
const PROGRAM: &str = "add_executable(check check.c)\ntarget_link_libraries(check nn)\n";
const GOOD: &str = "int relu(int x) { return x > 0 ? x : 0; }\n";
const BAD: &str = "int relu(int x) { return x; }\n";
const CHECK: &str = "int relu(int);\nint main(void) { return relu(-1) != 0; }\n";
const RUNS_CHECK: &str = "[[test]]\nname = 'relu'\nrun = '%{exe.check}'";
const M55: &str = "-mcpu=cortex-m55 -mthumb -mfloat-abi=hard";

/// `manifest` continues the backend's table, and `cmake` the library's rules.
fn project(manifest: &str, cmake: &str, suite: &str) -> Sandbox {
    let sandbox = Sandbox::project(&format!("[backend.nn]\nsource = '.'\n{manifest}"), suite);
    sandbox.write("CMakeLists.txt", format!("{LIBRARY}{cmake}")).write("nn.h", "int relu(int);");
    sandbox.write("nn.c", GOOD).write("check.c", CHECK);
    sandbox
}

/// Returns the bundle's path, quoted.
fn release(sandbox: &Sandbox, flags: &str) -> String {
    format!("'{}'", run(sandbox, &format!("dist {flags}")).exits(0).stdout.trim())
}

fn names(list: &Value) -> BTreeSet<String> {
    list.as_array().unwrap().iter().map(|name| name.as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn agrees_with_nm(sandbox: &Sandbox, nm: &str, library: &str) -> Value {
    let audit = sandbox.run(&format!("audit --json {library}")).exits(0).json();
    let (mut defined, mut undefined) = (BTreeSet::new(), BTreeSet::new());
    for line in shell(sandbox, &format!("{nm} -gP {library}")).stdout.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [name, "U", ..] => undefined.insert(name.to_owned()),
            [_, "w" | "v", ..] | [_] | [] => false,
            [name, ..] => defined.insert(name.to_owned()),
        };
    }
    assert_eq!(names(&audit["exports"]), defined, "{library}");
    assert_eq!(names(&audit["undefined"]), &undefined - &defined, "{library}");
    audit
}

#[test]
fn the_symbols_are_those_of_nm() {
    let sandbox = Sandbox::empty();
    sandbox.write(
        "a.c",
        "int b(void), hook(void), maybe(void) __attribute__((weak)); int common; __thread int own;
        static int local(void) { return hook(); } int a(void) { return b() + local() + maybe(); }",
    );
    sandbox.write("a_member_with_a_long_name.c", "__attribute__((visibility(\"hidden\"))) int b(void) { return 1; }");
    shell(&sandbox, "cc -fcommon -c *.c; ar rc lib.a *.o");
    let audit = agrees_with_nm(&sandbox, "nm", "lib.a");
    assert_eq!(audit["architecture"], std::env::consts::ARCH);
    sandbox.run("audit lib.a").exits(0).says("undefined         ").says("hook").never_says("maybe");
    agrees_with_nm(&sandbox, "nm", shell(&sandbox, "cc -print-file-name=libc.a").stdout.trim());
}

#[test]
fn an_archive_that_cannot_be_linked_says_why() {
    let sandbox = Sandbox::empty();
    sandbox.write("a.c", GOOD).write("b.c", "int b;").write("notes.txt", "text").write("bad.o", "text");
    shell(
        &sandbox,
        "cc -c a.c b.c; cc -flto -c a.c -o lto.o; ar rcT thin.a a.o; ar rc empty.a; ar rc lto.a lto.o b.o
         ar rcS bare.a a.o; ar rc text.a notes.txt; ar rc bad.a a.o bad.o; ar rc whole.a a.o b.o
         head -c -20 whole.a > cut.a; head -c -$((60 + $(wc -c < b.o))) whole.a > short.a",
    );
    for (line, code, message) in [
        ("thin.a", 2, "thin.a is a thin archive"),
        ("empty.a", 2, "empty.a is an empty archive"),
        ("cut.a", 2, "truncated or damaged: its member b.o"),
        ("short.a", 2, "its index names a member that it lacks"),
        ("bad.a", 2, "truncated or damaged: its member bad.o"),
        ("lto.a", 1, "such as lto.o, are only for LTO"),
        ("bare.a", 1, "it has no index"),
        ("text.a", 1, "no member is an object file"),
        ("whole.a --host /bin/sh", 2, "no host loads"),
    ] {
        sandbox.run(&format!("audit {line}")).exits(code).says(message);
    }
}

#[test]
#[ignore = "needs gcc-arm-none-eabi"]
fn the_processor_is_that_of_readelf_and_members_must_agree_on_it() {
    let sandbox = Sandbox::empty();
    sandbox.write("f.c", "float NAME(float x) { return x / 3; }").write("start.s", ".global start\nstart: nop\n");
    for (name, flags, float_abi) in [
        ("m55", M55, "hard"),
        ("softfp", "-mcpu=cortex-m55 -mfloat-abi=softfp", "soft"),
        ("integer", "-mcpu=cortex-m55+nomve.fp -mfloat-abi=hard", "hard"),
        ("m4", "-mcpu=cortex-m4 -mfloat-abi=hard", "hard"),
        ("m0", "-mcpu=cortex-m0", "soft"),
        ("a7", "-mcpu=cortex-a7 -mfloat-abi=hard", "hard"),
    ] {
        shell(
            &sandbox,
            &format!("arm-none-eabi-gcc {flags} -DNAME={name} -c f.c -o {name}.o; ar rc {name}.a {name}.o"),
        );
        let audit = agrees_with_nm(&sandbox, "arm-none-eabi-nm", &format!("{name}.a"));
        assert_eq!([&audit["architecture"], &audit["float_abi"]], ["arm", float_abi]);
        let attributes = shell(&sandbox, &format!("arm-none-eabi-readelf -A {name}.a")).stdout;
        assert_eq!(audit["double_precision"], !["m4", "m0"].contains(&name), "{name}");
        assert_eq!(audit["dsp_extension"], attributes.contains("Tag_DSP_extension"), "{name}");
        for (field, tag) in [("cpu_architecture", "CPU_arch"), ("fp_architecture", "FP_arch"), ("mve", "MVE_arch")] {
            let value = attributes.lines().find_map(|line| line.strip_prefix(&format!("  Tag_{tag}: ")));
            assert_eq!(audit[field], json!(value), "{field} of {name}");
        }
    }
    shell(
        &sandbox,
        "arm-none-eabi-as -mcpu=cortex-m0 -mthumb start.s -o start.o; cc -DNAME=host -c f.c -o host.o
         for other in start softfp m4 a7 host; do arm-none-eabi-ar rc with-$other.a m55.o $other.o; done",
    );
    sandbox.run("audit with-start.a").exits(0).says("v8.1-M.mainline").says("float ABI         hard");
    sandbox.run("audit with-softfp.a").exits(1).says("differ in float ABI: m55.o is hard, but softfp.o is soft");
    for other in ["m4", "a7", "host"] {
        sandbox.run(&format!("audit with-{other}.a")).exits(1).says("its members differ in architecture");
    }
}

#[test]
#[ignore = "needs llvm-19"]
fn risc_v_has_a_float_abi_too() {
    let sandbox = Sandbox::empty();
    sandbox.write("f.s", ".attribute arch, \"rv32ifd\"\n.weak f\nf: ret\n");
    shell(
        &sandbox,
        "for abi in ilp32 ilp32f ilp32d; do
           llvm-mc-19 -triple riscv32 -mattr=+d -target-abi $abi -filetype obj f.s -o $abi.o; llvm-ar-19 rc $abi.a $abi.o
         done; llvm-ar-19 rc mixed.a ilp32f.o ilp32d.o",
    );
    for (abi, float_abi) in [("ilp32", "soft"), ("ilp32f", "hard"), ("ilp32d", "hard")] {
        let audit = agrees_with_nm(&sandbox, "llvm-nm-19", &format!("{abi}.a"));
        assert_eq!([&audit["architecture"], &audit["abi"], &audit["float_abi"]], ["riscv32", abi, float_abi]);
        shell(&sandbox, &format!("readelf -A {abi}.a")).says(audit["cpu_architecture"].as_str().unwrap());
    }
    sandbox.run("audit mixed.a").exits(1).says("ilp32f.o is ilp32f, but ilp32d.o is ilp32d");
}

#[test]
fn two_checkouts_give_the_same_bundle_with_the_headers_and_the_libraries_that_it_needs() {
    // `U` keeps dates and owners, as `ar` does where it was not configured otherwise.
    let cmake = format!(
        "{PROGRAM}set(CMAKE_C_ARCHIVE_CREATE \"<CMAKE_AR> qcU <TARGET> <OBJECTS>\")
         set(CMAKE_C_ARCHIVE_FINISH \"<CMAKE_RANLIB> -U <TARGET>\")
         add_library(part STATIC part.c)\nadd_library(mock STATIC mock.c)
         target_sources(nn PRIVATE table.S plain.s)\ntarget_link_libraries(nn part)\ntarget_link_libraries(check mock)"
    );
    let mut bundles = Vec::new();
    for _ in 0..2 {
        let sandbox = project("", &cmake, RUNS_CHECK);
        sandbox
            .write("nn.c", format!("{GOOD}int part(void), hook(void);\nint both(void) {{ return part() + hook(); }}"));
        sandbox.write("part.c", "int part(void) { return *__FILE__; }").write("mock.c", "int hook(void) { return 0; }");
        sandbox.write("table.S", ".text\nnop\n").write("plain.s", ".text\nnop\n");
        let released = run(&sandbox, "dist -o out");
        released.exits(0).says("1 passed").never_says("warning");
        let listing = shell(&sandbox, "tar xf out/*.gz; cd nn-1.0-*; echo */*; TZ=UTC ar tv lib/libnn.a");
        listing.says("include/nn.h lib/libnn.a lib/libpart.a\n").says("1970 nn.c.o");
        bundles.push(std::fs::read(released.stdout.trim()).unwrap());
    }
    assert!(bundles[0] == bundles[1]);
}

#[test]
fn the_programs_link_the_bundles_file_and_afterwards_their_own_again() {
    let by_name = "add_executable(check check.c)\nadd_dependencies(check nn)\ntarget_link_libraries(check -L. -lnn)";
    let ctest =
        format!("{PROGRAM}enable_testing()\nadd_test(relu check)\ntarget_link_options(check PRIVATE -s -static)");
    for (cmake, suite, generator) in [
        (PROGRAM, RUNS_CHECK, "Unix Makefiles"),
        (by_name, RUNS_CHECK, "Ninja"),
        (&ctest, "[[test]]\nname = 'all'\nctest = 'nn'", "Ninja"),
    ] {
        let sandbox = project("", cmake, suite);
        let variables = [("PATH", &*crate::tools::path_with_pinned_cmake()), ("CMAKE_GENERATOR", generator)];
        let run = |line: &str| sandbox.run_with(line, &variables);
        let good = run("dist -o good").exits(0).stdout.trim().to_owned();
        sandbox.write("nn.c", BAD);
        let bad = run("dist -o bad --no-test").exits(0).stdout.trim().to_owned();
        run(&format!("test --bundle '{good}'")).exits(0);
        run("test").exits(1);
        sandbox.write("nn.c", GOOD);
        run("test").exits(0);
        run(&format!("test --bundle '{bad}'")).exits(1).says("1 failed");
        run("test").exits(0);
    }
}

#[test]
fn a_program_without_the_archives_code_tests_nothing() {
    let installed = "install(TARGETS check)";
    for (cmake, check) in [
        (PROGRAM.to_owned(), "int main(void) { return 0; }"),
        (format!("{PROGRAM}{installed}"), "int main(void) { return 0; }"),
        (format!("{PROGRAM}target_sources(check PRIVATE nn.c)"), CHECK),
        (format!("{PROGRAM}target_sources(check PRIVATE nn.c)\ntarget_compile_options(check PRIVATE -flto)"), CHECK),
        (format!("add_library(twin STATIC nn.c)\nlink_libraries(twin)\n{PROGRAM}"), CHECK),
    ] {
        let sandbox = project("", &cmake, RUNS_CHECK);
        run(sandbox.write("check.c", check), "dist").exits(1).says("1 passed").says("NOT TESTED");
    }
    let only_reads = "[[test]]\nname = 'reads'\nrun = 'nm %{exe.check} %{lib.nn}'";
    run(&project("", PROGRAM, only_reads), "dist").exits(1).says("NOT TESTED");
    let second = format!("{PROGRAM}add_library(second STATIC check.c)\ninstall(TARGETS second)");
    run(&project("", &second, RUNS_CHECK), "dist").exits(1).says("`nn:second` was NOT TESTED").never_says("`nn:nn`");
    run(&project("plugin = 'nn'", &second, RUNS_CHECK), "dist").exits(0);
    let own_copy = "steps = ['cc %{root}/check.c %{root}/nn.c %{lib.nn} -o %{tmp}/a', '%{tmp}/a']";
    run(&project("", PROGRAM, &format!("[[test]]\nname = 'own'\n{own_copy}")), "dist").exits(1).says("NOT TESTED");
    // With no program in any build, the case may have linked the file unseen.
    let sandbox = project("", "", "[[test]]\nname = 'reads'\nrun = 'nm %{lib.nn}'");
    let bundle = run(&sandbox, "dist").exits(0).says("NOT TESTED").stdout.trim().to_owned();
    run(&sandbox, &format!("test --bundle '{bundle}'")).exits(1).says("NOT TESTED");
}

#[test]
fn a_program_may_be_in_the_bundle_in_another_backend_on_a_device_or_made_by_the_case() {
    let own = "[[test]]\nname = 'own'\nsteps = ['cc %{root}/check.c %{lib.nn} -o %{tmp}/a', '%{tmp}/a']";
    let apps = "[backend.apps]\nsource = 'apps'\ndefines.NN = '%{lib.nn:nn}'";
    let board = "[pool.p]\nslots = ['x']\nconnect = 'env -i PATH=/usr/bin:/bin'\ndir = '../board'
        [target.board]\nbackend = 'nn'\npool = 'p'";
    for sandbox in [
        project("", &format!("{PROGRAM}install(TARGETS check)"), RUNS_CHECK),
        project(apps, "", RUNS_CHECK),
        project(
            &apps.replace("%{lib.nn:nn}", "%{build.nn}/libnn.a"),
            "add_executable(unused check.c nn.c)",
            RUNS_CHECK,
        ),
        project(board, PROGRAM, &format!("{RUNS_CHECK}\ntargets = ['board']")),
        project("", "", own),
    ] {
        let rules = "add_executable(check ../check.c)\ntarget_link_libraries(check ${NN})";
        sandbox.write("apps/CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.20)\nproject(apps C)\n{rules}"));
        let bad = release(sandbox.write("nn.c", BAD), "--no-test -o bad");
        run(sandbox.write("nn.c", GOOD), "dist").exits(0).never_says("NOT TESTED");
        run(&sandbox, &format!("test --bundle {bad}")).exits(1).says("1 failed");
        run(&sandbox, "test").exits(0);
    }
}

#[test]
fn a_build_that_always_remakes_the_archive_and_a_targets_bundle_are_refused() {
    let always = "add_custom_target(stamp COMMAND touch stamp.c BYPRODUCTS stamp.c)
        target_sources(nn PRIVATE stamp.c)\nadd_dependencies(nn stamp)";
    run(&project("", &format!("{PROGRAM}{always}"), RUNS_CHECK), "dist").exits(3).says("makes `nn` anew");

    let target = "[target.old]\nbackend = 'nn'\nbundle = 'old.tar.gz'";
    let sandbox = project(target, PROGRAM, &format!("{RUNS_CHECK}\ntargets = ['old']"));
    shell(&sandbox, &format!("cp {} old.tar.gz", release(&sandbox, "--no-test")));
    run(&sandbox, "test").exits(2).says("would link the build's static library");
}

#[test]
fn the_policy_and_a_baseline_hold_an_archive() {
    let sandbox = project("exports = ['relu', 'pool*']\nstrict_exports = true", "", "");
    let pools = "int hook(void);\nint pool(void) { return hook(); }\nint pool2;\n";
    let old = release(sandbox.write("nn.c", format!("{GOOD}{pools}")), "--no-test -o old");
    let line = format!("dist --no-test --baseline {old}");
    run(sandbox.write("nn.c", format!("{GOOD}int pool, pool2, pool3;")), &line).exits(0);
    run(sandbox.write("nn.c", format!("{GOOD}int more(void);\nint pool(void) {{ return more(); }}")), &line)
        .exits(1)
        .says("lib/libnn.a: it no longer exports pool2")
        .says("new undefined symbols, which its users must define: more");
    run(sandbox.write("nn.c", "int pool, leak;"), &line)
        .exits(1)
        .says("does not export `relu`")
        .says("also exports leak");
    for (flag, message) in [("-march=native", "compiled with -march=native"), ("-flto", "only for LTO")] {
        let sandbox = project("", &format!("target_compile_options(nn PRIVATE {flag})"), "");
        run(&sandbox, "dist --no-test").exits(1).says(message);
    }
}

#[test]
fn beside_a_plugin_a_static_library_is_released_only_by_name() {
    let sandbox = project("[backend.ops]\nsource = 'ops'", "add_library(extra STATIC check.c)", "");
    sandbox.write(
        "ops/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(ops C)\nadd_library(ops MODULE ../nn.c)",
    );
    run(&sandbox, "dist --no-test").exits(0).says("ops-0.0.0").never_says("nn-1.0");
    let released = run(&sandbox, "dist --no-test nn nn:extra");
    released.exits(0).says("nn-1.0").says("extra-1.0").says("the bundle of `extra` has no header");
}

#[test]
fn a_flashed_image_tests_the_library_that_it_links() {
    let board = "[pool.lab]\nslots = ['b0']\nconsole.port = 'port'\nflash = './flash %{program}'
        [target.board]\nbackend = 'nn'\npool = 'lab'";
    let sandbox = project(board, PROGRAM, &format!("{RUNS_CHECK}\ntargets = ['board']\nuntil = 'DONE'"));
    shell(sandbox.write_script("flash", "\"$1\" && echo DONE >port"), "mkfifo port");
    run(&sandbox, "dist").exits(0).says("1 passed").never_says("NOT TESTED");
    run(sandbox.write("check.c", "int main(void) { return 0; }"), "dist").exits(1).says("1 passed").says("NOT TESTED");
}

const IMAGE: &str = r#"int relu(int);
void start(void) {
    volatile int status[2] = {0x20026, relu(-1) != 0};
    __asm volatile("movs r0, #0x20; mov r1, %0; bkpt 0xab" : : "r"(status) : "r0", "r1", "memory");
}
__attribute__((section(".vectors"))) void *const vectors[] = {(void *)0x20010000, start};
"#;

#[test]
#[ignore = "needs gcc-arm-none-eabi and qemu-system-arm"]
fn a_library_for_a_cortex_m_is_tested_by_an_image_on_a_simulator() {
    let qemu = "launcher = 'qemu-system-arm -M mps3-an547 -display none -semihosting -kernel %{program}'";
    let manifest = format!(
        "[platform.cortex-m55]\ntoolchain = 'm55.cmake'\n{qemu}
         [target.wrapped]\nbackend = 'nn'\nplatform = 'cortex-m55'
         [target.placed]\nbackend = 'nn'\nplatform = 'cortex-m55'\n{qemu}"
    );
    let suite = format!(
        "{RUNS_CHECK}\ntargets = ['wrapped', 'placed']
         [[test]]\nname = 'script'\ntargets = ['wrapped']\nscript = '\"$XTASK_EXE_CHECK\"'
         [[test]]\nname = 'shipped'\ntargets = ['placed']\nrun = '%{{exe.shipped}}'"
    );
    let cmake = format!(
        "add_link_options(-nostdlib -e start -Wl,--section-start=.vectors=0)\n{PROGRAM}target_sources(nn PRIVATE table.S)
         add_executable(shipped check.c)\ntarget_link_libraries(shipped nn)\ninstall(TARGETS shipped)"
    );
    let sandbox = project(&manifest, &cmake, &suite);
    sandbox.write("table.S", ".text\nnop\n");
    let toolchain = |flags: &str| {
        let text = "set(CMAKE_SYSTEM_NAME Generic)\nset(CMAKE_C_COMPILER arm-none-eabi-gcc)
            set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)";
        sandbox.write(
            "m55.cmake",
            format!("{text}\nset(CMAKE_C_FLAGS_INIT \"{flags}\")\nset(CMAKE_ASM_FLAGS_INIT \"{flags}\")"),
        )
    };
    // A path of the checkout in the archive would draw a warning.
    let released = run(toolchain(M55).write("check.c", IMAGE), "dist --platform cortex-m55 -o old");
    let old = released.exits(0).says("4 passed").never_says("warning").stdout.trim();
    let manifest = sandbox.run(&format!("dist --json --verify '{old}'")).json();
    let archive = &manifest["static_libraries"][0];
    assert_eq!([&archive["cpu_architecture"], &archive["float_abi"]], ["v8.1-M.mainline", "hard"]);

    sandbox.write("nn.c", BAD);
    for case in ["relu[wrapped]", "relu[placed]", "script[wrapped]", "shipped[placed]"] {
        run(&sandbox, &format!("test --bundle '{old}' --exact 'tests/s::{case}'")).exits(0).says("1 passed");
    }
    run(&sandbox, "dist --platform cortex-m55").exits(1).says("4 failed");

    let line = format!("dist --platform cortex-m55 --no-test --baseline '{old}'");
    run(toolchain("-mcpu=cortex-m4 -mfloat-abi=soft"), &line)
        .exits(1)
        .says("its float ABI was hard, but is now soft")
        .says("its CPU architecture was v8.1-M.mainline, but is now v7E-M");
    sandbox.write("m55.cmake", "").write("CMakeLists.txt", LIBRARY);
    run(&sandbox, "dist --platform cortex-m55 --no-test").exits(1).says("not for arm");
}
