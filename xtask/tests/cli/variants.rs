//! Cross builds, sanitizers, presets and compiler caches.

use crate::dist::run;
use crate::sandbox::Sandbox;

fn project(manifest: &str, suite: &str, source: &str) -> Sandbox {
    let sandbox = Sandbox::project(&format!("[backend.b]\nsource = 'b'\n{manifest}"), suite);
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(b VERSION 1 LANGUAGES C)\nadd_executable(app app.c)\nadd_library(b SHARED app.c)\ninstall(TARGETS app b)";
    sandbox
        .write("b/CMakeLists.txt", cmake)
        .write("b/app.c", format!("#include <stdio.h>\n#include <stdlib.h>\n{source}"));
    sandbox
}

#[test]
#[ignore = "needs Debian's gcc-aarch64-linux-gnu and qemu-user"]
fn a_platform_builds_tests_and_releases_for_another_machine() {
    let toolchain = concat!(env!("CARGO_MANIFEST_DIR"), "/../resources/cmake/aarch64-linux.cmake");
    let manifest = format!(
        "[platform.aarch64-linux]\ntoolchain = '{toolchain}'\nlauncher = 'qemu-aarch64 -L /usr/aarch64-linux-gnu'"
    );
    let suite = r#"defaults = { requires = "arch(aarch64)", expect.contains = "on aarch64" }
        test = [{ name = "run", run = "%{exe.app}" }, { name = "script", script = '"$XTASK_EXE_APP"' }]"#;
    let sandbox = project(
        &manifest,
        suite,
        "#include <sys/utsname.h>\nint main(void) { struct utsname u; uname(&u); printf(\"on %s\", u.machine); }",
    );
    run(&sandbox, "test --json --platform aarch64-linux").has(&["run passed", "script passed"]);
    run(&sandbox, "dist --platform aarch64-linux -o out").exits(0).says("2 passed");
    run(&sandbox, "test --bundle out/b-1-aarch64-linux.tar.gz").exits(0).says("2 passed");
    run(&sandbox, "build --platform aarch64").exits(2).says("aarch64-linux");
}

#[test]
fn a_sanitizer_report_fails_a_case_whatever_it_expects() {
    let source = "int main(int count, char **words) { volatile int big = 2147483646; char *p = malloc(1); free(p); if (count > 2) return *p; big += count; }";
    let suite = r#"test = [
        { name = "clean", run = "%{exe.app}" },
        { name = "overflow", run = "%{exe.app} 1" },
        { name = "freed", run = "%{exe.app} 1 2", expect.exit = "nonzero", xfail_if = "true" },
    ]"#;
    let sandbox = project("", suite, source);
    run(&sandbox, "test overflow").exits(0);
    let outcome = run(&sandbox, "test --json --sanitize address,undefined");
    outcome.has(&["clean passed", "overflow failed", "freed failed"]).says("signed integer overflow");
    assert!(outcome.log("freed").contains("heap-use-after-free"), "{}", outcome.log("freed"));
    run(&sandbox, "build").says("Fresh");
}

#[test]
fn sanitizers_work_beside_a_backends_own_hook_and_with_the_output_elsewhere() {
    let source = "int main(int count, char **words) { volatile int big = LARGEST; big += count; }";
    let suite = r#"test = [{ name = 'quiet', script = '"$XTASK_EXE_APP" 2>report' }]"#;
    let sandbox = project("defines.CMAKE_PROJECT_INCLUDE_BEFORE = '%{root}/hook.cmake'", suite, source);
    run(sandbox.write("hook.cmake", "add_compile_definitions(LARGEST=2147483647)"), "test").exits(0);
    let outcome = run(&sandbox, "test --json --sanitize undefined");
    assert_eq!(outcome.exits(1).has(&["quiet failed"]).log("quiet"), "");
    assert!(sandbox.read("tests/report").contains("signed integer overflow"));
}

#[test]
fn a_preset_and_a_compiler_cache_are_used_when_asked_for() {
    let suite = "[[test]]\nname = 'a'\nrun = '%{exe.app}'\nexpect.contains = 'lanes %{env.LANES}'";
    let sandbox = project("preset = 'wide'", suite, "int main(void) { printf(\"lanes %d\", LANES); }");
    sandbox.write_script("cache", "echo >> \"${0%/*}/cached\"; exec \"$@\"");
    for lanes in ["8", "16"] {
        let preset = serde_json::json!({"name": "wide", "binaryDir": "litter", "cacheVariables": {"CMAKE_C_FLAGS": format!("-DLANES={lanes}")}});
        sandbox
            .write("b/CMakePresets.json", serde_json::json!({"version": 3, "configurePresets": [preset]}).to_string());
        sandbox
            .run_with("test --compiler-cache ./cache", &[("PATH", &crate::tools::path_with_cmake()), ("LANES", lanes)])
            .exits(0);
    }
    assert!(sandbox.read("cached").lines().count() >= 4 && !sandbox.path("b/litter").exists());
    run(&sandbox, "build --compiler-cache surely-absent").exits(4).says("surely-absent");
}

#[test]
fn sanitizers_are_passed_to_nvcc_for_host_code() {
    let sandbox = project("", "", "int main(void) {}");
    // Given all that it would find out, a new CMake takes any program for nvcc.
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(b C)
        file(WRITE ${CMAKE_PLATFORM_INFO_DIR}/CMakeCUDACompiler.cmake \"\")
        set(CMAKE_CUDA_COMPILER /bin/true)
        set(CMAKE_CUDA_COMPILER_ID NVIDIA)
        set(CMAKE_CUDA_COMPILER_VERSION 12.0)
        set(CMAKE_CUDA_COMPILER_ENV_VAR CUDACXX)
        set(CMAKE_CUDA_COMPILER_WORKS ON)
        set(CMAKE_CUDA_COMPILER_FORCED ON)
        set(CMAKE_CUDA_COMPILER_LOADED ON)
        set(CMAKE_CUDA_STANDARD_COMPUTED_DEFAULT 17)
        set(CMAKE_CUDA_EXTENSIONS_COMPUTED_DEFAULT ON)
        set(CMAKE_CUDA_SOURCE_FILE_EXTENSIONS cu)
        set(CMAKE_CUDA_ARCHITECTURES OFF)
        set(CMAKE_CUDA_RUNTIME_LIBRARY None)
        enable_language(CUDA)
        add_library(k OBJECT k.cu)";
    sandbox.write("b/CMakeLists.txt", cmake).write("b/k.cu", "");
    let path = crate::tools::path_with_pinned_cmake();
    sandbox.run_with("build --sanitize address", &[("PATH", &path)]).exits(0).never_says("does not reach");
    let commands = sandbox.read("target/xtask/backends/debug-address/b/build/compile_commands.json");
    assert!(commands.contains("-Xcompiler=-fsanitize=address"), "{commands}");
}

#[test]
fn a_gpu_source_that_sanitizers_cannot_reach_is_named() {
    let sandbox = project("", "", "int main(void) {}");
    let step = "\nadd_custom_command(OUTPUT k.o COMMAND cc -x c -c ${CMAKE_SOURCE_DIR}/k.cu -o k.o VERBATIM)\n\
                target_sources(app PRIVATE k.o)";
    sandbox.write("b/CMakeLists.txt", sandbox.read("b/CMakeLists.txt") + step).write("b/k.cu", "int k;");
    for _built_then_fresh in 0..2 {
        run(&sandbox, "build --sanitize address").exits(0).says("--sanitize does not reach all of `b`").says("k.cu");
    }
}
