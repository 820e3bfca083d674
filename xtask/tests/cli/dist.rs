//! Release bundles.

use crate::audit::shell;
use crate::sandbox::{Outcome, Sandbox, XTASK};
use crate::tools::path_with_cmake;

const CMAKE: &str = "
cmake_minimum_required(VERSION 3.20)
project(ops VERSION 1.2.3 LANGUAGES C)
add_library(core SHARED core.c)
set_target_properties(core PROPERTIES VERSION 4.5 SOVERSION 4)
add_library(ops MODULE ops.c)
target_link_libraries(ops core)
";
const OPS: &str = "int core(void);\nstruct shape { int rank; };\nconst char *where(void) { return __FILE__ __DATE__; }\nint answer(struct shape *s) { return core(); }\n";
const SUITE: &str = r#"
[[test]]
name = "loads"
run = "python3 -c 'import ctypes, sys; print(sys.argv[1], ctypes.CDLL(sys.argv[1]).answer(0))' %{plugin}"
expect.matches = " 42$"
[[test]]
name = "unrelated"
run = "true"
"#;

/// `policy` continues the backend's table.
fn project(policy: &str) -> Sandbox {
    let sandbox = Sandbox::project(
        &format!("target.cpu.backend = 'ops'\n[backend.ops]\nsource = 'ops'\nplugin = 'ops'\n{policy}"),
        SUITE,
    );
    sandbox
        .write("ops/CMakeLists.txt", CMAKE)
        .write("ops/ops.c", OPS)
        .write("ops/core.c", "int core(void) { return 42; }")
        .write("LICENSE", "free");
    sandbox
}

pub fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    sandbox.run_with(line, &[("PATH", &path_with_cmake())])
}

fn stem(version: &str) -> String {
    format!("ops-{version}-{}-linux", std::env::consts::ARCH)
}

#[test]
fn a_bundle_is_stripped_complete_and_tested_away_from_the_build() {
    let sandbox = project(
        "exports = ['answer', 'wh*']\nstrict_exports = true\nallowed_dependencies = []\nextra_files = ['docs']",
    );
    let bundle =
        run(sandbox.write("docs/guide.md", ""), "dist -o out").exits(0).says("1 passed").stdout.trim().to_owned();
    let stem = stem("1.2.3");
    assert_eq!(bundle, sandbox.path(format!("out/{stem}.tar.gz")).display().to_string());
    let listing = shell(
        &sandbox,
        &format!(
            "cd out; sha256sum --quiet -c SHA256SUMS; tar -xf *.gz; cd {stem}; sha256sum --quiet -c SHA256SUMS; find * ! -type d | LC_ALL=C sort"
        ),
    );
    let files = "LICENSE SHA256SUMS docs/guide.md lib/libcore.so lib/libcore.so.4 lib/libcore.so.4.5 lib/libops.so manifest.json";
    assert_eq!(listing.stdout.split_whitespace().collect::<Vec<_>>().join(" "), files);
    shell(&sandbox, &format!("readelf -S out/{stem}/lib/libops.so")).says(".gnu_debuglink").never_says(".debug_info");
    shell(&sandbox, &format!("readelf -S out/{stem}-libops.so.debug")).says(".debug_info");

    shell(&sandbox, "rm -r target; echo broken > ops/ops.c");
    let tested = run(&sandbox, &format!("test --json --bundle '{bundle}'"));
    assert!(!tested.has(&["loads[cpu] passed"]).log("loads[cpu]").contains("my project"));

    run(&sandbox, &format!("dist --verify '{bundle}'")).exits(0);
    shell(
        &sandbox,
        &format!(
            "cd out; echo more >> {stem}/LICENSE; tar -czf changed.tgz {stem}; head -c -4 {stem}.tar.gz > cut.tgz"
        ),
    );
    run(&sandbox, "dist --verify out/changed.tgz").exits(1).says("LICENSE is missing or has changed");
    run(&sandbox, "dist --verify out/cut.tgz").exits(1).says("cannot be unpacked");
}

