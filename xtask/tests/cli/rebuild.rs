//! Whatever changes, the next build is right; when nothing does, only Ninja or Make is started.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::audit::shell;
use crate::build::{C_PROJECT, build, output_of, statuses};
use crate::dist::run;
use crate::sandbox::{Outcome, Sandbox};
use crate::tools;

const MANIFEST: &str = "[backend.a]\nsource = 'a'\n";
const TREE: &str = "target/xtask/backends/debug/a/build";
const MAKE: [(&str, &str); 1] = [("CMAKE_GENERATOR", "Unix Makefiles")];

/// A program that prints a header's `WORD`, then the define `SUFFIX`. The header and a CMake file lie outside `a`.
fn project() -> Sandbox {
    let sandbox = Sandbox::project(MANIFEST, "");
    let targets =
        "include(../shared/flags.cmake)\nfile(GLOB sources *.c ../common/*.c)\nadd_executable(say ${sources})\n";
    sandbox
        .write("a/CMakeLists.txt", format!("{C_PROJECT}{targets}"))
        .write("a/main.c", "#include <stdio.h>\n#include \"word.h\"\nint main(void) { printf(WORD SUFFIX); }\n")
        .write("common/first.c", "int first;\n")
        .write("shared/word.h", "#define WORD \"one\"\n")
        .write("shared/flags.cmake", flags(""));
    sandbox
}

fn flags(default_suffix: &str) -> String {
    format!(
        "include_directories(../shared)\nset(SUFFIX \"{default_suffix}\" CACHE STRING \"\")\n\
         add_compile_definitions(SUFFIX=\"${{SUFFIX}}$ENV{{TAIL}}\")\n"
    )
}

fn write_back_dated(sandbox: &Sandbox, file: &str, contents: &str) {
    let file = File::options().write(true).open(sandbox.write(file, contents).path(file)).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)).unwrap();
}

fn greeter(word: &str) -> String {
    format!("#include <stdio.h>\n__attribute__((constructor)) static void greet(void) {{ printf(\"{word} \"); }}\n")
}

/// Builds, checks what the program prints, and checks that a second build has nothing to do.
#[track_caller]
fn check(sandbox: &Sandbox, variables: &[(&str, &str)], expected: &str) {
    assert_eq!(output_of(&build(sandbox, "", variables)), expected);
    assert!(!statuses(&build(sandbox, "", variables)).contains("built"));
}

fn follows_files(variables: &[(&str, &str)]) {
    let sandbox = project();
    check(&sandbox, variables, "one");
    let untouched = || sandbox.path(TREE).join("CMakeFiles/say.dir/main.c.o").metadata().unwrap().modified().unwrap();
    check(sandbox.write("shared/word.h", "#define WORD \"two\"\n"), variables, "two");
    write_back_dated(&sandbox, "shared/word.h", "#define WORD \"old\"\n");
    check(&sandbox, variables, "old");

    let compiled = untouched();
    check(sandbox.write("a/new.c", greeter("new")), variables, "new old");
    fs::remove_file(sandbox.path("a/new.c")).unwrap();
    check(&sandbox, variables, "old");
    check(sandbox.write("common/second.c", greeter("common")), variables, "common old");
    fs::remove_file(sandbox.path(TREE).join("say")).unwrap();
    check(&sandbox, variables, "common old");
    check(sandbox.write(&format!("{TREE}/say"), "damaged"), variables, "common old");
    assert_eq!(untouched(), compiled, "main.c was compiled again for nothing");

    write_back_dated(&sandbox, "shared/flags.cmake", &flags("!"));
    check(&sandbox, variables, "common old!");
}

#[test]
fn changed_files_are_followed() {
    follows_files(&[]);
}

#[test]
fn changed_files_are_followed_under_make() {
    follows_files(&MAKE);
}

