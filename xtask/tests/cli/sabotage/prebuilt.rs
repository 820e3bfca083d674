//! What all projects share, made when the first one needs it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::project::{KERNEL_CMAKE, code_in_c};
use super::trial::xtask;
use crate::sandbox::{Outcome, Sandbox};
use crate::tools::program;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/sabotage");

pub static OBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| compile("cc", &["-c", "-fPIC", "subject.c"]));
pub static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| compile("cc", &["-s", "subject.c", "-ldl"]));
pub static GTEST: LazyLock<Vec<u8>> = LazyLock::new(|| {
    compile("c++", &["-s", "subject_gtest.cc", "-xc", "subject.c", "-xnone", "-lgtest", "-ldl", "-pthread"])
});
pub static INTACT_BUNDLE: LazyLock<Vec<u8>> = LazyLock::new(|| bundle("intact"));
pub static FAULTY_BUNDLE: LazyLock<Vec<u8>> = LazyLock::new(|| bundle("miscalculates"));
pub static DASH_BOARD: LazyLock<PathBuf> = LazyLock::new(|| board_programs("dash"));
pub static BUSYBOX_BOARD: LazyLock<PathBuf> = LazyLock::new(|| board_programs("busybox"));

fn compile(compiler: &str, words: &[&str]) -> Vec<u8> {
    let sandbox = Sandbox::empty();
    Outcome::of(Command::new(compiler).args(words).arg("-o").arg(sandbox.path("out")).current_dir(SOURCES)).exits(0);
    fs::read(sandbox.path("out")).unwrap()
}

fn bundle(code: &str) -> Vec<u8> {
    let sandbox = Sandbox::project("[backend.kernel]\nsource = 'kernel'", "");
    sandbox.write("kernel/CMakeLists.txt", KERNEL_CMAKE).write("kernel/code.c", code_in_c(code));
    let dist = Outcome::of(&mut xtask(&sandbox, "dist --no-test --output out"));
    let path = dist.exits(0).stdout.lines().find(|line| line.ends_with(".tar.gz")).unwrap();
    fs::read(path).unwrap()
}

/// A folder for a board's PATH, with BusyBox's programs and with `shell` as `sh`.
fn board_programs(shell: &str) -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{shell}-board"));
    fs::create_dir_all(&folder).unwrap();
    let busybox = program("busybox");
    for name in Outcome::of(Command::new(&busybox).arg("--list")).exits(0).stdout.lines() {
        let link = folder.join(name);
        if !link.is_symlink() {
            symlink(if name == "sh" { program(shell) } else { busybox.clone() }, link).unwrap();
        }
    }
    folder
}