#[test]
fn a_test_program_that_is_linked_to_a_library_gets_the_bundled_one() {
    let sandbox = project("");
    let program =
        "add_executable(unit unit.c)\ntarget_link_libraries(unit core)\nenable_testing()\nadd_test(unit unit)";
    sandbox
        .write("ops/CMakeLists.txt", format!("{CMAKE}{program}"))
        .write("ops/unit.c", "int core(void);\nint main(void) { return core() != 42; }")
        .write(
            "tests/s.test.toml",
            "test = [{ name = 'run', run = '%{exe.unit}' }, { name = 'ctest', ctest = 'ops' }]",
        );
    let bundle = run(&sandbox, "dist").exits(0).stdout.trim().to_owned();
    sandbox.write("ops/core.c", "int core(void) { return 41; }");
    run(&sandbox, "test --json").has(&["run failed", "ctest::unit failed"]);
    run(&sandbox, &format!("test --json --bundle '{bundle}'")).has(&["run passed", "ctest::unit passed"]);
}

#[test]
fn bundles_are_tested_under_the_given_selection() {
    let sandbox = project("[profile.ci]\nno-hw-tests = true\njunit = 'junit.xml'");
    let on_hardware = "[[test]]\nname = 'npu'\nmarks = 'hardware'\nrun = 'false %{plugin}'";
    sandbox.write("tests/npu.test.toml", on_hardware);
    run(&sandbox, "dist").exits(1).says("1 passed, 1 failed");
    for line in ["dist --no-hw-tests", "dist --profile ci", "ci --dist"] {
        run(&sandbox, line).exits(0).says("1 passed, 0 failed");
    }
    let manifest = sandbox.read("xtask.toml").replace("[profile.ci]", "exports = ['absent']\n[profile.ci]");
    run(sandbox.write("xtask.toml", manifest), "ci --dist").exits(1).says("does not export `absent`");
    assert!(sandbox.read("junit.xml").contains("the release failed"));
}

#[test]
fn two_checkouts_give_the_same_bytes() {
    let [first, second] = [project(""), Sandbox::empty()];
    first.write(
        "ops/CMakeLists.txt",
        format!("{CMAKE}install(TARGETS ops core DESTINATION lib)\ninstall(FILES ops.c DESTINATION share)"),
    );
    shell(
        &first,
        "git init -q; git add .; GIT_COMMITTER_DATE='2001-02-03 04:05:06Z' git -c user.name=t -c user.email=t@example.com commit -qm first",
    );
    shell(&second, &format!("git clone -q '{}' ../without-a-space", first.root.display()));
    let bundles = [run(&first, "dist --no-test"), run(&second, "-C ../without-a-space dist --no-test")];
    let [one, other] = bundles.each_ref().map(|outcome| outcome.exits(0).stdout.trim());
    assert!(std::fs::read(one).unwrap() == std::fs::read(other).unwrap());
    let manifest =
        run(&first, &format!("dist --json --verify '{one}'")).says("share/ops.c").never_says("my project").json();
    assert_eq!(
        (manifest["source_date_epoch"].as_u64(), manifest["commit"].as_str().map(str::len)),
        (Some(981_173_106), Some(40))
    );
    assert!(manifest["compilers"]["C"].is_string() && manifest["flags"].to_string().contains("-O3"));
    assert_eq!(shell(&first, "git status --porcelain").stdout, "");
}

#[test]
fn a_failed_audit_or_test_leaves_the_older_bundle_alone() {
    let sandbox = project("");
    let manifest = sandbox.read("xtask.toml");
    let bundle = run(&sandbox, "dist").exits(0).stdout.trim().to_owned();
    let before = std::fs::read(&bundle).unwrap();
    sandbox.write("ops/ops.c", format!("{OPS}#include <math.h>\ndouble leak(double x) {{ return exp(x); }}"));
    let cmake = format!("{CMAKE}target_link_libraries(ops m)\n");
    sandbox.write("ops/CMakeLists.txt", &cmake);
    for (policy, violation) in [
        ("exports = ['backend_register']", "does not export `backend_register`"),
        ("exports = ['answer', 'where']\nstrict_exports = true", "also exports leak"),
        ("max_glibc = '2.1'", "above `max_glibc` 2.1"),
        ("allowed_dependencies = ['libstdc++*']", "needs libm.so.6"),
    ] {
        run(sandbox.write("xtask.toml", format!("{manifest}{policy}")), "dist").exits(1).says(violation);
    }
    sandbox.write("xtask.toml", &manifest).write("ops/core.c", "int core(void) { return 41; }");
    run(&sandbox, "dist").exits(1).says("0 passed, 1 failed").says("no bundle was written");
    sandbox
        .write("ops/CMakeLists.txt", cmake + "set_target_properties(ops PROPERTIES INSTALL_RPATH ${CMAKE_BINARY_DIR})");
    run(&sandbox, "dist").exits(1).says("RPATH has the build path");
    assert!(std::fs::read(&bundle).unwrap() == before);
}