#[test]
fn what_custom_steps_and_globs_read_outside_the_source_is_followed() {
    let steps = "
        include(ExternalProject)
        ExternalProject_Add(part SOURCE_DIR ${CMAKE_SOURCE_DIR}/../part BINARY_DIR part INSTALL_COMMAND \"\"
                            BUILD_ALWAYS ON BUILD_BYPRODUCTS part/libpart.a)
        add_custom_target(copy ALL ${CMAKE_COMMAND} -E copy_if_different ${CMAKE_SOURCE_DIR}/../word.h word.h BYPRODUCTS word.h)
        add_custom_command(OUTPUT model.bin COMMAND touch model.bin)
        add_custom_target(model ALL DEPENDS model.bin)
        file(GLOB ops CONFIGURE_DEPENDS ../ops/*.c)
        add_executable(say main.c ${ops})
        add_dependencies(say part copy)
        target_include_directories(say PRIVATE ${CMAKE_BINARY_DIR})
        target_link_libraries(say ${CMAKE_BINARY_DIR}/part/libpart.a)";
    let main = "#include <stdio.h>\n#include <word.h>\nextern int part;\nint main(void) { printf(WORD \"%d\", part); }";
    for variables in [&[][..], &MAKE] {
        let sandbox = Sandbox::project(MANIFEST, "");
        sandbox
            .write("a/CMakeLists.txt", format!("{C_PROJECT}{steps}"))
            .write("a/main.c", main)
            .write("ops/README", "")
            .write("part/CMakeLists.txt", format!("{C_PROJECT}add_library(part STATIC part.c)"))
            .write("part/part.c", "int part = 1;");
        check(sandbox.write("word.h", "#define WORD \"one\""), variables, "one1");
        check(sandbox.write("word.h", "#define WORD \"two\""), variables, "two1");
        check(sandbox.write("part/part.c", "int part = 2;"), variables, "two2");
        check(sandbox.write("ops/new.c", greeter("new")), variables, "new two2");
        fs::remove_file(sandbox.path(TREE).join("model.bin")).unwrap();
        check(&sandbox, variables, "new two2");
        assert!(sandbox.path(TREE).join("model.bin").exists());
        assert_eq!(statuses(&build(sandbox.write("tests/s.test.toml", "# edited"), "", variables)), "a:fresh");
    }
}

#[test]
fn a_build_that_deploys_or_has_dropped_a_target_becomes_fresh() {
    let more = "
        add_custom_target(deploy ALL ${CMAKE_COMMAND} -E copy $<TARGET_FILE:say> ${CMAKE_SOURCE_DIR}/../python/copy
                          COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:say> ${CMAKE_SOURCE_DIR}/../python)
        add_library(zother ../other/other.c)";
    let sandbox = project();
    sandbox.write("a/CMakeLists.txt", sandbox.read("a/CMakeLists.txt") + more).write("python/README", "");
    sandbox.write("other/other.c", "#include \"other.h\"").write("other/other.h", "int other;");
    check(&sandbox, &[], "one");
    check(sandbox.write("shared/word.h", "#define WORD \"two\"\n"), &[], "two");
    fs::remove_file(sandbox.path("other/other.h")).unwrap();
    check(sandbox.write("xtask.toml", format!("{MANIFEST}cmake_targets = ['say']")), &[], "two");
}

#[test]
fn links_to_an_sdk_and_to_the_source_are_followed() {
    let sandbox = Sandbox::project("sdk.s.search = 'current'\n[backend.a]\nsource = 'a'\ndefines.SDK = '%{sdk.s}'", "");
    let link = |original: &str, link: &str| {
        let _ = fs::remove_file(sandbox.path(link));
        std::os::unix::fs::symlink(original, sandbox.path(link)).unwrap();
    };
    let main = |more| format!("#include <stdio.h>\n#include <word.h>\n{more}\nint main(void) {{ printf(WORD MORE); }}");
    sandbox
        .write(
            "real/a/CMakeLists.txt",
            format!("{C_PROJECT}include_directories(SYSTEM ${{SDK}})\nadd_executable(say main.c)"),
        )
        .write("real/a/main.c", main("#define MORE"))
        .write("1/word.h", "#define WORD \"one\"")
        .write("2/word.h", "#define WORD \"two\"");
    link("real/a", "a");
    link("1", "current");
    check(&sandbox, &[], "one");
    link("2", "current");
    check(&sandbox, &[], "two");
    sandbox.write("real/a/main.c", main("#include \"../more.h\""));
    for more in ["!", "?"] {
        sandbox.write("real/more.h", format!("#define MORE \"{more}\""));
        assert_eq!(output_of(&build(&sandbox, "", &[])), format!("two{more}"));
    }
}

#[test]
fn what_a_preset_includes_and_reads_is_followed() {
    let sandbox = project();
    let included = |suffix: &str| {
        format!(
            r#"{{"version": 4, "configurePresets": [{{"name": "p", "cacheVariables": {{"SUFFIX": "{suffix}"}}}}]}}"#
        )
    };
    sandbox.write("xtask.toml", format!("{MANIFEST}preset = 'p'"));
    sandbox.write("a/CMakePresets.json", r#"{"version": 4, "include": ["more.json"]}"#);
    check(sandbox.write("a/more.json", included("!")), &[], "one!");
    check(sandbox.write("a/more.json", included("$env{END}")), &[("END", "?")], "one?");
    check(&sandbox, &[("END", ".")], "one.");
}

#[test]
fn changed_settings_are_followed() {
    let sandbox = project();
    let define = |value: &str| format!("[sdk.s]\nenv = 'S'\n{MANIFEST}defines = {{ SUFFIX = '{value}' }}");
    check(sandbox.write("xtask.toml", define("+x")), &[], "one+x");
    sandbox.write("xtask.toml", define("%{sdk.s}"));
    check(&sandbox, &[("S", "/usr")], "one/usr");
    check(&sandbox, &[("S", "/etc")], "one/etc");
    check(sandbox.write("xtask.toml", MANIFEST), &[], "one");
    check(&sandbox, &[("TAIL", "+env")], "one+env");
}

#[test]
fn a_changed_compiler_or_generator_keeps_the_defines() {
    let sandbox = project();
    sandbox.write("xtask.toml", format!("{MANIFEST}defines = {{ SUFFIX = '+x' }}"));
    sandbox.write("shared/word.h", "#define TEXT(x) #x\n#define EXPANDED(x) TEXT(x)\n#define WORD EXPANDED(BY)\n");
    let compiler = sandbox.root.with_file_name("mycc");
    check(&sandbox, &[("CFLAGS", "-DBY=flags")], "flags+x");
    let own = [("CC", compiler.to_str().unwrap()), MAKE[0]];
    check(sandbox.write_script("../mycc", "exec cc -DBY=first \"$@\""), &own, "first+x");
    assert!(sandbox.path(TREE).join("Makefile").exists());
    check(sandbox.write_script("../mycc", "exec cc -DBY=second \"$@\""), &own, "second+x");
}

#[test]
fn a_moved_checkout_and_a_damaged_tree_need_no_clean() {
    let mut sandbox = project();
    check(&sandbox, &[], "one");
    let moved = sandbox.root.with_file_name("job=2");
    fs::rename(std::mem::replace(&mut sandbox.root, moved), &sandbox.root).unwrap();
    check(sandbox.write("shared/word.h", "#define WORD \"moved\"\n"), &[], "moved");
    check(sandbox.write(&format!("{TREE}/CMakeCache.txt"), "CMAKE_C_COMP"), &[], "moved");
    fs::remove_dir_all(sandbox.path(TREE).join(".cmake")).unwrap();
    check(sandbox.write("shared/word.h", "#define WORD \"again\"\n"), &[], "again");
    check(sandbox.write("target/xtask/backends/debug/a/record.json", "{"), &[], "again");
}

#[test]
fn an_edit_during_the_build_is_not_lost() {
    let sandbox = project();
    // The header changes after the compiler has read it, and yet ends up older than the object.
    let edit = "cc \"$@\" || exit\nheader=\"$(dirname \"$0\")/my project/shared/word.h\"\n\
                if [[ $* = *main.c ]] && grep -q one \"$header\"; then\n\
                sed -i s/one/two/ \"$header\"; touch CMakeFiles/say.dir/main.c.o; fi";
    let compiler = sandbox.write_script("../mycc", edit).root.with_file_name("mycc");
    let own = [("CC", compiler.to_str().unwrap())];
    assert_eq!(output_of(&build(&sandbox, "", &own)), "one");
    check(&sandbox, &own, "two");
}

#[test]
fn a_rebuilt_dependency_is_linked_again() {
    let manifest = "[backend.user]\nsource = 'user'\ndefines = { DEP = '%{build.dep}' }\n[backend.dep]\nsource = 'dep'";
    let link = "link_directories(${DEP})\nadd_executable(say main.c)\ntarget_link_libraries(say -ldep)";
    let sandbox = Sandbox::project(manifest, "");
    sandbox
        .write("dep/CMakeLists.txt", format!("{C_PROJECT}add_library(dep STATIC dep.c)"))
        .write("dep/dep.c", "int dep = 1;\n")
        .write("user/CMakeLists.txt", format!("{C_PROJECT}{link}"))
        .write("user/main.c", "#include <stdio.h>\nextern int dep;\nint main(void) { printf(\"%d\", dep); }\n");
    assert_eq!(output_of(&build(&sandbox, "user", &[])), "1");
    check(sandbox.write("dep/dep.c", "int dep = 2;\n"), &[], "2");
}

#[test]
fn with_nothing_changed_cmake_is_not_started_even_when_the_source_is_the_root() {
    let sandbox = Sandbox::project("[backend.a]\nsource = '.'", "");
    sandbox.write("CMakeLists.txt", format!("{C_PROJECT}add_library(f f.c)")).write("f.c", "int f;\n");
    let path = tools::count_starts(&sandbox, "cmake", tools::program("cmake"));
    assert_eq!(statuses(&build(&sandbox, "", &[("PATH", &path)])), "a:built");
    let starts = tools::starts(&sandbox, "cmake");
    assert!(starts > 0);
    sandbox.write(".git/index", "").write("target/debug/x", "").write("tests/s.test.toml", "# edited");
    assert_eq!(statuses(&build(&sandbox, "", &[("PATH", &path), ("UNRELATED", "1")])), "a:fresh");
    assert_eq!(tools::starts(&sandbox, "cmake"), starts);
}

/// A program that prints `WORD` from the header `word.h`, which `steps` are to put into the build tree.
fn generating(steps: &str) -> Sandbox {
    let sandbox = Sandbox::project(MANIFEST, "");
    let program = "add_executable(say main.c)\ntarget_include_directories(say PRIVATE ${CMAKE_BINARY_DIR})\n";
    sandbox
        .write("a/CMakeLists.txt", format!("{C_PROJECT}{program}{steps}"))
        .write("a/main.c", "#include <stdio.h>\n#include <word.h>\nint main(void) { printf(WORD); }\n");
    sandbox
}

fn word(text: &str) -> String {
    format!("#define WORD \"{text}\"\n")
}

#[test]
fn a_header_that_only_an_external_project_knows_is_followed() {
    let steps = "include(ExternalProject)\nExternalProject_Add(k SOURCE_DIR ${CMAKE_SOURCE_DIR}/../k BINARY_DIR k \
                 BUILD_ALWAYS ON INSTALL_COMMAND \"\")";
    let sandbox = Sandbox::project(MANIFEST, "");
    sandbox
        .write("a/CMakeLists.txt", format!("{C_PROJECT}{steps}"))
        .write("k/CMakeLists.txt", format!("{C_PROJECT}add_executable(say main.c)"))
        .write("k/main.c", "#include <stdio.h>\n#include \"../word.h\"\nint main(void) { printf(WORD); }\n");
    for text in ["one", "two"] {
        assert_eq!(statuses(&build(sandbox.write("word.h", word(text)), "", &[])), "a:built");
        assert_eq!(Outcome::of(&mut Command::new(sandbox.path(TREE).join("k/say"))).stdout, text);
    }
    assert_eq!(statuses(build(&sandbox, "", &[]).never_says("Building")), "a:fresh");
}

#[test]
fn what_configuring_reads_is_followed() {
    for steps in [
        "file(COPY word.h DESTINATION ..)",
        "file(COPY ./ DESTINATION .. FILES_MATCHING PATTERN *.h)",
        "file(READ word.h text)\nfile(WRITE ${CMAKE_BINARY_DIR}/word.h \"${text}\")",
        "execute_process(COMMAND cat word.h WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} OUTPUT_FILE ${CMAKE_BINARY_DIR}/word.h)",
    ] {
        let sandbox = generating("add_subdirectory(sub)");
        sandbox.write("a/sub/CMakeLists.txt", steps);
        // Both have the same date, which is all that `file(COPY)` looks at.
        for text in ["one", "two"] {
            write_back_dated(&sandbox, "a/sub/word.h", &word(text));
            check(&sandbox, &[], text);
        }
    }
}

#[test]
fn a_file_whose_absence_configuring_saw_is_followed() {
    let sandbox =
        generating("if(EXISTS ${CMAKE_SOURCE_DIR}/../more.c)\ntarget_sources(say PRIVATE ../more.c)\nendif()");
    sandbox.write("a/CMakeLists.txt", sandbox.read("a/CMakeLists.txt") + "\nconfigure_file(word.in word.h)");
    check(sandbox.write("a/word.in", word("one")), &[], "one");
    check(sandbox.write("more.c", greeter("more")), &[], "more one");
}

#[test]
fn what_configuring_no_longer_writes_is_removed_unless_it_was_skipped_for_being_there() {
    let guarded = "if(NOT EXISTS ${CMAKE_BINARY_DIR}/word.h)\nconfigure_file(word.in word.h)\nendif()";
    let sandbox = generating(guarded);
    check(sandbox.write("a/word.in", word("one")), &[], "one");
    let cmake = sandbox.read("a/CMakeLists.txt");
    check(sandbox.write("a/CMakeLists.txt", format!("{cmake}\n# edited")), &[], "one");
    sandbox.write("a/CMakeLists.txt", cmake.replace(guarded, ""));
    build(&sandbox, "", &[]).exits(3).says("word.h: No such file");
}

#[test]
fn a_script_that_a_command_names_is_followed_without_depends() {
    for variables in [&[][..], &MAKE] {
        let sandbox = generating(
            "add_custom_command(OUTPUT word.h COMMAND sh gen.sh ${CMAKE_BINARY_DIR}/word.h \
             WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} VERBATIM)\ntarget_sources(say PRIVATE word.h)",
        );
        for text in ["one", "two"] {
            check(sandbox.write("a/gen.sh", format!("echo '{}' > \"$1\"", word(text))), variables, text);
        }
    }
}

#[test]
fn another_environment_or_search_path_is_searched_anew() {
    let sandbox = Sandbox::project(MANIFEST, "");
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nfind_program(TOOL npu-cc HINTS ENV NPU_HOME)\n\
                 set(Python3_FIND_UNVERSIONED_NAMES FIRST)\nfind_package(Python3 REQUIRED)\nfile(WRITE ${CMAKE_BINARY_DIR}/found \"${TOOL} ${Python3_EXECUTABLE}\")";
    sandbox.write("a/CMakeLists.txt", cmake);
    let folder = |name: &str| sandbox.path(name).display().to_string();
    let found = |variables: &[(&str, &str)]| {
        build(&sandbox, "", variables).exits(0);
        sandbox.read(format!("{TREE}/found"))
    };
    for name in ["one", "two"] {
        Outcome::of(Command::new(tools::python()).args(["-m", "venv", "--without-pip", &folder(name)])).exits(0);
        sandbox.write_script(&format!("{name}/npu-cc"), "");
    }
    for name in ["one", "two"] {
        assert!(found(&[("VIRTUAL_ENV", &folder(name))]).contains(&format!("{name}/bin/python")));
    }
    for name in ["one", "two"] {
        let path = format!("{}:{}", folder(name), tools::path_with_cmake());
        assert!(found(&[("PATH", &path)]).contains(&format!("{name}/npu-cc")));
    }
    assert!(found(&[("NPU_HOME", &folder("one"))]).contains("one/npu-cc"));
}

#[test]
fn an_always_run_target_runs_but_disturbs_neither_dependants_nor_changed() {
    let manifest = "[backend.dep]\nsource = 'dep'\n[backend.user]\nsource = 'user'\ndepends = ['dep']";
    let sandbox = Sandbox::project(manifest, "test = [{ name = 't', run = '%{exe.say}' }]");
    let always = "add_custom_target(again ALL touch gen.c BYPRODUCTS gen.c)\n\
                  add_library(dep SHARED gen.c)\nadd_dependencies(dep again)";
    sandbox
        .write("dep/CMakeLists.txt", format!("{C_PROJECT}{always}"))
        .write("user/CMakeLists.txt", format!("{C_PROJECT}add_executable(say main.c)"))
        .write("user/main.c", "int main(void) {}");
    assert_eq!(statuses(&build(&sandbox, "", &[])), "dep:built user:built");
    assert_eq!(statuses(&build(&sandbox, "", &[])), "dep:built user:fresh");
    run(&sandbox, "test --changed --json").has(&["t passed"]);
    assert_eq!(run(&sandbox, "test --changed --json").case("t")["cached"], true);
}

#[test]
fn a_discarded_tree_comes_with_the_reason_and_a_fresh_one_keeps_its_log() {
    let sandbox = project();
    build(&sandbox, "", &[]).exits(0).never_says("Discarding");
    let log = || sandbox.read("target/xtask/backends/debug/a/build.log");
    let first = log();
    assert!(first.contains("main.c") && !first.contains("Warning"), "{first}");
    assert_eq!((statuses(&build(&sandbox, "", &[])), log()), ("a:fresh".to_owned(), first));
    build(&sandbox, "", &[("CFLAGS", "-O1")]).says("Discarding the build tree of a: $CFLAGS has changed");
}

#[test]
fn a_presets_environment_reaches_every_build() {
    let sandbox = generating(
        "add_custom_command(OUTPUT word.h COMMAND gen ${CMAKE_SOURCE_DIR}/word.in DEPENDS word.in VERBATIM)\n\
         target_sources(say PRIVATE word.h)",
    );
    let preset = serde_json::json!({"name": "p", "environment": {"PATH": "${sourceDir}/../sdk:$penv{PATH}"}});
    sandbox
        .write("xtask.toml", format!("{MANIFEST}preset = 'p'"))
        .write("a/CMakePresets.json", serde_json::json!({"version": 3, "configurePresets": [preset]}).to_string())
        .write_script("sdk/gen", "cp \"$1\" word.h");
    for text in ["one", "two"] {
        check(sandbox.write("a/word.in", word(text)), &[], text);
    }
}

#[test]
fn a_source_that_comes_back_with_an_old_date_is_compiled_again() {
    let sandbox = project();
    check(sandbox.write("a/new.c", greeter("first")), &[], "first one");
    fs::remove_file(sandbox.path("a/new.c")).unwrap();
    check(&sandbox, &[], "one");
    write_back_dated(&sandbox, "a/new.c", &greeter("second"));
    check(&sandbox, &[], "second one");
}

#[test]
fn files_in_flags_and_libraries_behind_l_are_followed() {
    // The archive gives the first word, the response file the second, and the linker's scripts the numbers.
    let steps = "add_executable(say main.c)
        target_compile_options(say PRIVATE @${CMAKE_SOURCE_DIR}/flags.rsp)
        target_link_directories(say PRIVATE ../first ../second)
        target_link_libraries(say -lvendor -Wl,-Map,say.map)
        add_custom_command(OUTPUT made.rsp COMMAND cp ${CMAKE_SOURCE_DIR}/made.in made.rsp DEPENDS made.in VERBATIM)
        add_custom_target(made DEPENDS made.rsp)
        add_dependencies(say made)
        target_link_options(say PRIVATE -no-pie -Wl,@made.rsp LINKER:${CMAKE_SOURCE_DIR}/extra.ld)";
    let main = r#"#include <stdio.h>
        extern char vendor[], included[], made[];
        int main(void) { printf("%s %d %ld %ld", vendor, FLAG, (long)included, (long)made); }"#;
    for variables in [&[][..], &MAKE] {
        let sandbox = Sandbox::project(MANIFEST, "");
        let archive = |folder: &str| {
            sandbox.write(&format!("{folder}/v.c"), format!("char vendor[] = \"{folder}\";"));
            shell(&sandbox, &format!("cd {folder}; cc -c v.c; ar rcs libvendor.a v.o"));
        };
        sandbox
            .write("a/CMakeLists.txt", format!("{C_PROJECT}{steps}"))
            .write("a/main.c", main)
            .write("a/flags.rsp", "-DFLAG=1")
            .write("a/extra.ld", "INCLUDE part.ld")
            .write("first/part.ld", "included = 1;")
            .write("a/made.in", "--defsym=made=1");
        archive("second");
        check(&sandbox, variables, "second 1 1 1");
        archive("first");
        check(&sandbox, variables, "first 1 1 1");
        write_back_dated(&sandbox, "first/part.ld", "included = 2;");
        check(&sandbox, variables, "first 1 2 1");
        check(sandbox.write("a/made.in", "--defsym=made=2"), variables, "first 1 2 2");
        check(sandbox.write("a/flags.rsp", "-DFLAG=2"), variables, "first 2 2 2");
        fs::remove_file(sandbox.path("a/extra.ld")).unwrap();
        build(&sandbox, "", variables).exits(3).says("extra.ld");
    }
}

#[test]
fn files_behind_scripts_thin_archives_specs_and_incbin_are_followed() {
    let steps = r#"set(V ${CMAKE_SOURCE_DIR}/../v)
        add_executable(say main.c)
        target_compile_definitions(say PRIVATE BLOB="${V}/blob" SELF="$<TARGET_FILE:say>")
        target_link_options(say PRIVATE -L${V} -B${V}/prefix/ -specs=${V}/more.specs)
        target_link_libraries(say -lscript ${V}/libthin.a -lprefixed)"#;
    let main = r#"#include <stdio.h>
        __asm__(".data\nblob: .incbin \"" BLOB "\"\n.byte 0\n.text");
        extern char blob[], grouped, searched, member, prefixed, in_specs;
        int main(void) { printf("%d%d%d%d%d%s", grouped, searched, member, prefixed, in_specs, blob); }"#;
    let sandbox = Sandbox::project(MANIFEST, "");
    let vendor = sandbox.path("v").display().to_string();
    sandbox
        .write("a/CMakeLists.txt", format!("{C_PROJECT}{steps}"))
        .write("a/main.c", main)
        .write("v/blob", "old")
        .write("v/libscript.a", format!("GROUP(-lgrouped) SEARCH_DIR(\"{vendor}/more\") INPUT(-lsearched)"))
        .write("v/more.specs", "*lib:\n+ %{!shared:-lin_specs}\n");
    let parts = [(".", "grouped"), ("more", "searched"), (".", "member"), ("prefix", "prefixed"), (".", "in_specs")];
    let make = |(folder, name): (&str, &str), value: u8| {
        let compile = format!("echo 'char {name} = {value};' | cc -xc -c - -o {name}.o");
        shell(&sandbox, &format!("mkdir -p v/{folder}; cd v/{folder}; {compile}; ar rcs lib{name}.a {name}.o"));
    };
    for part in parts {
        make(part, 0);
    }
    shell(&sandbox, "cd v; ar rcsT libthin.a member.o");
    check(&sandbox, &[], "00000old");
    for (part, expected) in parts.into_iter().zip(["10000old", "11000old", "11100old", "11110old", "11111old"]) {
        make(part, 1);
        check(&sandbox, &[], expected);
    }
    check(sandbox.write("v/blob", "new"), &[], "11111new");
}

#[test]
fn the_modules_that_a_generator_imports_are_followed() {
    let sandbox = generating(&format!(
        "add_custom_command(OUTPUT word.h COMMAND {} -B ${{CMAKE_SOURCE_DIR}}/gen.py VERBATIM)\ntarget_sources(say PRIVATE word.h)",
        tools::python()
    ));
    sandbox.write("a/gen.py", "from parts import text\nopen('word.h', 'w').write(text.WORD)");
    sandbox.write("a/parts/text.py", "from .deeper import WORD");
    for text in ["one", "two"] {
        check(sandbox.write("a/parts/deeper.py", format!("WORD = {:?}", word(text))), &[], text);
    }
}

#[test]
fn the_sources_of_an_external_project_are_followed() {
    let sandbox = generating(
        "include(ExternalProject)
        ExternalProject_Add(k SOURCE_DIR ${CMAKE_SOURCE_DIR}/../k CONFIGURE_COMMAND \"\" INSTALL_COMMAND \"\"
                            BUILD_COMMAND sh -c \"cat \\\"$0\\\"/*.h > \\\"$1\\\"\" <SOURCE_DIR> ${CMAKE_BINARY_DIR}/word.h
                            BUILD_BYPRODUCTS ${CMAKE_BINARY_DIR}/word.h)
        add_dependencies(say k)",
    );
    for text in ["one", "two"] {
        check(sandbox.write("k/first.h", word(text)), &[], text);
    }
    check(sandbox.write("k/second.h", format!("#undef WORD\n{}", word("added"))), &[], "added");
}

#[test]
fn gits_answers_computed_variables_and_a_failed_search_are_followed() {
    let sandbox = generating(
        "execute_process(COMMAND git describe --tags WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} OUTPUT_VARIABLE tag
                         OUTPUT_STRIP_TRAILING_WHITESPACE)
        find_path(NPU npu.h HINTS ${CMAKE_SOURCE_DIR}/../sdk PATH_SUFFIXES include)
        get_filename_component(found ${NPU} NAME)
        set(kind NPU)
        set(whole CHIP)
        file(WRITE ${CMAKE_BINARY_DIR}/word.h \"#define WORD \\\"${tag} ${found} $ENV{${kind}_KIND}$ENV{${whole}}\\\"\")",
    );
    let commit = "git -c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m next";
    shell(&sandbox, &format!("git init -q; {commit}; git tag v1"));
    check(&sandbox, &[], "v1 NPU-NOTFOUND ");
    shell(&sandbox, &format!("{commit}; git tag v2"));
    check(&sandbox, &[], "v2 NPU-NOTFOUND ");
    check(sandbox.write("sdk/include/npu.h", ""), &[], "v2 include ");
    check(&sandbox, &[("NPU_KIND", "u")], "v2 include u");
    check(&sandbox, &[("NPU_KIND", "u"), ("CHIP", "55")], "v2 include u55");
}
