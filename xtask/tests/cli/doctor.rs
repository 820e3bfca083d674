use crate::audit::shell;
use crate::audit_loader::LFS_POINTER;
use crate::sandbox::{Outcome, Sandbox};
use crate::tools;

fn doctor(sandbox: &Sandbox, arguments: &str) -> Outcome {
    let site = sandbox.path("site");
    let variables = [("XTASK_PYTHON_KIT", tools::python()), ("PYTHONPATH", site.to_str().unwrap())];
    sandbox.run_with(&format!("doctor {arguments}"), &variables)
}

#[test]
fn an_sdk_is_really_imported() {
    let sandbox = Sandbox::project("[sdk.kit]\npython = 'tinykit'\npip = ['tinykit']", "");
    doctor(&sandbox, "").exits(0).says("missing sdk kit").says("fix: run `cargo xtask setup kit`");
    sandbox.write("site/tinykit/__init__.py", "import ctypes\nctypes.CDLL('libge_runner.so')");
    doctor(&sandbox, "").exits(4).says("broken sdk kit").says("libge_runner.so: cannot open shared object file");
    sandbox.write("site/tinykit/__init__.py", "open('litter', 'w')");
    doctor(&sandbox, "").exits(0).says("ok sdk kit");
    assert!(!sandbox.path("litter").exists());
}

#[test]
fn a_shadowed_copy_is_a_warning() {
    let sandbox = Sandbox::project("[library.ops]\nsearch = ['first', 'second']", "");
    shell(&sandbox, "mkdir first; cc -shared -xc /dev/null -o first/libops.so; cp -r first second");
    let report = doctor(&sandbox, "--json").exits(0).json();
    let library = report["checks"].as_array().unwrap().iter().find(|check| check["kind"] == "library").unwrap();
    assert_eq!(library["status"], "warning");
    assert!(library["detail"].as_str().unwrap().ends_with("second/libops.so"));
}

#[test]
fn a_library_that_cannot_load_is_a_warning_with_the_cause() {
    let manifest = ["sound", "lonely", "lfs", "text"].map(|name| format!("library.{name}.search = 'lib'\n")).concat();
    let sandbox = Sandbox::project(&manifest, "");
    sandbox.write("lib/liblfs.so", LFS_POINTER).write("lib/libtext.so", "<html>Not found</html>");
    shell(
        &sandbox,
        "echo 'int dep(void) { return 1; }' | cc -shared -fPIC -xc - -o libdep.so
        echo 'int dep(void); int f(void) { return dep(); }' > f.c
        cc -shared -fPIC f.c -o lib/libsound.so; cc -shared -fPIC f.c -L. -ldep -o lib/liblonely.so",
    );
    let outcome = doctor(&sandbox, "");
    outcome.exits(0).says("ok library sound");
    outcome.says("warning library lonely").says("missing dependency: libdep.so, which liblonely.so needs");
    outcome.says("warning library lfs").says("liblfs.so is a Git LFS pointer");
    outcome.says("warning library text").says("libtext.so is no ELF, Mach-O or PE file");
    sandbox.run_with("doctor", &[("LD_LIBRARY_PATH", sandbox.root.to_str().unwrap())]).says("ok library lonely");
}

#[test]
fn missing_tools_matter_only_to_a_project_that_builds() {
    let sandbox = Sandbox::empty();
    sandbox.run_with("doctor", &[("PATH", ""), ("CC", "")]).exits(0).says("missing tool cmake");
    sandbox.write("xtask.toml", "[backend.a]\nsource = '.'").write("CMakeLists.txt", "");
    let outcome = sandbox.run_with("doctor", &[("PATH", ""), ("CC", "")]);
    outcome.exits(4).says("broken tool cc").says("install CMake").says("ok backend a");
    assert!(!sandbox.path("target").exists());
}