fn against_baseline(source: &str) -> Outcome {
    let sandbox = project("");
    run(&sandbox, "dist --no-test -o old").exits(0);
    run(
        sandbox.write("ops/ops.c", source),
        &format!("dist --no-test --version 2 --baseline old/{}.tar.gz", stem("1.2.3")),
    )
}

#[test]
fn a_baseline_notices_a_new_soname() {
    let sandbox = project("");
    run(&sandbox, "dist --no-test -o old").exits(0);
    sandbox.write("ops/CMakeLists.txt", CMAKE.replace("SOVERSION 4", "SOVERSION 5"));
    let outcome = run(&sandbox, &format!("dist --no-test --baseline old/{}.tar.gz", stem("1.2.3")));
    outcome.exits(1).says("loaded as libcore.so.4, but is now libcore.so.5");
}

#[test]
fn a_bundle_holds_code_for_the_platform_that_it_is_named_after() {
    run(&project("[platform.s390x-linux]"), "dist --no-test --platform s390x-linux").exits(1).says("not for s390x");
}

#[test]
#[ignore = "needs binutils 2.38 and glibc 2.36 or later, on x86-64"]
fn packed_relocations_raise_the_glibc_floor() {
    let sandbox = project("max_glibc = '2.35'\ndefines.CMAKE_MODULE_LINKER_FLAGS = '-Wl,-z,pack-relative-relocs'");
    sandbox.write("ops/ops.c", format!("{OPS}#include <stdio.h>\nvoid greet(void) {{ puts(\"hi\"); }}"));
    run(&sandbox, "dist --no-test").exits(1).says("needs GLIBC 2.36").says("for packed relocations (2.36);");
}

#[test]
#[ignore = "needs glibc 2.26 or later"]
fn the_symbols_that_exceed_max_glibc_are_named() {
    let sandbox = project("max_glibc = '2.17'");
    let uses = "int puts(), getentropy(), reallocarray();\nvoid *uses[] = { puts, getentropy, reallocarray };";
    sandbox.write("ops/ops.c", format!("{OPS}{uses}"));
    run(&sandbox, "dist --no-test")
        .exits(1)
        .says("above `max_glibc` 2.17, for reallocarray (2.26), getentropy (2.25);");
}

#[test]
fn what_dlopen_refuses_stops_a_release_that_has_hosts_and_a_bundled_program_does_not() {
    let program = "add_executable(tool tool.c)\ninstall(TARGETS ops core tool LIBRARY DESTINATION lib)\n";
    let release = |policy: &str, options: &str| {
        let sandbox = project(policy);
        sandbox.write("ops/CMakeLists.txt", format!("{CMAKE}{program}{options}"));
        run(sandbox.write("ops/tool.c", "int main(void) { return 0; }"), "dist --no-test")
    };
    let (hosts, forbidden) = ("hosts = ['/bin/sh']", "target_link_options(ops PRIVATE LINKER:-z,nodlopen)");
    release(hosts, "").exits(0).never_says("not a library");
    release(hosts, forbidden).exits(1).says("dlopen refuses libops.so");
    release("", forbidden).exits(0).says("dlopen refuses libops.so");
}

#[test]
fn a_baseline_allows_additions_but_no_lost_export_or_newer_glibc() {
    against_baseline(&format!("{OPS}int added(void) {{ return 0; }}")).exits(0).says(&stem("2"));
    let outcome = against_baseline("#include <unistd.h>\nint answer(void *s) { return getentropy(s, 1); }");
    outcome.exits(1).says("no longer exports where").says("GLIBC that it needs has risen");
}

#[test]
#[ignore = "needs abidiff, from Debian's abigail-tools"]
fn a_baseline_notices_a_changed_type() {
    against_baseline(&OPS.replace("int rank", "long rank")).exits(1).says("abidiff").says("rank");
}

