//! A target's `bundle`: the last release beside the build.

use crate::sandbox::{Outcome, Sandbox};
use crate::tools::path_with_cmake;

const MANIFEST: &str = "
    backend.kernel.source = 'kernel'
    target.cpu.backend = 'kernel'
    target.released = { extends = 'cpu', kind = 'cpu', bundle = 'releases/last.tar.gz' }
    backend.host.source = 'host'
";
const SUITE: &str = "
    [[test]]
    name = 'plain'
    targets = ['cpu']
    run = '%{exe.host:host} %{plugin} %{tmp}'

    [[test]]
    name = 'held'
    targets = ['cpu']
    rounds = 3
    run = '%{exe.host:host} %{plugin} %{tmp}'
    compare = { files = 'out.bin', dtype = 'int8', against = 'released' }
    metrics.cycles = { json = { file = 'cost.json', pointer = '/cycles' }, against = 'released', max_ratio = 1.05 }
";
const HOST: &str = "#include <dlfcn.h>\n#include <unistd.h>
    int main(int count, char **words) { return chdir(words[2]) || !dlopen(words[1], RTLD_NOW); }";

fn write_kernel(sandbox: &Sandbox, answer: char, cycles: u32) {
    let source = format!(
        r#"#include <stdio.h>
        __attribute__((constructor)) static void run(void) {{
            fputc('{answer}', fopen("out.bin", "w"));
            fputs("{{\"cycles\": {cycles}}}", fopen("cost.json", "w"));
        }}"#
    );
    sandbox.write("kernel/kernel.c", source);
}

fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    sandbox.run_with(line, &[("PATH", &path_with_cmake())])
}

#[test]
fn a_change_is_held_to_the_last_release_in_accuracy_and_speed() {
    let sandbox = Sandbox::project(MANIFEST, SUITE);
    let project = "cmake_minimum_required(VERSION 3.20)\nproject(any VERSION 1.0 LANGUAGES C)\n";
    sandbox.write("kernel/CMakeLists.txt", format!("{project}add_library(kernel SHARED kernel.c)"));
    sandbox
        .write("host/CMakeLists.txt", format!("{project}add_executable(host host.c)\ntarget_link_libraries(host dl)"));
    write_kernel(sandbox.write("host/host.c", HOST), 'a', 100);
    run(&sandbox, "test --json plain").has(&["plain[cpu] passed"]);
    run(&sandbox, "test").exits(4).says("releases/last.tar.gz").says("xtask.toml:4");

    run(&sandbox, "dist kernel --no-test -o releases").exits(0);
    crate::audit::shell(&sandbox, "mv releases/kernel-1.0-*-linux.tar.gz releases/last.tar.gz");
    let statuses =
        |held: &str| ["plain[cpu] passed".to_owned(), format!("held[cpu] {held}"), "held[released] passed".to_owned()];
    let check = |flags: &str, held: &str| {
        let outcome = run(&sandbox, &format!("test --json {flags}"));
        outcome.has(&statuses(held).each_ref().map(String::as_str));
        outcome
    };
    check("", "error").says("pass --release");
    check("--release", "passed");
    run(&sandbox, "dist kernel").exits(0).says("1.000× released's 100");
    write_kernel(&sandbox, 'b', 100);
    check("--release", "failed").says("98, but the reference has 97");
    write_kernel(&sandbox, 'a', 110);
    check("--release", "failed").says("1.100× released's 100");
    run(&sandbox, "dist kernel").exits(1).says("1.100× released's 100");
    run(&sandbox, "test --json --target released plain").has(&["plain[released] passed"]);
    run(&sandbox, "exec --target released -- printenv XTASK_PLUGIN").exits(0).says("/unpacked/");
    assert_eq!(sandbox.path("target/xtask/unpacked").read_dir().unwrap().count(), 0);

    let board = format!(
        "pool.board = {{ slots = ['1'], connect = 'env', dir = '{}' }}",
        sandbox.root.with_file_name("board").display()
    );
    sandbox.write("xtask.toml", format!("{MANIFEST}target.cpu.pool = 'board'\n{board}"));
    check("--release", "failed").says("1.100× released's 100");

    sandbox
        .write("xtask.toml", MANIFEST.replace("kind = 'cpu'", "backend = 'other'") + "backend.other.source = 'kernel'");
    run(&sandbox, "test").exits(2).says("this is a bundle of `kernel`");
}