#[test]
fn a_release_owes_nothing_to_an_earlier_one() {
    let sandbox = project("");
    // Neither the version nor the script is anything that CMake or a build program follows.
    let version = "execute_process(COMMAND sh -c \"cat <VERSION\" WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} OUTPUT_VARIABLE V)\n\
                   project(ops VERSION ${V}";
    let script = "target_link_options(ops PRIVATE -Wl,--version-script=${CMAKE_SOURCE_DIR}/exports.map)";
    sandbox.write("ops/CMakeLists.txt", CMAKE.replace("project(ops VERSION 1.2.3", version) + script);
    sandbox.write("ops/VERSION", "1.0").write("ops/exports.map", "{ global: answer; where; local: *; };");
    run(&sandbox, "dist --no-test").exits(0).says(&stem("1.0"));
    sandbox.write("ops/VERSION", "2.0").write("ops/exports.map", "{ global: answer; local: *; };");
    let bundle = run(&sandbox, "dist --no-test").exits(0).says(&stem("2.0")).stdout.trim().to_owned();
    run(&sandbox, &format!("dist --json --verify '{bundle}'")).says("\"answer\"").never_says("\"where\"");
}

const COMMIT: &str = "git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m first";

/// What `dist` says, and the bundle's `commit` and `dirty`.
fn revision(sandbox: &Sandbox, variables: &[(&str, &str)]) -> (Outcome, Option<String>, bool) {
    let outcome = sandbox.run_with("dist --no-test", &[&[("PATH", path_with_cmake().as_str())], variables].concat());
    let manifest = run(sandbox, &format!("dist --json --verify '{}'", outcome.exits(0).stdout.trim())).json();
    (outcome, manifest["commit"].as_str().map(str::to_owned), manifest["dirty"] == true)
}

#[test]
fn a_checkout_that_git_cannot_describe_is_never_called_clean() {
    let sandbox = project("");
    let is_unknown = |variables: &[(&str, &str)], reason: &str| {
        let (outcome, commit, is_dirty) = revision(&sandbox, variables);
        outcome.says("commit is unknown").says(reason);
        assert_eq!((commit, is_dirty), (None, true));
    };
    shell(&sandbox, &format!("cd ..; git init -q; {COMMIT}"));
    is_unknown(&[], "tracks no file of this project");
    shell(&sandbox, "mkdir .git");
    is_unknown(&[], "for a repository");
    shell(&sandbox, &format!("git init -q; git add .; {COMMIT}; git config core.repositoryformatversion 99"));
    is_unknown(&[], "found 99");
}

#[test]
fn the_commit_is_the_projects_own_and_an_untracked_source_is_named() {
    let sandbox = project("");
    let script = format!(
        "(cd ..; git init -q; {COMMIT}); git init -q; git add xtask.toml ops/ops.c; {COMMIT}; git rev-parse HEAD"
    );
    let head = shell(&sandbox, &script).stdout.trim().to_owned();
    let outer = sandbox.root.with_file_name(".git").display().to_string();
    let (outcome, commit, is_dirty) = revision(&sandbox, &[("GIT_DIR", &outer)]);
    outcome.says("core.c, which git does not track");
    assert_eq!((commit, is_dirty), (Some(head), false));
}

#[test]
#[ignore = "needs root, to give up its right to write read-only files"]
fn read_only_libraries_and_folders_are_bundled() {
    let sandbox = project("");
    let install = "install(DIRECTORY vendor/ DESTINATION lib USE_SOURCE_PERMISSIONS)";
    sandbox.write("ops/CMakeLists.txt", format!("{CMAKE}{install}"));
    let vendor = "mkdir ops/vendor; cc -shared -g ops/core.c -o ops/vendor/libv.so; chmod 555 ops/vendor/libv.so";
    let dist = format!("PATH='{}' setpriv --bounding-set=-dac_override '{XTASK}' dist", path_with_cmake());
    shell(&sandbox, &format!("{vendor}; tar -tf \"$({dist})\"")).says("lib/libv.so");
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_bundle_is_tested_where_the_temporary_folder_is_noexec() {
    let script = format!(
        "mkdir nx; mount -t tmpfs -o noexec none nx; TMPDIR=$PWD/nx PATH='{}' '{XTASK}' dist",
        path_with_cmake()
    );
    let sandbox = project("");
    shell(sandbox.write("release.sh", script), "unshare -m sh -e release.sh").says("1 passed");
}

#[test]
fn code_for_the_builders_own_processor_is_refused_wherever_it_enters_a_shipped_file() {
    let native = if cfg!(target_arch = "x86_64") { "-march=native" } else { "-mcpu=native" };
    let release = |policy: &str, cmake: &str| {
        let sandbox = project(policy);
        sandbox.write("ops/CMakeLists.txt", format!("{CMAKE}{cmake}")).write("ops/main.c", "int main(void) {}");
        run(&sandbox, "dist --no-test")
    };
    // Without debug information, only CMake's commands tell.
    let part = format!("add_library(part STATIC main.c)\ntarget_compile_options(part PRIVATE {native} -g0)\n");
    let linked = format!("{part}target_link_libraries(core PRIVATE part)");
    release("", &linked).exits(1).says("lib/libcore.so.4.5: it is compiled with").says("`part`").never_says("libops");
    release("allow_native = true", &linked).exits(0);
    release("", &format!("{part}add_executable(bench main.c)\ntarget_link_libraries(bench part)")).exits(0);
    if cfg!(target_arch = "x86_64") {
        let by_hand =
            "add_custom_command(OUTPUT k.o COMMAND cc -g -march=native -c ${CMAKE_SOURCE_DIR}/main.c -o k.o VERBATIM)
            target_sources(ops PRIVATE k.o)";
        release("", by_hand).exits(1).says("lib/libops.so: it is compiled with -march=native");
    }
}

#[test]
fn a_native_flag_is_found_in_the_compilers_name_a_response_file_and_an_external_project() {
    let native = if cfg!(target_arch = "x86_64") { "-march=native" } else { "-mcpu=native" };
    let cmake = format!(
        "{CMAKE}target_compile_options(ops PRIVATE -g0)
        target_compile_options(core PRIVATE -g0 @${{CMAKE_SOURCE_DIR}}/core.rsp)
        include(ExternalProject)
        ExternalProject_Add(k SOURCE_DIR ${{CMAKE_SOURCE_DIR}}/k BINARY_DIR k INSTALL_COMMAND \"\" BUILD_BYPRODUCTS k/libk.a)
        add_dependencies(ops k)
        target_link_libraries(ops -Lk -lk)"
    );
    let nested = |target: &str| {
        format!(
            "cmake_minimum_required(VERSION 3.20)\nproject(k C)\nadd_library(k STATIC k.c)\nadd_executable(bench k.c)
            target_compile_options({target} PRIVATE {native})"
        )
    };
    let sandbox = project("");
    sandbox.write("ops/CMakeLists.txt", &cmake).write("ops/k/k.c", "int main(void) {}");
    sandbox.write("ops/core.rsp", "-O1").write("ops/k/CMakeLists.txt", nested("k"));
    run(&sandbox, "dist --no-test")
        .exits(1)
        .says("libops.so: it is compiled with")
        .says("CMake tree")
        .never_says("libcore");
    sandbox.write("ops/k/CMakeLists.txt", nested("bench")).write("ops/core.rsp", native);
    run(&sandbox, "dist --no-test").exits(1).says("(in the CMake target `core`)").never_says("libops");
    sandbox.write("ops/CMakeLists.txt", format!("set(CMAKE_C_COMPILER cc {native})\n{cmake}"));
    run(&sandbox, "dist --no-test").exits(1).says("(in the CMake target `ops`)");
}

/// Writes an ELF library whose header says that it is for an AMD GPU.
pub fn write_gpu_code(sandbox: &Sandbox, file: &str) {
    let patch =
        |at: u32, bytes: &str| format!("printf '{bytes}' | dd of={file} bs=1 seek={at} conv=notrunc status=none");
    let compile = format!("echo 'int kernel;' | cc -xc - -g -shared -nostdlib -o {file}");
    shell(sandbox, &format!("{compile}; {}; {}", patch(7, r"\100\2"), patch(18, r"\340\0")));
}

#[test]
fn a_devices_code_is_shipped_unchanged_and_a_drivers_library_never() {
    let sandbox = project("extra_files = ['kernels.hsaco']");
    write_gpu_code(&sandbox, "kernels.hsaco");
    let stub = "add_library(cuda SHARED core.c)\ntarget_link_options(ops PRIVATE -Wl,--no-as-needed)\ntarget_link_libraries(ops cuda)\n";
    sandbox.write("ops/CMakeLists.txt", format!("{CMAKE}{stub}"));
    run(&sandbox, "dist --no-test -o out").exits(0).never_says("warning");
    let listing =
        shell(&sandbox, "tar -xOf out/*.gz --wildcards '*/kernels.hsaco' | cmp - kernels.hsaco; tar -tf out/*.gz");
    listing.says("libcore.so").never_says("libcuda");

    let renamed = "install(FILES $<TARGET_FILE:cuda> DESTINATION lib RENAME libstub.so)";
    sandbox.write("ops/CMakeLists.txt", format!("{CMAKE}{stub}{renamed}"));
    run(&sandbox, "dist --no-test").exits(1).says("lib/libstub.so: it is a driver's library");
}
